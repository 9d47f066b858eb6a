package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/yamldoc"
)

var fileFormat = yamldoc.Format{
	Shape:   "a policy is one YAML document that starts with version: 1",
	Values:  limit.PolicyValues,
	Columns: true,
}

type node = yamldoc.Node

// A field reads the value of one known key.
type field struct {
	key  string
	read func(node) error
}

// readFields reads a mapping, and refuses a key that is not among fields.
func readFields(n node, what string, fields ...field) error {
	return n.Pairs(what, func(key, value node) error {
		var known []string
		for _, f := range fields {
			if f.key == key.Value {
				return f.read(value)
			}
			known = append(known, f.key)
		}
		return key.Errorf("unknown key %q in %s", key.Value, what).
			WithHint("the keys here are %s", strings.Join(known, ", "))
	})
}

// eachText calls read for each value of a list, or for one value that stands for a list of one.
func eachText(n node, what string, read func(node) error) error {
	items := []node{n}
	if n.IsList() {
		items = n.Items()
	}
	if len(items) == 0 {
		return n.Errorf("%s is an empty list", what).WithHint("list at least one value, or remove the key")
	}
	for _, item := range items {
		if _, err := item.Text(what); err != nil {
			return err
		}
		if err := read(item); err != nil {
			return err
		}
	}
	return nil
}

func oneOf(n node, what string, words ...string) (string, error) {
	if !slices.Contains(words, n.Value) {
		return "", n.Errorf("%s must be %s", what, strings.Join(words, " or "))
	}
	return n.Value, nil
}

func listField(key string, read func(node) error) field {
	return field{key, func(n node) error {
		if !n.IsList() {
			return n.Errorf("%s must be a list", key).WithHint("start each item with a dash")
		}
		for _, item := range n.Items() {
			if err := read(item); err != nil {
				return err
			}
		}
		return nil
	}}
}

func textField(key string, into *string) field {
	return checkedField(key, into, func(string) error { return nil })
}

func checkedField(key string, into *string, check func(string) error) field {
	return field{key, func(n node) error {
		value, err := n.Text(key)
		if err != nil {
			return err
		}
		if err := check(value); err != nil {
			return n.Errorf("%w", err)
		}
		*into = value
		return nil
	}}
}

func textsField(key string, into *[]string, check func(string) error) field {
	read := func(item node) error {
		if err := check(item.Value); err != nil {
			return item.Errorf("%w", err)
		}
		*into = append(*into, item.Value)
		return nil
	}
	return field{key, func(n node) error { return eachText(n, key, read) }}
}

func booleanField(key string, into *bool) field {
	return field{key, func(n node) error {
		if !n.IsBoolean() {
			return n.Errorf("%s must be true or false", key)
		}
		*into = strings.EqualFold(n.Value, "true")
		return nil
	}}
}

func durationField(key string, into *time.Duration) field {
	return field{key, func(n node) error {
		span, err := text.ParseDuration(n.Value)
		if err != nil || span == 0 {
			return n.Errorf("%s must be a span of time such as 365d", key)
		}
		*into = span
		return nil
	}}
}
