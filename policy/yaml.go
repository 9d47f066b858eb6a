package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A node is a YAML value, with any alias followed. Its readers are strict,
// because a value that is quietly skipped is a requirement that is not made.
type node struct{ *yaml.Node }

func load(data []byte) (node, error) {
	data, err := text.DecodeSettings(data)
	if err != nil {
		return node{}, err
	}
	var doc yaml.Node
	if err := yaml.Load(data, &doc); err != nil {
		return node{}, syntaxError(err)
	}
	if countValues(&doc, 0) > limit.PolicyValues.Max {
		return node{}, limit.PolicyValues.Exceeded()
	}
	if doc.Kind == yaml.DocumentNode && len(doc.Content) == 1 {
		return follow(doc.Content[0]), nil
	}
	return follow(&doc), nil
}

func syntaxError(err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok || syntax.Mark.Line == 0 {
		return problem.BadInput.Errorf("%w", err).WithHint("a policy is one YAML document that starts with version: 1")
	}
	return problem.BadInput.Errorf("line %d, column %d: %s", syntax.Mark.Line, syntax.Mark.Column, syntax.Message).
		WithHint("indent with plain spaces, not tabs, " +
			"and put quotes around a value that starts with ! or * or holds a colon and a space")
}

// countValues adds the values of n to a count, as if every alias were written
// out. It stops just past the limit, since an alias may hold itself.
func countValues(n *yaml.Node, count int) int {
	count++
	for _, child := range follow(n).Content {
		if count > limit.PolicyValues.Max {
			break
		}
		count = countValues(child, count)
	}
	return count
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

// has reports whether a mapping has a key.
func (n node) has(key string) bool {
	for pair := range slices.Chunk(n.Content, 2) {
		if follow(pair[0]).Value == key {
			return true
		}
	}
	return false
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
			if f.key == key.Value {
				return f.read(value)
			}
			known = append(known, f.key)
		}
		return key.errorf("unknown key %q in %s", key.Value, what).
			WithHint("the keys here are %s", strings.Join(known, ", "))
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

// eachText calls read for each value of a list, or for one value that stands for a list of one.
func (n node) eachText(what string, read func(node) error) error {
	readText := func(item node) error {
		if _, err := item.text(what); err != nil {
			return err
		}
		return read(item)
	}
	if n.Kind != yaml.SequenceNode {
		return readText(n)
	}
	if len(n.Content) == 0 {
		return n.errorf("%s is an empty list", what).WithHint("list at least one value, or remove the key")
	}
	return n.each(what, readText)
}

func (n node) oneOf(what string, words ...string) (string, error) {
	if !slices.Contains(words, n.Value) {
		return "", n.errorf("%s must be %s", what, strings.Join(words, " or "))
	}
	return n.Value, nil
}

func listField(key string, read func(node) error) field {
	return field{key, func(n node) error { return n.each(key, read) }}
}

func textField(key string, into *string) field {
	return checkedField(key, into, func(string) error { return nil })
}

func checkedField(key string, into *string, check func(string) error) field {
	return field{key, func(n node) error {
		value, err := n.text(key)
		if err != nil {
			return err
		}
		if err := check(value); err != nil {
			return n.errorf("%w", err)
		}
		*into = value
		return nil
	}}
}

func textsField(key string, into *[]string, check func(string) error) field {
	read := func(item node) error {
		if err := check(item.Value); err != nil {
			return item.errorf("%w", err)
		}
		*into = append(*into, item.Value)
		return nil
	}
	return field{key, func(n node) error { return n.eachText(key, read) }}
}

func booleanField(key string, into *bool) field {
	return field{key, func(n node) error {
		if n.Kind != yaml.ScalarNode || n.ShortTag() != "!!bool" {
			return n.errorf("%s must be true or false", key)
		}
		*into = strings.EqualFold(n.Value, "true")
		return nil
	}}
}

func durationField(key string, into *time.Duration) field {
	return field{key, func(n node) error {
		span, err := text.ParseDuration(n.Value)
		if err != nil || span == 0 {
			return n.errorf("%s must be a span of time such as 365d", key)
		}
		*into = span
		return nil
	}}
}
