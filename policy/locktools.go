package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
)

// A toolPin is the approved tool list of an MCP server.
type toolPin struct {
	// Endpoint is the URL that gave the list.
	Endpoint   string        `json:"endpoint"`
	Identifier string        `json:"identifier"`
	List       jsondoc.Value `json:"list"`
	// Version is set for an older version whose list differs from the newest's.
	// The pin without one holds all other versions, also those yet to come.
	Version string `json:"version,omitempty"`
}

// Tools returns the tool list that was approved for an MCP server, or nil. A
// version that has no list of its own is held to that of the newest approved.
func (l *Lock) Tools(e *catalog.Entry) []byte {
	pin := l.toolPinOf(e)
	if pin == nil {
		return nil
	}
	return []byte(pin.List)
}

// ToolsEndpoint returns the URL that gave the list of [Lock.Tools], or "".
func (l *Lock) ToolsEndpoint(e *catalog.Entry) string {
	pin := l.toolPinOf(e)
	if pin == nil {
		return ""
	}
	return pin.Endpoint
}

func (l *Lock) toolPinOf(e *catalog.Entry) *toolPin {
	if l == nil {
		return nil
	}
	return toolPinFor(l.tools[e.Identifier()], e.Version())
}

// toolPinFor picks from pins that are sorted by version, and so start with the one that has none.
func toolPinFor(pins []*toolPin, version string) *toolPin {
	if len(pins) == 0 {
		return nil
	}
	i, found := slices.BinarySearchFunc(pins, version, func(pin *toolPin, version string) int {
		return strings.Compare(pin.Version, version)
	})
	if !found {
		return pins[0]
	}
	return pins[i]
}

func sortToolPins(pins []*toolPin) {
	slices.SortStableFunc(pins, func(a, b *toolPin) int { return cmp.Compare(a.Version, b.Version) })
}

// pinTools plans the tool lists of an identifier, if any were read.
func (p *plan) pinTools(identifier string, candidates []int) {
	var pins []*toolPin
	var newest *toolPin
	read := map[string]bool{}
	for _, i := range candidates {
		c, change := p.listing.Candidates[i], &p.changes.Entries[i]
		if c.Tools == nil {
			continue
		}
		pin, diff, err := newToolPin(c, p.lock.toolPinOf(c.Entry.Claimed()))
		if err != nil {
			change.Err = cmp.Or(change.Err, err)
			continue
		}
		pins = append(pins, pin)
		read[pin.Version] = true
		if newest == nil || card.Newer(pin.Version, newest.Version) {
			newest = pin
		}

		change.Tools = true
		change.Diff = append(change.Diff, diff...)
		if len(diff) > 0 && change.Kind == PinUnchanged {
			change.Kind = PinChanged
			p.note(&p.approved[i].Note)
		}
	}
	if newest == nil {
		return
	}

	// Versions that may be listed where this run did not look keep their lists.
	if !p.listing.Complete || len(without(p.lock.Sources(identifier), p.listing.Source)) > 0 {
		for _, was := range p.lock.tools[identifier] {
			if !read[was.Version] {
				pins = append(pins, was)
			}
		}
	}
	newestList := newest.List.Compact()
	pins = slices.DeleteFunc(pins, func(pin *toolPin) bool {
		return pin.Version == "" || pin.Endpoint == newest.Endpoint && pin.List.Compact() == newestList
	})
	newest.Version = ""
	pins = append(pins, newest)
	sortToolPins(pins)
	p.tools[identifier] = pins
}

// newToolPin returns the pin of a candidate's tools, and how it differs from was, which may be nil.
func newToolPin(c Candidate, was *toolPin) (pin *toolPin, diff []string, err error) {
	list, err := toollist.Parse(c.Tools)
	if err != nil {
		return nil, nil, problem.Refused.Errorf("%w", err)
	}
	// A server's order means nothing, and must not move the lock's lines.
	for _, kind := range toollist.Kinds {
		slices.SortFunc(list.Of(kind), func(a, b toollist.Definition) int { return cmp.Compare(a.Name, b.Name) })
	}
	doc, err := jsondoc.ParseUTF8(list.JSON())
	if err != nil {
		return nil, nil, err
	}
	if err := checkDepth(doc.Root); err != nil {
		return nil, nil, err
	}
	e := c.Entry.Claimed()
	pin = &toolPin{Identifier: e.Identifier(), Version: e.Version(), Endpoint: c.ToolsEndpoint, List: doc.Root.Compact()}

	var approved *toollist.List
	approvedAt := "none"
	if was != nil {
		approved, _ = toollist.Parse([]byte(was.List)) // an unreadable list approves nothing
		approvedAt = was.Endpoint
	}
	if approvedAt != pin.Endpoint {
		diff = append(diff, "tools from: "+approvedAt+" -> "+pin.Endpoint)
	}
	changes := toollist.Diff(approved, list)
	for _, change := range changes {
		diff = append(diff, change.Text)
	}
	if approved != nil && len(changes) == 0 {
		pin.List = was.List
	}
	return pin, diff, nil
}
