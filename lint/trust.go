package lint

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

// notice is how long before a signature lapses it is worth a warning.
const notice = 14 * 24 * time.Hour

// A placed trust manifest knows its location.
type placed struct {
	claims.TrustManifest
	at string
}

// trustManifests returns those of an entry, in the order of [verify.Entry.Signatures].
func trustManifests(at string, e *catalog.Entry) []placed {
	var all []placed
	for i, t := range claims.OfEntry(e) {
		if t.Format == catalog.ARD {
			all = append(all, placed{t, at + "/trustManifest"})
		} else {
			all = append(all, placed{t, fmt.Sprintf("%s/trustManifests/%d", at, i)})
		}
	}
	return all
}

func (t placed) partyAt() string {
	if t.Format == catalog.ARD {
		return t.at + "/identity"
	}
	return t.at + "/contributor"
}

// each yields the first elements of one of t's arrays, with their locations.
func (t placed) each(name string) iter.Seq2[string, jsondoc.Value] {
	return func(yield func(string, jsondoc.Value) bool) {
		i := 0
		for v := range t.JSON.Get(name).Elements() {
			if i == limit.Attestations.Max || !yield(fmt.Sprintf("%s/%s/%d", t.at, name, i), v) {
				return
			}
			i++
		}
	}
}

func (l *linter) trust(out *list, d document, entry *verify.Entry) {
	e := entry.Claimed()
	at := d.prefix + e.Pointer()
	manifests := trustManifests(at, e)
	for _, t := range manifests {
		out.trustManifest(t)
		out.alignment(t, e.Publisher())
	}
	for i, s := range entry.Signatures() {
		l.signature(out, manifests[i].at+"/signature", s)
	}
	if e.Err() != nil || e.Publisher() == "" {
		return
	}
	host := identity.Domain(d.Host())
	if d.source.Domain != "" {
		host = d.source.Domain
	}
	switch verdict := entry.Verdict(); {
	case verdict.Status == verify.Unsigned && host != "" && host != e.Publisher():
		out.add(publisherForeign, at+"/identifier", "the entry is unsigned, and only %s can sign for it, not %s", e.Publisher(), host)
	case len(manifests) == 0:
		out.add(identityMissing, at+"/trustManifest", "the entry has no identity and no signature, so it cannot be verified")
	case verdict.Status == verify.Unsigned:
		out.add(unsigned, at, "%s", verdict.Message)
	case entry.Authentic() && e.Digest() == "" && e.URL() != "":
		out.add(artifactUnpinned, at+"/digest", "the artifact has no digest, so the entry verifies only with --allow-unpinned")
	case entry.Signed().Coverage() == verify.CoversRelease:
		out.add(releaseOnly, at, "the signature does not cover the whole entry, which a policy requires by default")
	}
}

func (l *list) trustManifest(t placed) {
	if t.Format == catalog.ARD {
		l.shape(singularShape, t.at, t.JSON)
	} else {
		l.shape(pluralShape, t.at, t.JSON)
		says := func(name string) bool { return !t.JSON.Get(name).IsEmpty() }
		if !slices.ContainsFunc([]string{"signature", "trustSchema", "attestations", "provenance", "extensions"}, says) {
			l.add(trustManifestEmpty, t.at, "AI Catalog does not allow a trust manifest that claims nothing")
		}
	}
	l.shape(claimsShape, t.at, t.JSON)
	l.shape(trustSchemaShape, t.at+"/trustSchema", t.JSON.Get("trustSchema"))
	l.extensions(t.at, t.JSON)
	for at, v := range t.each("provenance") {
		l.shape(provenanceShape, at, v)
	}
	for at, v := range t.each("attestations") {
		l.shape(attestationShape, at, v)
		if uri := v.Get("uri").Text(); uri != "" && !isHTTPS(uri) && !strings.HasPrefix(uri, "data:") {
			l.add(urlInvalid.as(Warning).mended("give an https URL or a data: URI"), at+"/uri", "consumers do not fetch %q", uri)
		}
		if v.IsObject() && v.Get("digest") == "" {
			l.add(attestationUnpinned, at+"/digest", "the attestation %q has no digest, so no policy can rely on it", v.Get("type").Text())
		}
	}
}

