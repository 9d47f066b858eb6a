package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func init() {
	scriptCommands["pinserver"] = scriptPinServer
	scriptCommands["pinsample"] = scriptPinSample
}

// pinserver URL LIST [TOKEN] serves the tool list in a file, to those who bear the token.
func scriptPinServer(ts *testscript.TestScript, _ bool, args []string) {
	server := testmcp.New(testmcp.Stateless, ts.ReadFile(args[1]))
	scriptServer(ts).Handle(args[0], func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != strings.Join(args[2:], " ") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		server.ServeHTTP(w, r)
	})
}

// pinsample DIR NAME copies the sample repository, and writes the scripts of its workflow NAME to step.sh.
func scriptPinSample(ts *testscript.TestScript, _ bool, args []string) {
	sample := os.DirFS(filepath.Join(ts.Getenv("ROOT"), "examples", "vendors"))
	ts.Check(os.CopyFS(ts.MkAbs(args[0]), sample))
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	ts.Check(yaml.Unmarshal([]byte(ts.ReadFile(filepath.Join(args[0], ".github", "workflows", args[1]+".yml"))), &workflow))
	var script []byte
	for _, step := range workflow.Jobs[args[1]].Steps {
		script = append(script, step.Run+"\n"...)
	}
	ts.Check(os.WriteFile(ts.MkAbs("step.sh"), script, 0o600))
}

func TestSampleWorkflowsPassActionlint(t *testing.T) {
	workflows, _ := filepath.Glob(filepath.Join(testpub.Root(t), "examples", "vendors", ".github", "workflows", "*.yml"))
	if output, err := exec.CommandContext(t.Context(), testpub.Peer(t, "actionlint"), workflows...).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

// The main job on real sites. Some list documents that their folders lack.
func TestPinRealSites(t *testing.T) {
	params := scriptParams(t, filepath.Join("testdata", "pinsites"))
	sites, setup := testpub.Shared(t, "sites"), params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("SITES", sites)
		return setup(env)
	}
	testscript.Run(t, params)
}
