// Package yamldoc reads the YAML files that people write: policies and
// configurations. It is strict, because a value that is quietly skipped may be
// a check that is not made.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A Format is one kind of file.
type Format struct {
	// Shape is the hint for a file of another kind, such as "a policy is one YAML document".
	Shape string
	// Values bounds the values in a file, as if every alias were written out.
	Values limit.Count
	// Columns has errors give a column after the line.
	Columns bool
}

// A Node is a YAML value, with any alias followed.
type Node struct {
	*yaml.Node
	format *Format
}

// Load returns the mapping that a file consists of.
func (f *Format) Load(data []byte) (Node, error) {
	data, err := text.DecodeSettings(data)
	if err != nil {
		return Node{}, err
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) {
			return Node{}, problem.BadInput.Errorf("line %d: not UTF-8", i+1).WithHint("save the file as UTF-8")
		}
	}
	var doc yaml.Node
	err = yaml.Load(data, &doc)
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok && syntax.Mark.Line > 0 {
		return Node{}, f.errorAt(syntax.Mark.Line, syntax.Mark.Column, errors.New(syntax.Message)).
			WithHint("indent with plain spaces, not tabs or no-break spaces, " +
				"and put quotes around a value that starts with ! or * or holds a colon and a space")
	}
	if err != nil && len(bytes.TrimSpace(data)) > 0 {
		return Node{}, problem.BadInput.Errorf("%w", err).WithHint("%s", f.Shape)
	}

	root := Node{&doc, f}
	if doc.Kind == yaml.DocumentNode && len(doc.Content) == 1 {
		root = root.child(doc.Content[0])
		// An editor of the file must find its first and last comments.
		root.HeadComment, root.FootComment = doc.HeadComment, doc.FootComment
	}
	if !root.IsMapping() {
		return Node{}, problem.BadInput.Errorf("it holds no keys").WithHint("%s", f.Shape)
	}
	if root.countValues(0) > f.Values.Max {
		return Node{}, f.Values.Exceeded()
	}
	return root, nil
}

func (f *Format) errorAt(line, column int, err error) *problem.Error {
	if f.Columns {
		return problem.BadInput.Errorf("line %d, column %d: %w", line, column, err)
	}
	return problem.BadInput.Errorf("line %d: %w", line, err)
}

// Errorf returns an error of kind [problem.BadInput] that starts with the place of n.
func (n Node) Errorf(format string, args ...any) *problem.Error {
	return n.format.errorAt(n.Line, n.Column, fmt.Errorf(format, args...))
}

func (n Node) child(c *yaml.Node) Node {
	if c.Kind == yaml.AliasNode {
		c = c.Alias
	}
	return Node{c, n.format}
}

// countValues adds the values of n to count. It stops just past the limit, since an alias may hold itself.
func (n Node) countValues(count int) int {
	count++
	for _, c := range n.Content {
		if count > n.format.Values.Max {
			break
		}
		count = n.child(c).countValues(count)
	}
	return count
}

// IsMapping reports whether n has keys and values.
func (n Node) IsMapping() bool { return n.Kind == yaml.MappingNode }

// IsList reports whether n is a sequence.
func (n Node) IsList() bool { return n.Kind == yaml.SequenceNode }

// IsScalar reports whether n is one value.
func (n Node) IsScalar() bool { return n.Kind == yaml.ScalarNode }

// IsBoolean reports whether n is YAML's true or false.
func (n Node) IsBoolean() bool { return n.IsScalar() && n.ShortTag() == "!!bool" }

// Items returns the items of a list, or a mapping's keys and values in turn.
func (n Node) Items() []Node {
	items := make([]Node, len(n.Content))
	for i, c := range n.Content {
		items[i] = n.child(c)
	}
	return items
}

// Has reports whether a mapping has a key.
func (n Node) Has(key string) bool {
	for pair := range slices.Chunk(n.Items(), 2) {
		if pair[0].Value == key {
			return true
		}
	}
	return false
}

// Pairs calls read for each key of a mapping. It refuses a key that is repeated,
// or is no plain name. In this method and the next, what names n in errors.
func (n Node) Pairs(what string, read func(key, value Node) error) error {
	if !n.IsMapping() {
		return n.Errorf("%s must be a mapping of keys to values", what)
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Items(), 2) {
		key := pair[0]
		if !key.IsScalar() || key.Value == "" || key.Value == "<<" {
			return key.Errorf("unknown key in %s: a key must be a plain name", what)
		}
		if first, seen := lines[key.Value]; seen {
			return key.Errorf("%s is also on line %d, so it is a duplicate key in %s", key.Value, first, what).
				WithHint("join the two into one")
		}
		lines[key.Value] = key.Line
		if err := read(key, pair[1]); err != nil {
			return err
		}
	}
	return nil
}

// Text returns one value that is not empty and has no tag.
func (n Node) Text(what string) (string, error) {
	switch {
	// Unquoted, "! x" would lose its negation.
	case n.Style&yaml.TaggedStyle != 0 || n.Tag == "!":
		return "", n.Errorf("YAML reads the start of %s as a tag", what).WithHint("put the value in single quotes")
	case !n.IsScalar() || n.IsEmpty():
		return "", n.Errorf("%s must be one value that is not empty", what)
	}
	return n.Value, nil
}

// IsEmpty reports whether n is null, "" or has no items.
func (n Node) IsEmpty() bool { return n.ShortTag() == "!!null" || n.Value == "" && len(n.Content) == 0 }
