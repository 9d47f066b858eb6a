package registryapi

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/registry"
)

// A Federation puts the policy in front of other registries. They are trusted
// with identifiers and their order, and with nothing else.
type Federation struct {
	Upstreams []Upstream
	// Client is the guarded client. No token is ever sent with it.
	Client *http.Client
	// Check judges results at their publishers, and returns those that are
	// allowed. complete is false if some publisher could not be reached.
	Check func(context.Context, []registry.Result) (allowed []Checked, complete bool)
	// Timeout bounds one search. The registries get half, and the publishers the rest.
	Timeout time.Duration
	Logger  *slog.Logger

	// forwarded holds the ids of the queries that are out with leave to federate further.
	forwarded sync.Map
	inFlight  atomic.Int64
	repeats   singleflight.Group
}

// A Checked is an upstream registry's result that the policy allows.
type Checked struct {
	Listed  *index.Entry
	Allowed *gate.Entry
}

// found is what the upstream registries added to a search.
type found struct {
	results  []result
	answered bool // by at least one registry
	complete bool
}

// addUpstream merges the results of the upstream registries into the local ones.
func (a *API) addUpstream(header http.Header, r *http.Request, view View, q query, local []result) ([]result, error) {
	upstream, err := a.Federation.search(r.Context(), q)
	if err != nil {
		header.Set("Retry-After", "1")
		return nil, err
	}
	if !upstream.answered && len(local) == 0 {
		return nil, Errorf(http.StatusServiceUnavailable, "no upstream registry answered: see the gate's log")
	}
	if !upstream.complete {
		MarkIncomplete(header)
	}

	x, release := a.Index.Acquire()
	defer release()
	merged := slices.Clone(local)
	for _, result := range upstream.results {
		// What a source of this gate lists is decided here, and shown as it is here.
		refusal, known := view.Refusal(result.Identifier)
		if known && refusal != nil {
			continue
		}
		if own := x.Get(result.Identifier, view.Scope()); own != nil {
			result.Entry, result.source = own, view.URL()
		} else if !view.Grants(result.upstream) {
			continue
		}
		// The upstream filtered on what entries claim. This filters on what was verified.
		if q.filter.Matches(result.Entry) {
			merged = append(merged, result)
		}
	}
	slices.SortStableFunc(merged, func(a, b result) int { return cmp.Compare(b.Score, a.Score) })

	// An entry that was found twice keeps its better place.
	seen := map[[2]string]bool{}
	return slices.DeleteFunc(merged, func(r result) bool {
		key := [2]string{r.Identifier, r.Type}
		repeated := seen[key]
		seen[key] = true
		return repeated
	}), nil
}

// search asks the upstream registries, and judges their results.
//
// ARD counts no hops, and other registries would drop a header of ours. So a
// loop is known by its query: one that arrives while the same is out upstream
// may be that one coming back. It goes out with federation "none", which ends
// the loop, and any further repeat shares that answer.
func (f *Federation) search(ctx context.Context, q query) (found, error) {
	id := q.id()
	if _, isOut := f.forwarded.LoadOrStore(id, true); !isOut {
		defer f.forwarded.Delete(id)
		return f.searchAs(ctx, q, federateAuto)
	}
	shared, err, _ := f.repeats.Do(id, func() (any, error) {
		// Others wait for this answer, so it outlives its own client.
		return f.searchAs(context.WithoutCancel(ctx), q, federateNone)
	})
	return shared.(found), err
}

func (f *Federation) searchAs(ctx context.Context, q query, mode string) (found, error) {
	// This also bounds a loop through a registry that rewords the query.
	inFlight := f.inFlight.Add(1)
	defer f.inFlight.Add(-1)
	if inFlight > int64(limit.UpstreamSearches.Max) {
		return found{}, Errorf(http.StatusTooManyRequests, "the gate is %v", limit.UpstreamSearches.Exceeded())
	}
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()

	answers := make([]registry.Answer, len(f.Upstreams))
	errs := make([]error, len(f.Upstreams))
	parallel.Each(len(f.Upstreams), parallel.Network, func(i int) {
		answers[i], errs[i] = f.ask(ctx, f.Upstreams[i], q, mode)
	})

	all := found{complete: true}
	var claimed []registry.Result
	best := map[string]result{}
	for i, upstream := range f.Upstreams {
		if errs[i] != nil {
			f.Logger.Warn("an upstream registry failed", "upstream", upstream.base, "error", problem.Describe(errs[i]))
			all.complete = false
			continue
		}
		all.answered = true
		all.complete = all.complete && len(answers[i].Warnings) == 0
		for _, r := range answers[i].Results {
			score := int(min(max(r.Score, 0), 100))
			earlier, seen := best[r.Identifier]
			if !seen {
				claimed = append(claimed, r)
			}
			if !seen || score > earlier.Score {
				best[r.Identifier] = result{Hit: index.Hit{Score: score}, source: upstream.base}
			}
		}
	}

	ctx, _ = fetch.Begin(ctx)
	allowed, complete := f.Check(ctx, claimed)
	all.complete = all.complete && complete
	for _, entry := range allowed {
		// The entries of a nested manifest are not what the registry found.
		if r, asked := best[entry.Listed.Identifier]; asked {
			r.Entry, r.upstream = entry.Listed, entry.Allowed
			all.results = append(all.results, r)
		}
	}
	return all, nil
}

func (f *Federation) ask(ctx context.Context, upstream Upstream, q query, mode string) (registry.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout/2)
	defer cancel()
	request := registry.Query{
		Registry:   upstream.url,
		Text:       q.text,
		Filter:     q.keys,
		Context:    q.context,
		Federation: mode,
		Limit:      limit.UpstreamResults.Max,
	}
	answer, err := registry.Search(ctx, f.Client, request)
	if err != nil && problem.KindOf(err) == problem.BadInput && len(q.keys)+len(q.context) > 0 {
		// A registry may refuse a key, or a context. The filter is applied here in any case.
		request.Filter, request.Context = nil, nil
		return registry.Search(ctx, f.Client, request)
	}
	return answer, err
}
