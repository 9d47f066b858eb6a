package audit_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

// withdrawing returns a signed manifest that withdraws version 1 of the weather entry.
func (w *world) withdrawing(s *testpub.Signer) jsondoc.Value {
	list := jsondoc.Array(jsondoc.Absent.SetText("identifier", weather).SetText("version", "1"))
	extensions := jsondoc.Absent.Set(claims.WithdrawnExtension, list).
		Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", betaURL))
	return s.Snapshot(testpub.Manifest().Set("extensions", extensions))
}

func TestStanding(t *testing.T) {
	const a = " https://a.acme.example/mcp"
	// Each play ends at the moment that is asked about. want has each document, and then each entry.
	for name, c := range map[string]struct {
		play func(w *world)
		want string
	}{
		"the last release of each manifest": {func(w *world) {
			w.publish("1", cardB)
			w.release(betaURL)
			w.publish("2", cardA)
			w.observe(ardURL, testpub.Manifest())
		}, "release 1 verified|release 2 verified|2 verified" + a},
		"an observation where there is no release": {func(w *world) {
			w.observe(ardURL, testpub.Manifest(w.card("1", cardA)))
		}, "observation 0 unsigned unsigned|1 unsigned unsigned" + a},
		"a release that had expired": {func(w *world) {
			w.release(ardURL, w.signed(w.card("1", cardA), soc2))
			w.wait(91 * day)
		}, "release 0 invalid expired|1 invalid expired" + a + " expired"},
		"an SVID that the log keeps alive": {func(w *world) {
			w.acme = w.ca.SVID("spiffe://acme.example/ci", w.now)
			w.publish("1", cardA)
			w.wait(day)
		}, "release 0 verified|1 verified" + a},
		"a card that the log lacks": {func(w *world) {
			w.release(ardURL, w.withheld(w.signed(w.card("1", cardA))))
		}, "release 0 verified|1 inconclusive artifact_unchecked the log holds no card"},
		"a forged entry": {func(w *world) {
			w.release(ardURL, impostor(w, w.acme).Sign(catalog.AICatalog, w.card("1", cardA), soc2))
		}, "release 0 verified|1 invalid signature_invalid" + a + " unsigned"},
		"attestations": {func(w *world) {
			ended := soc2.SetText("validUntil", "2020-03-02T00:00:00Z")
			w.release(ardURL, w.signed(w.card("1", cardA), soc2, ended, statementBy(w.assessor),
				statementBy(impostor(w, w.assessor)), testpub.Attestation("SBOM", "data:,x", "x")))
			w.wait(day)
		}, "release 0 verified|1 verified" + a + " verified expired verified unsigned verified"},
		"an inline attestation of other bytes": {func(w *world) {
			w.release(ardURL, w.acme.Sign(catalog.ARD, w.card("1", cardA), testpub.Attestation("SBOM", "data:,y", "x")))
		}, "release 0 verified|1 invalid attestation_mismatch" + a + " mismatch"},
		"a nested entry": {func(w *world) {
			w.release(ardURL, w.nested(bundleURL, w.signed(w.card("2", cardA))))
		}, "release 0 verified|1 verified|2 verified" + a},
		"an entry under an invalid link": {func(w *world) {
			w.release(ardURL, w.nested(bundleURL, w.signed(w.card("2", cardA))).SetText("description", "edited"))
		}, "release 0 verified|1 invalid entry_modified|2 invalid entry_modified" + a},
		"a withdrawal in another manifest": {func(w *world) {
			w.publish("1", cardA)
			w.log.Append(w.leaf(w.withdrawing(w.acme)))
		}, "release 0 verified|release 1 verified|1 invalid withdrawn" + a},
		"a nested withdrawal, and a forged one": {func(w *world) {
			for _, s := range []*testpub.Signer{impostor(w, w.acme), w.acme} {
				link := testpub.Entry("urn:air:acme.example:bundle", "", w.withdrawing(s))
				w.release(ardURL, w.signed(link.SetText("type", "application/ai-catalog+json")), w.signed(w.card("1", cardA)))
				h := must(w.auditor().HistoryAt(w.Context(), host, nil, ""))
				if isWithdrawn := h.Entries[1].Reason == "withdrawn"; isWithdrawn != (s == w.acme) {
					w.Errorf("got %v", h.Entries[1].Verdict)
				}
			}
		}, "release 1 verified| verified|1 invalid withdrawn" + a},
		"an unreadable record hides the one before": {func(w *world) {
			w.publish("1", cardA)
			leaf := w.leaf(w.manifest(ardURL))
			delete(w.log.Files, tlog.BlobPath(leaf.Manifest))
			w.log.Append(leaf)
		}, "release 1 inconclusive record_unreadable"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.play(w)
			at := w.now
			w.wait(time.Second)
			w.acme = testpub.NewSigner(t, host)
			w.wait(0)
			w.publish("9", cardMoved)

			h := must(w.auditor().HistoryAt(t.Context(), host, &at, ""))
			var lines []string
			for _, d := range h.Documents {
				lines = append(lines, fmt.Sprint(d.Kind, " ", d.Index, " ", d.Snapshot.Status, " ", d.Snapshot.Reason))
			}
			for _, e := range h.Entries {
				line := strings.TrimSuffix(fmt.Sprint(e.Version, " ", e.Status, " ", e.Reason), " ") + " " + e.NoEndpoint
				for _, endpoint := range e.Endpoints {
					line += endpoint.URL
				}
				for _, a := range e.Attestations {
					line += " " + string(a.Status)
				}
				lines = append(lines, line)
			}
			if got := strings.ReplaceAll(strings.Join(lines, "|")+"|", " |", "|"); got != c.want+"|" {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}

func TestStandingOnAnEditedArtifact(t *testing.T) {
	w := newWorld(t)
	entry := w.card("1", cardA).SetText("type", "text/markdown")
	w.release(ardURL, w.signed(entry))
	w.log.Files[tlog.BlobPath(catalog.Sum([]byte(cardA)))] = []byte(cardB)
	h := must(w.auditor().HistoryAt(t.Context(), host, nil, ""))
	wantError(t, h.Err(), "does not have the digest")
}
