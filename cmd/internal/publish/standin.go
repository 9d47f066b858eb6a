package publish

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"net/url"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/sign/keys"
	"github.com/ardsign/ardsign/verify"
)

// A standIn signs in a check, where there is no key. It lasts for one run, and only
// that run's view of the site trusts it. So a check takes every step that a release does.
type standIn struct {
	key crypto.Signer
	// did is the DID document to sign under.
	did []byte
	// chain and root are set for a project that signs as a workload.
	chain []*x509.Certificate
	root  *x509.Certificate
}

func (r *releaser) newStandIn() (s standIn, err error) {
	s.key, _, err = keys.Generate(nil)
	if err != nil {
		return s, err
	}
	if workload := r.history.lastWorkload(); workload != "" {
		s.did = r.did
		return s, s.certify(workload, r.Sign.Now())
	}
	if r.history.did != nil && len(keysIn(r.did)) == 0 {
		return s, problem.Refused.Errorf("%s lists no key", r.ClaimsPath()).WithHint("make one with ardsign rotate")
	}
	s.did, err = withKey(r.did, r.DID(), s.key.Public())
	return s, err
}

// certify gives the stand-in an SVID, under a root of its own.
func (s *standIn) certify(id string, now time.Time) error {
	uri, err := url.Parse(id)
	if err != nil {
		return err
	}
	issue := func(template x509.Certificate, name string, parent *x509.Certificate) (*x509.Certificate, error) {
		template.Subject.CommonName, template.BasicConstraintsValid = name, true
		template.NotBefore, template.NotAfter = now.Add(-time.Hour), now.Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, &template, cmp.Or(parent, &template), s.key.Public(), s.key)
		if err != nil {
			return nil, err
		}
		return x509.ParseCertificate(der)
	}
	s.root, err = issue(x509.Certificate{IsCA: true, KeyUsage: x509.KeyUsageCertSign}, "root", nil)
	if err != nil {
		return err
	}
	leaf, err := issue(x509.Certificate{URIs: []*url.URL{uri}, KeyUsage: x509.KeyUsageDigitalSignature}, "leaf", s.root)
	s.chain = []*x509.Certificate{leaf}
	return err
}

// trust has a verifier accept the stand-in's SVID, if it has one.
func (s standIn) trust(o *verify.Options) {
	if s.root == nil {
		return
	}
	o.SPIFFEIDs = append(slices.Clone(o.SPIFFEIDs), s.chain[0].URIs[0].String())
	o.SPIFFEBundles = func(context.Context, string) ([]*x509.Certificate, error) {
		return []*x509.Certificate{s.root}, nil
	}
}

// isDue reports whether a release would sign the last one anew. A stand-in always does, and so cannot show it.
func (r *releaser) isDue(last *catalog.Manifest) bool {
	snapshot := claims.Snapshot(last)
	halfLife := snapshot.ExpiresAt.Sub(snapshot.IssuedAt) / 2
	return r.Sign.Force || r.firstExpiry(last).Sub(r.Sign.Now()) <= halfLife
}
