package judge

import (
	"context"
	"fmt"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A decision also rests on what was remembered before it. So the whole archive of a run
// holds an excerpt of the state: only the publishers that the run met, since the rest is nobody's business.

// excerptName is that under which an archive keeps the excerpt.
const excerptName = "state"

// beginExcerpt returns the state as it is before the run, if that is being
// recorded. In a replay, it gives the state what the excerpt holds.
func (h *history) beginExcerpt(ctx context.Context) (before *state.State, err error) {
	switch {
	case h.State == nil || !fetch.IsWhole(ctx):
		return nil, nil
	case !fetch.IsReplaying(ctx):
		return h.state.Copy()
	}
	excerpt, err := fetch.Kept(ctx, excerptName, limit.State, nil)
	if err != nil {
		return nil, fmt.Errorf("the state: %w", err)
	}
	return nil, h.state.LoadExcerpt(excerpt)
}

// recordExcerpt adds to the run's archive what before knew of all that records bear on.
func recordExcerpt(ctx context.Context, before *state.State, records []*record) error {
	sites, urls := map[string]bool{}, map[string]bool{}
	for _, rec := range records {
		rec.addConcerns(sites, urls)
	}
	_, err := fetch.Kept(ctx, excerptName, limit.State, func() ([]byte, error) { return before.Excerpt(sites, urls) })
	return err
}

// addConcerns adds the sites, and the state's keys of the URLs, that a decision on ev asks the state about.
func (ev *Evidence) addConcerns(sites, urls map[string]bool) {
	sites[ev.site], urls[state.MainKey(ev.site)] = true, true
	for _, d := range ev.documents {
		sites[origin.Site(d.observation.Publisher)], sites[origin.Site(d.claimedSigner())] = true, true
		for _, place := range d.observation.Places {
			urls[place] = true
		}
		for _, e := range d.Entries {
			sites[origin.Site(e.publisher())] = true
		}
	}
	for _, home := range ev.homes {
		home.addConcerns(sites, urls)
	}
}
