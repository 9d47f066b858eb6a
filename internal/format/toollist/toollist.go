// Package toollist reads, fetches and compares tool lists: all that an MCP
// server tells a model about itself before it is called.
//
//	{"instructions": "…", "tools": [{"name": …}], "prompts": [{"name": …}]}
//
// Each definition is kept as the server sent it. Two are the same if they hold
// the same members, unknown ones included, in any order and spelling. Numbers
// are compared exactly, and the order of a schema's `required` means nothing.
package toollist

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// AttestationType is the type under which a publisher signs a tool list.
const AttestationType = claims.ToolListType

// A Kind is one sort of definition.
type Kind string

// The kinds.
const (
	Tool   Kind = "tool"
	Prompt Kind = "prompt"
)

// Kinds lists every kind.
var Kinds = []Kind{Tool, Prompt}

// Member returns the name of the array that holds this kind, in a list and in a result.
func (k Kind) Member() string { return string(k) + "s" }

// ListMethod returns the request that lists this kind.
func (k Kind) ListMethod() string { return k.Member() + "/list" }

// ChangedMethod returns the notification that the list of this kind has changed.
func (k Kind) ChangedMethod() string { return "notifications/" + k.Member() + "/list_changed" }

// A Definition is one tool or prompt.
type Definition struct {
	Name string
	// JSON is as the server sent it.
	JSON jsondoc.Value
	// Params are the arguments that a call of a tool repeats in headers.
	Params []wire.Param

	// canonical is one spelling for all definitions that are equal.
	canonical jsondoc.Value
}

// NewDefinition reads one element of a list.
func NewDefinition(v jsondoc.Value) (Definition, error) {
	name := v.Get("name").Text()
	if name == "" {
		return Definition{}, errors.New("it has no name")
	}
	if err := wire.CheckMembers(v, "name"); err != nil {
		return Definition{}, err
	}
	canonical, err := wire.Canonical(v)
	if err != nil {
		return Definition{}, err
	}
	return Definition{Name: name, JSON: v, Params: wire.Params(v), canonical: sortRequired(canonical)}, nil
}

// Equal reports whether d and other say the same.
func (d Definition) Equal(other Definition) bool { return d.canonical == other.canonical }

func compareNames(a, b Definition) int { return cmp.Compare(a.Name, b.Name) }

// A List is a tool list. The zero List approves nothing.
type List struct {
	// Instructions is "" if there are none.
	Instructions string
	// Tools and Prompts are in the server's order, and hold each name once.
	Tools, Prompts []Definition

	byName map[key]Definition
	// variants may be nil, and clients is set only in a held list.
	variants *List
	clients  jsondoc.Value
}

type key struct {
	kind Kind
	name string
}

// Parse reads a tool list from the bytes of a file.
func Parse(data []byte) (*List, error) {
	if int64(len(data)) > limit.ToolList.Max {
		return nil, limit.ToolList.Exceeded()
	}
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	list, err := read(doc.Root)
	if err != nil {
		return nil, problem.BadInput.Errorf("not a tool list: %w", err).WithHint("write one with ardsign tools URL")
	}
	return list, nil
}

func read(root jsondoc.Value) (*List, error) {
	if root.Get(InstructionsMember)+root.Get(Tool.Member())+root.Get(Prompt.Member()) == jsondoc.Absent {
		return nil, errors.New("it has no tools, prompts or instructions")
	}
	list, err := readMembers(root)
	if err != nil {
		return nil, err
	}
	list.clients = root.Get(clientsMember)
	return list, list.readVariants(root)
}

func readMembers(root jsondoc.Value) (*List, error) {
	instructions := root.Get(InstructionsMember)
	if isSet(instructions) && !instructions.IsString() {
		return nil, fmt.Errorf("instructions is %s, not a string", instructions.Kind())
	}
	list := &List{Instructions: instructions.Text(), byName: map[key]Definition{}}
	for _, kind := range Kinds {
		array := root.Get(kind.Member())
		if isSet(array) && !array.IsArray() {
			return nil, fmt.Errorf("%s is %s, not an array", kind.Member(), array.Kind())
		}
		for element := range array.Elements() {
			if err := list.add(kind, element); err != nil {
				return nil, err
			}
		}
	}
	return list, nil
}

func isSet(v jsondoc.Value) bool { return v != jsondoc.Absent && v != "null" }

func (l *List) add(kind Kind, element jsondoc.Value) error {
	count := len(l.Of(kind))
	if count == limit.Definitions.Max {
		return limit.Definitions.Exceeded()
	}
	d, err := NewDefinition(element)
	if err != nil {
		return fmt.Errorf("%s %d: %w", kind, count+1, err)
	}
	earlier, repeated := l.Find(kind, d.Name)
	if repeated && earlier.Equal(d) {
		return nil
	}
	if repeated {
		// A call names only the name, so it could not be held to either.
		return fmt.Errorf("two different %s are named %q", kind.Member(), text.Shorten(d.Name, 100))
	}
	l.put(kind, d)
	return nil
}

func (l *List) put(kind Kind, d Definition) {
	l.byName[key{kind, d.Name}] = d
	if kind == Tool {
		l.Tools = append(l.Tools, d)
	} else {
		l.Prompts = append(l.Prompts, d)
	}
}

// Of returns the definitions of one kind.
func (l *List) Of(kind Kind) []Definition {
	if kind == Tool {
		return l.Tools
	}
	return l.Prompts
}

// Find returns the definition that has a name.
func (l *List) Find(kind Kind, name string) (Definition, bool) {
	d, ok := l.byName[key{kind, name}]
	return d, ok
}

func (l *List) has(kind Kind, name string) bool {
	_, found := l.Find(kind, name)
	return found
}

// JSON returns the list as an indented file that is safe to show on a terminal.
func (l *List) JSON() []byte {
	root := jsondoc.Absent.SetText(InstructionsMember, l.Instructions).Set(Tool.Member(), array(l.Tools))
	root = root.Set(Prompt.Member(), array(l.Prompts).OrAbsent()).Set(variantsMember, l.variantsJSON())
	encoded := jsontext.Value(root)
	_ = encoded.Indent(jsontext.WithIndent("  ")) // it is valid JSON
	return append(text.SafeJSON(encoded), '\n')
}

func array(definitions []Definition) jsondoc.Value {
	values := make([]jsondoc.Value, len(definitions))
	for i, d := range definitions {
		values[i] = d.JSON
	}
	return jsondoc.Array(values...)
}
