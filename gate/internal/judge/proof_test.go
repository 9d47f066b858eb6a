//go:build unix

package judge_test

import (
	"crypto/rand"
	"net/http"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/gate/internal/judge"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/store"
	"github.com/ardsign/ardsign/verify"
)

// trustLog starts a log, and returns a function that logs a manifest and
// publishes its proof beside a URL.
func (w *world) trustLog() func(url string, manifest value) {
	key, vkey, _ := note.GenerateKey(rand.Reader, "log.example")
	w.config.Log, _ = tlog.NewPolicy(vkey)
	w.logKey = key
	return w.startLog()
}

// startLog is the second half of trustLog. Called again, it starts a fork.
func (w *world) startLog() func(url string, manifest value) {
	dir, key := w.TempDir(), w.logKey
	w.logDir = dir
	testpub.WantError(w, store.Init(w.Context(), dir, key), "")
	log, err := store.Open(w.Context(), dir, store.Options{Key: key, Verify: w.config.Verify})
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { testpub.WantError(w, log.Close(), "") })
	return func(url string, manifest value) {
		receipt, err := log.Append(w.Context(), testpub.Parse(w, manifest), nil)
		testpub.WantError(w, err, "")
		w.server.Put(url+claims.ProofSuffix, string(receipt.Proof))
	}
}

func TestProofIsRequired(t *testing.T) {
	w := newWorld(t)
	const cardURL = "https://acme.example/card"
	w.server.Put(cardURL, "{}")
	root := w.acme.Snapshot(testpub.Manifest(w.acme.Sign(aic, testpub.Entry("urn:air:acme.example:a", cardURL, "{}"))))
	check := func(want verify.Reason, outcome verify.Status) {
		t.Helper()
		w.config.Policy = nil
		if r := w.judge(root); r.Documents[0].Log.Reason != want || r.Status() != outcome {
			t.Errorf("got %+v and status %s, want %q", r.Documents[0].Log, r.Status(), want)
		}
		w.policy("rules: [{}]")
		before := w.server.Count(cardURL)
		if allowed := len(w.judge(root).result.Allowed); allowed != w.server.Count(cardURL)-before || (allowed == 1) != (want == "") {
			t.Errorf("with %q, %d entries are allowed", want, allowed)
		}
	}
	logAt := w.trustLog()
	check(judge.NotLogged, verify.Invalid)
	logAt(rootURL, w.acme.Snapshot(testpub.Manifest()))
	check(judge.NotLogged, verify.Invalid)
	logAt(rootURL, root)
	check("", verify.Verified)
	w.trustLog()
	check(judge.ProofInvalid, verify.Invalid)
	w.server.Handle(rootURL+claims.ProofSuffix, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	check(judge.ProofUnavailable, verify.Inconclusive)
}

func TestLoggedMeansUnderThePublisher(t *testing.T) {
	w := newWorld(t)
	w.config.Verify.AllowUnpinned = true
	logAt := w.trustLog()
	w.policy("rules: [require: {logged: true}]")
	own, foreign := w.acme.Sign(aic, leaf("acme.example:own")), w.atlas.Sign(aic, leaf("atlas.example:foreign"))
	release := func(entries ...value) judged {
		root := w.acme.Snapshot(testpub.Manifest(entries...))
		logAt(rootURL, root)
		return w.judge(root)
	}
	w.want(release(own, foreign), "own verified allow", "foreign not_logged deny")

	team := w.nest("team", teamURL, testpub.Manifest(own, foreign))
	w.want(release(w.acme.Sign(aic, team)), "team verified allow", "own verified allow", "foreign not_logged deny")
	w.want(release(w.acme.Sign("ard", team.Without("digest"))), "team verified allow", "own not_logged deny", "foreign not_logged deny")
	w.want(release(w.atlas.Sign(aic, team.SetText("identifier", "urn:air:atlas.example:team"))), "team not_logged deny", "own not_logged deny", "foreign not_logged deny")

	theirs := w.atlas.Snapshot(testpub.Manifest(own, foreign))
	logAt(teamURL, theirs)
	w.want(release(w.nest("team", teamURL, theirs).Without("digest")), "team unsigned deny", "own not_logged deny", "foreign verified allow")
}
