package gateway

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/relay/a2a"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// reasonNotFound is for an identifier that no source lists.
const reasonNotFound = "not_found"

func (g *Gateway) serveMCP(w http.ResponseWriter, v *visit) {
	if s := v.standing(); !s.verdict.Known || v.isStranger(s) {
		g.refuseCall(w, v, s)
		return
	}
	// The relay refuses a denied entry itself, in MCP's terms.
	g.relayOf(v.identifier).ServeCaller(w, v.request, v)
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
		Answers:     g.answerBytes,
		Lists:       g.listBytes,
		Policy:      func() catalog.Digest { return g.rules.Load().Digest() },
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

func (g *Gateway) serveA2A(w http.ResponseWriter, v *visit, path string) {
	s := v.standing()
	if s.entry == nil || v.isStranger(s) {
		g.refuseCall(w, v, s)
		return
	}
	identifier, release := v.identifier, watch.ReleaseOf(s.entry)
	agent := a2a.Agent{
		Card:        s.entry.Artifact,
		CardURL:     strings.Clone(vouched(s.entry).Get("url").Text()),
		Endpoints:   watch.Endpoints(s.entry),
		URL:         relayURL(g.address.baseURL(v.request), v.protocol, identifier),
		Security:    g.security(),
		Timeout:     g.opts.CallTimeout,
		Draining:    g.draining,
		Admit:       func() *relay.Refusal { return v.Admit("") },
		BeginStream: v.BeginStream,
		Owner:       func(url string) string { return g.watcher.Neighbour(identifier, url) },
		Client:      func(endpoint string) *http.Client { return g.clientFor(identifier, endpoint) },
		Hold:        func(ctx context.Context) (context.Context, context.CancelFunc) { return g.watcher.Hold(ctx, release) },
	}
	version, rule, digest := strings.Clone(s.entry.Version), s.entry.Rule, s.rules.Digest()
	call, broken := agent.Serve(w, v.request, path)
	call.Version, call.Rule, call.Policy = version, rule, digest
	v.Record(call)
	if broken {
		panic(http.ErrAbortHandler) // which net/http takes as the order to abort the connection
	}
}

// refuseCall answers for an entry that has no relay, or is not the caller's to know of.
func (g *Gateway) refuseCall(w http.ResponseWriter, v *visit, s standing) {
	status, reason, message := http.StatusNotFound, reasonNotFound, "no source of the gate lists this identifier"
	refusal, rule := g.refusalOf(s.verdict, v.identifier), s.verdict.Rule
	if v.isStranger(s) {
		refusal, rule = errAccessDenied, "access"
	}
	switch {
	case refusal != nil:
		status, reason, message = refusal.Status(), refusal.Reason, refusal.Message
	case s.verdict.Known:
		reason, message = watch.ReasonNoEndpoint, "the entry is no A2A agent"
	}
	// MCP's errors are JSON-RPC's too.
	request := a2a.WriteError(w, v.request, status, reason, message)

	messages := []jsondoc.Value{request}
	if n := request.Len(); request.IsArray() && n > 0 && n <= limit.Batch.Max {
		messages = slices.Collect(request.Elements())
	}
	for _, m := range messages {
		call := relay.NewCall(wire.Message{Method: cmp.Or(m.Get("method").Text(), v.request.Method), Params: m.Get("params")})
		call.Rule, call.Policy, call.Outcome, call.Reason = rule, s.rules.Digest(), relay.OutcomeRefused, reason
		if s.entry != nil {
			call.Version = s.entry.Version
		}
		v.Record(call)
	}
}

// relayURL returns where clients reach an entry at the gate.
func relayURL(baseURL string, protocol card.Protocol, identifier string) string {
	if protocol == card.ProtocolA2A {
		return baseURL + "/a2a/" + url.PathEscape(identifier) + "/"
	}
	return baseURL + "/mcp/" + url.PathEscape(identifier)
}

// relayedEntry returns the newest allowed version that speaks a protocol, or nil.
func relayedEntry(v *watch.Verdict, protocol card.Protocol) *gate.Entry {
	if protocol == card.ProtocolMCP {
		return v.MCPEntry()
	}
	return v.A2AEntry()
}
