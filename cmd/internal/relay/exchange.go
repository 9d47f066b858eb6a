package relay

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/inflight"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// An exchange is one HTTP request to the server, and all that comes back. Both
// fronts drive it in the same way: open, pump, fail if need be, and close.
type exchange struct {
	relay   *Relay
	state   *state
	caller  Caller
	request upstream.Request
	session upstream.Session
	// resumes says that the relay is the server's HTTP client, and so must
	// reconnect a broken stream itself.
	resumes bool

	ctx      context.Context
	watchdog *stall.Watchdog
	timeout  time.Duration
	started  time.Time
	policy   catalog.Digest
	cleanups []func() bool

	// calls are the requests that have no answer yet.
	calls []call
	// unasked are the calls without an id, which a server may run and does not answer.
	unasked []wire.Message
	// refused holds the relay's own answers to requests that it did not send.
	refused []wire.Message
	// reply is nil if nothing was sent.
	reply  *upstream.Reply
	stream *upstream.Stream
	tally  upstream.Tally
	// isSent says that the packet has gone to the server, whatever came of it.
	isSent bool
	// hasHeard says that a part of the reply has come, so the server may have run the request.
	hasHeard bool
	// isRecorded says that the log has a line of the exchange.
	isRecorded bool
}

// A call is one request in an exchange.
type call struct {
	wire.Message
	// query is set if the request is for a pinned list.
	query
}

// linger is how long a stream may stay open after its last answer. Reading it to
// its end lets the connection be used again.
const linger = 100 * time.Millisecond

func (r *Relay) newExchange(ctx context.Context, st *state, caller Caller, request upstream.Request) *exchange {
	r.exchanges.Add(1)
	x := &exchange{relay: r, state: st, caller: caller, request: request, started: time.Now(), timeout: r.opts.Timeout}
	if r.opts.Policy != nil {
		x.policy = r.opts.Policy()
	}
	var first wire.Message
	for i, m := range request.Packet.Messages {
		if i == 0 {
			first = m
		}
		if m.IsRequest() {
			x.calls = append(x.calls, call{Message: m})
		} else if isUnasked(m) {
			x.unasked = append(x.unasked, m)
		}
		if m.IsRequest() && !isQuick(m.Method) {
			x.timeout = r.opts.CallTimeout
		}
	}
	x.session = upstream.SessionOf(request.Header, first)
	x.ctx, x.watchdog = stall.Watch(ctx, x.timeout)
	return x
}

func isUnasked(m wire.Message) bool {
	return m.ID == jsondoc.Absent && !m.IsResponse() && !strings.HasPrefix(m.Method, "notifications/")
}

// isQuick reports whether a server can answer a method without doing any work.
func isQuick(method string) bool {
	switch method {
	case wire.Initialize, wire.Discover, wire.Ping, wire.Listen, wire.ListTools, wire.ListPrompts:
		return true
	}
	return false
}

// isEndless reports whether the exchange is a stream for the server's own messages.
func (x *exchange) isEndless() bool {
	return x.request.Method == http.MethodGet || len(x.calls) == 1 && x.calls[0].Method == wire.Listen
}

// endWith cuts the exchange off when ctx ends.
func (x *exchange) endWith(ctx context.Context) {
	x.cleanups = append(x.cleanups, context.AfterFunc(ctx, func() { x.watchdog.Cancel(context.Cause(ctx)) }))
}

// open checks each message, and sends those that pass.
func (x *exchange) open() error {
	if x.state.Refusal != nil {
		return x.state.Refusal
	}
	if refusal := x.caller.Admit(""); refusal != nil {
		return refusal
	}
	link := x.state.link
	x.endWith(link.ctx)
	if x.isEndless() {
		x.endWith(x.relay.ctx)
	}
	if x.request.Method == http.MethodGet {
		x.watchdog.Disarm() // many servers send not even a header until they have news
	}
	x.watchdog.Excuse(func() bool { return link.conversations.find(x.session).awaitsClient() })

	if x.isPostInSession() && link.conversations.isInDoubt(x.session) {
		if refusal := link.server.CheckSession(x.ctx, x.session); refusal != nil {
			return &lostSession{refusal}
		}
		link.conversations.find(x.session).isInDoubt.Store(false)
	}
	err := x.admitAll()
	if err == nil && (len(x.request.Packet.Messages) > 0 || x.request.Method != http.MethodPost) {
		err = x.send()
	}
	if x.session.ID != "" && x.request.Method == http.MethodDelete {
		link.conversations.forget(x.session)
	}
	return x.checkSession(err)
}

func (x *exchange) send() (err error) {
	// The entry may have been cut off while the relay waited for a list.
	if err := context.Cause(x.state.link.ctx); err != nil {
		return err
	}
	x.isSent = true
	x.reply, err = x.state.link.server.Send(inflight.With(x.ctx, x.relay.opts.Answers), x.request)
	if err != nil {
		return err
	}
	x.finishUnasked(OutcomeOK, "no_id")
	initializes := len(x.calls) == 1 && x.calls[0].Method == wire.Initialize
	if initializes || x.session.ID == "" && x.session.Meta == jsondoc.Absent {
		x.session.ID = x.reply.Session
	}
	x.stream = x.state.link.server.Resumable(x.ctx, x.session, x.reply)
	if initializes && x.state.Filter.isPinned() {
		x.state.link.conversations.start(x.session, x.calls[0].Params)
	}
	if !x.resumes {
		x.stream.Finish()
	}
	return nil
}

