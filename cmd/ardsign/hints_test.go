package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// homeless are the options that are spelled alike for every command. Each of their messages
// names the command, or reaches only commands that have the flag, or only Go programs.
var homeless = []option.Name{
	option.Content, option.Entries, option.Entry, option.Force, option.HTTPClient, option.Inline,
	option.Provenance, option.Repin,
}

func TestAHintNamesAFlagOfItsCommandOrSaysWhoseItIs(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(filepath.Join(testpub.Root(t), path))
		testpub.WantError(t, err, "")
		return string(data)
	}
	root := rootCommand(newApp(nil, io.Discard, io.Discard))
	has := map[string]bool{}
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { has[cmd.CommandPath()+"'s --"+flag.Name] = true })
	}
	for line := range strings.Lines(read("cmd/internal/cli/config/keys.tsv")) {
		fields := strings.Split(line, "\t")
		has[fields[0]+"'s --"+fields[1]] = fields[0] != root.Name()
	}

	for _, match := range regexp.MustCompile(`Name = "(\w+)"`).FindAllStringSubmatch(read("internal/base/option/names.go"), -1) {
		name := option.Name(match[1])
		if slices.Contains(homeless, name) {
			continue
		}
		for _, cmd := range root.Commands() {
			spelled, _, _ := strings.Cut(config.FlagFor(cmd, name), "=")
			if !has[spelled] && !has[cmd.CommandPath()+"'s "+spelled] {
				t.Errorf("%s names %s, and there is no such flag; give the option a home in flagnames.go", cmd.Name(), spelled)
			}
		}
	}
}
