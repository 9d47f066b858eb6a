package watch

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/policy"
)

// A filter is a relay's, with what it was made from.
type filter struct {
	*relay.Filter
	// lists are a lock's and a publisher's, and acceptHints says how a change of each is accepted.
	lists       [][]byte
	acceptHints []string
	// holds says that the first list which a relay sees is a pin. held is that list so far.
	holds bool
	held  string
	rules policy.ToolRules
}

const signHint = "only its publisher can accept it, by signing a new list"

// planFilter returns what the filter of an entry is made from. listed is the
// publisher's entry for a server that has none of its own, or nil.
func (w *Watcher) planFilter(e, listed *gate.Entry) *filter {
	f := &filter{rules: e.Tools}
	if e.Tools.Unpinned() {
		return f
	}
	for _, from := range []*gate.Entry{e, cmp.Or(listed, new(gate.Entry))} {
		for i, list := range from.ToolLists {
			hint := signHint
			if i == 0 && from.ToolsInLock {
				hint = w.pinHint(from)
			}
			f.lists, f.acceptHints = append(f.lists, list), append(f.acceptHints, hint)
		}
	}
	// Only an entry whose very bytes were approved is held: a signed one changes with its releases.
	if len(e.ToolLists) > 0 || e.Signer != "" && len(e.Approved) == 0 {
		return f
	}
	record := w.state.Server(w.keyOf(e))
	// Whoever takes over a site can begin to sign. So a later signature adds to the first list, and does not replace it.
	hasFirstList := !slices.Contains(toollist.Unseen(bytesOf(record.Tools)), toollist.Tool.Member())
	if f.holds = len(f.lists) == 0 || hasFirstList && w.listingRecord().WasUnlisted; f.holds {
		f.held = record.Tools
	}
	return f
}

// newFilter returns the earlier filter if that approves the same, so that a
// release which leaves the tools alone does not disturb clients.
func (w *Watcher) newFilter(e, listed *gate.Entry, earlier *filter) (*filter, error) {
	f := w.planFilter(e, listed)
	if earlier != nil && earlier.approvesSame(f) {
		return earlier, nil
	}
	if len(f.lists) == 0 && !f.holds && !e.Tools.Restricts() {
		return f, nil
	}
	f.Filter = new(relay.Filter)
	if e.Tools.Restricts() {
		f.DeniedBy = e.Tools.DeniedBy
	}
	for _, data := range f.lists {
		list, err := toollist.Parse(data)
		if err != nil {
			return f, err
		}
		f.Pins = append(f.Pins, list)
	}

	identifier, key := strings.Clone(e.Identifier), w.keyOf(e)
	var hints []string
	if !f.holds {
		hints = slices.Compact(slices.Clone(f.acceptHints))
	}
	// A service for many entries would fill the state with copies of their lists.
	if w.opts.Gate.State != nil && w.opts.Identifier != "" || f.holds {
		hints = slices.Insert(hints, 0, w.reviewHint(identifier))
		f.OnSighting = func(s toollist.Sighting) { w.noteSighting(key, f, s) }
	}
	f.Hint = strings.Join(hints, "; ")
	if !f.holds {
		return f, nil
	}
	hold, err := w.newHold(identifier, key, f.held)
	if err != nil {
		return f, err
	}
	if len(f.lists) > 0 || len(hold.Unseen) == 0 {
		f.Pins = append(f.Pins, hold.List)
	}
	if len(f.lists) == 0 {
		f.Hold = hold
	}
	return f, nil
}

func (f *filter) approvesSame(other *filter) bool {
	return slices.EqualFunc(f.lists, other.lists, bytes.Equal) && f.rules.Equal(other.rules) &&
		f.holds == other.holds && f.held == other.held
}
