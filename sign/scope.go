package sign

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A scope is a manifest with the inline manifests in it that a party may edit.
type scope struct {
	*catalog.Manifest
	pointer string // "" for the file's root
	nested  map[*catalog.Entry]*scope
	// shell is the root with its entries left out, which makes it quick to edit.
	shell jsondoc.Value
}

// openScope returns what the owner of domain, which may be "", can edit in m.
// Its error lists every malformed entry.
func openScope(m *catalog.Manifest, domain string) (*scope, error) {
	o := opener{domain: domain}
	s := o.open(m, "", 0)
	return s, errors.Join(o.errs...)
}

type opener struct {
	domain string
	// count and entries are budgets for the whole tree.
	count, entries int
	errs           []error
}

func (o *opener) open(m *catalog.Manifest, pointer string, depth int) *scope {
	s := &scope{Manifest: m, pointer: pointer, nested: map[*catalog.Entry]*scope{}, shell: jsondoc.Of(m).Set("entries", "[]")}
	if o.entries += len(m.Entries()); o.entries > limit.Entries.Max {
		o.errs = append(o.errs, fmt.Errorf("%s/entries: with the manifests around it, %w", pointer, limit.Entries.Exceeded()))
	}
	for _, e := range m.Entries() {
		if o.entries > limit.Entries.Max {
			break
		}
		if e.Err() != nil {
			o.errs = append(o.errs, e.Err())
			continue
		}
		if !e.IsNested() || e.Data() == "" || (o.domain == "" || e.Publisher() != o.domain) && isSealed(e) {
			continue
		}
		inner, err := e.Inline()
		switch o.count++; {
		case err != nil:
			o.errs = append(o.errs, err)
		case depth == limit.NestingDepth.Max:
			o.errs = append(o.errs, fmt.Errorf("%s: %w", e.Pointer(), limit.NestingDepth.Exceeded()))
		case o.count > limit.Nested.Max:
			o.errs = append(o.errs, fmt.Errorf("%s: %w", e.Pointer(), limit.Nested.Exceeded()))
			return s
		default:
			s.nested[e] = o.open(inner, e.Pointer()+"/data", depth+1)
		}
	}
	return s
}

// isSealed reports whether a change to an entry's data would break a digest or a signature.
func isSealed(e *catalog.Entry) bool {
	return e.Digest() != "" || slices.ContainsFunc(claims.OfEntry(e), isSigned)
}

func isSigned(t claims.TrustManifest) bool { return t.Signature != nil }

// all yields every entry in scope, in the order of the file.
func (s *scope) all() iter.Seq[*catalog.Entry] {
	return func(yield func(*catalog.Entry) bool) {
		for _, e := range s.Entries() {
			if !yield(e) {
				return
			}
			if inner := s.nested[e]; inner != nil {
				for e := range inner.all() {
					if !yield(e) {
						return
					}
				}
			}
		}
	}
}

// An editor changes one manifest at a time.
type editor interface {
	// editEntries replaces values, which hold the JSON of entries.
	editEntries(ctx context.Context, entries []*catalog.Entry, values []jsondoc.Value) error
	// editShell returns the scope's shell, edited.
	editShell(s *scope, entries entryList) (jsondoc.Value, error)
}

// An entryList is the "entries" of a manifest after editing.
type entryList struct {
	values  []jsondoc.Value
	changed bool
}

// rewrite edits the nested manifests, then the entries, then the root: each
// signature covers what came before it.
func (s *scope) rewrite(ctx context.Context, ed editor) (jsondoc.Value, error) {
	entries := s.Entries()
	values := make([]jsondoc.Value, len(entries))
	for i, e := range entries {
		values[i] = jsondoc.Of(e)
		if inner := s.nested[e]; inner != nil {
			data, err := inner.rewrite(ctx, ed)
			if err != nil {
				return "", err
			}
			values[i] = values[i].Set("data", data)
		}
	}
	if err := ed.editEntries(ctx, entries, values); err != nil {
		return "", err
	}
	same := func(e *catalog.Entry, v jsondoc.Value) bool { return e.JSON() == string(v) }
	list := entryList{values: values, changed: !slices.EqualFunc(entries, values, same)}
	shell, err := ed.editShell(s, list)
	switch {
	case err != nil:
		return "", err
	case shell == s.shell && !list.changed:
		return jsondoc.Of(s), nil
	}
	var root strings.Builder
	writeRoot(&root, shell, values)
	return jsondoc.Value(root.String()), nil
}

// A buffer is a [strings.Builder] or a [bytes.Buffer], whose writes cannot fail.
type buffer interface {
	Grow(n int)
	WriteString(s string) (int, error)
}

// writeRoot writes a shell with entries put back, and copies each only once.
func writeRoot(b buffer, shell jsondoc.Value, entries []jsondoc.Value) {
	const mark = "\x00" // JSON text never holds one
	before, after, _ := strings.Cut(string(shell.Set("entries", "["+mark+"]")), mark)
	size := len(shell) + len(entries)
	for _, v := range entries {
		size += len(v)
	}
	b.Grow(size)
	_, _ = b.WriteString(before)
	for i, v := range entries {
		if i > 0 {
			_, _ = b.WriteString(",")
		}
		_, _ = b.WriteString(string(v))
	}
	_, _ = b.WriteString(after)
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
