package verify

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A check is the judging of one manifest at one instant.
type check struct {
	*Options
	source   Source
	now      time.Time
	manifest *catalog.Manifest

	parties     map[string]*party // by signer; complete before any signature is checked
	toLookUp    []*party
	statements  map[string]*attached // by URI; complete at the same time
	credentials sync.Map             // credentialKey to func() credential
}

// run reads the claims, asks the network about all signers at once, and then
// does the arithmetic on every core.
func (c *check) run(ctx context.Context, r *Result) {
	root := claims.Snapshot(c.manifest)
	earlier := c.source.Earlier.counterparts(r.entries)
	parallel.Each(len(r.entries), min(parallel.CPU(), 1+len(r.entries)/256), func(i int) {
		r.entries[i].readClaims(earlier[i])
	})
	c.listParties(r, root)
	c.lookUpParties(ctx)

	// The snapshot is one long job, so it starts first.
	parallel.Each(1+len(r.entries), parallel.CPU(), func(i int) {
		if i == 0 {
			r.snapshot = c.snapshot(root)
			return
		}
		c.entry(ctx, r.entries[i-1], earlier[i-1])
		if c.source.Progress != nil {
			c.source.Progress()
		}
	})
	for _, e := range r.entries {
		e.snapshot = &r.snapshot
	}
}

func (c *check) snapshot(s *claims.Signature) Signature {
	if s == nil {
		return Signature{Format: catalog.Snapshot, Verdict: NotSigned.because("the manifest has no root signature")}
	}
	earlier := c.source.Earlier.snapshotOf(c.manifest)
	result := c.signature(s, identity.Domain(s.Signer), earlier, attempt{catalog.Snapshot, c.manifest.SignedBytes})
	if s.Err != nil || result.Reason == ProfileUnsupported {
		return result
	}
	// The wrong signer is known without its keys, so an outage does not hide it.
	operator := c.operator(s.Signer)
	switch {
	case !operator.ok():
		result.Verdict = operator
	case result.ok() && !c.listed(s.Signer):
		result.Verdict = OperatorMismatch.from(unlisted(s.Signer))
	case result.ok():
		result.Verdict = c.lasts(result)
	}
	return result
}

// operator checks that signer is the manifest's host, and the domain asked for or its twin.
func (c *check) operator(signer string) Verdict {
	host := c.manifest.Host()
	if !identity.ProfileOf(signer).IsHost(signer, host) {
		return OperatorMismatch.because("the root is signed by %s, but host.identifier is %q", signer, host)
	}
	if c.source.Domain != "" && !origin.SameSite(identity.Domain(signer), c.source.Domain) {
		return OperatorMismatch.because("the manifest of %s is signed by %s", c.source.Domain, signer)
	}
	return verified
}

// entry judges e, short of an artifact at a url. earlier is nil, or a verdict on an entry with the same text.
func (c *check) entry(ctx context.Context, e *Entry, earlier *Entry) {
	err := e.claimed.Err()
	switch {
	case errors.Is(err, catalog.ErrDuplicate):
		e.verdict = EntryDuplicate.from(err)
		return
	case err != nil:
		e.verdict = EntryMalformed.from(err)
		return
	case ctx.Err() != nil:
		e.verdict = IdentityUnavailable.from(ctx.Err())
		return
	}

	// A bad number in a trust manifest fails that manifest alone; here it fails the entry.
	bound := &boundEntry{Entry: e.claimed}
	if earlier == nil {
		if _, err := bound.canonical(); err != nil {
			e.verdict = EntryMalformed.from(fmt.Errorf("%s: %w", e.claimed.Pointer(), err))
			return
		}
	}
	e.signatures = make([]Signature, len(e.claims))
	for i, t := range e.claims {
		e.signatures[i] = c.trustManifest(bound, t, earlier.signatureAt(i))
	}
	for i, t := range e.claims {
		if !e.isSuperseded(&e.signatures[i]) {
			c.addAttestations(e, t, &e.signatures[i])
		}
	}
	e.verdict = conclude(e.claimed, e.signatures)
	if e.signedBy("") == nil {
		return
	}

	// Somebody signed for the artifact, so it has yet to match.
	switch {
	case e.claimed.Digest() == "":
		// The signature covers the inline data, or the caller accepts a bare url.
	case e.claimed.Data() != "" && earlier != nil && earlier.dataMatches:
		e.dataMatches = true
	case e.claimed.Data() != "":
		// The entry's JCS bytes hold those of its data. The outcome is in e.verdict.
		canonical, _ := bound.canonical() // it has been made before
		_, err := e.compareInline([]byte(jsondoc.Value(canonical).Get("data")), nil)
		e.dataMatches = err == nil
	case e.verdict.ok():
		e.verdict = Verdict{Inconclusive, ArtifactUnchecked, "the signature holds, but the artifact was not fetched"}
	}
}

// conclude gives an entry the verdict that its signatures add up to.
func conclude(e *catalog.Entry, signatures []Signature) Verdict {
	if e.Publisher() == "" {
		_, err := catalog.Publisher(e.Identifier())
		return NotSigned.from(err)
	}
	var best Verdict
	for _, s := range signatures {
		claimsToBePublisher := s.Role == Publisher || s.Reason == PublisherMismatch
		// On a tie the last wins: that is "ard", whose subject can name a changed url.
		if claimsToBePublisher && weight(s.Verdict) >= weight(best) {
			best = s.Verdict
		}
	}
	if weight(best) > 0 {
		return best
	}
	for _, s := range signatures {
		if s.ok() && identity.Domain(s.Signer) == e.Publisher() {
			return NotSigned.from(unlisted(s.Signer))
		}
		if s.Status != Unsigned {
			return NotSigned.because("the publisher %s signed nothing; %s cannot speak for it", e.Publisher(), s.Signer)
		}
	}
	return NotSigned.because("the publisher %s signed nothing", e.Publisher())
}

// weight orders the verdicts on a publisher's signatures: the heaviest is the
// entry's. Anyone can add a bad signature, so a good one outweighs it. But a
// modified entry outweighs all, or a signature over the release alone would hide it.
func weight(v Verdict) int {
	switch {
	case v.Reason == EntryModified:
		return 5
	case v.Status == Verified:
		return 4
	case v.Status == Invalid:
		return 3
	case v.Reason == ProfileUnsupported:
		return 1
	case v.Status == Inconclusive:
		return 2
	}
	return 0
}
