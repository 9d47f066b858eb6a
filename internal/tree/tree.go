// Package tree walks a manifest and all that is nested in it. It is the one
// home of the limits on nesting, and of what a parent's bytes fix. It checks no
// signature: callers do, and differ only in how they fetch a manifest's bytes.
package tree

import (
	"iter"
	"slices"

	"github.com/ardsign/ardsign/catalog"
)

// A Document is one manifest of a tree.
type Document struct {
	*catalog.Manifest
	// Name is the file or URL that holds it. An inline manifest's name ends in
	// "#" and its JSON pointer.
	Name string
	// Link is the entry that holds or points to it, or nil for the root.
	Link *Entry
	// Listed are its entries, in order.
	Listed []*Entry
}

// An Entry is an entry at its place in a tree.
type Entry struct {
	*catalog.Entry
	// In is the document that lists it.
	In *Document
	// Nested is the document that it holds or points to, if that was opened.
	Nested *Document
	// Unopened says why a nested manifest was not opened.
	Unopened error
}

func newDocument(name string, m *catalog.Manifest, link *Entry) *Document {
	d := &Document{Manifest: m, Name: name, Link: link}
	entries := make([]Entry, len(m.Entries()))
	d.Listed = make([]*Entry, len(entries))
	for i, e := range m.Entries() {
		entries[i] = Entry{Entry: e, In: d}
		d.Listed[i] = &entries[i]
	}
	return d
}

// Path returns the entries that lead from the root to d, outermost first. It
// is empty for the root, and its length is d's depth.
func (d *Document) Path() []*Entry {
	var path []*Entry
	for ; d.Link != nil; d = d.Link.In {
		path = append(path, d.Link)
	}
	slices.Reverse(path)
	return path
}

// IsInline reports whether d lies in the text of the document that lists it.
func (d *Document) IsInline() bool { return d.Link != nil && d.Link.URL() == "" }

// IsFixed reports whether d's parent settles its bytes, inline or by a digest.
// Any other nested manifest is whatever its own host serves at the moment.
func (d *Document) IsFixed() bool { return d.IsInline() || d.Link != nil && d.Link.Digest() != "" }

// All yields every entry in document order, a nested manifest's after its link.
func (d *Document) All() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) { d.each(yield) }
}

// AllEntries returns what [Document.All] yields, without their places in the tree.
func (d *Document) AllEntries() []*catalog.Entry {
	var entries []*catalog.Entry
	for e := range d.All() {
		entries = append(entries, e.Entry)
	}
	return entries
}

func (d *Document) each(yield func(*Entry) bool) bool {
	for _, e := range d.Listed {
		if !yield(e) {
			return false
		}
		if e.Nested != nil && !e.Nested.each(yield) {
			return false
		}
	}
	return true
}

// Documents yields d and each document in it, every one after its parent.
func (d *Document) Documents() iter.Seq[*Document] {
	return func(yield func(*Document) bool) {
		if !yield(d) {
			return
		}
		for e := range d.All() {
			if e.Nested != nil && !yield(e.Nested) {
				return
			}
		}
	}
}
