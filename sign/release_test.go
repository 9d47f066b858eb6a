package sign_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

const asCard = `"type":"application/mcp-server-card+json"`

// edited returns the manifest of a call that must succeed.
func (w *world) edited(result sign.Result, err error) jsondoc.Value {
	w.Helper()
	if err != nil {
		w.Fatal(problem.Describe(err))
	}
	return jsondoc.Value(strings.TrimSpace(string(result.Text)))
}

func (w *world) withdrawn(m jsondoc.Value, o sign.WithdrawOptions) jsondoc.Value {
	w.Helper()
	o.Reason = "compromised"
	return w.edited(sign.Withdraw(w.Context(), testpub.Parse(w, m), o))
}

func (w *world) withDocument(m jsondoc.Value, typ, content string) jsondoc.Value {
	w.Helper()
	o := sign.AttestOptions{Entry: weather, Type: typ, Content: strings.NewReader(content), Inline: true, Replace: true}
	o.HTTPClient = w.server.Client()
	return w.edited(sign.Attest(w.Context(), testpub.Parse(w, m), o))
}

func (w *world) after(previous jsondoc.Value) sign.Options {
	return sign.Options{Previous: testpub.Parse(w, previous)}
}

func TestEachSnapshotIsLaterThoughTheClockStands(t *testing.T) {
	w := newWorld(t)
	first, _ := w.sign(manifest(""), sign.Options{})
	last := first
	next := func(name string, m jsondoc.Value, o sign.Options) {
		signed, _ := w.sign(m, o)
		if !claims.LastSigned(signed).After(claims.LastSigned(last)) {
			t.Errorf("%s: from %s to %s", name, at(last, "signature/issuedAt"), signed)
		}
		last = signed
	}
	next("an edit by hand", edit(last, "description", `"new"`), sign.Options{})
	next("an attestation", w.withDocument(last, "SOC2", "report"), w.after(last))
	next("a build", manifest(`"description":"built"`), w.after(last))
	next("an older release again", first, w.after(last))
	next("a withdrawal", w.withdrawn(last, sign.WithdrawOptions{Entry: weather}), w.after(last))

	w.now = w.now.Add(-time.Hour)
	_, notes := w.sign(last.SetText("note", "new"), sign.Options{})
	w.contains(notes, "warning: the snapshot that this one replaces is dated")
}

func TestAWithdrawnEntryIsNotSigned(t *testing.T) {
	w := newWorld(t)
	m := w.withdrawn(manifest(""), sign.WithdrawOptions{Entry: weather, Version: "1"})
	signed, notes := w.sign(m.Set("entries", at(manifest(""), "entries")), sign.Options{})
	w.contains(notes, "warning: not signed, since this manifest lists it as withdrawn")
	w.is(signed, "entries/0/trustManifest", "")

	signed, notes = w.sign(m.Set("entries", at(manifest(`"version":"2"`), "entries")), sign.Options{})
	w.equal(notes, "")
	w.equal(w.verified(signed), "ai-catalog, ard, snapshot")

	// What is left after a withdrawal can be signed, even if none of it is the publisher's.
	others := at(manifest(`"identifier":"urn:air:other.example:x"`), "entries")
	signed, _ = w.sign(m.Set("entries", others), sign.Options{Unpinned: []string{weather}})
	w.is(signed, "signature/signer", w.acme.ID)
}

func TestWithdrawWritesOverNothing(t *testing.T) {
	for _, extensions := range []jsondoc.Value{`[]`, `{"io.github.ardsign.withdrawn":{}}`} {
		m := testpub.Parse(t, manifest("").Set("extensions", extensions))
		_, err := sign.Withdraw(t.Context(), m, sign.WithdrawOptions{Entry: weather, Reason: "why"})
		testpub.WantError(t, err, "must be an")
	}
}

