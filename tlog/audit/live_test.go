package audit_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
)

const page = "<!doctype html><title>Back soon</title>"

func TestRollbackAcrossSpellings(t *testing.T) {
	for _, later := range []string{"", "https://www.acme.example/.well-known/ard.json"} {
		w := newWatch(t)
		w.grace = 0
		first := w.release(ardURL)
		w.serve(w.release(later))
		w.expect(2, "manifest_added")
		w.serve(first)
		w.expect(0, "superseded")
	}
}

func TestRollbackOnTheWWWHostAlone(t *testing.T) {
	const wwwURL = "https://www.acme.example/.well-known/ard.json"
	w := newWatch(t)
	w.grace = 0
	w.recordAll()
	first, second := w.release(wwwURL), w.release(wwwURL)
	w.serve(second)
	w.fail(wwwURL, http.StatusBadGateway)
	w.expect(2, "")
	w.server.Put(wwwURL, string(second))
	w.expect(0, "")
	w.server.Put(wwwURL, string(first))
	w.expect(0, "superseded")
	w.server.Put(wwwURL, string(testpub.Manifest()))
	w.expect(0, "unlogged")
}

func TestOutageIsNoRollback(t *testing.T) {
	w := newWatch(t)
	w.grace = 0
	w.server.Put(catalogURL, string(w.release(catalogURL)))
	w.serve(w.release(ardURL))
	w.expect(2, "manifest_added")
	w.fail(ardURL, http.StatusBadGateway)
	w.expectOutage("status 502", "")
	w.server.Put(ardURL, page)
	w.expectOutage("an HTML page", "")
	w.fail(ardURL, http.StatusForbidden)
	w.expect(0, "superseded")
}

func TestRetries(t *testing.T) {
	w := newWatch(t)
	m := w.publish("1", cardA)
	for url, body := range map[string]string{ardURL: string(m), cardURL: cardA, didURL: w.acme.Document()} {
		var asked atomic.Int32
		w.server.Handle(url, func(out http.ResponseWriter, _ *http.Request) {
			if asked.Add(1) < 3 {
				out.Header().Set("Retry-After", "0")
				out.WriteHeader(http.StatusTooManyRequests)
			}
			_, _ = out.Write([]byte(body))
		})
	}
	w.expect(1, "")
}

func TestLiveArtifacts(t *testing.T) {
	for _, typ := range []string{"application/mcp-server-card+json", "text/markdown", "application/ai-catalog+json"} {
		w := newWatch(t)
		artifact := testpub.Manifest()
		w.serve(w.release(ardURL, w.signed(w.card("1", artifact).SetText("type", typ))))
		w.expect(1, "")
		w.server.Put(cardURL, cardMoved)
		w.expect(0, "artifact_changed")
		w.expect(0, "artifact_changed")
		w.server.Put(cardURL, page)
		w.expectOutage("an HTML page", "")
		w.fail(cardURL, http.StatusNotFound)
		w.expectOutage("status 404", "")

		// While a release is deployed, its artifact may arrive before its manifest.
		w.server.Put(cardURL, cardB)
		w.release(ardURL)
		w.expect(1, "")
	}
}

func TestCardsThatTheLogLacks(t *testing.T) {
	w := newWatch(t)
	deploy := func(version string, card jsondoc.Value) {
		entry := w.signed(w.card(version, card))
		w.serve(w.release(ardURL, entry))
		w.withheld(entry)
	}
	deploy("1", cardA)
	w.expect(1, "")
	deploy("2", cardMoved)
	w.expect(1, "endpoint_changed")
	w.expect(0, "")

	// The first card in the log is held against the last that was served.
	w.serve(w.publish("3", cardA))
	w.expect(1, "endpoint_changed")
	w.expect(0, "")
}

func TestUnpinnedCards(t *testing.T) {
	w := newWatch(t)
	w.serve(w.release(ardURL, w.card("1", cardA).Without("digest")))
	w.fail(cardURL, http.StatusMethodNotAllowed) // it may be the server itself
	w.expect(1, "")
	w.server.Put(cardURL, cardA)
	w.expect(0, "")
	w.fail(cardURL, http.StatusServiceUnavailable)
	w.expectOutage("status 503", "")
	w.server.Put(cardURL, cardMoved)
	w.expect(0, "endpoint_changed")
}

