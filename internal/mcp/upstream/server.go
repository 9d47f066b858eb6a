// Package upstream talks to an MCP server. To its callers every server speaks
// streamable HTTP: one on stdio or the older SSE transport is bridged.
//
// It judges no message. It keeps requests at the endpoint, and bounds the size
// and the time of what comes back.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A Server is one endpoint. It is safe for concurrent use.
type Server struct {
	// CheckAddress, if set, may refuse an address on the endpoint's origin to
	// which the server sends its client. Set it before the first request.
	CheckAddress func(url string) error
	// HasOneClient says that all requests come from one client, so that cookies
	// can be kept for it without a session id. Set it before the first request.
	HasOneClient bool

	endpoint  card.Endpoint
	transport http.RoundTripper
	jars      jars
	bridges   bridges
	// process is set for a server on this machine, which has no endpoint.
	process *process
	// bridged says that the server has turned out to speak SSE.
	bridged atomic.Bool
}

// New returns the server at an endpoint, which it does not contact yet. A nil
// client is the guarded default. Call [Server.Close] when done.
func New(client *http.Client, endpoint card.Endpoint) *Server {
	return &Server{endpoint: endpoint, transport: fetch.OrDefault(client).Transport}
}

// Close ends the streams that s holds open for the SSE transport, or has its program exit.
func (s *Server) Close() {
	s.bridges.closeAll()
	if s.process != nil {
		s.process.isClosed.Store(true)
		s.process.stop()
	}
}

// A Request is one HTTP request of the streamable transport.
type Request struct {
	Method string      // POST, GET or DELETE
	Header http.Header // MCP's own; the request takes it over
	Packet wire.Packet // the body of a POST
}

func (r Request) initializes() bool {
	return len(r.Packet.Messages) == 1 && r.Packet.Messages[0].Method == wire.Initialize
}

func (r Request) greets() bool {
	return r.initializes() || len(r.Packet.Messages) == 1 && r.Packet.Messages[0].Method == wire.Discover
}

// errNeedsInitialize has the status that makes a client of both eras fall back to initialize.
var errNeedsInitialize = &StatusError{Status: http.StatusBadRequest, Text: "a server on SSE needs initialize first"}

// send makes a request over the transport that the server speaks.
func (s *Server) send(ctx context.Context, r Request) (*Reply, error) {
	if s.process != nil {
		return s.process.send(ctx, r)
	}
	session := r.Header.Get(wire.HeaderSession)
	// A server that is itself a relay gives out such ids too.
	if strings.HasPrefix(session, bridgePrefix) && (s.endpoint.Transport == card.SSE || s.bridged.Load()) {
		return s.sendBridged(ctx, session, r)
	}
	initializes := r.initializes()
	if s.endpoint.Transport == card.SSE && !initializes && session != "" {
		// It was started at an earlier release's endpoint. Status 404 makes a client start another.
		return nil, &StatusError{Status: http.StatusNotFound, Text: "the session has ended"}
	}
	if s.endpoint.Transport == card.SSE && !initializes {
		return nil, errNeedsInitialize
	}
	if s.endpoint.Transport == card.SSE {
		return s.openBridge(ctx, r)
	}

	reply, err := s.sendDirect(ctx, s.endpoint.URL, r)
	if err == nil && reply.Stream && r.greets() && reply.namesEndpoint(ctx) {
		reply.Close()
		reply, err = nil, errNeedsInitialize
	}
	if initializes && suggestsSSE(err) {
		// A bare URL does not say which transport it speaks, and cards get it wrong.
		bridged, bridgeErr := s.openBridge(ctx, r)
		if bridgeErr == nil {
			s.bridged.Store(true)
			return bridged, nil
		}
		if errors.Is(err, errNeedsInitialize) {
			return nil, bridgeErr
		}
	}
	return reply, err
}

// suggestsSSE reports whether a refusal may be that of any POST, which a server on SSE words as it likes.
func suggestsSSE(err error) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && e.Status >= http.StatusBadRequest && e.Status != http.StatusUnauthorized && !e.isBusy()
}

func (s *Server) sendDirect(ctx context.Context, address string, r Request) (*Reply, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, address, strings.NewReader(r.Packet.String()))
	if err != nil {
		return nil, err
	}
	req.Header = r.Header
	req.Header.Set("User-Agent", "ardsign")
	if r.Method == http.MethodGet {
		req.Header.Set("Accept", "text/event-stream")
	} else {
		req.Header.Set("Accept", "application/json, text/event-stream")
	}
	if r.Method == http.MethodPost {
		req.Header.Set("Content-Type", "application/json")
		req = withoutReplay(req)
	}
	client := http.Client{Transport: s.transport, CheckRedirect: s.checkRedirect, Jar: jarOf(ctx)}
	resp, err := client.Do(req)
	if err != nil {
		return nil, explain(ctx, err)
	}
	return newReply(ctx, resp)
}

// checkRedirect follows a redirect only if it adds or drops a final slash, as
// Python's servers do. Any other path may belong to an entry that is denied.
func (s *Server) checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > limit.Redirects.Max {
		return limit.Redirects.Exceeded()
	}
	keepHTTPS(req.URL, via[len(via)-1].URL)
	if req.Method != via[0].Method || req.URL.User != nil || withoutFinalSlash(req.URL) != withoutFinalSlash(via[0].URL) {
		return fmt.Errorf("redirected to %s, which is not the endpoint", describe(req.URL))
	}
	return s.checkAddress(req.URL)
}

// keepHTTPS mends a redirect to another path of the same host that says http. A server
// behind a proxy that ends TLS does not know that its clients speak https.
func keepHTTPS(to, from *url.URL) {
	isSameHost := origin.Host(to.Hostname()) == origin.Host(from.Hostname())
	isSamePort := slices.Contains([]string{"", "80", cmp.Or(from.Port(), "443")}, to.Port())
	if from.Scheme == "https" && to.Scheme == "http" && isSameHost && isSamePort && to.Path != from.Path {
		to.Scheme, to.Host = from.Scheme, from.Host
	}
}

func (s *Server) checkAddress(u *url.URL) error {
	if s.CheckAddress == nil {
		return nil
	}
	return s.CheckAddress(u.String())
}

func withoutFinalSlash(u *url.URL) string {
	path, query, _ := strings.Cut(origin.URL(u.String()), "?")
	return strings.TrimSuffix(path, "/") + "?" + query
}

// describe spells a URL for a message, without the query, which may hold a secret.
func describe(u *url.URL) string {
	return text.Shorten(origin.Of(u).String()+u.EscapedPath(), 200)
}

// explain returns the reason why ctx ended, if it has, and otherwise err
// without the URL that net/http puts before it.
func explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// Unwrap returns the client below those that only add credentials. It is the one
// that knows the timeout and the address guard.
func Unwrap(client *http.Client) *http.Client {
	client = fetch.OrDefault(client)
	if wrapper, ok := client.Transport.(interface{ Wrapped() *http.Client }); ok {
		return Unwrap(wrapper.Wrapped())
	}
	return client
}

type unattendedKey struct{}

// Unattended marks requests that no client has asked for. They must not open a
// browser to sign in.
func Unattended(ctx context.Context) context.Context {
	return context.WithValue(ctx, unattendedKey{}, true)
}

// IsUnattended reports whether ctx comes from [Unattended].
func IsUnattended(ctx context.Context) bool { return ctx.Value(unattendedKey{}) != nil }
