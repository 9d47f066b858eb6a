package gateway

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/relay/a2a"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// reasonNotFound is for an identifier that no source lists.
const reasonNotFound = "not_found"

func (g *Gateway) serveMCP(w http.ResponseWriter, r *http.Request, identifier string) {
	if !g.watcher.Verdict(identifier).Known {
		g.refuseCall(w, r, card.ProtocolMCP, identifier)
		return
	}
	// The relay refuses a denied entry itself, in MCP's terms.
	g.relayOf(identifier).ServeHTTP(w, r)
}

// relayOf returns the relay of an entry, which it makes on first use.
func (g *Gateway) relayOf(identifier string) *relay.Relay {
	stored, exists := g.relays.Load(identifier)
	if !exists {
		identifier = strings.Clone(identifier) // and not the request that it is part of
		stored, _ = g.relays.LoadOrStore(identifier, g.newRelay(identifier))
	}
	r := stored.(*relay.Relay)
	// One that is made during the drain must not hold a stream open either.
	if !exists && g.draining.Err() != nil {
		r.Close()
	}
	return r
}

func (g *Gateway) newRelay(identifier string) *relay.Relay {
	return relay.New(relay.Options{
		Current:     func() *relay.Allowance { return g.watcher.Verdict(identifier).MCP() },
		Client:      func(endpoint string) *http.Client { return g.clientFor(identifier, endpoint) },
		Timeout:     fetch.Timeout(g.client),
		CallTimeout: g.opts.CallTimeout,
		Recheck:     min(g.opts.Refresh, 30*time.Second),
		OnNotice:    func(n relay.Notice) { g.logNotice(identifier, n) },
		OnCall: func(call relay.Call) {
			rule := ""
			if entry := g.watcher.Verdict(identifier).MCPEntry(); entry != nil {
				rule = entry.Rule
			}
			g.noteCall(card.ProtocolMCP, identifier, rule, call)
		},
	})
}

// closeRelays closes and forgets the relays of some entries.
func (g *Gateway) closeRelays(picks func(identifier string) bool) {
	for identifier, r := range g.relays.Range {
		if picks(identifier.(string)) && g.relays.CompareAndDelete(identifier, r) {
			r.(*relay.Relay).Close()
		}
	}
}

func (g *Gateway) serveA2A(w http.ResponseWriter, r *http.Request, identifier, path string) {
	entry := agentOf(g.watcher.Verdict(identifier))
	if entry == nil {
		g.refuseCall(w, r, card.ProtocolA2A, identifier)
		return
	}
	release := watch.ReleaseOf(entry)
	agent := a2a.Agent{
		Card:      entry.Artifact,
		CardURL:   strings.Clone(vouched(entry).Get("url").Text()),
		Endpoints: watch.Endpoints(entry),
		URL:       g.access.baseURL(r) + "/a2a/" + url.PathEscape(identifier) + "/",
		Timeout:   g.opts.CallTimeout,
		Draining:  g.draining,
		Owner:     func(url string) string { return g.watcher.Neighbour(identifier, url) },
		Client:    func(endpoint string) *http.Client { return g.clientFor(identifier, endpoint) },
		Hold:      func(ctx context.Context) (context.Context, context.CancelFunc) { return g.watcher.Hold(ctx, release) },
	}
	rule := entry.Rule
	call, broken := agent.Serve(w, r, path)
	g.noteCall(card.ProtocolA2A, identifier, rule, call)
	if broken {
		panic(http.ErrAbortHandler) // which net/http takes as the order to abort the connection
	}
}

// agentOf returns the newest allowed version that is an A2A agent, or nil.
func agentOf(v *watch.Verdict) *gate.Entry {
	i := slices.IndexFunc(v.Entries, func(e gate.Entry) bool { return e.ReadAs == string(mediatype.A2ACard) })
	if i < 0 {
		return nil
	}
	return &v.Entries[i]
}

// refuseCall answers for an entry that has no relay.
func (g *Gateway) refuseCall(w http.ResponseWriter, r *http.Request, protocol card.Protocol, identifier string) {
	status, reason, message := http.StatusNotFound, reasonNotFound, "no source of the gate lists this identifier"
	refusal, known := g.refusalOf(identifier)
	switch {
	case refusal != nil:
		status, reason, message = refusal.Status(), refusal.Reason, refusal.Message
	case known:
		reason, message = watch.ReasonNoEndpoint, "the entry is no A2A agent"
	}
	g.noteCall(protocol, identifier, "", relay.Call{Outcome: relay.OutcomeRefused, Reason: reason})
	// MCP's errors are JSON-RPC's too.
	a2a.WriteError(w, r, status, reason, message)
}
