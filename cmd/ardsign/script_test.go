package main

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// scriptPrograms are the programs that scripts can exec.
var scriptPrograms = map[string]func(){"ardsign": main}

// scriptCommands are the commands that scripts have beside testscript's own.
// Other test files add to both maps in init functions.
var scriptCommands = map[string]func(ts *testscript.TestScript, neg bool, args []string){
	"status":   scriptStatus,
	"replace":  scriptReplace,
	"json":     scriptJSON,
	"setenv":   scriptSetenv,
	"serve":    scriptServe,
	"requests": scriptRequests,
}

func TestMain(m *testing.M) { testscript.Main(testpub.ScratchHome{M: m}, scriptPrograms) }

func TestScripts(t *testing.T) { testscript.Run(t, scriptParams(t, "testdata")) }

type serverKey struct{}

// scriptParams runs the scripts of a folder. $ROOT is the module's folder.
func scriptParams(t *testing.T, dir string) testscript.Params {
	root := testpub.Root(t)
	return testscript.Params{Dir: dir, Cmds: scriptCommands, RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		server := testpub.NewServer(t)
		env.Values[serverKey{}] = server
		flags := server.Flags()
		env.Setenv("CONNECT", flags[0]+"="+flags[1])
		env.Setenv("CA", flags[2]+"="+flags[3])
		env.Setenv("ROOT", root)
		env.Setenv("HOME", t.TempDir())
		return nil
	}}
}

func scriptServer(ts *testscript.TestScript) *testpub.Server {
	return ts.Value(serverKey{}).(*testpub.Server)
}

// status N PROGRAM ARG... runs a program that must exit with status N.
func scriptStatus(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// replace FILE OLD NEW replaces the first OLD in a file.
func scriptReplace(ts *testscript.TestScript, _ bool, args []string) {
	content := ts.ReadFile(args[0])
	if !strings.Contains(content, args[1]) {
		ts.Fatalf("%s does not contain %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Replace(content, args[1], args[2], 1)), 0o600))
}

// [!] json FILE POINTER WANT compares a value, a string without its quotes.
// FILE may be stdout, and the last token of POINTER may be # for a length, in quotes.
func scriptJSON(ts *testscript.TestScript, neg bool, args []string) {
	doc, err := jsondoc.Parse([]byte(ts.ReadFile(args[0])))
	ts.Check(err)
	v := doc.Root
	for _, token := range strings.Split(args[1], "/")[1:] {
		elements := slices.Collect(v.Elements())
		if i, err := strconv.Atoi(token); err == nil && i < len(elements) {
			v = elements[i]
		} else if token == "#" && v.IsArray() {
			v = jsondoc.Int(int64(len(elements)))
		} else {
			v = v.Get(token)
		}
	}
	got := string(v.Compact())
	if v.IsString() {
		got = v.Text()
	}
	if (got == args[2]) == neg {
		ts.Fatalf("%s is %q", args[1], got)
	}
}

// setenv NAME FILE sets a variable to a file's content, less its final newline.
func scriptSetenv(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSuffix(ts.ReadFile(args[1]), "\n"))
}

// serve HOST DIR serves a folder as https://HOST/ to a command given $CONNECT $CA.
func scriptServe(ts *testscript.TestScript, _ bool, args []string) {
	scriptServer(ts).Handle("https://"+args[0]+"/*", http.FileServer(http.Dir(ts.MkAbs(args[1]))).ServeHTTP)
}

// requests URL N checks how often the server was asked for a URL.
func scriptRequests(ts *testscript.TestScript, _ bool, args []string) {
	if got := scriptServer(ts).Count(args[0]); strconv.Itoa(got) != args[1] {
		ts.Fatalf("%d requests for %s, want %s", got, args[0], args[1])
	}
}
