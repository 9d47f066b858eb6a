package evidence

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// Verifier returns a verifier that knows only e, whose clock stands at the
// leaf's time, and which makes no request. It accepts unpinned entries, since
// that is the choice of a consumer and no fault of the release.
//
// ids are the SPIFFE IDs that speak for their domains. If there are none, the
// signer of a release does: the log had it listed.
func Verifier(e tlog.Evidence, leaf tlog.Leaf, ids []string) (*verify.Verifier, error) {
	if len(ids) == 0 && leaf.Kind == tlog.Release && identity.ProfileOf(leaf.Signer).Certified() {
		ids = []string{leaf.Signer}
	}
	return VerifierAt(e, leaf.Time, ids)
}

// VerifierAt is [Verifier] for a manifest that has no leaf yet, so only ids
// speak for their domains.
func VerifierAt(e tlog.Evidence, at time.Time, ids []string) (*verify.Verifier, error) {
	client := &http.Client{Transport: noNetwork{}}
	resolver := &didweb.Resolver{HTTPClient: client}
	for did, data := range e.DIDDocuments {
		doc, err := didweb.ParseDocument(data)
		if err != nil {
			return nil, fmt.Errorf("the evidence for %s: %w", did, err)
		}
		if doc.ID() != did {
			return nil, fmt.Errorf("the evidence for %s is the document of %s", did, doc.ID())
		}
		resolver.Documents = append(resolver.Documents, doc)
	}
	roots := map[string][]*x509.Certificate{}
	for domain, list := range e.SPIFFERoots {
		for _, der := range list {
			root, err := x509.ParseCertificate(der)
			if err != nil {
				return nil, fmt.Errorf("the evidence for the trust domain %s: %w", domain, err)
			}
			roots[domain] = append(roots[domain], root)
		}
	}
	return verify.New(verify.Options{
		HTTPClient:    client,
		Resolver:      resolver,
		Now:           func() time.Time { return at },
		AllowUnpinned: true,
		SPIFFEIDs:     ids,
		SPIFFEBundles: func(_ context.Context, domain string) ([]*x509.Certificate, error) { return roots[domain], nil },
	})
}

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("the log holds no evidence of it")
}
