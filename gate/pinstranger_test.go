package gate_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

const strangerID = "urn:air:other.example:mcp:search"

func (w *pinWorld) signedEntry(s *testpub.Signer, identifier string) jsondoc.Value {
	return s.Sign(aic, w.mcpEntry(identifier, strings.TrimPrefix(s.ID, "did:web:")))
}

// wantStranger expects that a source's entry is denied for its publisher, and that a check shows it.
func (w *pinWorld) wantStranger(source, identifier, publisher string) {
	w.Helper()
	result := w.decide(source)
	i := slices.IndexFunc(result.Refused, func(r gate.Refusal) bool { return r.Identifier == identifier })
	if i < 0 {
		w.Fatalf("%s: %s is not refused", source, identifier)
	}
	refusal := result.Refused[i]
	isExplained := strings.Contains(refusal.Message, "the publisher "+publisher+" ") && strings.Contains(refusal.Message, "option Entries")
	if refusal.Reason != policy.LockChanged || refusal.Outage || !isExplained {
		w.Errorf("%s: %+v", source, refusal)
	}
	isShown := func(e policy.EntryChange) bool { return e.Identifier == identifier && e.Kind != policy.PinUnchanged }
	if changes := w.pin(pinCheck, "", source).Entries; !slices.ContainsFunc(changes, isShown) {
		w.Errorf("%s: a check shows only %+v", source, changes)
	}
}

func (w *pinWorld) wantNoDifference(sources ...string) {
	w.Helper()
	if s := w.pin(pinCheck, "", sources...); differs(s) {
		w.Errorf("a check shows %+v", s.Changes)
	}
}

func TestAPinnedSiteGainsNoPublisher(t *testing.T) {
	for _, isSigned := range []bool{false, true} {
		for _, domain := range []string{"other.example", "api.tiny.example"} {
			w := newPinWorld(t)
			own := w.mcpEntry(tinyID, "tiny.example")
			if isSigned {
				own = w.server.Publisher("tiny.example").Sign(aic, own)
			}
			w.serve(wellKnown("tiny.example"), own)
			w.pin(pinAll, "", "tiny.example")

			identifier := "urn:air:" + domain + ":mcp:search"
			added := w.signedEntry(w.server.Publisher(domain), identifier)
			w.serve(wellKnown(domain), added)
			for _, source := range []string{"tiny.example", "www.tiny.example", "https://tiny.example/copy.json"} {
				w.serve(wellKnown(source), own, added)
				w.serve(source, own, added)
				w.wantAllowed(source, tinyID)
				w.wantStranger(source, identifier, domain)
			}

			// A routine pin approves no stranger, and the lock says nothing of the stranger's own site.
			before := w.file()
			w.pin(pinAll, "", "tiny.example")
			if w.file() != before {
				t.Error(w.file())
			}
			w.wantAllowed(domain, identifier)
		}
	}
}

func TestAStrangerInANestedManifestIsDenied(t *testing.T) {
	w := newPinWorld(t)
	own := w.mcpEntry(tinyID, "tiny.example")
	w.serve(wellKnown("tiny.example"), own)
	w.pin(pinAll, "", "tiny.example")

	added := w.signedEntry(w.server.Publisher("other.example"), strangerID)
	w.serve(wellKnown("other.example"), added)
	link := jsondoc.Value(`{"identifier":"urn:air:tiny.example:more","type":"application/ai-catalog+json"}`)
	for _, nested := range []jsondoc.Value{link.SetText("url", wellKnown("other.example")), link.Set("data", testpub.Manifest(added))} {
		w.serve(wellKnown("tiny.example"), own, nested)
		w.wantAllowed("tiny.example", tinyID)
		w.wantStranger("tiny.example", strangerID, "other.example")
	}
}

