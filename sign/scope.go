package sign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
)

var errSealed = errors.New("another party has pinned or signed it")

// openScope returns m with the inline manifests that the owner of domain, which
// may be "", can edit. Its error lists every malformed entry.
func openScope(m *catalog.Manifest, domain string) (*tree.Document, error) {
	walker := tree.Walker{Skip: func(link *tree.Entry) error {
		isOwn := domain != "" && link.Publisher() == domain
		if !isOwn && isSealed(link.Entry) {
			return errSealed
		}
		return nil
	}}
	top := walker.Walk(context.Background(), "", m)

	var faults []error
	count := 0
	for e := range top.All() {
		count++
		_, isUnreadable := errors.AsType[*tree.UnreadableError](e.Unopened)
		switch {
		case count > limit.Entries.Max:
			return nil, fmt.Errorf("%s/entries: with the manifests around it, %w", pointerOf(e.In), limit.Entries.Exceeded())
		case e.Err() != nil:
			faults = append(faults, e.Err())
		case isUnreadable:
			faults = append(faults, e.Unopened)
		case limit.Is(e.Unopened):
			// The entries that follow would only say the same.
			return nil, errors.Join(append(faults, fmt.Errorf("%s: %w", e.Pointer(), e.Unopened))...)
		}
	}
	return top, errors.Join(faults...)
}

// isSealed reports whether a change to an entry's data would break a digest or a signature.
func isSealed(e *catalog.Entry) bool {
	return e.Digest() != "" || slices.ContainsFunc(claims.OfEntry(e), isSigned)
}

func isSigned(t claims.TrustManifest) bool   { return t.Signature != nil }
func isUnsigned(t claims.TrustManifest) bool { return t.Signature == nil }

// pointerOf returns where an inline manifest lies in its file, or "" for the root.
func pointerOf(doc *tree.Document) string {
	if doc.Link == nil {
		return ""
	}
	return doc.Link.Pointer() + "/data"
}

// shellOf returns a manifest with its entries left out, which makes it quick to edit.
func shellOf(doc *tree.Document) jsondoc.Value { return jsondoc.Of(doc).Set("entries", "[]") }

// An editor changes one manifest at a time.
type editor interface {
	// editEntries replaces values, which hold the JSON of entries. An absent
	// value removes its entry.
	editEntries(ctx context.Context, entries []*catalog.Entry, values []jsondoc.Value) error
	// editShell returns the manifest's shell, edited.
	editShell(doc *tree.Document, shell jsondoc.Value, entries entryList) (jsondoc.Value, error)
}

// An entryList is the "entries" of a manifest after editing.
type entryList struct {
	values  []jsondoc.Value
	changed bool
}

// render edits a file's tree, and gives the result the layout that it had.
func render(ctx context.Context, top *tree.Document, ed editor) (Result, error) {
	entries, err := rewriteEntries(ctx, top, ed)
	if err != nil {
		return Result{}, err
	}

	// Laying out the entries and signing the snapshot each take one core, so they overlap.
	var finish func(jsondoc.Value) ([]byte, error)
	var layout errgroup.Group
	layout.Go(func() (err error) {
		finish, err = jsondoc.Document{Text: top.Text(), Root: jsondoc.Of(top)}.RenderList("entries", entries.values)
		return err
	})
	shell := shellOf(top)
	edited, err := ed.editShell(top, shell, entries)
	layoutErr := layout.Wait()
	switch {
	case err != nil:
		return Result{}, err
	case edited == shell && !entries.changed:
		return Result{Text: []byte(top.Text())}, nil
	case layoutErr != nil:
		return Result{}, overLimit(layoutErr)
	}

	out, err := finish(edited)
	if err != nil {
		return Result{}, overLimit(err)
	}
	if int64(len(out)) > limit.Manifest.Max {
		return Result{}, overLimit(limit.Manifest.Exceeded())
	}
	return Result{Text: out, Changed: string(out) != top.Text()}, nil
}

func overLimit(err error) error {
	return problem.BadInput.Errorf("the result would be %w", err).
		WithHint("no verifier would read it; move some entries to a nested manifest with a url of its own")
}

// rewriteEntries edits the nested manifests, and then the entries. The root
// comes last: each signature covers what came before it.
func rewriteEntries(ctx context.Context, doc *tree.Document, ed editor) (entryList, error) {
	entries := doc.Entries()
	values := make([]jsondoc.Value, len(entries))
	for i, e := range doc.Listed {
		values[i] = jsondoc.Of(e)
		if e.Nested == nil {
			continue
		}
		data, err := rewriteNested(ctx, e.Nested, ed)
		if err != nil {
			return entryList{}, err
		}
		values[i] = values[i].Set("data", data)
	}
	if err := ed.editEntries(ctx, entries, values); err != nil {
		return entryList{}, err
	}
	isSame := func(e *catalog.Entry, v jsondoc.Value) bool { return jsondoc.Of(e) == v }
	list := entryList{changed: !slices.EqualFunc(entries, values, isSame)}
	list.values = slices.DeleteFunc(values, func(v jsondoc.Value) bool { return v == jsondoc.Absent })
	return list, nil
}

// rewriteNested returns an inline manifest, edited.
func rewriteNested(ctx context.Context, doc *tree.Document, ed editor) (jsondoc.Value, error) {
	entries, err := rewriteEntries(ctx, doc, ed)
	if err != nil {
		return "", err
	}
	shell := shellOf(doc)
	edited, err := ed.editShell(doc, shell, entries)
	if err != nil {
		return "", err
	}
	if edited == shell && !entries.changed {
		return jsondoc.Of(doc), nil
	}
	return jsondoc.Value(withEntries(edited, entries.values)), nil
}

// withEntries returns a shell with entries put back. It copies each entry only once.
func withEntries(shell jsondoc.Value, entries []jsondoc.Value) []byte {
	const mark = "\x00" // JSON text never holds one
	before, after, _ := strings.Cut(string(shell.Set("entries", "["+mark+"]")), mark)
	size := len(shell) + len(entries)
	for _, v := range entries {
		size += len(v)
	}
	root := append(make([]byte, 0, size), before...)
	for i, v := range entries {
		if i > 0 {
			root = append(root, ',')
		}
		root = append(root, v...)
	}
	return append(root, after...)
}

// put sets a member, unless it has that value already in some spelling.
func put(object jsondoc.Value, name string, value jsondoc.Value) jsondoc.Value {
	if jsondoc.Equal(object.Get(name), value) {
		return object
	}
	return object.Set(name, value)
}

// putList is put for an array. One that would become empty is removed.
func putList(object jsondoc.Value, name string, elements []jsondoc.Value) jsondoc.Value {
	if slices.Equal(slices.Collect(object.Get(name).Elements()), elements) {
		return object
	}
	return object.Set(name, jsondoc.Array(elements...).OrAbsent())
}
