package interop

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpeer"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	initializeLine = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":` +
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`
	initializedLine = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	callLine        = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":%s}`
	simpleCall      = `{"name":"test_simple_text"}`
	simpleAnswer    = "simple text response"
)

// A caller is one way to the server. It sends a line, and returns the answer if one is due.
type caller struct {
	tb     testing.TB
	send   func(line string, isRequest bool) string
	lastID int
	// params are those of each call, and answer is part of its result. By default the call is simpleCall.
	params, answer string
}

func (c *caller) greet() {
	c.send(initializeLine, true)
	c.send(initializedLine, false)
}

func (c *caller) call() time.Duration {
	c.lastID++
	line := fmt.Sprintf(callLine, c.lastID, cmp.Or(c.params, simpleCall))
	start := time.Now()
	answer := c.send(line, true)
	elapsed := time.Since(start)
	if !strings.Contains(answer, cmp.Or(c.answer, simpleAnswer)) {
		c.tb.Fatalf("the answer is %s", answer)
	}
	return elapsed
}

func overHTTP(tb testing.TB, url string) *caller {
	var session string
	return &caller{tb: tb, send: func(line string, _ bool) string {
		req := must(http.NewRequest(http.MethodPost, url, strings.NewReader(line)))
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		if session != "" {
			req.Header.Set(wire.HeaderSession, session)
			req.Header.Set(wire.HeaderVersion, string(testmcp.Sessions))
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			tb.Fatal(err)
		}
		defer resp.Body.Close()
		if session == "" {
			session = resp.Header.Get(wire.HeaderSession)
		}
		return string(must(io.ReadAll(resp.Body)))
	}}
}

func overStdio(tb testing.TB, cmd *exec.Cmd) *caller {
	stdin, stdout := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	testpeer.Start(tb, cmd)
	return &caller{tb: tb, send: func(line string, isRequest bool) string {
		must(io.WriteString(stdin, line+"\n"))
		if !isRequest {
			return ""
		}
		for {
			if answer := must(stdout.ReadString('\n')); !strings.Contains(answer, `"method":"notifications/`) {
				return answer
			}
		}
	}}
}

// A race is connect, with a signed tool list and a rule on tools, and mcp-remote,
// which checks nothing, before the same loopback server.
type race struct {
	url                string
	connect, mcpRemote func() *exec.Cmd
}

func newRace(b *testing.B) race {
	url := testpeer.ConformanceServer(b, testmcp.Sessions)
	ardsign := testpeer.Build(b, ardsignPackage)
	args := publishLive(b, ardsign, testmcp.Sessions.Endpoint(url), true)
	remote := testpeer.Node(b, "node_modules/.bin/mcp-remote", url, "--allow-http", "--transport", "http-only", "--silent")
	return race{
		url:     url,
		connect: func() *exec.Cmd { return exec.Command(ardsign, args...) },
		mcpRemote: func() *exec.Cmd {
			cmd := exec.Command(remote.Path, remote.Args[1:]...)
			cmd.Dir, cmd.Env = remote.Dir, []string{"MCP_REMOTE_CONFIG_DIR=" + b.TempDir()}
			return cmd
		},
	}
}

func medianMillis(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// BenchmarkConnectCall takes turns between the three ways, so that each meets the same machine.
func BenchmarkConnectCall(b *testing.B) {
	const warmUp, turn = 1000, 50
	r := newRace(b)
	connect, mcpRemote := r.connect(), r.mcpRemote()
	callers := []*caller{overHTTP(b, r.url), overStdio(b, connect), overStdio(b, mcpRemote)}
	for _, c := range callers {
		c.greet()
		for range warmUp {
			c.call()
		}
	}
	times := make([][]time.Duration, len(callers))
	for b.Loop() {
		for i, c := range callers {
			for range turn {
				times[i] = append(times[i], c.call())
			}
		}
	}
	direct, ours, theirs := medianMillis(times[0]), medianMillis(times[1]), medianMillis(times[2])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(direct, "direct-ms")
	b.ReportMetric(ours, "connect-ms")
	b.ReportMetric(theirs, "mcp-remote-ms")
	b.ReportMetric(ours/direct, "times-direct")
	b.ReportMetric(theirs/ours, "times-faster")
	b.ReportMetric(peakMiB(connect), "connect-MiB")
	b.ReportMetric(peakMiB(mcpRemote), "mcp-remote-MiB")
}

// BenchmarkConnectStart times from the launch to the answer to a first call. For
// connect that includes discovery, the signatures, and checking the live tools.
func BenchmarkConnectStart(b *testing.B) {
	r := newRace(b)
	var connect, mcpRemote []time.Duration
	for b.Loop() {
		connect = append(connect, firstCall(b, r.connect()))
		mcpRemote = append(mcpRemote, firstCall(b, r.mcpRemote()))
	}
	ours, theirs := medianMillis(connect), medianMillis(mcpRemote)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "connect-ms")
	b.ReportMetric(theirs, "mcp-remote-ms")
	b.ReportMetric(theirs/ours, "times-faster")
}

// BenchmarkConnectToOneOfMany times connect, from its launch to the answer to a first call, in turn
// with verify of the whole site. That has 5,000 entries, with one signature and an inline card each.
func BenchmarkConnectToOneOfMany(b *testing.B) {
	others := make([]jsondoc.Value, 4999)
	for i := range others {
		card := fmt.Sprintf(`{"remotes":[{"type":"streamable-http","url":"https://acme.example/mcp/%d"}]}`, i)
		others[i] = testpub.Entry(fmt.Sprintf("urn:air:acme.example:tool%d", i), "", jsondoc.Value(card))
	}
	url := testpeer.ConformanceServer(b, testmcp.Sessions)
	ardsign := testpeer.Build(b, ardsignPackage)
	args := publishLive(b, ardsign, testmcp.Sessions.Endpoint(url), true, others...)
	verifyAll := append([]string{"verify", "acme.example"}, args[slices.Index(args, "--state"):]...)

	var connect, verify []time.Duration
	for b.Loop() {
		connect = append(connect, firstCall(b, exec.Command(ardsign, args...)))
		start := time.Now()
		must(exec.Command(ardsign, verifyAll...).Output())
		verify = append(verify, time.Since(start))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMillis(connect), "connect-ms")
	b.ReportMetric(medianMillis(verify), "verify-ms")
	b.ReportMetric(medianMillis(connect)/medianMillis(verify), "ratio")
}

// firstCall returns the time from the launch of a relay to the answer to a first call.
func firstCall(b *testing.B, cmd *exec.Cmd) time.Duration {
	start := time.Now()
	c := overStdio(b, cmd)
	defer cmd.Process.Kill() //nolint:errcheck // the test's end waits for it
	c.greet()
	c.call()
	return time.Since(start)
}

// peakMiB returns a running process's peak resident memory on Linux, and 0 elsewhere.
func peakMiB(cmd *exec.Cmd) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}
