// Package gate takes a Go agent, in one call, from a domain or a search to the
// entries that it may connect to.
//
//	g, err := gate.New(gate.Options{Policy: p})
//	result, err := g.Resolve(ctx, "acme.example")
//	client := &http.Client{Transport: result.Transport()}
//
// The call finds the manifest, checks its log proof, verifies each entry,
// applies the policy, and only then fetches the artifacts of what is allowed.
// The transport reaches the endpoints in those artifacts and nothing else.
package gate

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/judge"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/registry"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// Options configure a [Gate]. Only Policy is required.
type Options struct {
	Policy *policy.Policy
	// Lock holds approved unsigned entries and keys.
	Lock *policy.Lock
	// Log, if set, demands a proof from one of its logs for each manifest.
	Log *tlog.Policy
	// Verify holds the clock, the SPIFFE settings and the HTTP client, which
	// makes every request, those of [Result.Transport] included. By default DID
	// documents are remembered for five minutes.
	Verify verify.Options
	// DNS adds SVCB records to the routes of discovery. DNSServer is a
	// host:port to ask in place of the system's resolver.
	DNS       bool
	DNSServer string
}

// A Gate is safe for concurrent use.
type Gate struct{ judge *judge.Judge }

// New returns a Gate.
func New(opts Options) (*Gate, error) {
	if opts.Policy == nil {
		return nil, errors.New("a gate needs a policy")
	}
	j, err := judge.New(judge.Config{
		Verify: opts.Verify, Policy: opts.Policy, Lock: opts.Lock, Log: opts.Log,
		Discover: discover.Options{DNS: opts.DNS, DNSServer: opts.DNSServer},
		Keep:     func(*catalog.Entry) bool { return true },
	})
	if err != nil {
		return nil, err
	}
	return &Gate{j}, nil
}

// Resolve judges the manifest of a domain, or the one at an https URL. It
// fails if there is no readable manifest; a refused entry is no error.
func (g *Gate) Resolve(ctx context.Context, source string) (*Result, error) {
	find := g.judge.FindDomain
	if strings.Contains(source, "://") {
		find = g.judge.FindURL
	}
	src, err := find(ctx, source)
	if err != nil {
		return nil, err
	}
	return g.result(g.judge.Manifest(ctx, src)), nil
}

// A Query is a search of an ARD registry.
type Query struct {
	// Registry is its base URL: https, or plain http on loopback.
	Registry string
	Text     string
	// Filter holds the registry's filter: OR within a key, AND across keys.
	Filter map[string][]string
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
		Registry: q.Registry, Text: q.Text, Filter: q.Filter, Federation: q.Federation, Token: q.Token, Limit: q.Limit,
	})
	if err != nil {
		return nil, err
	}
	return g.result(report), nil
}

func (g *Gate) next() http.RoundTripper {
	if t := fetch.OrDefault(g.judge.Verify.HTTPClient).Transport; t != nil {
		return t
	}
	return http.DefaultTransport
}
