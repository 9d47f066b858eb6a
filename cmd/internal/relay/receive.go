package relay

import (
	"net/http"
	"slices"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// receive returns a server's message as the client may see it.
func (x *exchange) receive(st *state, m wire.Message) wire.Message {
	if !m.IsResponse() {
		if m.IsRequest() && m.Method != wire.Ping {
			st.link.conversations.find(x.session).noteQuestion()
		}
		st.link.heed(x.session, m.Method)
		return m
	}

	key := wire.Key(m.ID)
	i := slices.IndexFunc(x.calls, func(c call) bool { return wire.Key(c.ID) == key })
	if m.ID == jsondoc.Absent && m.Error != jsondoc.Absent && len(x.calls) == 1 {
		// The server could not tell which request it refuses, but there is only one.
		i, m = 0, wire.Error(x.calls[0].ID, m.Error)
	}
	var answered call
	if i >= 0 {
		answered = x.calls[i]
	}
	outcome, reason := outcomeOf(m)
	st, err := x.holdFirst(st, m.Result, answered)
	if err != nil {
		refusal := notHeld(err)
		x.relay.notice(Notice{Message: refusal.Message})
		// Any other result passes, and the filter takes out what is not held.
		if answered.Method == wire.ListTools || answered.Method == wire.ListPrompts {
			m = wire.Error(m.ID, failureOf(refusal).object)
			outcome, reason = OutcomeFailed, refusal.Reason
		}
	}
	if i >= 0 {
		x.finishCall(i, outcome, reason)
	} else if x.request.Method == http.MethodGet {
		x.record(st.link.conversations.find(x.session).resume(m), outcome, reason)
	}
	if answered.Method == wire.ListPrompts && m.Error == jsondoc.Absent {
		x.relay.promptsListed.Store(true)
	}
	sees := x.caller.Sees()
	if st.Filter == nil && sees == nil {
		return m
	}
	if st.Filter == nil {
		// A filter that hides nothing still drops what a lax client would take for a list.
		st = &state{&Allowance{Filter: new(Filter)}, st.link}
	}
	result := x.filterResult(st, m.Result, answered)
	if sees != nil {
		result = hideFromCaller(result, sees)
	}
	if result == m.Result {
		return m // it may be large
	}
	return m.WithResult(result)
}

// filterResult takes out of a result whatever is not approved.
//
// It goes by the result's members, never by the request that it seems to answer.
// A client matches responses by id across all its streams, and may take "7" for
// 7, so any result at all could end up as its list of tools.
func (x *exchange) filterResult(st *state, result jsondoc.Value, answered call) jsondoc.Value {
	if !result.IsObject() {
		return result
	}
	const instructions = toollist.InstructionsMember
	tools, prompts := toollist.Tool.Member(), toollist.Prompt.Member()
	filtered := result.Map(func(name string, member jsondoc.Value) jsondoc.Value {
		switch name {
		case tools:
			return x.filterList(st, toollist.Tool, result, answered)
		case prompts:
			return x.filterList(st, toollist.Prompt, result, answered)
		case instructions:
			if n := st.Filter.checkInstructions(member); n != nil {
				x.relay.notice(*n)
				return jsondoc.Absent
			}
		}
		if err := wire.CheckName(name, tools, prompts, instructions); err != nil {
			x.relay.notice(Notice{Message: "dropped a member of a result: " + err.Error()})
			return jsondoc.Absent
		}
		return member
	})
	if isGreeting(result, answered) {
		sighting := toollist.Sighting{Member: instructions, Whole: true}
		if filtered.Get(instructions) == jsondoc.Absent {
			sighting.Instructions = result.Get(instructions).Text()
		}
		st.Filter.report(sighting)
	}
	if answered.Method == wire.Initialize {
		return promiseChanges(filtered)
	}
	if isGreeting(result, answered) || result.Get(tools)+result.Get(prompts) != jsondoc.Absent {
		return forbidCaching(filtered)
	}
	return filtered
}

// promiseChanges declares that lists may change, as filtered ones do even if the
// server's own never do. Some clients heed the notification only then.
func promiseChanges(initialized jsondoc.Value) jsondoc.Value {
	capabilities := initialized.Get("capabilities")
	for _, kind := range toollist.Kinds {
		if capability := capabilities.Get(kind.Member()); capability.IsObject() {
			capabilities = capabilities.Set(kind.Member(), capability.Set("listChanged", "true"))
		}
	}
	return initialized.Set("capabilities", capabilities)
}

// forbidCaching takes back a server's leave to keep or share a result. The server cannot know
// when the filter changes, and in the era without sessions the client may not be listening.
func forbidCaching(result jsondoc.Value) jsondoc.Value {
	return result.Map(func(name string, member jsondoc.Value) jsondoc.Value {
		switch name {
		case "ttlMs":
			return "0"
		case "cacheScope":
			return `"private"`
		}
		return member
	})
}

func (x *exchange) filterList(st *state, kind toollist.Kind, result jsondoc.Value, answered call) jsondoc.Value {
	list := result.Get(kind.Member())
	elements := slices.Collect(list.Elements())
	var whole query
	isFirstPage := answered.Method == kind.ListMethod() && answered.Params.Get("cursor") == jsondoc.Absent
	if isFirstPage && toolfetch.NextCursor(result) == jsondoc.Absent && (list.IsArray() || list.IsEmpty()) {
		whole = answered.query
	}
	l, _ := x.relay.learn(st, x.session, kind, elements, whole)
	if st.Filter.isPinned() {
		x.relay.subscribe(st.link, x.session)
	}
	if list.IsArray() && len(l.kept) == len(elements) {
		return list
	}
	return jsondoc.Array(l.kept...)
}

// announcement returns the notification that a list has changed, for a client
// that has subscribed with a request, or for one with a session if that is zero.
func announcement(kind toollist.Kind, subscription wire.Message) (m wire.Message, wanted bool) {
	if subscription.Method == "" {
		return wire.Request(jsondoc.Absent, kind.ChangedMethod(), jsondoc.Absent), true
	}
	params := jsondoc.Absent.Set("_meta", jsondoc.Absent.Set(wire.MetaSubscription, subscription.ID))
	wanted = subscription.Params.Get("notifications", kind.Member()+"ListChanged").IsTrue()
	return wire.Request(jsondoc.Absent, kind.ChangedMethod(), params), wanted
}
