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
	allTried := g.watcher.Ready()
	for {
		// This comes before reading the entries, so that no change is missed.
		changed := g.watcher.Changed()
		start := time.Now()
		var retry <-chan time.Time
		err := g.reindex(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			g.log.Error("the registry is out of date", errorAttr(err))
			retry = time.After(time.Second)
		case allTried == nil && !g.ready.Load():
			g.ready.Store(true)
			g.warnOfUnusedCredentials()
			g.log.Info("ready")
		}
		g.closeRelays(func(identifier string) bool { return !g.watcher.Verdict(identifier).Known })

		// With many sources, changes come one after another. Resting for as long
		// as it worked leaves at least half of a core to everything else.
		select {
		case <-time.After(time.Since(start)):
		case <-ctx.Done():
		}
		select {
		case <-allTried:
			allTried = nil
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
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
