package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/testconfig"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestConfigKeys(t *testing.T) { testconfig.Check(t, rootCommand(&app{})) }

func TestHelp(t *testing.T) {
	testconfig.CheckHelp(t, func() *cobra.Command { return rootCommand(&app{}) })
}

// Package config finds a command's sources by its usage, so a change of that
// must not take them away.
func TestCommandsTakeSourcesFromAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	testpub.WantError(t, os.WriteFile("c.yaml", []byte("sources: [a.example, b.example]"), 0o600), "")
	for _, name := range []string{"verify", "filter", "pin", "monitor"} {
		cmd, _, err := rootCommand(&app{}).Find([]string{name})
		testpub.WantError(t, err, "")
		testpub.WantError(t, cmd.ParseFlags([]string{"--config", "c.yaml"}), "")
		if err := cmd.ValidateArgs(nil); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// mayReadConfig reports whether cmd was given --config, or has a default for it.
func mayReadConfig(cmd *cobra.Command) bool {
	flag := cmd.Flags().Lookup("config")
	return flag != nil && (flag.Changed || strings.Contains(flag.Usage, "(default "))
}

func TestOnlyPublishingCommandsReadAFileUnasked(t *testing.T) {
	for _, key := range config.Keys(rootCommand(&app{})) {
		if path := key.Command.CommandPath(); mayReadConfig(key.Command) && !slices.Contains(
			[]string{"ardsign add", "ardsign release", "ardsign withdraw"}, path) {
			t.Fatalf("%s reads a file that it was not given", path)
		}
	}
}

func TestConfigurationsMeetTheSchema(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(testpub.Root(t), testconfig.SchemaFile))
	testpub.WantError(t, err, "")
	var schema jsonschema.Schema
	testpub.WantError(t, schema.UnmarshalJSON(data), "")
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	valid := map[string]bool{"polcy: p": false, "lock:": false, "lock: ''": false, "offline: 'no'": false, "force: true": false, "sources: []": false}
	for _, page := range files(t, "docs/configuration.md") {
		for _, block := range fenced(page, "yaml") {
			valid[block] = true
		}
	}
	if !slices.Contains(slices.Collect(maps.Values(valid)), true) {
		t.Error("the docs show no configuration")
	}
	for file, want := range valid {
		var value any
		testpub.WantError(t, yaml.Load([]byte(file), &value), "")
		if err := resolved.Validate(value); (err == nil) != want {
			t.Errorf("%s: %v", file, err)
		}
	}
}
