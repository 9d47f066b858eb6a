package sign

import (
	"cmp"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/statement"
)

// carryTrustManifests returns an entry with the trust manifests of its
// counterpart, changed by whatever the entry itself states.
func (c *carrier) carryTrustManifests(e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
	if c.earlier[e] == nil {
		return entry, nil
	}
	now, before := claims.Of(entry), claims.OfEntry(c.earlier[e])
	ownNow, ownBefore := c.ownOf(now), c.ownOf(before)

	// An entry that has the last release's own signatures has lost nothing.
	wasSigned := slices.ContainsFunc(ownNow, hasSubject)
	if wasSigned && slices.EqualFunc(ownNow, ownBefore, hasSameSignature) {
		return entry, nil
	}
	for _, t := range ownNow {
		if err := checkClaims(e, t); err != nil {
			return "", err
		}
		if err := checkSize(claimsOf(t)); err != nil {
			return "", err
		}
		// One signed copy was edited by hand, and only the signer can tell which.
		if wasSigned && !jsondoc.Equal(claimsOf(t), claimsOf(ownNow[0])) {
			return entry, nil
		}
	}

	var merged []claims.TrustManifest
	for _, t := range before {
		isRestated := slices.ContainsFunc(now, func(other claims.TrustManifest) bool { return other.Party == t.Party })
		if c.isOwn(t) {
			t.JSON = restate(t, ownNow)
		} else if isRestated || wasSigned {
			continue
		}
		merged = append(merged, t)
	}
	for _, t := range now {
		if !c.isOwn(t) || len(ownBefore) == 0 {
			merged = append(merged, t)
		}
	}

	// The entry's own trust manifests come last, so its singular one wins.
	return claims.WithTrustManifests(entry, merged), nil
}

func hasSameSignature(a, b claims.TrustManifest) bool {
	return jsondoc.Equal(a.JSON.Get("signature"), b.JSON.Get("signature"))
}

// restate returns a trust manifest of the last release with the claims that the
// publisher makes now. Its signature stays in it, and holds if they are the same.
func restate(old claims.TrustManifest, now []claims.TrustManifest) jsondoc.Value {
	if len(now) == 0 {
		return old.JSON
	}
	var stated jsondoc.Value
	for _, t := range now {
		stated = union(stated, claimsOf(t))
	}

	// A build knows nothing of the attestations that were added to its output.
	isComplete := slices.ContainsFunc(now, hasSubject)
	attestations := mergeAttestations(old.Attestations, stated.Get("attestations"), isComplete)
	stated = putList(stated, "attestations", attestations)
	if former := old.Extensions.Get(formerIdentity); former != "" {
		stated = stated.Set("extensions", stated.Get("extensions").Set(formerIdentity, former))
	}
	earlier := claimsOf(old)
	v := old.JSON
	if !jsondoc.Equal(stated.OrAbsent(), earlier.OrAbsent()) {
		v = v.Filter(func(name string) bool { return earlier.Get(name) == "" || stated.Get(name) != "" })
		for name, claim := range stated.Members() {
			v = put(v, name, claim)
		}
	}

	// The subject is the last release's, and says nothing of a document that was attested since.
	for _, a := range attestations {
		document := a.Get("digest").Text()
		if document == "" || !describesArtifact(a) {
			continue
		}
		artifact := cmp.Or(now[0].AttestedFor(document), old.AttestedFor(document))
		if artifact != claims.Read(old.Format, v).AttestedFor(document) {
			v = claims.WithAttestedFor(v, document, artifact)
		}
	}
	return v
}

// mergeAttestations returns the stated attestations, each with the digest that
// it had, and, unless those are complete, the earlier ones too. A new SBOM or statement
// takes the place of the old, where an audit report at a new URL joins the others.
func mergeAttestations(earlier, stated jsondoc.Value, isComplete bool) []jsondoc.Value {
	added := slices.Collect(stated.Elements())
	all := slices.Clone(added)
	var merged []jsondoc.Value
	for old := range earlier.Elements() {
		i := slices.IndexFunc(added, func(a jsondoc.Value) bool { return sameAttestation(a, old) })
		if i >= 0 {
			merged = append(merged, withPin(added[i], old))
			added = slices.Delete(added, i, i+1)
			continue
		}
		isReplaced := slices.ContainsFunc(all, func(a jsondoc.Value) bool {
			return jsondoc.Equal(a.Get("type"), old.Get("type")) &&
				(describesArtifact(old) || statement.Replaces(a.Get("uri").Text(), old.Get("uri").Text()))
		})
		if !isComplete && !isReplaced {
			merged = append(merged, old)
		}
	}
	return append(merged, added...)
}

// withPin gives an attestation what was known of the same document before.
func withPin(attestation, old jsondoc.Value) jsondoc.Value {
	digest := attestation.Get("digest")
	if digest != "" && !jsondoc.Equal(digest, old.Get("digest")) {
		return attestation
	}
	return fill(attestation, old)
}
