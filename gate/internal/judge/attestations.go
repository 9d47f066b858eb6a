package judge

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// noTools is the tool list that approves nothing.
const noTools = `{"tools":[]}`

// counts reports whether an attestation's issuer is one to listen to. Anyone
// can add itself as a contributor, so a stranger counts only if the policy names it.
func (j *Judge) counts(a verify.Attestation) bool {
	return a.Role == verify.Publisher || j.Policy.NamesIssuer(a.Issuer)
}

func (t *task) uncheckedThatCount() []int {
	var unchecked []int
	for i, a := range t.Verified.Attestations() {
		if a.Status == verify.AttestationUnchecked && t.gathering.counts(a) {
			unchecked = append(unchecked, i)
		}
	}
	return unchecked
}

// ownAttestations yields the content of each attestation of a type that the
// publisher signed, or why it cannot be used.
func (t *task) ownAttestations(ctx context.Context, typ string, bound limit.Size) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for i, a := range t.Verified.Attestations() {
			if a.Type != typ || a.Role != verify.Publisher {
				continue
			}
			held := &holder{run: t.gathering.run, most: bound}
			err := t.gathering.verifier.ReadAttestation(ctx, t.Verified, i, held)
			if err != nil {
				held.drop()
			} else {
				t.attestedUntil = lapse.Earliest(t.attestedUntil, a.ExpiresAt)
			}
			if !yield(held.content(), err) {
				return
			}
		}
	}
}

// readToolLists reads the tool lists that the publisher of an MCP server signed.
func (t *task) readToolLists(ctx context.Context) {
	if t.readAs != mediatype.MCPCard {
		return
	}
	for list, err := range t.ownAttestations(ctx, claims.ToolListType, limit.ToolList) {
		if err != nil {
			// The publisher meant to pin its tools, so a list that is missing must not free them.
			list = []byte(noTools)
			t.warnings = append(t.warnings, "none of its tools is approved: "+err.Error())
		}
		if problem.KindOf(err) == problem.Unavailable {
			t.toolsErr = err
		}
		t.toolLists = append(t.toolLists, list)
	}
}

// readProvenance verifies the publisher's Sigstore bundles, for the policy.
func (t *task) readProvenance(ctx context.Context) {
	p := &policy.Provenance{}
	t.provenance = p
	if t.gathering.Provenance == nil {
		p.Err = fmt.Errorf("%s is not set, so no Sigstore bundle is verified", option.Provenance)
		return
	}
	if t.readAs.IsCard() && t.Verified.Verdict().Status == verify.Verified {
		p.Packages = t.readCard().Packages
	}
	subjects := append([]catalog.Digest{t.Claimed().Digest()}, p.Packages...)
	subjects = slices.DeleteFunc(subjects, func(digest catalog.Digest) bool { return digest == "" })
	for bundle, err := range t.ownAttestations(ctx, claims.ProvenanceType, limit.SigstoreBundle) {
		var build policy.Build
		if err == nil {
			build, err = t.gathering.Provenance(ctx, bundle, subjects)
			t.gathering.run.Release(int64(len(bundle)))
		}
		switch {
		case err == nil:
			p.Builds = append(p.Builds, build)
		case p.Err == nil || problem.KindOf(err) == problem.Unavailable:
			// An outage comes first: the bundle that it hides might have met the rule.
			p.Err = err
		}
	}
}
