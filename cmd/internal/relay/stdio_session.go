package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// sessionState is a pipe's session with the server. A client over stdio sends
// initialize once, so the pipe repeats it whenever the server restarts or moves.
type sessionState struct {
	// initializeParams are the client's, and absent in the era without sessions.
	initializeParams jsondoc.Value
	// initialized says that the client has been given a result for initialize.
	initialized bool

	// session is the one that the client's latest request was in.
	session upstream.Session
	// sessionLink is where session is valid, and nil if it has been lost.
	sessionLink   *link
	stopListening context.CancelFunc
}

// sessionFor returns the session in which to send m.
func (p *pipe) sessionFor(ctx context.Context, st *state, m wire.Message) (upstream.Session, error) {
	p.mu.Lock()
	if m.Method == wire.Initialize {
		p.initializeParams = m.Params
	}
	if m.Version() != "" && !p.initialized {
		p.session, p.sessionLink = statelessSession(m), st.link
	}
	session, current := p.session, p.sessionLink == st.link
	hasSessions := p.initializeParams != jsondoc.Absent
	p.mu.Unlock()

	switch {
	case m.Version() != "":
		return statelessSession(m), nil
	case m.Method == wire.Initialize, !hasSessions, st.Refusal != nil:
		return upstream.Session{}, nil
	case current && session.Meta == jsondoc.Absent:
		return session, nil
	case !m.IsRequest():
		// It speaks of a session that is gone, and would mean something else in another.
		return upstream.Session{}, errors.New("its session has ended")
	}
	return p.restartSession(ctx, st, session)
}

func statelessSession(m wire.Message) upstream.Session {
	session := upstream.SessionOf(nil, m)
	session.Version = strings.Clone(m.Version())
	return cloneSession(session)
}

// restartSession repeats the client's handshake, once for all requests that wait to leave the old session.
func (p *pipe) restartSession(ctx context.Context, st *state, old upstream.Session) (upstream.Session, error) {
	ctx, watchdog := p.watch(ctx, st.link)
	defer watchdog.Cancel(nil)
	select {
	case p.greeting <- struct{}{}:
		defer func() { <-p.greeting }()
	case <-ctx.Done():
		return upstream.Session{}, context.Cause(ctx)
	}
	p.mu.Lock()
	session, oldLink, params := p.session, p.sessionLink, p.initializeParams
	p.mu.Unlock()
	if oldLink == st.link && session.Meta == jsondoc.Absent && (session != old || old.ID == "") {
		return session, nil
	}

	session, _, err := st.link.server.Initialize(ctx, params)
	if err != nil {
		return upstream.Session{}, fmt.Errorf("no new session could be started: %w", err)
	}
	st.link.conversations.forget(old)
	st.link.conversations.start(session, params).noteInitialized()
	p.openSession(st.link, session)
	if oldLink == nil || oldLink == st.link {
		if old.IsBridged() {
			st.link.server.End(ctx, old) // its stream may still be open
		}
		// A server that has restarted may have other tools. A move has been announced already.
		p.relay.listeners.announce(everyConversation, p.relay.kindsInUse(st.Filter)...)
	}
	return session, nil
}

func (p *pipe) setSession(l *link, session upstream.Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session, p.sessionLink = session, l
}

// openSession makes a session the pipe's own, and listens to it.
func (p *pipe) openSession(l *link, session upstream.Session) {
	ctx, cancel := context.WithCancel(upstream.Unattended(p.ctx))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopListening != nil {
		p.stopListening()
	}
	p.session, p.sessionLink, p.stopListening, p.initialized = session, l, cancel, true
	go p.listen(ctx, l, session)
}

func (p *pipe) loseSession(session upstream.Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.session == session {
		p.sessionLink = nil
	}
}

// endSession tells the server that the client has gone, unless it has been cut off.
func (p *pipe) endSession() {
	p.mu.Lock()
	session, l := p.session, p.sessionLink
	p.mu.Unlock()
	if l != nil && l == p.relay.current().link {
		l.server.End(upstream.Unattended(l.ctx), session)
	}
}

// The waits before the stream for the server's own messages is opened again.
const (
	firstReconnect = 250 * time.Millisecond
	lastReconnect  = 30 * time.Second
)

// listen keeps open the stream on which the server sends what answers no request.
func (p *pipe) listen(ctx context.Context, l *link, session upstream.Session) {
	var lastEvent string
	wait, refusals := firstReconnect, 0
	for reopened := false; ; reopened = true {
		st := p.relay.current()
		if st.link != l {
			return
		}
		header := session.Header()
		if lastEvent != "" {
			header.Set(wire.HeaderLastEvent, lastEvent)
		}
		x := p.relay.newExchange(ctx, st, p.relay.opts.OnCall, upstream.Request{Method: http.MethodGet, Header: header})
		err := x.open()
		if err == nil {
			if reopened {
				l.conversations.find(session).expire(toollist.Kinds...) // a notification may have been missed
			}
			_ = x.pump(func(part upstream.Part) error { // however it ends, it is opened again
				if part.EventID != "" {
					lastEvent = part.EventID
				}
				for _, m := range part.Messages {
					wait, refusals = firstReconnect, 0
					p.deliver(nil, m)
				}
				return nil
			})
		}
		x.close()

		// A server need not offer this stream, or may only once the handshake is over.
		if answer, ok := errors.AsType[*upstream.StatusError](err); ok && answer.Status < http.StatusInternalServerError {
			lastEvent = ""
			refusals++
			if answer.Status == http.StatusMethodNotAllowed || refusals > limit.Retries.Max {
				return
			}
		}
		if !sleep(ctx, wait) {
			return
		}
		wait = min(2*wait, lastReconnect)
	}
}
