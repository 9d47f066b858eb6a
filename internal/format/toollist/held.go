package toollist

import (
	"slices"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A held list is the first that a relay saw of a server. It is written like any
// list, with two differences. A member that is absent has not been seen yet,
// while "" and [] say that the server had nothing of that kind. And "clients"
// holds each [Client] that the server has listed its tools to.

// InstructionsMember is the name of the instructions, in a list and in a result.
const InstructionsMember = "instructions"

const clientsMember = "clients"

var members = []string{InstructionsMember, Tool.Member(), Prompt.Member()}

// Unseen returns the members that a held list lacks. It must be one that [Parse] reads, or nil.
func Unseen(held []byte) []string {
	root := jsondoc.Value(held)
	return slices.DeleteFunc(slices.Clone(members), func(name string) bool { return root.Get(name) != jsondoc.Absent })
}

// Hold returns a held list with each member of seen that it lacks, and with the tools
// that [List.Grows] allows. What it holds never changes.
func Hold(held []byte, seen jsondoc.Value) ([]byte, error) {
	list, err := parseHeld(held)
	if err != nil {
		return nil, err
	}
	root := jsondoc.Value(held)
	for _, name := range Unseen(held) {
		root = root.Set(name, seen.Get(name))
		if name == Tool.Member() {
			root = root.Set(clientsMember, seen.Get(clientsMember))
		}
	}
	g := list.growth(seen)
	if len(g.views) > 0 {
		variants := root.Get(variantsMember).Set(Tool.Member(), array(slices.Concat(list.others().Tools, g.views)))
		root = root.Set(variantsMember, variants)
	}
	if g.client != jsondoc.Absent {
		root = root.Set(Tool.Member(), array(slices.Concat(list.Tools, g.tools)))
		root = root.Set(clientsMember, jsondoc.Array(append(slices.Collect(list.clients.Elements()), g.client)...))
	}
	return checked(root)
}

func parseHeld(held []byte) (*List, error) {
	if held == nil {
		return new(List), nil
	}
	return Parse(held)
}

// checked returns root as a file, if [Parse] reads it.
func checked(root jsondoc.Value) ([]byte, error) {
	if _, err := Parse([]byte(root)); err != nil {
		return nil, err
	}
	return []byte(root), nil
}

// Holdable returns an array of the elements that a list can hold: the first
// readable definition of each name.
func Holdable(elements []jsondoc.Value) jsondoc.Value { return array(firstOfEachName(elements)) }

func firstOfEachName(elements []jsondoc.Value) []Definition {
	var definitions []Definition
	isTaken := map[string]bool{}
	for _, element := range elements {
		d, err := NewDefinition(element)
		if err == nil && !isTaken[d.Name] {
			isTaken[d.Name] = true
			definitions = append(definitions, d)
		}
	}
	return definitions
}

// A Client names those of a client's capabilities for which a server may list further tools.
type Client []string

const appsClient = "apps"

// NewClient reads a client's capabilities.
func NewClient(capabilities jsondoc.Value) Client {
	var c Client
	for name, isDeclared := range map[string]bool{
		"roots":             isSet(capabilities.Get("roots")),
		"sampling":          isSet(capabilities.Get("sampling")),
		"sampling.tasks":    isSet(capabilities.Get("tasks", "requests", "sampling")),
		"elicitation":       isSet(capabilities.Get("elicitation")),
		"elicitation.url":   isSet(capabilities.Get("elicitation", "url")),
		"elicitation.tasks": isSet(capabilities.Get("tasks", "requests", "elicitation")),
		appsClient:          isSet(capabilities.Get("extensions", AppsExtension)),
	} {
		if isDeclared {
			c = append(c, name)
		}
	}
	slices.Sort(c)
	return c
}

// Initialized returns c once its handshake is over, which is when some servers add tools.
func (c Client) Initialized() Client { return append(slices.Clip(c), "initialized") }

// Saw returns seen with the note that its tools are all that the server lists to c.
func (c Client) Saw(seen jsondoc.Value) jsondoc.Value {
	names := make([]jsondoc.Value, len(c))
	for i, name := range c {
		names[i] = jsondoc.String(name)
	}
	return seen.Set(clientsMember, jsondoc.Array(jsondoc.Array(names...)))
}

// Awaits reports whether a held list has seen no client that can do all that c can.
// A list that names no clients awaits none.
func (l *List) Awaits(c Client) bool {
	for earlier := range l.clients.Elements() {
		names := earlier.Texts()
		if !slices.ContainsFunc(c, func(name string) bool { return !slices.Contains(names, name) }) {
			return false
		}
	}
	return l.clients.Len() > 0
}

// Grows reports whether [Hold] would add to the tools of a held list. It does in two cases:
//
//   - A tool gains, once, the variant that differs only in having or lacking a view.
//   - The first list of a client that l awaits adds its further tools, unless it changes a
//     held one. If MCP Apps is all that is new about the client, it adds only tools with a view.
func (l *List) Grows(seen jsondoc.Value) bool {
	g := l.growth(seen)
	return len(g.views) > 0 || g.client != jsondoc.Absent
}

// A growth is what a held list gains. It has tools only if it has a client.
type growth struct {
	views, tools []Definition
	client       jsondoc.Value
}

func (l *List) growth(seen jsondoc.Value) growth {
	var g growth
	hasChanged := false
	for _, d := range firstOfEachName(slices.Collect(seen.Get(Tool.Member()).Elements())) {
		held := l.Counterpart(Tool, d)
		switch {
		case held.Equal(d):
		case held.Name == "":
			g.tools = append(g.tools, d)
		case held.hasView() != d.hasView() && held.withoutView() == d.withoutView() && !l.others().has(Tool, d.Name):
			g.views = append(g.views, d)
		default:
			hasChanged = true
		}
	}
	for client := range seen.Get(clientsMember).Elements() {
		if hasChanged || !l.Awaits(client.Texts()) {
			break
		}
		g.client = client
		if !l.Awaits(slices.DeleteFunc(client.Texts(), func(name string) bool { return name == appsClient })) {
			g.tools = slices.DeleteFunc(g.tools, func(d Definition) bool { return !d.hasView() })
		}
	}
	return g
}
