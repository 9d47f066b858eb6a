package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/inflight"
)

// A router splits the one stream of SSE or stdio into the streams of
// streamable HTTP: one for each request, and one for everything else.
type router struct {
	mu sync.Mutex
	// waiters are the open requests, oldest first.
	waiters  []*waiter
	listener *waiter
	// backlog holds what arrived while no stream was open for it.
	backlog []Part
	used    bool
}

// maxBacklog bounds the number of messages in a backlog, and the size of each.
const (
	maxBacklog     = 32
	maxBacklogSize = 64 << 10
)

// A waiter is one of those streams.
type waiter struct {
	// ids are those of the requests that are still unanswered.
	ids           []string
	progressToken string
	// own says that the relay made the request, so no client reads the stream.
	own bool

	// backlog comes before messages. That has no buffer, so a part and its lease always have an owner.
	backlog  []Part
	messages chan Part // closed after the last response
	failed   chan error
	left     chan struct{}
}

func newRouter() router { return router{used: true} }

func newWaiter() *waiter {
	return &waiter{messages: make(chan Part), failed: make(chan error, 1), left: make(chan struct{})}
}

// await returns the stream for the requests in a packet, or nil if it has none.
func (r *router) await(packet wire.Packet) *waiter {
	w := newWaiter()
	for _, m := range packet.Messages {
		if m.IsRequest() {
			w.ids = append(w.ids, wire.Key(m.ID))
			w.progressToken = wire.Key(m.Params.Get("_meta", "progressToken"))
			w.own = isOwn(m.ID)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used = true
	if len(w.ids) == 0 {
		return nil
	}
	r.waiters = append(r.waiters, w)
	return w
}

// listen returns the stream for everything else, which replaces any before it.
func (r *router) listen() *waiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listener = newWaiter()
	r.listener.backlog, r.backlog = r.backlog, nil
	return r.listener
}

// replyFrom returns a stream as a reply, which lasts as long as its request and its source do.
func (r *router) replyFrom(ctx, source context.Context, w *waiter) *Reply {
	reply := &Reply{Status: http.StatusOK, Stream: true, close: func() { r.leave(w) }}
	reply.routed = func() (Part, error) {
		reply.takeLease().Release()
		if len(w.backlog) > 0 {
			part := w.backlog[0]
			w.backlog = w.backlog[1:]
			return part, nil
		}
		select {
		case part, open := <-w.messages:
			if !open {
				return Part{}, io.EOF
			}
			reply.lease = part.lease
			return part, nil
		case err := <-w.failed:
			return Part{}, err
		case <-ctx.Done():
			return Part{}, context.Cause(ctx)
		case <-source.Done():
			return Part{}, context.Cause(source)
		}
	}
	return reply
}

// leave ends a stream, and reports whether it still waited for a response.
func (r *router) leave(w *waiter) (wasOpen bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(w.left)
	r.waiters = slices.DeleteFunc(r.waiters, func(other *waiter) bool { return other == w })
	if r.listener == w {
		r.listener = nil
	}
	return len(w.ids) > 0
}

// fail ends the stream of a request whose response cannot be read.
func (r *router) fail(id jsondoc.Value, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w, _ := r.answer(wire.Key(id)); w != nil {
		select {
		case w.failed <- err:
		default: // it has failed already
		}
	}
}

// wasIdle reports whether nobody has used the session since the last call.
func (r *router) wasIdle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	idle := !r.used && r.listener == nil && len(r.waiters) == 0
	r.used = false
	return idle
}

// route hands out the messages of one event. It waits for their readers, so a
// server that floods is slowed down and nothing piles up. The event's lease, if any, goes with its last message.
func (r *router) route(ctx context.Context, data []byte, lease *inflight.Lease) {
	packet, err := wire.Parse(data)
	if malformed, ok := errors.AsType[*wire.ParseError](err); ok {
		// No other response will come, so its request must stop waiting.
		for _, m := range malformed.Guess.Messages {
			if answersRequest(m) {
				r.fail(m.ID, refusedAnswer(err))
			}
		}
	}
	for i, m := range packet.Messages {
		part := Part{Packet: wire.Single(m), Size: len(m.JSON)}
		if i == len(packet.Messages)-1 {
			part.lease, lease = lease, nil
		}
		if !r.deliver(ctx, part) {
			part.lease.Release()
		}
	}
	lease.Release()
}

// deliver reports whether a reader has got the part, which holds one message.
func (r *router) deliver(ctx context.Context, part Part) bool {
	w, last := r.choose(part.Messages[0], part)
	if w == nil {
		return false
	}
	if last {
		defer close(w.messages)
	}
	select {
	case w.messages <- part:
		return true
	case <-w.left:
	case <-ctx.Done():
	}
	return false
}

// choose returns the stream for m, or nil, and whether m is its last message.
func (r *router) choose(m wire.Message, part Part) (w *waiter, last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.IsResponse() {
		return r.answer(wire.Key(m.ID))
	}

	// Progress and logs must reach the client before the response that they lead
	// up to, so they travel on a request's stream if there is one.
	token := wire.Key(m.Params.Get("progressToken"))
	subscription := wire.Key(m.Params.Get("_meta", wire.MetaSubscription))
	for _, w := range r.waiters {
		if m.Method == wire.Progress && w.progressToken == token || slices.Contains(w.ids, subscription) {
			return w, false
		}
	}
	for _, w := range r.waiters {
		if !w.own {
			return w, false
		}
	}
	// With no client to ask, the relay's own request must decline, or the server may wait for ever.
	if r.listener == nil && m.IsRequest() && len(r.waiters) > 0 {
		return r.waiters[0], false
	}
	if r.listener == nil && len(r.backlog) < maxBacklog && part.Size <= maxBacklogSize {
		r.backlog = append(r.backlog, part)
	}
	return r.listener, false
}

// answer finds the request that a response belongs to. A response that nobody
// asked for is dropped.
func (r *router) answer(id string) (w *waiter, last bool) {
	for i, w := range r.waiters {
		at := slices.Index(w.ids, id)
		if at < 0 {
			continue
		}
		w.ids = slices.Delete(w.ids, at, at+1)
		if len(w.ids) > 0 {
			return w, false
		}
		r.waiters = slices.Delete(r.waiters, i, i+1)
		return w, true
	}
	return nil, false
}
