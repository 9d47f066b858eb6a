package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/tree"
)

// A pairing is a document that describes one artifact, as an identifier's entry has it.
type pairing struct{ identifier, document string }

// pairingsIn returns the artifacts that m attests each such document for, and the type of each document.
func (p *Project) pairingsIn(m *catalog.Manifest) (artifacts map[pairing][]string, types map[pairing]string) {
	artifacts, types = map[pairing][]string{}, map[pairing]string{}
	signers := p.signersOf(m)
	for _, e := range tree.Inline(m).AllEntries() {
		for _, t := range p.ownOf(e, signers) {
			for _, a := range attestationsIn(t) {
				if a.Digest != "" && claims.DescribesArtifact(a.Type) && a.Type != claims.ToolListType {
					key := pairing{e.Identifier(), a.Digest}
					artifacts[key] = append(artifacts[key], claims.ArtifactName(e.Digest(), e.Version()))
					types[key] = a.Type
				}
			}
		}
	}
	return artifacts, types
}

// checkOutdated refuses an SBOM or provenance that the log has only for other artifacts,
// unless it was attested again. Signing sees the last release alone, and an entry may have been withdrawn from that.
func (r *releaser) checkOutdated(ctx context.Context, m *catalog.Manifest) error {
	open, types := r.pairingsIn(m)
	for key := range open {
		isConfirmed := func(a claimsfile.Attestation) bool { return a.Digest == key.document && a.For != "" }
		if slices.ContainsFunc(r.claims.Of(key.identifier).Attestations, isConfirmed) {
			delete(open, key) // signing has held it to the artifact that the claim names
		}
	}
	earlier := map[pairing]string{}
	_, err := r.history.find(ctx, func(released *catalog.Manifest) bool {
		pairings, _ := r.pairingsIn(released)
		for key, artifacts := range pairings {
			if slices.ContainsFunc(open[key], func(artifact string) bool { return slices.Contains(artifacts, artifact) }) {
				delete(open, key)
			}
			earlier[key] = artifacts[0]
		}
		return len(open) == 0
	})
	for key := range open {
		if earlier[key] != "" {
			err = errors.Join(err, fmt.Errorf("%s: %w", key.identifier, claims.Outdated(types[key], earlier[key])))
		}
	}
	return err
}
