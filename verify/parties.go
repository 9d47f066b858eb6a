package verify

import (
	"cmp"
	"context"
	"crypto/x509"
	"sync"
	"time"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// A party is what could be found out about a signer: a DID's document, or the
// roots of a SPIFFE ID's trust domain.
type party struct {
	signer   string
	profile  profile
	document *didweb.Document
	roots    []*x509.Certificate
	err      error
}

// A signerBudget keeps one manifest from sending us to any number of hosts.
type signerBudget struct {
	mu       sync.Mutex
	admitted map[string]bool
}

func (b *signerBudget) admit(did string, most int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.admitted[did] && len(b.admitted) >= most {
		exceeded := limit.Count{Name: limit.Signers.Name, Max: most}.Exceeded()
		return problem.Unavailable.Errorf("%s is not resolved: %w", did, exceeded).
			WithHint("for an index of many publishers, raise %s", option.MaxSigners)
	}
	if b.admitted == nil {
		b.admitted = map[string]bool{}
	}
	b.admitted[did] = true
	return nil
}

// listParties fills c.parties with the signers of a manifest. Publishers and their
// assessors come before contributors, so that strangers cannot use up the budget.
func (c *check) listParties(r *Result, root *claims.Signature) {
	c.parties = map[string]*party{}
	c.addParty(root, r.signers)
	for _, publishers := range []bool{true, false} {
		for _, entry := range r.entries {
			e := entry.claimed
			for _, t := range entry.claims {
				if c.parties[t.Party] != nil || misattributed(e, t) {
					continue
				}
				if identity.Aligned(t.Party, e.Publisher()) == publishers {
					c.addParty(t.Signature, r.signers)
				}
			}
		}
		if publishers {
			c.listStatements(r)
		}
	}
}

// addParty lists the signer of s, unless s fails whatever its keys are.
func (c *check) addParty(s *claims.Signature, budget *signerBudget) {
	if s == nil || s.Err != nil || c.parties[s.Signer] != nil {
		return
	}
	profile := identity.ProfileOf(s.Signer)
	if profiles[s.Profile] == nil || s.Profile != profile.Name() {
		return
	}
	p := &party{signer: s.Signer, profile: profiles[s.Profile]}
	// Roots come from the caller. Only a published key sends us to a host of the manifest's choosing.
	if !profile.Certified() {
		p.err = budget.admit(s.Signer, cmp.Or(c.MaxSigners, limit.Signers.Max))
	}
	c.parties[s.Signer] = p
	if p.err == nil {
		c.toLookUp = append(c.toLookUp, p)
	}
}

// lookUpParties asks about all signers at once.
func (c *check) lookUpParties(ctx context.Context) {
	if deadline, ok := ctx.Deadline(); ok {
		// A signer that never answers must leave time for the others' entries.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	// In the order of listing, so that a publisher does not wait behind strangers.
	parallel.Each(len(c.toLookUp), parallel.Network, func(i int) {
		p := c.toLookUp[i]
		p.profile.lookUp(ctx, c, p)
	})
}
