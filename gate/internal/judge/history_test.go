package judge_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

const (
	mirrorURL = "https://mirror.example/ard.json"
	didURL    = "https://acme.example/.well-known/did.json"
)

// release signs a snapshot that names url, a second after the last. It withdraws
// the entries that are given as "NAME" or "NAME VERSION".
func (w *world) release(s *testpub.Signer, url string, manifest value, withdrawn ...string) value {
	var list []value
	for _, one := range withdrawn {
		name, version, _ := strings.Cut(one, " ")
		list = append(list, jsondoc.Absent.SetText("identifier", "urn:air:"+name).SetText("version", version).SetText("reason", "leaked"))
	}
	extensions := jsondoc.Absent.Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", url)).
		Set(claims.WithdrawnExtension, jsondoc.Array(list...).OrAbsent())
	w.releases++
	dated := *s
	dated.IssuedAt = w.acme.IssuedAt.Add(time.Duration(w.releases)*time.Second - time.Hour)
	return dated.Snapshot(manifest.Set("extensions", extensions))
}

// offering returns a manifest of acme's entries, each given as "NAME" or "NAME VERSION".
func (w *world) offering(names ...string) value {
	var entries []value
	for _, one := range names {
		name, version, _ := strings.Cut(one, " ")
		entries = append(entries, w.acme.Sign(aic, leaf("acme.example:"+name).SetText("version", version)))
	}
	return testpub.Manifest(entries...)
}

func (w *world) mirror(manifest value) judged {
	w.server.Put(mirrorURL, string(manifest))
	return w.run(mirrorURL)
}

// file judges a copy that the user hands over, for which no publisher's site is asked.
func (w *world) file(manifest value) judged {
	w.copied = manifest
	return w.run(copyFile)
}

// pin locks what acme.example serves now.
func (w *world) pin(manifest value) {
	w.Helper()
	verifier, _ := verify.New(w.config.Verify)
	var listing lock.Listing
	for _, e := range verifier.Verify(w.Context(), testpub.Parse(w, manifest), verify.Source{}).Entries() {
		if e.Claimed().IsNested() || e.Claimed().Publisher() != "acme.example" {
			continue
		}
		var content strings.Builder
		digest, err := verifier.CheckArtifact(w.Context(), e, &content)
		artifact := &lock.Artifact{Digest: digest, Err: err, Content: []byte(content.String())}
		listing.Candidates = append(listing.Candidates, lock.Candidate{Evidence: lock.Evidence{Entry: e, Artifact: artifact}})
	}
	approved, changes := lock.Propose(new(lock.Lock), lock.Options{}, listing)
	testpub.WantError(w, changes[0].Err, "")
	w.config.Lock = approved
}

func newRememberingWorld(t *testing.T) *world {
	w := newWorld(t)
	w.config.State = new(gate.State)
	w.policy("rules: [{}]")
	return w
}

func TestAnOlderSnapshotIsARollback(t *testing.T) {
	const otherURL = "https://acme.example/other.json"
	w := newRememberingWorld(t)
	nameless := w.release(w.acme, "", w.offering("a"))
	other := w.release(w.acme, otherURL, w.offering("a"))
	www := w.release(w.acme, "https://www.acme.example/.well-known/ard.json", w.offering("a"))
	old := w.release(w.acme, rootURL, w.offering("a"))
	newest := w.release(w.acme, rootURL, w.offering("a"))
	w.want(w.judge(old), "a verified allow")
	w.want(w.judge(newest), "a verified allow")

	unknownProfile := newest.Set("signature", newest.Get("signature").SetText("profile", "other"))
	for _, manifest := range []value{old, www, nameless, other, newest.Without("signature"), w.offering("a"), unknownProfile} {
		r := w.judge(manifest)
		if w.want(r, "a rolled_back deny"); !r.result.Incomplete || r.result.Refused[0].Cause != gate.RolledBack {
			t.Errorf("incomplete: %v, %+v", r.result.Incomplete, r.result.Refused)
		}
	}
	for _, manifest := range []value{old, www, nameless, newest.Without("signature")} {
		w.want(w.mirror(manifest), "a rolled_back deny")
	}
	// The other manifest is current in its own place.
	w.server.Put(otherURL, string(other))
	w.want(w.run(otherURL), "a verified allow")

	// Taking the well-known file away leads to no older one.
	w.server.Handle(rootURL, nil)
	w.server.Put("https://acme.example/.well-known/ai-catalog.json", string(other))
	w.want(w.run("acme.example"), "a rolled_back deny")
	w.want(w.judge(newest), "a verified allow")
}

