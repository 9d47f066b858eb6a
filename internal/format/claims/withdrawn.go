package claims

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
)

// WithdrawnExtension holds an array of [Withdrawal] in the root's "extensions".
const WithdrawnExtension = "io.github.ardsign.withdrawn"

// A Withdrawal is a publisher's word that a release must no longer be used. It
// counts only under a snapshot by the identifier's own publisher.
type Withdrawal struct {
	Identifier string `json:"identifier"`
	// Version is "" for every version.
	Version string `json:"version,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Time is for people. Nothing is decided by it.
	Time string `json:"time,omitempty"`
}

// Covers reports whether w is about this release.
func (w Withdrawal) Covers(identifier, version string) bool {
	return w.Identifier == identifier && (w.Version == "" || w.Version == version)
}

// IsWithdrawn reports whether one of withdrawals covers e.
func IsWithdrawn(e *catalog.Entry, withdrawals []Withdrawal) bool {
	return slices.ContainsFunc(withdrawals, func(w Withdrawal) bool { return w.Covers(e.Identifier(), e.Version()) })
}

// Withdrawals returns what a manifest's root lists. A version that is not a
// string reads as every version, which fails closed.
func Withdrawals(m *catalog.Manifest) []Withdrawal {
	var all []Withdrawal
	for v := range RootExtension(m, WithdrawnExtension).Elements() {
		w := Withdrawal{
			Identifier: v.Get("identifier").Text(),
			Version:    v.Get("version").Text(),
			Reason:     v.Get("reason").Text(),
			Time:       v.Get("time").Text(),
		}
		if w.Identifier != "" {
			all = append(all, w)
		}
	}
	return all
}
