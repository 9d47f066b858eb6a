// Package document edits JSON with comments, and TOML, in place. An edit changes
// only the bytes that it must, and the opposite edit gives the first text back.
package document

import (
	"slices"
	"strconv"
)

// A Kind is the type of a value.
type Kind int

// The kinds. A Scalar is any value that has no other.
const (
	Absent Kind = iota
	Scalar
	String
	List
	Table
)

// A Node is a value, as it was when its document was last parsed.
type Node struct {
	// Name is a member's name, or an element's index.
	Name string
	Kind Kind
	// Text is a string's value, or a scalar as it is spelled.
	Text     string
	Children []*Node

	// value is empty for a TOML table that has no braces.
	value span
	// Only a TOML table can be named, and defined, in more than one place.
	keys  []span
	parts []*part
}

type span struct{ start, end int }

// A part is the text of a member or an element, with its name.
type part struct {
	span
	form form
	// previous is where the item before it ends, in the same brackets, or 0.
	previous int
}

type form int

const (
	item    form = iota // in brackets, between commas
	line                // a TOML key and value, with the comment after them
	section             // a TOML header and its lines
)

// Get follows a path of names. It never returns nil.
func (n *Node) Get(path ...string) *Node {
	for _, name := range path {
		i := n.index(name)
		if i < 0 {
			return &Node{Name: path[len(path)-1]}
		}
		n = n.Children[i]
	}
	return n
}

func (n *Node) index(name string) int {
	return slices.IndexFunc(n.Children, func(child *Node) bool { return child.Name == name })
}

// Texts returns the Text of each child.
func (n *Node) Texts() (texts []string) {
	for _, child := range n.Children {
		texts = append(texts, child.Text)
	}
	return texts
}

// IsEmpty reports whether n is absent, null, "" or holds nothing.
func (n *Node) IsEmpty() bool {
	return len(n.Children) == 0 && (n.Text == "" || n.Kind == Scalar && n.Text == "null")
}

// Range returns where n stands in the text.
func (n *Node) Range() (start, end int) { return n.value.start, n.value.end }

// ByPosition orders members as the text has them.
func ByPosition(a, b *Node) int { return a.parts[0].start - b.parts[0].start }

// Equal reports whether two values are the same, however they are spelled.
func (n *Node) Equal(other *Node) bool {
	differs := func(child *Node) bool { return !child.Equal(other.Get(child.Name)) }
	isAlike := n.Kind == other.Kind && n.Text == other.Text && len(n.Children) == len(other.Children)
	return isAlike && !slices.ContainsFunc(n.Children, differs)
}

// Duplicate returns a name that a table in n has twice.
func (n *Node) Duplicate() (name string, found bool) {
	seen := map[string]bool{}
	for _, child := range n.Children {
		if seen[child.Name] {
			return child.Name, true
		}
		seen[child.Name] = true
		if name, found := child.Duplicate(); found {
			return name, true
		}
	}
	return "", false
}

// appendItem adds what stands in n's brackets from start to the end of child's value.
func (n *Node) appendItem(child *Node, start int) {
	p := &part{span: span{start, child.value.end}}
	if count := len(n.Children); count > 0 {
		p.previous = n.Children[count-1].value.end
	}
	if n.Kind == List {
		child.Name = strconv.Itoa(len(n.Children))
	}
	child.parts = []*part{p}
	n.Children = append(n.Children, child)
}
