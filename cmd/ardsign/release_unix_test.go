//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

const siteManifest = "site/.well-known/ard.json"

// asProcess runs the command, and returns all that it printed.
func asProcess(t *testing.T, line string, more ...string) (string, error) {
	out, err := exec.CommandContext(t.Context(), "ardsign", append(strings.Fields(line), more...)...).CombinedOutput()
	return string(out), err
}

func mustRun(t *testing.T, line string, more ...string) string {
	t.Helper()
	out, err := asProcess(t, line, more...)
	if err != nil {
		t.Fatalf("ardsign %s: %v\n%s", line, err, out)
	}
	return out
}

func putFile(t *testing.T, path, content string) {
	testpub.WantError(t, os.WriteFile(path, []byte(content), 0o600), "")
}

func fileText(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	testpub.WantError(t, err, "")
	return string(data)
}

// newProject starts a project with one entry, in a new working directory.
func newProject(t *testing.T) {
	t.Chdir(t.TempDir())
	putFile(t, "notes.txt", "notes")
	mustRun(t, "init acme.example --site site --offline")
	mustRun(t, "add notes.txt")
}

func TestConcurrentEditsAreAllKept(t *testing.T) {
	newProject(t)
	testpub.WantError(t, os.Remove("ardsign.yaml"), "")
	var commands sync.WaitGroup
	for i := range 3 {
		for _, line := range []string{
			fmt.Sprintf("attest %s --all --type Report%d --file notes.txt --inline", siteManifest, i),
			fmt.Sprintf("withdraw %s --entry urn:air:acme.example:old%d --reason Reason%[2]d", siteManifest, i),
			fmt.Sprintf("keygen --key %d.key --did-doc site/.well-known/did.json", i),
			"sign " + siteManifest + " --key .ardsign/signing.key --offline",
		} {
			commands.Go(func() {
				if out, err := asProcess(t, line); err != nil {
					t.Errorf("%s: %s", line, out)
				}
			})
		}
	}
	commands.Wait()

	for _, want := range []string{"Report0", "Report1", "Report2", "Reason0", "Reason1", "Reason2"} {
		if !strings.Contains(fileText(t, siteManifest), want) {
			t.Errorf("%s is lost", want)
		}
	}
	if keys := mustRun(t, "did list --did-doc site/.well-known/did.json"); strings.Count(keys, "\n") != 4 {
		t.Errorf("of 4 keys there are:\n%s", keys)
	}
}

func TestAnEditMadeWhileACommandWaitsIsKept(t *testing.T) {
	server := testpub.NewServer(t)
	network := server.Flags()
	newProject(t)
	const manifest = `{"entries": [
		{"identifier": "urn:air:acme.example:a", "displayName": "A", "type": "a/b", "url": "https://cdn.example/slow"}]}`
	server.Handle("https://cdn.example/slow", func(http.ResponseWriter, *http.Request) {
		putFile(t, siteManifest, manifest+"\n\n")
	})
	for _, line := range []string{
		"sign " + siteManifest + " --key .ardsign/signing.key",
		"attest " + siteManifest + " --all --type Report --uri https://cdn.example/slow --did did:web:assessor.example",
		"release",
	} {
		putFile(t, siteManifest, manifest)
		out, _ := asProcess(t, line, network...)
		if !strings.Contains(out, "changed after it was read") || fileText(t, siteManifest) != manifest+"\n\n" {
			t.Errorf("%s printed %q", line, out)
		}
	}
}

// A CDN that still has the deployment before the last must not cause a fork.
func TestReleaseLooksPastACachedCheckpoint(t *testing.T) {
	server := testpub.NewServer(t)
	network := server.Flags()
	newProject(t)
	mustRun(t, "release --offline")
	cached, deployed := t.TempDir(), t.TempDir()
	testpub.WantError(t, os.CopyFS(cached, os.DirFS("site")), "")
	mustRun(t, "release --offline --force")
	testpub.WantError(t, os.CopyFS(deployed, os.DirFS("site")), "")
	server.Handle("https://acme.example/*", func(w http.ResponseWriter, r *http.Request) {
		file := filepath.Join(cached, r.URL.Path)
		if _, err := os.Stat(file); err != nil || r.URL.RawQuery != "" {
			file = filepath.Join(deployed, r.URL.Path)
		}
		http.ServeFile(w, r, file)
	})

	for _, path := range []string{"site", ".ardsign/log"} {
		testpub.WantError(t, os.RemoveAll(path), "")
	}
	if out := mustRun(t, "release --force", network...); !strings.Contains(out, "index 2 ") {
		t.Errorf("printed %q", out)
	}
}

