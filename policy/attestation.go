package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// requireAttestation looks for the attestation or review that meets need for longest.
// It asks for those attestations that might outlast it, or do in place of none.
func (c *check) requireAttestation(need attestationNeed) *Decision {
	var best *verify.Attestation
	var unchecked []int
	why := shortfall{text: "there is none"}
	for i, listed := range c.attestations {
		if listed.Type != need.typ {
			continue
		}
		a := need.view(asClaimed(listed))
		switch fault := c.fault(need, a); {
		case !c.accepts(need, a):
			why.note(ofAnotherIssuer, fault)
		case fault != "":
			why.note(unfit, fault)
		case listed.Issuer == "":
			why.note(outOfReach, a.Message)
		case c.bytesKnown(a) || need.reviewed(a):
			if best == nil || need.prefers(a, *best) {
				best = &a
			}
		case a.Status == verify.AttestationUnchecked:
			unchecked = append(unchecked, i)
		case a.Status == verify.AttestationUnavailable:
			why.note(outOfReach, "the one listed is unavailable: "+a.Message)
		default:
			why.note(unfit, "the one listed does not match: "+a.Message)
		}
	}

	review := c.reviewFor(need)
	if review != nil && !c.Now.Before(review.until) {
		why.note(unfit, "our review ended "+review.end+after(": ", review.note))
		review = nil
	}
	isBetter := func(verify.Attestation) bool { return true }
	switch {
	case review != nil && (best == nil || lapse.Outlasts(review.until, need.endOf(*best))):
		c.restOnReview(review)
		isBetter = func(a verify.Attestation) bool { return lapse.Outlasts(need.endOf(a), review.until) }
	case best != nil:
		c.restOn(need, *best)
		isBetter = func(a verify.Attestation) bool { return need.prefers(a, *best) }
	case len(unchecked) == 0:
		denial := c.deny(AttestationMissing, "it needs a %s attestation from %s, and %s", need.typ, need.from(), why.text)
		denial.Outage = why.rank == outOfReach
		return denial
	}
	for _, i := range unchecked {
		if isBetter(c.attestations[i]) {
			c.outcome.checkFirst = append(c.outcome.checkFirst, i)
		}
	}
	return nil
}

// A shortfall is the most telling of the reasons for which attestations do not meet a need.
type shortfall struct {
	rank shortfallRank
	text string
}

// A greater shortfallRank is nearer to meeting the need.
type shortfallRank int

const (
	ofAnotherIssuer shortfallRank = iota + 1
	unfit
	outOfReach
)

func (s *shortfall) note(rank shortfallRank, text string) {
	if rank >= s.rank {
		s.rank, s.text = rank, text
	}
}

// from names the accepted issuers, for a message.
func (need attestationNeed) from() string {
	if len(need.issuers) == 0 {
		return "the publisher"
	}
	words := map[string]string{publisherWord: "the publisher", reviewedWord: "our own reviews"}
	var names []string
	for _, issuer := range need.issuers {
		names = append(names, cmp.Or(words[issuer], issuer))
	}
	return strings.Join(names, " or ")
}

// view returns a as need reads it: the statement of an assessor that it does not name is only the publisher's word.
func (need attestationNeed) view(a verify.Attestation) verify.Attestation {
	if need.takesPublishers() && !identity.Match(need.issuers, a.Issuer) {
		return a.AsPublishers()
	}
	return a
}

func (need attestationNeed) takesPublishers() bool {
	return len(need.issuers) == 0 || slices.Contains(need.issuers, publisherWord)
}

// accepts reports whether an attestation's issuer is one that need takes.
func (c *check) accepts(need attestationNeed, a verify.Attestation) bool {
	isNamed := identity.Match(need.issuers, a.Issuer)
	if a.Role == verify.Publisher {
		return c.rule.accepts(a.Issuer) && (isNamed || need.takesPublishers())
	}
	return isNamed
}

// fault says why an attestation cannot meet need, whatever its bytes are.
func (c *check) fault(need attestationNeed, a verify.Attestation) string {
	switch {
	case a.Status == verify.AttestationUnsigned && a.Signature().Status == verify.Unsigned:
		return "the one listed is not signed"
	case !c.accepts(need, a) && a.Status == verify.AttestationUnsigned:
		return "the one listed only claims to be from " + text.Shorten(cmp.Or(a.Issuer, "nobody"), 300)
	case !c.accepts(need, a):
		return "the one listed is from " + a.Issuer
	case a.Status == verify.AttestationUnsigned:
		return a.Message
	case c.pastItsEnd(a):
		return "the one listed has expired, at " + text.Time(a.ExpiresAt)
	case a.Status == verify.AttestationExpired:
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

// asClaimed gives an attestation that package verify calls unsigned the issuer that it claims.
// It still meets no requirement. If that issuer's key could not be fetched its status is
// unavailable, since an outage must neither pass for an answer nor make an advisory vanish.
func asClaimed(a verify.Attestation) verify.Attestation {
	if a.Issuer != "" {
		return a
	}
	s := a.Signature()
	a.Issuer, a.Role, a.SelfAsserted = s.Signer, s.Role, s.Role == verify.Publisher
	if s.Reason == verify.IdentityUnavailable {
		a.Status = verify.AttestationUnavailable
	}
	return a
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
	for i, listed := range c.attestations {
		a := asClaimed(listed)
		if !c.rule.knows(a.Issuer) {
			a = a.AsPublishers()
		}
		// One that is past its end is absent by its issuer's own word.
		if !c.rule.shows(a) || c.pastItsEnd(a) {
			continue
		}
		issuerVerified := listed.Issuer != ""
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
	if a.Status == verify.AttestationUnsigned {
		return false
	}
	if a.Role == verify.Publisher {
		return r.accepts(a.Issuer)
	}
	return r.knows(a.Issuer)
}

// knows reports whether r's expression can tell an issuer from a stranger.
func (r *rule) knows(issuer string) bool { return r.cel.reads.issuer || r.namesIssuer(issuer) }
