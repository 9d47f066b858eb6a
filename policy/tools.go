package policy

import (
	"path"
	"slices"
	"strings"
)

// ToolRules holds the `tools` lists of the rules that matched an entry. The
// zero value restricts nothing: whether the entry is allowed is [Decision.Allow].
type ToolRules struct {
	lists []toolList
	// onTrial holds those of the rules in `mode: warn`, which hide nothing.
	onTrial []toolList
	// pinned says that a rule requires the tools to be pinned.
	pinned bool
	// unpinned says that none does, and one lets them change freely.
	unpinned bool
}

// A toolList is one rule's `tools`.
type toolList struct {
	rule  *rule
	allow []string // if empty, every name that is not denied
	deny  []string
}

// Allows reports whether every rule lets a client use the tool or prompt of this name.
func (t ToolRules) Allows(name string) bool {
	for _, list := range t.lists {
		if !list.allows(name) {
			return false
		}
	}
	return true
}

// Restricts reports whether any rule has a `tools` list, or requires pinned tools.
// A client that connects straight to the server is held to neither.
func (t ToolRules) Restricts() bool { return len(t.lists) > 0 || t.pinned }

// Unpinned reports whether the server's tools may change freely, whatever list there is of them.
func (t ToolRules) Unpinned() bool { return t.unpinned }

// Equal reports whether t and other let a relay pass the same tools.
func (t ToolRules) Equal(other ToolRules) bool {
	return t.unpinned == other.unpinned && slices.EqualFunc(t.lists, other.lists, func(a, b toolList) bool {
		return a.picksAlike(b) && a.rule.name == b.rule.name && a.rule.description == b.rule.description
	})
}

// DemandsAlike reports whether t and other pick and pin tools alike, whatever their rules are called.
func (t ToolRules) DemandsAlike(other ToolRules) bool {
	pinsAlike := t.pinned == other.pinned && t.unpinned == other.unpinned
	return pinsAlike && slices.EqualFunc(t.lists, other.lists, toolList.picksAlike)
}

func (l toolList) picksAlike(other toolList) bool {
	return slices.Equal(l.allow, other.allow) && slices.Equal(l.deny, other.deny)
}

// DeniedBy names, with their descriptions, the rules that keep a tool or prompt from a client.
func (t ToolRules) DeniedBy(name string) string {
	var rules []string
	for _, list := range t.lists {
		if !list.allows(name) {
			rules = append(rules, nameRule(list.rule.name, list.rule.description))
		}
	}
	return strings.Join(rules, " and ")
}

// HasLists reports whether any rule, enforced or on trial, picks tools by name.
func (t ToolRules) HasLists() bool { return len(t.lists)+len(t.onTrial) > 0 }

// A ToolEffect is what one rule's `tools` do to a known list of tools and prompts.
type ToolEffect struct {
	Rule string `json:"rule"`
	// OnTrial says that the rule is in `mode: warn`, so that it only would hide them.
	OnTrial bool     `json:"onTrial,omitzero"`
	Hides   []string `json:"hides"`
	// Lacks holds the names, not patterns, that the rule spells out and the list does not have.
	Lacks []string `json:"lacks,omitempty"`
}

// Effects returns that of each rule on the tools and prompts with the names in known.
func (t ToolRules) Effects(known []string) []ToolEffect {
	var effects []ToolEffect
	for _, list := range slices.Concat(t.lists, t.onTrial) {
		effects = append(effects, ToolEffect{
			Rule:    list.rule.name,
			OnTrial: list.rule.warns,
			Hides:   slices.DeleteFunc(slices.Clone(known), list.allows),
			Lacks:   list.namesBeyond(known),
		})
	}
	return effects
}

// namesBeyond leaves out patterns: one such as "delete_*" is often meant for tools that are yet to come.
func (l toolList) namesBeyond(known []string) (names []string) {
	isName := func(pattern string) bool { return !strings.ContainsAny(pattern, `*?[\`) }
	for _, name := range l.allow {
		if isName(name) && !slices.Contains(known, name) {
			names = append(names, name)
		}
	}
	for _, name := range l.deny {
		isDenied := func(tool string) bool { return !toolList{deny: []string{name}}.allows(tool) }
		if isName(name) && !slices.ContainsFunc(known, isDenied) {
			names = append(names, name)
		}
	}
	return names
}

func (l toolList) allows(name string) bool {
	// A server may take "Delete_All " for "delete_all". So a deny ignores case
	// and outer spaces, while an allow takes only what it spells.
	folded := strings.ToLower(strings.TrimSpace(name))
	for _, pattern := range l.deny {
		if matchGlob(pattern, name) || matchGlob(strings.ToLower(strings.TrimSpace(pattern)), folded) {
			return false
		}
	}
	if len(l.allow) == 0 {
		return true
	}
	return slices.ContainsFunc(l.allow, func(pattern string) bool { return matchGlob(pattern, name) })
}

// matchGlob reports whether s matches a pattern of [path.Match], except that a
// slash is a character like any other. Else "delete_a/b" would slip past "delete_*".
func matchGlob(pattern, s string) bool {
	const standIn = "\xff" // no text holds this byte
	matches, err := path.Match(strings.ReplaceAll(pattern, "/", standIn), strings.ReplaceAll(s, "/", standIn))
	return err == nil && matches
}
