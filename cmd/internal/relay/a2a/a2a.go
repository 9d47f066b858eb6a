// Package a2a relays A2A 0.3 and 1.0, over JSON-RPC and HTTP+JSON, to the
// interfaces of one allowed agent.
//
// Messages pass as they are. What the relay decides is where they may go: to the
// URLs that A2A defines for an interface, for as long as the entry is allowed. It
// keeps nothing between requests, so any replica can serve any of them.
package a2a

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// An Agent is an allowed entry, as the relay needs it.
type Agent struct {
	// Card is the verified Agent Card, or nil for an unpinned entry.
	Card []byte
	// CardURL is its signed or approved URL, or "".
	CardURL string
	// Endpoints are those that the gate allowed. No other is contacted.
	Endpoints []card.Endpoint
	// URL is where clients reach the agent at the gate. It ends in a slash.
	URL string
	// Security is what the gate asks of them.
	Security Security

	// Owner returns the identifier of an entry that has a URL as its endpoint, or
	// "" if there is none or the endpoint is allowed for this agent too.
	Owner func(url string) string
	// Client returns the guarded client for an endpoint, with its credentials.
	Client func(endpoint string) *http.Client
	// Hold returns a context that ends, with a [relay.Refusal] as its cause,
	// once this release of the agent is no longer allowed.
	Hold func(context.Context) (context.Context, context.CancelFunc)
	// Timeout is how long the agent may take to answer. A stream that has
	// begun may be silent for longer, since a task may be.
	Timeout time.Duration
	// Admit returns why the client may not use the agent, or nil. It is asked once the request has arrived.
	Admit func() *relay.Refusal
	// BeginStream is told that the answer is an event stream.
	BeginStream func()
	// Draining ends when the gate stops. Open streams end with it, and calls may finish.
	Draining context.Context
}

// An exchange is one request and its answer.
type exchange struct {
	agent *Agent
	w     http.ResponseWriter
	r     *http.Request

	// id is that of a JSON-RPC request.
	id       jsondoc.Value
	method   string
	asksCard bool
	status   int // what the client was told, or 0 if nothing yet
	endpoint string
	witness  witness
}

// Serve answers a request for path, which is what follows the agent's URL,
// still percent-encoded.
//
// If the answer broke off after it had begun, Serve reports broken. The caller
// must then abort the connection, so that no client takes a part for the whole.
func (a *Agent) Serve(w http.ResponseWriter, r *http.Request, path string) (call relay.Call, broken bool) {
	x := &exchange{agent: a, w: w, r: r}
	start := time.Now()
	err := x.serve(path)

	call = relay.Call{Endpoint: x.endpoint, Method: cmp.Or(x.method, r.Method), Duration: time.Since(start)}
	if err == nil {
		x.witness.endMessage()
		call.Outcome, call.Reason = x.witness.outcome(x.status)
		return call, false
	}
	f := failureOf(err)
	call.Outcome, call.Reason = f.outcome(), f.reason
	if errors.Is(context.Cause(r.Context()), context.Canceled) {
		call.Outcome, call.Reason = relay.OutcomeCancelled, ""
	}
	if x.status != 0 {
		return call, true
	}
	f.write(w, x.id)
	return call, false
}

func (x *exchange) serve(path string) error {
	segments, err := splitPath(path)
	if err != nil {
		return err
	}
	if isCardPath(segments) {
		x.method = "card"
		return x.serveCard()
	}
	endpoint, segments, err := x.agent.route(segments)
	if err != nil {
		return err
	}
	x.endpoint = endpoint.URL
	err = x.checkOperation(endpoint, segments)
	if err != nil {
		return err
	}
	target, err := below(endpoint.URL, segments, x.r.URL.RawQuery)
	if err != nil {
		return err
	}
	err = x.agent.checkOwners(endpoint.URL, segments)
	if err != nil {
		return err
	}
	body, message, err := x.readRequest()
	if err != nil {
		return err
	}
	err = x.agent.checkTenants(endpoint, x.r.URL.Query(), message)
	if err != nil {
		return err
	}
	if refusal := x.agent.Admit(); refusal != nil {
		return refusal
	}
	return x.forward(endpoint.URL, target, body)
}

// checkOperation refuses a method and path that A2A does not define for an endpoint.
// Anything else below its URL may belong to another agent.
func (x *exchange) checkOperation(endpoint card.Endpoint, segments []string) error {
	if endpoint.Transport == card.HTTPJSON {
		op, err := findOperation(x.agent.interfacesAt(endpoint), x.r.Method, segments)
		if err != nil {
			return err
		}
		x.method, x.asksCard = op.String(), op == getCard || op == getLegacyCard
		return nil
	}
	switch {
	case len(segments) > 0:
		return fail(http.StatusNotFound, "no_operation", "A2A defines no path below a JSON-RPC interface")
	case x.r.Method != http.MethodPost:
		return fail(http.StatusMethodNotAllowed, "bad_method", "a JSON-RPC interface takes POST")
	}
	return nil
}

