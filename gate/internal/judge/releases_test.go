//go:build unix

package judge_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

func TestALogServesAFirstVisit(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	logAt := w.trustLog()
	w.config.Releases, w.config.Grace = tlog.Open(w.logDir, nil), time.Hour
	serve := func(manifest value) judged {
		logAt(rootURL, manifest) // a release that is logged already keeps its place
		return w.judge(manifest)
	}
	other := w.release(w.acme, teamURL, w.offering("c"))
	old := w.release(w.acme, rootURL, w.offering("a", "b"))
	newest := w.release(w.acme, rootURL, w.offering("b"), "acme.example:a")
	logAt(teamURL, other)
	w.want(serve(old), "a verified allow", "b verified allow")
	w.want(serve(newest), "b verified allow")

	w.want(serve(old), "a withdrawn deny", "b verified allow")
	w.config.Verify.Now = func() time.Time { return time.Now().Add(time.Hour + time.Minute) }
	w.want(serve(old), "a withdrawn deny", "b rolled_back deny")
	w.want(serve(other), "c rolled_back deny")
	w.want(w.judge(w.offering("b")), "b rolled_back deny")
	w.server.Put(teamURL, string(other))
	w.want(w.run(teamURL), "c verified allow")

	// A stranger's release withdraws nothing, and the publisher's next one undoes.
	logAt(partnerURL, w.release(w.atlas, rootURL, testpub.Manifest(), "acme.example:b"))
	w.want(serve(newest), "b verified allow")
	undone := w.release(w.acme, rootURL, w.offering("a"))
	w.want(serve(undone), "a verified allow")

	// A log that lacks the newest release cannot say what is withdrawn.
	digest, _ := testpub.Parse(t, undone).Digest()
	testpub.WantError(t, os.Remove(filepath.Join(w.logDir, tlog.BlobPath(digest))), "")
	w.want(w.judge(undone), "a log_invalid deny")

	w.config.Releases = tlog.Open(t.TempDir(), nil)
	r := w.judge(undone)
	if w.want(r, "a history_unavailable deny"); !r.result.Refused[0].Outage {
		t.Error("it is not called an outage")
	}

	w.config.Log = nil
	_, err := gate.New(w.config)
	testpub.WantError(t, err, "which log to trust")
}

func TestAGateFollowsItsLogAndRefusesAFork(t *testing.T) {
	w := newWorld(t)
	w.policy("rules: [{}]")
	logAt := w.trustLog()
	location := filepath.Join(t.TempDir(), "log")
	testpub.WantError(t, os.Symlink(w.logDir, location), "")
	w.config.Releases, w.config.Grace = tlog.Open(location, nil), time.Hour
	g, _ := gate.New(w.config)
	resolve := func() judged {
		result, err := g.Resolve(t.Context(), "acme.example")
		testpub.WantError(t, err, "")
		return judged{result.Report, result}
	}
	old := w.release(w.acme, rootURL, w.offering("a"))
	logAt(rootURL, old)
	w.server.Put(rootURL, string(old))
	w.want(resolve(), "a verified allow")
	logAt(teamURL, w.release(w.acme, rootURL, testpub.Manifest(), "acme.example:a"))
	w.want(resolve(), "a withdrawn deny")

	logInFork := w.startLog()
	testpub.WantError(t, os.Remove(location), "")
	testpub.WantError(t, os.Symlink(w.logDir, location), "")
	// Logging old again would give the same leaf within one second, and so no fork yet.
	logInFork(teamURL, w.release(w.acme, rootURL, testpub.Manifest()))
	w.want(resolve(), "a log_invalid deny")
	logInFork(teamURL, w.release(w.acme, rootURL, testpub.Manifest()))
	logInFork(teamURL, w.release(w.acme, rootURL, testpub.Manifest()))
	w.want(resolve(), "a log_invalid deny")
}

func TestAnUnloggedSnapshotUndoesNothing(t *testing.T) {
	w := newRememberingWorld(t)
	logAt := w.trustLog()
	root := w.release(w.acme, rootURL, w.offering("b"), "acme.example:a")
	logAt(rootURL, root)
	w.judge(root)
	w.judge(w.release(w.acme, rootURL, w.offering("b")))
	w.want(w.mirror(w.offering("a")), "a withdrawn deny")
}
