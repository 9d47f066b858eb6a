//go:build !windows

package ledger

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

func TestReleaseIsLoggedOnceWithItsEvidence(t *testing.T) {
	w := newWorld(t)
	first := w.run(0)
	wantReceipt(t, first, 0, true)
	if l := first.Leaf; l.Host != testledger.Host || l.URL != testledger.URL || l.Signer != w.acme.ID || time.Since(l.Time) > time.Minute {
		t.Errorf("leaf: %+v", l)
	}

	// Neither another layout nor another JWS makes another release.
	resigned := w.acme.Snapshot(jsondoc.Value(w.release(0).JSON()))
	again, err := w.try(w.open(), testpub.Parse(t, jsondoc.Value(resigned.Indent())))
	must(t, err)
	if wantReceipt(t, again, 0, false); again.Superseded || !bytes.Equal(again.Proof, first.Proof) {
		t.Errorf("second receipt: %+v", again)
	}

	w.server.Publisher(testledger.Host) // the key is gone
	e, err := tlog.ParseEvidence([]byte(w.read(tlog.BlobPath(w.check(1)[0].Evidence))))
	must(t, err)
	v, err := evidence.Verifier(e, first.Leaf, nil)
	must(t, err)
	stored := jsondoc.Value(w.read(tlog.BlobPath(first.Leaf.Manifest)))
	m := testpub.Parse(t, stored.Set("signature", stored.Get("signature").SetText("jws", e.JWS)))
	if s := v.Snapshot(t.Context(), m, verify.Source{}); s.Status != verify.Verified {
		t.Errorf("from the stored blobs: %+v", s)
	}
}

func TestRefusedReleasesLeaveNothing(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	before := testledger.Files(t, w.dir)
	plain := testpub.Manifest()
	expired, early := *w.acme, *w.acme
	expired.IssuedAt, expired.ExpiresAt = time.Now().Add(-2*time.Hour), time.Now().Add(-time.Hour)
	early.IssuedAt = time.Now().Add(time.Hour)
	good := w.acme.Snapshot(plain)
	for name, c := range map[string]struct {
		manifest jsondoc.Value
		kind     problem.Kind
		want     string
	}{
		"unsigned":     {plain, problem.Refused, "no root signature"},
		"malformed":    {plain.SetText("signature", "x"), problem.Refused, "malformed"},
		"odd signer":   {good.Set("signature", good.Get("signature").SetText("signer", "did:key:z6")), problem.Refused, "neither a root did:web"},
		"edited":       {good.SetText("note", "x"), problem.Refused, "signature_invalid"},
		"another key":  {testpub.NewSigner(t, testledger.Host).Snapshot(plain), problem.Refused, "signature_invalid"},
		"another host": {w.acme.Snapshot(plain.Set("host", `{"identifier":"did:web:bank.example"}`)), problem.Refused, "operator_mismatch"},
		"expired":      {expired.Snapshot(plain), problem.Refused, "expired"},
		"future":       {early.Snapshot(plain), problem.Refused, "not_yet_valid"},
		"no document":  {testpub.NewSigner(t, "gone.example").Snapshot(plain), problem.Unavailable, "gone.example/.well-known/did.json"},
		"no bundle":    {testpub.NewCA(t).SVID("spiffe://acme.example/ci", time.Now()).Snapshot(plain.Set("host", `{"identifier":"acme.example"}`)), problem.Unavailable, "bundle_missing"},
		"long URL":     {w.acme.Snapshot(testledger.At("https://acme.example/"+strings.Repeat("a", 2028), plain)), problem.Refused, "logged URL size limit"},
	} {
		_, err := w.try(l, testpub.Parse(t, c.manifest))
		t.Run(name, func(t *testing.T) { wantError(t, err, c.kind, c.want) })
	}
	if !maps.Equal(before, testledger.Files(t, w.dir)) {
		t.Error("a refused release changed the folder")
	}
}

func TestRemovedKeyStopsAtOnce(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	w.append(l, 0)
	w.server.Put(testledger.DIDURL, `{"id":"did:web:acme.example"}`)
	for n := range 2 { // logged or not
		_, err := w.try(l, w.release(n))
		wantError(t, err, problem.Refused, "key_not_authorized", "deploy a new key")
	}
}

