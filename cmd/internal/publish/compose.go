package publish

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/sign"
)

// The site's manifest is both source and output. What signing wrote into it is
// never read back as a claim, or what was taken out of the claims file would return.

// statedExtension lists, in a signed trust manifest, the attestations that the
// manifest itself stated. All its others came from the claims file.
const statedExtension = "io.github.ardsign.stated"

func statedName(a claimsfile.Attestation) string { return string(catalog.Sum([]byte(a.Name()))) }

// Compose returns m with all that the project claims, for signer to sign outside a release.
func (p *Project) Compose(
	ctx context.Context, network Network, m *catalog.Manifest, signer string,
) (*catalog.Manifest, []sign.Note, error) {
	w, err := p.open(ctx, network)
	if err != nil {
		return nil, nil, err
	}
	m, err = w.compose(m, signer)
	return m, w.notes, err
}

// A composer is one call of [workspace.compose].
type composer struct {
	*workspace
	// signers are the identities whose trust manifests are the publisher's.
	signers []string
	// earlier holds each entry's counterpart in the last release.
	earlier map[claims.Release]*catalog.Entry
}

// compose returns what signer is to sign: the source's entries, with the claims
// file's word on each, and what must not be forgotten of the last release.
func (w *workspace) compose(source *catalog.Manifest, signer string) (*catalog.Manifest, error) {
	last := w.history.last
	c := &composer{workspace: w, signers: append(w.signersOf(source, last), signer)}
	c.earlier = map[claims.Release]*catalog.Entry{}
	if last != nil {
		for e, counterpart := range claims.Counterparts(tree.Inline(last).AllEntries(), tree.Inline(source).AllEntries()) {
			c.earlier[claims.ReleaseOf(e)] = counterpart
		}
	}

	m, err := w.withWithdrawals(source)
	if err != nil {
		return nil, err
	}
	withdrawals := claims.Withdrawals(m)
	m, err = w.editEntries(m, func(e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
		if claims.IsWithdrawn(e, withdrawals) {
			w.notef("%s is left out, since it is withdrawn", strings.TrimSpace(e.Identifier()+" "+e.Version()))
			return jsondoc.Absent, nil
		}
		return c.withClaims(e, entry)
	})
	if err != nil || last == nil {
		return m, err
	}

	carried, err := sign.CarryOver(m, last, w.Domain)
	if err != nil {
		return nil, err
	}
	w.notes = append(w.notes, carried.Notes...)
	m, err = catalog.Parse(carried.Text)
	if err != nil {
		return nil, err
	}
	return c.handOver(m, signer)
}

// signersOf returns the project's DID, and whoever signed the manifests, which may be nil.
func (p *Project) signersOf(manifests ...*catalog.Manifest) []string {
	signers := []string{p.DID()}
	for _, m := range manifests {
		if m != nil && claims.Snapshot(m) != nil && identity.Domain(claims.Snapshot(m).Signer) == p.Domain {
			signers = append(signers, claims.Snapshot(m).Signer)
		}
	}
	return signers
}

// isOwn reports whether t is the publisher's word, given the identities that have signed as it.
func (p *Project) isOwn(t claims.TrustManifest, signers []string) bool {
	return slices.Contains(signers, t.Party) || t.IsAdoptable(p.Domain)
}

// handOver leaves signer the trust manifests that another of the publisher's identities signed.
func (c *composer) handOver(m *catalog.Manifest, signer string) (*catalog.Manifest, error) {
	return c.editEntries(m, func(_ *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
		manifests := claims.Of(entry)
		for i, t := range manifests {
			if c.isOwn(t, c.signers) && t.Signature != nil && t.Party != signer {
				manifests[i].JSON = t.JSON.Without("signature", "issuedAt", "expiresAt")
			}
		}
		return withTrustManifests(entry, manifests), nil
	})
}

func withTrustManifests(entry jsondoc.Value, manifests []claims.TrustManifest) jsondoc.Value {
	isSame := func(a, b claims.TrustManifest) bool { return a.JSON == b.JSON }
	if slices.EqualFunc(claims.Of(entry), manifests, isSame) {
		return entry
	}
	var plural []jsondoc.Value
	for _, t := range manifests {
		if t.Format == catalog.ARD {
			entry = entry.Set("trustManifest", t.JSON)
		} else {
			plural = append(plural, t.JSON)
		}
	}
	return entry.Set("trustManifests", jsondoc.Array(plural...).OrAbsent())
}

// withClaims returns an entry whose trust manifests say all that is claimed of it.
func (c *composer) withClaims(e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
	manifests := claims.OfEntry(e)
	isOwn := func(t claims.TrustManifest) bool { return c.isOwn(t, c.signers) }
	wasSigned := slices.ContainsFunc(manifests, func(t claims.TrustManifest) bool { return isOwn(t) && t.Subject != "" })
	if !slices.ContainsFunc(manifests, isOwn) {
		own := claims.Read(catalog.AICatalog, jsondoc.Absent.SetText("contributor", c.DID()))
		manifests = slices.Insert(manifests, 0, own)
	}
	if !wasSigned {
		manifests = c.withContributions(e, manifests)
	}

	for i, t := range manifests {
		isMalformed := t.Attestations != "" && !t.Attestations.IsArray() || t.Extensions != "" && !t.Extensions.IsObject()
		if !isOwn(t) || isMalformed { // signing says what is wrong
			continue
		}
		if err := c.checkUnedited(e, t); err != nil {
			return "", err
		}
		manifests[i].JSON = c.restate(e, t)
	}
	return withTrustManifests(entry, manifests), nil
}

// withContributions adds those of the claims file whose party has none in the entry.
func (c *composer) withContributions(e *catalog.Entry, manifests []claims.TrustManifest) []claims.TrustManifest {
	listed := slices.Clone(manifests)
	for _, contribution := range c.claims.Of(e.Identifier()).Contributions {
		t := contribution.Read()
		isListed := slices.ContainsFunc(listed, func(other claims.TrustManifest) bool { return other.Party == t.Party })
		if contribution.Only.Picks(e) && !isListed {
			manifests = append(manifests, t)
		}
	}
	return manifests
}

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
		for _, t := range claims.OfEntry(earlier) {
			if c.isOwn(t, c.signers) {
				return t
			}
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
		if indexOf(wanted, a) < 0 {
			wanted = append(wanted, a)
			names = append(names, jsondoc.String(statedName(a)))
		}
	}
	// The released ones keep their order, so that their signature holds.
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
	claimed := slices.Concat(statedIn(t), c.claims.AttestationsOf(e))
	isAdded := slices.ContainsFunc(listed, func(a claimsfile.Attestation) bool {
		return indexOf(claimed, a) < 0 && indexOf(released, a) < 0
	})
	isLost := slices.ContainsFunc(released, func(a claimsfile.Attestation) bool {
		i := indexOf(listed, a)
		return indexOf(c.claims.AttestationsOf(e), a) >= 0 && (i < 0 || listed[i].ValidUntil != a.ValidUntil)
	})
	if t.Signature == nil && !isAdded || t.Signature != nil && (!isAdded && !isLost || !c.isBroken(t)) {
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
