package lock

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/verify"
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

// ToolsOf is [Lock.Tools] for an entry that may stand for a server with none. s is nil if it does not.
func (l *Lock) ToolsOf(e *catalog.Entry, s *bare.Server) []byte {
	if s == nil {
		return l.Tools(e)
	}
	if pin := l.serverPinOf(s); pin != nil {
		return []byte(pin.Tools)
	}
	return nil
}

// ApprovedURLs returns the URLs that a person approved for an entry. The caller
// passes the entry's endpoints only if the lock has nothing against the entry. They
// count if the lock holds its very bytes, and not merely its publisher's keys.
func (l *Lock) ApprovedURLs(entry *verify.Entry, endpoints []string) (urls []string) {
	e := entry.Claimed()
	if l == nil || l.entries[e.Identifier()] == nil {
		return nil // a tool list outlasts its approval, but only to narrow
	}
	if set := l.entries[e.Identifier()]; set.exact || !entry.Authentic() {
		urls = slices.Clone(endpoints)
	}
	if pin := l.toolPinOf(e); pin != nil {
		urls = append(urls, pin.Endpoint)
	}
	return urls
}

// toolPinOf returns the pin of an entry's version, or else the first pin, which has no version.
func (l *Lock) toolPinOf(e *catalog.Entry) *toolPin {
	if l == nil || len(l.tools[e.Identifier()]) == 0 {
		return nil
	}
	pins := l.tools[e.Identifier()]
	i, found := slices.BinarySearchFunc(pins, e.Version(), func(pin *toolPin, version string) int {
		return strings.Compare(pin.Version, version)
	})
	if !found {
		return pins[0]
	}
	return pins[i]
}

func (pin *toolPin) isReadable() bool {
	_, err := toollist.Parse([]byte(pin.List))
	return err == nil
}

func sortToolPins(pins []*toolPin) {
	slices.SortStableFunc(pins, func(a, b *toolPin) int { return cmp.Compare(a.Version, b.Version) })
}

// pinTools drafts the tool lists of an identifier, if any were read.
func (d *draft) pinTools(identifier string, items []*item) {
	var pins []*toolPin
	read := map[string]bool{}
	for _, it := range items {
		if it.Tools == nil {
			continue
		}
		pin, err := newToolPin(it.Candidate)
		if err != nil {
			it.err = cmp.Or(it.err, err)
			continue
		}
		was := d.lock.toolPinOf(it.Entry.Claimed())
		if was != nil && was.isReadable() && len(toolListDiff(was, pin)) == 0 {
			pin.List = was.List // an unchanged list keeps its lines in the file
		}
		if len(toolsDiff(was, pin)) > 0 {
			d.note(&it.approval.Note)
		}
		it.tools = pin
		pins = append(pins, pin)
		read[pin.Version] = true
	}
	if len(pins) == 0 {
		return
	}
	// A version whose server was not asked keeps its list, whatever another's says.
	for _, it := range items {
		e := it.Entry.Claimed()
		isServer := it.ToolsEndpoint != "" || mediatype.Parse(e.Type()) == mediatype.MCPCard
		if was := d.lock.toolPinOf(e); was != nil && isServer && !read[e.Version()] {
			kept := *was
			kept.Version = e.Version()
			pins = append(pins, &kept)
			read[kept.Version] = true
		}
	}
	order := map[string]card.Version{}
	for _, it := range items {
		order[it.Entry.Claimed().Version()] = card.VersionOf(it.Entry)
	}
	newest := pins[0]
	for _, pin := range pins {
		if order[pin.Version].After(order[newest.Version]) {
			newest = pin
		}
	}

	// Versions that may be listed where this run did not look keep their lists.
	if !d.Complete || len(without(d.lock.Sources(identifier), d.Source)) > 0 {
		for _, was := range d.lock.tools[identifier] {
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
	d.tools[identifier] = pins
}

func newToolPin(c *Candidate) (*toolPin, error) {
	list, err := sortedTools(c.Tools)
	e := c.Entry.Claimed()
	return &toolPin{Identifier: e.Identifier(), Version: e.Version(), Endpoint: c.ToolsEndpoint, List: list}, err
}

// CheckTools says why a lock cannot hold a tool list, or returns nil.
func CheckTools(data []byte) error {
	_, err := sortedTools(data)
	return err
}

// sortedTools returns a tool list as a lock holds it.
func sortedTools(data []byte) (jsondoc.Value, error) {
	list, err := toollist.Parse(data)
	if err != nil {
		return jsondoc.Absent, problem.Refused.Errorf("%w", err)
	}
	// A server's order means nothing, and must not move the lock's lines.
	for _, kind := range toollist.Kinds {
		slices.SortFunc(list.Of(kind), func(a, b toollist.Definition) int { return cmp.Compare(a.Name, b.Name) })
	}
	doc, err := jsondoc.ParseUTF8(list.JSON())
	if err != nil {
		return jsondoc.Absent, err
	}
	return doc.Root.Compact(), checkDepth(doc.Root)
}

// toolsDiff describes a new tool pin to a reviewer. was may be nil.
func toolsDiff(was, now *toolPin) []string {
	if was == nil {
		was = &toolPin{Endpoint: "none"}
	}
	var lines []string
	if was.Endpoint != now.Endpoint {
		lines = append(lines, "tools from: "+was.Endpoint+" -> "+now.Endpoint)
	}
	return append(lines, toolListDiff(was, now)...)
}

func toolListDiff(was, now *toolPin) (lines []string) {
	if was.List == now.List {
		return nil
	}
	approved, _ := toollist.Parse([]byte(was.List)) // an unreadable list approves nothing
	list, _ := toollist.Parse([]byte(now.List))     // newToolPin wrote it
	for _, change := range toollist.Diff(approved, list) {
		lines = append(lines, change.Text)
	}
	return lines
}