func TestRollbackOfANestedManifest(t *testing.T) {
	w := newRememberingWorld(t)
	old := w.release(w.acme, teamURL, w.offering("a"))
	link := w.link("acme.example:team", teamURL, w.release(w.acme, teamURL, w.offering("a")))
	root := w.release(w.acme, rootURL, testpub.Manifest(link))
	w.want(w.judge(root), "team unsigned deny", "a verified allow")
	w.server.Put(teamURL, string(old))
	w.want(w.judge(root), "team unsigned deny", "a rolled_back deny")

	// An old root that a stranger wraps is still old. One that a newer snapshot of acme's holds is acme's choice.
	w.want(w.mirror(testpub.Manifest(w.nest("wrap", "", old))), "wrap unsigned deny", "a rolled_back deny")
	w.want(w.judge(w.release(w.acme, rootURL, testpub.Manifest(w.nest("team", "", old)))), "team unsigned deny", "a verified allow")
	// What a rolled-back root links to is not opened.
	w.want(w.judge(root), "team rolled_back deny")
}

func TestAStrangerRollsNothingBack(t *testing.T) {
	w := newRememberingWorld(t)
	own := w.release(w.acme, rootURL, w.offering("a"))
	theirs := w.release(w.atlas, rootURL, testpub.Manifest(), "acme.example:a")
	w.mirror(theirs)
	w.want(w.judge(w.offering("a")), "a verified allow")

	// Nor does one who once served acme's own URL.
	w.server.Put(rootURL, string(theirs))
	w.run(rootURL)
	w.want(w.judge(own), "a verified allow")

	// But a place that served a snapshot does not shed it by changing signers.
	w.want(w.mirror(own), "a rolled_back deny")
}

func TestWithdrawal(t *testing.T) {
	w := newRememberingWorld(t)
	copies := w.offering("a 1", "a 2", "b 1", "c 1")
	withdrawing := w.release(w.acme, rootURL, w.offering("c 1"), "acme.example:a 1", "acme.example:b", "atlas.example:maps")
	w.judge(withdrawing)
	withdrawn := []string{"a withdrawn deny", "a verified allow", "b withdrawn deny", "c verified allow"}
	r := w.file(copies)
	if w.want(r, withdrawn...); !strings.Contains(r.Entries[0].Message, "leaked") || r.result.Refused[0].Outage {
		t.Errorf("%+v", r.result.Refused[0])
	}
	w.want(w.file(testpub.Manifest(w.atlas.Sign(aic, leaf("atlas.example:maps")))), "maps verified allow")

	// Another of acme's manifests, served in its place, undoes nothing. Nor does one that names no URL.
	w.judge(w.release(w.acme, teamURL, testpub.Manifest()))
	w.judge(w.release(w.acme, "", testpub.Manifest()))
	w.want(w.file(copies), withdrawn...)

	w.judge(w.release(w.acme, rootURL, w.offering("c 1"), "acme.example:b"))
	w.want(w.file(copies), "a verified allow", "a verified allow", "b withdrawn deny", "c verified allow")
	// A replay of the snapshot that withdrew it does not withdraw it again.
	w.judge(withdrawing)
	w.want(w.file(w.offering("a 1")), "a verified allow")
}

