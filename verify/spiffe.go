package verify

import (
	"context"
	"crypto/x509"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// listed reports whether an authenticated signer speaks for its domain.
func (c *check) listed(signer string) bool {
	return identity.ProfileOf(signer).SpeaksForDomain(signer, c.SPIFFEIDs)
}

func unlisted(signer string) error {
	return problem.Refused.Errorf("the workload %s is not listed as speaking for %s", signer, identity.Domain(signer)).
		WithHint("if it is the release pipeline, name it with %s", option.SPIFFEIDs)
}

// spiffeProfile takes a key from an X.509-SVID, under roots that the caller trusts.
type spiffeProfile struct{}

func (spiffeProfile) lookUp(ctx context.Context, c *check, p *party) {
	if c.SPIFFEBundles != nil {
		p.roots, p.err = c.SPIFFEBundles(ctx, identity.Domain(p.signer))
	}
}

func (spiffeProfile) authorize(c *check, k credentialKey, h *jws.Header) credential {
	id, err := spiffeid.FromString(k.signer)
	switch {
	case err != nil || id.Path() == "" || identity.Domain(k.signer) == "":
		return refuse(SignatureMalformed, "the signer %q is not the SPIFFE ID of a workload", k.signer)
	case h.Chain == nil:
		return refuse(SignatureMalformed, `the JWS header has no "x5c", which holds the signer's SVID`)
	case h.Alg == jws.EdDSA:
		return refuse(SignatureMalformed, "the JWS header's alg is %s, which the SPIFFE profile does not allow", h.Alg)
	}

	leaf := h.Chain[0]
	holder, err := x509svid.IDFromCert(leaf)
	if err != nil || holder != id {
		return refuse(KeyNotAuthorized, "the SVID is not that of %s", k.signer)
	}
	// go-spiffe does not check this.
	if leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0 {
		return refuse(KeyNotAuthorized, "the SVID lacks the key usage digitalSignature")
	}

	p, domain := c.parties[k.signer], id.TrustDomain()
	switch {
	case p.err != nil:
		return credential{Verdict: BundleMissing.from(p.err)}
	case p.roots == nil:
		return refuse(BundleMissing,
			"there is no bundle for the trust domain %s; name one with %s %[1]s=FILE",
			domain, option.SPIFFEBundles)
	case len(p.roots) == 0:
		// That is how a trust domain revokes all its keys: an answer, and no outage.
		return refuse(KeyNotAuthorized, "the bundle of %s is empty, so it trusts nobody", domain)
	}
	cred := c.judgeChain(svid{h.Chain, x509bundle.FromX509Authorities(domain, p.roots)}, k.logged)
	cred.key = leaf.PublicKey
	return cred
}

type svid struct {
	chain  []*x509.Certificate
	bundle *x509bundle.Bundle
}

// verifyAt returns until when the chain, valid at t, stays so.
func (s svid) verifyAt(t time.Time) (time.Time, error) {
	_, chains, err := x509svid.Verify(s.chain, s.bundle, x509svid.WithTime(t))
	if err != nil {
		return time.Time{}, err
	}
	until := s.chain[0].NotAfter
	for _, cert := range chains[0] {
		if cert.NotAfter.Before(until) {
			until = cert.NotAfter
		}
	}
	return until, nil
}

func (s svid) holdsAt(t time.Time) bool {
	_, err := s.verifyAt(t)
	return err == nil
}

// judgeChain accepts a chain that holds now, or held when a log took the
// manifest in. It never uses issuedAt, which a thief can set freely.
func (c *check) judgeChain(s svid, logged bool) credential {
	loggedAt, witnessedAt := c.source.LoggedAt, c.source.WitnessedAt
	heldWhenLogged := logged && !loggedAt.After(c.now.Add(skew)) && s.holdsAt(loggedAt)
	// A log could date a leaf back. Its witnesses' clocks bound that.
	if heldWhenLogged && (witnessedAt.IsZero() || s.holdsAt(witnessedAt)) {
		return credential{Verdict: verified}
	}
	until, err := s.verifyAt(c.now)
	if err == nil {
		return credential{Verdict: verified, until: until}
	}

	// The chain is refused. What follows only picks the reason.
	start, until, err := s.lifetime()
	if err != nil {
		return refuse(KeyNotAuthorized, "the SVID does not verify against the bundle of %s: %v", s.bundle.TrustDomain(), err)
	}
	expired := "the SVID expired at " + text.Time(until)
	switch {
	case c.now.Before(until):
		return refuse(NotYetValid, "the SVID is not valid before %s", text.Time(start))
	case heldWhenLogged:
		return refuse(SVIDExpired, "%s, and the log's witnesses confirm it only at %s", expired, text.Time(witnessedAt))
	case logged:
		return refuse(SVIDExpired, "%s, and did not hold when the manifest was logged at %s", expired, text.Time(loggedAt))
	case !loggedAt.IsZero():
		return refuse(SVIDExpired, "%s, and it is logged under %s, not the publisher", expired, c.source.LoggedUnder)
	}
	return refuse(SVIDExpired, "%s; a log proof (%s) can show that the manifest was signed in time", expired, option.Log)
}

// lifetime returns the span in which the chain holds, or why it never does.
func (s svid) lifetime() (start, until time.Time, err error) {
	for _, cert := range s.chain {
		if cert.NotBefore.After(start) {
			start = cert.NotBefore
		}
	}
	until, err = s.verifyAt(start)
	if err != nil {
		// The root may be younger than the chain.
		until, err = s.verifyAt(s.chain[0].NotAfter)
	}
	return start, until, err
}
