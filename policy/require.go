package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// require holds the entry to every matched rule. What needs no request comes
// first, then the attestations that are required, then those that could still
// speak against the entry.
func (ev *evaluation) require(matched []*rule) *Decision {
	var wanted []int
	for _, r := range matched {
		if d := ev.requireSignatures(r); d != nil {
			return d
		}
		if r.cel != nil && (!r.cel.readsAttestations || r.cel.uncovered(ev.viewFor(r)) != "") {
			if d := ev.requireCEL(r, nil); d != nil {
				return d
			}
		}
		for _, need := range r.attestations {
			unchecked, d := ev.requireAttestation(r, need)
			if d != nil {
				return d
			}
			wanted = append(wanted, unchecked...)
		}
	}
	if len(wanted) == 0 {
		wanted = ev.outstanding(matched)
	}
	if len(wanted) > 0 {
		slices.Sort(wanted)
		return &Decision{CheckAttestations: slices.Compact(wanted)}
	}
	for _, r := range matched {
		if r.cel != nil && r.cel.readsAttestations {
			if d := ev.requireCEL(r, ev.counted(r)); d != nil {
				return d
			}
		}
	}
	return nil
}

func (ev *evaluation) requireSignatures(r *rule) *Decision {
	if len(r.signers) > 0 && ev.signerFor(r) == "" {
		return deny(r.name, SignerNotAllowed, "it is not signed by %s", strings.Join(r.signers, " or "))
	}
	if !r.release && !ev.viewFor(r).whole {
		return deny(r.name, NotCovered, "the signature covers the release but not the url and text; `covers: release` accepts that")
	}
	vouches := func(s verify.Signature) bool {
		return s.Status == verify.Verified && identity.Domain(s.Signer) == ev.claimed.Publisher() && r.accepts(s.Signer)
	}
	if r.snapshot && !vouches(ev.Entry.Snapshot()) && !vouches(ev.Enclosing) {
		return deny(r.name, SnapshotRequired, "the manifest has no verified snapshot by the entry's publisher")
	}
	if r.logged && !ev.Logged {
		return deny(r.name, NotLogged, "no proof from a trusted log (--log-vkey) shows it logged under its publisher")
	}
	return nil
}

// accepts reports whether one of the publisher's identities counts under r.
func (r *rule) accepts(signer string) bool {
	return len(r.signers) == 0 || identity.Match(r.signers, signer)
}

func (ev *evaluation) signerFor(r *rule) string {
	for _, s := range ev.signatures {
		if s.Status == verify.Verified && s.Role == verify.Publisher && r.accepts(s.Signer) {
			return s.Signer
		}
	}
	return ""
}

// requireAttestation returns nothing if need is met, and the attestations that
// might meet it if they are unchecked.
func (ev *evaluation) requireAttestation(r *rule, need attestationNeed) (unchecked []int, d *Decision) {
	why := "there is none"
	for i, a := range ev.attestations {
		if a.Type != need.typ {
			continue
		}
		switch fault := ev.fault(r, need, a); {
		case fault != "":
			why = fault
		case a.Status == verify.AttestationVerified || slices.Contains(need.digests, a.Digest):
			if ev.lapsesAt(a.ExpiresAt); need.signedWithin > 0 {
				ev.lapsesAt(a.SignedAt.Add(need.signedWithin))
			}
			return nil, nil
		case a.Status == verify.AttestationUnchecked:
			unchecked = append(unchecked, i)
		default:
			why = fmt.Sprintf("its status is %s: %s", a.Status, a.Message)
		}
	}
	if len(unchecked) > 0 {
		return unchecked, nil
	}
	from := "the publisher"
	if len(need.issuers) > 0 {
		from = strings.Join(need.issuers, " or ")
	}
	return nil, deny(r.name, AttestationMissing, "it needs a %s attestation from %s, and %s", need.typ, from, why)
}

// fault says why an attestation cannot meet need, whatever its bytes are.
func (ev *evaluation) fault(r *rule, need attestationNeed, a verify.Attestation) string {
	accepted := a.Role == verify.Publisher
	if len(need.issuers) > 0 {
		accepted = identity.Match(need.issuers, a.Issuer)
	}
	switch {
	case a.Status == verify.AttestationUnsigned:
		return "the one listed is not signed"
	case !accepted || a.Role == verify.Publisher && !r.accepts(a.Issuer):
		return "the one listed is from " + a.Issuer
	case a.Status == verify.AttestationUnpinned:
		return "the one listed is not pinned by a digest"
	case need.signedWithin > 0 && !ev.Now.Before(a.SignedAt.Add(need.signedWithin)):
		return fmt.Sprintf("the one listed was signed at %s, over %s ago", text.Time(a.SignedAt), text.Duration(need.signedWithin))
	}
	return ""
}

// outstanding returns the unchecked attestations that still matter: the
// publisher's own, since a mismatch there makes the entry invalid, and those
// that an expression reads. One that was reviewed needs no fetch.
func (ev *evaluation) outstanding(matched []*rule) (wanted []int) {
	for i, a := range ev.attestations {
		if a.Status != verify.AttestationUnchecked {
			continue
		}
		reads := func(r *rule) bool { return r.shows(a) && !r.reviewed(a) }
		reviewed := func(r *rule) bool { return r.reviewed(a) }
		if slices.ContainsFunc(matched, reads) || a.Role == verify.Publisher && !slices.ContainsFunc(matched, reviewed) {
			wanted = append(wanted, i)
		}
	}
	return wanted
}

func (r *rule) reviewed(a verify.Attestation) bool {
	return slices.ContainsFunc(r.attestations, func(need attestationNeed) bool {
		return need.typ == a.Type && slices.Contains(need.digests, a.Digest)
	})
}

// shows reports whether r's expression may see an attestation. Anyone can add
// itself as a contributor, so one that never reads "issuer" sees only the
// publisher's, and those of the issuers that the rule names.
func (r *rule) shows(a verify.Attestation) bool {
	named := func(need attestationNeed) bool { return identity.Match(need.issuers, a.Issuer) }
	switch {
	case r.cel == nil || !r.cel.readsAttestations || a.Issuer == "":
		return false
	case a.Role == verify.Publisher:
		return r.accepts(a.Issuer)
	}
	return r.cel.readsIssuer || slices.ContainsFunc(r.attestations, named)
}

// counted returns the attestations that an expression sees, of those whose bytes are known.
func (ev *evaluation) counted(r *rule) (counted []verify.Attestation) {
	for _, a := range ev.attestations {
		if r.shows(a) && (a.Status == verify.AttestationVerified || r.reviewed(a)) {
			counted = append(counted, a)
			ev.lapsesAt(a.ExpiresAt)
		}
	}
	return counted
}

func (ev *evaluation) requireCEL(r *rule, attestations []verify.Attestation) *Decision {
	v := ev.viewFor(r)
	if member := r.cel.uncovered(v); member != "" {
		return deny(r.name, NotCovered, "the expression reads %s, which the signature does not cover", member)
	}
	holds, err := r.cel.eval(variables{ev: ev, rule: r, view: v, attestations: attestations})
	switch {
	case err != nil:
		return deny(r.name, CELError, "the expression failed: %v", err)
	case !holds:
		return deny(r.name, CELFalse, "the expression is false: %s", text.Shorten(r.cel.source, 200))
	}
	return nil
}
