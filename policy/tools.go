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
	// pinned says that a rule requires the tools to be pinned.
	pinned bool
}

// A toolList is one rule's `tools`.
type toolList struct {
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

// Equal reports whether t and other hold the same lists.
func (t ToolRules) Equal(other ToolRules) bool {
	return slices.EqualFunc(t.lists, other.lists, func(a, b toolList) bool {
		return slices.Equal(a.allow, b.allow) && slices.Equal(a.deny, b.deny)
	})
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
