package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/inflight"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// bridgePrefix starts the id that the relay gives to a session over SSE.
const bridgePrefix = "ardsign-sse-"

// IsBridged reports whether the session's server speaks the older SSE transport.
func (s Session) IsBridged() bool { return strings.HasPrefix(s.ID, bridgePrefix) }

// bridgeIdle is how long a session over SSE outlives a client that has gone
// without ending it.
const bridgeIdle = 30 * time.Minute

// A bridge is a session over the SSE transport of 2024-11-05. There the server
// sends everything on one stream, whose first event names the URL for POSTs.
type bridge struct {
	router
	server  *Server
	id      string
	postURL string
	// ctx ends with the stream, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// openBridge starts a session, and sends the initialize request r in it.
func (s *Server) openBridge(ctx context.Context, r Request) (*Reply, error) {
	b := &bridge{server: s, id: bridgePrefix + rand.Text(), router: newRouter()}
	// The stream outlives this request, unless the request ends while it is being opened.
	b.ctx, b.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, func() { b.cancel(context.Cause(ctx)) })
	defer detach()

	if err := s.bridges.add(b); err != nil {
		b.cancel(err)
		return nil, err
	}
	stream, err := b.connect()
	if err != nil {
		b.cancel(err)
		return nil, err
	}
	go b.receive(stream)
	go b.endWhenIdle()
	return b.send(ctx, r.Packet)
}

var errNoEndpoint = errors.New("the server sent no endpoint event, so it does not speak MCP over SSE")

// namesEndpoint reports whether a stream starts as one of the SSE transport does. Next still returns that event.
func (r *Reply) namesEndpoint(ctx context.Context) bool {
	next := r.next
	event, err := next()
	for err == nil && len(event.Data) == 0 && event.ID == "" {
		stall.Progress(ctx)
		event, err = next()
	}
	r.next = func() (wire.Event, error) {
		r.next = next
		return event, err
	}
	return event.Type == "endpoint"
}

// connect opens the stream, and reads it up to the endpoint event.
func (b *bridge) connect() (*Reply, error) {
	if b.server.endpoint.Transport != card.SSE {
		// It is a guess, and the stream of a server on streamable HTTP may stay silent.
		defer time.AfterFunc(probeTime, func() { b.cancel(errNoEndpoint) }).Stop()
	}
	get := Request{Method: http.MethodGet, Header: http.Header{}}
	stream, err := b.server.sendDirect(b.ctx, b.server.endpoint.URL, get)
	if err != nil {
		return nil, err
	}
	for {
		event, err := stream.next()
		if errors.Is(err, io.EOF) {
			err = errNoEndpoint
		}
		if err == nil && event.Type != "endpoint" {
			continue
		}
		if err == nil {
			b.postURL, err = b.server.resolvePostURL(string(event.Data))
		}
		if err != nil {
			stream.Close()
			return nil, err
		}
		return stream, nil
	}
}

func (s *Server) resolvePostURL(reference string) (string, error) {
	base, err := url.Parse(s.endpoint.URL)
	if err != nil {
		return "", err
	}
	target, err := base.Parse(strings.TrimSpace(reference))
	if err != nil {
		return "", errors.New("the server's endpoint event holds no URL")
	}
	if origin.Of(target) != origin.Of(base) || target.User != nil {
		return "", fmt.Errorf("the server wants its messages at %s, off the endpoint's origin", describe(target))
	}
	return target.String(), s.checkAddress(target)
}

// receive hands out the stream's messages until it ends.
func (b *bridge) receive(stream *Reply) {
	defer stream.Close()
	for {
		event, err := stream.next()
		if errors.Is(err, io.EOF) {
			err = ErrNoAnswer
		}
		if err != nil {
			b.cancel(err)
			return
		}
		if isMessage(event) {
			b.route(b.ctx, event.Data, stream.takeLease())
		} else {
			b.keepAlive()
		}
	}
}

// keepAlive passes a comment on the session's stream to each request whose reader is waiting.
func (b *bridge) keepAlive() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.waiters {
		select {
		case w.messages <- Part{}:
		default:
		}
	}
}

func (b *bridge) endWhenIdle() {
	ticker := time.NewTicker(bridgeIdle)
	defer ticker.Stop()
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-ticker.C:
			if b.wasIdle() {
				b.cancel(errors.New("the session was idle"))
			}
		}
	}
}

func (s *Server) sendBridged(ctx context.Context, session string, r Request) (*Reply, error) {
	b := s.bridges.find(session)
	if b == nil {
		return nil, &StatusError{Status: http.StatusNotFound, Text: "the session has ended"}
	}
	switch r.Method {
	case http.MethodDelete:
		b.cancel(errors.New("the session has ended"))
		return emptyReply(http.StatusOK), nil
	case http.MethodGet:
		return b.reply(ctx, b.listen()), nil
	}
	return b.send(ctx, r.Packet)
}

// send posts a packet. The responses come on the session's stream.
func (b *bridge) send(ctx context.Context, packet wire.Packet) (*Reply, error) {
	w := b.await(packet)
	if w == nil {
		if err := b.post(ctx, packet); err != nil {
			return nil, err
		}
		return emptyReply(http.StatusAccepted), nil
	}
	// A server may hold the POST open until it has answered on the stream, so
	// the stream is read meanwhile.
	go func() {
		if err := b.post(ctx, packet); err != nil {
			w.failed <- err
		}
	}()
	return b.reply(ctx, w), nil
}

// postLinger is how long a POST may outlast its request. The answer on the stream
// often overtakes the POST's own, and cancelling that would cost the connection.
const postLinger = time.Second

func (b *bridge) post(request context.Context, packet wire.Packet) error {
	// The POST may outlast the request's share of the bytes in flight, and its answer is dropped.
	ctx, cancel := context.WithCancelCause(inflight.With(context.WithoutCancel(request), nil))
	defer cancel(nil)
	detachSession := context.AfterFunc(b.ctx, func() { cancel(context.Cause(b.ctx)) })
	defer detachSession()
	detachRequest := context.AfterFunc(request, func() {
		time.AfterFunc(postLinger, func() { cancel(context.Cause(request)) })
	})
	defer detachRequest()

	post := Request{Method: http.MethodPost, Header: http.Header{}, Packet: packet}
	reply, err := b.server.sendDirect(ctx, b.postURL, post)
	if err != nil {
		return err
	}
	reply.discard()
	return nil
}

func (b *bridge) reply(ctx context.Context, w *waiter) *Reply {
	reply := b.replyFrom(ctx, b.ctx, w)
	reply.Session = b.id
	return reply
}

func emptyReply(status int) *Reply {
	return &Reply{Status: status, next: func() (wire.Event, error) { return wire.Event{}, io.EOF }, close: func() {}}
}

// bridges holds the open sessions of one server.
type bridges struct {
	mu     sync.Mutex
	open   map[string]*bridge
	closed bool
}

var errClosed = errors.New("the connection is closed")

func (s *bridges) add(b *bridge) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return errClosed
	case len(s.open) == limit.SSESessions.Max:
		return limit.SSESessions.Exceeded()
	case s.open == nil:
		s.open = map[string]*bridge{}
	}
	s.open[b.id] = b
	context.AfterFunc(b.ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, b.id)
	})
	return nil
}

func (s *bridges) find(id string) *bridge {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.open[id]
	if b == nil || b.ctx.Err() != nil {
		return nil
	}
	return b
}

func (s *bridges) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, b := range s.open {
		b.cancel(errClosed)
	}
}
