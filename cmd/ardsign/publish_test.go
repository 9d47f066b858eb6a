package main

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func init() {
	// mode FILE WANT compares a file's permissions, where the system has them.
	scriptCommands["mode"] = func(ts *testscript.TestScript, _ bool, args []string) {
		info, err := os.Stat(ts.MkAbs(args[0]))
		ts.Check(err)
		if got := info.Mode().String(); got != args[1] && runtime.GOOS != "windows" {
			ts.Fatalf("%s has mode %s", args[0], got)
		}
	}
}

func TestKeysOfCosign(t *testing.T) {
	testpub.Peer(t, "cosign")
	scriptsWith(t, "testdata/cosign")
}

func TestKeygenAddsToRealDocuments(t *testing.T) {
	paths := testpub.Glob(t, filepath.Join(testpub.Shared(t, "did"), "*.json"))
	for _, path := range paths {
		before, err := os.ReadFile(path)
		doc, key := filepath.Join(t.TempDir(), "did.json"), filepath.Join(t.TempDir(), "key.pem")
		if err != nil || os.WriteFile(doc, before, 0o600) != nil {
			t.Fatalf("cannot copy %s", path)
		}
		var stdout, stderr bytes.Buffer
		status := newApp(nil, &stdout, &stderr).run(t.Context(), []string{"keygen", "--key", key, "--did-doc", doc})
		after, _ := os.ReadFile(doc)
		if filepath.Base(path) == "path-did.json" {
			if _, err := os.Stat(key); status != 2 || err == nil || !bytes.Equal(before, after) {
				t.Errorf("%s: status %d, or a file was written", path, status)
			}
			continue
		}
		if status != 0 || bytes.Count(after, bytes.TrimSpace(stdout.Bytes())) != 2 {
			t.Errorf("%s: status %d: %s", path, status, &stderr)
		}
		for line := range bytes.Lines(before) {
			if !bytes.Contains(after, bytes.TrimRight(line, "],\n")) {
				t.Errorf("%s lost %q", path, line)
			}
		}
	}
}
