package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A node is a YAML value, with any alias followed. Its readers are strict,
// because a value that is quietly skipped is a requirement that is not made.
type node struct{ *yaml.Node }

func load(data []byte) (node, error) {
	data, err := text.Decode(data)
	if err != nil {
		return node{}, err
	}
	var doc yaml.Node
	if err := yaml.Load(data, &doc); err != nil {
		if syntax, ok := errors.AsType[*yaml.LoadError](err); ok && syntax.Mark.Line > 0 {
			return node{}, problem.BadInput.Errorf("line %d, column %d: %s", syntax.Mark.Line, syntax.Mark.Column, syntax.Message).
				WithHint("indent with plain spaces, not tabs, and put quotes around a value that starts with ! or * or holds a colon and a space")
		}
		return node{}, problem.BadInput.Errorf("%w", err).WithHint("a policy is one YAML document that starts with version: 1")
	}
	if budget := limit.PolicyValues.Max; !within(&doc, &budget) {
		return node{}, limit.PolicyValues.Exceeded()
	}
	if doc.Kind == yaml.DocumentNode && len(doc.Content) == 1 {
		return follow(doc.Content[0]), nil
	}
	return follow(&doc), nil
}

// within counts values as if every alias were written out.
func within(n *yaml.Node, budget *int) bool {
	if *budget--; *budget < 0 {
		return false
	}
	return !slices.ContainsFunc(follow(n).Content, func(child *yaml.Node) bool { return !within(child, budget) })
}

func follow(n *yaml.Node) node {
	if n.Kind == yaml.AliasNode {
		return node{n.Alias}
	}
	return node{n}
}

func (n node) errorf(format string, args ...any) *problem.Error {
	return problem.BadInput.Errorf("line %d, column %d: %w", n.Line, n.Column, fmt.Errorf(format, args...))
}

// pairs calls read for each key of a mapping.
func (n node) pairs(what string, read func(key, value node) error) error {
	if n.Kind != yaml.MappingNode {
		return n.errorf("%s must be a mapping of keys to values", what)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := follow(pair[0])
		switch {
		case key.Kind != yaml.ScalarNode || key.Value == "" || key.Value == "<<":
			return key.errorf("a key of %s must be a plain name", what)
		case seen[key.Value]:
			return key.errorf("duplicate key %q in %s", key.Value, what).WithHint("join the two into one")
		}
		seen[key.Value] = true
		if err := read(key, follow(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// A field reads the value of one known key.
type field struct {
	key  string
	read func(node) error
}

func (n node) fields(what string, fields ...field) error {
	return n.pairs(what, func(key, value node) error {
		var known []string
		for _, f := range fields {
			if known = append(known, f.key); f.key == key.Value {
				return f.read(value)
			}
		}
		return key.errorf("unknown key %q in %s", key.Value, what).WithHint("the keys here are %s", strings.Join(known, ", "))
	})
}

// each calls read for each item of a list.
func (n node) each(what string, read func(node) error) error {
	if n.Kind != yaml.SequenceNode {
		return n.errorf("%s must be a list", what).WithHint("start each item with a dash")
	}
	for _, item := range n.Content {
		if err := read(follow(item)); err != nil {
			return err
		}
	}
	return nil
}

func (n node) text(what string) (string, error) {
	// Unquoted, "! x" would lose its negation.
	if n.Style&yaml.TaggedStyle != 0 || n.Tag == "!" {
		return "", n.errorf("YAML reads the start of %s as a tag", what).WithHint("put the value in single quotes")
	}
	if n.Kind != yaml.ScalarNode || n.ShortTag() == "!!null" || n.Value == "" {
		return "", n.errorf("%s must be one value that is not empty", what)
	}
	return n.Value, nil
}

// texts reads a list of values, or one value as a list of one. check may be nil.
func (n node) texts(what string, check func(string) error) (values []string, err error) {
	read := func(item node) error {
		value, err := item.text(what)
		if err == nil && check != nil {
			if err = check(value); err != nil {
				return item.errorf("%w", err)
			}
		}
		values = append(values, value)
		return err
	}
	switch {
	case n.Kind != yaml.SequenceNode:
		err = read(n)
	case len(n.Content) == 0:
		err = n.errorf("%s is an empty list", what).WithHint("list at least one value, or remove the key")
	default:
		err = n.each(what, read)
	}
	return values, err
}

func (n node) boolean(what string) (bool, error) {
	if n.Kind != yaml.ScalarNode || n.ShortTag() != "!!bool" {
		return false, n.errorf("%s must be true or false", what)
	}
	return strings.EqualFold(n.Value, "true"), nil
}
