package publish

import (
	"context"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/sign"
)

// Compose returns m with all that the project claims, for signer to sign outside a release.
func (p *Project) Compose(
	ctx context.Context, network Network, m *catalog.Manifest, signer string,
) (*catalog.Manifest, []sign.Note, error) {
	w, err := p.open(ctx, network)
	if err != nil {
		return nil, nil, err
	}
	m, err = w.withoutDropped(ctx, m)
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
	// isFormat2 says that the manifest holds edits which the migration has put in the claims file.
	isFormat2 bool
}

// compose returns what signer is to sign: the source's entries, with the claims
// file's word on each, and what must not be forgotten of the last release.
func (w *workspace) compose(source *catalog.Manifest, signer string) (*catalog.Manifest, error) {
	last := w.history.last
	c := &composer{workspace: w, signers: append(w.signersOf(source, last), signer)}
	c.isFormat2 = claims.RootExtension(source, claims.PendingExtension) != ""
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

	m, carried, err := carryOver(m, last, w.Domain)
	if err != nil {
		return nil, err
	}
	w.notes = append(w.notes, carried...)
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

// ownOf returns the trust manifests of e that are the publisher's word.
func (p *Project) ownOf(e *catalog.Entry, signers []string) []claims.TrustManifest {
	return slices.DeleteFunc(claims.OfEntry(e), func(t claims.TrustManifest) bool { return !p.isOwn(t, signers) })
}

// wasSigned tells an entry that has been through the publisher's signing from one that a build has written afresh.
func (p *Project) wasSigned(e *catalog.Entry, signers []string) bool {
	return slices.ContainsFunc(p.ownOf(e, signers), func(t claims.TrustManifest) bool { return t.Subject != "" })
}

// handOver leaves signer the trust manifests that another of the publisher's identities signed.
func (c *composer) handOver(m *catalog.Manifest, signer string) (*catalog.Manifest, error) {
	return c.editEntries(m, func(_ *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
		manifests := claims.Of(entry)
		for i, t := range manifests {
			if c.isOwn(t, c.signers) && t.Party != signer {
				manifests[i].JSON = t.Unsigned()
			}
		}
		return claims.WithTrustManifests(entry, manifests), nil
	})
}

// withClaims returns an entry whose trust manifests say all that is claimed of it.
func (c *composer) withClaims(e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
	manifests := claims.OfEntry(e)
	isOwn := func(t claims.TrustManifest) bool { return c.isOwn(t, c.signers) }
	if !slices.ContainsFunc(manifests, isOwn) {
		own := claims.Read(catalog.AICatalog, jsondoc.Absent.SetText("contributor", c.DID()))
		manifests = slices.Insert(manifests, 0, own)
	}
	if !c.wasSigned(e, c.signers) {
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
	return claims.WithTrustManifests(entry, manifests), nil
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
