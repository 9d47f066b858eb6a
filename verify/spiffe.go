package verify

import (
	"crypto/x509"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// listed reports whether an authenticated signer speaks for its domain. Every
// workload of a trust domain has an SVID, so having one is not enough.
func (c *check) listed(signer string) bool {
	return !identity.IsSPIFFE(signer) || identity.Match(c.SPIFFEIDs, signer)
}

func unlisted(signer string) error {
	return problem.Refused.Errorf("the workload %s is not listed as speaking for %s", signer, identity.Domain(signer)).
		WithHint("if it is the release pipeline, name it with --spiffe-id")
}

func (c *check) authorizeSVID(signer string, h *jws.Header) credential {
	id, err := spiffeid.FromString(signer)
	switch {
	case err != nil || id.Path() == "" || identity.Domain(signer) == "":
		return credential{Verdict: SignatureMalformed.because("the signer %q is not the SPIFFE ID of a workload", signer)}
	case h.Chain == nil:
		return credential{Verdict: SignatureMalformed.because(`the JWS header has no "x5c", which holds the signer's SVID`)}
	case h.Alg == jws.EdDSA:
		return credential{Verdict: SignatureMalformed.because("the JWS header's alg is %s, which the SPIFFE profile does not allow", h.Alg)}
	}
	leaf := h.Chain[0]
	if holder, err := x509svid.IDFromCert(leaf); err != nil || holder != id {
		return credential{Verdict: KeyNotAuthorized.because("the SVID is not that of %s", signer)}
	}
	if leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0 {
		return credential{Verdict: KeyNotAuthorized.because("the SVID lacks the key usage digitalSignature")}
	}
	p := c.parties[signer]
	if p.err != nil {
		return credential{Verdict: BundleMissing.from(p.err)}
	}
	if len(p.roots) == 0 {
		return credential{Verdict: BundleMissing.because("there is no bundle for the trust domain %s; name one with --spiffe-bundle %[1]s=FILE", id.TrustDomain())}
	}
	cred := c.judgeChain(svid{h.Chain, x509bundle.FromX509Authorities(id.TrustDomain(), p.roots)})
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
func (c *check) judgeChain(s svid) credential {
	logged, witnessed := c.source.LoggedAt, c.source.WitnessedAt
	inTime := !logged.IsZero() && !logged.After(c.now.Add(skew)) && s.holdsAt(logged)
	if inTime && (witnessed.IsZero() || s.holdsAt(witnessed)) {
		return credential{Verdict: verified}
	}
	until, err := s.verifyAt(c.now)
	if err == nil {
		return credential{Verdict: verified, until: until}
	}

	// The chain is refused. What follows only picks the reason.
	var start time.Time
	for _, cert := range s.chain {
		if cert.NotBefore.After(start) {
			start = cert.NotBefore
		}
	}
	until, errAtStart := s.verifyAt(start)
	if errAtStart != nil {
		until, errAtStart = s.verifyAt(s.chain[0].NotAfter)
	}
	switch {
	case errAtStart != nil:
		return credential{Verdict: KeyNotAuthorized.because("the SVID does not verify against the bundle of %s: %v", s.bundle.TrustDomain(), errAtStart)}
	case c.now.Before(until):
		return credential{Verdict: NotYetValid.because("the SVID is not valid before %s", text.Time(start))}
	case inTime:
		return credential{Verdict: SVIDExpired.because("the SVID expired at %s, and the log's witnesses confirm it only at %s", text.Time(until), text.Time(witnessed))}
	case !logged.IsZero():
		return credential{Verdict: SVIDExpired.because("the SVID expired at %s, and did not hold when the manifest was logged at %s", text.Time(until), text.Time(logged))}
	}
	return credential{Verdict: SVIDExpired.because("the SVID expired at %s; a log proof (--log-vkey) can show that the manifest was signed in time", text.Time(until))}
}
