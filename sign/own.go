package sign

import (
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// sortOut finds the trust manifests that the signer replaces, drops the stale
// ones of other workloads, and warns of those that this release leaves behind.
func (d *draft) sortOut() {
	if d.Contributor {
		d.sortOutContributions()
		return
	}
	var kept []claims.TrustManifest
	for _, t := range d.manifests {
		if d.sortOne(t) {
			kept = append(kept, t)
		}
	}
	d.manifests = kept
}

// sortOne adds t to the signer's own if it is, and reports whether it stays in the entry.
func (d *draft) sortOne(t claims.TrustManifest) (stays bool) {
	if t.Party == d.signer.id || t.IsAdoptable(d.signer.domain) {
		d.own = append(d.own, t)
		return true
	}
	if identity.Domain(t.Party) != d.signer.domain {
		if isSigned(t) && !isAbout(t, d.json) {
			d.warnf("the trust manifest of %s is for another release, and no longer counts; ask them to sign this one",
				t.Party)
		}
		return true
	}

	// The party is another identity of the signer's domain. Every workload has an
	// SVID, so an SVID alone does not make a workload's claims the publisher's.
	isPublisher := identity.ProfileOf(t.Party).SpeaksForDomain(t.Party, d.SPIFFEIDs)
	switch {
	case isSigned(t) && !d.isStale(t):
	case isPublisher:
		d.own = append(d.own, t)
		if isSigned(t) {
			d.notef("dropped the stale %s signature of %s, and kept its claims", t.Format, t.Party)
		}
	case isSigned(t):
		d.warnf("dropped the stale %s trust manifest of %s, with %s; "+adoptHint,
			t.Format, t.Party, listClaims(t), option.SPIFFEIDs)
		return false
	default:
		d.warnf("left the unsigned trust manifest of %s, with %s; "+adoptHint, t.Party, listClaims(t), option.SPIFFEIDs)
	}
	return true
}

const adoptHint = "a workload's claims are signed as yours only if %s names it"

// isStale reports whether a signed trust manifest no longer fits the entry, or has expired.
func (d *draft) isStale(t claims.TrustManifest) bool {
	binding, isBound := t.Binding()
	expires := t.Signature.ExpiresAt
	hasExpired := !expires.IsZero() && !d.signer.now.Before(expires)
	return !isAbout(t, d.json) || (isBound && binding != d.binding) || hasExpired
}

// isAbout reports whether the subject of t is the release that entry names.
func isAbout(t claims.TrustManifest, entry jsondoc.Value) bool {
	for _, name := range []string{"identifier", "type", "version", "digest"} {
		if t.Subject.Get(name).Text() != entry.Get(name).Text() {
			return false
		}
	}
	url := t.Subject.Get("url").Text()
	return url == "" || url == entry.Get("url").Text()
}
