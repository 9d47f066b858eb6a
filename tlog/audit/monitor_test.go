package audit_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
)

const didURL = "https://acme.example/.well-known/did.json"

// A watch is a world whose publisher also has a site.
type watch struct {
	*world
	server *testpub.Server
	opts   audit.MonitorOptions
	grace  time.Duration
}

func newWatch(t *testing.T) *watch {
	w := &watch{world: newWorld(t), server: testpub.NewServer(t), grace: time.Hour}
	w.opts = audit.MonitorOptions{HTTPClient: w.server.Client()}
	w.serveKeys()
	return w
}

func (w *watch) auditor() *audit.Auditor {
	a := w.world.auditor()
	a.Grace, a.Now = w.grace, func() time.Time { return w.now }
	return a
}

// serve deploys a manifest, with those of its artifacts that the log has.
func (w *watch) serve(m jsondoc.Value) {
	w.server.Put(ardURL, string(m))
	for e := range m.Get("entries").Elements() {
		if data := w.log.Files[tlog.BlobPath(catalog.Digest(e.Get("digest").Text()))]; data != nil {
			w.server.Put(e.Get("url").Text(), string(data))
		}
	}
}

// fail answers a URL with a status, and lets it be asked again at once.
func (w *watch) fail(url string, status int) {
	w.server.Handle(url, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Retry-After", "0")
		out.WriteHeader(status)
	})
}

// pass runs one pass, from the state as a file would hold it.
func (w *watch) pass(domains ...string) audit.Report {
	w.state = *must(audit.ParseState(must(w.state.Marshal())))
	return must(w.auditor().Monitor(w.Context(), append(domains, host), w.opts))
}

// expectOutage runs a pass that is incomplete for one cause.
func (w *watch) expectOutage(cause, alerts string) {
	w.Helper()
	r := w.pass()
	if len(r.Unchecked) == 0 || !strings.Contains(r.Unchecked[0].Message, cause) || codes(r.Alerts) != alerts {
		w.Errorf("got %v and %v; want %q and %q", r.Unchecked, r.Alerts, cause, alerts)
	}
}

func (w *watch) serveKeys() {
	w.server.Put(didURL, w.acme.Document())
}

// expect runs a complete pass.
func (w *watch) expect(releases int, alerts string) {
	w.Helper()
	r := w.pass(host)
	if len(r.Releases) != releases || codes(r.Alerts) != alerts || r.Unchecked != nil {
		w.Errorf("got %d releases, %v, %v; want %d and %q", len(r.Releases), r.Alerts, r.Unchecked, releases, alerts)
	}
}

func TestMonitorReportsEachReleaseOnce(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.expect(1, "")
	w.expect(0, "")
	w.serve(w.publish("1", cardB))
	w.history() // reads the release, and must leave it to be reported
	w.expect(1, "artifact_changed")
	w.expect(0, "")
}

func TestUnlogged(t *testing.T) {
	w := newWatch(t)
	w.publish("1", cardA)
	m := w.manifest(ardURL, w.signed(w.card("2", cardB)))
	w.serve(m)
	w.expect(1, "unlogged")
	w.observe(ardURL, m)
	w.expect(1, "unlogged")
	w.log.Append(w.leaf(m))
	w.expect(1, "")
	for _, unreadable := range []jsondoc.Value{`{"entries":[],"entries":[]}`, `{"entries":[],"n":1e999}`} {
		w.serve(unreadable)
		w.expect(0, "unlogged")
	}
}

func TestRollback(t *testing.T) {
	w := newWatch(t)
	first := w.publish("1", cardA)
	w.serve(first)
	w.wait(24 * time.Hour)
	w.publish("2", cardB)
	w.wait(58 * time.Minute)
	w.expect(2, "")
	// Further releases do not renew the grace, nor does logging the old one again.
	w.publish("3", cardB)
	w.expect(1, "superseded")
	w.log.Append(w.leaf(first))
	w.expect(1, "superseded")
}

func TestSupersededAtTheServedURL(t *testing.T) {
	w := newWatch(t)
	w.grace = 0
	w.serve(w.release(""))
	w.server.Put(betaURL, string(w.release(betaURL)))
	w.expect(2, "manifest_added")
	w.publish("1", cardA)
	w.expect(1, "manifest_added superseded")
}

func TestLiveSignature(t *testing.T) {
	w := newWatch(t)
	m := w.manifest(ardURL)
	w.log.Append(w.leaf(m))
	w.serve(w.manifest(ardURL)) // another JWS over the same bytes
	w.expect(1, "")
	for _, jws := range []string{"", w.assessor.JWS(catalog.Snapshot, nil)} {
		w.serve(m.Set("signature", m.Get("signature").SetText("jws", jws)))
		w.expect(0, "signature_removed")
	}
}

