package jsondoc

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/internal/text"
)

// A Change is one value that differs between two documents. Old or New is
// absent where the value was added or removed.
type Change struct {
	Pointer  string
	Old, New Value
}

// Diff lists what differs, member by member and element by element.
func Diff(old, edited Value) []Change { return diff(nil, "", old, edited) }

func diff(changes []Change, pointer string, old, edited Value) []Change {
	switch {
	case old == edited:
	case old.IsObject() && edited.IsObject():
		added := map[string]Value{}
		for name, v := range edited.Members() {
			added[name] = v
		}
		for name, v := range old.Members() {
			changes = diff(changes, pointer+"/"+EscapePointer(name), v, added[name])
			delete(added, name)
		}
		for name := range edited.Members() {
			changes = diff(changes, pointer+"/"+EscapePointer(name), "", added[name])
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
			changes = diff(changes, pointer+"/"+strconv.Itoa(i), a[i], b[i])
		}
	case !Equal(old, edited):
		changes = append(changes, Change{pointer, old.Compact(), edited.Compact()})
	}
	return changes
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// EscapePointer writes a member name as a token of a JSON pointer.
func EscapePointer(name string) string { return pointerEscaper.Replace(name) }

// String describes c on one line, with long values cut short.
func (c Change) String() string {
	old, edited := text.Shorten(string(c.Old), 300), text.Shorten(string(c.New), 300)
	switch {
	case c.Old == "":
		return fmt.Sprintf("%s: added %s", c.Pointer, edited)
	case c.New == "":
		return fmt.Sprintf("%s: removed %s", c.Pointer, old)
	}
	return fmt.Sprintf("%s: %s -> %s", c.Pointer, old, edited)
}
