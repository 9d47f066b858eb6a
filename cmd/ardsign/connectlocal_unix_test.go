//go:build unix

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// stubbornServer ignores its input and SIGTERM, and so does the child that it starts. Both hold descriptor 3.
const stubbornServer = `trap "" TERM; exec 3>"$0"; echo started >&3; sleep 600 & sleep 600`

// newLifeline returns a named pipe, and a function that waits until it is open and then returns its end.
func newLifeline(t *testing.T) (path string, open func() *bufio.Reader) {
	path = filepath.Join(t.TempDir(), "lifeline")
	testpub.WantError(t, syscall.Mkfifo(path, 0o600), "")
	return path, func() *bufio.Reader {
		f, err := os.Open(path)
		testpub.WantError(t, err, "")
		t.Cleanup(func() { f.Close() })
		testpub.WantError(t, f.SetReadDeadline(time.Now().Add(time.Minute)), "")
		lines := bufio.NewReader(f)
		_, err = lines.ReadString('\n')
		testpub.WantError(t, err, "")
		return lines
	}
}

func TestConnectLeavesNoOrphan(t *testing.T) {
	for name, end := range map[string]func(*exec.Cmd, io.Closer) error{
		"end of input": func(_ *exec.Cmd, stdin io.Closer) error { return stdin.Close() },
		"SIGTERM":      func(cmd *exec.Cmd, _ io.Closer) error { return cmd.Process.Signal(syscall.SIGTERM) },
		"SIGKILL":      func(cmd *exec.Cmd, _ io.Closer) error { return cmd.Process.Kill() },
	} {
		// timeout starts a process group of its own.
		for _, wrapper := range [][]string{{"env"}, {"timeout", "600"}} {
			t.Run(name+" "+wrapper[0], func(t *testing.T) {
				t.Parallel()
				testpub.Peer(t, wrapper[0])
				lifeline, open := newLifeline(t)
				args := append([]string{"connect", "--state", "off", "--"}, wrapper...)
				cmd := exec.Command("ardsign", append(args, "sh", "-c", stubbornServer, lifeline)...)
				stdin, err := cmd.StdinPipe()
				testpub.WantError(t, cmp.Or(err, cmd.Start()), "")
				alive := open()
				testpub.WantError(t, end(cmd, stdin), "")
				_, err = io.ReadAll(alive)
				testpub.WantError(t, err, "")
				if err := cmd.Wait(); err != nil && name != "SIGKILL" {
					t.Errorf("connect ended with %v", err)
				}
			})
		}
	}
}

func TestALocalServerGetsRequestsInTheirOrder(t *testing.T) {
	r := newRelayedSite(t).connectTo(testmcp.Sessions, "--", "localserver", writeTools(t))
	r.Greet()
	r.Names("tools")
	var calls, want []string
	for range 200 {
		m := r.Request(wire.CallTool, `{"name":"hang"}`)
		calls, want = append(calls, string(m.JSON)), append(want, "hangs "+string(m.ID))
	}
	r.Client.Write(strings.Join(calls, "\n"))
	testmcp.Eventually(t, "all have arrived", func() bool { return strings.Count(r.log(), "hangs") == len(want) })
	r.awaitLog(t, strings.Join(want, "\n"))
}

func writeTools(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "tools.json")
	testpub.WantError(t, os.WriteFile(path, []byte(`{"tools":[{"name":"forecast"},{"name":"hang"}]}`), 0o600), "")
	return path
}

func TestADenialEndsTheProgramAndItsEndStartsAnother(t *testing.T) {
	lifeline, open := newLifeline(t)
	const server = `exec 3>"$0"; echo started >&3; exec localserver "$1"`
	r := newRelayedSite(t).connectTo(testmcp.Sessions, "--", "sh", "-c", server, lifeline, writeTools(t))
	alive := open()
	r.Greet()
	wantCall(t, r, "forecast", "called forecast")
	testpub.WantError(t, os.WriteFile(r.policyFile, []byte("{version: 1, rules: [{}], deny: [{name: all}]}"), 0o600), "")
	_, err := io.ReadAll(alive)
	testpub.WantError(t, err, "")
	wantCall(t, r, "forecast", "403 denied")

	testpub.WantError(t, os.WriteFile(r.policyFile, []byte("{version: 1, rules: [{}]}"), 0o600), "")
	open()
	wantCall(t, r, "forecast", "called forecast")
}

func TestACancellationReachesALocalServerInBothEras(t *testing.T) {
	for _, era := range []testmcp.Era{testmcp.Sessions, testmcp.Stateless} {
		r := newRelayedSite(t).connectTo(era, "--", "localserver", writeTools(t))
		r.Greet()
		id := r.Send(wire.CallTool, `{"name":"hang"}`)
		r.awaitLog(t, "hangs")
		r.Client.Write(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + string(id) + `}}`)
		r.awaitLog(t, "cancelled "+string(id))
	}
}

func TestAnEntryStartsOnlyThePackageOfItsFirstUse(t *testing.T) {
	bin := t.TempDir()
	npx := "#!/bin/sh\necho npx \"$@\" >&2\nexec localserver " + writeTools(t) + "\n"
	testpub.WantError(t, os.WriteFile(filepath.Join(bin, "npx"), []byte(npx), 0o700), "")
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	site := newBareSite(t)
	releasePackage := func(name, version string) {
		card := fmt.Sprintf(`{"packages":[{"registryType":"npm","identifier":%q,"version":%q,"transport":{"type":"stdio"}}]}`,
			name, version)
		entry := testpub.Entry(relayedID, "", jsondoc.Value(card)).SetText("version", version)
		site.publish(testpub.Manifest(site.signer.Sign(catalog.AICatalog, entry)))
	}
	site.release("1.0.0", bareURL, relayedTools)
	r := site.connect(testmcp.Sessions, "--state", site.state, "--refresh", "20ms")
	r.Greet()
	wantCall(t, r, "forecast", "called forecast")

	releasePackage("weather", "2.0.0")
	awaitCall(t, r, "forecast", "403 package_changed")
	if strings.Contains(r.log(), "npx -y") || site.command("review", "--approve") != 0 {
		t.Fatal("the package ran before its approval, or cannot be approved")
	}
	r.awaitLog(t, "npx -y weather@2.0.0")
	releasePackage("weather", "2.1.0")
	r.awaitLog(t, "npx -y weather@2.1.0")
	awaitCall(t, r, "forecast", "called forecast")

	deny := `{version: 1, rules: [{}], deny: [{match: {identifier: ["pkg:npm/weather"]}}]}`
	testpub.WantError(t, os.WriteFile(r.policyFile, []byte(deny), 0o600), "")
	awaitCall(t, r, "forecast", "403 denied")
}
