package watch

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/policy"
)

// ReasonNoEndpoint is for an allowed entry that names no MCP server to reach.
const ReasonNoEndpoint = "no_endpoint"

// An mcpAllowance is made on first use, since most entries are never called and
// a tool list takes time to read.
type mcpAllowance struct {
	watcher *Watcher
	// inherited is the filter of an earlier verdict, and own that of this one.
	inherited *filter
	own       atomic.Pointer[filter]
	lineage   lineage

	// making is held while allowance is set, or cleared.
	making    sync.Mutex
	allowance atomic.Pointer[relay.Allowance]
	// readsState says that the allowance rests on the tool list that the state holds.
	readsState bool
}

// expire has an allowance made anew at its next use, if it rests on the state.
func (m *mcpAllowance) expire() {
	m.making.Lock()
	defer m.making.Unlock()
	if m.readsState {
		m.allowance.Store(nil)
	}
}

// A filter is a relay's, with what it was made from.
type filter struct {
	*relay.Filter
	lists [][]byte
	holds bool
	held  []byte
	rules policy.ToolRules
}

func (m *mcpAllowance) latestFilter() *filter { return cmp.Or(m.own.Load(), m.inherited) }

// MCPEntry returns the newest allowed version that is an MCP server, or nil.
func (v *Verdict) MCPEntry() *gate.Entry {
	for i, e := range v.Entries {
		if e.ReadAs == string(mediatype.MCPCard) {
			return &v.Entries[i]
		}
	}
	return nil
}

// A lineage is a run of versions, each of which took over the open calls and streams of the last.
type lineage struct {
	number   int
	versions []string
}

// next returns the lineage of a new verdict. It is another one if one of its versions
// has been withdrawn or denied, or if an older one that was listed beside it is left to serve.
func (l lineage) next(v, old *Verdict) lineage {
	current := v.MCPEntry()
	if current == nil {
		return lineage{number: l.number + 1}
	}
	isEnded := func(r gate.Refusal) bool {
		isAnswer := !r.Outage && r.Cause != gate.NotPublished && r.Cause != gate.RolledBack
		return isAnswer && r.Version != current.Version && slices.Contains(l.versions, r.Version)
	}
	served := old.MCPEntry()
	fallsBack := served != nil && served.IsNewer(*current) && old.allows(current.Version)
	if fallsBack || slices.ContainsFunc(v.refused, isEnded) {
		l = lineage{number: l.number + 1}
	}
	// A version that is no longer listed cannot be refused later.
	l.versions = slices.DeleteFunc(slices.Clone(l.versions), func(version string) bool {
		return version == current.Version || !v.allows(version)
	})
	l.versions = append(l.versions, strings.Clone(current.Version))
	return l
}

func (v *Verdict) allows(version string) bool {
	return slices.ContainsFunc(v.Entries, func(e gate.Entry) bool { return e.Version == version })
}

// MCP returns the verdict as the relay of an MCP server needs it.
func (v *Verdict) MCP() *relay.Allowance {
	if allowance := v.mcp.allowance.Load(); allowance != nil {
		return allowance
	}
	v.mcp.making.Lock()
	defer v.mcp.making.Unlock()
	allowance := v.mcp.allowance.Load()
	if allowance == nil {
		allowance = v.newAllowance()
		allowance.Outdated = v.Outdated
		v.mcp.allowance.Store(allowance)
	}
	return allowance
}

func (v *Verdict) newAllowance() *relay.Allowance {
	refuse := func(reason, message string) *relay.Allowance {
		return &relay.Allowance{Refusal: newRefusal(v.Identifier, reason, message, false)}
	}
	if v.Refusal != nil {
		return &relay.Allowance{Refusal: v.Refusal}
	}
	entry := v.MCPEntry()
	if entry == nil {
		return refuse(ReasonNoEndpoint, "it is no MCP server, but of type "+v.Entry.Type)
	}
	endpoint, found := card.Preferred(Endpoints(entry))
	if !found {
		return refuse(ReasonNoEndpoint, cmp.Or(entry.NoEndpoint, "its card names no endpoint"))
	}
	w, identifier := v.mcp.watcher, v.Identifier
	v.mcp.readsState = holdsFirstList(entry)
	f, err := w.newFilter(entry, v.mcp.latestFilter())
	if err != nil {
		return refuse(string(policy.ToolsNotPinned), "its approved tool list cannot be read: "+problem.Describe(err))
	}
	v.mcp.own.Store(f)

	owner := func(url string) string {
		if origin.Address(url) == origin.Address(endpoint.URL) {
			return ""
		}
		for _, owner := range w.ownersOf(url) {
			if owner != identifier {
				return owner
			}
		}
		return ""
	}
	return &relay.Allowance{Endpoint: endpoint, Filter: f.Filter, Owner: owner, Lineage: v.mcp.lineage.number}
}

// newFilter returns the earlier filter if that approves the same, so that a
// release which leaves the tools alone does not disturb clients.
func (w *Watcher) newFilter(e *gate.Entry, earlier *filter) (*filter, error) {
	f := &filter{lists: e.ToolLists, holds: holdsFirstList(e), rules: e.Tools}
	if f.holds {
		f.held = w.tracker.HeldTools(*e)
	}
	if earlier != nil && earlier.approvesSame(f) {
		return earlier, nil
	}
	if len(e.ToolLists) == 0 && !f.holds && !e.Tools.Restricts() {
		return f, nil
	}
	f.Filter = new(relay.Filter)
	if e.Tools.Restricts() {
		f.DeniedBy = e.Tools.DeniedBy
	}
	for _, data := range e.ToolLists {
		list, err := toollist.Parse(data)
		if err != nil {
			return nil, err
		}
		f.Pins = append(f.Pins, list)
	}
	if !f.holds {
		return f, nil
	}
	var err error
	if f.Hold, err = w.newHold(e, f.held); err != nil {
		return nil, err
	}
	if len(f.Hold.Unseen) == 0 {
		f.Pins = append(f.Pins, f.Hold.List)
	}
	return f, nil
}

func (f *filter) approvesSame(other *filter) bool {
	return slices.EqualFunc(f.lists, other.lists, bytes.Equal) && f.rules.Equal(other.rules) &&
		f.holds == other.holds && bytes.Equal(f.held, other.held)
}

// Endpoints returns the interfaces of an entry. It copies their URLs, since a
// relay keeps one for long, and must not keep the manifest's text with it.
func Endpoints(entry *gate.Entry) []card.Endpoint {
	var endpoints []card.Endpoint
	for _, e := range entry.Interfaces {
		endpoints = append(endpoints, card.Endpoint{
			Protocol: card.Protocol(e.Protocol), Transport: card.Transport(e.Transport), URL: strings.Clone(e.URL),
		})
	}
	return endpoints
}
