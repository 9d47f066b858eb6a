package gate

import (
	"context"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge"
)

// Reconsider decides again on entries that a gate has allowed, without asking
// their sources. It is for a service that keeps entries while a source is down:
// g's policy and lock apply to them, and so do the withdrawals that its State and
// its log know of. It does not show that a source still offers an entry.
//
// An entry is refused as an outage if the policy needs something that was not
// fetched for it. One that no gate returned is left out.
func (g *Gate) Reconsider(ctx context.Context, entries ...Entry) (allowed []Entry, refused []Refusal) {
	var judged []*judge.Entry
	for _, e := range entries {
		if e.judged != nil {
			judged = append(judged, e.judged)
		}
	}
	for _, e := range g.judge.Again(ctx, judged) {
		if e.Allowed() {
			allowed = append(allowed, g.newEntry(e))
		} else {
			refused = append(refused, newRefusal(e))
		}
	}
	return allowed, refused
}

// Withdrawn reports whether s knows that a publisher has withdrawn a version of
// an entry, or any version if that is "". The reason is the publisher's own
// text, so escape it for display.
func (s *State) Withdrawn(identifier, version string) (reason string, withdrawn bool) {
	publisher, err := catalog.Publisher(identifier)
	if err != nil {
		return "", false
	}
	for _, w := range s.open().Withdrawn(publisher) {
		if w.Identifier == identifier && (version == "" || w.Covers(identifier, version)) {
			return w.Reason, true
		}
	}
	return "", false
}
