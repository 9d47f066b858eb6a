package sign

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
)

// CarryOver gives a manifest what the last release of domain had, and m must not
// lose: withdrawals, digests, and the signatures that still hold. An entry that a
// build has written afresh also gets its attestations and other parties' trust
// manifests, while one that has been signed says all that is claimed of it. The
// entries that the last release withdrew are left out. [Manifest] then refuses
// changed bytes from the network, as if the file had been edited in place.
//
// It checks no signature. Whatever previous claims will be signed again, so the
// caller must have verified it.
func CarryOver(m, previous *catalog.Manifest, domain string) (Result, error) {
	if err := checkWithdrawals(m); err != nil {
		return Result{}, err
	}
	top, err := openScope(m, domain)
	if err != nil {
		return Result{}, err
	}
	before, err := openScope(previous, domain)
	if err != nil {
		return Result{}, fmt.Errorf("the previous release: %w", err)
	}

	c := &carrier{domain: domain, previous: shellOf(before), pinned: map[string]catalog.Digest{}}
	shell := shellOf(top)
	c.isAhead = claims.LastSigned(shell).After(claims.LastSigned(c.previous))
	c.mergeWithdrawals(shell)
	c.earlier = claims.Counterparts(before.AllEntries(), top.AllEntries())
	for e := range before.All() {
		if e.URL() != "" && e.Digest() != "" && e.Publisher() == domain {
			c.pinned[e.URL()] = e.Digest()
		}
	}

	result, err := render(context.Background(), top, c)
	result.Notes = c.notes
	return result, err
}

// A carrier is one call of [CarryOver].
type carrier struct {
	notes
	domain string
	// previous is the shell of the last release.
	previous jsondoc.Value
	// isAhead says that the manifest has a later snapshot. An entry's own date is only to the second.
	isAhead bool
	// earlier holds each entry's counterpart in the last release.
	earlier map[*catalog.Entry]*catalog.Entry
	// pinned holds the last release's digests by URL.
	pinned map[string]catalog.Digest

	// records are the withdrawals of both manifests, and carried those that only the last release had.
	records []jsondoc.Value
	carried []claims.Withdrawal
}

// mergeWithdrawals keeps every withdrawal of either manifest, unless shell has undone it.
func (c *carrier) mergeWithdrawals(shell jsondoc.Value) {
	listed := withdrawalsIn(shell)
	restored := claims.Restored(shell)
	for _, record := range withdrawalsIn(c.previous) {
		i := slices.IndexFunc(listed, func(own jsondoc.Value) bool { return sameRelease(own, record) })
		switch {
		case i >= 0:
			c.records = append(c.records, listed[i])
			listed = slices.Delete(listed, i, i+1)
		case !holds(restored, record):
			c.records = append(c.records, record)
			c.carried = append(c.carried, claims.Withdrawal{
				Identifier: record.Get("identifier").Text(),
				Version:    record.Get("version").Text(),
			})
		}
	}
	c.records = append(c.records, listed...)
}

func holds(list []jsondoc.Value, v jsondoc.Value) bool {
	return slices.ContainsFunc(list, func(element jsondoc.Value) bool { return jsondoc.Equal(element, v) })
}

func (c *carrier) editEntries(_ context.Context, entries []*catalog.Entry, values []jsondoc.Value) error {
	for i, e := range entries {
		if e.Publisher() != c.domain {
			continue
		}
		if claims.IsWithdrawn(e, c.carried) {
			c.warnAbout(e, "left out, since it is withdrawn; take it out of the build's source too")
			values[i] = jsondoc.Absent
			continue
		}
		if c.isSignedLater(e) {
			continue
		}
		entry, err := c.carryTrustManifests(e, c.carryDigest(e, values[i]))
		if err != nil {
			return fmt.Errorf("%s: %w", e.Identifier(), err)
		}
		values[i] = entry
	}
	return nil
}

// isSignedLater reports whether e was signed after its counterpart, and so has nothing to learn from it.
func (c *carrier) isSignedLater(e *catalog.Entry) bool {
	signed, earlier := c.signedAt(e), c.signedAt(c.earlier[e])
	return signed.After(earlier) || c.isAhead && !signed.IsZero() && signed.Equal(earlier)
}

// signedAt returns when the publisher last signed e, which may be nil.
func (c *carrier) signedAt(e *catalog.Entry) (latest time.Time) {
	if e == nil {
		return latest
	}
	for _, t := range c.ownOf(claims.OfEntry(e)) {
		if isSigned(t) && t.Signature.IssuedAt.After(latest) {
			latest = t.Signature.IssuedAt
		}
	}
	return latest
}

// carryDigest keeps the guard against changed remote bytes. It goes by URL, so
// that a new name or version is no way around it.
func (c *carrier) carryDigest(e *catalog.Entry, entry jsondoc.Value) jsondoc.Value {
	digest := c.pinned[e.URL()]
	if earlier := c.earlier[e]; earlier != nil && e.URL() == "" && earlier.URL() == "" {
		digest = earlier.Digest()
	}
	// A digest that the source states is the publisher's word, unless an older signing wrote it.
	isOld := slices.ContainsFunc(c.ownOf(claims.Of(entry)), func(t claims.TrustManifest) bool {
		return t.Subject.Get("digest").Text() == string(e.Digest())
	})
	if digest == "" || (e.Digest() != "" && !isOld) {
		return entry
	}
	return entry.SetText("digest", string(digest))
}

func (c *carrier) editShell(doc *tree.Document, shell jsondoc.Value, _ entryList) (jsondoc.Value, error) {
	if doc.Link != nil {
		return shell, nil
	}
	for _, name := range []string{"specVersion", "host"} {
		if shell.Get(name) == "" {
			shell = shell.Set(name, c.previous.Get(name))
		}
	}
	for _, name := range []string{claims.ManifestExtension, claims.LogExtension} {
		extensions, earlier := shell.Get("extensions"), c.previous.Get("extensions", name)
		if extensions.Get(name) == "" && earlier != "" {
			shell = shell.Set("extensions", extensions.Set(name, earlier))
		}
	}
	shell = putWithdrawals(shell, c.records)

	// Consumers would call an older snapshot rolled back, so the last release's takes
	// its place. Signing keeps that snapshot if it holds, or else dates the new one after it.
	if claims.LastSigned(shell).Before(claims.LastSigned(c.previous)) {
		shell = shell.Set("signature", c.previous.Get("signature"))
	}
	return shell, nil
}

// ownOf returns the publisher's trust manifests among all.
func (c *carrier) ownOf(all []claims.TrustManifest) []claims.TrustManifest {
	return slices.DeleteFunc(slices.Clone(all), func(t claims.TrustManifest) bool { return !c.isOwn(t) })
}

// isOwn reports whether t is the publisher's. Of the workloads in its trust
// domain, that is only the one that signed the last release.
func (c *carrier) isOwn(t claims.TrustManifest) bool {
	signer := c.previous.Get("signature", "signer").Text()
	isLastSigner := signer != "" && t.Party == signer
	return isLastSigner || t.Party == identity.DIDPrefix+c.domain || t.IsAdoptable(c.domain)
}

// hasSubject tells a trust manifest that has been through signing from one that a source states.
func hasSubject(t claims.TrustManifest) bool { return t.Subject != "" }
