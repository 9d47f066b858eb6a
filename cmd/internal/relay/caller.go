package relay

import (
	"slices"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
)

// A Caller is the client of one request, as whoever runs the relay knows it.
type Caller interface {
	// Admit returns why the caller may not use the entry or, unless name is "", its
	// tool or prompt of that name. It returns nil if the caller may.
	Admit(name string) *Refusal
	// Sees returns the test of the names in a list, or nil if every caller gets the same list.
	Sees() func(name string) bool
	// SessionKey returns the secret that ties session ids to the caller, or nil if there is no other caller.
	SessionKey() []byte
	// BeginStream is told that the answer is an event stream.
	BeginStream()
	// Record is told of each call once it is over.
	Record(Call)
}

// A SoleCaller is the only client that a relay has. Unless it is nil, it is told of each call.
type SoleCaller func(Call)

// Admit refuses nothing.
func (SoleCaller) Admit(string) *Refusal { return nil }

// Sees hides nothing.
func (SoleCaller) Sees() func(string) bool { return nil }

// SessionKey returns none.
func (SoleCaller) SessionKey() []byte { return nil }

// BeginStream does nothing.
func (SoleCaller) BeginStream() {}

// Record passes a call on.
func (c SoleCaller) Record(call Call) {
	if c != nil {
		c(call)
	}
}

// hideFromCaller takes out of a filtered result the definitions that the caller may not see.
func hideFromCaller(result jsondoc.Value, sees func(name string) bool) jsondoc.Value {
	isHidden := func(definition jsondoc.Value) bool { return !sees(definition.Get("name").Text()) }
	for _, kind := range toollist.Kinds {
		if list := result.Get(kind.Member()); list.IsArray() {
			shown := slices.DeleteFunc(slices.Collect(list.Elements()), isHidden)
			result = result.Set(kind.Member(), jsondoc.Array(shown...))
		}
	}
	return result
}

// AnnounceChange tells every client that listens to read its lists again.
func (r *Relay) AnnounceChange() { r.listeners.announce(everyConversation, r.kindsInUse()...) }
