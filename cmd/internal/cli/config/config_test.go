package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// run runs a command line of a small program. It returns the arguments and the
// flags that were set, or else the error.
func run(line string) (got string) {
	root := &cobra.Command{Use: "test", SilenceErrors: true, SilenceUsage: true}
	add := func(use string) *cobra.Command {
		cmd := &cobra.Command{Use: use, RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Flags().Visit(func(flag *pflag.Flag) {
				if flag.Name != flagName {
					args = append(args, flag.Name+"="+flag.Value.String())
				}
			})
			got = filepath.ToSlash(strings.Join(args, " "))
			return nil
		}}
		cmd.Flags().Bool("offline", false, "")
		root.AddCommand(cmd)
		return cmd
	}
	verify := add("verify SOURCE...")
	verify.Args = cobra.MinimumNArgs(1)
	fs := verify.Flags()
	for name, placeholder := range map[string]string{
		"policy": "FILE", "log": "DIR|URL", "log-vkey": "VKEY|FILE", "key": "REF", "did": "DID", "svid": "FILE", "dns": "SERVER",
	} {
		fs.String(name, "", "`"+placeholder+"`")
	}
	fs.Lookup("dns").NoOptDefVal = "system"
	fs.StringArray("map", nil, "`URL=PATH`")
	fs.StringArray("spiffe-bundle", nil, "`DOMAIN=FILE|URL`")
	fs.StringArray("ca-cert", nil, "`FILE`")
	Alias(fs, "root", "ca-cert")
	fs.Int("limit", 0, "`N`")
	verify.MarkFlagsMutuallyExclusive("did", "svid")
	monitor := add("monitor DOMAIN...")
	monitor.Flags().String("key", "", "`REF`")
	Skip(monitor, "key")
	monitor.Flags().String("output", "", "`KIND`")
	Choices(monitor, "output", "mcp", "cards")
	release := add("release")
	release.Flags().String("site", "", "`DIR`")
	cobra.CheckErr(release.MarkFlagRequired("site"))
	ReadByDefault(release, "ardsign.yaml")

	Enable(root)
	root.SetOut(io.Discard)
	root.SetArgs(strings.Split(line, " "))
	if err := root.Execute(); err != nil {
		return "error: " + filepath.ToSlash(problem.Describe(err))
	}
	return got
}

func write(t *testing.T, path, content string) {
	testpub.WantError(t, os.MkdirAll(filepath.Dir(path), 0o700), "")
	testpub.WantError(t, os.WriteFile(path, []byte(content), 0o600), "")
}

func TestSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "team/copy.example", "")
	write(t, "team/a+b+c.vkey", "")
	write(t, "shadowed.example", "")
	for _, c := range []struct{ file, line, want string }{
		{"policy: p.yaml\nlimit: 7\noffline: True", "verify x", "x limit=7 offline=true policy=team/p.yaml"},
		{"policy: ../p.yaml\nlog: log\nkey: k.pem", "verify x", "x key=team/k.pem log=team/log policy=p.yaml"},
		{"log: https://a.example\nkey: env://K\npolicy: '-'", "verify x", "x key=env://K log=https://a.example policy=-"},
		{"log-vkey: log.vkey", "verify x", "x log-vkey=team/log.vkey"},
		{"log-vkey: a+b+c.vkey", "verify x", "x log-vkey=team/a+b+c.vkey"},
		{"log-vkey: a.example/log+01+AA/B", "verify x", "x log-vkey=a.example/log+01+AA/B"},
		{"map: https://a.example/?v=1=f", "verify x", "x map=[https://a.example/?v=1=team/f]"},
		{"map:\n  https://a.example/: a\n  https://b.example/: b", "verify x", "x map=[https://a.example/=team/a,https://b.example/=team/b]"},
		{"spiffe-bundle: [a=b.pem, 'a=https://h/']", "verify x", "x spiffe-bundle=[a=team/b.pem,a=https://h/]"},
		{"spiffe-bundle: a=https://h/,id=spiffe://a/s,bootstrap=b", "verify x", `x spiffe-bundle=["a=https://h/,id=spiffe://a/s,bootstrap=team/b"]`},
		{"ca-cert: &c [a, b]\npolicy: [p]\nsources: *c", "verify x", "x ca-cert=[team/a,team/b] policy=team/p"},
		{"dns: true\noffline: false", "verify x", "x dns=system"},
		{"dns: false", "verify x", "x"},
		{"dns: 127.0.0.1", "verify x", "x dns=127.0.0.1"},

		{"sources: [a.example, A.example/, 'https://a.example/m', m.json, sub/m, copy.example, shadowed.example]", "verify",
			"a.example A.example/ https://a.example/m team/m.json team/sub/m team/copy.example https://shadowed.example"},
		{"sources: copy.example\npolicy: skipped\nkey: skipped", "monitor", "copy.example"},
		{"output: cards", "monitor x", "x output=cards"},
		{"sources: a.example\nsite: s", "release", "site=team/s"},

		{"sources: a.example\npolicy: p\nca-cert: [a]\noffline: true", "verify x --policy q --ca-cert b --offline=false",
			"x ca-cert=[b] offline=false policy=q"},
		{"root: a", "verify x --ca-cert b", "x ca-cert=[b]"},
		{"ca-cert: a", "verify x --root b", "x root=[b]"},
		{"did: d", "verify x --svid s", "x svid=s"},
	} {
		write(t, "team/c.yaml", c.file)
		if got := run(c.line + " --config team/c.yaml"); got != c.want {
			t.Errorf("%q:\n got %s\nwant %s", c.file, got, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	for file, want := range map[string]string{
		"offline: true\n\npolcy: p":  `c.yaml: line 3: unknown key "polcy"; did you mean policy?`,
		"rules: [{name: signed}]":    "where one value belongs; a configuration is one YAML mapping",
		"--policy: p":                "did you mean policy?",
		"Policy: p":                  "unknown key",
		"config: other.yaml":         "unknown key",
		"force: true":                "force is for one run, and a file is for all; remove the key, and give --force",
		"output: out.json":           "line 1: output must be one of mcp, cards",
		"help: true":                 "unknown key",
		"<<: {policy: p}":            "unknown key",
		"policy: a\npolicy: b":       "line 2: policy is also on line 1",
		"policy:":                    "line 1: policy is empty",
		"policy: ' '":                "policy is empty",
		"policy: ~":                  "policy is empty",
		"site: ''":                   "site is empty",
		"ca-cert: []":                "ca-cert is empty",
		"ca-cert: [a, '']":           "ca-cert is empty",
		"map: {'https://a/': }":      "map is empty",
		"policy: [a, b]":             "policy must be one value",
		"policy: {a: b}":             "policy must be one value",
		"sources: {a: b}":            "sources must be a list",
		"ca-cert:\n- [a]":            "line 2: ca-cert holds a list",
		"offline: no":                "offline must be true or false",
		"limit: many":                "line 1: limit: strconv",
		"policy: !env P":             "as a tag",
		"[a]: b":                     "plain name",
		"ca-cert:\n\t- a":            "not tabs",
		"":                           "it holds no keys",
		"dns: true\n# f\xfcr uns":    "line 2: not UTF-8",
		"d\x00n\x00s\x00:\x00":       "save the file as UTF-8",
		"# nothing":                  "one YAML mapping",
		"- policy":                   "one YAML mapping",
		"offline: true\n---\nlog: l": "c.yaml: ",
		"did: d\nsvid: s":            "none of the others",
		"ca-cert: &c [" + strings.Repeat("a,", 110_000) + "]\nmap: *c": limit.ConfigValues.Name,
		"#" + strings.Repeat(" ", int(limit.Config.Max)):               limit.Config.Name,
	} {
		write(t, "c.yaml", file)
		if got := run("verify x --config c.yaml"); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%.40q: got %.200s, want %s", file, got, want)
		}
	}
	for line, want := range map[string]string{
		"verify x --config=":             "it is empty",
		"verify x --config a --config b": "only one file",
		"verify x --config absent":       "--config: open absent",
		"release --config absent":        "--config: open absent",
		"release":                        `"site" not set`,
	} {
		if got := run(line); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestOnlyACommandThatAsksReadsAFileByDefault(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "ardsign.yaml", "site: s\noffline: true")
	write(t, "other.yaml", "site: o")
	for line, want := range map[string]string{"verify x": "x", "release": "offline=true site=s", "release --config other.yaml": "site=o"} {
		if got := run(line); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestAFileAsItWasSaved(t *testing.T) {
	t.Chdir(t.TempDir())
	const clean = "sources:\n  - a.example\npolicy: p\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	testpub.WantError(t, err, "")
	for _, file := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", " \t\n"), wide} {
		write(t, "c.yaml", file)
		if got := run("verify --config c.yaml"); got != "a.example policy=p" {
			t.Errorf("%q: got %s", file, got)
		}
	}
}

func TestTheParentOfALinkedFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "repo/team/c.yaml", "policy: ../p")
	if err := os.Symlink(filepath.Join("repo", "team"), "link"); err != nil {
		t.Skip(err)
	}
	if got := run("verify x --config link/c.yaml"); got != "x policy=repo/p" {
		t.Errorf("got %s", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("sources: &s [a, b]\nmap: {a: b}\nca-cert: *s\ndns: true"))
	f.Fuzz(func(t *testing.T, data []byte) {
		settings, _ := parse(data)
		for _, s := range settings {
			if len(s.values) == 0 || strings.Contains(fmt.Sprintf("%q", s.values), `[""`) {
				t.Errorf("%s is empty", s.key)
			}
		}
	})
}
