package gate_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// The lock pins acme's first key and its log. The state has followed acme to a
// second key, holds tiny's first tool list, and has the evidence of both.
func TestTheStoredLockStateAndEvidenceOfVersion3Open(t *testing.T) {
	dir := t.TempDir()
	testpub.WantError(t, os.CopyFS(dir, os.DirFS(filepath.Join(testpub.Root(t), "testdata", "v3"))), "")
	opts := gate.Options{Grace: 100 * 365 * 24 * time.Hour, Verify: verify.Options{
		HTTPClient: fetch.NewClient(fetch.Config{Offline: true}),
		Now:        func() time.Time { return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC) },
	}}
	stored, err := os.ReadFile(filepath.Join(dir, "ard.lock"))
	testpub.WantError(t, err, "")
	opts.Lock, err = policy.ParseLock(stored)
	testpub.WantError(t, err, "")
	if written, _ := opts.Lock.Marshal(); string(written) != string(stored) {
		t.Errorf("the lock is written as:\n%s", written)
	}
	opts.Policy, err = policy.Parse([]byte("{version: 1, rules: [{}]}"))
	testpub.WantError(t, err, "")
	opts.State, err = gate.OpenState(filepath.Join(dir, "ard.state"))
	testpub.WantError(t, err, "")

	for source, tools := range map[string]string{"acme.example": "", "tiny.example": "The search tool."} {
		tracker, err := gate.NewTracker(opts, gate.Tracking{}, gate.Source{Name: source})
		testpub.WantError(t, err, "")
		if refresh, _ := tracker.Refresh(t.Context(), source); refresh.Held != 1 {
			t.Fatalf("%s: %+v", source, refresh)
		}
		key := firstuse.OfEntry(tracker.Update().Verdicts[0].Identifier, nil)
		if held := opts.State.Server(key).Tools; !strings.Contains(held, tools) {
			t.Errorf("%s holds the tools %s", source, held)
		}
	}
}