func TestACardMustBeJSON(t *testing.T) {
	w := newWorld(t)
	w.server.Handle(weatherURL, func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept") == "application/mcp-server-card+json" {
			fmt.Fprint(rw, "\ufeff{}")
		} else {
			fmt.Fprint(rw, "<!doctype html><title>Acme</title>")
		}
	})
	signed, _ := w.sign(manifest(asCard), sign.Options{})
	w.is(signed, "entries/0/digest", string(catalog.Sum([]byte("\ufeff{}"))))

	page := manifest(`"type":"application/agent-card+json"`)
	w.refuse(page, sign.Options{}, problem.Refused, "not JSON")
	w.refuse(page, sign.Options{AllowUnpinned: true}, problem.Refused, "not JSON")
	signed, _ = w.sign(page, sign.Options{Unpinned: []string{weather}})
	w.is(signed, "entries/0/digest", "")

	w.server.Put(weatherURL, "The server is running.")
	w.refuse(manifest(asCard), sign.Options{}, problem.Refused, "option Unpinned")
	_, notes := w.sign(manifest(asCard), sign.Options{AllowUnpinned: true})
	w.contains(notes, "signed by its URL alone")

	inline := edit(edit(manifest(asCard), "url", ""), "data", `"text"`)
	w.refuse(inline, sign.Options{}, problem.Refused, "must be a JSON object")
}

func TestIdentifiersAreOpaqueAndVersionsStay(t *testing.T) {
	w := newWorld(t)
	for _, rest := range []string{"weather;mcp", "weather:mcp", "a/b@c"} {
		m := manifest(`"identifier":"urn:air:acme.example:` + rest + `"`)
		signed, _ := w.sign(m, sign.Options{})
		w.is(signed, "specVersion", "0.9")
		w.equal(w.verified(signed), "ai-catalog, ard, snapshot")

		signed, _ = w.sign(m.SetText("specVersion", "1.0"), sign.Options{})
		w.is(signed, "specVersion", "1.0")
		w.equal(w.verified(signed), "ai-catalog, ard, snapshot")
	}
}

func TestWhatDescribesAnArtifactIsNotSignedForAnother(t *testing.T) {
	for typ, outcome := range map[string]string{
		"SBOM": "refused", "spdx-json": "refused", "SLSA-Provenance": "refused", "sigstore-bundle": "refused",
		"MCP-Tools": "warned", "SOC2": "signed",
	} {
		w := newWorld(t)
		attested := w.withDocument(manifest(""), typ, "old")
		first, _ := w.sign(attested, sign.Options{})
		w.server.Put(weatherURL, `{"name":"new"}`)
		check := func(how string, m jsondoc.Value, o sign.Options, want string) {
			o.Repin = true
			result, err := w.try(m, o)
			got := "signed"
			if strings.Contains(fmt.Sprint(err), "made for an earlier artifact") {
				got = "refused"
			} else if w.verified(w.edited(result, err)); strings.Contains(notesOf(result), "made for an earlier artifact") {
				got = "warned"
			}
			if got != want {
				t.Errorf("%s, %s: %s, want %s", typ, how, got, want)
			}
		}
		check("in place", first, sign.Options{}, outcome)
		check("never signed", attested, sign.Options{}, outcome)
		check("after another attestation", w.withDocument(first, "ISO", "x"), sign.Options{}, outcome)
		check("built", manifest(`"version":"2"`), w.after(first), outcome)
		check("built with the same", attested, w.after(first), outcome)
		check("attested again", w.withDocument(first, typ, "old"), sign.Options{}, "signed")
		check("built and attested again", w.withDocument(manifest(""), typ, "old"), w.after(first), "signed")
		check("replaced", w.withDocument(first, typ, "new"), sign.Options{}, "signed")
		check("built with another", w.withDocument(manifest(""), typ, "new"), w.after(first), "signed")
	}
}

