package toollist

import (
	"maps"
	"slices"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A Sighting is what one list, page or greeting showed, judged by a server's pins.
type Sighting struct {
	// Member is "tools", "prompts" or "instructions".
	Member string
	// Definitions are those that a pin held back. A name that the policy denies is not among them.
	Definitions []Definition
	// Instructions are those that a pin held back, or "".
	Instructions string
	// Passed names the definitions that the pins approve.
	Passed []string
	// Whole says that the server lists nothing else under Member.
	Whole bool
}

// Waiting returns the list of what is held back after a sighting, or nil if nothing is.
// It leaves out whatever [Parse] would refuse, by itself or for the list's size.
func Waiting(waiting []byte, s Sighting) []byte {
	if waiting == nil && len(s.Definitions) == 0 && s.Instructions == "" {
		return nil
	}
	before, err := Parse(waiting)
	if err != nil {
		before = new(List)
	}
	instructions := before.Instructions
	if s.Member == InstructionsMember {
		instructions = s.Instructions
	}
	root := jsondoc.Absent.SetText(InstructionsMember, instructions)
	const punctuation = len(`{"tools":[],"prompts":[]},`)
	room := int(limit.ToolList.Max) - punctuation
	if len(root) > room {
		root = jsondoc.Absent
	}
	room -= len(root)
	for _, kind := range Kinds {
		var fitting []jsondoc.Value
		for _, d := range s.apply(kind, before.Of(kind)) {
			if len(d.canonical) < room && len(fitting) < limit.Definitions.Max && isReadable(d) {
				fitting = append(fitting, d.canonical)
				room -= len(d.canonical) + len(",")
			}
		}
		if len(fitting) > 0 {
			root = root.Set(kind.Member(), jsondoc.Array(fitting...))
		}
	}
	if root.IsEmpty() {
		return nil
	}
	return []byte(root)
}

// apply returns the definitions of a kind that wait after s, sorted by name.
func (s Sighting) apply(kind Kind, before []Definition) []Definition {
	if s.Member != kind.Member() {
		return before
	}
	byName := map[string]Definition{}
	if !s.Whole {
		for _, d := range before {
			byName[d.Name] = d
		}
	}
	for _, name := range s.Passed {
		delete(byName, name)
	}
	for _, d := range s.Definitions {
		byName[d.Name] = d
	}
	return slices.SortedFunc(maps.Values(byName), compareNames)
}

// isReadable reports whether a file can hold d. A message may also hold half a surrogate pair, or be deeper.
func isReadable(d Definition) bool {
	_, err := jsondoc.ParseUTF8([]byte(`{"tools":[` + d.canonical + `]}`))
	return err == nil
}

// Approve returns a held list with the definitions and instructions that wait. Each takes the
// place of the old one, but not of the text for the other kind of client. held and waiting may be nil.
func Approve(held, waiting []byte) ([]byte, error) {
	if waiting == nil {
		return held, nil
	}
	approved, err := Parse(waiting)
	if err != nil {
		return nil, err
	}
	old, err := parseHeld(held)
	if err != nil {
		return nil, err
	}
	root, variants := jsondoc.Value(held), jsondoc.Value(held).Get(variantsMember)
	if approved.Instructions != "" {
		root = root.SetText(InstructionsMember, approved.Instructions)
		variants = variants.Without(InstructionsMember)
	}
	for _, kind := range Kinds {
		if len(approved.Of(kind)) == 0 {
			continue
		}
		all, others := slices.Clone(old.Of(kind)), slices.Clone(old.others().Of(kind))
		for _, d := range approved.Of(kind) {
			isNamesake := func(other Definition) bool { return other.Name == d.Name }
			first, isHeld := old.Find(kind, d.Name)
			if isHeld && first.hasView() != d.hasView() {
				others = append(slices.DeleteFunc(others, isNamesake), d)
				continue
			}
			all = append(slices.DeleteFunc(all, isNamesake), d)
			// A variant that only adds or drops a view repeats the old text, and so ends with it.
			others = slices.DeleteFunc(others, func(v Definition) bool {
				return isNamesake(v) && (v.hasView() == d.hasView() || v.withoutView() == first.withoutView())
			})
		}
		root = root.Set(kind.Member(), array(all))
		variants = variants.Set(kind.Member(), array(others).OrAbsent())
	}
	return checked(root.Set(variantsMember, variants.OrAbsent()))
}
