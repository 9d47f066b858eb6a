package config

import (
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/yamldoc"
)

var format = yamldoc.Format{
	Shape:  "a configuration is one YAML mapping, with lines such as policy: policy.yaml",
	Values: limit.ConfigValues,
}

// A setting is one key of the file, with its values as a flag would get them.
type setting struct {
	key string
	// at is the key's place, for errors.
	at     yamldoc.Node
	values []string
	// isMapping says that the values were written as NAME: VALUE. They are now NAME=VALUE.
	isMapping bool
	// isBoolean says that the one value is YAML's true or false.
	isBoolean bool
}

// parse reads a file's settings in order.
func parse(data []byte) ([]setting, error) {
	root, err := format.Load(data)
	if err != nil {
		return nil, err
	}
	var settings []setting
	err = root.Pairs("the configuration", func(key, value yamldoc.Node) error {
		s, err := readSetting(key, value)
		if err == nil {
			settings = append(settings, s)
		}
		return err
	})
	return settings, err
}

func readSetting(key, value yamldoc.Node) (setting, error) {
	s := setting{key: key.Value, at: key, isMapping: value.IsMapping(), isBoolean: value.IsBoolean()}
	items := value.Items()
	if len(items) == 0 {
		items = []yamldoc.Node{value}
	}
	for i, item := range items {
		// An empty value is most often a template's unset variable.
		if item.IsEmpty() || item.IsScalar() && strings.TrimSpace(item.Value) == "" {
			return s, key.Errorf("%s is empty", s.key).WithHint("give it a value, or remove the key")
		}
		if !item.IsScalar() {
			return s, item.Errorf("%s holds a list or mapping where one value belongs", s.key).WithHint("%s", format.Shape)
		}
		text, err := item.Text(s.key)
		if err != nil {
			return s, err
		}
		if s.isMapping && i%2 == 1 {
			s.values[i/2] += "=" + text
		} else {
			s.values = append(s.values, text)
		}
	}
	return s, nil
}
