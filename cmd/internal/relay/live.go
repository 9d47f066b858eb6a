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
	"github.com/ardsign/ardsign/internal/net/inflight"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// A liveList is what one session's server last listed of one kind. With it, a call is
// checked without asking the server. It expires after Options.Recheck, when the server
// says that it has changed, and when the pins change.
type liveList struct {
	// asking is held while the relay asks, so that many calls cause one request.
	asking chan struct{}

	mu sync.Mutex
	// filter judged the list. It is nil once the server has announced a change, which is then no news.
	filter    *Filter
	unchanged map[string]bool // as in a listing
	// asked is when the list was asked for or last expired, so that a slow list cannot undo newer knowledge.
	asked moment
	// learned is zero once the list has expired before its time.
	learned time.Time
	// renewal runs when the list expires, if the relay has one client.
	renewal *time.Timer
}

// A moment orders events, which the clock may give the same time.
type moment uint64

var lastMoment atomic.Uint64

func now() moment { return moment(lastMoment.Add(1)) }

// A verdict is what a list showed of an approved name.
type verdict struct {
	target
	isUnchanged bool
}

func (c *conversation) expire(kinds ...toollist.Kind) {
	for _, kind := range kinds {
		list := c.lists[kind]
		list.mu.Lock()
		list.learned, list.asked = time.Time{}, now()
		if list.renewal != nil {
			list.renewal.Reset(0)
		}
		list.mu.Unlock()
	}
}

// unlistedFor is how long the relay believes that a server does not list a name.
const unlistedFor = time.Second

// recall reports whether a list shows that t has changed, and whether the list can still say.
func (r *Relay) recall(st *state, list *liveList, t target) (hasChanged, isKnown bool) {
	list.mu.Lock()
	defer list.mu.Unlock()
	unchanged, listed := list.unchanged[t.name]
	age := time.Since(list.learned)
	if list.filter != st.Filter || age >= r.opts.Recheck || !listed && age > unlistedFor {
		return false, false
	}
	hasChanged = listed && !unchanged
	// If a later page or another session's list says the opposite, this session's server is asked again.
	contradicted, _ := st.link.verdicts.Load(verdict{t, hasChanged})
	return hasChanged, contradicted == nil || contradicted.(moment) < list.asked
}

// checkLive refuses an approved name whose live definition is not an approved one.
// A name that is not listed has not changed: a list may vary by authorization.
func (r *Relay) checkLive(ctx context.Context, st *state, session upstream.Session, t target) error {
	list := st.link.conversations.find(session).lists[t.kind]
	hasChanged, isKnown := r.recall(st, list, t)
	if !isKnown {
		// Listing has a timeout of its own, and does not count against the call's.
		defer stall.Pause(ctx)()
		err := r.takeTurn(ctx, list, func(ctx context.Context) error {
			if hasChanged, isKnown = r.recall(st, list, t); isKnown {
				return nil
			}
			l, err := r.ask(ctx, st, session, t.kind)
			unchanged, listed := l.unchanged[t.name]
			hasChanged = listed && !unchanged
			return err
		})
		if err != nil {
			return fmt.Errorf("%s cannot be compared with the expected one: %w", toollist.Label(t.kind, t.name), err)
		}
	}
	r.subscribe(st.link, session)
	if hasChanged {
		return st.Filter.toolChanged(t.kind, t.name)
	}
	return nil
}