func TestOutageOfOneCardForgetsNoEndpoint(t *testing.T) {
	w := newWatch(t)
	unpinned := w.card("1", cardA).Without("digest")
	w.serve(w.release(ardURL, unpinned, unpinned.SetText("version", "2").SetText("url", betaURL)))
	w.server.Put(cardURL, cardA)
	w.server.Put(betaURL, cardMoved)
	w.expect(1, "")
	w.fail(betaURL, http.StatusServiceUnavailable)
	w.expectOutage("status 503", "")
	w.server.Put(betaURL, cardMoved)
	w.expect(0, "")

	// A complete pass does forget an origin that was left.
	w.server.Put(betaURL, cardB)
	w.expect(0, "")
	w.server.Put(betaURL, cardMoved)
	w.expect(0, "endpoint_changed")
}

func TestIdentity(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.expect(1, "")
	for _, status := range []int{http.StatusNotFound, http.StatusForbidden} {
		w.fail(didURL, status)
		w.expect(0, "identity_missing")
	}
	w.server.Put(didURL, "{")
	w.expect(0, "identity_missing")
	w.server.Put(didURL, page)
	w.expectOutage("an HTML page", "")
	w.fail(didURL, http.StatusInternalServerError)
	w.expectOutage("status 500", "")
	w.serveKeys()
	w.expect(0, "")
}

// twoKeys returns the publisher's DID document with one more key.
func (w *watch) twoKeys() jsondoc.Value {
	other := jsondoc.Value(strings.ReplaceAll(testpub.NewSigner(w, host).Document(), "#key", "#other"))
	both := jsondoc.Value(w.acme.Document())
	for _, member := range []string{"verificationMethod", "assertionMethod"} {
		if list := both.Get(member); list != "" {
			both = both.Set(member, list[:len(list)-1]+","+other.Get(member)[1:])
		}
	}
	return both
}

func TestKeyAddedDuringAnOutageOfTheFirstPass(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	w.fail(didURL, http.StatusBadGateway)
	w.expectOutage("status 502", "")

	both := w.twoKeys()
	w.server.Put(didURL, string(both))
	m := w.manifest(ardURL)
	w.log.Append(w.log.Leaf(m, w.now, tlog.Evidence{DIDDocuments: map[string]json.RawMessage{"did:web:" + host: []byte(both)}}))
	w.serve(m)
	w.expect(1, "key_added")
}

func TestKeyAddedBeforeTheFirstPass(t *testing.T) {
	w := newWatch(t)
	w.serve(w.publish("1", cardA))
	both := w.twoKeys()
	w.server.Put(didURL, string(both))
	w.expect(1, "key_added")
	w.expect(0, "")
	w.serveKeys()
	w.expect(0, "")
	w.server.Put(didURL, string(both))
	w.expect(0, "key_added")
}

func TestIgnore(t *testing.T) {
	w := newWatch(t)
	w.publish("1", cardA)
	w.publish("1", cardMoved)
	w.serve(testpub.Manifest())
	w.opts.Ignore = []audit.Code{audit.ArtifactChanged, audit.Unlogged}
	if r := w.pass(); codes(r.Alerts) != "endpoint_changed" || codes(r.Releases[1].Alerts) != "endpoint_changed" {
		t.Errorf("got %+v", r)
	}
	for _, code := range []audit.Code{"unloged", audit.LogInconsistent} {
		_, err := w.auditor().Monitor(t.Context(), []string{host}, audit.MonitorOptions{Ignore: []audit.Code{code}})
		wantError(t, err, "no alert that can be ignored")
	}
}

func TestLargeSitesTakeTurns(t *testing.T) {
	w := newWatch(t)
	w.serve(testpub.Manifest())
	domains := []string{"a.example", "b.example", "c.example", "d.example"}
	for _, domain := range domains {
		large := testpub.Manifest().SetText("padding", strings.Repeat("x", 1<<20))
		w.server.Put("https://"+domain+"/.well-known/ard.json", string(large))
	}
	var inside, recorded atomic.Int32
	w.opts.Record = func(_ context.Context, domain, url string, _ *catalog.Manifest, _ map[string][]byte) error {
		if domain == host {
			return nil
		}
		if inside.Add(1) > 1 {
			t.Error("two large sites are in memory at once")
		}
		defer inside.Add(-1)
		// A request gives the others time to catch up.
		resp, err := w.opts.HTTPClient.Get(url)
		if err != nil {
			return err
		}
		recorded.Add(1)
		return resp.Body.Close()
	}
	if r := w.pass(domains...); r.Unchecked != nil || r.Alerts != nil || int(recorded.Load()) != len(domains) {
		t.Errorf("recorded %d, and got %+v", recorded.Load(), r)
	}
}

