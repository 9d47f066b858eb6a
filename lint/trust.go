package lint

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// A trustManifest is one of an entry's, with its location.
type trustManifest struct {
	claims.TrustManifest
	at string
}

// trustManifests returns those of an entry, in the order of [verify.Entry.Signatures].
func trustManifests(entryAt string, e *catalog.Entry) []trustManifest {
	var all []trustManifest
	for i, t := range claims.OfEntry(e) {
		at := fmt.Sprintf("%s/trustManifests/%d", entryAt, i)
		if t.Format == catalog.ARD {
			at = entryAt + "/trustManifest"
		}
		all = append(all, trustManifest{t, at})
	}
	return all
}

func (t trustManifest) partyAt() string {
	if t.Format == catalog.ARD {
		return t.at + "/identity"
	}
	return t.at + "/contributor"
}

// each yields the elements of one of t's arrays, with their locations.
func (t trustManifest) each(name string) iter.Seq2[string, jsondoc.Value] {
	return elementsAt(t.at, t.JSON, name)
}

// trust checks an entry's trust manifests, and what they add up to.
func (l *linter) trust(out *list, d document, entry *verify.Entry) {
	e := entry.Claimed()
	at := d.entryAt(e)
	manifests := trustManifests(at, e)
	for _, t := range manifests {
		out.trustManifest(t)
		for attestationAt, attestation := range t.each("attestations") {
			l.attestationMembers(out, attestationAt, attestation)
		}
		out.alignment(t, e.Publisher())
	}
	for i, s := range entry.Signatures() {
		l.signature(out, manifests[i].at+"/signature", s)
	}
	out.statements(at, entry)
	if e.Err() != nil || e.Publisher() == "" {
		return // reported with the entry's members
	}

	host := identity.Domain(d.Host())
	if d.source.Domain != "" {
		host = d.source.Domain
	}
	verdict := entry.Verdict()
	isForeign := verdict.Status == verify.Unsigned && host != "" && !origin.SameSite(host, e.Publisher())
	switch {
	case isForeign && e.IsNested():
		out.add(publisherForeign.withFix("put your own domain in the identifier of the link, and sign it"), at+"/identifier",
			"only %s can sign for this link, not %s; the entries that it leads to have signatures of their own",
			e.Publisher(), host)
	case isForeign:
		out.add(publisherForeign, at+"/identifier",
			"the entry is unsigned, and only %s can sign for it, not %s", e.Publisher(), host)
	case len(manifests) == 0:
		out.add(identityMissing, at+"/trustManifest", "the entry has no identity and no signature, so it cannot be verified")
	case verdict.Status == verify.Unsigned:
		out.add(unsigned, at, "%s", verdict.Message)
	case entry.Authentic() && e.Digest() == "" && e.URL() != "":
		out.add(artifactUnpinned, at+"/digest",
			"the artifact has no digest, so the entry verifies only with %s", option.AllowUnpinned)
	case entry.Signed().Coverage() == verify.CoversRelease:
		out.add(releaseOnly, at, "the signature does not cover the whole entry, which a policy requires by default")
	}
}

// claimMembers are the members by which a trust manifest says something.
var claimMembers = []string{"signature", "trustSchema", "attestations", "provenance", "extensions"}

func (l *list) trustManifest(t trustManifest) {
	if t.Format == catalog.ARD {
		l.shape(singularShape, t.at, t.JSON)
	} else {
		l.shape(pluralShape, t.at, t.JSON)
		isFilled := func(name string) bool { return !t.JSON.Get(name).IsEmpty() }
		if !slices.ContainsFunc(claimMembers, isFilled) {
			l.add(trustManifestEmpty, t.at, "AI Catalog does not allow a trust manifest that claims nothing")
		}
	}
	l.shape(claimsShape, t.at, t.JSON)
	l.shape(trustSchemaShape, t.at+"/trustSchema", t.JSON.Get("trustSchema"))
	l.extensionKeys(t.at, t.JSON)
	for at, link := range t.each("provenance") {
		l.shape(provenanceShape, at, link)
	}
}

func (l *linter) attestationMembers(out *list, at string, v jsondoc.Value) {
	out.shape(attestationShape, at, v)
	out.shape(validityShape, at, v)
	typ, uri := v.Get("type").Text(), v.Get("uri").Text()
	isPrivate := claims.IsPrivate(typ, uri, catalog.Digest(v.Get("digest").Text()))
	if uri != "" && !origin.IsHTTPS(uri) && !strings.HasPrefix(uri, "data:") && !isPrivate {
		const fix = "give an https URL or a data: URI"
		out.add(urlInvalid.as(Warning).withFix(fix), at+"/uri", "consumers do not fetch %q", uri)
	}
	if v.IsObject() && v.Get("digest") == jsondoc.Absent {
		out.add(attestationUnpinned, at+"/digest", "the attestation %q has no digest, so no policy can rely on it", typ)
	}
	validUntil, err := claims.ParseTime(v.Get("validUntil").Text())
	if err == nil && !l.now.Before(validUntil) {
		out.add(attestationExpired, at+"/validUntil",
			"the attestation %q expired at %s, and meets no policy's rule", typ, text.Time(validUntil))
	}
}

// statements reports each assessor's statement that is known not to hold. The entry verifies without it.
func (l *list) statements(at string, entry *verify.Entry) {
	if !entry.Authentic() {
		return // nothing that it attaches holds, and its own signature is reported
	}
	for _, a := range entry.Attestations() {
		if s := a.Signature(); a.AttachedBy != "" && s.Status == verify.Invalid {
			l.add(statementInvalid, at, "the %s statement of %s does not hold: %s", a.Type, s.Signer, s.Message)
		}
	}
}

// alignment holds the singular trust manifest to section 4.5.1 of ARD.
func (l *list) alignment(t trustManifest, publisher string) {
	if t.Format != catalog.ARD || t.Party == "" || publisher == "" || identity.Aligned(t.Party, publisher) {
		return
	}
	did := identity.DIDPrefix + publisher
	if strings.HasPrefix(t.Party, did+":") {
		return // the publisher's, but with a path: reported with the DIDs
	}
	fix := "write " + did + ", or put the identity's own domain in the identifier"
	l.add(identityMisaligned.withFix(fix), t.partyAt(),
		"%q is not of the publisher's domain %s, so registries reject the entry", t.Party, publisher)
}
