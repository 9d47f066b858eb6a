package lint

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/tlog"
)

func TestProofs(t *testing.T) {
	w := newWorld(t)
	logged, later := w.release(w.signed("")), w.release(w.signed(`{"version":"2"}`))
	log := testlog.New(t)
	log.Append(log.Leaf(logged, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), tlog.Evidence{}, w.signer))
	proof, err := log.Reader().Proof(t.Context(), log.Checkpoint(), 0)
	if err != nil {
		t.Fatal(err)
	}

	const proofAt = wellKnown + ".tlog-proof"
	w.Put(proofAt, strings.ReplaceAll(string(proof), "\n", "\r\n"))
	w.Handle(wellKnown, serve(logged))
	w.domain()
	w.Handle(wellKnown, serve(later))
	w.domain("warning proof_stale " + proofAt)
	w.Put(proofAt, "proof")
	w.domain("warning proof_invalid " + proofAt)

	// A site that answers every path with a page has no proof, which matters only if it names a log.
	w.Put(proofAt, "<html>")
	w.domain()
	const namesLog = `{"extensions":{"io.github.ardsign.log":{"url":"https://acme.example/ard-log","vkey":"k"}}}`
	w.Handle(wellKnown, serve(w.signer.Snapshot(with(root(w.signed("")), namesLog))))
	w.domain("warning proof_missing " + proofAt)

	// Nor do consumers go on from such a page to the proof at the address that they asked for.
	const moved = site + "/moved.json"
	w.Handle(moved, serve(w.signer.Snapshot(with(root(w.signed("")), namesLog))))
	w.Handle(wellKnown, http.RedirectHandler(moved, http.StatusFound).ServeHTTP)
	w.Put(proofAt, string(proof))
	w.domain("warning proof_stale " + proofAt)
	w.Put(moved+".tlog-proof", "<html>")
	w.domain("warning proof_missing " + moved + ".tlog-proof")

	w.opts.Proof = proof
	w.file(logged)
	w.file(later, "warning proof_stale /signature")
}
