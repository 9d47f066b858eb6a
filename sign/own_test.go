package sign_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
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

func TestAContributorIsShownWhatItSigns(t *testing.T) {
	w := newWorld(t)
	contributor := w.as(w.assessor, sign.Options{Contributor: true})
	planted := manifest(`"trustManifests":[{"contributor":"did:web:assessor.example","terms":"x",
		"attestations":[{"type":"SOC2","uri":"` + reportURL + `"},{"type":"ISO","uri":"data:,y"}]}]`)
	m, notes := w.sign(planted, contributor)
	w.contains(notes, "signed version 1 (sha256:")
	w.contains(notes, `with attestation "SOC2" at "`+reportURL+`", attestation "ISO" at "data:,y", "terms"`)
	_, notes = w.sign(m, contributor)
	w.equal(notes, "")
}

func TestAContributorsClaimsAboutAnotherRelease(t *testing.T) {
	w := newWorld(t)
	const otherID = "urn:air:acme.example:mcp:other"
	contributor := w.as(w.assessor, sign.Options{Contributor: true})
	claim := sign.AttestOptions{Issuer: w.assessor.ID, URI: reportURL}
	m, _ := w.sign(w.attest(manifest(""), claim), contributor)
	bumped := testpub.Manifest(at(m, "entries/0").SetText("version", "2"), testpub.Entry(otherID, "", "{}"))
	claim.Entry = otherID
	pending := w.attest(bumped, claim)

	result := must(w.try(pending, contributor))
	w.contains(notesOf(result), "warning: left behind your trust manifest for version 1")
	w.is(jsondoc.Value(result.Text), "entries/0", string(at(bumped, "entries/0").Compact()))
	w.is(jsondoc.Value(result.Text), "entries/1/trustManifests/0/signature/signer", w.assessor.ID)

	named := contributor
	named.Entries = []string{weather, otherID}
	claim.Entry, claim.Type = weather, "ISO"
	digest := at(m, "entries/0/digest").Text()
	for _, c := range []struct {
		m jsondoc.Value
		o sign.Options
	}{{bumped, contributor}, {pending, named}, {w.attest(bumped, claim), contributor}} {
		renewed, notes := w.sign(c.m, c.o)
		w.contains(notes, fmt.Sprintf("warning: carried your claims about version 1 (%s) over to version 2 (%[1]s)", digest))
		w.is(renewed, "entries/0/trustManifests/0/subject/version", "2")
	}
}

func TestADeletionFromEitherCopyWins(t *testing.T) {
	w := newWorld(t)
	svid := func() sign.Options { return w.as(w.spiffe.SVID(pipeline, w.now), sign.Options{}) }
	strip := func(v jsondoc.Value) jsondoc.Value {
		return v.Without("attestations", "terms").Set("extensions", v.Get("extensions").Without("gone"))
	}
	for _, o := range [][2]sign.Options{{}, {svid(), svid()}} {
		m, _ := w.sign(manifest(`"trustManifest":{"terms":"x","extensions":{"gone":1,"stays":2},"attestations":[{"type":"SOC2","uri":"data:,x"}]}`), o[0])
		for _, edited := range []jsondoc.Value{
			edit(m, "trustManifest", strip(at(m, "entries/0/trustManifest"))),
			edit(m, "trustManifests", jsondoc.Array(strip(at(m, "entries/0/trustManifests/0")))),
		} {
			got, notes := w.sign(edited, o[1])
			w.verified(got)
			w.contains(notes, "was edited after signing")
			for _, path := range []string{"entries/0/trustManifest/", "entries/0/trustManifests/0/"} {
				for member, want := range map[string]string{"attestations": "", "terms": "", "extensions/gone": "", "extensions/stays": "2"} {
					w.is(got, path+member, want)
				}
			}
		}
	}
}

func TestCopiesOfUnknownConditionAreMergedWithANote(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(manifest(`"trustManifest":{"terms":"x"}`), sign.Options{})
	m, notes := w.sign(edit(m, "trustManifest", at(m, "entries/0/trustManifest").Without("terms").SetText("signature", "x")), sign.Options{})
	w.contains(notes, "merged the claims")
	w.is(m, "entries/0/trustManifest/terms", "x")
}

func TestAnotherWorkloadsClaimsAreAdoptedOnlyByName(t *testing.T) {
	w := newWorld(t)
	const id, claim = `"spiffe://acme.example/dev/x"`, `"attestations":[{"type":"SOC2","uri":"data:,x"}]`
	for members, want := range map[string]string{
		`"trustManifests":[{"contributor":` + id + `,` + claim + `,"signature":{}}]`: "warning: dropped the stale ai-catalog",
		`"trustManifest":{"identity":` + id + `,` + claim + `,"signature":"x"}`:      "warning: dropped the stale ard",
		`"trustManifests":[{"contributor":` + id + `,` + claim + `}]`:                "warning: left the unsigned",
	} {
		m, notes := w.sign(manifest(members), sign.Options{SPIFFEIDs: []string{pipeline}})
		w.contains(notes, want)
		w.contains(notes, `attestation "SOC2" at "data:,x"`)
		w.equal(w.verified(m), "ai-catalog, ard, snapshot")
		w.is(m, "entries/0/trustManifest/attestations", "")
		m, _ = w.sign(manifest(members), sign.Options{SPIFFEIDs: []string{"spiffe://acme.example/dev/*"}})
		w.is(m, "entries/0/trustManifest/attestations/0/type", "SOC2")
	}
	foreign := manifest(`"trustManifests":[{"contributor":"spiffe://other.example/x",` + claim + `}]`)
	m, _ := w.sign(foreign, sign.Options{SPIFFEIDs: []string{"spiffe://other.example/x"}})
	w.is(m, "entries/0/trustManifest/attestations", "")
}

func TestMembersAreBounded(t *testing.T) {
	w := newWorld(t)
	object := func(n int) (v jsondoc.Value) {
		for i := range n {
			v = v.Set(fmt.Sprint("m", i), "1")
		}
		return v
	}
	full, over := string(object(limit.Members.Max)), string(object(limit.Members.Max+1))
	w.sign(manifest(`"trustManifest":`+full), sign.Options{})
	for _, trustManifest := range []string{
		over, `{"extensions":` + over + `}`, `{"attestations":[` + over + `]}`, `{"provenance":[` + over + `]}`,
		`{"provenance":[` + strings.Repeat("{},", limit.Members.Max) + `{}]}`,
		full + `,"trustManifests":[{"contributor":"did:web:acme.example","more":1}]`,
	} {
		w.refuse(manifest(`"trustManifest":`+trustManifest), sign.Options{}, problem.BadInput, "members per trust manifest limit")
	}
}

func TestNestedManifestsShareOneBudgetOfEntries(t *testing.T) {
	w := newWorld(t)
	defer func(old limit.Count) { limit.Entries = old }(limit.Entries)
	limit.Entries.Max = 4
	w.sign(nest("urn:air:acme.example:outer", inline(3)), sign.Options{})
	w.refuse(nest("urn:air:acme.example:outer", inline(4)), sign.Options{}, problem.BadInput, "entries per manifest limit")
}
