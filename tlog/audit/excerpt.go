package audit

import (
	"context"
	"fmt"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// keepExcerpt adds to the whole archive of a run the logs that the State remembers, or takes them from
// that in a replay. A history rests on nothing else in a State, since such a run scans every leaf.
func (a *Auditor) keepExcerpt(ctx context.Context) error {
	if a.hasExcerpt || !fetch.IsWhole(ctx) {
		return nil
	}
	a.hasExcerpt = true
	data, err := fetch.Kept(ctx, "log-state", limit.State, func() ([]byte, error) {
		known := a.State.copy()
		return (&State{stateFile{Log: known.Log, Former: known.Former}}).marshal()
	})
	if err == nil && fetch.IsReplaying(ctx) {
		a.State, err = parseState(data)
	}
	if err != nil {
		return fmt.Errorf("the state: %w", err)
	}
	return nil
}
