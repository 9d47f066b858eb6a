package judge

import (
	"context"
	"errors"
	"iter"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// noTools is the tool list that approves nothing.
const noTools = `{"tools":[]}`

// ToolPins are the tool lists that a live server is held to.
type ToolPins struct {
	// Lists must each approve a tool. There are none if tools are not pinned.
	Lists [][]byte
	// Unavailable says that a signed list could not be fetched.
	Unavailable bool
}

// Counts reports whether an attestation's issuer is one to listen to. Anyone
// can add itself as a contributor, so a stranger counts only if the policy names it.
func (j *Judge) Counts(a verify.Attestation) bool {
	return a.Role == verify.Publisher || j.Policy.NamesIssuer(a.Issuer)
}

func (t *task) uncheckedThatCount() []int {
	var unchecked []int
	for i, a := range t.Input.Entry.Attestations() {
		if a.Status == verify.AttestationUnchecked && t.walk.Counts(a) {
			unchecked = append(unchecked, i)
		}
	}
	return unchecked
}

// ownAttestations yields the content of each attestation of a type that the
// publisher signed, or why it cannot be used.
func (t *task) ownAttestations(ctx context.Context, typ string, bound limit.Size) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for i, a := range t.Input.Entry.Attestations() {
			if a.Type != typ || a.Role != verify.Publisher {
				continue
			}
			held := &holder{ctx: ctx, most: bound}
			err := t.walk.verifier.ReadAttestation(ctx, t.Input.Entry, i, held)
			if err != nil {
				held.drop()
			} else if isEarlier(a.ExpiresAt, t.until) {
				t.until = a.ExpiresAt
			}
			if !yield(held.content, err) {
				return
			}
		}
	}
}

// readToolPins collects the tool lists of an allowed MCP server.
func (t *task) readToolPins(ctx context.Context) {
	if t.ReadAs != mediatype.MCPCard {
		return
	}
	if list := t.walk.Lock.Tools(t.Claimed()); list != nil {
		t.Tools.Lists = append(t.Tools.Lists, list)
	}
	for list, err := range t.ownAttestations(ctx, claims.ToolListType, limit.ToolList) {
		if err != nil {
			// The publisher meant to pin its tools, so a list that is missing must not free them.
			list = []byte(noTools)
			t.Tools.Unavailable = t.Tools.Unavailable || problem.KindOf(err) == problem.Unavailable
			t.Warnings = append(t.Warnings, "none of its tools is approved: "+err.Error())
		}
		t.Tools.Lists = append(t.Tools.Lists, list)
	}
	// A list that the policy took as reviewed is first compared here.
	if verdict := t.Input.Entry.Verdict(); verdict.Status == verify.Invalid {
		t.refuse(verdict, true)
	}
}

// readProvenance verifies the publisher's Sigstore bundles, for the policy.
func (t *task) readProvenance(ctx context.Context) {
	p := &policy.Provenance{}
	t.Input.Provenance = p
	if t.walk.Provenance == nil {
		p.Err = errors.New("option Provenance is not set, so no Sigstore bundle is verified")
		return
	}
	subjects := t.subjects()
	for bundle, err := range t.ownAttestations(ctx, claims.ProvenanceType, limit.SigstoreBundle) {
		var build policy.Build
		if err == nil {
			build, err = t.walk.Provenance(ctx, bundle, subjects)
			_, run := fetch.Begin(ctx)
			run.Release(int64(len(bundle)))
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

// subjects returns what a bundle may be about: the artifact, or a package that its card pins.
func (t *task) subjects() []catalog.Digest {
	var subjects []catalog.Digest
	if digest := t.Claimed().Digest(); digest != "" {
		subjects = append(subjects, digest)
	}
	if t.ReadAs.IsCard() && t.Input.Entry.Verdict().Status == verify.Verified {
		subjects = append(subjects, t.readCard().Packages...)
	}
	return subjects
}
