package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// requireAttestation looks for one attestation that meets need. If none does
// yet, it asks for those that might.
func (c *check) requireAttestation(need attestationNeed) *Decision {
	var unchecked []int
	why := "there is none"
	outage := false
	for i, a := range c.attestations {
		if a.Type != need.typ {
			continue
		}
		if fault := c.fault(need, a); fault != "" {
			why = fault
			continue
		}
		if c.bytesKnown(a) || need.reviewed(a) {
			c.outcome.lapsesAt(a.ExpiresAt)
			if need.signedWithin > 0 {
				c.outcome.lapsesAt(a.SignedAt.Add(need.signedWithin))
			}
			return nil
		}
		if a.Status == verify.AttestationUnchecked {
			unchecked = append(unchecked, i)
			continue
		}
		why = fmt.Sprintf("its status is %s: %s", a.Status, a.Message)
		outage = outage || a.Status == verify.AttestationUnavailable
	}
	if len(unchecked) > 0 {
		return &Decision{CheckAttestations: unchecked}
	}

	for _, a := range c.ofUnavailableIssuers() {
		if a.Type == need.typ && c.fault(need, a) == "" {
			why = a.Message
			outage = true
		}
	}
	from := "the publisher"
	if len(need.issuers) > 0 {
		from = strings.Join(need.issuers, " or ")
	}
	denial := c.deny(AttestationMissing, "it needs a %s attestation from %s, and %s", need.typ, from, why)
	denial.Outage = outage
	return denial
}

// fault says why an attestation cannot meet need, whatever its bytes are.
func (c *check) fault(need attestationNeed, a verify.Attestation) string {
	accepted := a.Role == verify.Publisher
	if len(need.issuers) > 0 {
		accepted = identity.Match(need.issuers, a.Issuer)
	}
	if a.Role == verify.Publisher && !c.rule.accepts(a.Issuer) {
		accepted = false
	}

	switch {
	case a.Status == verify.AttestationUnsigned:
		return "the one listed is not signed"
	case !accepted:
		return "the one listed is from " + a.Issuer
	case a.Status == verify.AttestationExpired || c.pastItsEnd(a):
		return "the one listed has expired"
	case a.Status == verify.AttestationUnpinned || a.Digest == "":
		return "the one listed is not pinned by a digest"
	case len(need.digests) > 0 && !slices.Contains(need.digests, a.Digest):
		return fmt.Sprintf("the one listed has the digest %s, which is not in digests", a.Digest)
	case need.signedWithin > 0 && !c.Now.Before(a.SignedAt.Add(need.signedWithin)):
		return fmt.Sprintf("the one listed was signed at %s, over %s ago",
			text.Time(a.SignedAt), text.Duration(need.signedWithin))
	}
	return ""
}

// pastItsEnd goes by the time of the decision, which may be later than that of the verdict.
func (ev *evaluation) pastItsEnd(a verify.Attestation) bool {
	return !a.ExpiresAt.IsZero() && !ev.Now.Before(a.ExpiresAt)
}

// bytesKnown reports whether an attestation's bytes need no further check.
func (c *check) bytesKnown(a verify.Attestation) bool {
	if a.Status == verify.AttestationVerified {
		return true
	}
	// A mismatch in the publisher's own makes the entry invalid. So a rule that
	// must not deny asks for none that the binding rules leave unfetched.
	return !c.enforced && a.Role == verify.Publisher && c.reviewedByAny(a)
}

func (need attestationNeed) reviewed(a verify.Attestation) bool {
	return need.typ == a.Type && slices.Contains(need.digests, a.Digest)
}

func (r *rule) reviewed(a verify.Attestation) bool {
	return slices.ContainsFunc(r.attestations, func(need attestationNeed) bool { return need.reviewed(a) })
}

func (ev *evaluation) reviewedByAny(a verify.Attestation) bool {
	return slices.ContainsFunc(ev.binding, func(r *rule) bool { return r.reviewed(a) })
}

// ownUnchecked returns the publisher's attestations that are yet to be fetched,
// since a mismatch in one makes the entry invalid. A reviewed one needs no fetch.
func (ev *evaluation) ownUnchecked() []int {
	var unchecked []int
	for i, a := range ev.attestations {
		if a.Status == verify.AttestationUnchecked && a.Role == verify.Publisher && !ev.reviewedByAny(a) {
			unchecked = append(unchecked, i)
		}
	}
	return unchecked
}

// ofUnavailableIssuers returns the attestations whose issuer's key could not be
// fetched, as the manifest claims them. Package verify calls them unsigned. They
// meet no requirement, but an outage must not make an advisory vanish either.
func (ev *evaluation) ofUnavailableIssuers() []verify.Attestation {
	unavailable := func(s verify.Signature) bool { return s.Reason == verify.IdentityUnavailable }
	if !slices.ContainsFunc(ev.signatures, unavailable) {
		return nil
	}
	var claimed []verify.Attestation
	manifests := claims.OfEntry(ev.claimed) // in the order of the signatures
	for i, s := range ev.signatures {
		if !unavailable(s) || manifests[i].Attestations.Len() > limit.Attestations.Max {
			continue
		}
		for listed := range manifests[i].Attestations.Elements() {
			claimed = append(claimed, verify.Attestation{
				Type:         listed.Get("type").Text(),
				URI:          listed.Get("uri").Text(),
				Digest:       catalog.Digest(listed.Get("digest").Text()),
				Issuer:       s.Signer,
				Role:         s.Role,
				SelfAsserted: ev.isPublisher(s.Signer),
				SignedAt:     s.IssuedAt,
				Status:       verify.AttestationUnavailable,
				Message:      "its issuer's key could not be fetched: " + s.Message,
			})
		}
	}
	return claimed
}

// A shownAttestation is one that an expression may see.
type shownAttestation struct {
	verify.Attestation
	// unread says that its issuer listed it, but that its bytes are not known:
	// they could not be fetched, do not match, or are not pinned.
	unread bool
}

// shownAttestations returns what the rule's expression may see, or else the
// attestations to fetch first.
func (c *check) shownAttestations() (shown []shownAttestation, unchecked []int) {
	for i, a := range slices.Concat(c.attestations, c.ofUnavailableIssuers()) {
		// One that is past its end is absent by its issuer's own word.
		if !c.rule.shows(a) || c.pastItsEnd(a) {
			continue
		}
		issuerVerified := i < len(c.attestations)
		switch {
		case a.Status == verify.AttestationExpired:
			// Its end cannot be read, so it may still be meant.
			shown = append(shown, shownAttestation{Attestation: a, unread: true})
		case issuerVerified && (c.bytesKnown(a) || c.rule.reviewed(a)):
			shown = append(shown, shownAttestation{Attestation: a})
			c.outcome.lapsesAt(a.ExpiresAt)
		case a.Status == verify.AttestationUnchecked:
			unchecked = append(unchecked, i)
		default:
			shown = append(shown, shownAttestation{Attestation: a, unread: true})
		}
	}
	return shown, unchecked
}

// shows reports whether r's expression may see an attestation. Anyone can add
// itself as a contributor, so an expression that never reads an attestation's
// issuer sees only the publisher's, and those of the issuers that r names.
func (r *rule) shows(a verify.Attestation) bool {
	if a.Issuer == "" {
		return false
	}
	if a.Role == verify.Publisher {
		return r.accepts(a.Issuer)
	}
	return r.cel.reads.issuer || r.namesIssuer(a.Issuer)
}
