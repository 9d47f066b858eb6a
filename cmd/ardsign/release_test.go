package main

import (
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/internal/test/testmcp"
)

func init() {
	// deploy FROM TO makes one folder a copy of another.
	scriptCommands["deploy"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.RemoveAll(ts.MkAbs(args[1])))
		ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
	}

	// leaves DIR N checks the size in a log's checkpoint.
	scriptCommands["leaves"] = func(ts *testscript.TestScript, _ bool, args []string) {
		if size := strings.Split(ts.ReadFile(args[0]+"/checkpoint"), "\n")[1]; size != args[1] {
			ts.Fatalf("%s has %s leaves, want %s", args[0], size, args[1])
		}
	}

	// answer-all HOST[/PATH] STATUS [BODY] has a host answer every request alike, or each for one path.
	scriptCommands["answer-all"] = func(ts *testscript.TestScript, _ bool, args []string) {
		status, err := strconv.Atoi(args[1])
		ts.Check(err)
		route := "https://" + args[0]
		if !strings.Contains(args[0], "/") {
			route += "/*"
		}
		scriptServer(ts).Handle(route, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(status)
			_, _ = w.Write([]byte(strings.Join(args[2:], " ")))
		})
	}

	// live-server URL ERA FILE serves an MCP server that lists what is in a file.
	scriptCommands["live-server"] = func(ts *testscript.TestScript, _ bool, args []string) {
		server := testmcp.New(testmcp.Era(args[1]), ts.ReadFile(args[2]))
		scriptServer(ts).Handle(args[0], server.ServeHTTP)
	}
}
