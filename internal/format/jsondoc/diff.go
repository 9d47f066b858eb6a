package jsondoc

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A Change is one value that differs between two documents. Old or New is
// absent where the value was added or removed.
type Change struct {
	Pointer  string
	Old, New Value
	// More is set, and nothing else, in the Change that ends a list cut short.
	More int
}

// Diff lists what differs, member by member and element by element. Past
// [limit.DiffChanges] it only counts, and it cuts a very long pointer short.
func Diff(old, edited Value) []Change {
	var d differ
	d.compare("", old, edited)
	if d.more > 0 {
		return append(d.changes, Change{More: d.more})
	}
	return d.changes
}

type differ struct {
	changes []Change
	more    int
}

func (d *differ) full() bool { return len(d.changes) == limit.DiffChanges.Max }

// below compares one member or element of the values at pointer.
func (d *differ) below(pointer, name string, old, edited Value) {
	const maxName, maxPointer = 300, 1000
	if old != edited && !d.full() {
		pointer = text.Shorten(pointer+"/"+EscapePointer(text.Shorten(name, maxName)), maxPointer)
	}
	d.compare(pointer, old, edited)
}

func (d *differ) compare(pointer string, old, edited Value) {
	switch {
	case old == edited:
	case old.IsObject() && edited.IsObject():
		added := maps.Collect(edited.Members())
		for name, v := range old.Members() {
			d.below(pointer, name, v, added[name])
			delete(added, name)
		}
		for name := range edited.Members() {
			d.below(pointer, name, "", added[name])
		}
	case old.IsArray() && edited.IsArray():
		a, b := slices.Collect(old.Elements()), slices.Collect(edited.Elements())
		// Without a shared tail, one insertion does not shift all that follows.
		for len(a) != len(b) && min(len(a), len(b)) > 0 && Equal(a[len(a)-1], b[len(b)-1]) {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		n := max(len(a), len(b))
		a, b = append(a, make([]Value, n-len(a))...), append(b, make([]Value, n-len(b))...)
		for i := range n {
			d.below(pointer, strconv.Itoa(i), a[i], b[i])
		}
	case Equal(old, edited):
	case d.full():
		d.more++
	default:
		d.changes = append(d.changes, Change{Pointer: pointer, Old: old.Compact(), New: edited.Compact()})
	}
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// EscapePointer writes a member name as a token of a JSON pointer.
func EscapePointer(name string) string { return pointerEscaper.Replace(name) }

// Excerpts returns both values, cut to about n characters around the place
// where they first differ.
func (c Change) Excerpts(n int) (old, edited string) {
	old, edited = string(c.Old), string(c.New)
	same := 0
	for same < min(len(old), len(edited)) && old[same] == edited[same] {
		same++
	}
	if start := same - n/4; start > 0 && max(len(old), len(edited)) > n {
		for start > 0 && !utf8.RuneStart(old[start]) {
			start--
		}
		old, edited = "…"+old[start:], "…"+edited[start:]
	}
	return text.Shorten(old, n), text.Shorten(edited, n)
}

// String describes c on one line, with long values cut short.
func (c Change) String() string {
	old, edited := c.Excerpts(300)
	switch {
	case c.More > 0:
		return "and " + text.Count(c.More, "more change", "more changes")
	case c.Old == "":
		return fmt.Sprintf("%s: added %s", c.Pointer, edited)
	case c.New == "":
		return fmt.Sprintf("%s: removed %s", c.Pointer, old)
	}
	return fmt.Sprintf("%s: %s -> %s", c.Pointer, old, edited)
}