func TestReleaseSurvivesKills(t *testing.T) {
	k := newKiller(t)
	newProject(t)
	const live = " --offline --map https://acme.example/=site"
	const checkLog = "log check --log site/ard-log --log-vkey log.vkey --state seen.json"
	mustRun(t, "release"+live)
	for !k.isDone() {
		// Every fourth round is a fresh checkout, which takes the log from the site.
		if k.runs%4 == 3 {
			mustRun(t, "release"+live)
			testpub.WantError(t, os.RemoveAll(".ardsign/log"), "")
		}
		before := fileText(t, siteManifest)
		out := k.run("release --force" + live)
		if strings.Contains(out, "released") && fileText(t, siteManifest) == before {
			t.Fatalf("run %d: an acknowledged release is lost", k.runs)
		}
		mustRun(t, "verify acme.example https://acme.example/.well-known/ai-catalog.json --log-vkey log.vkey"+live)
		mustRun(t, checkLog)
		checkNothingIsLeft(t)
	}
	mustRun(t, "release --force"+live)
	t.Log(mustRun(t, checkLog))
}

func checkNothingIsLeft(t *testing.T) {
	err := filepath.WalkDir("site", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), ".") && entry.Name() != ".well-known" {
			return fmt.Errorf("%s is left in the site", path)
		}
		return err
	})
	testpub.WantError(t, err, "")
}

func TestInitSurvivesKills(t *testing.T) {
	k := newKiller(t)
	const initialize = "init acme.example --site site --offline"
	for !k.isDone() {
		t.Chdir(t.TempDir())
		k.run(initialize)
		if _, err := os.Stat("ardsign.yaml"); err != nil {
			mustRun(t, initialize)
		}
		putFile(t, "notes.txt", "notes")
		mustRun(t, "add notes.txt")
		mustRun(t, "release --offline")
		mustRun(t, "verify acme.example --log-vkey log.vkey --offline --map https://acme.example/=site")
		checkNothingIsLeft(t)
	}
}

// BenchmarkReleaseFromGit counts the requests of one more release from a fresh checkout that has the log.
func BenchmarkReleaseFromGit(b *testing.B) {
	server := testpub.NewServer(b)
	live := b.TempDir()
	server.Handle("https://acme.example/*", http.FileServer(http.Dir(live)).ServeHTTP)
	run := func(args ...string) {
		var out bytes.Buffer
		if newApp(nil, &out, &out).run(b.Context(), args) != 0 {
			b.Fatal(&out)
		}
	}
	releases := 0
	change := func() {
		releases++
		testpub.WantError(b, os.WriteFile("notes.txt", []byte(strconv.Itoa(releases)), 0o600), "")
		run("add", "notes.txt", "--version", strconv.Itoa(releases))
	}
	b.Chdir(b.TempDir())
	run("init", "acme.example", "--site", "site", "--offline")
	for releases < 1000 {
		change()
		run("release", "--offline")
	}
	testpub.WantError(b, os.CopyFS(live, os.DirFS("site")), "")
	files := 0
	testpub.WantError(b, filepath.WalkDir(live, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files++
		}
		return err
	}), "")

	requests := 0
	for b.Loop() {
		for _, cache := range []string{"log", "released", "files", "undeployed"} {
			testpub.WantError(b, os.RemoveAll(filepath.Join(".ardsign", cache)), "")
		}
		change()
		before := len(server.Requests())
		run(append([]string{"release"}, server.Flags()...)...)
		requests = len(server.Requests()) - before
	}
	b.ReportMetric(float64(requests), "requests")
	b.ReportMetric(float64(files), "site-files")
}
