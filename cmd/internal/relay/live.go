package relay

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// A view is what the relay knows of the live definitions of one kind, in one
// conversation. With it, a call is checked without asking the server.
//
// It is filled from a whole list that passes to the client, or else from one that
// the relay asks for itself. It goes stale when the server says that its list has
// changed, when the pins change, and with age.
type view struct {
	kind         toollist.Kind
	conversation *conversation
	// listing is held while the relay asks, so that many calls cause one request.
	listing    chan struct{}
	refreshing atomic.Bool

	mu        sync.Mutex
	filter    *Filter         // that unchanged was judged by; nil if the view is stale
	unchanged map[string]bool // as in a listing; never edited
	learned   time.Time
	// generation grows with each change, so that a slow list cannot undo newer knowledge.
	generation int
}

// get returns what the view holds and its age, unless it is stale.
func (v *view) get(f *Filter) (unchanged map[string]bool, age time.Duration, fresh bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.unchanged, time.Since(v.learned), v.filter == f
}

func (v *view) currentGeneration() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.generation
}

func (v *view) invalidate() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.filter = nil
	v.generation++
}

// reconcile makes the view stale if part of a list contradicts it.
func (v *view) reconcile(seen map[string]bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for name, unchanged := range seen {
		known, listed := v.unchanged[name]
		if listed && known != unchanged || !listed && !unchanged {
			v.filter = nil
			v.generation++
			return
		}
	}
}

// store keeps a whole list that was asked for at a generation. It reports
// whether a view that was not stale has changed.
func (v *view) store(f *Filter, generation int, unchanged map[string]bool) (changed bool) {
	v.mu.Lock()
	old, wasFresh, overtaken := v.unchanged, v.filter == f, v.generation != generation
	if !overtaken {
		v.filter, v.unchanged, v.learned = f, unchanged, time.Now()
		v.generation++
	}
	v.mu.Unlock()

	if overtaken {
		v.reconcile(unchanged)
		return false
	}
	// What has changed for one session has probably changed for the others.
	suspects := map[string]bool{}
	for name, isApproved := range unchanged {
		wasApproved, listed := old[name]
		if !isApproved && (wasApproved || !listed) {
			suspects[name] = false
		}
	}
	if len(suspects) > 0 {
		for _, other := range v.conversation.others() {
			other.views[v.kind].reconcile(suspects)
		}
	}
	return wasFresh && !maps.Equal(old, unchanged)
}

// unlistedFor is how long the relay believes that a server does not list a name.
const unlistedFor = time.Second

// checkLive refuses an approved name whose live definition is not the approved one.
func (r *Relay) checkLive(ctx context.Context, st *state, session upstream.Session, t target) error {
	v := st.link.conversations.find(session).views[t.kind]
	known, ok := r.recall(st, session, v, t.name)
	if !ok {
		// Listing has a timeout of its own, and does not count against the call's.
		resume := stall.Pause(ctx)
		var err error
		known, err = r.learnOnce(ctx, st, session, v, t.name)
		resume()
		if err != nil {
			return fmt.Errorf("%s cannot be compared with its pin: %w", toollist.Label(t.kind, t.name), err)
		}
	}
	r.subscribe(st.link, session, v.conversation)
	// A name that is not listed has not changed: a list may vary by authorization.
	if unchanged, listed := known[t.name]; listed && !unchanged {
		return st.Filter.toolChanged(t.kind, t.name)
	}
	return nil
}

// recall returns the view if it is recent enough to judge a call of name. One
// that is getting old is renewed in the background, off the call's path.
func (r *Relay) recall(st *state, session upstream.Session, v *view, name string) (map[string]bool, bool) {
	known, age, fresh := v.get(st.Filter)
	_, listed := known[name]
	if !fresh || age > 2*r.opts.Recheck || !listed && age > unlistedFor {
		return nil, false
	}
	if age > r.opts.Recheck {
		r.refresh(st, session, v)
	}
	return known, true
}

