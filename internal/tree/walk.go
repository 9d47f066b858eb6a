package tree

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Causes in [Entry.Unopened], beside the errors of a limit and of a [Walker]'s functions.
var (
	ErrCycle      = errors.New("it lies in a cycle of nested manifests")
	ErrNotFetched = errors.New("it lies at a URL")
	// ErrDigest is for bytes that are not those which the link pins.
	ErrDigest = errors.New("it does not have the digest that its entry pins")
)

// An UnreadableError is the cause for bytes that are no manifest.
type UnreadableError struct{ Err error }

func (e *UnreadableError) Error() string { return e.Err.Error() }
func (e *UnreadableError) Unwrap() error { return e.Err }

// A Walker opens the manifests nested in one. The zero value opens those that
// are inline. It goes level by level, so that the limits cut off the same
// manifests on every run.
type Walker struct {
	// Visit, if set, is given each level of documents before any of their links is opened.
	Visit func(ctx context.Context, level []*Document)
	// Skip, if set, says why a link is not to be opened. It is called for one
	// link at a time, in order, and what it skips counts against no limit.
	Skip func(link *Entry) error
	// Fetch, if set, returns the bytes at a link's URL. It is called for
	// several links at once.
	Fetch func(ctx context.Context, link *Entry) ([]byte, error)
}

// Inline returns the tree of m and the manifests that are inline in it.
func Inline(m *catalog.Manifest) *Document { return Walker{}.Walk(context.Background(), "", m) }

// Walk returns the tree of the manifest that is called name.
func (w Walker) Walk(ctx context.Context, name string, m *catalog.Manifest) *Document {
	root := newDocument(name, m, nil)
	var spent spending
	for level := []*Document{root}; len(level) > 0; {
		if w.Visit != nil {
			w.Visit(ctx, level)
		}
		links := w.admit(level, &spent)
		level = w.open(ctx, links, &spent)
	}
	return root
}

// A spending holds the nested manifests of a tree, together, to the limits of one.
type spending struct{ documents, entries, claims int }

// admit returns the links of a level that may be opened.
func (w Walker) admit(level []*Document, spent *spending) []*Entry {
	var links []*Entry
	for _, d := range level {
		for _, e := range d.Listed {
			if !e.IsNested() {
				continue
			}
			e.Unopened = w.obstacle(e, spent)
			if e.Unopened == nil {
				spent.documents++
				links = append(links, e)
			}
		}
	}
	return links
}

func (w Walker) obstacle(link *Entry, spent *spending) error {
	if w.Skip != nil {
		if err := w.Skip(link); err != nil {
			return err
		}
	}
	switch {
	case link.Err() != nil:
		return link.Err()
	case link.URL() != "" && w.Fetch == nil:
		return ErrNotFetched
	case leadsBack(link):
		return ErrCycle
	case len(link.In.Path()) >= limit.NestingDepth.Max:
		return limit.NestingDepth.Exceeded()
	case spent.documents >= limit.Nested.Max:
		return limit.Nested.Exceeded()
	}
	return nil
}

// leadsBack reports whether a link points to a document that it lies in.
func leadsBack(link *Entry) bool {
	if link.URL() == "" {
		return false
	}
	target := origin.URL(link.URL())
	liesInTarget := func(e *Entry) bool { return origin.URL(e.In.Name) == target }
	return slices.ContainsFunc(append(link.In.Path(), link), liesInTarget)
}

// open fetches the links at once, and returns the documents that they lead to.
func (w Walker) open(ctx context.Context, links []*Entry, spent *spending) []*Document {
	fetched := make([][]byte, len(links))
	parallel.Each(len(links), parallel.Network, func(i int) {
		if links[i].URL() != "" {
			fetched[i], links[i].Unopened = w.Fetch(ctx, links[i])
		}
	})

	// Parsing takes far more memory than the bytes do. So it goes one at a
	// time, and stops once a limit is met.
	var level []*Document
	for i, link := range links {
		if link.Unopened == nil {
			link.Nested, link.Unopened = read(ctx, link, fetched[i], spent)
		}
		fetched[i] = nil
		if link.Nested != nil {
			level = append(level, link.Nested)
		}
	}
	return level
}

func read(ctx context.Context, link *Entry, fetched []byte, spent *spending) (*Document, error) {
	if err := spent.check(); err != nil {
		return nil, err
	}
	if link.URL() != "" && link.Digest() != "" && !link.Digest().Matches(fetched) {
		return nil, ErrDigest
	}
	name, m, err := parse(ctx, link, fetched)
	if err != nil {
		return nil, &UnreadableError{err}
	}
	spent.add(m)
	if err := spent.check(); err != nil {
		return nil, err
	}
	return newDocument(name, m, link), nil
}

func parse(ctx context.Context, link *Entry, fetched []byte) (name string, m *catalog.Manifest, err error) {
	if link.URL() != "" {
		m, err = Parse(ctx, fetched)
		return link.URL(), m, err
	}
	// An entry's pointer starts at the root of its file, however deep it lies.
	file, _, _ := strings.Cut(link.In.Name, "#/")
	m, err = link.Inline()
	return file + "#" + link.Pointer() + "/data", m, err
}

func (s *spending) add(m *catalog.Manifest) {
	s.entries += len(m.Entries())
	for _, e := range m.Entries() {
		for _, t := range claims.OfEntry(e) {
			s.claims += 1 + t.Attestations.Len()
		}
	}
}

func (s *spending) check() error {
	switch {
	case s.entries > limit.Entries.Max:
		return limit.Entries.Exceeded()
	case s.claims > limit.Claims.Max:
		return limit.Claims.Exceeded()
	}
	return nil
}
