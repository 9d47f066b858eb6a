package main

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

// files returns the content of the module's files that match patterns, by path.
func files(t *testing.T, patterns ...string) map[string]string {
	contents := map[string]string{}
	for _, pattern := range patterns {
		for _, path := range testpub.Glob(t, filepath.Join(testpub.Root(t), pattern)) {
			data, err := os.ReadFile(path)
			testpub.WantError(t, err, "")
			contents[path] = string(data)
		}
	}
	return contents
}

func fenced(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// commandLine matches a run of one of our programs, up to a redirection or a comment.
var commandLine = regexp.MustCompile(`(?m)(?:^| )(ard(?:sign|log|gate)(?: +[^ >|#&\n][^ \n]*)+)`)

func commandsIn(text string) (commands [][]string) {
	text = strings.NewReplacer("\\\n", " ", "'", "", `"`, "").Replace(text)
	for _, match := range commandLine.FindAllStringSubmatch(text, -1) {
		commands = append(commands, strings.Fields(match[1]))
	}
	return commands
}

// A script may add flags, to keep to its own servers, and use a variable for an address,
// which covers --dns=$DNS for --dns.
func runs(script, shown []string) bool {
	return len(script) >= len(shown) && slices.EqualFunc(script[:len(shown)], shown, func(ran, written string) bool {
		return ran == written || strings.Contains(ran, "$")
	})
}

func TestEveryCommandInTheDocsIsInAScript(t *testing.T) {
	var scripted [][]string
	for _, script := range files(t, "cmd/*/testdata/*.txtar", "cmd/*/testdata/*/*.txtar") {
		scripted = append(scripted, commandsIn(script)...)
	}
	for path, page := range files(t, "README.md", "docs/*.md") {
		for _, shown := range commandsIn(strings.Join(fenced(page, "sh"), "\n")) {
			if !slices.ContainsFunc(scripted, func(script []string) bool { return runs(script, shown) }) {
				t.Errorf("%s: no script runs %s", filepath.Base(path), strings.Join(shown, " "))
			}
		}
	}
}

func TestPoliciesInTheDocsParse(t *testing.T) {
	for path, page := range files(t, "docs/policy.md", "docs/identities.md", "docs/callers.md") {
		if filepath.Base(path) == "policy.md" && len(fenced(page, "yaml")) == 0 {
			t.Error("policy.md shows no policy")
		}
		for _, block := range fenced(page, "yaml") {
			_, err := policy.Parse([]byte(block))
			testpub.WantError(t, err, "")
		}
	}
}

// hasHeading reports whether a page has a heading to which GitHub gives this anchor.
func hasHeading(page, anchor string) bool {
	page = regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, "")
	punctuation := regexp.MustCompile(`[^\w -]`)
	headings := regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1)
	return slices.ContainsFunc(headings, func(heading []string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor
	})
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := files(t, "README.md", "CHANGELOG.md", "docs/*.md")
	for path, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^:)#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", filepath.Base(path), err)
			} else if link[2] != "" && !hasHeading(pages[target], link[2]) {
				t.Errorf("%s: %s has no heading #%s", filepath.Base(path), filepath.Base(target), link[2])
			}
		}
	}
}

// Each command's help has examples, and they use flags that exist.
func TestExamplesInHelp(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		examples := commandsIn(cmd.Example)
		if len(examples) == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, example := range examples {
			found, args, err := rootCommand(&app{}).Find(example[1:])
			if err == nil {
				err = found.ParseFlags(args)
			}
			// A configuration file may hold the required flags.
			if err == nil && !mayReadConfig(found) {
				err = found.ValidateRequiredFlags()
			}
			if err != nil {
				t.Errorf("%s: %v", strings.Join(example, " "), err)
			}
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(rootCommand(&app{}))
}
