package sign

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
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
	d.manifests = slices.DeleteFunc(d.manifests, func(t claims.TrustManifest) (drop bool) {
		onDomain := identity.Domain(t.Party) == d.signer.domain
		speaks := onDomain && (t.Party == identity.DIDPrefix+d.signer.domain || identity.Match(d.SPIFFEIDs, t.Party))
		switch {
		case t.Party == d.signer.id, isAdoptable(t, d.signer.domain), speaks && !isSigned(t):
			d.own = append(d.own, t)
		case !onDomain:
			if isSigned(t) && !isAbout(t, d.json) {
				d.warnf("the trust manifest of %s is for another release, and no longer counts; ask them to sign this one", t.Party)
			}
		case !isSigned(t):
			d.warnf("left the unsigned trust manifest of %s, with %s; %s", t.Party, listClaims(t), adoptHint)
		case !d.isStale(t):
		case speaks:
			d.own = append(d.own, t)
			d.notef("dropped the stale %s signature of %s, and kept its claims", t.Format, t.Party)
		default:
			d.warnf("dropped the stale %s trust manifest of %s, with %s; %s", t.Format, t.Party, listClaims(t), adoptHint)
			return true
		}
		return false
	})
}

const adoptHint = "a workload's claims are signed as yours only if --spiffe-id names it"

// isAdoptable reports whether t is unsigned, and meant as the word of domain's owner.
func isAdoptable(t claims.TrustManifest, domain string) bool {
	if isSigned(t) {
		return false
	}
	if t.Format == catalog.ARD {
		return t.Party == "" || identity.Aligned(t.Party, domain)
	}
	return t.Party == identity.DIDPrefix+domain
}

func (d *draft) isStale(t claims.TrustManifest) bool {
	binding, bound := t.Binding()
	expires := t.Signature.ExpiresAt
	return !isAbout(t, d.json) || bound && binding != d.binding || !expires.IsZero() && !d.signer.now.Before(expires)
}

// isAbout reports whether the subject of t is the release that entry names.
func isAbout(t claims.TrustManifest, entry jsondoc.Value) bool {
	for _, name := range []string{"identifier", "type", "version", "digest", "url"} {
		if signed := t.Subject.Get(name).Text(); signed != entry.Get(name).Text() && (name != "url" || signed != "") {
			return false
		}
	}
	return true
}
