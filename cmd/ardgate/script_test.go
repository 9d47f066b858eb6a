//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/test/testpeer"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// TestScripts runs ardgate beside the real ardsign, on the sample site.
func TestScripts(t *testing.T) {
	bin := t.TempDir()
	check(t, os.Rename(testpeer.Build(t, "../ardsign"), filepath.Join(bin, "ardsign")))
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("FREE", "127.0.0.1:0")
			return os.CopyFS(env.WorkDir, os.DirFS("../../testdata/sample"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// start ardgate ARG... runs a gate until the test ends, and sets $GATE.
			"start": func(ts *testscript.TestScript, _ bool, args []string) {
				env := []string{"WEATHER_KEY=" + ts.Getenv("WEATHER_KEY")}
				p := launchIn(t, ts.MkAbs("."), env, args[0], args[1:]...)
				p.awaitLog(`"msg":"ready"`)
				ts.Setenv("GATE", p.url)
			},
			// answer PATTERN PATH [BODY] asks $GATE until its status and body match, and prints them.
			"answer": func(ts *testscript.TestScript, _ bool, args []string) {
				gate := &process{tb: t, url: ts.Getenv("GATE"), client: http.DefaultClient}
				var got string
				defer func() { fmt.Fprint(ts.Stdout(), got) }()
				err := waitUntil(func() bool {
					r := gate.do(args[1], strings.Join(args[2:], ""))
					got = fmt.Sprint(r.status, " ", r.body)
					return regexp.MustCompile(args[0]).MatchString(got)
				})
				ts.Check(err)
			},
		},
	})
}

func TestKubernetesExample(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(testpub.Root(t), "examples", "kubernetes", "ardgate.yaml"))
	check(t, err)
	var configMap struct{ Data map[string]string }
	first, _, _ := strings.Cut(string(data), "\n---\n")
	check(t, yaml.Unmarshal([]byte(first), &configMap))
	dir := t.TempDir()
	for name, content := range configMap.Data {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}

	if !strings.Contains(configMap.Data["ardgate.yaml"], "state: /var/lib/ardgate/") || !strings.Contains(string(data), "mountPath: /var/lib/ardgate}") {
		t.Error("the state is on no volume")
	}

	w := newWorld(t, "")
	w.publish(described("weather"))
	args := append(w.Flags(), "--state", filepath.Join(dir, "state.json"), "--config", filepath.Join(dir, "ardgate.yaml"), "--listen", "127.0.0.1:0")
	g := launch(t, []string{tokenVariable + "=token"}, "ardgate", args...)
	g.awaitLog(`"msg":"ready"`)
	if got := g.do("/agents", "", "Host", "ardgate.agents.svc"); got.identifiers() != weather {
		t.Error(got.body)
	}
}
