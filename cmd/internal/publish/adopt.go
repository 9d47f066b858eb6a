package publish

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/sign"
)

// adopt puts in the claims file what a manifest claims: its withdrawals, other
// parties' trust manifests, and the attestations that it does not state itself.
// That is how a manifest that was signed without a claims file loses nothing.
func (w *workspace) adopt(m *catalog.Manifest, signers []string) {
	for _, e := range m.Entries() {
		w.claims.Section(e.Identifier())
	}
	for identifier, namesakes := range w.ownEntries(m) {
		section := w.claims.Section(identifier)
		for _, e := range namesakes {
			for _, t := range claims.OfEntry(e) {
				if w.isOwn(t, signers) {
					w.adoptAttestations(section, t, e, claimsfile.SelectorOf(e, namesakes))
				}
			}
		}
	}
	w.recordContributions(m, signers)

	for _, record := range claims.Withdrawals(m) {
		publisher, _ := catalog.Publisher(record.Identifier)
		if publisher != w.Domain {
			continue
		}
		section := w.claims.Section(record.Identifier)
		if section.Withdrawal(record.Version) == nil {
			section.Withdrawn = append(section.Withdrawn, claimsfile.Withdrawal{
				Version: record.Version, Reason: cmp.Or(record.Reason, "withdrawn"), Time: record.Time,
				Unlogged: w.history.last == nil,
			})
		}
	}
}

func (w *workspace) adoptAttestations(
	section *claimsfile.Section, t claims.TrustManifest, e *catalog.Entry, only claimsfile.Selector,
) {
	for _, a := range attestationsIn(t) {
		if indexOf(statedIn(t), a) >= 0 || indexOf(w.claims.AttestationsOf(e), a) >= 0 {
			continue
		}
		if claims.DescribesArtifact(a.Type) {
			a.For = t.AttestedFor(a.Digest)
		}
		a.Only = only
		section.Attestations = append(section.Attestations, a)
	}
}

// recordContributions keeps other parties' trust manifests in the claims file, since a build
// that writes the manifest has none. An entry that the publisher has signed lists all that there are.
func (w *workspace) recordContributions(m *catalog.Manifest, signers []string) {
	for identifier, namesakes := range w.ownEntries(m) {
		old := w.claims.Of(identifier).Contributions
		list := slices.Clone(old)
		for _, e := range namesakes {
			list = w.contributionsWith(list, e, claimsfile.SelectorOf(e, namesakes), signers)
		}
		isSame := len(list) == len(old) && !slices.ContainsFunc(list, func(c claimsfile.Contribution) bool {
			return !slices.Contains(old, c)
		})
		if !isSame {
			section := w.claims.Section(identifier)
			section.Contributions, section.Edited = list, editTime()
		}
	}
}

func (w *workspace) contributionsWith(
	list []claimsfile.Contribution, e *catalog.Entry, only claimsfile.Selector, signers []string,
) []claimsfile.Contribution {
	var parties []string
	var found []claimsfile.Contribution
	wasSigned := false
	for _, t := range claims.OfEntry(e) {
		if w.isOwn(t, signers) {
			wasSigned = wasSigned || t.Subject != ""
		} else if canonical, err := t.JSON.Canonical(); err == nil && t.Format == catalog.AICatalog {
			parties = append(parties, t.Party)
			found = append(found, claimsfile.Contribution{TrustManifest: string(canonical), Only: only})
		}
	}
	list = slices.DeleteFunc(list, func(c claimsfile.Contribution) bool {
		return c.Only.Picks(e) && (wasSigned || slices.Contains(parties, c.Read().Party))
	})
	return append(list, found...)
}

// Record runs an edit of the site's manifest or DID document under the project's
// lock, and has the claims file follow it: its keys, and other parties' trust manifests.
func (p *Project) Record(ctx context.Context, network Network, edit func() error) ([]sign.Note, error) {
	result, err := p.edit(ctx, network, func(w *workspace) error {
		keysBefore, _ := w.siteKeys() // the edit says what is wrong with a file that it needs
		before, _ := w.readSource()
		if err := edit(); err != nil {
			return err
		}
		keys, _ := w.siteKeys()
		w.followKeys(keysBefore, keys)

		after, _ := w.readSource()
		if after.manifest != nil && !bytes.Equal(before.data, after.data) {
			w.dropContributions(before.manifest, after.manifest)
			w.recordContributions(after.manifest, w.signersOf(before.manifest, after.manifest, w.history.last))
		}
		return nil
	})
	return result.Notes, err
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
		section := w.claims.Section(identifier)
		count := len(section.Contributions)
		section.Contributions = slices.DeleteFunc(section.Contributions, func(c claimsfile.Contribution) bool {
			return slices.Contains(gone, c.Read().Party)
		})
		if len(section.Contributions) < count {
			section.Edited = editTime()
		}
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
