package trustflags

import (
	"strings"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
)

// ParseVars reads the values of --var, by identifier and then by name. A value may hold "=",
// so an identifier is told by its colon, which no name has.
func ParseVars(specs []string) (map[string]map[string]string, error) {
	vars := map[string]map[string]string{}
	for _, spec := range specs {
		identifier := ""
		name, value, _ := strings.Cut(spec, "=")
		if strings.Contains(name, ":") {
			identifier = name
			name, value, _ = strings.Cut(value, "=")
		}
		if !card.IsVariableName(name) || value == "" {
			return nil, problem.BadInput.Errorf("a --var lacks its name or its value").
				WithHint("write NAME=VALUE, or ID=NAME=VALUE for one entry")
		}
		if vars[identifier] == nil {
			vars[identifier] = map[string]string{}
		}
		if earlier := vars[identifier][name]; earlier != "" && earlier != value {
			return nil, problem.BadInput.Errorf("--var %s has two values", name).
				WithHint("give each as ID=NAME=VALUE, with its entry's identifier")
		}
		vars[identifier][name] = value
	}
	return vars, nil
}