// pump hands each part of the reply to send, after it has been checked. It
// returns nil once the reply has ended and no request waits.
func (x *exchange) pump(send func(upstream.Part) error) error {
	endless := x.isEndless()
	if !endless && len(x.calls) == 0 && x.reply.Stream {
		// A server may open a stream for a notification too, and requests wait behind that.
		x.watchdog.EndIn(linger)
	}
	for {
		part, err := x.stream.Next()
		if err != nil {
			return x.checkSession(x.explainEnd(err, endless))
		}
		if len(part.Messages) == 1 && len(x.calls) == 1 && part.Messages[0].Error != jsondoc.Absent {
			refusal := &upstream.StatusError{Status: http.StatusOK, Object: part.Messages[0].Error}
			if lost, ok := errors.AsType[*lostSession](x.checkSession(refusal)); ok {
				return lost
			}
		}
		x.hasHeard = true
		// The verdict that counts is the one at the time of each message.
		st := x.relay.current()
		if st.link != x.state.link {
			return context.Cause(x.state.link.ctx)
		}
		if !endless {
			if err := x.tally.Add(part); err != nil {
				return err
			}
		}
		for i, m := range part.Messages {
			part.Messages[i] = x.receive(st, m)
		}
		x.pace(part, endless)
		if err := send(part); err != nil {
			return err
		}
	}
}

// pace sets how long the server may take over its next part. A comment that keeps
// the connection open is progress too.
func (x *exchange) pace(part upstream.Part, endless bool) {
	switch {
	case len(part.Messages) == 0:
		x.watchdog.Progress()
	case len(x.calls) == 0 && x.request.Method != http.MethodGet:
		x.stream.Finish()
		if x.reply.Stream {
			x.watchdog.EndIn(linger)
		}
	case endless:
		x.watchdog.Disarm()
	default:
		x.watchdog.Progress()
	}
}

func (x *exchange) explainEnd(err error, endless bool) error {
	if cause := context.Cause(x.state.link.ctx); cause != nil && (endless || len(x.calls) > 0) {
		return cause
	}
	switch {
	case len(x.calls) == 0 && (!endless || errors.Is(err, io.EOF)):
		return nil
	case errors.Is(err, io.EOF):
		return upstream.ErrNoAnswer
	}
	return err
}

// finishCall logs the end of call i, and forgets it.
func (x *exchange) finishCall(i int, outcome Outcome, reason string) {
	c := x.calls[i]
	x.calls = slices.Delete(x.calls, i, i+1)
	call := NewCall(c.Message)
	x.record(call, outcome, reason)
	mayResume := outcome == OutcomeCancelled || outcome == OutcomeDetached
	if mayResume && x.isSent && x.session.ID != "" {
		x.state.link.conversations.find(x.session).detach(c.Message, call)
	}
}

func (x *exchange) finishUnasked(outcome Outcome, reason string) {
	for _, m := range x.unasked {
		x.record(NewCall(m), outcome, reason)
	}
	x.unasked = nil
}

func (x *exchange) record(call Call, outcome Outcome, reason string) {
	call.Protocol, call.Policy = card.ProtocolMCP, x.policy
	call.Version, call.Endpoint, call.Rule = x.state.Version, x.state.Endpoint.URL, x.state.Rule
	call.Outcome, call.Reason, call.Duration = outcome, reason, time.Since(x.started)
	x.isRecorded = true
	x.caller.Record(call)
}

// fail answers each request that still waits with err.
func (x *exchange) fail(err error) (failure, []wire.Message) {
	f := failureOf(x.withHint(err))
	if redact, message := x.relay.opts.Redact, f.object.Get("message").Text(); redact != nil && message != "" {
		f.object = f.object.SetText("message", redact(message))
	}
	if errors.Is(context.Cause(x.ctx), context.Canceled) {
		f.outcome = OutcomeCancelled
	}
	x.finishUnasked(f.outcome, f.reason())
	var responses []wire.Message
	for len(x.calls) > 0 {
		responses = append(responses, wire.Error(x.calls[0].ID, f.object))
		x.finishCall(0, f.outcome, f.reason())
	}
	return f, responses
}

func (x *exchange) withHint(err error) error {
	answer, answered := errors.AsType[*upstream.StatusError](err)
	timeout, timedOut := errors.AsType[*stall.Error](err)
	switch {
	case answered && answer.Status == http.StatusUnauthorized && problem.HintOf(err) == "":
		return problem.Unavailable.Errorf("%w", err).
			WithHint("give it a credential that it accepts, with %s", option.Header)
	case timedOut && timeout.Limit == x.relay.opts.CallTimeout && x.resumes:
		return problem.Unavailable.Errorf("the server is %w", err).
			WithHint("if it needs longer, raise %s", option.CallTimeout)
	case timedOut:
		return problem.Unavailable.Errorf("the server is %w", err)
	}
	return err
}

func (x *exchange) close() {
	for len(x.calls) > 0 {
		x.finishCall(0, OutcomeCancelled, "")
	}
	for _, stop := range x.cleanups {
		stop()
	}
	if x.stream != nil {
		x.stream.Close()
	}
	x.watchdog.Cancel(nil)
	if x.relay.exchanges.Add(-1) == 0 && x.relay.ctx.Err() != nil {
		x.relay.release()
	}
}