// alignment holds the singular trust manifest to section 4.5.1 of ARD.
func (l *list) alignment(t placed, publisher string) {
	if t.Format != catalog.ARD || t.Party == "" || publisher == "" || identity.Aligned(t.Party, publisher) {
		return
	}
	if strings.HasPrefix(t.Party, identity.DIDPrefix+publisher+":") {
		return // the publisher's, but with a path: reported with the DIDs
	}
	mend := fmt.Sprintf("write %s%s, or put the identity's own domain in the identifier", identity.DIDPrefix, publisher)
	l.add(identityMisaligned.mended(mend), t.partyAt(), "%q is not of the publisher's domain %s, so registries reject the entry", t.Party, publisher)
}

var signatureMends = map[verify.Reason]string{
	verify.KeyNotAuthorized:   "publish the key with ardsign did add, or sign with one that the DID document lists",
	verify.PublisherMismatch:  "sign as the did:web of the identifier's domain; name a SPIFFE signer with --spiffe-id",
	verify.OperatorMismatch:   "sign as the domain that serves the manifest, with host.identifier naming it; name a SPIFFE signer with --spiffe-id",
	verify.NotYetValid:        "check the signer's clock, and sign again",
	verify.SVIDExpired:        "publish the log proof beside the manifest; lint reads no proof, so check it with ardsign verify --log-vkey",
	verify.BundleMissing:      "give the trust domain's bundle with --spiffe-bundle, as every consumer must",
	verify.ProfileUnsupported: "add a did:web signature with ardsign sign",
}

// signature reports a verdict under the verifier's own reason.
func (l *linter) signature(out *list, at string, s verify.Signature) {
	r := rule{Error, string(s.Reason), signAgain}
	if s.Role == verify.Contributor && s.Format != catalog.ARD {
		r = r.as(Warning).mended("ask " + s.Signer + " to sign this release, or remove its trust manifest")
	}
	if r.severity == Error || s.Reason == verify.BundleMissing {
		r = r.mended(signatureMends[s.Reason])
	}
	switch {
	case s.Status == verify.Unsigned, s.Reason == verify.ArtifactMismatch:
	case s.Status == verify.Inconclusive && !s.ExpiresAt.IsZero() && !l.now.Before(s.ExpiresAt):
		// That much is known without the key.
		out.add(expired.as(r.severity).mended(renewal(s)), at, "the signature expired at %s", text.Time(s.ExpiresAt))
	case s.Reason == verify.IdentityUnavailable && !identity.IsSPIFFE(s.Signer): // reported once for the DID
	case s.Status == verify.Inconclusive, s.Reason == verify.SVIDExpired:
		out.add(r.as(Warning), at, "%s", s.Message)
	case s.Status == verify.Invalid:
		out.add(r, at, "%s", s.Message)
	case !s.ExpiresAt.IsZero() && s.ExpiresAt.Sub(l.now) < notice:
		out.add(expiresSoon.mended(renewal(s)), at, "the signature of %s lapses at %s", s.Signer, text.Time(s.ExpiresAt))
	}
}

// renewal returns what keeps s good, where that is not to sign again.
func renewal(s verify.Signature) string {
	switch {
	case s.Role == verify.Contributor:
		return "ask " + s.Signer + " to sign again"
	case identity.IsSPIFFE(s.Signer) && s.Status == verify.Verified:
		return "run ardsign log append before then, and publish the proof"
	}
	return ""
}

func (l *linter) snapshot(out *list, d document, result *verify.Result) {
	at := d.prefix + d.root + "/signature"
	l.signature(out, at, result.Snapshot())
	if d.Signature() == "" && d.depth == 0 && !d.inPage && slices.ContainsFunc(result.Entries(), (*verify.Entry).Authentic) {
		out.add(snapshotMissing, at, "the root is not signed, so entries can be dropped unseen and the manifest cannot be logged")
	}
}
