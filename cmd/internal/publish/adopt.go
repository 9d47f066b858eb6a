package publish

import (
	"cmp"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/format/claims"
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
			for _, t := range w.ownOf(e, signers) {
				w.adoptAttestations(section, t, e, claimsfile.SelectorOf(e, namesakes))
			}
		}
	}
	w.recordContributions(m, signers)

	isLogged := w.history.has(m)
	for _, record := range claims.Withdrawals(m) {
		w.adoptWithdrawal(record, !isLogged)
	}
}

func (w *workspace) adoptWithdrawal(record claims.Withdrawal, mayBeUnlogged bool) {
	publisher, _ := catalog.Publisher(record.Identifier)
	if publisher != w.Domain || w.claims.Of(record.Identifier).Withdrawal(record.Version) != nil {
		return
	}
	section := w.claims.Section(record.Identifier)
	section.Withdrawn = append(section.Withdrawn, claimsfile.Withdrawal{
		Version:  record.Version,
		Reason:   cmp.Or(record.Reason, "withdrawn"),
		Time:     record.Time,
		Unlogged: mayBeUnlogged,
	})
}

func (w *workspace) adoptAttestations(
	section *claimsfile.Section, t claims.TrustManifest, e *catalog.Entry, only claimsfile.Selector,
) {
	stated := statedIn(t)
	for _, a := range attestationsIn(t) {
		if indexOf(stated, a) >= 0 || indexOf(w.claims.AttestationsOf(e), a) >= 0 {
			continue
		}
		section.Attestations = append(section.Attestations, claimOf(a, t, only))
	}
}

// claimOf returns the claim of an attestation that a trust manifest has.
func claimOf(a claimsfile.Attestation, t claims.TrustManifest, only claimsfile.Selector) claimsfile.Attestation {
	if claims.DescribesArtifact(a.Type) {
		a.For = t.AttestedFor(a.Digest)
	}
	a.Only = only
	return a
}
