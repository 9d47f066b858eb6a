package policy

import (
	"slices"

	"github.com/ardsign/ardsign/verify"
)

// The words of `issuers` that are no identities.
const (
	// reviewedWord accepts a report that the file's `reviews` list.
	reviewedWord = "reviewed"
	// publisherWord accepts the publisher's own attestation.
	publisherWord = "publisher"
)

// Reviewed is the status of a review, where a [Decision] lists it as an attestation.
const Reviewed verify.AttestationStatus = reviewedWord

// A review is our own word that we have read a report. It needs nothing of the vendor.
type review struct {
	match     []condition
	typ, note string
	term
	// place is where the file has it.
	place node
}

func (p *parser) readReview(n node) error {
	r := &review{place: n}
	p.policy.reviews = append(p.policy.reviews, r)
	err := readFields(n, "a review",
		p.matchField(&r.match),
		textField("type", &r.typ),
		field{"until", r.readUntil},
		textField("note", &r.note),
	)
	if err != nil {
		return err
	}
	// Any vendor can give its entry a tag or a type, and so would share in the review.
	namesVendor := func(c condition) bool { return c.path == "publisher" || c.path == "identifier" }
	if r.typ == "" || !n.Has("until") || !slices.ContainsFunc(r.match, namesVendor) {
		return n.Errorf("a review needs a type, an until, and a match on publisher or identifier").
			WithHint("write - {match: {publisher: [acme.example]}, type: SOC2-Type2, until: 2027-06-30}")
	}
	return nil
}

// warnOfIdleReviews names each review that no rule accepts.
func (p *parser) warnOfIdleReviews() {
	for _, review := range p.policy.reviews {
		accepts := func(need attestationNeed) bool { return need.typ == review.typ && need.takesReviews() }
		uses := func(r *rule) bool { return slices.ContainsFunc(r.attestations, accepts) }
		if !slices.ContainsFunc(p.policy.rules, uses) {
			p.warnf(review.place, "no rule accepts this review: list %s among the issuers of a %s attestation",
				reviewedWord, review.typ)
		}
	}
}

func (need attestationNeed) takesReviews() bool { return slices.Contains(need.issuers, reviewedWord) }

// reviewFor returns the review that meets need and ends last, or nil. It may have ended already.
func (c *check) reviewFor(need attestationNeed) *review {
	if !need.takesReviews() {
		return nil
	}
	var last *review
	for _, r := range c.policy.reviews {
		if r.typ == need.typ && c.view.admits(r.match) && (last == nil || r.until.After(last.until)) {
			last = r
		}
	}
	return last
}

// restOnReview notes that a requirement is met by r.
func (c *check) restOnReview(r *review) {
	c.outcome.lapsesAt(r.until)
	c.outcome.reviews = append(c.outcome.reviews, verify.Attestation{
		Type: r.typ, Issuer: reviewedWord, Status: Reviewed, Message: r.note, ValidUntil: r.until,
	})
	if c.isNear(r.until) {
		c.announce("our review of its %s, which the rule %s needs, ends %s%s", r.typ, c.rule.name, r.end, after(": ", r.note))
	}
}

// after returns s after a separator, or "" if s is.
func after(separator, s string) string {
	if s == "" {
		return ""
	}
	return separator + s
}
