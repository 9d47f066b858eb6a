package toollist

import (
	"slices"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A held list is the first that a relay saw of a server. It is written like any
// list, with one difference: a member that is absent has not been seen yet,
// while "" and [] say that the server had nothing of that kind.

// InstructionsMember is the name of the instructions, in a list and in a result.
const InstructionsMember = "instructions"

var members = []string{InstructionsMember, Tool.Member(), Prompt.Member()}

// Unseen returns the members that a held list lacks. It must be one that [Parse] reads, or nil.
func Unseen(held []byte) []string {
	root := jsondoc.Value(held)
	return slices.DeleteFunc(slices.Clone(members), func(name string) bool { return root.Get(name) != jsondoc.Absent })
}

// Hold returns a held list with each member of seen that it lacks. What it holds never changes.
func Hold(held []byte, seen jsondoc.Value) ([]byte, error) {
	if held != nil {
		if _, err := Parse(held); err != nil {
			return nil, err
		}
	}
	root := jsondoc.Value(held)
	for _, name := range Unseen(held) {
		root = root.Set(name, seen.Get(name))
	}
	if _, err := Parse([]byte(root)); err != nil {
		return nil, err
	}
	return []byte(root), nil
}

// Holdable returns an array of the elements that a list can hold: the first
// readable definition of each name.
func Holdable(elements []jsondoc.Value) jsondoc.Value {
	var definitions []Definition
	isTaken := map[string]bool{}
	for _, element := range elements {
		d, err := NewDefinition(element)
		if err == nil && !isTaken[d.Name] {
			isTaken[d.Name] = true
			definitions = append(definitions, d)
		}
	}
	return array(definitions)
}
