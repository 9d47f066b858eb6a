package policy_test

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// pin approves an entry, and reads the lock back from its file.
func (w *world) pin(manifest value) error {
	return w.record(noOptions, w.listing("", manifest)).Err
}

func (w *world) changed(manifest value, want string) {
	w.Helper()
	if diff := strings.Join(w.decide(anyEntry, manifest, policy.LockChanged).Diff, "\n"); !strings.Contains(diff, want) {
		w.Errorf("the diff lacks %q:\n%s", want, diff)
	}
}

func TestLockedUnsignedEntry(t *testing.T) {
	w := newWorld(t)
	bare := entry.Without("digest")
	testpub.WantError(t, w.pin(bare), "")
	w.decide(matching("tags: finance"), bare, "")
	w.decide(requiring("signers: did:web:acme.example"), bare, policy.SignerNotAllowed)
	w.decide(requiring("attestations: [type: SOC2-Type2]"), bare, policy.AttestationMissing)
	w.decide(anyEntry, bare.SetText("identifier", id+"2"), policy.NotVerified)
	w.decide(anyEntry, w.assessor.Sign("ard", bare), policy.NotVerified)

	moved := bare.SetText("url", "https://evil.example/")
	w.changed(moved, `/url: "`+cardURL+`" -> "https://evil.example/"`)
	w.changed(bare.SetText("version", "2"), `/version: added "2"`)
	w.changed(w.acme.Sign(aic, entry), "keys: none -> did:web:acme.example#")
	if n := w.server.Count("https://evil.example/"); n != 0 {
		t.Errorf("%d requests for the changed url", n)
	}

	w.server.Put(cardURL, `{"name": "other"}`)
	w.changed(bare, `artifact/name: "weather" -> "other"`)
	_, changes := lock.Propose(w.base.Lock, noOptions, w.listing("", bare.Set("x", "1")))
	if both := strings.Join(changes[0].Entries[0].Diff, "\n"); !strings.Contains(both, "/x: added") || !strings.Contains(both, "artifact/name") {
		t.Errorf("one change hides the other:\n%s", both)
	}
	testpub.WantError(t, w.pin(bare), "")
	w.decide(anyEntry, bare, "")
	w.server.Handle(cardURL, nil)
	w.decide(anyEntry, bare, policy.NotVerified)

	w.base.AllowUnpinned = true
	testpub.WantError(t, w.pin(bare), "its artifact was approved before")
	w.base.Lock, w.base.AllowUnpinned = nil, false
	testpub.WantError(t, w.pin(bare), "option AllowUnpinned")
	w.base.AllowUnpinned = true
	testpub.WantError(t, w.pin(bare), "")
	w.decide(anyEntry, bare, "")
	w.base.AllowUnpinned = false
	if d := w.decide(anyEntry, bare, policy.NotVerified); !strings.Contains(d.Message, "option AllowUnpinned") {
		t.Error(d.Message)
	}
}

func TestLockedKeys(t *testing.T) {
	w := newWorld(t)
	testpub.WantError(t, w.pin(w.acme.Sign(aic, entry)), "")
	w.decide(anyEntry, w.acme.Sign(aic, entry.SetText("version", "2")), "")
	w.changed(entry, "-> none")
	w.changed(w.workload.Sign(aic, entry), "-> spiffe://acme.example/ci")
	w.changed(w.workload.Sign(aic, entry.SetText("identifier", id+"2")), "-> spiffe://acme.example/ci")
	w.changed(w.workload.Snapshot(testpub.Manifest(w.acme.SignRelease(aic, entry))), "spiffe://acme.example/ci")

	w.base.Enclosing = w.input(w.workload.Snapshot(testpub.Manifest(entry))).Entry.Snapshot()
	w.changed(w.acme.Sign(aic, entry), "spiffe://acme.example/ci")
	w.base.Enclosing = verify.Signature{}

	// Whoever takes over the domain can publish a new key under the old id.
	taken := newWorld(t)
	taken.base.Lock = w.base.Lock
	taken.changed(taken.acme.Sign(aic, entry), "keys: did:web:acme.example#")

	testpub.WantError(t, w.pin(w.workload.Sign(aic, entry)), "")
	w.decide(anyEntry, w.server.CA.SVID(w.workload.ID, w.workload.IssuedAt).Sign(aic, entry), "")
	w.changed(w.acme.Sign(aic, entry), "keys: spiffe://acme.example/ci ->")
}

func TestApproveRefuses(t *testing.T) {
	w := newWorld(t)
	testpub.WantError(t, w.pin(w.acme.Sign(aic, entry).Set("x", "1")), "the entry is invalid")
	testpub.WantError(t, w.pin(w.acme.Snapshot(testpub.Manifest(entry)).Set("x", "1")), "snapshot is invalid")
	testpub.WantError(t, w.pin(testpub.Entry(id, cardURL, "other")), "but the entry pins")
	gone := testpub.NewSigner(t, "gone.example").Sign(aic, entry.SetText("identifier", "urn:air:gone.example:a"))
	if err := w.pin(gone); problem.KindOf(err) != problem.Unavailable {
		t.Errorf("an inconclusive entry: %v", err)
	}
}
