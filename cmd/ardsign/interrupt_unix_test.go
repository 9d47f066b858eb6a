//go:build unix

package main

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestCtrlC(t *testing.T) {
	server := testpub.NewServer(t)
	network := server.Flags()
	t.Chdir(t.TempDir())
	const manifest = `{"entries": [{"identifier": "urn:air:acme.example:a", "type": "a/b", "url": "https://acme.example/slow"}]}`
	testpub.WantError(t, os.WriteFile("ard.json", []byte(manifest), 0o600), "")
	inProcess(t, "", "keygen --did did:web:acme.example --key key.pem --did-doc did.json")
	waiting := make(chan struct{})
	server.Handle("https://acme.example/slow", func(_ http.ResponseWriter, r *http.Request) {
		waiting <- struct{}{}
		<-r.Context().Done()
	})
	for _, line := range []string{"verify -", "verify https://acme.example/slow", "sign ard.json --key key.pem --did-doc did.json --allow-unpinned"} {
		var out strings.Builder
		cmd := exec.CommandContext(t.Context(), "ardsign", append(strings.Fields(line), network...)...)
		cmd.Stdout, cmd.Stderr = &out, &out
		stdin, _ := cmd.StdinPipe()
		testpub.WantError(t, cmd.Start(), "")
		if line == "verify -" {
			_, _ = stdin.Write(make([]byte, 1<<20)) // returns once the command is reading
		} else {
			<-waiting
		}
		testpub.WantError(t, cmd.Process.Signal(os.Interrupt), "")
		_ = cmd.Wait()
		after, _ := os.ReadFile("ard.json")
		if cmd.ProcessState.ExitCode() != interrupted || out.String() != "ardsign: error: interrupted\n" || string(after) != manifest {
			t.Errorf("%s: %v, having printed %q and left %s", line, cmd.ProcessState, &out, after)
		}
	}
}
