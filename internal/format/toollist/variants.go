package toollist

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// A server may describe itself in one way to clients with MCP Apps, and in another
// to the rest. A list holds the second text of whatever differs under "variants",
// and approves both for any client.

const variantsMember = "variants"

// AppsExtension is the extension that a client with MCP Apps declares.
const AppsExtension = "io.modelcontextprotocol/ui"

// others returns the list of variants, which may be empty.
func (l *List) others() *List { return cmp.Or(l.variants, new(List)) }

func (l *List) readVariants(root jsondoc.Value) (err error) {
	if l.variants, err = readMembers(root.Get(variantsMember)); err != nil {
		return fmt.Errorf("%s: %w", variantsMember, err)
	}
	for _, kind := range Kinds {
		for _, d := range l.variants.Of(kind) {
			if !l.has(kind, d.Name) {
				return fmt.Errorf("%s has a variant, but is not among the %s", Label(kind, d.Name), kind.Member())
			}
		}
	}
	return nil
}

func (l *List) variantsJSON() jsondoc.Value {
	root := jsondoc.Absent.SetText(InstructionsMember, l.others().Instructions)
	for _, kind := range Kinds {
		sorted := slices.SortedFunc(slices.Values(l.others().Of(kind)), compareNames)
		root = root.Set(kind.Member(), array(sorted).OrAbsent())
	}
	return root.OrAbsent()
}

// Merge returns a list that approves all that l and other do. Neither may have variants.
func (l *List) Merge(other *List) (*List, error) {
	root := jsondoc.Absent.SetText(InstructionsMember, l.Instructions)
	variants := jsondoc.Absent
	if other.Instructions != l.Instructions {
		variants = variants.SetText(InstructionsMember, other.Instructions)
	}
	for _, kind := range Kinds {
		all := slices.Clone(l.Of(kind))
		var differing []Definition
		for _, d := range other.Of(kind) {
			if first, found := l.Find(kind, d.Name); !found {
				all = append(all, d)
			} else if !first.Equal(d) {
				differing = append(differing, d)
			}
		}
		root = root.Set(kind.Member(), array(all))
		variants = variants.Set(kind.Member(), array(differing))
	}
	return Parse([]byte(root.Set(variantsMember, variants)))
}

// Counterpart returns the definition of l with which to compare d: the variant that is
// equal to d, or else the one for the same clients. It is zero if l lacks the name.
func (l *List) Counterpart(kind Kind, d Definition) Definition {
	first, _ := l.Find(kind, d.Name)
	variant, found := l.others().Find(kind, d.Name)
	if found && (variant.Equal(d) || variant.hasView() == d.hasView() && first.hasView() != d.hasView()) {
		return variant
	}
	return first
}

// Params returns the arguments that a call of a tool repeats in headers, in either variant.
func (l *List) Params(name string) []wire.Param {
	first, _ := l.Find(Tool, name)
	variant, _ := l.others().Find(Tool, name)
	return slices.Concat(first.Params, variant.Params)
}

// HasInstructions reports whether l approves a server's instructions.
func (l *List) HasInstructions(instructions string) bool {
	return instructions == l.Instructions || instructions == l.others().Instructions
}

// diffVariants lists how the variants of a later list differ from what is approved.
func diffVariants(approved, later *List) []Change {
	// Each variant is compared as the only member of a list.
	var changes []Change
	compare := func(old, edited *List) {
		more := Diff(old, edited)
		if len(more) > 0 {
			more[0].Text = "variant of " + more[0].Text // its heading
		}
		changes = append(changes, more...)
	}
	if instructions := later.others().Instructions; instructions != "" && !approved.HasInstructions(instructions) {
		old := cmp.Or(approved.others().Instructions, approved.Instructions)
		compare(&List{Instructions: old}, &List{Instructions: instructions})
	}
	for _, kind := range Kinds {
		for _, d := range later.others().Of(kind) {
			compare(only(kind, approved.Counterpart(kind, d)), only(kind, d))
		}
		for _, d := range approved.others().Of(kind) {
			if later.has(kind, d.Name) && !later.others().has(kind, d.Name) {
				compare(only(kind, d), nil)
			}
		}
	}
	return changes
}

func only(kind Kind, d Definition) *List {
	l := &List{byName: map[key]Definition{}}
	if d.Name != "" {
		l.put(kind, d)
	}
	return l
}

// withoutView returns a canonical definition less the members that tie it to a view of MCP Apps.
func (d Definition) withoutView() jsondoc.Value {
	meta := d.canonical.Get("_meta")
	if !meta.IsObject() {
		return d.canonical
	}
	meta = meta.Set("ui", meta.Get("ui").Without("resourceUri", "visibility").OrAbsent())
	return d.canonical.Set("_meta", meta.Without("ui/resourceUri").OrAbsent())
}

func (d Definition) hasView() bool {
	meta := d.canonical.Get("_meta")
	return meta.Get("ui", "resourceUri")+meta.Get("ui", "visibility")+meta.Get("ui/resourceUri") != jsondoc.Absent
}
