package audit_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog/audit"
)

func TestUnknownKindIsCountedAndSkipped(t *testing.T) {
	w := newWatch(t)
	w.publish("1", cardA)
	w.log.Add([]byte(`{"host":"acme.example","kind":"later","v":1}`), []byte(`{"kind":"later"}`))
	w.serve(w.publish("1", cardB))
	if s := must(w.auditor().Check(t.Context())); s.Releases != 2 || s.Unknown != 2 {
		t.Errorf("got %+v", s)
	}
	if h := must(w.auditor().History(t.Context(), host)); len(h.Releases) != 2 || h.Unknown != 1 {
		t.Errorf("got %+v", h)
	}
	if r := w.pass(); r.Unknown != 1 || codes(r.Alerts) != "artifact_changed" || w.pass().Unknown != 0 {
		t.Errorf("got %+v", r)
	}
	if _, err := w.auditor().Find(t.Context(), host, audit.Query{Index: new(uint64(1))}); !errors.Is(err, audit.ErrNoRecord) {
		t.Errorf("got %v", err)
	}
}

func TestCheckOrder(t *testing.T) {
	w := newWorld(t)
	skipped := w.manifest(ardURL)
	w.wait(1e9)
	first := w.publish("1", cardA)
	w.release(betaURL)
	w.observe(ardURL, first)
	w.publish("2", cardB)
	must(w.auditor().Check(t.Context()))
	sound := w.log
	for want, m := range map[string]jsondoc.Value{
		"leaf 4: the release is a duplicate of leaf 0": first,
		"leaf 4: the release is out of order":          skipped,
	} {
		w.log = sound.Fork()
		w.log.Append(w.leaf(m))
		_, err := w.auditor().Check(t.Context())
		wantError(t, err, want)
	}
}

func TestWithdrawals(t *testing.T) {
	w := newWorld(t)
	withdrawing := func(list jsondoc.Value) jsondoc.Value {
		m := w.manifest(ardURL).Without("signature")
		return w.acme.Snapshot(m.Set("extensions", m.Get("extensions").Set(claims.WithdrawnExtension, list)))
	}
	const own = `[{"identifier":"` + weather + `","version":"1","reason":"leaked"},{"identifier":"urn:air:other.example:mcp:x"}]`
	w.publish("1", cardA)
	w.log.Append(w.leaf(withdrawing(own)))
	w.log.Append(w.leaf(withdrawing(own)))
	w.observe(ardURL, withdrawing(`[{"identifier":"`+weather+`"}]`).Without("signature"))
	w.publish("1", cardA)

	var got string
	for _, r := range w.history() {
		got += fmt.Sprintln(r.Withdrawn, r.Restored, codes(r.Alerts))
	}
	const withdrawal = "[{" + weather + " 1 leaked }]"
	if want := "[] [] \n" + withdrawal + " [] \n[] [] \n[] [] signature_removed\n[] " + withdrawal + " \n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestFindLog(t *testing.T) {
	w := newWatch(t)
	w.hostLog(nil)
	w.publish("1", cardA)
	names := func(url, vkey string) {
		log := jsondoc.Absent.SetText("url", url).SetText("vkey", vkey)
		w.serve(testpub.Manifest().Set("extensions", jsondoc.Absent.Set(claims.LogExtension, log)))
	}
	history := func() (audit.History, error) {
		w.state = *must(audit.ParseState(must(w.state.Marshal())))
		a := audit.Auditor{State: &w.state}
		if _, err := a.FindLog(t.Context(), w.opts.HTTPClient, host); err != nil {
			return audit.History{}, err
		}
		return a.History(t.Context(), host)
	}

	w.serve(testpub.Manifest())
	_, err := history()
	wantError(t, err, "names no log")
	// A site must not have us read our own files, or ask our own machine.
	for _, url := range []string{t.TempDir(), "http://" + w.server.Addr, "https://" + w.server.Addr} {
		names(url, w.log.VKey)
		_, err := history()
		wantError(t, err, "names a log at")
	}

	names(logURL, w.log.VKey)
	if h := must(history()); len(h.Releases) != 1 || !h.KeyFromSite {
		t.Errorf("got %+v", h)
	}
	w.serve(testpub.Manifest())
	must(history())
	names(logURL, testlog.New(t).VKey)
	_, err = history()
	if wantError(t, err, "and before it was "+w.log.VKey); problem.KindOf(err) != problem.Refused {
		t.Errorf("kind %d", problem.KindOf(err))
	}

	// A key that the caller gives is not replaced by the site's.
	a := audit.Auditor{Policy: w.log.Policy()}
	must(a.FindLog(t.Context(), w.opts.HTTPClient, host))
	if must(a.History(t.Context(), host)).KeyFromSite {
		t.Error("the caller's key counts as the site's")
	}
}
