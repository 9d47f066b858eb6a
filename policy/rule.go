package policy

import (
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// A rule is one item of `rules` or of `deny`.
type rule struct {
	name  string
	match []condition
	// warns is `mode: warn`: the rule reports what it would deny, and decides nothing.
	warns bool
	// endpoints holds the hosts that a rule requires, or that trip a deny.
	endpoints []hostPattern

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
}

// An attestationNeed is one item of a rule's `attestations`.
type attestationNeed struct {
	typ          string
	issuers      []string
	digests      []catalog.Digest // reviewed, and so not fetched
	onlyDigests  []catalog.Digest // the same, and no other counts
	signedWithin time.Duration
}

// accepts reports whether one of the publisher's identities counts under r.
func (r *rule) accepts(signer string) bool {
	return len(r.signers) == 0 || identity.Match(r.signers, signer)
}

func (r *rule) namesIssuer(issuer string) bool {
	return slices.ContainsFunc(r.attestations, func(need attestationNeed) bool {
		return identity.Match(need.issuers, issuer)
	})
}
