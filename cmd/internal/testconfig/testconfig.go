// Package testconfig holds the keys that a configuration file may have, and its
// JSON schema, to the real flags of each program. It checks their help too.
package testconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	keysFile = "cmd/internal/cli/config/keys.tsv"
	// SchemaFile is the schema's path in the module.
	SchemaFile = "config.schema.json"
	regenerate = "ARDSIGN_UPDATE=1 go test -p 1 -count 1 ./cmd/... -run TestConfigKeys"
)

// Check fails unless the recorded keys and the schema agree with the flags of a
// program, and each flag that takes a path says so. With ARDSIGN_UPDATE set, it
// writes the two files anew.
func Check(t *testing.T, root *cobra.Command) {
	recorded, err := os.ReadFile(filepath.Join(testpub.Root(t), keysFile))
	testpub.WantError(t, err, "")
	var lines []string
	for line := range strings.Lines(string(recorded)) {
		if !strings.HasPrefix(line, root.Name()+"\t") {
			lines = append(lines, line)
		}
	}
	seen := map[string]bool{}
	for _, key := range config.Keys(root) {
		checkPlaceholder(t, key)
		_, help := pflag.UnquoteUsage(key.Flag)
		start := fmt.Sprintf("%s\t%s\t%s\t", root.Name(), key.Flag.Name, key.Shape)
		if !seen[start+help] {
			lines = append(lines, start+key.Command.CommandPath()+": "+help+"\n")
		}
		seen[start+help] = true
	}
	slices.Sort(lines)
	compare(t, keysFile, strings.Join(lines, ""))
	compare(t, SchemaFile, schema(t, lines))
}

// Help that speaks of a file or folder most likely takes a path.
var (
	pathWord        = regexp.MustCompile(`(?i)\b(file|folder|directory|path)s?\b`)
	pathPlaceholder = regexp.MustCompile(`FILE|DIR|PATH|FOLDER|PEM|KEY$`)
)

// notPaths are the flags whose help speaks of a file, though their value is none.
var notPaths = []string{"mysql-dsn", "name", "origin", "type", "version"}

func checkPlaceholder(t *testing.T, key config.Key) {
	placeholder := config.Placeholder(key.Flag)
	name := key.Command.CommandPath() + " --" + key.Flag.Name
	switch {
	case key.Shape == config.Boolean || config.IsPath(placeholder) || slices.Contains(notPaths, key.Flag.Name):
	case !strings.Contains(key.Flag.Usage, "`"):
		t.Errorf("%s: name its value in back quotes, such as `FILE`, so that --config knows if it is a path", name)
	case pathPlaceholder.MatchString(placeholder) || pathWord.MatchString(key.Flag.Usage):
		t.Errorf("%s seems to take a path, but --config would not read %s relative to its file: "+
			"use a placeholder of cmd/internal/cli/config/paths.go, add one there, or list the flag in notPaths",
			name, placeholder)
	}
}

func compare(t *testing.T, name, want string) {
	path := filepath.Join(testpub.Root(t), name)
	if os.Getenv("ARDSIGN_UPDATE") != "" {
		testpub.WantError(t, os.WriteFile(path, []byte(want), 0o600), "")
	}
	got, err := os.ReadFile(path)
	if err != nil || string(got) != want {
		t.Errorf("%s does not agree with the flags; write it anew with\n\t%s", name, regenerate)
	}
}

// definitions names the definition of each shape in the schema.
var definitions = map[config.Shape]string{
	config.Boolean: "boolean", config.Optional: "optional", config.Single: "value",
	config.List: "list", config.Pairs: "pairs",
}

const schemaDefinitions = `{
		"boolean": {"type": "boolean"},
		"value": {"type": ["string", "number"], "pattern": "\\S"},
		"optional": {"anyOf": [{"type": "boolean"}, {"$ref": "#/$defs/value"}]},
		"list": {"anyOf": [{"$ref": "#/$defs/value"}, {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/value"}}]},
		"pairs": {"anyOf": [
			{"$ref": "#/$defs/list"},
			{"type": "object", "minProperties": 1, "additionalProperties": {"$ref": "#/$defs/value"}}
		]}
}`

type reference struct {
	Ref string `json:"$ref"`
}

type property struct {
	Description string      `json:"description"`
	AnyOf       []reference `json:"anyOf"`
}

// schema returns the schema for the lines of the keys file.
func schema(t *testing.T, lines []string) string {
	properties := map[string]property{"sources": {
		Description: "The domains, URLs and files to read, for a command that is given none.",
		AnyOf:       []reference{{"#/$defs/list"}},
	}}
	for _, line := range lines {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		key, shape, help := fields[1], config.Shape(fields[2]), fields[3]
		p := properties[key]
		if _, meaning, _ := strings.Cut(help, ": "); !strings.Contains(p.Description, meaning) {
			p.Description = strings.TrimSpace(p.Description + "\n" + help)
		}
		if ref := (reference{"#/$defs/" + definitions[shape]}); !slices.Contains(p.AnyOf, ref) {
			p.AnyOf = append(p.AnyOf, ref)
		}
		properties[key] = p
	}
	whole, err := jsondoc.Pretty(map[string]any{
		"$schema":              "https://json-schema.org/draft/2020-12/schema",
		"title":                "ardsign configuration",
		"description":          "The file that --config names. Paths are relative to it.",
		"type":                 "object",
		"additionalProperties": false,
		"$defs":                jsondoc.Value(schemaDefinitions).Compact(),
		"properties":           properties,
	})
	testpub.WantError(t, err, "")
	return string(whole)
}