func TestSpellingsOfAURLShareOneOrder(t *testing.T) {
	w := newWorld(t)
	now := w.acme.IssuedAt
	release := func(age time.Duration, manifest jsondoc.Value) *catalog.Manifest {
		w.acme.IssuedAt = now.Add(-age)
		return testpub.Parse(t, w.acme.Snapshot(manifest))
	}
	l := w.open()
	first := release(time.Hour, testpub.Manifest())
	for _, m := range []*catalog.Manifest{first, release(0, testledger.At(testledger.URL, testpub.Manifest()))} {
		_, err := w.try(l, m)
		must(t, err)
	}
	onWWW := testledger.At("https://www.acme.example/.well-known/ard.json", testpub.Manifest())
	for _, manifest := range []jsondoc.Value{testpub.Manifest(), onWWW} {
		if _, err := w.try(l, release(time.Minute, manifest)); !errors.Is(err, ErrOlder) {
			t.Errorf("%s: error %v", manifest, err)
		}
	}
	if r, err := w.try(l, first); err != nil || r.Added || !r.Superseded {
		t.Errorf("an old logged release: %+v, %v", r, err)
	}
}

func TestOlderReleaseCannotBecomeNewest(t *testing.T) {
	w := newWorld(t)
	now := w.acme.IssuedAt
	for n := range 3 {
		w.acme.IssuedAt = now.Add(time.Duration(n-3) * time.Minute)
		w.release(n)
	}
	w.run(0, 2)
	l := w.open()
	before := testledger.Files(t, w.dir)
	_, err := w.try(l, w.release(1))
	if wantError(t, err, problem.Refused, "sign --force"); !errors.Is(err, ErrOlder) || !maps.Equal(before, testledger.Files(t, w.dir)) {
		t.Errorf("error %v, or the folder changed", err)
	}
	if r := w.append(l, 0); r.Index != 0 || r.Added || !r.Superseded {
		t.Errorf("an old logged release: %+v", r)
	}
	w.acme.IssuedAt = now.Add(-time.Hour)
	r, err := w.try(l, testpub.Parse(t, w.acme.Snapshot(testledger.At("https://acme.example/other.json", testpub.Manifest()))))
	must(t, err)
	wantReceipt(t, r, 2, true) // another URL has its own history
}

// Between a release's first lookup and its commit, another can be logged.
func TestCommitLooksAgain(t *testing.T) {
	w := newWorld(t)
	w.release(1)
	w.acme.IssuedAt = w.acme.IssuedAt.Add(time.Second)
	l := w.open()
	overtaken := func(n, by int) (Receipt, error) {
		return l.Append(t.Context(), Submission{Manifest: w.release(n), Charge: func(string) error { w.append(l, by); return nil }})
	}
	if _, err := overtaken(1, 2); !errors.Is(err, ErrOlder) {
		t.Errorf("overtaken by a newer release: %v", err)
	}
	r, err := overtaken(3, 3)
	must(t, err)
	wantReceipt(t, r, 1, false)
	w.check(2)
}

func TestOneBatchIsOrderedAndHasNoRepeats(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	var batch []*request
	for _, n := range []int{2, 1, 2} {
		w.acme.IssuedAt = time.Unix(int64(n), 0)
		m := w.release(n)
		r, err := claimedRelease(Submission{Manifest: m})
		must(t, err)
		r.leaf.Manifest, err = m.Digest()
		must(t, err)
		r.leaf.Time, r.leaf.Evidence, r.match = time.Now(), r.leaf.Manifest, noMatch
		batch = append(batch, r)
	}
	must(t, l.locked(t.Context(), func() error { return l.commit(t.Context(), slices.Clone(batch)) }))
	if batch[0].at != 1 || batch[1].at != 0 || batch[2].at != 1 || !batch[0].added || batch[2].added {
		t.Errorf("batch: %+v %+v %+v", batch[0], batch[1], batch[2])
	}
	_, err := l.await(t.Context(), 2)
	must(t, err)
}

func TestConcurrentAppends(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	const releases = 300 // more than one tile
	var wg sync.WaitGroup
	var added atomic.Int32
	for i := range 2 * releases {
		m := w.release(i / 2)
		wg.Go(func() {
			if r, err := w.try(l, m); err != nil {
				t.Error(err)
			} else if r.Added {
				added.Add(1)
			}
		})
	}
	wg.Wait()
	if w.check(releases); added.Load() != releases {
		t.Errorf("%d were added", added.Load())
	}
}

func TestSVIDIsJudgedWhenFirstLogged(t *testing.T) {
	w := newWorld(t)
	ca, now := testpub.NewCA(t), time.Now()
	w.opts.Verify.Now = func() time.Time { return now }
	w.opts.Verify.SPIFFEBundles = func(context.Context, string) ([]*x509.Certificate, error) { return []*x509.Certificate{ca.Root}, nil }
	signed := func(id string, n int64) *catalog.Manifest {
		return testpub.Parse(t, ca.SVID(id, now.Add(-time.Minute)).Snapshot(
			testpub.Manifest().Set("n", jsondoc.Int(n)).Set("host", `{"identifier":"did:web:acme.example"}`)))
	}
	inTime, late := signed("spiffe://acme.example/ci", 0), signed("spiffe://acme.example/ci", 1)

	l := w.open()
	_, err := w.try(l, inTime)
	wantError(t, err, problem.Refused, "not listed")
	must(t, l.Close())
	w.opts.Verify.SPIFFEIDs = []string{"spiffe://acme.example/ci"}
	l = w.open()
	_, err = w.try(l, signed("spiffe://acme.example/web", 2))
	wantError(t, err, problem.Refused, "not listed")
	first, err := w.try(l, inTime)
	must(t, err)

	now = now.Add(3 * time.Hour)
	again, err := w.try(l, inTime)
	if must(t, err); again.Added || !again.Leaf.Time.Equal(first.Leaf.Time) {
		t.Errorf("after its SVID expired: %+v", again)
	}
	_, err = w.try(l, late)
	wantError(t, err, problem.Refused, "svid_expired")
}