func TestWithdrawalCountsWithinARun(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	const cardURL = "https://acme.example/card"
	fetched := w.acme.Sign(aic, testpub.Entry("urn:air:acme.example:a", cardURL, "{}"))
	w.server.Put(cardURL, "{}")
	root := w.release(w.acme, rootURL, testpub.Manifest(w.nest("team", "", testpub.Manifest(fetched))), "acme.example:a")
	w.want(w.judge(root), "team unsigned deny", "a withdrawn deny")
	if w.server.Count(cardURL) != 0 {
		t.Error("the card of a withdrawn entry was fetched")
	}

	// Whichever source answers first.
	w.server.Put(mirrorURL, string(testpub.Manifest(fetched)))
	w.server.Hold(rootURL, cardURL)
	r := w.run(mirrorURL, "acme.example")
	if w.want(r, "a withdrawn deny", "team unsigned deny", "a withdrawn deny"); len(r.result.Allowed) != 0 {
		t.Errorf("allowed: %+v", r.result.Allowed)
	}

	// A withdrawn manifest takes what is in it along.
	w.want(w.judge(w.release(w.acme, rootURL, testpub.Manifest(w.nest("team", "", w.offering("b"))), "acme.example:team")), "team withdrawn deny")
}

func TestALockDoesNotBringBackWhatIsWithdrawn(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	unsigned := testpub.Manifest(leaf("acme.example:a"))
	w.pin(w.release(w.acme, rootURL, unsigned))
	w.want(w.judge(w.release(w.acme, rootURL, unsigned)), "a unsigned allow")
	root := w.release(w.acme, rootURL, unsigned, "acme.example:a")
	w.want(w.judge(root), "a withdrawn deny")
	w.fail(didURL)
	w.want(w.judge(root), "a identity_unavailable deny")
}

func TestAKeyThatTheLockRefusesUndoesNothing(t *testing.T) {
	w := newRememberingWorld(t)
	root := w.release(w.acme, rootURL, w.offering("b"), "acme.example:a")
	w.pin(root)
	w.judge(root)
	w.judge(w.release(w.server.Publisher("acme.example"), rootURL, testpub.Manifest()))
	w.server.Put(didURL, w.acme.Document())
	w.want(w.mirror(w.offering("a")), "a withdrawn deny")
	w.want(w.judge(root), "b verified allow")
}

func TestAnOutageOfKeysIsNoRollback(t *testing.T) {
	w := newRememberingWorld(t)
	root := w.release(w.acme, rootURL, testpub.Manifest(w.atlas.Sign(aic, leaf("atlas.example:maps"))))
	w.judge(root)
	w.fail(didURL)
	r := w.judge(root)
	if w.want(r, "maps identity_unavailable deny"); !r.result.Refused[0].Outage {
		t.Error("it is not called an outage")
	}
}

func TestStateFile(t *testing.T) {
	w := newRememberingWorld(t)
	path := filepath.Join(t.TempDir(), "ard.state")
	open := func() *gate.State {
		state, err := gate.OpenState(path)
		testpub.WantError(t, err, "")
		return state
	}
	old := w.release(w.acme, rootURL, w.offering("a"))
	first, second := open(), open()
	w.config.State = first
	w.judge(w.release(w.acme, rootURL, w.offering("b"), "acme.example:a"))

	// Another process learns it from the file, and adds its own without losing it.
	w.config.State = second
	w.want(w.judge(old), "a withdrawn deny")
	w.mirror(w.release(w.atlas, mirrorURL, testpub.Manifest()))
	w.config.State = open()
	w.want(w.judge(old), "a withdrawn deny")
	w.want(w.mirror(w.offering("b")), "b rolled_back deny")

	testpub.WantError(t, os.WriteFile(path, nil, 0o600), "")
	_, err := gate.Verify(t.Context(), w.config, gate.Source{Name: "acme.example"})
	testpub.WantError(t, err, "not a state file")

	path = filepath.Join(t.TempDir(), "missing", "ard.state")
	w.config.State = open()
	_, err = gate.Verify(t.Context(), w.config, gate.Source{Name: "acme.example"})
	testpub.WantError(t, err, "the state was not saved")
}

func TestWithdrawalsThatCannotBeRememberedBarTheirManifest(t *testing.T) {
	w := newRememberingWorld(t)
	huge := "acme.example:" + strings.Repeat("a", 5<<20)
	w.want(w.judge(w.release(w.acme, rootURL, w.offering("a"), huge)), "a history_unavailable deny")
}
