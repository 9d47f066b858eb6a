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
	// Hint says how to accept what the pins hold back.
	Hint string
	// OnSighting, if set, is told what the pins make of each list, page and greeting, before
	// the client gets the answer or the refusal that follows from it.
	OnSighting func(toollist.Sighting)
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
	var rules string
	for _, reading := range readingsOf(name) {
		rules = cmp.Or(rules, f.DeniedBy(reading))
	}
	return rules
}

// readingsOf returns a name and, if that differs, what a server looks up that cuts or trims it first.
func readingsOf(name string) []string {
	cut, _, _ := strings.Cut(name, "\x00")
	return slices.Compact([]string{name, strings.TrimSpace(cut)})
}

// checkName refuses a name that no definition could make acceptable.
func (f *Filter) checkName(kind toollist.Kind, name string) *Refusal {
	if refusal := f.checkPolicy(kind, name); refusal != nil {
		return refusal
	}
	for _, pin := range f.pins() {
		if _, approved := pin.Find(kind, name); !approved {
			message := f.withHint(toollist.Label(kind, name) + " is not in the approved tool list")
			return &Refusal{Reason: ReasonToolUnapproved, Message: message}
		}
	}
	return nil
}

func (f *Filter) withHint(message string) string {
	if f.Hint == "" {
		return message
	}
	return message + "; " + f.Hint
}

func (f *Filter) toolChanged(kind toollist.Kind, name string) *Refusal {
	message := f.withHint(toollist.Label(kind, name) + " has changed since it was approved")
	return &Refusal{Reason: ReasonToolChanged, Message: message}
}

// report passes on a sighting, unless no pin has judged it.
func (f *Filter) report(s toollist.Sighting) {
	if f.OnSighting != nil && f.isPinned() && !f.awaits(s.Member) {
		f.OnSighting(s)
	}
}

// A listing is the judgement of a list, or of one page of it.
type listing struct {
	// kept are the definitions that a client may see.
	kept []jsondoc.Value
	// unchanged says, for each approved name that is listed, whether every
	// definition under that name is an approved one.
	unchanged map[string]bool
	hidden    []Notice
}

// judge compares a list, or a page of one, with the policy and the pins, and reports the sighting.
func (f *Filter) judge(kind toollist.Kind, elements []jsondoc.Value, isWhole bool) listing {
	l := listing{unchanged: map[string]bool{}}
	sighting := toollist.Sighting{Member: kind.Member(), Whole: isWhole}
	for _, element := range elements {
		name := strings.Clone(element.Get("name").Text())
		label := toollist.Label(kind, name)
		if rules := f.deniedBy(name); rules != "" {
			l.hidden = append(l.hidden, Notice{Message: "hid " + label + ", which the policy denies, in " + rules})
			continue
		}
		d, diff := f.diff(kind, element)
		why := "is not in the approved tool list"
		if f.checkName(kind, name) == nil {
			why = "has changed since it was approved"
			// A call gives only a name, so one changed definition spoils its namesakes.
			soFar, repeated := l.unchanged[name]
			l.unchanged[name] = len(diff) == 0 && (soFar || !repeated)
		}
		if len(diff) > 0 {
			l.hidden = append(l.hidden, Notice{Message: f.withHint("hid " + label + ", which " + why), Diff: diff})
		}
		if len(diff) > 0 && d.Name != "" {
			sighting.Definitions = append(sighting.Definitions, d)
		}
	}
	for _, element := range elements {
		if name := element.Get("name").Text(); l.unchanged[name] {
			l.kept = append(l.kept, element)
			sighting.Passed = append(sighting.Passed, name)
		}
	}
	f.report(sighting)
	return l
}

// diff reads a definition, and returns how it differs from the first pin that does not hold it.
func (f *Filter) diff(kind toollist.Kind, element jsondoc.Value) (toollist.Definition, []string) {
	d, err := toollist.NewDefinition(element)
	if err != nil {
		return d, []string{"it cannot be read: " + err.Error()}
	}
	for _, pin := range f.pins() {
		if approved := pin.Counterpart(kind, d); !approved.Equal(d) {
			return d, toollist.DiffDefinition(approved, d)
		}
	}
	return d, nil
}

// checkInstructions returns a notice if instructions must be dropped.
func (f *Filter) checkInstructions(instructions jsondoc.Value) *Notice {
	if instructions == "null" || instructions == `""` {
		return nil
	}
	for _, pin := range f.pins() {
		if !instructions.IsString() || !pin.HasInstructions(instructions.Text()) {
			message := f.withHint("dropped the server's instructions, which are not the approved ones")
			return &Notice{Message: message, Diff: toollist.DiffInstructions(pin.Instructions, instructions.Text())}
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
	if err := wire.CheckName(m.Method, wire.CallTool, wire.GetPrompt, wire.Complete, wire.ReadResource); err != nil {
		return target{}, fmt.Errorf("the method %w", err)
	}
	switch m.Method {
	case wire.CallTool:
		return target{toollist.Tool, m.Name()}, wire.CheckMembers(m.Params, "name")
	case wire.GetPrompt:
		return target{toollist.Prompt, m.Name()}, wire.CheckMembers(m.Params, "name")
	case wire.Complete:
		return completionTarget(m.Params)
	case wire.ReadResource:
		return target{}, wire.CheckMembers(m.Params, "uri") // which the log names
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
