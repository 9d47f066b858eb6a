package sign_test

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/jsondoc"
	"github.com/ardsign/ardsign/internal/problem"
	"github.com/ardsign/ardsign/internal/testpub"
	"github.com/ardsign/ardsign/sign"
)

func TestClaimsGoIntoBothFormats(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(manifest(`
		"trustManifest":{"identity":"did:web:acme.example","trustSchema":{"identifier":"urn:x","version":"2"},"extensions":{"a":1},
			"attestations":[{"type":"SOC2","uri":"`+reportURL+`","description":"d"}],"provenance":[{"relation":"r","sourceId":"1"}]},
		"trustManifests":[{"contributor":"did:web:acme.example","extensions":{"b":2},"provenance":[{"relation":"r","sourceId":"2"}],
			"attestations":[{"type":"SOC2","uri":"`+reportURL+`"},{"type":"ISO","uri":"`+reportURL+`"}]}]`), sign.Options{})
	w.equal(w.verified(m), "ai-catalog, ard, snapshot")
	for _, path := range []string{"entries/0/trustManifest", "entries/0/trustManifests/0"} {
		for member, want := range map[string]string{
			"trustSchema/identifier": "urn:x", "extensions/a": "1", "extensions/b": "2", "provenance/0/sourceId": "1", "provenance/1/sourceId": "2",
			"attestations/0/description": "d", "attestations/1/type": "ISO", "attestations/2": "",
		} {
			w.is(m, path+"/"+member, want)
		}
	}
}

func TestAnEditToEitherCopyWins(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(manifest(`"trustManifest":{"terms":"old"}`), sign.Options{})
	first, last := strings.Index(string(m), `"old"`), strings.LastIndex(string(m), `"old"`)
	for _, i := range []int{first, last} {
		edited, _ := w.sign(m[:i]+`"new"`+m[i+len(`"old"`):], sign.Options{})
		w.is(edited, "entries/0/trustManifest/terms", "new")
		w.is(edited, "entries/0/trustManifests/0/terms", "new")
	}
}

func TestAnIdentityOnTheDomainIsAdopted(t *testing.T) {
	w := newWorld(t)
	for _, id := range []string{`"https://acme.example/mcp"`, `"acme.example"`, `"spiffe://acme.example/x"`, `{"domain":"acme.example"}`} {
		m, _ := w.sign(manifest(`"trustManifest":{"identity":`+id+`,"identityType":"old"}`), sign.Options{})
		w.equal(w.verified(m), "ai-catalog, ard, snapshot")
		w.is(m, "entries/0/trustManifest/identityType", "did")
		w.is(m, "entries/0/trustManifest/extensions/io.github.ardsign.formerIdentity", `{"identity":`+id+`,"identityType":"old"}`)
	}
}

func TestAnotherPartysClaimsAreNeverSigned(t *testing.T) {
	w := newWorld(t)
	const theirs = `{"identity":"https://other.example/x","attestations":[{"type":"SOC2","uri":"data:,x"}]}`
	const plural = `{"contributor":"did:web:www.acme.example","attestations":[{"type":"ISO","uri":"data:,y"}]}`
	before := manifest(`"trustManifest":` + theirs + `,"trustManifests":[` + plural + `]`)
	m, notes := w.sign(before, sign.Options{})
	w.contains(notes, "warning: its trustManifest names https://other.example/x and stays")
	w.is(m, "entries/0/trustManifest", theirs)
	w.is(m, "entries/0/trustManifests/0", plural)
	w.is(m, "entries/0/trustManifests/1/attestations", "")
	w.equal(w.verified(m), "ai-catalog, snapshot")

	m, notes = w.sign(before, formats(catalog.ARD))
	w.contains(notes, "warning: moved the trustManifest")
	w.is(m, "entries/0/trustManifests/1", string(jsondoc.Value(theirs).SetText("contributor", "https://other.example/x")))
	w.is(m, "entries/0/trustManifest/attestations", "")
	w.equal(w.verified(m), "ard")

	signed := testpub.Manifest(w.assessor.Sign(catalog.ARD, at(manifest(""), "entries/0")))
	w.refuse(signed, formats(catalog.ARD), problem.Refused, "holds the signature of did:web:assessor.example")
}

func TestContributor(t *testing.T) {
	w := newWorld(t)
	contributor := w.as(w.assessor, sign.Options{Contributor: true})
	other := testpub.Entry("urn:air:acme.example:mcp:other", "", "{}")
	released, _ := w.sign(testpub.Manifest(at(manifest(""), "entries/0"), other), sign.Options{})

	m, notes := w.sign(released, contributor)
	w.contains(notes, "must sign again")
	w.is(m, "entries/1/trustManifests/1/contributor", w.assessor.ID)
	only := contributor
	only.Entries = []string{weather}
	m, _ = w.sign(released, only)
	w.is(m, "entries/1/trustManifests/1", "")

	m, _ = w.sign(w.attest(released, sign.AttestOptions{Issuer: w.assessor.ID, URI: reportURL}), contributor)
	w.is(m, "entries/1/trustManifests/1", "")
	w.equal(w.verified(m), "ai-catalog, ai-catalog did:web:assessor.example, ard")
	theirs := string(at(m, "entries/0/trustManifests/1"))

	m, notes = w.sign(edit(m, "description", `"new"`), sign.Options{})
	w.equal(notes, "")
	w.is(m, "entries/0/trustManifests/1", theirs)
	m, _ = w.sign(m, contributor)
	w.equal(w.verified(m), "ai-catalog, ai-catalog did:web:assessor.example, ard, snapshot")

	m, notes = w.sign(edit(m, "version", `"2"`), sign.Options{})
	w.contains(notes, "warning: the trust manifest of did:web:assessor.example is for another release")
	w.is(m, "entries/0/trustManifests/1", theirs)
}

func TestContributorRefusals(t *testing.T) {
	w := newWorld(t)
	contributor := w.as(w.assessor, sign.Options{Contributor: true, Repin: true, AllowUnpinned: true})
	released, _ := w.sign(manifest(""), sign.Options{})
	unpinned, _ := w.sign(manifest(""), sign.Options{Unpinned: []string{weather}})
	w.refuse(unpinned, contributor, problem.Refused, "signed it without a digest")
	w.refuse(released, sign.Options{Contributor: true}, problem.Refused, "no entry of another publisher")
	w.server.Put(weatherURL, "changed")
	w.refuse(released, contributor, problem.Refused, "only the publisher can pin it anew")
	w.server.Handle(weatherURL, nil)
	w.refuse(manifest(""), contributor, problem.Unavailable, "404")
	contributor.Entries = []string{"weather"}
	w.refuse(released, contributor, problem.BadInput, "such as "+weather)
}
