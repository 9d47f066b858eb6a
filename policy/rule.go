package policy

import (
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// A rule is one item of `rules` or of `deny`.
type rule struct {
	name, description string
	match             []condition
	// warns is `mode: warn`: the rule reports what it would deny, and decides nothing.
	warns bool
	// endpoints holds the hosts that a rule requires, or that trip a deny.
	endpoints []hostPattern
	// doubt is about the first host or tool that the rule denies, and that is likely to match nothing.
	doubt error

	// The rest is not for a deny.
	attestations []attestationNeed
	signers      []string
	release      bool // accepts verify.CoversRelease
	snapshot     bool
	logged       bool
	signedWithin time.Duration
	toolsPinned  bool
	provenance   *buildNeed
	cel          *expression
	tools        *toolList
	unpinsTools  bool // `tools: {pin: false}`
}

// An attestationNeed is one item of a rule's `attestations`.
type attestationNeed struct {
	typ          string
	issuers      []string
	digests      []catalog.Digest // if set, the only ones that count; they were read, and are not fetched
	signedWithin time.Duration
}

// accepts reports whether one of the publisher's identities counts under r.
func (r *rule) accepts(signer string) bool {
	return len(r.signers) == 0 || identity.Match(r.signers, signer)
}

// requiresToolList reports whether r is met only by a server whose tools are pinned.
func (r *rule) requiresToolList() bool {
	return r.toolsPinned || slices.ContainsFunc(r.attestations, func(need attestationNeed) bool {
		return need.typ == claims.ToolListType
	})
}

func (r *rule) namesIssuer(issuer string) bool {
	return slices.ContainsFunc(r.attestations, func(need attestationNeed) bool {
		return identity.Match(need.issuers, issuer)
	})
}
