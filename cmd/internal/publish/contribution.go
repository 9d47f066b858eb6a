package publish

import (
	"context"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// recordContributions keeps other parties' trust manifests in the claims file, since a build
// that writes the manifest has none. An entry that the publisher has signed lists all that there are.
func (w *workspace) recordContributions(m *catalog.Manifest, signers []string) {
	for identifier, namesakes := range w.ownEntries(m) {
		list := slices.Clone(w.claims.Of(identifier).Contributions)
		for _, e := range namesakes {
			list = w.contributionsWith(list, e, claimsfile.SelectorOf(e, namesakes), signers)
		}
		w.setContributions(identifier, list)
	}
}

// setContributions replaces those of an identifier, and dates each party's change.
func (w *workspace) setContributions(identifier string, list []claimsfile.Contribution) {
	old := w.claims.Of(identifier).Contributions
	for _, c := range slices.Concat(old, list) {
		if !slices.Contains(old, c) || !slices.Contains(list, c) {
			section := w.claims.Section(identifier)
			section.Contributions = list
			section.Touch(c.Read().Party)
		}
	}
}

// withoutDropped takes out of the signed entries of m each contribution that was once
// released, and that the claims file no longer has. Only a new one is the manifest's to bring.
func (w *workspace) withoutDropped(ctx context.Context, m *catalog.Manifest) (*catalog.Manifest, error) {
	signers := w.signersOf(m, w.history.last)
	return w.editEntries(m, func(e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
		if !w.wasSigned(e, signers) {
			return entry, nil
		}
		var kept []claims.TrustManifest
		for _, t := range claims.OfEntry(e) {
			isSame := func(other claims.TrustManifest) bool { return jsondoc.Equal(other.JSON, t.JSON) }
			isClaimed := slices.ContainsFunc(w.claims.Of(e.Identifier()).Contributions, func(c claimsfile.Contribution) bool {
				return isSame(c.Read())
			})
			if w.isOwn(t, signers) || t.Format == catalog.ARD || isClaimed {
				kept = append(kept, t)
				continue
			}
			found, err := w.history.findEntry(ctx, e.Identifier(), func(released *catalog.Entry) bool {
				return slices.ContainsFunc(claims.OfEntry(released), isSame)
			})
			if err != nil {
				return "", err
			}
			if found == nil {
				kept = append(kept, t)
			}
		}
		return claims.WithTrustManifests(entry, kept), nil
	})
}

func (w *workspace) contributionsWith(
	list []claimsfile.Contribution, e *catalog.Entry, only claimsfile.Selector, signers []string,
) []claimsfile.Contribution {
	var parties []string
	var found []claimsfile.Contribution
	wasSigned := w.wasSigned(e, signers)
	for _, t := range claims.OfEntry(e) {
		if w.isOwn(t, signers) || t.Format == catalog.ARD {
			continue
		}
		if canonical, err := t.JSON.Canonical(); err == nil {
			parties = append(parties, t.Party)
			found = append(found, claimsfile.Contribution{TrustManifest: string(canonical), Only: only})
		}
	}
	list = slices.DeleteFunc(list, func(c claimsfile.Contribution) bool {
		return c.Only.Picks(e) && (wasSigned || slices.Contains(parties, c.Read().Party))
	})
	return append(list, found...)
}

// dropContributions forgets those that an edit has taken out of the manifest. before may be nil.
func (w *workspace) dropContributions(before, after *catalog.Manifest) {
	if before == nil {
		return
	}
	remaining := w.ownEntries(after)
	for identifier, entries := range w.ownEntries(before) {
		gone := slices.DeleteFunc(partiesIn(entries), func(party string) bool {
			return slices.Contains(partiesIn(remaining[identifier]), party)
		})
		kept := slices.DeleteFunc(slices.Clone(w.claims.Of(identifier).Contributions), func(c claimsfile.Contribution) bool {
			return slices.Contains(gone, c.Read().Party)
		})
		w.setContributions(identifier, kept)
	}
}

func partiesIn(entries []*catalog.Entry) (parties []string) {
	for _, e := range entries {
		for _, t := range claims.OfEntry(e) {
			parties = append(parties, t.Party)
		}
	}
	return parties
}
