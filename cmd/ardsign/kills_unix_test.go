//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// A killer runs commands and kills them at random points, as often as ARDSIGN_TEST_KILLS says.
type killer struct {
	*testing.T
	random *rand.Rand
	// span follows the length of a run, so that kills fall all over it whatever the machine's load.
	span                 time.Duration
	runs, killed, wanted int
	// stdin is each run's input, and status the exit status that a run may have beside 0.
	stdin  string
	status int
}

func newKiller(t *testing.T) *killer {
	wanted, _ := strconv.Atoi(os.Getenv("ARDSIGN_TEST_KILLS"))
	if wanted == 0 {
		t.Skip("set ARDSIGN_TEST_KILLS to a number of kills")
	}
	k := &killer{T: t, random: rand.New(rand.NewPCG(1, 2)), span: 100 * time.Millisecond, wanted: wanted}
	t.Cleanup(func() { t.Logf("%d of %d runs were killed", k.killed, k.runs) })
	return k
}

func (k *killer) isDone() bool { return k.killed >= k.wanted }

// run returns what the command printed before it ended or was killed.
func (k *killer) run(line string) string {
	var out bytes.Buffer
	cmd := exec.CommandContext(k.Context(), "ardsign", strings.Fields(line)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(k.stdin), &out, &out
	testpub.WantError(k, cmd.Start(), "")
	timer := time.AfterFunc(time.Duration(k.random.Int64N(int64(k.span))), func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait()
	timer.Stop()

	k.runs++
	switch cmd.ProcessState.ExitCode() {
	case -1:
		k.killed++
		k.span += k.span / 50
	case 0, k.status:
		k.span -= k.span / 10
	default:
		k.Fatalf("run %d: %s", k.runs, &out)
	}
	return out.String()
}

// Each run approves one more entry of a signed site, and adds to a state file.
func TestPinSurvivesKills(t *testing.T) {
	k := newKiller(t)
	t.Chdir(t.TempDir())
	acme := testpub.NewSigner(t, "acme.example")
	acme.IssuedAt = acme.IssuedAt.Add(-time.Hour)
	putFile(t, "did.json", acme.Document())
	const pin = "pin ard.json --lock ard.lock --state ard.state --did-doc did.json --offline --force"
	var acknowledged []string
	for !k.isDone() {
		identifier := "urn:air:acme.example:run" + strconv.Itoa(k.runs)
		acme.IssuedAt = acme.IssuedAt.Add(time.Millisecond)
		putFile(t, "ard.json", string(acme.Snapshot(testpub.Manifest(testpub.Entry(identifier, "", "{}")))))
		if strings.Contains(k.run(pin), "pinned") {
			acknowledged = append(acknowledged, identifier)
		}

		// Both files open, whatever else the check finds.
		if out, _ := asProcess(t, pin+" --check"); strings.Contains(out, "error") {
			t.Fatalf("run %d: %s", k.runs, out)
		}
		lock, _ := os.ReadFile("ard.lock")
		for _, identifier := range acknowledged {
			if !bytes.Contains(lock, []byte(`"`+identifier+`"`)) {
				t.Fatalf("run %d: the approval of %s is lost", k.runs, identifier)
			}
		}
	}
	t.Logf("%d approvals were acknowledged", len(acknowledged))
}

// Runs protect and undo by turns. A file that a run has named is rewritten, and any other is whole.
func TestProtectSurvivesKills(t *testing.T) {
	k := newKiller(t)
	t.Chdir(t.TempDir())
	plain := map[string]string{
		".mcp.json":      `{"mcpServers": {"a": {"url": "https://a.example/mcp?key=1234", "headers": {"Key": "k"}}}}`,
		"mcp.json":       "// VS Code\n" + `{"servers": {"a": {"command": "a"}, "b": {"command": "b", "args": ["c"]}}}`,
		"opencode.jsonc": `{"mcp": {"a": {"type": "local", "command": ["a", "b"]}}}`,
		"config.toml":    "[mcp_servers.a]\ncommand = 'a'\n[mcp_servers.b]\nurl = 'https://b.example/mcp'\n",
	}
	protect, protected := "protect", map[string]string{}
	for name, content := range plain {
		putFile(t, name, content)
		mustRun(t, "protect", name)
		protect += " " + name
		protected[name] = fileText(t, name)
	}
	lines := []string{protect + " --undo", protect}
	contents := []map[string]string{plain, protected}
	for !k.isDone() {
		line, before, after := lines[k.runs%2], contents[1-k.runs%2], contents[k.runs%2]
		out := k.run(line)
		for name := range plain {
			isAcknowledged := strings.Contains("\n"+out, "\n"+name+"\n")
			if got := fileText(t, name); got != after[name] && (isAcknowledged || got != before[name]) {
				t.Fatalf("run %d printed %q, and %s holds %q", k.runs, out, name, got)
			}
		}
		mustRun(t, line)
		for name := range plain {
			if got := fileText(t, name); got != after[name] {
				t.Fatalf("after run %d, %s leaves %q", k.runs, line, got)
			}
		}
		if left, _ := os.ReadDir("."); len(left) != len(plain) {
			t.Fatalf("after run %d, %s leaves the files %v", k.runs, line, left)
		}
	}
}

// listAndCall is what a client sends that lists a server's tools, and calls one.
const listAndCall = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/list"}
{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"forecast"}}
`

// wantAnswer runs a connect to its end, for a client that sends listAndCall.
func (k *killer) wantAnswer(line, want string) {
	k.Helper()
	cmd := exec.CommandContext(k.Context(), "ardsign", strings.Fields(line)...)
	cmd.Stdin = strings.NewReader(listAndCall)
	out, _ := cmd.CombinedOutput()
	if !bytes.Contains(out, []byte(want)) {
		k.Fatalf("after run %d, want %q:\n%s", k.runs, want, out)
	}
}

// Each run approves another change of a server's tools.
func TestReviewSurvivesKills(t *testing.T) {
	k := newKiller(t)
	t.Chdir(t.TempDir())
	const connect = "connect --name docs --state ard.state -- localserver live.json"
	const approve = "review docs --approve --state ard.state"
	putFile(t, "live.json", relayedTools)
	k.wantAnswer(connect, "called forecast")
	acknowledged := 0
	for !k.isDone() {
		putFile(t, "live.json", strings.Replace(relayedTools, "Tomorrow", "Day "+strconv.Itoa(k.runs), 1))
		k.wantAnswer(connect, "tool_changed")
		if strings.Contains(k.run(approve), "approved  docs") {
			acknowledged++
		} else {
			mustRun(t, approve)
		}
		k.wantAnswer(connect, "called forecast")
	}
	t.Logf("%d approvals were acknowledged", acknowledged)
}

// Each round meets a new local server, a new release of an entry, and the withdrawal of that release.
func TestConnectSurvivesKills(t *testing.T) {
	k := newKiller(t)
	k.stdin, k.status = listAndCall, 1
	site := newRelayedSite(t)
	site.signer.IssuedAt = site.signer.IssuedAt.Add(-24 * time.Hour)
	site.Handle(relayedURL, testmcp.New(testmcp.Sessions, relayedTools).ServeHTTP)
	outage := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
	const connect = "connect --state ard.state --audit calls.log "
	remote := connect + relayedID + " " + strings.Join(site.Flags(), " ")
	t.Chdir(t.TempDir())
	var lists, calls, withdrawals int
	for !k.isDone() {
		version := "1.0." + strconv.Itoa(k.runs)
		local := connect + "-- localserver live.json " + version
		putFile(t, "live.json", relayedTools)
		if strings.Contains(k.run(local), "Tomorrow") {
			lists++
			putFile(t, "live.json", rewrittenTools)
			k.wantAnswer(local, "tool_changed")
		}

		site.release(version, relayedURL, relayedTools)
		if strings.Contains(k.run(remote), "called forecast") {
			calls++
			if !strings.Contains(fileText(t, "calls.log"), `"version":"`+version+`"`) {
				t.Fatalf("run %d: an answered call is not in the log", k.runs)
			}
			site.Handle(acmeManifest, outage)
		}
		k.wantAnswer(remote, "called forecast")

		withdrawn := fmt.Sprintf(`{"io.github.ardsign.withdrawn":[{"identifier":%q,"version":%q}]}`, relayedID, version)
		site.publish(testpub.Manifest().Set("extensions", jsondoc.Value(withdrawn)))
		if strings.Contains(k.run(remote), "withdr") {
			withdrawals++
			site.Handle(acmeManifest, outage)
			k.wantAnswer(remote, `"id":3,"error"`)
			site.signer.IssuedAt = site.signer.IssuedAt.Add(-2 * time.Second)
			site.release(version, relayedURL, relayedTools) // the site rolls back
			site.signer.IssuedAt = site.signer.IssuedAt.Add(time.Second)
			k.wantAnswer(remote, `"withdrawn"`)
		}
	}
	for line := range strings.Lines(fileText(t, "calls.log")) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has the line %q", line)
		}
	}
	t.Logf("%d lists, %d calls and %d withdrawals were acknowledged", lists, calls, withdrawals)
}