// takeTurn runs ask under the timeout, once nobody else asks for the list.
func (r *Relay) takeTurn(ctx context.Context, list *liveList, ask func(context.Context) error) error {
	ctx, watchdog := stall.Watch(ctx, r.opts.Timeout)
	defer watchdog.Cancel(nil)
	select {
	case list.asking <- struct{}{}:
		defer func() { <-list.asking }()
		return ask(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ask lists a kind in the client's own session, and tells the client if its list has changed.
func (r *Relay) ask(ctx context.Context, st *state, session upstream.Session, kind toollist.Kind) (listing, error) {
	q := st.link.newQuery(session, kind)
	charged, release := inflight.Keeping(ctx, r.opts.Lists)
	defer release()
	elements, err := toolfetch.Pages(charged, st.link.server, session, kind)
	if err != nil {
		return listing{}, err
	}
	if kind == toollist.Tool {
		st = r.holdMore(ctx, st, q.client.Saw(toolsSeen(elements)))
	}
	l, isNews := r.learn(st, session, kind, elements, q)
	if isNews {
		r.listeners.announce(keyOf(session), kind)
	}
	return l, nil
}

// A query is a request for a list, as of the moment before it is sent.
type query struct {
	list   *liveList
	asked  moment
	client toollist.Client
}

func (l *link) newQuery(session upstream.Session, kind toollist.Kind) query {
	c := l.conversations.find(session)
	return query{c.lists[kind], now(), c.currentClient()}
}

// learn judges what a server lists, and keeps it if it is the whole answer to q. For any other
// page q is zero. isNews says that the list differs from the last, and that nobody has said so.
func (r *Relay) learn(
	st *state, session upstream.Session, kind toollist.Kind, elements []jsondoc.Value, q query,
) (l listing, isNews bool) {
	l = st.Filter.judge(kind, elements, q.list != nil)
	for _, n := range l.hidden {
		r.notice(n)
	}
	if !st.Filter.isPinned() {
		return l, false
	}
	seen := now()
	for name, isUnchanged := range l.unchanged {
		st.link.verdicts.Store(verdict{target{kind, name}, isUnchanged}, seen)
	}
	list := q.list
	if list == nil {
		return l, false
	}
	list.mu.Lock()
	defer list.mu.Unlock()
	if list.asked < q.asked {
		isNews = list.filter == st.Filter && !maps.Equal(list.unchanged, l.unchanged)
		list.filter, list.unchanged, list.asked, list.learned = st.Filter, l.unchanged, q.asked, time.Now()
	} else if list.unchanged == nil {
		list.filter, list.unchanged = st.Filter, l.unchanged // it has expired, but the next is compared with it
	}
	if list.renewal != nil {
		list.renewal.Reset(r.opts.Recheck)
	} else if r.hasOneClient.Load() {
		link, session := st.link, cloneSession(session)
		list.renewal = time.AfterFunc(r.opts.Recheck, func() { r.renew(link, session, kind, list) })
	}
	return l, isNews
}

// renew asks for a list that has expired, so that an idle client learns of a change too.
// If that fails, the next call asks and reports the error.
func (r *Relay) renew(l *link, session upstream.Session, kind toollist.Kind, list *liveList) {
	if l.ctx.Err() != nil || r.ctx.Err() != nil || !l.conversations.has(session, kind, list) {
		return
	}
	list.mu.Lock()
	list.renewal.Reset(r.opts.Recheck)
	list.mu.Unlock()
	if len(list.asking) > 0 {
		return // a flood of notifications must not pile up requests
	}
	r.background(l, func(ctx context.Context) {
		_ = r.takeTurn(ctx, list, func(ctx context.Context) (err error) {
			if st := r.current(); st.link == l && st.Filter.isPinned() && !st.Filter.awaits(kind.Member()) {
				_, err = r.ask(ctx, st, session, kind)
			}
			return err
		})
	})
}

// heed acts on a server's notification that one of its lists has changed.
func (l *link) heed(session upstream.Session, method string) {
	for _, kind := range toollist.Kinds {
		if method == kind.ChangedMethod() {
			c := l.conversations.find(session)
			list := c.lists[kind]
			list.mu.Lock()
			list.filter = nil
			list.mu.Unlock()
			c.expire(kind)
		}
	}
}

// subscribe asks a server of the era without sessions to say when its lists
// change, since it tells only those who ask, and the client may not have.
func (r *Relay) subscribe(l *link, session upstream.Session) {
	if session.Meta == jsondoc.Absent {
		return
	}
	c := l.conversations.find(session)
	if !c.subscribed.CompareAndSwap(false, true) {
		return
	}
	session = cloneSession(session)
	r.background(l, func(ctx context.Context) {
		defer c.subscribed.Store(false)
		l.listen(ctx, session)
		// The next call subscribes again, but not at once if the server declines.
		sleep(ctx, r.opts.Recheck)
	})
}

func (l *link) listen(ctx context.Context, session upstream.Session) {
	const params = `{"notifications":{"toolsListChanged":true,"promptsListChanged":true}}`
	reply, err := l.server.Send(ctx, session.NewRequest(wire.Listen, params))
	if err != nil {
		return
	}
	defer reply.Close()
	for {
		part, err := reply.Next()
		if err != nil {
			return
		}
		for _, m := range part.Messages {
			if m.Method == wire.Acknowledged {
				l.conversations.find(session).expire(toollist.Kinds...) // a list may have changed just before
			}
			l.heed(session, m.Method)
		}
	}
}

// cloneSession returns a session that does not keep alive the whole call that it came in.
func cloneSession(session upstream.Session) upstream.Session {
	session.Meta = jsondoc.Value(strings.Clone(string(session.Meta)))
	return session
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