func TestAPinnedSiteGainsNoPublisherThroughASearch(t *testing.T) {
	const linkID, moreURL = "urn:air:tiny.example:more", "https://tiny.example/more.json"
	w := newPinWorld(t)
	tiny := w.server.Publisher("tiny.example")
	own := w.signedEntry(tiny, tinyID)
	w.serve(wellKnown("tiny.example"), own)
	w.pin(pinAll, "", "tiny.example")

	// The stranger has keys, but no manifest of its own, so only the pinned site offers its entry.
	added := w.signedEntry(w.server.Publisher("other.example"), strangerID)
	w.serve(moreURL, own, added)
	link := jsondoc.Value(`{"type":"application/ai-catalog+json"}`).SetText("identifier", linkID)
	for place, listed := range map[string][]jsondoc.Value{
		"beside its own entry": {own, added},
		"in a linked manifest": {link.SetText("url", moreURL)},
		"in an inline one":     {link.Set("data", testpub.Manifest(own, added))},
	} {
		w.serve(wellKnown("tiny.example"), listed...)
		w.wantStranger("tiny.example", strangerID, "other.example")

		// A link that is a result stands for the entries in it.
		hits := []gate.Hit{{Identifier: tinyID}, {Identifier: linkID}, {Identifier: strangerID}}
		result, err := w.gate().Check(t.Context(), hits...)
		testpub.WantError(t, err, "")
		if len(result.Allowed) != 1 || result.Allowed[0].Identifier != tinyID {
			t.Errorf("%s: allowed %+v", place, result.Allowed)
		}
		if !slices.ContainsFunc(result.Refused, func(r gate.Refusal) bool { return r.Identifier == strangerID }) {
			t.Errorf("%s: refused only %+v", place, result.Refused)
		}
	}
}

func TestAStrangerIsNoOutageWhileItsKeysAreDown(t *testing.T) {
	w := newPinWorld(t)
	own := w.mcpEntry(tinyID, "tiny.example")
	w.serve(wellKnown("tiny.example"), own)
	w.pin(pinAll, "", "tiny.example")
	w.serve(wellKnown("tiny.example"), own, w.signedEntry(testpub.NewSigner(t, "other.example"), strangerID))
	if refused := w.decide("tiny.example").Refused; len(refused) != 1 || refused[0].Outage {
		t.Errorf("%+v", refused)
	}
	if !differs(w.pin(pinCheck, "", "tiny.example")) {
		t.Error("a check misses the stranger")
	}
}

func TestAPinnedMirrorGainsNoPublisher(t *testing.T) {
	const mirror, neighbour = "https://cdn.example/a.json", "https://cdn.example/b.json"
	w := newPinWorld(t)
	acme := w.server.Publisher("acme.example")
	first, second := w.signedEntry(acme, acmeID), w.signedEntry(acme, acmeID+"2")
	w.serve(mirror, first)
	w.pin(pinAll, "", mirror)

	const hostID = "urn:air:cdn.example:mcp:search"
	stranger := w.signedEntry(w.server.Publisher("other.example"), strangerID)
	w.serve(mirror, first, second, stranger, w.signedEntry(w.server.Publisher("cdn.example"), hostID))
	w.wantAllowed(mirror, acmeID, acmeID+"2")
	w.wantStranger(mirror, strangerID, "other.example")
	w.wantStranger(mirror, hostID, "cdn.example")

	w.serve(wellKnown("cdn.example"), stranger)
	w.wantAllowed("cdn.example")
	w.serve("https://www.cdn.example/a.json", stranger)
	w.wantAllowed("https://www.cdn.example/a.json")
	w.serve(neighbour, stranger)
	w.wantAllowed(neighbour, strangerID)

	// The mirror's publisher is pinned, and may still release on its own site.
	w.serve(wellKnown("acme.example"), second, stranger)
	w.wantAllowed("acme.example", acmeID+"2")
}

func TestASiteStaysPinnedWithoutItsOwnEntries(t *testing.T) {
	for _, identifier := range []string{tinyID, "plain"} {
		w := newPinWorld(t)
		w.serve(wellKnown("tiny.example"), w.mcpEntry(identifier, "tiny.example"))
		w.pin(pinAll, "", "tiny.example")
		stranger := w.signedEntry(w.server.Publisher("other.example"), strangerID)
		w.serve(wellKnown("tiny.example"), stranger)
		w.serve("https://tiny.example/copy.json", stranger)
		if identifier == tinyID {
			w.pin(pinPrune, "", "tiny.example")
		}
		w.wantStranger("tiny.example", strangerID, "other.example")
		w.wantAllowed("https://tiny.example/copy.json")
	}
}

