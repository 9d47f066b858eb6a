package gateway

import (
	"context"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/gateway/registryapi"
	"github.com/ardsign/ardsign/internal/index"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/registry"
)

// keepIndexed builds a new index whenever the allowed entries change, until ctx ends.
func (g *Gateway) keepIndexed(ctx context.Context) {
	for ctx.Err() == nil {
		// These come before reading the entries, so that no change is missed.
		allTried := isClosed(g.watcher.Ready())
		changed := g.watcher.Changed()
		start := time.Now()
		if err := g.reindex(ctx); err != nil {
			if ctx.Err() == nil {
				g.log.Error("the registry is out of date", errorAttr(err))
			}
			sleepUntil(ctx, time.Now().Add(time.Second))
			continue
		}
		if allTried {
			g.becomeReady()
		}
		g.closeRelays(func(identifier string) bool { return !g.watcher.Verdict(identifier).Known })

		// With many sources, changes come one after another. Resting for as long
		// as it worked leaves at least half of a core to everything else.
		rested := time.Now().Add(time.Since(start))
		g.awaitChange(ctx, changed)
		sleepUntil(ctx, rested)
	}
}

// awaitChange returns once changed is closed. The index is current until then,
// so the gate is ready if its last source is tried meanwhile.
func (g *Gateway) awaitChange(ctx context.Context, changed <-chan struct{}) {
	select {
	case <-g.watcher.Ready():
		if !isClosed(changed) {
			g.becomeReady()
		}
	case <-changed:
	case <-ctx.Done():
	}
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

func (g *Gateway) becomeReady() {
	wasReady := g.ready.Swap(true)
	if !wasReady {
		g.warnOfUnusedCredentials()
		g.log.Info("ready")
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func sleepUntil(ctx context.Context, end time.Time) {
	select {
	case <-time.After(time.Until(end)):
	case <-ctx.Done():
	}
}

func (g *Gateway) reindex(ctx context.Context) error {
	entries := listed(&gate.Result{Allowed: g.watcher.Allowed()})
	next, err := index.New(ctx, entries)
	if err != nil {
		return err
	}
	g.metrics.entries.Set(float64(len(entries)))
	return g.index.Swap(next)
}

// listed returns what the registry shows of a result: the newest allowed
// version of each resource, which is the one that is relayed to.
func listed(result *gate.Result) []*index.Entry {
	newest := result.Newest()
	entries := make([]*index.Entry, len(newest))
	parallel.Each(len(newest), parallel.CPU(), func(i int) {
		e := &newest[i]
		card, _ := jsondoc.Parse(e.Artifact) // an entry that has none is found by its own words
		entries[i] = index.NewEntry(index.Facts{
			Identifier:   e.Identifier,
			Type:         e.Type,
			Version:      e.Version,
			JSON:         e.JSON,
			Vouched:      vouched(e),
			Card:         card.Root,
			Signer:       e.Signer,
			Attestations: e.Attestations,
		})
	})
	return entries
}

// vouched returns the members of an entry that its publisher signed, or that a person approved.
func vouched(e *gate.Entry) jsondoc.Value {
	if e.Signer == "" {
		return jsondoc.Value(e.Claimed)
	}
	return jsondoc.Value(e.Signed.JSON())
}

func (g *Gateway) newFederation() (*registryapi.Federation, error) {
	if len(g.opts.Upstreams) == 0 {
		return nil, nil
	}
	// A client with the same timeout must get its answer before it gives up.
	f := &registryapi.Federation{Client: g.client, Check: g.check, Timeout: fetch.Timeout(g.client) * 4 / 5, Logger: g.log}
	for _, url := range g.opts.Upstreams {
		upstream, err := registryapi.ParseUpstream(url)
		if err != nil {
			return nil, err
		}
		f.Upstreams = append(f.Upstreams, upstream)
	}
	return f, nil
}

// check judges the results of upstream registries at their publishers.
func (g *Gateway) check(ctx context.Context, results []registry.Result) (allowed []*index.Entry, complete bool) {
	hits := make([]gate.Hit, len(results))
	for i, r := range results {
		hits[i] = gate.Hit{Identifier: r.Identifier, Version: r.Version, Type: r.Type, Score: r.Score}
	}
	result, err := g.checker.Load().Check(ctx, hits...)
	if err != nil {
		g.log.Warn("upstream results could not be judged", errorAttr(err))
		return nil, false
	}
	complete = !result.Incomplete
	for _, refusal := range result.Refused {
		complete = complete && !refusal.Outage
	}
	g.logUpstream(result)
	return listed(result), complete
}