func TestOtherLoggedURLs(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.release("https://mirror.example/ard.json")
	beta := w.release(betaURL)
	w.expect(3, "manifest_added")
	w.serve(w.publish("2", cardB))
	w.expect(1, "")
	for served, want := range map[jsondoc.Value]string{beta: "", "<!doctype html>": "", beta.SetText("x", "y"): "signature_removed unlogged", "{": "unlogged"} {
		w.server.Put(betaURL, string(served))
		w.expect(0, want)
	}
	if n := w.server.Count("https://mirror.example/ard.json"); n > 0 {
		t.Errorf("%d requests to another domain", n)
	}
	w.fail(betaURL, http.StatusBadGateway)
	if r := must(w.auditor().Monitor(t.Context(), []string{host}, w.opts)); len(r.Unchecked) != 1 {
		t.Errorf("unchecked = %v", r.Unchecked)
	}
}

func TestReleaseDuringThePass(t *testing.T) {
	w := newWatch(t)
	w.server.Put(cardURL, cardA)
	w.server.Handle(ardURL, func(out http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(out, string(w.publish("1", cardA)))
	})
	w.expect(1, "")
}

func TestDeadDomainHoldsUpNoOther(t *testing.T) {
	w := newWatch(t)
	w.publish("1", cardA)
	w.serve(w.publish("1", cardB))
	r := must(w.auditor().Monitor(t.Context(), []string{"absent.example", host}, w.opts))
	if len(r.Unchecked) != 1 || r.Unchecked[0].Host != "absent.example" || codes(r.Alerts) != "artifact_changed" {
		t.Errorf("got %v and %v", r.Unchecked, r.Alerts)
	}
	w.expect(0, "")
}

func TestRecord(t *testing.T) {
	w := newWatch(t)
	w.recordAll()
	w.serve(testpub.Manifest(w.card("1", cardA)))
	w.expect(1, "")
	w.expect(0, "")
	w.serve(testpub.Manifest(w.card("1", cardB)))
	w.expect(1, "artifact_changed")

	// A release needs no observation, nor does one that waits to be replaced.
	w.serve(w.publish("2", cardB))
	w.expect(1, "")
	w.publish("3", cardA)
	w.expect(1, "")
	w.wait(time.Hour)

	// An observation waits for its signer's keys.
	w.fail(didURL, http.StatusServiceUnavailable)
	if r := w.pass(); len(r.Unchecked) != 2 || r.Releases != nil {
		t.Errorf("got %v and %v", r.Unchecked, r.Releases)
	}
	w.serveKeys()
	w.expect(1, "superseded")

	w.serve(testpub.Manifest())
	w.opts.Record = func(context.Context, string, string, *catalog.Manifest, map[string][]byte) error {
		return errors.New("disk full")
	}
	if r := must(w.auditor().Monitor(t.Context(), []string{host}, w.opts)); len(r.Unchecked) != 1 || codes(r.Alerts) != "unlogged" {
		t.Errorf("got %v and %v", r.Unchecked, r.Alerts)
	}
}

func TestUnreadableRecord(t *testing.T) {
	w := newWatch(t)
	w.publish("1", cardA)
	m := w.manifest(ardURL, w.signed(w.card("1", cardB)))
	leaf := w.leaf(m)
	stored := jsondoc.Value(w.log.Files[tlog.BlobPath(leaf.Evidence)])
	huge := jsondoc.Value(w.assessor.Document()).SetText("x", strings.Repeat("x", int(limit.DIDDocument.Max)))
	leaf.Evidence = w.log.Put([]byte(stored.Set("didDocuments", stored.Get("didDocuments").Set(w.assessor.ID, huge))))
	w.log.Append(leaf)
	w.serve(m)
	w.expect(2, "artifact_changed record_unreadable")
	w.expect(0, "")
	must(w.auditor().Check(t.Context()))

	// The record after one that is lost is compared with the one before.
	m = w.publish("2", cardB)
	w.serve(m)
	delete(w.log.Files, tlog.BlobPath(w.leaf(m).Manifest))
	w.expect(1, "record_unreadable")
	w.serve(w.release(ardURL, w.card("2", cardB)))
	w.expect(1, "record_unreadable signature_removed")
}

func TestBothWellKnownPaths(t *testing.T) {
	w := newWatch(t)
	m := w.publish("1", cardA)
	w.serve(m)
	w.expect(1, "")
	for served, want := range map[jsondoc.Value]string{m: "", `{"error":404}`: "", "gone": "", testpub.Manifest(): "unlogged", "{": "unlogged"} {
		w.server.Put(catalogURL, string(served))
		w.expect(0, want)
	}
	w.server.Handle(catalogURL, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	w.expect(0, "")
}

func TestRollbackByWithdrawal(t *testing.T) {
	w := newWatch(t)
	w.server.Put(catalogURL, string(w.release(catalogURL)))
	m := w.publish("1", cardA)
	w.expect(2, "manifest_added")
	w.wait(time.Hour)
	w.expect(0, "superseded")
	w.serve(m)
	w.expect(0, "")
}

func TestTodaysKeys(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.serveKeys()
	w.expect(1, "")
	w.acme.Key, w.assessor.Key = w.assessor.Key, w.acme.Key
	w.serveKeys()
	w.expect(0, "key_added signature_removed")
	w.expect(0, "signature_removed")
	w.acme.Key = w.assessor.Key
	w.serveKeys()
	w.wait(365 * 24 * time.Hour)
	w.expect(0, "expired key_added")
	w.expect(0, "expired")
}
