package main

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

func init() {
	scriptCommands["clonedir"] = scriptCloneDir
	scriptCommands["keptcheckpoint"] = scriptKeptCheckpoint
	scriptCommands["setvkey"] = scriptSetVKey
	scriptCommands["redirect-host"] = scriptRedirectHost
}

// redirect-host FROM TO sends every request for one host to the same path on another.
func scriptRedirectHost(ts *testscript.TestScript, _ bool, args []string) {
	scriptServer(ts).Handle("https://"+args[0]+"/*", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://"+args[1]+r.URL.Path, http.StatusMovedPermanently)
	})
}

// setvkey FILE KEYFILE puts a log's public key in the place of VKEY.
func scriptSetVKey(ts *testscript.TestScript, _ bool, args []string) {
	named := strings.Replace(ts.ReadFile(args[0]), "VKEY", strings.TrimSpace(ts.ReadFile(args[1])), 1)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(named), 0o600))
}

// keptcheckpoint STATE FILE checks that a checkpoint was kept beside a state file.
func scriptKeptCheckpoint(ts *testscript.TestScript, _ bool, args []string) {
	kept, err := filepath.Glob(ts.MkAbs(args[0]) + ".*.checkpoint")
	ts.Check(err)
	if !slices.ContainsFunc(kept, func(path string) bool { return ts.ReadFile(path) == ts.ReadFile(args[1]) }) {
		ts.Fatalf("%s is none of %v", args[1], kept)
	}
}

// clonedir FROM TO copies a folder.
func scriptCloneDir(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
}

type brokenPipe struct{}

func (brokenPipe) Write([]byte) (int, error) { return 0, errors.New("broken pipe") }

func TestMonitorSavesOnlyWhatItPrinted(t *testing.T) {
	dir, server, log := t.TempDir(), testpub.NewServer(t), testlog.New(t)
	acme := server.Publisher("acme.example")
	manifest := acme.Snapshot(testpub.Manifest())
	server.Put("https://acme.example/.well-known/ard.json", string(manifest))
	log.Append(log.Leaf(manifest, time.Now(), tlog.Evidence{}, acme))
	log.Save(dir)
	for _, format := range []string{"--json=false", "--json"} {
		state := filepath.Join(t.TempDir(), "state.json")
		args := append([]string{"monitor", "acme.example", "--log", dir, "--log-vkey", log.VKey, "--state", state, format}, server.Flags()...)
		for _, stdout := range []io.Writer{brokenPipe{}, io.Discard} {
			status := newApp(nil, stdout, io.Discard).run(t.Context(), args)
			_, err := os.Stat(state)
			if printed := stdout == io.Discard; (status == 0) != printed || (err == nil) != printed {
				t.Errorf("%s to %T: status %d, state: %v", format, stdout, status, err)
			}
		}
	}
}

func TestAuditDemandsTheQuorum(t *testing.T) {
	log, a, b := testlog.New(t), testlog.NewWitness(t, "a.example"), testlog.NewWitness(t, "b.example")
	policy := filepath.Join(t.TempDir(), "log.policy")
	text := "log " + log.VKey + "\nwitness a " + a.VKey + "\nwitness b " + b.VKey + "\ngroup both all a b\nquorum both\n"
	if err := os.WriteFile(policy, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	once := a.Cosign(log.Files["checkpoint"], time.Now())
	for second, want := range map[*testlog.Witness]int{a: 1, b: 0} {
		dir := t.TempDir()
		log.Files["checkpoint"] = second.Cosign(once, time.Now())
		log.Save(dir)
		for _, command := range [][]string{{"log", "check"}, {"history", "acme.example"}} {
			if got := newApp(nil, io.Discard, io.Discard).run(t.Context(), append(command, "--log", dir, "--log-policy", policy)); got != want {
				t.Errorf("%v: status %d, want %d", command, got, want)
			}
		}
	}
}
