// Package testpeer runs other people's MCP programs for tests, on loopback. Those
// from npm need "npm ci" in the folder interop, and Node 24.
package testpeer

import (
	"bufio"
	"encoding/json"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// oldestNode is what the conformance suites need.
const oldestNode = 22

// Node returns a command that runs a script of the folder interop. Without Node
// or the packages, the test is skipped, or fails where ARDSIGN_TEST_PEERS is set.
func Node(tb testing.TB, script string, args ...string) *exec.Cmd {
	tb.Helper()
	program, dir := testpub.Peer(tb, "node"), filepath.Join(testpub.Root(tb), "interop")
	version, _ := exec.Command(program, "-p", "parseInt(process.versions.node)").Output()
	major, _ := strconv.Atoi(strings.TrimSpace(string(version)))
	_, err := os.Stat(filepath.Join(dir, "node_modules", "@modelcontextprotocol"))
	if (err != nil || major < oldestNode) && os.Getenv("ARDSIGN_TEST_PEERS") == "" {
		tb.Skipf("it needs Node %d or later, and npm ci in interop", oldestNode)
	}
	cmd := exec.Command(program, append([]string{script}, args...)...)
	cmd.Dir = dir
	return cmd
}

// Start starts a program that is killed when the test ends.
func Start(tb testing.TB, cmd *exec.Cmd) {
	tb.Helper()
	check(tb, cmd.Start())
	tb.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		_ = cmd.Wait()
	})
}

// Build builds a Go command, and returns its path.
func Build(tb testing.TB, pkg string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), filepath.Base(pkg)+".exe")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, pkg).CombinedOutput(); err != nil {
		tb.Fatalf("%v\n%s", err, out)
	}
	return path
}

// Everything starts the reference server, which has sessions or speaks SSE, and
// returns its URL.
func Everything(tb testing.TB, era testmcp.Era) string {
	tb.Helper()
	transport, path := "streamableHttp", "/mcp"
	if era == testmcp.SSE {
		transport, path = "sse", "/sse"
	}
	cmd := Node(tb, "everything.js", transport)
	cmd.Env = []string{} // one of its tools prints the environment
	return "http://127.0.0.1:" + firstLine(tb, cmd) + path
}

// Provider starts oidc-provider with the clients that provider.js describes, and returns its issuer.
func Provider(tb testing.TB, clients ...string) string {
	tb.Helper()
	cmd := Node(tb, "provider.js", clients...)
	cmd.Stderr = tb.Output()
	return firstLine(tb, cmd)
}

// firstLine starts a program, and returns the first line that it prints.
func firstLine(tb testing.TB, cmd *exec.Cmd) string {
	tb.Helper()
	stdout, err := cmd.StdoutPipe()
	check(tb, err)
	Start(tb, cmd)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(tb, err)
	return strings.TrimSpace(line)
}

// ConformanceServer starts the Go SDK's server for the conformance suite of an
// era, and returns its URL.
func ConformanceServer(tb testing.TB, era testmcp.Era) string {
	tb.Helper()
	program := Build(tb, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(tb, err)
	addr := listener.Addr().String()
	check(tb, listener.Close())

	Start(tb, exec.Command(program, "-http", addr, "-stateless="+strconv.FormatBool(era == testmcp.Stateless)))
	testmcp.Eventually(tb, "the conformance server listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return "http://" + addr + "/mcp"
}

// Checks holds, for each "scenario/check" of a suite, why it failed, or "".
type Checks map[string]string

// Conformance runs the suite of an era against a URL.
func Conformance(tb testing.TB, era testmcp.Era, url string) Checks {
	tb.Helper()
	dir := tb.TempDir()
	cmd := Node(tb, "node_modules/.bin/conformance", "server", "--url", url, "--requirements", string(era), "-o", dir)
	out, _ := cmd.CombinedOutput() // it fails if any check does
	files, err := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	if err != nil || len(files) == 0 {
		tb.Fatalf("the suite left no results: %v\n%s", err, out)
	}

	checks := Checks{}
	decoration := regexp.MustCompile(`^server-|-\d{4}-\d\d-\d\dT.*$`)
	for _, file := range files {
		data, err := os.ReadFile(file)
		check(tb, err)
		var results []struct{ ID, Status, ErrorMessage string }
		check(tb, json.Unmarshal(data, &results))
		scenario := decoration.ReplaceAllString(filepath.Base(filepath.Dir(file)), "")
		for _, result := range results {
			name := scenario + "/" + result.ID
			if result.Status == "SUCCESS" {
				checks[name] += ""
			} else if result.Status != "INFO" {
				checks[name] += result.Status + " " + result.ErrorMessage
			}
		}
	}
	return checks
}

// Passed returns the names of the checks that passed, sorted.
func (c Checks) Passed() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return c[name] != "" })
}

// WantSame fails the test for each check that passed directly but not through a
// relay, unless its name starts with one of the exceptions.
func WantSame(tb testing.TB, direct, relayed Checks, exceptions ...string) {
	tb.Helper()
	if len(direct.Passed()) == 0 {
		tb.Fatal("no check passed directly")
	}
	same := 0
	for _, name := range direct.Passed() {
		why, ran := relayed[name]
		switch {
		case ran && why == "":
			same++
		case !slices.ContainsFunc(exceptions, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
			tb.Errorf("%s passes directly, but not through the relay: %s", name, why)
		}
	}
	tb.Logf("%d of the %d checks that pass directly also pass through the relay", same, len(direct.Passed()))
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
