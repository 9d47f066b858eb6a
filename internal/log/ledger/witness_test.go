//go:build !windows

package ledger

import (
	"crypto/ed25519"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func (w *world) witnessedBy(lines string) {
	w.opts.Witnesses = testledger.Policy(w.t, w.opts.Key, lines)
}

// impatiently tries an append that must fail for want of a checkpoint.
func (w *world) impatiently(n int) error {
	l := w.open()
	l.awaitTimeout = 2 * shortPatience
	_, err := w.try(l, w.release(n))
	if errors.Is(err, ErrNoQuorum) && l.Ready(w.t.Context()) == nil {
		w.t.Error("the log is ready without its quorum")
	}
	must(w.t, l.Close())
	return err
}

func TestQuorumIsGathered(t *testing.T) {
	w := newWorld(t)
	a, b, c := testledger.NewWitness(t, "a"), testledger.NewWitness(t, "b"), testledger.NewWitness(t, "c")
	a.Status.Store(http.StatusBadGateway)
	w.witnessedBy(a.Line + b.Line + c.Line + "group g 2 a b c\nquorum g")
	inclusion, err := w.opts.Witnesses.VerifyProof(w.run(0).Proof, w.release(0))
	if err != nil || inclusion.WitnessedAt.IsZero() {
		t.Errorf("witnessed at %v, error %v", inclusion.WitnessedAt, err)
	}
}

func TestWitnessDown(t *testing.T) {
	w := newWorld(t)
	up, down := testledger.NewWitness(t, "up"), testledger.NewWitness(t, "down")
	w.witnessedBy(up.Line + down.Line + "group g all up down\nquorum g")
	w.run(0)
	down.Status.Store(http.StatusBadGateway)
	err := w.impatiently(1)
	if wantError(t, err, problem.Unavailable, "witness down ", "not be logged twice"); !errors.Is(err, ErrNoQuorum) || strings.Contains(err.Error(), "witness up ") {
		t.Errorf("got %v", err)
	}
	if c, _ := testledger.Check(t, w.dir, w.opts.Witnesses); c.Size != 1 {
		t.Errorf("%d leaves were published", c.Size)
	}

	// The leaf kept its place, and a retry finds it with or without the index.
	must(t, os.Remove(w.path(indexFile)))
	down.Status.Store(0)
	wantReceipt(t, w.run(1), 1, false)
	w.check(2)
}

func TestWitnessWithAnotherKey(t *testing.T) {
	w := newWorld(t)
	named, answering := strings.Fields(testledger.NewWitness(t, "w").Line), strings.Fields(testledger.NewWitness(t, "w").Line)
	w.witnessedBy("witness w " + named[2] + " " + answering[3] + "\nquorum w")
	wantError(t, w.impatiently(0), problem.Unavailable, "witness w answered with no cosignature")
}

func TestWitnessesComeAndGo(t *testing.T) {
	w := newWorld(t)
	w.run(0)
	witness := testledger.NewWitness(t, "w")
	w.witnessedBy(witness.Line + "quorum w")
	if r := w.append(w.open(), 0); r.Added || r.WitnessedAt.IsZero() {
		t.Errorf("a release from before the witness: %+v", r)
	}

	w = w.fork()
	w.opts.Witnesses = nil
	_, err := Open(t.Context(), w.folder(), w.opts)
	wantError(t, err, problem.BadInput, "is cosigned", "option Witnesses")
	w.witnessedBy("quorum none")
	wantReceipt(t, w.run(1), 1, true)
}

func TestWitnessesThatCannotBeAsked(t *testing.T) {
	w := newWorld(t)
	a, b := strings.Fields(testledger.NewWitness(t, "a").Line), strings.Fields(testledger.NewWitness(t, "b").Line)
	for lines, want := range map[string]string{
		strings.Join(a[:3], " "):                                  "gives the URL of none",
		strings.Join(a, " ") + "\nwitness b " + b[2] + " " + a[3]: "have the same URL",
	} {
		w.witnessedBy(lines + "\nquorum a")
		_, err := Open(t.Context(), w.folder(), w.opts)
		wantError(t, err, problem.BadInput, want)
	}
}

func TestLitewitnessRefusesAFork(t *testing.T) {
	w := newWorld(t)
	line, litewitness := startLitewitness(t, w.opts.Key.VKey)
	w.witnessedBy(line + "\nquorum lite")
	w.run(0)
	fork := w.fork()
	w.run(1, 2)

	wantError(t, fork.impatiently(7), problem.Refused, "witness lite refuses a log that shrank")
	wantError(t, fork.impatiently(8), problem.Refused, "witness lite refuses a fork")
	wantError(t, fork.impatiently(9), problem.Refused, "witness lite refuses a fork")
	fork.check(1)

	if r := w.run(3); r.WitnessedAt.IsZero() {
		t.Error("the true log is no longer cosigned")
	}
	litewitness.Stop()
	wantError(t, w.impatiently(4), problem.Unavailable, "witness lite cannot be reached")
	testledger.Check(t, w.dir, w.opts.Witnesses)
}

// startLitewitness returns the policy line of a real witness that knows a log.
func startLitewitness(t *testing.T, vkey string) (string, *testledger.Process) {
	litewitness, witnessctl := testpub.Peer(t, "litewitness"), testpub.Peer(t, "witnessctl")
	dir := t.TempDir()
	db, socket, addr := filepath.Join(dir, "db"), filepath.Join(dir, "agent"), "127.0.0.1:"+testledger.Ports(t, 1)[0]
	for _, args := range [][]string{{"add-log"}, {"add-key", "-key", vkey}} {
		if output, err := exec.CommandContext(t.Context(), witnessctl, append(args, "-db", db, "-origin", testledger.Origin)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	p := testledger.Start(t, exec.CommandContext(t.Context(), litewitness,
		"-db", db, "-name", "lite.example", "-ssh-agent", socket, "-key", serveAgent(t, socket), "-listen", addr))
	line := "witness lite " + p.Await(`vkey="?([^\s"]+)"?\n`) + " http://" + addr
	p.Await("listening")
	return line, p
}

// serveAgent serves a new Ed25519 key as an SSH agent, and returns its fingerprint.
func serveAgent(t *testing.T, socket string) string {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	keyring := agent.NewKeyring()
	must(t, keyring.Add(agent.AddedKey{PrivateKey: private}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_ = agent.ServeAgent(keyring, conn)
		}
	}()
	key, err := ssh.NewPublicKey(public)
	must(t, err)
	return ssh.FingerprintSHA256(key)
}