// recordAll adds each observation that the monitor asks for, with its artifacts.
func (w *watch) recordAll() {
	w.opts.Record = func(_ context.Context, _, url string, m *catalog.Manifest, fetched map[string][]byte) error {
		var e tlog.Evidence
		artifacts := evidence.Observed(m, fetched)
		artifacts.List(&e)
		for _, data := range artifacts.Blobs {
			w.log.Put(data)
		}
		leaf := w.log.Leaf(jsondoc.Of(m), w.now, e)
		leaf.Kind, leaf.Host, leaf.URL = tlog.Observation, host, url
		w.log.Append(leaf)
		return nil
	}
}

func TestNestedManifestGrowsPastWhatALogKeeps(t *testing.T) {
	w := newWatch(t)
	w.recordAll()
	w.serve(testpub.Manifest(w.nested(bundleURL).Without("digest", "trustManifest", "trustManifests")))
	w.server.Put(bundleURL, string(testpub.Manifest()))
	w.expect(1, "")
	for _, padding := range []string{"x", "y"} {
		w.server.Put(bundleURL, string(testpub.Manifest().SetText("padding", strings.Repeat(padding, 1<<20))))
		w.expect(1, "not_compared")
		w.expect(0, "")
	}
}

func TestCardsThatTradePlacesAreObserved(t *testing.T) {
	w := newWatch(t)
	w.recordAll()
	unpinned := w.card("1", cardA).Without("digest")
	w.serve(testpub.Manifest(unpinned, unpinned.SetText("version", "2").SetText("url", betaURL)))
	for _, cards := range [][]string{{cardA, cardB}, {cardB, cardA}, {cardA, cardA}} {
		w.server.Put(cardURL, cards[0])
		w.server.Put(betaURL, cards[1])
		w.expect(1, "")
		w.expect(0, "")
	}
}

func TestObservedNestedManifests(t *testing.T) {
	w := newWatch(t)
	w.recordAll()
	inner := testpub.Manifest(w.card("1", cardA).Without("digest"))
	w.serve(testpub.Manifest(w.nested(bundleURL).Without("digest", "trustManifest", "trustManifests")))
	w.server.Put(bundleURL, string(inner))
	w.server.Put(cardURL, cardA)
	w.expect(1, "")
	w.expect(0, "")
	w.server.Put(cardURL, cardB)
	w.expect(1, "")
	w.fail(bundleURL, http.StatusBadGateway)
	w.expectOutage("status 502", "")
	w.server.Put(bundleURL, string(inner))
	w.server.Put(cardURL, cardMoved)
	w.expect(1, "endpoint_changed")
	w.server.Put(bundleURL, `{"entries":[],"entries":[]}`)
	w.expectOutage("bundle", "not_compared")
	w.expect(0, "")
}

func TestObservationsOfAPassAreBounded(t *testing.T) {
	w := newWatch(t)
	w.serve(testpub.Manifest())
	domains := []string{"a.example", "b.example"}
	for _, domain := range domains {
		w.server.Put("https://"+domain+"/.well-known/ard.json", `{"entries":[`+strings.Repeat("{},", 140_000)+"{}]}")
	}
	var recorded []string
	w.opts.Record = func(_ context.Context, domain, _ string, _ *catalog.Manifest, _ map[string][]byte) error {
		recorded = append(recorded, domain)
		return nil
	}
	r := w.pass(domains...)
	if len(recorded) != 2 || len(r.Unchecked) != 1 || !strings.Contains(r.Unchecked[0].Message, "observations per run limit") {
		t.Errorf("recorded %v, and left %v", recorded, r.Unchecked)
	}
}

func TestLogChanged(t *testing.T) {
	w := newWatch(t)
	w.log = testlog.NewNamed(t, host+"/ard-log")
	w.serve(w.publish("1", cardA))
	w.expect(1, "")

	next := testlog.NewNamed(t, host+"/ard-log")
	named := jsondoc.Absent.Set(claims.LogExtension, jsondoc.Absent.SetText("vkey", next.VKey))
	w.serve(w.acme.Snapshot(testpub.Manifest().Set("extensions", named)))
	w.expect(0, "log_changed unlogged")

	w.log.Files = next.Files
	w.expect(0, "log_changed")
}
