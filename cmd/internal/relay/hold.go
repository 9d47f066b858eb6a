package relay

import (
	"context"
	"errors"
	"slices"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/inflight"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// A Hold makes the first list that the relay sees the server's pin. A client is
// shown only what is already stored, which grows only as [toollist.List.Grows] says.
type Hold struct {
	// List is what is held so far, and Unseen names the members that it still lacks.
	List   *toollist.List
	Unseen []string
	// Store adds seen to the held list, as [toollist.Hold] does. Once it has
	// returned nil, Options.Current gives a filter that has the result.
	Store func(ctx context.Context, seen jsondoc.Value) error
}

// awaits reports whether the first sight of a member of the list is still to come.
func (f *Filter) awaits(member string) bool {
	return f != nil && f.Hold != nil && slices.Contains(f.Hold.Unseen, member)
}

// isFirstHold reports whether f takes over from a filter that has let no client see a list.
func (f *Filter) isFirstHold(old *Filter) bool {
	return f != nil && f.Hold != nil && old.awaits(toollist.Tool.Member()) && old.awaits(toollist.Prompt.Member())
}

// holdFirst stores what a result is the first sight of, and returns the state to filter it by.
func (x *exchange) holdFirst(st *state, result jsondoc.Value, answered call) (*state, error) {
	if st.Filter == nil || st.Filter.Hold == nil {
		return st, nil
	}
	if answered.Method == wire.ListTools && !st.Filter.awaits(toollist.Tool.Member()) {
		st = x.holdMore(st, result, answered)
	}
	if st.Filter.Hold == nil || len(st.Filter.Hold.Unseen) == 0 {
		return st, nil
	}
	// Listing has a timeout of its own, and storing is not the server's delay.
	defer stall.Pause(x.ctx)()
	seen, err := x.firstLists(st, result, answered)
	if err != nil {
		return st, err
	}
	if isGreeting(result, answered) {
		st.link.noteDeclared(result)
		if st.Filter.awaits(toollist.InstructionsMember) {
			seen = seen.Set(toollist.InstructionsMember, jsondoc.String(result.Get(toollist.InstructionsMember).Text()))
		}
	}
	if seen == jsondoc.Absent {
		return st, nil
	}
	return x.relay.store(x.ctx, st, seen)
}

// store adds to the held list, and returns the state that has the result.
func (r *Relay) store(ctx context.Context, st *state, seen jsondoc.Value) (*state, error) {
	if err := st.Filter.Hold.Store(ctx, seen); err != nil {
		return st, err
	}
	if next := r.current(); next.link == st.link && next.Filter != nil {
		return next, nil
	}
	return st, ErrReplaced
}

// holdMore is [Relay.holdMore] for the answer to a client's request for tools.
func (x *exchange) holdMore(st *state, result jsondoc.Value, answered call) *state {
	defer stall.Pause(x.ctx)()
	page := result.Get(toollist.Tool.Member())
	if page != jsondoc.Absent && st.Filter.Hold.List.Awaits(answered.client) {
		if all, err := x.wholeList(st, toollist.Tool, result, answered); err == nil {
			return x.relay.holdMore(x.ctx, st, answered.client.Saw(toolsSeen(all)))
		}
	}
	return x.relay.holdMore(x.ctx, st, toolsSeen(slices.Collect(page.Elements())))
}

// holdMore stores what the server lists only to some clients, if a held list may grow by
// it, and returns the state to filter by. What cannot be stored stays hidden.
func (r *Relay) holdMore(ctx context.Context, st *state, seen jsondoc.Value) *state {
	if st.Filter.Hold == nil || !st.Filter.Hold.List.Grows(seen) {
		return st
	}
	before := st.Filter.Hold.List
	st, err := r.store(ctx, st, seen)
	if err != nil {
		r.notice(Notice{Message: "the tools for this kind of client cannot be held: " + problem.Describe(err)})
	} else if hold := st.Filter.Hold; hold != nil && len(hold.List.Tools) > len(before.Tools) {
		message := "this is the first client of its kind, so the further tools that it is shown are held too"
		r.notice(Notice{Message: message, Diff: toollist.Drift(before, hold.List)})
	}
	return st
}

func toolsSeen(tools []jsondoc.Value) jsondoc.Value {
	return jsondoc.Absent.Set(toollist.Tool.Member(), jsondoc.Array(tools...))
}

// isGreeting reports whether a client may take a result for the answer to
// initialize or server/discover, which is where instructions belong.
func isGreeting(result jsondoc.Value, answered call) bool {
	hasVersion := result.Get("protocolVersion") != jsondoc.Absent || result.Get("supportedVersions") != jsondoc.Absent
	return hasVersion || result != jsondoc.Absent && answered.Method == wire.Initialize
}

// firstLists returns the whole of each awaited kind, if a result lists any of them.
// It asks for the other kind too, since a client does not ask for one that the
// server lacks, and the server could then add it at any time.
func (x *exchange) firstLists(st *state, result jsondoc.Value, answered call) (jsondoc.Value, error) {
	awaited := slices.DeleteFunc(slices.Clone(toollist.Kinds), func(kind toollist.Kind) bool {
		return !st.Filter.awaits(kind.Member())
	})
	isListed := func(kind toollist.Kind) bool { return result.Get(kind.Member()) != jsondoc.Absent }
	seen := jsondoc.Absent
	if !slices.ContainsFunc(awaited, isListed) {
		return seen, nil
	}
	for _, kind := range awaited {
		if st.link.server.IsLocal() && !isListed(kind) && st.link.lacks(kind, nil) {
			seen = seen.Set(kind.Member(), toollist.Holdable(nil))
			continue
		}
		elements, err := x.wholeList(st, kind, result, answered)
		switch {
		case err == nil, limit.Is(err): // a list that has no end is held as far as the client was sent it
		case isListed(kind), x.ctx.Err() != nil:
			return jsondoc.Absent, err
		case !st.link.lacks(kind, err):
			continue
		}
		seen = seen.Set(kind.Member(), toollist.Holdable(elements))
	}
	if seen.Get(toollist.Tool.Member()) == jsondoc.Absent {
		return seen, nil
	}
	if answered.list == nil { // the result is a stray one
		answered.query = st.link.newQuery(x.session, toollist.Tool)
	}
	return answered.client.Saw(seen), nil
}

// wholeList returns the page in a result, and the server's list unless that page
// is all of it. With an error it returns the page alone.
func (x *exchange) wholeList(
	st *state, kind toollist.Kind, result jsondoc.Value, answered call,
) ([]jsondoc.Value, error) {
	var page []jsondoc.Value
	if list := result.Get(kind.Member()); list != jsondoc.Absent && answered.Method == kind.ListMethod() {
		page = slices.Collect(list.Elements())
		if answered.Params.Get("cursor") == jsondoc.Absent && toolfetch.NextCursor(result) == jsondoc.Absent {
			return page, nil
		}
	}
	ctx, watchdog := stall.Watch(x.ctx, x.relay.opts.Timeout)
	defer watchdog.Cancel(nil)
	ctx, release := inflight.Keeping(ctx, x.relay.opts.Lists)
	defer release()
	all, err := toolfetch.Pages(ctx, st.link.server, x.session, kind)
	return append(page, all...), err
}

// noteDeclared records which kinds a greeting leaves out of the server's capabilities.
func (l *link) noteDeclared(greeting jsondoc.Value) {
	undeclared := slices.DeleteFunc(slices.Clone(toollist.Kinds), func(kind toollist.Kind) bool {
		return greeting.Get("capabilities", kind.Member()) != jsondoc.Absent
	})
	l.undeclared.Store(&undeclared)
}

// lacks reports whether the failure to list a kind means that the server has none.
// One that has not declared the kind may fail in any way.
func (l *link) lacks(kind toollist.Kind, err error) bool {
	if undeclared := l.undeclared.Load(); undeclared != nil && slices.Contains(*undeclared, kind) {
		return true
	}
	answer, answered := errors.AsType[*upstream.StatusError](err)
	return answered && wire.Code(answer.Object) == wire.CodeMethodNotFound
}

func notHeld(err error) *Refusal {
	message := "the server's first list is not shown, since it cannot be held: " + problem.Describe(err)
	return &Refusal{Reason: ReasonUnavailable, Outage: true, Message: message}
}
