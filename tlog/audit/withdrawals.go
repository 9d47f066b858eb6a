package audit

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// A Withdrawal is a publisher's signed word that a release must no longer be
// used. It has an Identifier, a Version that is empty for every version, and the
// Reason and Time as the publisher wrote them.
type Withdrawal = claims.Withdrawal

// withdrawalsOf returns what m withdraws of its signer's own identifiers.
// The caller has seen that the snapshot is authentic.
func withdrawalsOf(m *catalog.Manifest, signer string) []Withdrawal {
	var own []Withdrawal
	for _, w := range claims.Withdrawals(m) {
		publisher, err := catalog.Publisher(w.Identifier)
		if err == nil && publisher == identity.Domain(signer) {
			own = append(own, Withdrawal{
				Identifier: shorten(w.Identifier), Version: shorten(w.Version),
				Reason: shorten(w.Reason), Time: shorten(w.Time),
			})
		}
	}
	return own
}

// nestedWithdrawals returns those of the nested manifests. A snapshot's expiry undoes none.
func (v *view) nestedWithdrawals() []Withdrawal {
	var list []Withdrawal
	for _, e := range v.entries {
		if s := e.nestedSnapshot; s != nil && (s.Status == verify.Verified || s.Reason == verify.Expired) {
			list = append(list, withdrawalsOf(e.Nested.Manifest, s.Signer)...)
		}
	}
	return list
}

// withdrawalsNotIn returns those of list that others lacks, whatever their reasons and times.
func withdrawalsNotIn(list, others []Withdrawal) []Withdrawal {
	release := func(w Withdrawal) claims.Release { return claims.Release{Identifier: w.Identifier, Version: w.Version} }
	known := map[claims.Release]bool{}
	for _, w := range others {
		known[release(w)] = true
	}
	return slices.DeleteFunc(slices.Clone(list), func(w Withdrawal) bool { return known[release(w)] })
}
