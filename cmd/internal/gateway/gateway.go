// Package gateway is the service behind ardgate. It keeps the verdicts on its
// sources current, lists the allowed entries as an ARD registry, and relays MCP
// and A2A to those alone.
//
// It decides nothing about trust: package gate does, through package watch.
// Nothing that a client needs from one request to the next is kept here, so
// replicas share nothing but Options.SessionKey.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/gateway/caller"
	"github.com/ardsign/ardsign/cmd/internal/gateway/registryapi"
	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/inflight"
	"github.com/ardsign/ardsign/policy"
)

// Options configure a [Gateway].
type Options struct {
	Gate    gate.Options
	Sources []gate.Source
	// Refresh is how often each source is judged again.
	Refresh time.Duration
	// Upstreams are the URLs of registries to put the policy in front of.
	Upstreams []string
	// Credentials holds what the gate sends to servers, by identifier.
	Credentials map[string]*Credentials
	// CallTimeout is how long a server may take over a call. Zero is four times the client's timeout.
	CallTimeout time.Duration

	// Listen is the address to serve on, with TLS if that is set.
	Listen string
	TLS    *tls.Config
	// Callers says who is calling. If it asks for no credential, Listen must be on loopback.
	Callers *caller.Authenticator
	// Scopes are what a client should ask its issuer for. Many an issuer refuses a sign-in that asks for none.
	Scopes []string
	// SessionKey ties each MCP session to its caller. It is required if there can be several.
	SessionKey []byte
	// PublicURL is where clients reach the gate. By default that is where they say they did.
	PublicURL string
	// Hosts are further names that the gate answers to.
	Hosts []string
	// MaxConnections and MaxRequests replace the default limits, unless they are zero.
	MaxConnections, MaxRequests int

	Logger *slog.Logger
}

// A Gateway is safe for concurrent use.
type Gateway struct {
	opts     Options
	log      *slog.Logger
	metrics  *metrics
	address  address
	client   *http.Client
	watcher  *watch.Watcher
	index    *index.Live
	registry *registryapi.API
	// listing is used by keepIndexed alone.
	listing listing
	// The budgets are apart, since a request holds its bytes while it waits for its answer, and both for a list.
	requestBytes, answerBytes, listBytes *inflight.Budget

	// swapping is held while the rules change, and the verdicts with them.
	swapping sync.RWMutex
	rules    atomic.Pointer[policy.Policy]
	// checker judges the results of upstream registries, under the policy in force.
	checker atomic.Pointer[gate.Gate]

	connections, requests limit.Count
	inFlight              atomic.Int64
	// lacksRules is set while everything is denied for want of a policy or a lock.
	lacksRules atomic.Bool
	// ready is set once the index holds what every source gave at its first try.
	ready         atomic.Bool
	draining      context.Context
	startDraining context.CancelFunc

	// relays holds the *relay.Relay of each MCP server that clients have asked for, by identifier.
	relays sync.Map
	// visits holds each open *visit.
	visits sync.Map

	mu sync.RWMutex
	// sources holds the status of each, by name.
	sources map[string]sourceStatus
}

// New returns a Gateway. It contacts nobody until [Gateway.Serve], which must follow.
func New(ctx context.Context, opts Options) (*Gateway, error) {
	g := &Gateway{
		opts:        opts,
		log:         opts.Logger,
		metrics:     newMetrics(),
		client:      fetch.Derive(opts.Gate.Verify.HTTPClient, narrowWindow),
		connections: limit.Count{Name: limit.Connections.Name, Max: cmp.Or(opts.MaxConnections, limit.Connections.Max)},
		requests:    limit.Count{Name: limit.Requests.Name, Max: cmp.Or(opts.MaxRequests, limit.Requests.Max)},
		sources:     map[string]sourceStatus{},
	}
	for _, src := range opts.Sources {
		g.sources[origin.WithoutQuery(src.Name)] = sourceStatus{}
	}
	g.opts.CallTimeout = cmp.Or(opts.CallTimeout, 4*fetch.Timeout(g.client))
	patience := 2 * fetch.Timeout(g.client) // longer than a client or a server may stall
	g.requestBytes, g.answerBytes, g.listBytes = inflight.New(patience), inflight.New(patience), inflight.New(patience)
	g.draining, g.startDraining = context.WithCancel(context.Background())
	var err error
	g.address, err = newAddress(opts)
	if err != nil {
		return nil, err
	}
	federation, err := g.newFederation()
	if err != nil {
		return nil, err
	}

	gateOptions, err := g.useRules(opts.Gate.Policy, opts.Gate.Lock)
	if err != nil {
		return nil, err
	}
	g.watcher, err = watch.New(watch.Options{
		Gate:      gateOptions,
		Sources:   opts.Sources,
		Tracking:  gate.Tracking{Refresh: opts.Refresh},
		OnRefresh: g.noteRefresh,
		OnChange:  g.noteDecision,
	})
	if err != nil {
		return nil, err
	}
	g.index, err = index.NewLive(ctx)
	if err != nil {
		return nil, err
	}
	g.registry = &registryapi.API{
		Index:      g.index,
		Federation: federation,
		Logger:     g.log,
	}
	g.logRules("policy loaded", opts.Gate.Policy, opts.Gate.Lock)
	return g, nil
}

// narrowWindow bounds what HTTP/2 buffers of each answer that waits for its share of the bytes in flight.
func narrowWindow(c *fetch.Config) { c.StreamWindow = 128 << 10 }
