package policy

import (
	"fmt"
	"time"

	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/verify"
)

// A term is the `until` of an exception or a review.
type term struct {
	// until is the first instant at which it no longer holds.
	until time.Time
	// end is that for people: "on 2027-03-31", or "at" an instant.
	end string
}

func (t *term) readUntil(n node) error {
	until, err := n.Text("until")
	if err != nil {
		return err
	}
	if day, err := time.Parse(time.DateOnly, until); err == nil {
		// The day is included. It is taken in UTC, so that every machine agrees.
		t.until = day.AddDate(0, 0, 1)
		t.end = "on " + until
		return nil
	}
	t.until, err = claims.ParseTime(until)
	if err != nil {
		return n.Errorf("until must be a date such as 2027-03-31, or an instant such as 2027-03-31T17:00:00Z")
	}
	t.end = "at " + until
	return nil
}

// isNear reports whether an end is to be announced. The zero time is no end.
func (ev *evaluation) isNear(end time.Time) bool {
	return !end.IsZero() && end.Sub(ev.Now) <= lapse.Notice
}

// isDue is isNear for a signature, which its signer renews once half of its life is
// over. A short-lived one would otherwise be announced from the moment that it is made.
func (ev *evaluation) isDue(signedAt, end time.Time) bool {
	return ev.isNear(end) && end.Sub(ev.Now) < end.Sub(signedAt)/2
}

func (c *check) announce(format string, args ...any) {
	c.outcome.notices = append(c.outcome.notices, fmt.Sprintf(format, args...))
}

// endOf returns when an attestation stops meeting need, or zero if it never does.
// The publisher's own signature is left out: the whole entry ends with that.
func (need attestationNeed) endOf(a verify.Attestation) time.Time {
	end := a.ExpiresAt
	if a.Role == verify.Publisher {
		end = a.ValidUntil
	}
	if need.signedWithin > 0 {
		end = lapse.Earliest(end, a.SignedAt.Add(need.signedWithin))
	}
	return end
}

// prefers reports whether a meets need for longer than b, or would once their signatures are renewed.
func (need attestationNeed) prefers(a, b verify.Attestation) bool {
	if need.endOf(a).Equal(need.endOf(b)) {
		return lapse.Outlasts(a.ValidUntil, b.ValidUntil)
	}
	return lapse.Outlasts(need.endOf(a), need.endOf(b))
}

// restOn notes that need is met by an attestation.
func (c *check) restOn(need attestationNeed, a verify.Attestation) {
	c.outcome.lapsesAt(need.endOf(a))
	if end := c.nearEnd(need, a); !end.IsZero() {
		c.announce("the %s attestation from %s, which the rule %s needs, lapses at %s",
			text.Shorten(a.Type, 80), a.Issuer, c.rule.name, text.Time(end))
	}
}

// nearEnd returns the end of an attestation that is to be announced, or zero.
func (ev *evaluation) nearEnd(need attestationNeed, a verify.Attestation) time.Time {
	switch end := need.endOf(a); {
	case ev.isDue(a.SignedAt, end):
		return end
	case ev.isNear(a.ValidUntil):
		return a.ValidUntil
	}
	return time.Time{}
}

// restOnSignatures adds to o the first to expire of the signatures and snapshots of an entry.
// A contributor's signature matters only through the attestations that a rule took.
func (ev *evaluation) restOnSignatures(o *outcome) {
	var first verify.Signature
	snapshots := ev.snapshots()
	for _, signatures := range [][]verify.Signature{ev.signatures, snapshots[:]} {
		for _, s := range signatures {
			counts := s.Status == verify.Verified && s.Role != verify.Contributor
			if counts && lapse.Outlasts(first.ExpiresAt, s.ExpiresAt) {
				first = s
			}
		}
	}
	o.lapsesAt(first.ExpiresAt)
	if ev.isDue(first.IssuedAt, first.ExpiresAt) {
		o.notices = append(o.notices,
			fmt.Sprintf("the signature of %s expires at %s, unless it is renewed", first.Signer, text.Time(first.ExpiresAt)))
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
