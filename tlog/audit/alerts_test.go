package audit_test

import (
	"crypto/ecdsa"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

var soc2 = testpub.Attestation("SOC2-Type2", "https://acme.example/soc2.pdf", "report")

// nested returns an entry that holds a signed manifest, inline or at a URL.
func (w *world) nested(url string, entries ...jsondoc.Value) jsondoc.Value {
	inner := w.manifest("", entries...)
	w.log.Put([]byte(inner))
	return w.signed(testpub.Entry("urn:air:acme.example:bundle", url, inner).SetText("type", "application/ai-catalog+json").SetText("version", "1"))
}

// withheld takes the artifact of an entry out of the log.
func (w *world) withheld(entry jsondoc.Value) jsondoc.Value {
	delete(w.log.Files, tlog.BlobPath(catalog.Digest(entry.Get("digest").Text())))
	return entry
}

// blind observes the weather entry while its signer's keys cannot be had.
func (w *world) blind() {
	leaf := w.log.Leaf(w.manifest(ardURL, w.signed(w.card("1", cardA))), w.now, tlog.Evidence{})
	leaf.Kind, leaf.Signer = tlog.Observation, ""
	w.log.Append(leaf)
}

func TestAlerts(t *testing.T) {
	// want has the codes of each record, with "|" between records.
	for name, c := range map[string]struct {
		play func(w *world)
		want string
	}{
		"an ordinary release": {func(w *world) {
			w.publish("1", cardA)
			w.publish("2", cardB)
			w.release(ardURL, w.signed(testpub.Entry("urn:air:acme.example:mcp:other", "", `{}`)))
		}, "||"},
		"a renewal": {func(w *world) {
			w.publish("1", cardA)
			w.wait(200 * 24 * time.Hour)
			w.publish("1", cardA)
		}, "|"},
		"a renewal of nested manifests": {func(w *world) {
			for range 2 {
				w.release(ardURL, w.nested("", w.signed(w.card("1", cardA))))
				w.release(betaURL, w.nested("https://acme.example/bundle.json", w.signed(w.card("1", cardA))))
			}
		}, "|manifest_added||"},
		"an SVID rotation, then another workload": {func(w *world) {
			for _, id := range []string{"ci", "ci", "web"} {
				w.wait(24 * time.Hour)
				w.acme = w.ca.SVID("spiffe://acme.example/"+id, w.now)
				w.release(ardURL, w.signed(w.card("1", cardA), soc2))
			}
		}, "||key_changed"},
		"an old SVID's release observed": {func(w *world) {
			w.acme = w.ca.SVID("spiffe://acme.example/ci", w.now)
			m := w.publish("1", cardA)
			w.wait(24 * time.Hour)
			w.observe(ardURL, m)
		}, "|"},
		"no version is stated": {func(w *world) { w.publish("", cardA); w.publish("", cardB) }, "|"},
		"a swap is raised once, and so is swapping back": {func(w *world) {
			for _, card := range []jsondoc.Value{cardA, cardB, cardB, cardA} {
				w.publish("1", card)
			}
		}, "|artifact_changed||artifact_changed"},
		"a swap of an old version": {func(w *world) { w.publish("1", cardA); w.publish("2", cardB); w.publish("1", cardB) }, "||artifact_changed"},
		"a swap under another type": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.signed(w.card("1", cardB).SetText("type", "application/json")))
		}, "|artifact_changed"},
		"two types of one version": {func(w *world) {
			for range 2 {
				w.release(ardURL, w.signed(w.card("1", cardA)), w.signed(w.card("1", cardB).SetText("type", "application/json")))
			}
		}, "|"},
		"a swap in another manifest": {func(w *world) {
			for range 2 {
				w.publish("1", cardA)
				w.release(betaURL, w.signed(w.card("1", cardB)))
			}
		}, "|artifact_changed manifest_added||"},
		"a digest dropped": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.acme.Sign(catalog.ARD, w.card("1", cardA).Without("digest")))
		}, "|artifact_changed"},
		"inline data swapped under its old digest": {func(w *world) {
			entry := testpub.Entry(weather, "", cardA).SetText("version", "1")
			w.release(ardURL, entry)
			w.release(ardURL, entry.Set("data", cardB))
		}, "|artifact_changed"},
		"a swap inside a nested manifest": {func(w *world) {
			w.release(ardURL, w.signed(w.card("1", cardA)))
			w.release(ardURL, w.nested("", w.signed(w.card("1", cardB))))
		}, "|artifact_changed"},
		"a swap of a nested manifest": {func(w *world) {
			w.release(ardURL, w.nested("https://acme.example/bundle.json", w.signed(w.card("1", cardA))))
			w.release(ardURL, w.nested("https://acme.example/bundle.json", w.signed(w.card("2", cardB))))
		}, "|artifact_changed"},
		"a swap inside a nested manifest at a URL": {func(w *world) {
			for _, card := range []jsondoc.Value{cardA, cardB} {
				w.release(ardURL, w.nested(bundleURL, w.signed(w.card("1", card))).Without("version"))
			}
		}, "|artifact_changed"},
		"a renewal two manifests down": {func(w *world) {
			for range 2 {
				w.release(ardURL, w.nested(bundleURL, w.nested(betaURL).SetText("identifier", weather)))
			}
		}, "|"},
		"renewals of a nested manifest that the log lacks, then a swap": {func(w *world) {
			w.release(ardURL, w.withheld(w.nested(bundleURL)))
			w.release(ardURL, w.nested(bundleURL))
			w.release(ardURL, w.withheld(w.nested(bundleURL)))
			w.release(ardURL, w.nested(bundleURL, w.card("1", cardA)))
		}, "not_compared||not_compared|artifact_changed"},
		"keys out of reach, then a new key": {func(w *world) {
			w.publish("1", cardA)
			w.blind()
			w.acme.Key = testpub.NewKey(w)
			w.observe(ardURL, w.manifest(ardURL, w.signed(w.card("1", cardA))))
		}, "||key_changed"},
		"keys out of reach, then no signature": {func(w *world) {
			w.publish("1", cardA)
			w.blind()
			w.observe(ardURL, testpub.Manifest(w.card("1", cardA)))
		}, "||signature_removed"},
		"another signer whose keys are out of reach": {func(w *world) {
			w.publish("1", cardA)
			w.acme = w.ca.SVID("spiffe://acme.example/ci", w.now)
			w.blind()
			w.blind()
		}, "|key_changed|"},
		"an assessor's attestation left behind": {func(w *world) {
			assessed := w.assessor.SignRelease(catalog.AICatalog, w.card("1", cardA), soc2)
			w.release(ardURL, w.signed(assessed))
			for range 2 {
				w.release(ardURL, w.signed(assessed.SetText("version", "2")))
			}
		}, "|attestation_removed|"},
		"a new version beside the old, on its origin": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.signed(w.card("1", cardA)), w.signed(w.card("2", cardB).SetText("url", "https://acme.example/2.json")))
		}, "|"},
		"a new URL with a new version": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.signed(w.card("2", cardB).SetText("url", "https://other.example/")))
		}, "|url_changed"},
		"a new URL beside the old": {func(w *world) {
			w.publish("1", cardA)
			for range 2 {
				w.release(ardURL, w.signed(w.card("2", cardB).SetText("url", "https://other.example/")), w.signed(w.card("1", cardA)))
			}
		}, "|url_changed|"},
		"an attestation renewed, then removed": {func(w *world) {
			w.release(ardURL, w.signed(w.card("1", cardA), soc2))
			w.release(ardURL, w.signed(w.card("1", cardA), soc2.SetText("uri", "https://acme.example/new.pdf")))
			w.publish("1", cardA)
		}, "||attestation_removed"},
		"an assessor's attestation taken over": {func(w *world) {
			w.release(ardURL, w.signed(w.assessor.SignRelease(catalog.AICatalog, w.card("1", cardA), soc2)))
			w.release(ardURL, w.signed(w.card("1", cardA), soc2))
		}, "|attestation_removed signature_removed"},
		"an entry unsigned": {func(w *world) { w.publish("1", cardA); w.release(ardURL, w.card("1", cardA)) }, "|signature_removed"},
		"an entry edited after signing": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.signed(w.card("1", cardA)).SetText("description", "new"))
		}, "|signature_removed"},
		"a snapshot stripped": {func(w *world) { w.observe(ardURL, w.publish("1", cardA).Without("signature")) }, "|signature_removed"},
		"a release that never verified": {func(w *world) {
			w.log.Append(w.leaf(w.manifest(ardURL).SetText("forged", "yes")))
		}, "signature_removed"},
		"a new key": {func(w *world) {
			w.publish("1", cardA)
			w.acme.Key = testpub.NewKey(w)
			w.publish("1", cardA)
			w.publish("2", cardB)
		}, "|key_changed|"},
		"a new key under a new URL": {func(w *world) {
			w.publish("1", cardA)
			w.acme.Key = testpub.NewKey(w)
			w.release(betaURL)
		}, "|key_changed manifest_added"},
		"an observation hides nothing from the next release": {func(w *world) {
			w.publish("1", cardA)
			moved := w.signed(w.card("1", cardB).SetText("url", "https://other.example/"))
			w.observe(ardURL, w.manifest(ardURL, moved))
			w.release(ardURL, moved)
		}, "|artifact_changed url_changed|artifact_changed url_changed"},
		"an observation taints no release": {func(w *world) {
			w.publish("1", cardA)
			w.observe(ardURL, w.manifest(ardURL, w.signed(w.card("1", cardB).SetText("url", "https://other.example/"))))
			w.publish("1", cardA)
		}, "|artifact_changed url_changed|"},
		"a first release that differs from what was observed": {func(w *world) {
			w.observe(ardURL, w.manifest(ardURL, w.signed(w.card("1", cardA))))
			w.acme.Key = testpub.NewKey(w)
			w.release(ardURL, w.signed(w.card("2", cardMoved).SetText("url", "https://other.example/")))
		}, "|endpoint_changed key_changed url_changed"},
		"an observed publisher starts to sign and log": {func(w *world) {
			w.observe(ardURL, testpub.Manifest(w.card("1", cardA).Without("digest")))
			w.publish("1", cardA)
		}, "|"},
		"a new version at a new URL on its origin": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.signed(w.card("2", cardB).SetText("url", "https://ACME.example:443/2.json")))
		}, "|"},
		"a new artifact at a new URL on its origin, with no version": {func(w *world) {
			w.publish("", cardA)
			w.release(ardURL, w.signed(w.card("", cardB).SetText("url", "https://acme.example/2.json")))
		}, "|"},
		"a version that moves on its origin": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.signed(w.card("1", cardA).SetText("url", "https://acme.example/2.json")))
		}, "|url_changed"},
		"a move in another manifest, which the first then follows": {func(w *world) {
			w.release(betaURL)
			w.publish("1", cardA)
			moved := w.signed(w.card("2", cardMoved).SetText("url", "https://other.example/"))
			w.release(betaURL, moved)
			w.release(ardURL, moved)
		}, "|manifest_added|endpoint_changed url_changed|"},
		"an entry passes to another manifest unchanged": {func(w *world) {
			w.release(betaURL)
			w.release(ardURL, w.signed(w.card("1", cardA), soc2))
			w.release(ardURL)
			w.release(betaURL, w.signed(w.card("1", cardA), soc2))
		}, "|manifest_added||"},
		"an entry comes back elsewhere, with less": {func(w *world) {
			w.release(ardURL, w.signed(w.card("1", cardA), soc2))
			w.release(ardURL)
			w.release(ardURL)
			w.release(ardURL, w.signed(w.card("2", cardMoved).SetText("url", "https://other.example/")))
		}, "|||attestation_removed endpoint_changed url_changed"},
		"an origin that was left is new again, whatever an old manifest lists": {func(w *world) {
			w.release(betaURL, w.signed(w.card("1", cardMoved)))
			for i, card := range []jsondoc.Value{cardMoved, cardA, cardMoved} {
				w.publish(fmt.Sprint(i+2), card)
			}
		}, "|manifest_added|endpoint_changed|endpoint_changed"},
		"an endpoint moves past a card that the log lacks": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.withheld(w.signed(w.card("2", cardB))))
			w.publish("3", cardMoved)
		}, "||endpoint_changed"},
		"an endpoint that no consumer of ours would use": {func(w *world) {
			w.publish("1", cardA)
			w.publish("2", `{"remotes":[{"url":"https://a.acme.example/mcp"},{"url":"https://{tenant}.other.example/mcp"}]}`)
		}, "|endpoint_changed"},
		"a rotation in two manifests, then the old key again": {func(w *world) {
			old := w.acme.Key
			for _, key := range []*ecdsa.PrivateKey{old, testpub.NewKey(w)} {
				w.acme.Key = key
				w.release(ardURL)
				w.release(betaURL)
			}
			w.acme.Key = old
			w.release(betaURL)
		}, "|manifest_added|key_changed||key_changed"},
		"an attestation that only a dead trust manifest lists": {func(w *world) {
			attested := w.acme.Sign(catalog.AICatalog, w.card("1", cardA), soc2)
			w.release(ardURL, attested)
			w.wait(100 * 24 * time.Hour)
			w.release(ardURL, w.acme.Sign(catalog.ARD, attested))
		}, "|attestation_removed"},
		"a nested manifest that stays unread": {func(w *world) {
			w.publish("1", cardA)
			hidden := w.withheld(w.nested(bundleURL))
			w.release(ardURL, hidden)
			w.release(ardURL, hidden)
		}, "|not_compared|"},
		"an observation follows releases with no URL": {func(w *world) {
			w.release("", w.signed(w.card("1", cardA)))
			w.observe(ardURL, testpub.Manifest(w.card("1", cardA)))
		}, "|signature_removed"},
		"an entry is listed twice, and one listing is attested": {func(w *world) {
			plain, attested := w.signed(w.card("1", cardA)), w.signed(w.card("1", cardA), soc2)
			w.release(ardURL, plain, w.nested("", attested).Without("version"))
			w.release(ardURL, plain, w.nested("", attested).Without("version"))
			w.release(ardURL, attested, w.nested("", plain).Without("version"))
			w.release(ardURL, plain, w.nested("", plain).Without("version"))
		}, "|||attestation_removed"},
		"an unsigned listing is added beside a signed one": {func(w *world) {
			w.publish("1", cardA)
			w.release(ardURL, w.card("1", cardA), w.nested("", w.signed(w.card("1", cardA))))
			w.release(ardURL, w.card("1", cardA), w.nested("", w.signed(w.card("1", cardA))))
		}, "|signature_removed|"},
		"the newest version is listed first, and its successor lacks its attestation": {func(w *world) {
			w.release(ardURL, w.signed(w.card("2", cardB), soc2), w.signed(w.card("1", cardA)))
			w.publish("3", cardA)
		}, "|attestation_removed"},
		"an entry comes back with less, while an old manifest still lists it": {func(w *world) {
			w.release(betaURL, w.signed(w.card("1", cardA)))
			w.release(ardURL, w.signed(w.card("2", cardB), soc2))
			w.release(ardURL)
			w.publish("3", cardA)
		}, "|manifest_added||attestation_removed"},
		"an endpoint that only an observation has shown": {func(w *world) {
			w.release(ardURL, w.withheld(w.signed(w.card("1", cardA))))
			w.observe(ardURL, testpub.Manifest(testpub.Entry(weather, "", cardA)))
			w.publish("2", cardMoved)
		}, "|signature_removed|endpoint_changed"},
		"one card read as another kind": {func(w *world) {
			const both = `{"remotes":[{"url":"https://a.acme.example/mcp"}],"url":"https://other.example/a2a"}`
			w.publish("1", both)
			w.release(ardURL, w.signed(w.card("1", both).SetText("type", "application/a2a-agent-card+json")))
		}, "|endpoint_changed"},
		"an unsigned publisher": {func(w *world) {
			w.observe(ardURL, testpub.Manifest(w.card("1", cardA)))
			w.observe(ardURL, testpub.Manifest(w.card("1", cardA).SetText("url", "https://other.example/")))
		}, "|url_changed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.play(w)
			var got []string
			for _, r := range w.history() {
				got = append(got, codes(r.Alerts))
				t.Log(r.Index, r.Status, r.Alerts)
			}
			if strings.Join(got, "|") != c.want {
				t.Errorf("alerts = %q, want %q", strings.Join(got, "|"), c.want)
			}
		})
	}
}
