package relay

import (
	"errors"
	"slices"

	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// admitAll takes the refused requests out of the packet, and answers them.
func (x *exchange) admitAll() error {
	var admitted []wire.Message
	var lastErr error
	for _, m := range x.request.Packet.Messages {
		err := x.admit(m)
		if err == nil {
			admitted = append(admitted, m)
			continue
		}
		if !isAboutMessage(err) {
			return err
		}
		lastErr = err
		f := failureOf(err)
		if m.IsRequest() {
			x.refused = append(x.refused, wire.Error(m.ID, f.object))
			x.finishCall(slices.IndexFunc(x.calls, func(c call) bool { return c.JSON == m.JSON }), f.outcome, f.reason())
		} else if i := slices.Index(x.unasked, m); i >= 0 {
			x.unasked = slices.Delete(x.unasked, i, i+1)
			x.record(NewCall(m), f.outcome, f.reason())
		}
	}
	x.request.Packet.Messages = admitted
	if len(admitted) == 0 && len(x.refused) == 0 {
		return lastErr // no response can carry the refusal of a notification
	}
	return nil
}

// isAboutMessage reports whether the rest of a batch can go on after err.
func isAboutMessage(err error) bool {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return slices.Contains([]string{ReasonToolChanged, ReasonToolUnapproved, ReasonToolDenied}, refusal.Reason)
	}
	_, ok := errors.AsType[*badMessage](err)
	return ok
}

// admit checks one message. One without an id is checked too, since a server may
// run a call that wants no answer.
func (x *exchange) admit(m wire.Message) error {
	filter := x.state.Filter
	if m.IsResponse() {
		x.state.link.conversations.find(x.session).noteAnswer()
		return nil
	}
	if m.Method == wire.Initialized && filter.isPinned() {
		x.state.link.conversations.find(x.session).noteInitialized()
	}
	t, err := targetOf(m)
	switch {
	case err != nil:
		return invalid(err)
	case t.kind == "":
		x.expectList(m)
		return nil
	case filter == nil && x.caller.Sees() == nil:
		return nil
	case t.name == "":
		return invalid(errors.New("the request names no " + string(t.kind)))
	}
	for _, name := range readingsOf(t.name) {
		if refusal := x.caller.Admit(name); refusal != nil {
			return refusal
		}
	}
	if filter == nil {
		return nil
	}
	// Before the first list, there is nothing to compare a call with.
	if !filter.isPinned() || filter.awaits(t.kind.Member()) {
		if refusal := filter.checkPolicy(t.kind, t.name); refusal != nil {
			return refusal
		}
		return nil
	}
	if refusal := filter.checkName(t.kind, t.name); refusal != nil {
		return refusal
	}
	return x.relay.checkLive(x.ctx, x.state, x.session, t)
}

// expectList prepares to learn from the answer to m, if m asks for a pinned list.
// That spares the next call a list of the relay's own.
func (x *exchange) expectList(m wire.Message) {
	if !x.state.Filter.isPinned() {
		return
	}
	for i := range x.calls {
		for _, kind := range toollist.Kinds {
			if c := &x.calls[i]; c.JSON == m.JSON && m.Method == kind.ListMethod() {
				c.query = x.state.link.newQuery(x.session, kind)
			}
		}
	}
}
