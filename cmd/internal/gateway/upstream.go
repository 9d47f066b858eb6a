package gateway

import (
	"context"

	"github.com/ardsign/ardsign/cmd/internal/gateway/registryapi"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/registry"
)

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
func (g *Gateway) check(ctx context.Context, results []registry.Result) (allowed []registryapi.Checked, complete bool) {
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
	for _, e := range result.Newest() {
		allowed = append(allowed, registryapi.Checked{Listed: indexEntry(&e), Allowed: &e})
	}
	return allowed, complete
}
