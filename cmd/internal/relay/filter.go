package relay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// A Filter says which tools and prompts a client may see and use.
type Filter struct {
	// Pins are approved lists, each of which must hold a definition. With none,
	// any definition passes.
	Pins []*toollist.List
	// DeniedBy, if set, applies the policy's `tools` to a name. It names the rules that deny it, or returns "".
	DeniedBy func(name string) string
	// Hold is set if the server's pin is the first list that a relay saw. Pins has
	// that list once it is whole.
	Hold *Hold
}

func (f *Filter) pins() []*toollist.List {
	if f.Hold != nil {
		return []*toollist.List{f.Hold.List}
	}
	return f.Pins
}

func (f *Filter) isPinned() bool { return f != nil && len(f.pins()) > 0 }

func (f *Filter) pinsPrompts() bool { return f.isPinned() && len(f.pins()[0].Prompts) > 0 }

// checkPolicy refuses a name that the policy denies.
func (f *Filter) checkPolicy(kind toollist.Kind, name string) *Refusal {
	rules := f.deniedBy(name)
	if rules == "" {
		return nil
	}
	message := toollist.Label(kind, name) + " is denied by the policy, in " + rules
	return &Refusal{Reason: ReasonToolDenied, Message: message}
}

func (f *Filter) deniedBy(name string) string {
	if f.DeniedBy == nil {
		return ""
	}
	// A server might cut or trim the name before it looks it up.
	trimmed, _, _ := strings.Cut(name, "\x00")
	return cmp.Or(f.DeniedBy(name), f.DeniedBy(strings.TrimSpace(trimmed)))
}

// checkName refuses a name that no definition could make acceptable.
func (f *Filter) checkName(kind toollist.Kind, name string) *Refusal {
	if refusal := f.checkPolicy(kind, name); refusal != nil {
		return refusal
	}
	for _, pin := range f.pins() {
		if _, approved := pin.Find(kind, name); !approved {
			return &Refusal{
				Reason:  ReasonToolUnapproved,
				Message: toollist.Label(kind, name) + " is not in the approved tool list; " + f.approveHint(),
			}
		}
	}
	return nil
}

// approveHint says how to accept a definition that the pins lack.
func (f *Filter) approveHint() string {
	if f.Hold != nil {
		return f.Hold.Hint
	}
	return "the publisher can sign a new list, or you can review one that you pinned with ardsign pin --tools"
}

// unapproved returns the notice that something was kept from a client by the pins.
// Nobody asked for a held list, so its notices say how to accept the change.
func (f *Filter) unapproved(message string, diff []string) Notice {
	if f.Hold != nil {
		message += "; " + f.Hold.Hint
	}
	return Notice{Message: message, Diff: diff}
}

func (f *Filter) toolChanged(kind toollist.Kind, name string) *Refusal {
	return &Refusal{
		Reason:  ReasonToolChanged,
		Message: toollist.Label(kind, name) + " has changed since it was approved; " + f.approveHint(),
	}
}

// A listing is the judgement of a list, or of one page of it.
type listing struct {
	// kept are the definitions that a client may see.
	kept []jsondoc.Value
	// unchanged says, for each approved name that is listed, whether every
	// definition under that name is the approved one.
	unchanged map[string]bool
	hidden    []Notice
}

func (f *Filter) judge(kind toollist.Kind, elements []jsondoc.Value) listing {
	l := listing{unchanged: map[string]bool{}}
	for _, element := range elements {
		name := element.Get("name").Text()
		if refusal := f.checkName(kind, name); refusal != nil {
			l.hidden = append(l.hidden, f.hiddenByName(kind, element, refusal))
			continue
		}
		diff := f.diff(kind, element)
		if len(diff) > 0 {
			message := "hid " + toollist.Label(kind, name) + ", which has changed since it was approved"
			l.hidden = append(l.hidden, f.unapproved(message, diff))
		}
		// A call gives only a name, so one changed definition spoils its namesakes.
		soFar, repeated := l.unchanged[name]
		l.unchanged[strings.Clone(name)] = len(diff) == 0 && (soFar || !repeated)
	}
	l.kept = slices.DeleteFunc(slices.Clone(elements), func(element jsondoc.Value) bool {
		return !l.unchanged[element.Get("name").Text()]
	})
	return l
}

// diff returns how a definition differs from the first pin that does not hold it.
func (f *Filter) diff(kind toollist.Kind, element jsondoc.Value) []string {
	d, err := toollist.NewDefinition(element)
	if err != nil {
		return []string{"it cannot be read: " + err.Error()}
	}
	for _, pin := range f.pins() {
		approved, _ := pin.Find(kind, d.Name)
		if !approved.Equal(d) {
			return toollist.DiffDefinition(approved, d)
		}
	}
	return nil
}

func (f *Filter) hiddenByName(kind toollist.Kind, element jsondoc.Value, refusal *Refusal) Notice {
	label := toollist.Label(kind, element.Get("name").Text())
	if refusal.Reason == ReasonToolDenied {
		return Notice{Message: "hid " + label + ", which the policy denies, in " + f.deniedBy(element.Get("name").Text())}
	}
	n := f.unapproved("hid "+label+", which is not in the approved tool list", nil)
	if d, err := toollist.NewDefinition(element); err == nil {
		n.Diff = toollist.DiffDefinition(toollist.Definition{}, d)
	}
	return n
}

// checkInstructions returns a notice if instructions must be dropped.
func (f *Filter) checkInstructions(instructions jsondoc.Value) *Notice {
	if instructions == "null" || instructions == `""` {
		return nil
	}
	for _, pin := range f.pins() {
		if !instructions.IsString() || instructions.Text() != pin.Instructions {
			diff := toollist.DiffInstructions(pin.Instructions, instructions.Text())
			n := f.unapproved("dropped the server's instructions, which are not the approved ones", diff)
			return &n
		}
	}
	return nil
}

// A target is the tool or prompt that a request uses.
type target struct {
	kind toollist.Kind // "" if the request uses neither
	name string
}

// targetOf refuses a message in which a server might read another target.
func targetOf(m wire.Message) (target, error) {
	if err := wire.CheckName(m.Method, wire.CallTool, wire.GetPrompt, wire.Complete); err != nil {
		return target{}, fmt.Errorf("the method %w", err)
	}
	switch m.Method {
	case wire.CallTool:
		return target{toollist.Tool, m.Name()}, wire.CheckMembers(m.Params, "name")
	case wire.GetPrompt:
		return target{toollist.Prompt, m.Name()}, wire.CheckMembers(m.Params, "name")
	case wire.Complete:
		return completionTarget(m.Params)
	}
	return target{}, nil
}

func completionTarget(params jsondoc.Value) (target, error) {
	if err := wire.CheckMembers(params, "ref"); err != nil {
		return target{}, err
	}
	ref := params.Get("ref")
	if err := wire.CheckMembers(ref, "type", "name"); err != nil {
		return target{}, err
	}
	// Whatever is not plainly a resource could be taken for a prompt.
	if ref.Get("type").Text() == "ref/resource" && ref.Get("name") == jsondoc.Absent {
		return target{}, nil
	}
	return target{toollist.Prompt, ref.Get("name").Text()}, nil
}
