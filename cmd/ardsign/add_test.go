package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func init() { scriptCommands["zip-holds"] = scriptZipHolds }

// zip-holds FILE NAME... compares the members of an archive. A name that ends in * is executable.
func scriptZipHolds(ts *testscript.TestScript, _ bool, args []string) {
	archive, err := zip.OpenReader(ts.MkAbs(args[0]))
	ts.Check(err)
	defer archive.Close()
	var names []string
	for _, file := range archive.File {
		if file.Mode()&0o100 != 0 {
			file.Name += "*"
		}
		names = append(names, file.Name)
	}
	if !slices.Equal(names, args[1:]) {
		ts.Fatalf("it holds %q", names)
	}
}

// enterNewProject makes a project for acme.example the working directory.
func enterNewProject(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a log in a folder cannot be written")
	}
	t.Chdir(t.TempDir())
	wantRun(t, "init acme.example --site site --offline", 0, "")
}

func wantRun(t *testing.T, line string, status int, says string) {
	t.Helper()
	if got, out := inProcess(t, "", line); got != status || !strings.Contains(out, says) {
		t.Fatalf("%s: status %d, want %d and %q:\n%s", line, got, status, says, out)
	}
}

func TestAddRealServers(t *testing.T) {
	for _, file := range testpub.Glob(t, filepath.Join(testpub.Shared(t, "servers"), "*.json")) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			testpub.WantError(t, err, "")
			enterNewProject(t)
			testpub.WantError(t, os.WriteFile("server.json", data, 0o600), "")
			if bytes.Contains(data, []byte("${VERSION}")) {
				wantRun(t, "add server.json --offline", 2, "is a placeholder")
				return
			}
			wantRun(t, "add server.json --offline", 0, "added")
			wantRun(t, "release --offline", 0, "")
			wantRun(t, "verify acme.example --offline --map https://acme.example/=site", 0, "")
		})
	}
}

const liveURL = "https://mcp.acme.example/mcp"

// serveLive serves an MCP server with a serverInfo and tools, to those who send authorization.
// It returns the command that adds it.
func serveLive(t *testing.T, info jsondoc.Value, tools, authorization string) string {
	web, live := testpub.NewServer(t), testmcp.New(testmcp.Stateless, tools)
	web.Handle(liveURL, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != authorization {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		answer := httptest.NewRecorder()
		live.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		w.WriteHeader(answer.Code)
		_, _ = io.WriteString(w, strings.Replace(answer.Body.String(), `{"name":"test","version":"1"}`, string(info), 1))
	})
	return "add " + liveURL + " " + strings.Join(web.Flags(), " ")
}

func TestALiveServersCardMeetsTheSchema(t *testing.T) {
	enterNewProject(t)
	long := strings.Repeat("é", 101)
	info := jsondoc.Absent.SetText("name", "Acme/My Shop!").SetText("title", long).SetText("description", "a\n"+long)
	add := serveLive(t, info, `{"tools":[]}`, "")
	member := func(name string) string {
		data, err := os.ReadFile("site/ard/mcp/my-shop.json")
		testpub.WantError(t, err, "")
		doc, err := jsondoc.Parse(data)
		testpub.WantError(t, err, "")
		return doc.Root.Get(name).Text()
	}

	wantRun(t, add, 0, "states no version")
	if member("name") != "example.acme/my-shop" || member("version") != "0.1.0" {
		t.Errorf("it is %s %s", member("name"), member("version"))
	}
	for _, name := range []string{"title", "description"} {
		if n := utf8.RuneCountInString(member(name)); n != 100 {
			t.Errorf("the %s has %d characters", name, n)
		}
	}
	wantRun(t, add+" --version 2.0.0", 0, "updated")
	wantRun(t, add, 0, "unchanged")
	for _, version := range []string{"^1.2.3", ">=1", "1.x", "1.2.*", strings.Repeat("1", 256)} {
		wantRun(t, add+" --version "+version, 2, "cannot have the version")
	}
	wantRun(t, add+" --name "+strings.Repeat("a", 200), 2, "over 200 characters")
}

func TestAddPublishesNoKeyThatItIsTold(t *testing.T) {
	enterNewProject(t)
	key, err := os.ReadFile(".ardsign/log.key")
	testpub.WantError(t, err, "")
	told := jsondoc.String(string(key))
	wantRun(t, serveLive(t, `{"name":"a","version":`+told+`}`, `{"tools":[]}`, ""), 2, "the card of")
	wantRun(t, serveLive(t, `{"name":"a"}`, `{"tools":[],"instructions":`+string(told)+`}`, ""), 2, "the tool list of")
	wantRun(t, serveLive(t, `{"name":"a"}`, `{"tools":[]}`, "")+" --query "+string(key), 2, "the entry ")

	t.Setenv("SHOP_KEY", "Bearer open-sesame")
	echo := serveLive(t, `{"name":"a"}`, `{"tools":[],"instructions":"You sent open-sesame."}`, "")
	wantRun(t, echo+" --header X-Key=SHOP_KEY", 2, "repeats the value of the header X-Key")
}

func TestAddUsesStoredTokens(t *testing.T) {
	enterNewProject(t)
	folder := t.TempDir()
	add := serveLive(t, `{"name":"shop","version":"1"}`, `{"tools":[]}`, "Bearer sesame") + " --token-dir " + folder
	wantRun(t, add, 3, "sign in first with ardsign tools "+liveURL)

	digest := sha256.Sum256([]byte(liveURL))
	tokens := `{"version":1,"endpoint":"` + liveURL + `","accessToken":"sesame","issued":"2026-01-01T00:00:00Z"}`
	err := os.WriteFile(filepath.Join(folder, fmt.Sprintf("%x.json", digest[:16])), []byte(tokens), 0o600)
	testpub.WantError(t, err, "")
	wantRun(t, add, 0, "added urn:air:acme.example:shop")
}

func TestAddNamesChangedToolsAfterABuild(t *testing.T) {
	enterNewProject(t)
	wantRun(t, serveLive(t, `{"name":"a","version":"1"}`, `{"tools":[]}`, ""), 0, "added")
	testpub.WantError(t, os.RemoveAll("site/ard"), "")
	wantRun(t, serveLive(t, `{"name":"a","version":"2"}`, `{"tools":[{"name":"erase"}]}`, ""), 0, "erase")
}
