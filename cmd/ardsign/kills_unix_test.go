//go:build unix

package main

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

// A killer runs commands and kills them at random points, as often as ARDSIGN_TEST_KILLS says.
type killer struct {
	*testing.T
	random *rand.Rand
	// span follows the length of a run, so that kills fall all over it whatever the machine's load.
	span                 time.Duration
	runs, killed, wanted int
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
	cmd.Stdout, cmd.Stderr = &out, &out
	testpub.WantError(k, cmd.Start(), "")
	timer := time.AfterFunc(time.Duration(k.random.Int64N(int64(k.span))), func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait()
	timer.Stop()

	k.runs++
	switch cmd.ProcessState.ExitCode() {
	case -1:
		k.killed++
		k.span += k.span / 50
	case 0:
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
