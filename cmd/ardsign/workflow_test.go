//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

// stepOf returns the script of a step of a sample workflow.
func stepOf(t *testing.T, file, name string) string {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Name, Run string } }
	}
	data, err := os.ReadFile(filepath.Join(testpub.Root(t), "examples", "workflows", file))
	testpub.WantError(t, err, "")
	testpub.WantError(t, yaml.Unmarshal(data, &workflow), "")
	for _, job := range workflow.Jobs {
		for _, step := range job.Steps {
			if step.Name == name {
				return step.Run
			}
		}
	}
	t.Fatalf("%s has no step %q", file, name)
	return ""
}

// runWithSteps runs the scripts of a folder, each with the steps as files and git at hand.
func runWithSteps(t *testing.T, dir string, steps map[string]string) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	params := scriptParams(t, dir)
	setUp := params.Setup
	params.Setup = func(env *testscript.Env) error {
		for name, script := range steps {
			if err := os.WriteFile(filepath.Join(env.WorkDir, name), []byte(script), 0o600); err != nil {
				return err
			}
		}
		return setUp(env)
	}
	testscript.Run(t, params)
}

// TestMonitorWorkflow runs the example's own script against a local git remote.
func TestMonitorWorkflow(t *testing.T) {
	runWithSteps(t, "testdata/monitor-workflow", map[string]string{"save.sh": stepOf(t, "monitor.yml", "Save the state")})
}

// TestReleaseWorkflow does the same through a team's year. Its release reaches the tests' own server.
func TestReleaseWorkflow(t *testing.T) {
	restore, push := stepOf(t, "release.yml", "Put back the log"), stepOf(t, "release.yml", "Push the log")
	if stepOf(t, "release-kms.yml", "Push the log") != push || stepOf(t, "release-kms.yml", "Put back the log") != restore ||
		stepOf(t, "release-check.yml", "Put back the log") != restore {
		t.Error("the sample workflows keep the log in different ways")
	}
	runWithSteps(t, "testdata/release-workflow", map[string]string{
		"restore.sh": restore,
		"release.sh": strings.TrimSpace(stepOf(t, "release.yml", "Release")) + ` "$CONNECT" "$CA"`,
		"push.sh":    push,
	})
}
