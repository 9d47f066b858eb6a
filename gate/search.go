package gate

import (
	"context"

	"github.com/ardsign/ardsign/internal/net/registry"
)

// A Query is a search of an ARD registry.
type Query struct {
	// Registry is its base URL: https, or plain http on loopback. With
	// [Options.DNS] it may be a domain, whose DNS records name its registry.
	Registry string
	Text     string
	// Filter holds the registry's filter: OR within a key, AND across keys.
	Filter map[string][]string
	// Context says what the prefixes in the keys of Filter stand for.
	Context map[string]string
	// Federation is "auto", "referrals", "none", or "" for the registry's default.
	Federation string
	// Token is a bearer token for this registry. No other is sent it.
	Token string
	// Limit bounds the number of results. Zero is a default.
	Limit int
}

// Search asks a registry, and judges each result in its publisher's own
// manifest. A publisher that is slow or dead costs only its own entries, even
// if ctx runs out while waiting for it.
func (g *Gate) Search(ctx context.Context, q Query) (*Result, error) {
	report, err := g.judge.Search(ctx, registry.Query{
		Registry:   q.Registry,
		Text:       q.Text,
		Filter:     q.Filter,
		Context:    q.Context,
		Federation: q.Federation,
		Token:      q.Token,
		Limit:      q.Limit,
	})
	if err != nil {
		return nil, err
	}
	return g.result(report), nil
}

// A Hit is what a registry claims to have found. Version and Type, if it states
// them, must be the entry's. An entry without a version has that of its verified or approved card.
type Hit struct {
	Identifier, Version, Type string
	Score                     float64
}

// Check is the second half of [Gate.Search], for a caller that has asked the
// registry itself. The entries keep the order of the hits.
func (g *Gate) Check(ctx context.Context, hits ...Hit) (*Result, error) {
	results := make([]registry.Result, len(hits))
	for i, h := range hits {
		results[i] = registry.Result{Identifier: h.Identifier, Version: h.Version, Type: h.Type, Score: h.Score}
	}
	report, err := g.judge.Check(ctx, results)
	if err != nil {
		return nil, err
	}
	return g.result(report), nil
}
