package sign

import (
	"cmp"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/claims"
	"github.com/ardsign/ardsign/internal/identity"
	"github.com/ardsign/ardsign/internal/jsondoc"
)

// formerIdentity is the extension that keeps the identity of an adopted trust manifest.
const formerIdentity = "io.github.ardsign.formerIdentity"

// envelope lists the members of a trust manifest that are not claims.
var envelope = []string{"identity", "identityType", "contributor", "subject", "issuedAt", "expiresAt", "signature", "additionalSignatures"}

// sortOut finds the trust manifests that the signer replaces, and warns of
// those that this release leaves behind.
func (d *draft) sortOut() {
	for _, t := range d.manifests {
		switch {
		case t.Party == d.signer.id && (t.Format == catalog.AICatalog || !d.Contributor):
			d.own = append(d.own, t)
		case d.Contributor:
		case isAdoptable(t, d.signer.domain):
			d.own = append(d.own, t)
		case !isSigned(t):
		case identity.Domain(t.Party) == d.signer.domain:
			if d.isStale(t) {
				d.own = append(d.own, t)
				d.notef("dropped the stale %s signature of %s, and kept its claims", t.Format, t.Party)
			}
		case !d.isAboutRelease(t):
			d.warnf("the trust manifest of %s is for another release, and no longer counts; ask them to sign this one", t.Party)
		}
	}
}

// isAdoptable reports whether t is unsigned, and meant as the word of domain's owner.
func isAdoptable(t claims.TrustManifest, domain string) bool {
	if isSigned(t) {
		return false
	}
	if t.Format == catalog.ARD {
		return t.Party == "" || identity.Aligned(t.Party, domain)
	}
	return domain != "" && identity.Domain(t.Party) == domain
}

func (d *draft) isStale(t claims.TrustManifest) bool {
	binding, bound := t.Binding()
	expires := t.Signature.ExpiresAt
	return !d.isAboutRelease(t) || bound && binding != d.binding || !expires.IsZero() && !d.signer.now.Before(expires)
}

func (d *draft) isAboutRelease(t claims.TrustManifest) bool {
	for _, name := range []string{"identifier", "type", "version", "digest", "url"} {
		if signed := t.Subject.Get(name).Text(); signed != d.json.Get(name).Text() && (name != "url" || signed != "") {
			return false
		}
	}
	return true
}

// gather returns the union of the claims in the signer's trust manifests, as one object.
func (d *draft) gather() (jsondoc.Value, error) {
	var said jsondoc.Value
	for _, t := range d.own {
		if err := checkClaims(d.entry, t); err != nil {
			return "", err
		}
		next := d.claimsOf(t)
		switch {
		case said == "":
			said = next
		case jsondoc.Equal(said, next):
		case d.signer.isIntact(t):
			said = union(said, next)
		default:
			// Where two copies disagree, the one that was edited since signing is meant.
			said = union(next, said)
		}
	}
	return said, nil
}

func checkClaims(e *catalog.Entry, t claims.TrustManifest) error {
	pointer := e.Pointer() + "/trustManifest"
	if t.Format == catalog.AICatalog {
		pointer += "s/…"
	}
	return cmp.Or(wantArray(pointer+"/attestations", t.Attestations), wantArray(pointer+"/provenance", t.JSON.Get("provenance")),
		wantObject(pointer+"/extensions", t.Extensions), wantObject(pointer+"/subject", t.Subject))
}

// claimsOf returns what t says, less what signing adds.
func (d *draft) claimsOf(t claims.TrustManifest) jsondoc.Value {
	said := t.JSON.Without(envelope...)
	if said.Get("trustSchema", "identifier").Text() == schemaName {
		said = said.Without("trustSchema")
	}
	extensions := t.Extensions.Without(claims.EntryExtension)
	if was := t.JSON.Get("identity"); t.Format == catalog.ARD && was != "" && t.Party != d.signer.id && !isSigned(t) && d.writes(catalog.ARD) {
		extensions = extensions.Set(formerIdentity, jsondoc.Value("").Set("identity", was).Set("identityType", t.JSON.Get("identityType")))
		d.notef("its trustManifest named %s, and is now signed as %s", was.Compact(), d.signer.id)
	}
	return said.Set("extensions", extensions.OrAbsent())
}

// union merges two sets of claims. Where they disagree, a wins.
func union(a, b jsondoc.Value) jsondoc.Value {
	for name, theirs := range b.Members() {
		switch ours := a.Get(name); {
		case ours == "":
			a = a.Set(name, theirs)
		case name == "attestations":
			a = a.Set(name, unionList(ours, theirs, sameAttestation))
		case name == "provenance":
			a = a.Set(name, unionList(ours, theirs, sameLink))
		case name == "extensions":
			a = a.Set(name, fill(ours, theirs))
		}
	}
	return a
}

func unionList(a, b jsondoc.Value, same func(a, b jsondoc.Value) bool) jsondoc.Value {
	list := slices.Collect(a.Elements())
	for theirs := range b.Elements() {
		if i := slices.IndexFunc(list, func(ours jsondoc.Value) bool { return same(ours, theirs) }); i >= 0 {
			list[i] = fill(list[i], theirs)
		} else {
			list = append(list, theirs)
		}
	}
	return jsondoc.Array(list...)
}

// fill gives the object a the members that only b has.
func fill(a, b jsondoc.Value) jsondoc.Value {
	for name, v := range b.Members() {
		if a.Get(name) == "" {
			a = a.Set(name, v)
		}
	}
	return a
}

func sameAttestation(a, b jsondoc.Value) bool { return sameBy(a, b, "type", "uri") }
func sameLink(a, b jsondoc.Value) bool        { return sameBy(a, b, "relation", "sourceId") }

// sameBy compares two objects by a kind and a name, or whole if they have no name.
func sameBy(a, b jsondoc.Value, kind, name string) bool {
	if a.Get(name) == "" {
		return jsondoc.Equal(a, b)
	}
	return jsondoc.Equal(a.Get(name), b.Get(name)) && jsondoc.Equal(a.Get(kind), b.Get(kind))
}
