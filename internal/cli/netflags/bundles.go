package netflags

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"
	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A service asks a bundle endpoint again after these times.
const (
	bundleTTL  = time.Minute
	failureTTL = 5 * time.Second
)

// bundles holds the SPIFFE bundles that the user named, by trust domain.
type bundles map[string][]*bundle

// A bundle is a file's roots, or an endpoint that is asked when first needed.
type bundle struct {
	domain spiffeid.TrustDomain
	client *http.Client
	url    string

	mu      sync.Mutex
	roots   []*x509.Certificate
	err     error
	expires time.Time
}

func readBundles(client *http.Client, flags []string) (bundles, error) {
	all := bundles{}
	for _, s := range flags {
		name, place, _ := strings.Cut(s, "=")
		domain, err := spiffeid.TrustDomainFromString(name)
		if err != nil || place == "" {
			return nil, problem.BadInput.Errorf("--spiffe-bundle %s: not DOMAIN=FILE or DOMAIN=URL", s).
				WithHint("write --spiffe-bundle acme.example=bundle.pem")
		}
		b := &bundle{domain: domain, client: client}
		switch {
		case strings.HasPrefix(place, "https://"):
			b.url = place
		case strings.Contains(place, "://"):
			return nil, problem.BadInput.Errorf("--spiffe-bundle %s: a bundle endpoint must be https", s)
		default:
			data, err := limit.Bundle.ReadFile(place)
			if err != nil {
				return nil, fmt.Errorf("--spiffe-bundle: %w", err)
			}
			if b.roots, err = parseBundle(domain, place, data); err != nil {
				return nil, err
			}
		}
		all[domain.Name()] = append(all[domain.Name()], b)
	}
	return all, nil
}

func parseBundle(domain spiffeid.TrustDomain, name string, data []byte) ([]*x509.Certificate, error) {
	data, err := text.Lines(data)
	if err != nil {
		return nil, err
	}
	var parsed interface{ X509Authorities() []*x509.Certificate }
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		parsed, err = spiffebundle.Parse(domain, data)
	} else {
		parsed, err = x509bundle.Parse(domain, data)
	}
	if err != nil {
		return nil, problem.BadInput.Errorf("%s: %w", name, err).WithHint("a bundle is PEM certificates, or a SPIFFE bundle in JSON")
	}
	if len(parsed.X509Authorities()) == 0 {
		return nil, problem.BadInput.Errorf("%s: the bundle has no X.509 root", name)
	}
	return parsed.X509Authorities(), nil
}

// roots joins a domain's bundles. One that cannot be had matters only if there
// is no other: fewer roots can verify nothing that more would not.
func (all bundles) roots(ctx context.Context, domain string) (roots []*x509.Certificate, err error) {
	for _, b := range all[domain] {
		some, failure := b.get(ctx)
		if roots = append(roots, some...); failure != nil {
			err = failure
		}
	}
	if len(roots) > 0 {
		return roots, nil
	}
	return nil, err
}

func (b *bundle) get(ctx context.Context) ([]*x509.Certificate, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.url == "" || time.Now().Before(b.expires) {
		return b.roots, b.err
	}
	var data []byte
	b.roots, b.expires = nil, time.Now().Add(bundleTTL)
	if data, _, b.err = fetch.Get(ctx, b.client, fetch.Request{URL: b.url, Limit: limit.Bundle}); b.err == nil {
		b.roots, b.err = parseBundle(b.domain, b.url, data)
	}
	if b.err != nil {
		b.expires = time.Now().Add(failureTTL)
	}
	return b.roots, b.err
}
