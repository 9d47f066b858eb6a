package audit_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog/audit"
)

const day = 24 * time.Hour

// impostor signs in a party's name, with a key that the party never published.
func impostor(w *world, of *testpub.Signer) *testpub.Signer {
	other := *of
	other.Key = testpub.NewKey(w)
	return &other
}

func statementBy(s *testpub.Signer) jsondoc.Value {
	return s.Statement("did:web:"+host, "SOC2-Type2", "report")
}

func TestContributors(t *testing.T) {
	attach := func(w *world, attestations ...jsondoc.Value) {
		w.release(ardURL, w.signed(w.card("1", cardA), attestations...))
	}
	cosign := func(w *world, s *testpub.Signer) {
		w.release(ardURL, w.signed(s.Sign(catalog.AICatalog, w.card("1", cardA), soc2)))
	}
	// want has, for each record, the status of each contribution and the codes of its alerts.
	for name, c := range map[string]struct {
		play func(w *world)
		want string
	}{
		"a signature": {func(w *world) { cosign(w, w.assessor) }, "verified"},
		"a statement": {func(w *world) { attach(w, statementBy(w.assessor)) }, "verified"},
		"a forged signature, renewed": {func(w *world) {
			cosign(w, impostor(w, w.assessor))
			cosign(w, impostor(w, w.assessor))
		}, "invalid contributor_invalid|invalid"},
		"a forged statement, removed and back": {func(w *world) {
			forged := statementBy(impostor(w, w.assessor))
			attach(w, forged)
			attach(w, forged)
			attach(w)
			attach(w, forged)
		}, "invalid contributor_invalid|invalid||invalid contributor_invalid"},
		"a key that the document lacks": {func(w *world) {
			s := impostor(w, w.assessor)
			s.Header = func(h jsondoc.Value) jsondoc.Value { return h.SetText("kid", s.ID+"#other") }
			attach(w, statementBy(s))
		}, "invalid contributor_invalid"},
		"a statement about another publisher": {func(w *world) {
			attach(w, w.assessor.Statement("did:web:other.example", "SOC2-Type2", "report"))
		}, "invalid contributor_invalid"},
		"a signature from another publisher's entry": {func(w *world) {
			other := w.assessor.Sign(catalog.AICatalog, testpub.Entry("urn:air:other.example:x", cardURL, cardA))
			w.release(ardURL, w.signed(w.card("1", cardA).Set("trustManifests", other.Get("trustManifests"))))
		}, "invalid contributor_invalid"},
		"a signature for an earlier version": {func(w *world) {
			old := w.assessor.Sign(catalog.AICatalog, w.card("1", cardA))
			w.release(ardURL, w.signed(old.SetText("version", "2")))
		}, "invalid"},
		"an expired signature and statement": {func(w *world) {
			entry, statement := w.assessor.Sign(catalog.AICatalog, w.card("1", cardA)), statementBy(w.assessor)
			w.wait(100 * day)
			w.release(ardURL, w.signed(entry, statement))
		}, "invalid invalid"},
		"an assessor retires its key": {func(w *world) {
			entry, statement := w.assessor.Sign(catalog.AICatalog, w.card("1", cardA)), statementBy(w.assessor)
			for range 3 {
				w.release(ardURL, w.signed(entry, statement))
				w.assessor.Key = testpub.NewKey(w)
			}
		}, "verified verified|invalid invalid attestation_removed|invalid invalid"},
		"a forgery in place of a real statement": {func(w *world) {
			forged := statementBy(impostor(w, w.assessor))
			attach(w, statementBy(w.assessor))
			attach(w, forged)
		}, "verified|invalid attestation_removed contributor_invalid"},
		"a forgery beside a real statement, renewed": {func(w *world) {
			forged, genuine := statementBy(impostor(w, w.assessor)), statementBy(w.assessor)
			attach(w, genuine)
			attach(w, genuine, forged)
			attach(w, genuine, forged)
		}, "verified|verified invalid contributor_invalid|verified invalid"},
		"keys that the log lacks": {func(w *world) {
			stranger := *w.assessor
			stranger.ID = "did:web:stranger.example"
			w.release(ardURL, w.signed(stranger.Sign(catalog.AICatalog, w.card("1", cardA)), statementBy(&stranger)))
		}, "inconclusive inconclusive"},
		"an outage makes no forgery new": {func(w *world) {
			assessor := w.assessor
			cosign(w, impostor(w, assessor))
			w.assessor = testpub.NewSigner(w, "stranger.example")
			w.release(ardURL, w.signed(impostor(w, assessor).Sign(catalog.AICatalog, w.card("1", cardA))))
			w.assessor = assessor
			cosign(w, impostor(w, assessor))
		}, "invalid contributor_invalid|inconclusive|invalid"},
		"a real statement under a bad signature of the publisher": {func(w *world) {
			statement := statementBy(w.assessor)
			entry := impostor(w, w.acme).Sign(catalog.AICatalog, w.card("1", cardA), statement)
			w.release(ardURL, entry)
			w.release(ardURL, w.acme.Sign(catalog.ARD, entry, statement))
		}, "invalid|invalid verified"},
		"a forgery beside a bad signature of the publisher": {func(w *world) {
			entry := impostor(w, w.acme).Sign(catalog.AICatalog, w.card("1", cardA))
			w.release(ardURL, w.acme.Sign(catalog.ARD, entry, statementBy(impostor(w, w.assessor))))
		}, "invalid contributor_invalid"},
		// An earlier release's state holds a statement as the publisher's own word, too.
		"a statement in place of the publisher's word": {func(w *world) {
			attach(w, soc2)
			attach(w, statementBy(w.assessor))
		}, "|verified"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.play(w)
			var records []string
			for _, r := range w.history() {
				line := ""
				for _, c := range r.Contributors {
					line += string(c.Status) + " "
				}
				records = append(records, strings.TrimSpace(line+codes(r.Alerts)))
			}
			if got := strings.Join(records, "|"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestDroppedStatementIsItsAssessors(t *testing.T) {
	w := newWorld(t)
	w.release(ardURL, w.signed(w.card("1", cardA), statementBy(w.assessor)))
	w.publish("1", cardA)
	alerts := w.history()[1].Alerts
	if len(alerts) != 1 || alerts[0].Code != audit.AttestationRemoved || !strings.Contains(alerts[0].Message, w.assessor.ID) {
		t.Errorf("got %v", alerts)
	}
}

func TestOneAlertForAForgeryOnManyEntries(t *testing.T) {
	w := newWatch(t)
	release := func() jsondoc.Value {
		forged := statementBy(impostor(w.world, w.assessor))
		var entries []jsondoc.Value
		for i := range int64(102) {
			entries = append(entries, w.signed(testpub.Entry(weather+string(jsondoc.Int(i)), "", `{}`), forged))
		}
		return w.release(ardURL, entries...)
	}
	w.serve(release())
	r := w.pass()
	if c := r.Releases[0].Contributors; len(r.Alerts) != 1 || len(c) != 1 || c[0].Omitted != 2 {
		t.Errorf("got %v and %v", r.Alerts, c)
	}
	w.serve(release())
	w.expect(1, "")
}

func TestKeyChanges(t *testing.T) {
	w := newWorld(t)
	assessed := func() { w.release(ardURL, w.signed(w.card("1", cardA), statementBy(w.assessor))) }
	assessed()
	w.publish("1", cardA)
	w.assessor.Key = testpub.NewKey(t)
	assessed()
	w.acme.Key = testpub.NewKey(t)
	assessed()
	h := w.history()
	assessor := audit.KeyChange{Old: h[0].Contributors[0].Key, New: h[2].Contributors[0].Key}
	if len(h[2].KeyChanges) != 1 || h[2].KeyChanges[0] != assessor || h[2].Alerts != nil {
		t.Errorf("got %v and %v", h[2].KeyChanges, h[2].Alerts)
	}
	if len(h[3].KeyChanges) != 1 || h[3].KeyChanges[0] != (audit.KeyChange{Old: h[0].Keys[0], New: h[3].Keys[0]}) {
		t.Errorf("got %v", h[3].KeyChanges)
	}
}
