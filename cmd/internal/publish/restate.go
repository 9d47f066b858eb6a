package publish

import (
	"cmp"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// The site's manifest is both source and output. What signing wrote into it is
// never read back as a claim, or what was taken out of the claims file would return.

// statedExtension lists, in a signed trust manifest, the attestations that the
// manifest itself stated. All its others came from the claims file.
const statedExtension = "io.github.ardsign.stated"

func statedName(a claimsfile.Attestation) string { return string(catalog.Sum([]byte(a.Name()))) }

// statedIn returns the attestations in t that are the manifest's own.
func statedIn(t claims.TrustManifest) []claimsfile.Attestation {
	names := t.Extensions.Get(statedExtension).Texts()
	return slices.DeleteFunc(attestationsIn(t), func(a claimsfile.Attestation) bool {
		return t.Subject != "" && !slices.Contains(names, statedName(a))
	})
}

func attestationsIn(t claims.TrustManifest) []claimsfile.Attestation {
	var list []claimsfile.Attestation
	for v := range t.Attestations.Elements() {
		list = append(list, claimsfile.AttestationOf(v))
	}
	return list
}

func indexOf(list []claimsfile.Attestation, a claimsfile.Attestation) int {
	return slices.IndexFunc(list, func(other claimsfile.Attestation) bool { return other.Name() == a.Name() })
}

// released returns the publisher's trust manifest for an entry in the last release, or an empty one.
func (c *composer) released(e *catalog.Entry) claims.TrustManifest {
	if earlier := c.earlier[claims.ReleaseOf(e)]; earlier != nil {
		if own := c.ownOf(earlier, c.signers); len(own) > 0 {
			return own[0]
		}
	}
	return claims.TrustManifest{}
}

// restate returns one of the publisher's trust manifests with exactly the attestations that are claimed now.
func (c *composer) restate(e *catalog.Entry, t claims.TrustManifest) jsondoc.Value {
	released := c.released(e)
	wanted := c.claims.AttestationsOf(e)
	var names []jsondoc.Value
	for _, a := range statedIn(t) {
		if indexOf(wanted, a) < 0 && !slices.Contains(c.claims.Of(e.Identifier()).Except, a.Name()) {
			wanted = append(wanted, a)
			names = append(names, jsondoc.String(statedName(a)))
		}
	}
	// The released ones keep their order, so that their signature holds. As a uint, a new one's -1 comes last.
	order := attestationsIn(released)
	slices.SortStableFunc(wanted, func(a, b claimsfile.Attestation) int {
		return cmp.Compare(uint(indexOf(order, a)), uint(indexOf(order, b)))
	})

	// A subject tells [sign.CarryOver] that nothing is missing here.
	v := t.JSON.Set("subject", cmp.Or(t.Subject, "{}"))
	v = v.Set("extensions", t.Extensions.Set(statedExtension, jsondoc.Array(names...).OrAbsent()).OrAbsent())
	var list []jsondoc.Value
	for _, a := range wanted {
		pinned := c.pinned(a, order)
		list = append(list, pinned.JSON())
		if !claims.DescribesArtifact(a.Type) || pinned.Digest == "" {
			continue
		}
		v = claims.WithAttestedFor(v, pinned.Digest, released.AttestedFor(pinned.Digest))
		if a.For != "" {
			v = claims.WithAttestedFor(v, a.Digest, a.For)
		}
	}
	if attestations := jsondoc.Array(list...).OrAbsent(); !jsondoc.Equal(attestations, t.Attestations) {
		v = v.Set("attestations", attestations)
	}
	return v
}

// pinned returns a with the digest to check its document against. That is the last
// release's if the source gives none, or if the document is a file of the site that has changed since.
func (c *composer) pinned(a claimsfile.Attestation, released []claimsfile.Attestation) claimsfile.Attestation {
	i := indexOf(released, a)
	if i < 0 || a.Digest == released[i].Digest {
		return a
	}
	if a.Digest == "" || c.hasChanged(a) {
		a.Digest, a.Size = released[i].Digest, released[i].Size
	}
	return a
}

func (c *composer) hasChanged(a claimsfile.Attestation) bool {
	name, isOwn := c.pathOf(a.URI)
	if !isOwn {
		return false
	}
	data, err := limit.Attestation.ReadFile(c.inSite(name))
	return err == nil && !catalog.Digest(a.Digest).Matches(data)
}

// checkUnedited refuses an edit of the attestations that signing wrote, which would be lost.
func (c *composer) checkUnedited(e *catalog.Entry, t claims.TrustManifest) error {
	if t.Subject == "" {
		return nil
	}
	listed, released := attestationsIn(t), attestationsIn(c.released(e))
	inClaimsFile := c.claims.AttestationsOf(e)
	claimed := slices.Concat(statedIn(t), inClaimsFile)
	isAdded := slices.ContainsFunc(listed, func(a claimsfile.Attestation) bool {
		return indexOf(claimed, a) < 0 && indexOf(released, a) < 0
	})
	isLost := slices.ContainsFunc(released, func(a claimsfile.Attestation) bool {
		i := indexOf(listed, a)
		return indexOf(inClaimsFile, a) >= 0 && (i < 0 || listed[i].ValidUntil != a.ValidUntil)
	})
	isEdited := isAdded && !c.isFormat2
	if t.Signature != nil { // an old release differs too, and is intact
		isEdited = (isAdded || isLost) && c.isBroken(t)
	}
	if !isEdited {
		return nil
	}
	return problem.Refused.Errorf("its attestations were edited in the manifest, but %s decides them", claimsfile.Name).
		WithHint("undo that edit, and make it with ardsign attest or in %s", claimsfile.Name)
}

// isBroken reports whether t is known to have changed since a key of the last release signed it.
func (c *composer) isBroken(t claims.TrustManifest) bool {
	signature, err := jws.Parse(t.Signature.JWS)
	doc, docErr := didweb.ParseDocument(c.history.did)
	if err != nil || docErr != nil {
		return false
	}
	key, err := doc.Key(signature.Kid)
	if err != nil {
		return false
	}
	signed, err := t.SignedBytes()
	return err != nil || signature.Verify(signed, key.Public) != nil
}