func TestOnlyPinnedArtifactsAreKept(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	m, artifacts := testledger.Release(t, w.acme, 0, 2)
	stranger := []byte("<script>")
	for _, offered := range [][][]byte{{artifacts[0], stranger}, {artifacts[1], stranger}} { // the second time it is logged already
		_, err := l.Append(t.Context(), Submission{Manifest: m, Artifacts: offered})
		must(t, err)
		if got := w.read(tlog.BlobPath(catalog.Sum(offered[0]))); got != string(offered[0]) {
			t.Errorf("stored %q", got)
		}
	}
	if _, err := os.Stat(w.path(tlog.BlobPath(catalog.Sum(stranger)))); err == nil {
		t.Error("bytes that nothing pins were stored")
	}
}

func TestDamagedBlobIsReplaced(t *testing.T) {
	w := newWorld(t)
	digest, err := w.release(0).Digest()
	must(t, err)
	w.write(tlog.BlobPath(digest), "")
	w.run(0)
	w.check(1)
}

func TestObservations(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	unsigned, forged := testpub.Parse(t, testpub.Manifest()), testpub.Parse(t, testpub.NewSigner(t, testledger.Host).Snapshot(testpub.Manifest()))
	for i, step := range []struct {
		m     *catalog.Manifest
		index uint64
		added bool
	}{{unsigned, 0, true}, {unsigned, 0, false}, {w.release(0), 1, true}, {unsigned, 2, true}, {forged, 3, true}} {
		index, added, err := l.Observe(t.Context(), testledger.Host, testledger.URL, step.m, nil)
		if err != nil || index != step.index || added != step.added {
			t.Fatalf("step %d: index %d, added %t, error %v", i, index, added, err)
		}
	}
	wantReceipt(t, w.append(l, 0), 4, true) // having been seen is not being logged
	if leaves := w.check(5); leaves[1].Kind != tlog.Observation || leaves[1].Signer != w.acme.ID || leaves[3].Signer != "" {
		t.Errorf("leaves: %+v", leaves)
	}
	for _, want := range []bool{true, false} { // a release has come between
		if index, added, err := l.Observe(t.Context(), testledger.Host, testledger.URL, forged, nil); index != 5 || added != want {
			t.Errorf("seen again: index %d, added %t, error %v", index, added, err)
		}
	}
	_, _, err := l.Observe(t.Context(), "https://acme.example", "", unsigned, nil)
	wantError(t, err, problem.BadInput, "not a lower-case domain")
}

func TestClosedLogTakesNothing(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	must(t, l.Close())
	if _, err := w.try(l, w.release(0)); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
	w.check(0)
}

func TestObservedCards(t *testing.T) {
	const url = "https://acme.example/card.json"
	w := newWorld(t)
	l := w.open()
	m := testpub.Parse(t, testpub.Manifest(testpub.Entry("urn:air:acme.example:mcp:a", url, "{}").Without("digest")))
	for i, step := range []struct {
		fetched map[string][]byte
		added   bool
	}{
		{map[string][]byte{url: []byte("1"), url + "?other": []byte("stray")}, true},
		{map[string][]byte{url: []byte("1")}, false},
		{nil, false}, // a card that is out of reach is no change
		{map[string][]byte{url: []byte("2")}, true},
		{map[string][]byte{url: make([]byte, limit.LogArtifact.Max+1)}, true}, // only its digest is kept
		{map[string][]byte{url: make([]byte, limit.LogArtifact.Max+1)}, false},
	} {
		if _, added, err := l.Observe(t.Context(), testledger.Host, testledger.URL, m, step.fetched); err != nil || added != step.added {
			t.Errorf("step %d: added %v, error %v", i, added, err)
		}
	}
	for blob, want := range map[string]bool{"1": true, "2": true, "stray": false} {
		if _, err := l.guard.reader.Blob(t.Context(), catalog.Sum([]byte(blob))); (err == nil) != want {
			t.Errorf("%s: %v", blob, err)
		}
	}
}