// readRequest returns the request's body, as bytes and as JSON, and notes what it asks for.
func (x *exchange) readRequest() ([]byte, jsondoc.Value, error) {
	body, err := readBody(x.r)
	if err != nil || len(body) == 0 {
		return nil, jsondoc.Absent, err
	}

	// A request that two parsers could read differently might fetch a card unnoticed.
	doc, err := jsondoc.ParseUTF8(body)
	if err != nil {
		return nil, jsondoc.Absent, fail(http.StatusBadRequest, relay.ReasonBadMessage, "the request is not JSON: %v", err)
	}
	if !doc.Root.IsObject() {
		return nil, jsondoc.Absent, fail(http.StatusBadRequest, relay.ReasonBadMessage, "the request must be one JSON object")
	}
	hasMethod := false
	for name, value := range doc.Root.Members() {
		// Go's servers read a member's name in any case.
		if !strings.EqualFold(name, "method") {
			continue
		}
		method := value.Text()
		x.id = doc.Root.Get("id")
		x.method = cmp.Or(x.method, text.Shorten(method, 64)) // over HTTP+JSON, the path has named it
		x.asksCard = x.asksCard || isExtendedCardMethod(method)
		if isMCPMethod(method) {
			return nil, jsondoc.Absent, fail(http.StatusForbidden, "not_a2a", "MCP is relayed only below /mcp/")
		}
		if hasMethod {
			return nil, jsondoc.Absent, fail(http.StatusBadRequest, relay.ReasonBadMessage, "the request has two methods")
		}
		hasMethod = true
	}
	return body, doc.Root, nil
}

// isMCPMethod reports whether a method is one that tool pins guard. An MCP
// server may share an agent's URL, and this must be no way around them.
func isMCPMethod(method string) bool {
	family, _, _ := strings.Cut(strings.ToLower(method), "/")
	return slices.Contains([]string{"initialize", "server", "tools", "prompts", "resources", "completion"}, family)
}

func readBody(r *http.Request) ([]byte, error) {
	tooLarge := fail(http.StatusRequestEntityTooLarge, relay.ReasonLimit, "the request is %v", limit.A2ARequest.Exceeded())
	if r.ContentLength > limit.A2ARequest.Max {
		return nil, tooLarge
	}
	body, err := limit.A2ARequest.ReadAll(r.Body)
	switch {
	case limit.BytesInFlight.Met(err):
		return nil, fail(http.StatusTooManyRequests, relay.ReasonLimit, "the gate is %v", err)
	case limit.Is(err):
		return nil, tooLarge
	case err != nil:
		return nil, fail(http.StatusBadRequest, relay.ReasonBadMessage, "the request broke off")
	}
	return body, nil
}

// forward sends the request to target, and passes the answer back.
func (x *exchange) forward(endpoint string, target *url.URL, body []byte) error {
	held, release := x.agent.Hold(x.r.Context())
	defer release()
	ctx, cancel := context.WithCancelCause(held)
	defer cancel(nil)
	timer := time.AfterFunc(x.agent.Timeout, func() {
		cancel(fail(http.StatusGatewayTimeout, relay.ReasonTimeout, "the agent did not answer within %v", x.agent.Timeout))
	})
	defer timer.Stop()

	resp, err := x.send(ctx, endpoint, target, body)
	if err != nil {
		return causeOr(ctx, err)
	}
	defer resp.Body.Close()

	switch {
	case resp.StatusCode == http.StatusUnauthorized:
		// Passed on, it would send the client looking for a token that the gate drops.
		return fail(http.StatusBadGateway, relay.ReasonUnauthorized, "the agent does not accept the gate's credentials")
	case x.asksCard && resp.StatusCode < http.StatusBadRequest:
		return causeOr(ctx, x.passExtendedCard(resp))
	case isEventStream(resp):
		timer.Stop()
		x.agent.BeginStream()
		stop := context.AfterFunc(x.agent.Draining, func() {
			cancel(fail(http.StatusServiceUnavailable, "stopping", "the gate is stopping"))
		})
		defer stop()
	}
	return causeOr(ctx, x.pass(ctx, resp))
}

// causeOr prefers the reason why ctx ended to the error that its end brought about.
func causeOr(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// send makes the request. It follows a redirect only if that keeps the method
// and adds or drops a final slash, as Python's servers do.
func (x *exchange) send(ctx context.Context, endpoint string, target *url.URL, body []byte) (*http.Response, error) {
	client := *x.agent.Client(endpoint)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for range 1 + limit.Redirects.Max {
		// An entry that is cut off already is not contacted.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		req, err := http.NewRequestWithContext(ctx, x.r.Method, target.String(), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		copyHeaders(req.Header, x.r.Header, requestHeaders)
		setContentType(req.Header, x.r.Header, body)
		resp, err := client.Do(req)
		if err != nil || resp.StatusCode/100 != 3 {
			return resp, err
		}
		_ = resp.Body.Close()

		target = withOtherSlash(target)
		location, err := resp.Location()
		keepsMethod := resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect
		if err != nil || !keepsMethod || origin.URL(location.String()) != origin.URL(target.String()) {
			return nil, fail(http.StatusBadGateway, "redirect", "the agent answered with a redirect that is not followed")
		}
	}
	return nil, fail(http.StatusBadGateway, "redirect", "the agent is %v", limit.Redirects.Exceeded())
}

// pass copies an answer to the client as it comes.
func (x *exchange) pass(ctx context.Context, resp *http.Response) error {
	controller := http.NewResponseController(x.w)
	// A client that has stopped reading must not keep a cut stream open.
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = controller.SetWriteDeadline(time.Now())
		close(interrupted)
	})
	defer func() {
		if !stop() {
			<-interrupted // the writer must not be touched after its handler returns
		}
	}()

	x.writeHeader(resp)
	x.witness.isStream = isEventStream(resp)
	body := io.TeeReader(resp.Body, &x.witness)
	if !x.witness.isStream {
		_, err := io.Copy(x.w, body)
		return err
	}
	buffer := make([]byte, 8<<10)
	for {
		if err := controller.Flush(); err != nil {
			return err
		}
		n, readErr := body.Read(buffer)
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := x.w.Write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

func (x *exchange) writeHeader(resp *http.Response) {
	copyHeaders(x.w.Header(), resp.Header, responseHeaders)
	x.status = resp.StatusCode
	x.w.WriteHeader(x.status)
}
