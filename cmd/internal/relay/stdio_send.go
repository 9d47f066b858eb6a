package relay

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// An attempt is one try at sending a job.
type attempt struct {
	state   *state
	session upstream.Session
	err     error
	// unanswered holds an error for each request that the attempt left open.
	unanswered []wire.Message
	// sent says that the server accepted the packet, and so may have acted on it.
	sent bool
}

// run relays a job, and sees to it that each of its requests is answered.
func (p *pipe) run(j *job) {
	a := p.try(j)
	for retries := 0; a.err != nil && p.prepareRetry(j, a, retries); retries++ {
		a = p.try(j)
	}
	// Only the job's own context says that the client has stopped waiting. On a
	// shared connection, net/http can report another request's cancellation.
	if a.err == nil || errors.Is(context.Cause(j.ctx), context.Canceled) {
		return
	}
	for _, m := range a.unanswered {
		p.finishRequest(j, wire.Key(m.ID), &m)
	}
	if m := j.first(); !m.IsRequest() && a.state.Refusal == nil {
		what := "a response"
		if m.Method != "" {
			what = text.Shorten(m.Method, 100)
		}
		p.relay.notice(Notice{Message: what + " was not delivered: " + a.err.Error()})
	}
}

// prepareRetry removes the cause of a failed attempt, if a second try is safe: a
// call that the server may have run is never sent again.
func (p *pipe) prepareRetry(j *job, a attempt, retries int) bool {
	m := j.first()
	answer, answered := errors.AsType[*upstream.StatusError](a.err)
	_, isLost := errors.AsType[*lostSession](a.err)
	switch {
	case m.Method == wire.Listen && errors.Is(a.err, errMoved):
		return true
	case retries > 0 || !m.IsRequest() || !answered:
		return false
	case isLost && answer.Status > http.StatusBadRequest && answer.Status != http.StatusNotFound:
		// The credential may be what is refused, or the server be down. So the session stays until there is another.
		ctx := j.ctx
		if problem.HintOf(a.err) != "" {
			ctx = upstream.Unattended(ctx) // OAuth has failed, and nobody is asked to sign in twice
		}
		_, err := p.restartSession(ctx, a.state, a.session)
		return err == nil
	case isLost:
		p.loseSession(a.session)
		return true
	case a.sent:
		return false
	case wire.Code(answer.Object) == wire.CodeHeaderMismatch && m.Method == wire.CallTool:
		// The tool wants arguments in headers, and the client has not listed it.
		return p.learnParams(j.ctx, a) == nil
	}
	return false
}

func (p *pipe) try(j *job) attempt {
	a := attempt{state: p.relay.current()}
	a.session, a.err = p.sessionFor(j.ctx, a.state, j.first())
	header := a.session.Header()
	if m := j.first(); m.Version() != "" {
		wire.Mirror(header, m, p.paramsOf(a.state, m))
	}

	request := upstream.Request{Method: http.MethodPost, Header: header, Packet: j.packet}
	x := p.relay.newExchange(j.ctx, a.state, p.relay.opts.OnCall, request)
	defer x.close()
	x.resumes = true
	if a.err == nil {
		a.err = x.open()
	}
	if j.handOver != nil {
		j.handOver()
	}
	for _, m := range x.refused {
		p.finishRequest(j, wire.Key(m.ID), &m)
	}
	if a.err == nil && x.reply != nil {
		a.sent = true
		a.err = p.relayReply(j, x)
	}
	if a.err != nil {
		_, a.unanswered = x.fail(a.err)
	}
	return a
}

func (p *pipe) relayReply(j *job, x *exchange) error {
	request := j.first()
	if request.Method == wire.Initialize {
		// The server may ask something before it answers, and the reply needs the id.
		p.setSession(x.state.link, x.session)
	}
	return x.pump(func(part upstream.Part) error {
		for _, m := range part.Messages {
			if m.Result != jsondoc.Absent && wire.Key(m.ID) == wire.Key(request.ID) {
				p.noteResult(x, request, m)
			}
			if m.Method != wire.Acknowledged || p.acknowledge(j) {
				p.deliver(j, m)
			}
		}
		return nil
	})
}

// noteResult takes from a result what later requests need.
func (p *pipe) noteResult(x *exchange, request, response wire.Message) {
	switch request.Method {
	case wire.Initialize:
		session := upstream.Session{ID: x.session.ID, Version: response.Result.Get("protocolVersion").Text()}
		p.openSession(x.state.link, session)
	case wire.ListTools:
		for tool := range response.Result.Get(toollist.Tool.Member()).Elements() {
			p.noteParams(tool)
		}
	}
}

// acknowledge reports whether a subscription's acknowledgement is its first. A
// second comes when the relay has followed the server to a new endpoint.
func (p *pipe) acknowledge(j *job) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	isFirst := !j.acknowledged
	j.acknowledged = true
	return isFirst
}

// announce tells the client that a list has changed, in each way that it listens.
func (p *pipe) announce(kind toollist.Kind) {
	var subscriptions []wire.Message
	p.mu.Lock()
	if p.initialized {
		subscriptions = append(subscriptions, wire.Message{})
	}
	for _, j := range p.pending {
		if j.acknowledged {
			subscriptions = append(subscriptions, j.first())
		}
	}
	p.mu.Unlock()

	for _, subscription := range subscriptions {
		if m, wanted := announcement(kind, subscription); wanted {
			p.write(wire.Single(m))
		}
	}
}

// paramsOf returns the arguments of a call that go in headers.
func (p *pipe) paramsOf(st *state, m wire.Message) []wire.Param {
	if m.Method != wire.CallTool || st.Filter.isPinned() && !st.Filter.awaits(toollist.Tool.Member()) {
		return st.Filter.pinnedParams(m)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.params[m.Name()]
}

func (p *pipe) noteParams(tool jsondoc.Value) {
	name, params := tool.Get("name").Text(), wire.Params(tool)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.params, name)
	if len(params) > 0 && len(p.params) < limit.Definitions.Max {
		p.params[strings.Clone(name)] = params
	}
}

func (p *pipe) learnParams(ctx context.Context, a attempt) error {
	ctx, watchdog := p.watch(ctx, a.state.link)
	defer watchdog.Cancel(nil)
	tools, err := toolfetch.Pages(ctx, a.state.link.server, a.session, toollist.Tool)
	for _, tool := range tools {
		p.noteParams(tool)
	}
	return err
}

// watch bounds a request of the pipe's own by the timeout, and by the link's life.
func (p *pipe) watch(ctx context.Context, l *link) (context.Context, *stall.Watchdog) {
	ctx, watchdog := stall.Watch(ctx, p.relay.opts.Timeout)
	detach := context.AfterFunc(l.ctx, func() { watchdog.Cancel(context.Cause(l.ctx)) })
	context.AfterFunc(ctx, func() { detach() })
	return ctx, watchdog
}
