package interop

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpeer"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const conformanceServer = "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"

// everythingOverStdio returns the command of server-everything.
func everythingOverStdio(tb testing.TB) []string {
	node := testpeer.Node(tb, "")
	return []string{node.Path, filepath.Join(node.Dir, "node_modules/@modelcontextprotocol/server-everything/dist/index.js")}
}

// connectLocal returns the arguments with which ardsign relays to a command, with a rule on tools and a state of its own.
func connectLocal(tb testing.TB, command []string, flags ...string) []string {
	dir := tb.TempDir()
	rules := filepath.Join(dir, "policy.yaml")
	must(0, os.WriteFile(rules, []byte("version: 1\nrules: [{name: all, tools: {deny: [get-env]}}]\n"), 0o600))
	args := append([]string{"connect", "--policy", rules, "--state", filepath.Join(dir, "state.json")}, flags...)
	return append(append(args, "--"), command...)
}

func TestOfficialClientWithALocalServer(t *testing.T) {
	server := everythingOverStdio(t)
	ardsign := testpeer.Build(t, ardsignPackage)
	lock := filepath.Join(t.TempDir(), "ard.lock")
	must(exec.Command(ardsign, append([]string{"pin", "--lock", lock, "--"}, server...)...).Output())
	held := connectLocal(t, server)
	for _, args := range [][]string{held, held, connectLocal(t, server, "--lock", lock)} {
		client := testpeer.Node(t, "connect-client.js", append([]string{ardsign}, args...)...)
		var log bytes.Buffer
		client.Stderr = &log
		got, err := client.Output()
		if err != nil || string(got) != clientReport || strings.Contains(log.String(), "ardsign review") {
			t.Errorf("error %v, and:\n%s%s", err, got, &log)
		}
	}
}

// The server behind the same front with no relay is the baseline, so no check is excused.
func TestConformanceOfALocalServer(t *testing.T) {
	testpeer.Node(t, "")
	ardsign, server := testpeer.Build(t, ardsignPackage), testpeer.Build(t, conformanceServer)
	for _, era := range []testmcp.Era{testmcp.Sessions, testmcp.Stateless} {
		t.Run(string(era), func(t *testing.T) {
			through := func(program string, args ...string) testpeer.Checks {
				front := httptest.NewServer(newStdioFront(t, program, args))
				defer front.Close()
				defer front.CloseClientConnections()
				return testpeer.Conformance(t, era, front.URL+"/mcp")
			}
			testpeer.WantSame(t, through(server), through(ardsign, connectLocal(t, []string{server})...))
		})
	}
}

// packageServer lists one tool, which is named after the package's version.
const packageServer = `#!/usr/bin/env node
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const tools = [{ name: "v" + require("./package.json").version }], { id } = JSON.parse(line);
  if (id) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: { capabilities: {}, tools } }));
});`

// serveRegistry serves the package docs, in each major version up to newest.
func serveRegistry(t *testing.T, newest *atomic.Int64) string {
	manifest := func(version string) string {
		return fmt.Sprintf(`"name":"docs","version":%q,"bin":{"docs":"server.js"}`, version)
	}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if version, isTarball := strings.CutPrefix(r.URL.Path, "/tarball/"); isTarball {
			zipped := gzip.NewWriter(w)
			files := tar.NewWriter(zipped)
			for name, content := range map[string]string{"package.json": "{" + manifest(version) + "}", "server.js": packageServer} {
				must(0, files.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o755, Size: int64(len(content))}))
				must(files.Write([]byte(content)))
			}
			must(0, files.Close())
			must(0, zipped.Close())
			return
		}
		var versions []string
		for major := range newest.Load() {
			version := fmt.Sprintf("%d.0.0", major+1)
			versions = append(versions,
				fmt.Sprintf(`%q:{%s,"dist":{"tarball":"http://%s/tarball/%s"}}`, version, manifest(version), r.Host, version))
		}
		fmt.Fprintf(w, `{"name":"docs","dist-tags":{"latest":"%d.0.0"},"versions":{%s}}`, newest.Load(), strings.Join(versions, ","))
	}))
	t.Cleanup(registry.Close)
	return registry.URL
}

func TestTheRealNpxIsHeldAtAVersion(t *testing.T) {
	testpub.Peer(t, "npx")
	ardsign, home := testpeer.Build(t, ardsignPackage), t.TempDir()
	var newest atomic.Int64
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "npm_config_registry=" + serveRegistry(t, &newest),
		"npm_config_update_notifier=false", "npm_config_audit=false",
	}
	want := func(output string, args ...string) {
		t.Helper()
		cmd := exec.Command(ardsign, args...)
		cmd.Dir, cmd.Env = home, env
		if got, _ := cmd.CombinedOutput(); !strings.Contains(string(got), output) {
			t.Errorf("%s: want %s in:\n%s", args, output, got)
		}
	}
	for _, version := range []int64{1, 2} {
		newest.Store(version)
		want(`"v1.0.0"`, "tools", "--", "npx", "-y", "docs@latest")
	}
	want("version: 1.0.0 -> 2.0.0", "review", "--approve")
	want(`"v2.0.0"`, "tools", "--", "npx", "-y", "docs@latest")
	want("npm view docs@3 failed: E404", "tools", "--", "npx", "-y", "docs@3")
}

// BenchmarkLocalCall takes turns between a server that is started directly and one behind connect.
func BenchmarkLocalCall(b *testing.B) {
	const warmUp, turn = 2000, 50
	ardsign := testpeer.Build(b, ardsignPackage)
	servers := []struct {
		name, params, answer string
		command              []string
	}{
		{"server-everything", `{"name":"echo","arguments":{"message":"hi"}}`, "Echo: hi", everythingOverStdio(b)},
		{"go-sdk", simpleCall, simpleAnswer, []string{testpeer.Build(b, conformanceServer)}},
	}
	for _, s := range servers {
		b.Run(s.name, func(b *testing.B) {
			connect := exec.Command(ardsign, connectLocal(b, s.command)...)
			callers := []*caller{overStdio(b, exec.Command(s.command[0], s.command[1:]...)), overStdio(b, connect)}
			for _, c := range callers {
				c.params, c.answer = s.params, s.answer
				c.greet()
				c.send(`{"jsonrpc":"2.0","id":"list","method":"tools/list"}`, true)
				for range warmUp {
					c.call()
				}
			}
			var times [2][]time.Duration
			for b.Loop() {
				for i, c := range callers {
					for range turn {
						times[i] = append(times[i], c.call())
					}
				}
			}
			direct, ours := medianMillis(times[0]), medianMillis(times[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(direct, "direct-ms")
			b.ReportMetric(ours, "connect-ms")
			b.ReportMetric(ours/direct, "times-direct")
			b.ReportMetric(peakMiB(connect), "connect-MiB")
		})
	}
}

// BenchmarkLocalCallOfTheOfficialClient is the same for a client that does a client's work.
func BenchmarkLocalCallOfTheOfficialClient(b *testing.B) {
	server := everythingOverStdio(b)
	connect := append([]string{testpeer.Build(b, ardsignPackage)}, connectLocal(b, server)...)
	commands := must(json.Marshal([][]string{server, connect}))
	var direct, ours float64
	for b.Loop() {
		must(fmt.Sscan(string(must(testpeer.Node(b, "time-calls.js", string(commands)).Output())), &direct, &ours))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(direct, "direct-ms")
	b.ReportMetric(ours, "connect-ms")
	b.ReportMetric(ours/direct, "times-direct")
}
