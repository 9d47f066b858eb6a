package watch

import (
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
	"github.com/ardsign/ardsign/policy"
)

// The reasons for which an allowed entry is not relayed to.
const (
	// ReasonNoEndpoint is for one that names no MCP server to reach.
	ReasonNoEndpoint = "no_endpoint"
	// ReasonPackageChanged is for one that would start another package than on its first use.
	ReasonPackageChanged = "package_changed"
)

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
	// listing is the identifier of the publisher's entry that the allowance rests on, if any.
	listing atomic.Pointer[string]
}

// expire has an allowance made anew at its next use, if it rests on the state.
func (m *mcpAllowance) expire() {
	m.making.Lock()
	defer m.making.Unlock()
	if m.readsState {
		m.allowance.Store(nil)
	}
}

func (m *mcpAllowance) latestFilter() *filter { return cmp.Or(m.own.Load(), m.inherited) }

// MCPEntry returns the newest allowed version that is an MCP server, or nil.
func (v *Verdict) MCPEntry() *gate.Entry { return v.newestOf(mediatype.MCPCard) }

// A2AEntry returns the newest allowed version that is an A2A agent, or nil.
func (v *Verdict) A2AEntry() *gate.Entry { return v.newestOf(mediatype.A2ACard) }

func (v *Verdict) newestOf(typ mediatype.Type) *gate.Entry {
	for i, e := range v.Entries {
		if e.ReadAs == string(typ) {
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
		allowance.Outdated, allowance.Rule = v.Outdated, v.Rule
		if entry := v.MCPEntry(); entry != nil {
			allowance.Version, allowance.Rule = strings.Clone(entry.Version), entry.Rule
		}
		v.mcp.allowance.Store(allowance)
	}
	return allowance
}

func (v *Verdict) newAllowance() *relay.Allowance {
	if v.Refusal != nil {
		return &relay.Allowance{Refusal: v.Refusal}
	}
	entry, w := v.MCPEntry(), v.mcp.watcher
	if entry == nil {
		return refuse(v.Identifier, ReasonNoEndpoint, "it is no MCP server, but of type "+v.Entry.Type)
	}
	listed, refusal := w.listed()
	if refusal != nil {
		return &relay.Allowance{Refusal: refusal}
	}
	if listed != nil {
		v.mcp.listing.Store(&listed.Identifier)
	}
	allowance := w.locate(entry)
	if allowance.Refusal != nil {
		return allowance
	}
	f, err := w.newFilter(entry, listed, v.mcp.latestFilter())
	v.mcp.readsState = f.holds
	if err != nil {
		message := "its approved tool list cannot be read: " + problem.Describe(err)
		return refuse(v.Identifier, string(policy.ToolsNotPinned), message)
	}
	v.mcp.own.Store(f)
	allowance.Filter, allowance.Lineage = f.Filter, v.mcp.lineage.number
	return allowance
}

// Listing returns the identifier of the entry that names the URL of a server with none of its own, or "".
func (v *Verdict) Listing() string {
	v.MCP()
	return *cmp.Or(v.mcp.listing.Load(), new(""))
}

func refuse(identifier, reason, message string) *relay.Allowance {
	return &relay.Allowance{Refusal: newRefusal(identifier, reason, message, false)}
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
