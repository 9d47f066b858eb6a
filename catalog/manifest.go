// Package catalog reads an ARD manifest, also called an AI Catalog, without
// losing any of it, and computes the bytes that each signature format signs.
//
// A manifest is a JSON object with an "entries" array:
//
//	{"entries": [{
//		"identifier": "urn:air:acme.example:weather",
//		"type": "application/mcp-server-card+json",
//		"url": "https://acme.example/weather.json"
//	}]}
//
// Everything that this package returns is a claim. Package verify says which
// claims a signature covers.
package catalog

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/payload"
)

// SpecVersion is the revision of AI Catalog that this module implements, and writes as "specVersion".
const SpecVersion = "0.9"

// A Manifest is a parsed manifest. It never changes, and is safe to share.
type Manifest struct {
	text        string
	root        jsondoc.Value
	host        jsondoc.Value
	signature   jsondoc.Value
	extensions  jsondoc.Value
	specVersion jsondoc.Value
	entries     []*Entry
	// signed keeps the signed bytes of a small manifest.
	signed atomic.Pointer[[]byte]
	// digest is set once the signed bytes have been made.
	digest atomic.Pointer[Digest]
}

// small is the size up to which a copy costs less than it saves: logging a
// release, or checking its proof, reads the signed bytes several times.
const small = 256 << 10

// Parse reads a manifest. It fails if data is not I-JSON, has no "entries"
// array, or is over a limit. An entry that is malformed fails alone: see
// [Entry.Err].
func Parse(data []byte) (*Manifest, error) {
	if int64(len(data)) > limit.Manifest.Max {
		return nil, limit.Manifest.Exceeded()
	}
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	return read(doc, "")
}

// read takes apart the manifest that lies at pointer in its file.
func read(doc jsondoc.Document, pointer string) (*Manifest, error) {
	m := &Manifest{text: doc.Text, root: doc.Root}
	var list jsondoc.Value
	var entries []jsondoc.Value
	add := func(v jsondoc.Value) {
		if len(entries) <= limit.Entries.Max {
			entries = append(entries, v)
		}
	}
	for name, v := range doc.Root.MembersAnd("entries", add) {
		switch name {
		case "entries":
			list = v
		case "host":
			m.host = v
		case "signature":
			m.signature = v
		case "extensions":
			m.extensions = v
		case "specVersion":
			m.specVersion = v
		}
	}
	if !list.IsArray() {
		return nil, problem.BadInput.Errorf("%s/entries: must be an array, but is %s", pointer, list.Kind()).
			WithHint(`a manifest is {"entries": [{"identifier": "urn:air:DOMAIN:NAME", "type": "…", "url": "https://…"}]}`)
	}
	if len(entries) > limit.Entries.Max {
		return nil, fmt.Errorf("%s/entries: %w", pointer, limit.Entries.Exceeded())
	}
	m.entries = make([]*Entry, len(entries))
	parallel.Each(len(entries), min(parallel.CPU(), 1+len(entries)/256), func(i int) {
		m.entries[i] = readEntry(entries[i], pointer+"/entries/"+strconv.Itoa(i))
	})
	claims := 0
	for _, e := range m.entries {
		claims += e.claims
		if claims > limit.Claims.Max {
			return nil, fmt.Errorf("%s/entries: %w", pointer, limit.Claims.Exceeded())
		}
	}
	m.markDuplicates()
	return m, nil
}

// markDuplicates fails every entry that shares its identifier, type and
// version with another: nothing says which of them a reader would pick.
func (m *Manifest) markDuplicates() {
	type key struct{ identifier, typ, version string }
	seen := make(map[key]*Entry, len(m.entries))
	for _, e := range m.entries {
		if e.identifier == "" || e.typ == "" {
			continue
		}
		k := key{e.identifier, e.typ, e.version}
		first, ok := seen[k]
		if !ok {
			seen[k] = e
			continue
		}
		first.markDuplicateOf(e)
		e.markDuplicateOf(first)
	}
}

// Text returns the document as it was read, in UTF-8.
func (m *Manifest) Text() string { return m.text }

// JSON returns the manifest's JSON, without the whitespace around it.
func (m *Manifest) JSON() string { return string(m.root) }

// Entries returns the entries in order. The caller must not change the slice.
func (m *Manifest) Entries() []*Entry { return m.entries }

// Host returns host.identifier, or "".
func (m *Manifest) Host() string { return m.host.Get("identifier").Text() }

// Signature returns the JSON of the root's "signature" member, or "".
func (m *Manifest) Signature() string { return string(m.signature) }

// SpecVersion returns the root's "specVersion", or "".
func (m *Manifest) SpecVersion() string { return m.specVersion.Text() }

// Extensions returns the JSON of the root's "extensions" member, or "".
func (m *Manifest) Extensions() string { return string(m.extensions) }

// Digest identifies a release: it is the digest of the snapshot's signed
// bytes, which neither reformatting nor another JWS changes.
func (m *Manifest) Digest() (Digest, error) {
	if m.digest.Load() == nil {
		if _, err := m.SignedBytes(); err != nil {
			return "", err
		}
	}
	return *m.digest.Load(), nil
}

// SignedBytes returns what the manifest's snapshot signature signs.
func (m *Manifest) SignedBytes() ([]byte, error) {
	if kept := m.signed.Load(); kept != nil {
		return slices.Clone(*kept), nil
	}
	signed, err := payload.Object(m.root)
	if err != nil {
		return nil, err
	}
	m.digest.Store(new(Sum(signed)))
	if len(signed) <= small {
		m.signed.Store(new(slices.Clone(signed)))
	}
	return signed, nil
}