// learnOnce asks for the list, unless another call has just done so.
func (r *Relay) learnOnce(
	ctx context.Context, st *state, session upstream.Session, v *view, name string,
) (map[string]bool, error) {
	ctx, watchdog := stall.Watch(ctx, r.opts.Timeout)
	defer watchdog.Cancel(nil)
	select {
	case v.listing <- struct{}{}:
		defer func() { <-v.listing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if known, ok := r.recall(st, session, v, name); ok {
		return known, nil
	}
	return r.learn(ctx, st, session, v, watchdog)
}

// learn asks the server for its list, in the client's own session.
func (r *Relay) learn(
	ctx context.Context, st *state, session upstream.Session, v *view, watchdog *stall.Watchdog,
) (map[string]bool, error) {
	generation := v.currentGeneration()
	elements, err := toolfetch.Pages(ctx, st.link.server, session, v.kind, watchdog.Progress)
	if err != nil {
		return nil, err
	}
	l := st.Filter.judge(v.kind, elements, true)
	for _, n := range l.hidden {
		r.notice(n)
	}
	if v.store(st.Filter, generation, l.unchanged) {
		r.listeners.announce(v.conversation.key, v.kind)
	}
	return l.unchanged, nil
}

// refresh renews a view in the background. If that fails the view goes on
// ageing, until a call asks for the list itself and reports the error.
func (r *Relay) refresh(st *state, session upstream.Session, v *view) {
	if st.Filter.awaits(v.kind.Member()) || !v.refreshing.CompareAndSwap(false, true) {
		return
	}
	r.background(st.link, func(ctx context.Context) {
		defer v.refreshing.Store(false)
		select {
		case v.listing <- struct{}{}:
			defer func() { <-v.listing }()
		case <-ctx.Done():
			return
		}
		ctx, watchdog := stall.Watch(ctx, r.opts.Timeout)
		defer watchdog.Cancel(nil)
		_, _ = r.learn(ctx, st, session, v, watchdog)
	})
}

// refreshAll renews each view of a session that has ever been filled.
func (r *Relay) refreshAll(st *state, session upstream.Session) {
	if st.link == nil || !st.Filter.isPinned() {
		return
	}
	for _, v := range st.link.conversations.find(session).views {
		if known, _, _ := v.get(st.Filter); known != nil {
			r.refresh(st, session, v)
		}
	}
}

// heed acts on a server's notification that one of its lists has changed.
func (r *Relay) heed(st *state, session upstream.Session, method string) {
	for _, kind := range toollist.Kinds {
		if method == kind.ChangedMethod() && st.Filter.isPinned() {
			v := st.link.conversations.find(session).views[kind]
			v.invalidate()
			r.refresh(st, session, v)
		}
	}
}

// subscribe asks a server of the era without sessions to say when its lists
// change, since it tells only those who ask, and the client may not have.
func (r *Relay) subscribe(l *link, session upstream.Session, c *conversation) {
	if session.Meta == jsondoc.Absent || !c.subscribed.CompareAndSwap(false, true) {
		return
	}
	session.Meta = jsondoc.Value(strings.Clone(string(session.Meta))) // not the whole call that it came in
	r.background(l, func(ctx context.Context) {
		defer c.subscribed.Store(false)
		r.listen(ctx, l, session)
		// The next call subscribes again, but not at once if the server declines.
		sleep(ctx, r.opts.Recheck)
	})
}

func (r *Relay) listen(ctx context.Context, l *link, session upstream.Session) {
	const params = `{"notifications":{"toolsListChanged":true,"promptsListChanged":true}}`
	reply, err := l.server.Send(ctx, session.NewRequest(wire.Listen, params))
	if err != nil {
		return
	}
	defer reply.Close()
	for {
		part, err := reply.Next()
		st := r.current()
		if err != nil || st.link != l {
			return
		}
		for _, m := range part.Messages {
			if m.Method == wire.Acknowledged {
				r.refreshAll(st, session) // a list may have changed just before
			}
			r.heed(st, session, m.Method)
		}
	}
}

// sleep waits for d, and reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
