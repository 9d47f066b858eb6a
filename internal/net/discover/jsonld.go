package discover

import (
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// airPrefix tells an entry from the other JSON-LD of a page: schema.org has
// "identifier" too.
const airPrefix = "urn:air:"

func (s *search) inPage() {
	p := s.home()
	m, err := embedded(p.scripts)
	if err != nil {
		s.err = problem.BadInput.Errorf("%s/: %w", s.origin, err)
	}
	if m == nil {
		return
	}
	found := &Found{URL: s.origin + "/", FinalURL: p.URL, Route: JSONLD, Manifest: m, Header: p.Header, Local: p.Local}
	s.err = found.hold(s.ctx)
	s.add(found)
}

// embedded gathers the entries of JSON-LD blocks into a manifest, or returns
// nil if there are none. A block that is itself a manifest is taken whole and
// alone, so that its snapshot signature is judged.
func embedded(scripts []string) (*catalog.Manifest, error) {
	var entries []jsondoc.Value
	for i, script := range scripts {
		if !strings.Contains(script, airPrefix) {
			continue
		}
		doc, err := jsondoc.ParseUTF8([]byte(script))
		if err != nil {
			return nil, fmt.Errorf("JSON-LD block %d: %w", i+1, err)
		}
		if doc.Root.Get("entries").IsArray() {
			return catalog.Parse([]byte(script))
		}
		entries = appendEntries(entries, doc.Root)
	}
	if len(entries) == 0 {
		return nil, nil
	}
	return catalog.Parse([]byte(jsondoc.Absent.Set("entries", jsondoc.Array(entries...))))
}

func appendEntries(entries []jsondoc.Value, node jsondoc.Value) []jsondoc.Value {
	if strings.HasPrefix(node.Get("identifier").Text(), airPrefix) {
		return append(entries, node)
	}
	if graph := node.Get("@graph"); graph != "" {
		return appendEntries(entries, graph)
	}
	for element := range node.Elements() {
		entries = appendEntries(entries, element)
	}
	return entries
}