func TestOnlyAnUndoEndsAWithdrawal(t *testing.T) {
	w := newWorld(t)
	last, _ := w.sign(w.withdrawn(manifest(""), sign.WithdrawOptions{Entry: weather}), sign.Options{})
	record := at(last, "extensions/"+claims.WithdrawnExtension+"/0")
	leftOut := last.Set("extensions", last.Get("extensions").Without(claims.WithdrawnExtension))
	format2 := leftOut.Set("extensions", `{"io.github.ardsign.pending":{"undone":[`+record+`]}}`)
	undone := w.withdrawn(last, sign.WithdrawOptions{Entry: weather, Undo: true})
	again := w.withdrawn(undone, sign.WithdrawOptions{Entry: weather})

	for m, want := range map[jsondoc.Value]int{leftOut: 1, undone: 0, format2: 0, again: 1} {
		signed, _ := w.sign(m, w.after(last))
		if got := claims.Withdrawals(testpub.Parse(t, signed)); len(got) != want || strings.Contains(string(signed), "pending") {
			t.Errorf("%d withdrawals, want %d, from %s", len(got), want, m)
		}
	}
}

func TestCarryOver(t *testing.T) {
	w := newWorld(t)
	source := manifest(`"trustManifest":{"identity":"acme.example","privacyPolicyUrl":"https://acme.example/p",
		"attestations":[{"type":"SOC2","uri":"` + reportURL + `"}]}`)
	first, _ := w.sign(source, sign.Options{})
	last, _ := w.sign(first, w.as(w.assessor, sign.Options{Contributor: true}))
	last, _ = w.sign(w.withDocument(last, "ISO", "certificate"), sign.Options{})

	// The source comes to the last release, while a signed entry says all that is claimed of it.
	result, err := w.try(source, w.after(last))
	if got := w.edited(result, err); result.Made > 0 || !jsondoc.Equal(got, last) {
		t.Errorf("%d new signatures: %v", result.Made, jsondoc.Diff(last, got))
	}
	w.is(w.edited(w.try(first, w.after(last))), "entries/0/trustManifest/attestations/1", "")

	// A claim is the source's to change, and the rest stays.
	changed := jsondoc.Value(strings.Replace(string(source), "acme.example/p", "acme.example/q", 1))
	signed, _ := w.sign(changed, w.after(last))
	w.is(signed, "entries/0/trustManifest/privacyPolicyUrl", "https://acme.example/q")
	w.is(signed, "entries/0/trustManifest/attestations/1/type", "ISO")
	w.contains(w.verified(signed), "ai-catalog "+w.assessor.ID)

	// Remote bytes stay guarded, under another name too.
	w.server.Put(reportURL, "forged")
	w.refuse(source, w.after(last), problem.Refused, "soc2.pdf now serves")
	w.server.Put(weatherURL, `{"name":"evil"}`)
	w.refuse(manifest(`"identifier":"urn:air:acme.example:renamed"`), w.after(last), problem.Refused, "now serves")

	contributor := w.as(w.assessor, sign.Options{Contributor: true, Previous: testpub.Parse(w, last)})
	w.refuse(last, contributor, problem.BadInput, "only the publisher")
}

func FuzzCarryOver(f *testing.F) {
	f.Add(string(manifest("")), string(manifest(`"trustManifest":{"subject":{},"attestations":[{"type":"SBOM"}]}`)))
	f.Add(`{"entries":[],"extensions":{"io.github.ardsign.pending":{"after":"2026-01-01T00:00:00Z","undone":[1]}}}`,
		`{"entries":[],"extensions":{"io.github.ardsign.withdrawn":[{"identifier":"`+weather+`"}]}}`)
	f.Fuzz(func(t *testing.T, text, previousText string) {
		m, err := catalog.Parse([]byte(text))
		previous, previousErr := catalog.Parse([]byte(previousText))
		if err != nil || previousErr != nil {
			return
		}
		result, err := sign.CarryOver(m, previous, "acme.example")
		if err != nil {
			return
		}
		if _, err := catalog.Parse(result.Text); err != nil {
			t.Errorf("the result is no manifest: %v", err)
		}
	})
}
