package verify

import (
	"cmp"
	"context"
	"crypto/x509"
	"sync"
	"time"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// A party is what could be found out about a signer: a DID's document, or the
// roots of a SPIFFE ID's trust domain.
type party struct {
	signer   string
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
		return problem.Unavailable.Errorf("%s is not resolved: %w", did, limit.Count{Name: limit.Signers.Name, Max: most}.Exceeded()).
			WithHint("for an index of many publishers, raise --max-signers")
	}
	if b.admitted == nil {
		b.admitted = map[string]bool{}
	}
	b.admitted[did] = true
	return nil
}

// lookUpParties fills c.parties. Publishers come before contributors, so that
// strangers cannot use up the budget.
func (c *check) lookUpParties(ctx context.Context, r *Result, root *claims.Signature, read [][]claims.TrustManifest) {
	c.parties = map[string]*party{}
	var wanted []*party
	add := func(s *claims.Signature) {
		if s == nil || s.Err != nil || s.Profile == "" || s.Profile != claims.Profile(s.Signer) || c.parties[s.Signer] != nil {
			return
		}
		p := &party{signer: s.Signer}
		if c.parties[s.Signer] = p; s.Profile == claims.ProfileDIDWeb {
			p.err = r.signers.admit(s.Signer, cmp.Or(c.MaxSigners, limit.Signers.Max))
		}
		if p.err == nil {
			wanted = append(wanted, p)
		}
	}
	add(root)
	for _, publishers := range []bool{true, false} {
		for i, manifests := range read {
			e := r.entries[i].claimed
			for _, t := range manifests {
				if c.parties[t.Party] == nil && identity.Aligned(t.Party, e.Publisher()) == publishers && !misattributed(e, t) {
					add(t.Signature)
				}
			}
		}
	}
	if deadline, ok := ctx.Deadline(); ok {
		// A signer that never answers must leave time for the others' entries.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	parallel.Each(len(wanted), parallel.Network, func(i int) {
		if p := wanted[i]; !identity.IsSPIFFE(p.signer) {
			p.document, p.err = c.Resolver.Resolve(ctx, p.signer)
		} else if c.SPIFFEBundles != nil {
			p.roots, p.err = c.SPIFFEBundles(ctx, identity.Domain(p.signer))
		}
	})
}
