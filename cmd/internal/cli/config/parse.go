package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A setting is one key of the file, with its values as a flag would get them.
type setting struct {
	key    string
	line   int
	values []string
	// isMapping says that the values were written as NAME: VALUE. They are now NAME=VALUE.
	isMapping bool
	// isBoolean says that the one value is YAML's true or false.
	isBoolean bool
}

func (s setting) errorf(format string, args ...any) *problem.Error {
	return lineError(s.line, format, args...)
}

func lineError(line int, format string, args ...any) *problem.Error {
	return problem.BadInput.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}

const shapeHint = "a configuration is one YAML mapping, with lines such as policy: policy.yaml"

// parse reads a file's settings in order. It is strict, because a setting that
// is quietly skipped may be a check that is not made.
func parse(data []byte) ([]setting, error) {
	root, err := load(data)
	if err != nil {
		return nil, err
	}
	var settings []setting
	lines := map[string]int{}
	values := 0
	for pair := range slices.Chunk(root.Content, 2) {
		s, err := readSetting(pair[0], follow(pair[1]))
		if err != nil {
			return nil, err
		}
		if first, seen := lines[s.key]; seen {
			return nil, s.errorf("%s is also on line %d", s.key, first).WithHint("join the two into one")
		}
		lines[s.key] = s.line
		values += len(s.values)
		if values > limit.ConfigValues.Max {
			return nil, s.errorf("%w", limit.ConfigValues.Exceeded())
		}
		settings = append(settings, s)
	}
	return settings, nil
}

// load returns the mapping that the file consists of.
func load(data []byte) (*yaml.Node, error) {
	data, err := text.DecodeSettings(data)
	if err != nil {
		return nil, err
	}
	var doc yaml.Node
	err = yaml.Load(data, &doc)
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok && syntax.Mark.Line > 0 {
		return nil, lineError(syntax.Mark.Line, "%s", syntax.Message).
			WithHint("use plain spaces, not tabs or no-break spaces, " +
				"and put quotes around a value that starts with * or holds a colon and a space")
	}
	if err != nil && len(bytes.TrimSpace(data)) > 0 {
		return nil, problem.BadInput.Errorf("%w", err).WithHint(shapeHint)
	}
	root := &doc
	if doc.Kind == yaml.DocumentNode && len(doc.Content) == 1 {
		root = doc.Content[0]
	}
	if root.Kind != yaml.MappingNode {
		return nil, problem.BadInput.Errorf("it holds no keys").WithHint(shapeHint)
	}
	return root, nil
}

func readSetting(key, value *yaml.Node) (setting, error) {
	s := setting{key: key.Value, line: key.Line, isMapping: value.Kind == yaml.MappingNode}
	if key.Kind != yaml.ScalarNode {
		return s, s.errorf("a key must be a plain name")
	}
	items := value.Content
	if value.Kind == yaml.ScalarNode {
		items = []*yaml.Node{value}
		s.isBoolean = value.ShortTag() == "!!bool"
	}
	// An empty value is most often a template's unset variable.
	empty := s.errorf("%s is empty", s.key).WithHint("give it a value, or remove the key")
	if len(items) == 0 {
		return s, empty
	}
	for i, item := range items {
		item = follow(item)
		switch {
		case item.Kind != yaml.ScalarNode:
			return s, lineError(item.Line, "%s holds a list or mapping where one value belongs", s.key).WithHint(shapeHint)
		case item.Style&yaml.TaggedStyle != 0:
			return s, lineError(item.Line, "YAML reads the start of a value of %s as a tag", s.key).WithHint("put it in quotes")
		case item.ShortTag() == "!!null" || strings.TrimSpace(item.Value) == "":
			return s, empty
		case s.isMapping && i%2 == 1:
			s.values[i/2] += "=" + item.Value
		default:
			s.values = append(s.values, item.Value)
		}
	}
	return s, nil
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
