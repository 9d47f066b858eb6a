//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

// TestMonitorWorkflow runs the example's own script against a local git remote.
func TestMonitorWorkflow(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Name, Run string } }
	}
	data, err := os.ReadFile(filepath.Join(testpub.Root(t), "examples", "workflows", "monitor.yml"))
	testpub.WantError(t, err, "")
	testpub.WantError(t, yaml.Unmarshal(data, &workflow), "")
	script := "exit 1"
	for _, step := range workflow.Jobs["monitor"].Steps {
		if step.Name == "Save the state" {
			script = step.Run
		}
	}

	params := scriptParams(t, "testdata/monitor-workflow")
	setUp := params.Setup
	params.Setup = func(env *testscript.Env) error {
		if err := os.WriteFile(filepath.Join(env.WorkDir, "save.sh"), []byte(script), 0o600); err != nil {
			return err
		}
		return setUp(env)
	}
	testscript.Run(t, params)
}
