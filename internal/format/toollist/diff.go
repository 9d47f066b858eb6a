package toollist

import (
	"fmt"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A Change is one difference between two lists.
type Change struct {
	// Text is one line, such as `tool "forecast": /description: "a" -> "b"`. It
	// quotes the server, so escape it for display.
	Text string
	// Removed says that the later list only lacks something. That is no drift,
	// since a list may vary with the caller's authorization.
	Removed bool
}

func (c Change) String() string { return c.Text }

// Diff lists what differs between an approved list and a later one. It is empty
// if they say the same, in whatever order. A nil list is an empty one.
func Diff(approved, later *List) []Change {
	if approved == nil {
		approved = new(List)
	}
	if later == nil {
		later = new(List)
	}
	var changes []Change
	if approved.Instructions != later.Instructions {
		line := DiffInstructions(approved.Instructions, later.Instructions)
		changes = append(changes, Change{Text: line, Removed: later.Instructions == ""})
	}
	for _, kind := range Kinds {
		for _, d := range later.Of(kind) {
			old := approved.Counterpart(kind, d)
			for _, line := range DiffDefinition(old, d) {
				changes = append(changes, Change{Text: Label(kind, d.Name) + ": " + line})
			}
		}
		for _, d := range approved.Of(kind) {
			if _, kept := later.Find(kind, d.Name); !kept {
				changes = append(changes, Change{Text: Label(kind, d.Name) + ": removed", Removed: true})
			}
		}
	}
	return append(changes, diffVariants(approved, later)...)
}

// Label names a definition in a message.
func Label(kind Kind, name string) string { return fmt.Sprintf("%s %q", kind, text.Shorten(name, 100)) }

// DiffDefinition returns a line for each member that differs. If approved is the
// zero Definition, it returns one line that shows the later one.
func DiffDefinition(approved, later Definition) []string {
	if approved.Name == "" {
		return []string{"added " + text.Shorten(string(later.canonical), 1000)}
	}
	if approved.Equal(later) {
		return nil
	}
	var lines []string
	for _, change := range jsondoc.Diff(approved.canonical, later.canonical) {
		lines = append(lines, change.String())
	}
	if len(lines) == 0 {
		return []string{"changed"} // in a way that JCS does not see
	}
	return lines
}

// DiffInstructions describes a change of a server's instructions on one line.
func DiffInstructions(approved, later string) string {
	change := jsondoc.Change{Pointer: "instructions"}
	if approved != "" {
		change.Old = jsondoc.String(approved)
	}
	if later != "" {
		change.New = jsondoc.String(later)
	}
	return change.String()
}