func TestAPartnerIsApprovedOnceForItsSource(t *testing.T) {
	w := newPinWorld(t)
	own, acme := w.mcpEntry(tinyID, "tiny.example"), w.server.Publisher("acme.example")
	first, second := w.signedEntry(acme, acmeID), w.signedEntry(acme, acmeID+"2")
	w.serve(wellKnown("tiny.example"), own, first)
	if last := w.pin(pinAll, "", "tiny.example").Entries[1]; last.Kind != policy.PinUnapproved {
		t.Errorf("pin does not say that the partner is left denied: %+v", last)
	}
	w.pin(gate.PinOptions{Entries: []string{acmeID}}, "", "tiny.example")

	w.serve(wellKnown("tiny.example"), own, first, second)
	w.wantAllowed("tiny.example", tinyID, acmeID, acmeID+"2")
	w.wantNoDifference("tiny.example")
}

func TestAnotherSourcesPublisherBringsOnlyItsApprovedEntries(t *testing.T) {
	w := newPinWorld(t)
	own, acme := w.mcpEntry(tinyID, "tiny.example"), w.server.Publisher("acme.example")
	first, second := w.signedEntry(acme, acmeID), w.signedEntry(acme, acmeID+"2")
	w.serve(wellKnown("tiny.example"), own, first)
	w.serve(wellKnown("acme.example"), first)
	w.pin(pinAll, "", "tiny.example", "acme.example")
	w.wantAllowed("tiny.example", tinyID, acmeID)
	w.wantNoDifference("tiny.example", "acme.example")

	w.serve(wellKnown("tiny.example"), own, first, second)
	w.serve(wellKnown("acme.example"), first, second)
	w.wantAllowed("acme.example", acmeID, acmeID+"2")
	w.wantStranger("tiny.example", acmeID+"2", "acme.example")

	// A copy that its publisher no longer lists is denied, and no approval could change that.
	w.serve(wellKnown("acme.example"), first)
	w.wantNoDifference("tiny.example", "acme.example")
}

func TestALockOfVersionOneKeepsItsPartnersAndGainsNoStranger(t *testing.T) {
	w := newPinWorld(t)
	tiny, acme := w.server.Publisher("tiny.example"), w.server.Publisher("acme.example")
	own, first := w.signedEntry(tiny, tinyID), w.signedEntry(acme, acmeID)
	w.serve(wellKnown("tiny.example"), own, first)
	w.pin(gate.PinOptions{Entries: []string{tinyID, acmeID}}, "", "tiny.example")
	var records []jsondoc.Value
	for pin := range jsondoc.Value(w.file()).Get("publishers").Elements() {
		identifier := map[string]string{"tiny.example": tinyID, "acme.example": acmeID}[pin.Get("publisher").Text()]
		records = append(records, pin.Without("publisher").SetText("identifier", identifier))
	}
	file := jsondoc.Absent.Set("entries", jsondoc.Array(records...)).Set("version", "1")
	testpub.WantError(t, os.WriteFile(w.path, []byte(file), 0o600), "")

	second := w.signedEntry(acme, acmeID+"2")
	w.serve(wellKnown("tiny.example"), own, first, second)
	w.wantNoDifference("tiny.example")
	w.serve(wellKnown("tiny.example"), own, first, second, w.signedEntry(w.server.Publisher("other.example"), strangerID))
	w.wantAllowed("tiny.example", tinyID, acmeID, acmeID+"2")
	w.wantStranger("tiny.example", strangerID, "other.example")

	local := testpub.Parse(t, testpub.Manifest(w.signedEntry(w.server.Publisher("other.example"), strangerID)))
	result, err := w.gate().Decide(t.Context(), gate.Source{Name: "ard.json", Manifest: local})
	if err != nil || len(result.Allowed) != 1 {
		t.Errorf("a local manifest is held as a pinned source: %+v, %v", result, err)
	}
}
