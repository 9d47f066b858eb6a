package audit

import (
	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// A Withdrawal is a publisher's signed word that a release must no longer be used.
type Withdrawal struct {
	Identifier string `json:"identifier"`
	// Version is empty for every version.
	Version string `json:"version,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Time is as the publisher wrote it.
	Time string `json:"time,omitempty"`
}

func (w Withdrawal) release() claims.Release {
	return claims.Release{Identifier: w.Identifier, Version: w.Version}
}

// withdrawals returns what the root withdraws of its signer's own identifiers.
// The caller has seen that the snapshot verifies.
func (v *view) withdrawals() []Withdrawal {
	var own []Withdrawal
	for _, w := range claims.Withdrawals(v.manifest) {
		publisher, err := catalog.Publisher(w.Identifier)
		if err == nil && publisher == identity.Domain(v.snapshot.Signer) {
			own = append(own, Withdrawal{shorten(w.Identifier), shorten(w.Version), shorten(w.Reason), shorten(w.Time)})
		}
	}
	return own
}

// withdrawalsNotIn returns those of list that others lacks, whatever their reasons and times.
func withdrawalsNotIn(list, others []Withdrawal) []Withdrawal {
	known := map[claims.Release]bool{}
	for _, w := range others {
		known[w.release()] = true
	}
	var lacking []Withdrawal
	for _, w := range list {
		if !known[w.release()] {
			lacking = append(lacking, w)
		}
	}
	return lacking
}
