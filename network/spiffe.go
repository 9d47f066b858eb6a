package network

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"
	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A SPIFFEBundle says where the roots of a SPIFFE trust domain come from: Data,
// or else the bundle endpoint at URL.
type SPIFFEBundle struct {
	// Domain is the trust domain, such as acme.example.
	Domain string
	// Data is PEM certificates, or a SPIFFE bundle in JSON.
	Data []byte
	// URL is an https bundle endpoint. Its certificate is checked as any web
	// server's is (the profile https_web), unless EndpointID is set.
	URL string
	// EndpointID selects the profile https_spiffe: the server must show an SVID
	// with this SPIFFE ID. There is no fallback from one profile to the other.
	EndpointID string
	// Bootstrap is a bundle of the trust domain of EndpointID. It vouches for the
	// server and for no signer. A server of Domain itself needs one, and is from
	// then on held to the bundle that it last served. For a server of another
	// domain, the other bundles given for that domain will do.
	Bootstrap []byte
}

// SPIFFEBundles returns a value for the option SPIFFEBundles of package verify.
//
// The bundles of one domain are joined. A bundle with no root means "trust
// nobody", and gives an empty slice that is not nil. An endpoint is asked when it
// is first needed, and its answer is used for a minute.
func SPIFFEBundles(
	client *http.Client, bundles ...SPIFFEBundle,
) (func(ctx context.Context, domain string) ([]*x509.Certificate, error), error) {
	f := &federation{client: client, sources: map[string][]*source{}, now: time.Now}
	if err := f.add(bundles...); err != nil {
		return nil, err
	}
	return f.roots, nil
}

// A service asks a bundle endpoint again after these times.
const (
	bundleTTL  = time.Minute
	failureTTL = 5 * time.Second
)

// A federation holds the sources of each trust domain's roots.
type federation struct {
	client  *http.Client
	sources map[string][]*source
	now     func() time.Time
}

// A source is one bundle, or one endpoint.
type source struct {
	domain    spiffeid.TrustDomain
	url       string
	server    spiffeid.ID // zero under https_web
	bootstrap *spiffebundle.Bundle

	busy    chan struct{}        // a lock on the rest, which a caller can give up waiting for
	latest  *spiffebundle.Bundle // nil until the endpoint has answered
	err     error                // of the last request
	expires time.Time
}

func (f *federation) add(bundles ...SPIFFEBundle) error {
	for _, b := range bundles {
		s, err := newSource(b)
		if err != nil {
			return problem.BadInput.Errorf("the bundle of %s: %w", b.Domain, err)
		}
		f.sources[s.domain.Name()] = append(f.sources[s.domain.Name()], s)
	}
	for _, b := range bundles {
		if err := f.checkServers(spiffeid.RequireTrustDomainFromString(b.Domain), 0); err != nil {
			return problem.BadInput.Errorf("the bundle of %s: %w", b.Domain, err).
				WithHint("give its endpoint a bootstrap bundle")
		}
	}
	return nil
}

func newSource(b SPIFFEBundle) (*source, error) {
	domain, err := spiffeid.TrustDomainFromString(b.Domain)
	if err != nil {
		return nil, err
	}
	s := &source{domain: domain, url: b.URL, busy: make(chan struct{}, 1)}
	endpoint, err := url.Parse(b.URL)
	switch {
	case (b.URL == "") == (b.Data == nil):
		return nil, errors.New("it needs either data or an endpoint")
	case b.EndpointID != "" && b.URL == "", b.Bootstrap != nil && b.EndpointID == "":
		return nil, errors.New("a bootstrap bundle needs an endpoint's SPIFFE ID, and that needs a URL")
	case b.URL == "":
		s.latest, err = parseBundle(domain, b.Data)
		return s, err
	case err != nil || endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.User != nil:
		return nil, errors.New("a bundle endpoint must be https, with no user name")
	case b.EndpointID == "":
		return s, nil
	}
	s.server, err = spiffeid.FromString(b.EndpointID)
	if err != nil || s.server.Path() == "" {
		return nil, errors.New("the endpoint's ID is not the SPIFFE ID of a workload")
	}
	if b.Bootstrap != nil {
		s.bootstrap, err = parseBundle(s.server.TrustDomain(), b.Bootstrap)
	}
	return s, err
}

// checkServers makes sure that each endpoint of a domain can be authenticated
// without asking that same endpoint.
func (f *federation) checkServers(domain spiffeid.TrustDomain, depth int) error {
	if len(f.sources[domain.Name()]) == 0 || depth > len(f.sources) {
		return errors.New("nothing vouches for a server of " + domain.Name())
	}
	for _, s := range f.sources[domain.Name()] {
		if s.server.IsZero() || s.bootstrap != nil {
			continue
		}
		if err := f.checkServers(s.server.TrustDomain(), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func parseBundle(domain spiffeid.TrustDomain, data []byte) (*spiffebundle.Bundle, error) {
	const hint = "a bundle is PEM certificates, or a SPIFFE bundle in JSON"
	data, err := text.Lines(data)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		bundle, err := spiffebundle.Parse(domain, data)
		if err != nil {
			return nil, problem.BadInput.Errorf("%w", err).WithHint(hint)
		}
		return bundle, nil
	}
	roots, err := x509bundle.Parse(domain, data)
	if err != nil {
		return nil, problem.BadInput.Errorf("%w", err).WithHint(hint)
	}
	return spiffebundle.FromX509Bundle(roots), nil
}

// roots joins a domain's bundles. One that cannot be had matters only if the
// others have no root: fewer roots can verify nothing that more would not.
func (f *federation) roots(ctx context.Context, domain string) ([]*x509.Certificate, error) {
	if len(f.sources[domain]) == 0 {
		return nil, nil
	}
	roots := []*x509.Certificate{}
	var outage error
	for _, s := range f.sources[domain] {
		bundle, err := f.current(ctx, s)
		if err != nil {
			outage = err
			continue
		}
		roots = append(roots, bundle.X509Authorities()...)
	}
	if len(roots) == 0 && outage != nil {
		return nil, outage
	}
	return roots, nil
}

// current returns a source's bundle. After a failure it never returns an older
// one, which might hold a root that has since been removed.
func (f *federation) current(ctx context.Context, s *source) (*spiffebundle.Bundle, error) {
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-ctx.Done():
		return nil, problem.Unavailable.Errorf("%s: %w", s.url, context.Cause(ctx))
	}
	// A server that has removed all its own roots can never be authenticated again.
	emptied := s.servesItself() && s.latest != nil && len(s.latest.X509Authorities()) == 0
	if s.url == "" || emptied || f.now().Before(s.expires) {
		return s.latest, s.err
	}
	bundle, err := f.fetch(ctx, s)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, err // only this caller has given up
	case err != nil:
		s.err, s.expires = err, f.now().Add(failureTTL)
		return nil, err
	case !isOlder(bundle, s.latest):
		s.latest = bundle
	}
	s.err, s.expires = nil, f.now().Add(bundleTTL)
	return s.latest, nil
}

func (s *source) servesItself() bool { return s.server.MemberOf(s.domain) }

// isOlder compares sequence numbers, where both bundles have one.
func isOlder(bundle, than *spiffebundle.Bundle) bool {
	if than == nil {
		return false
	}
	number, numbered := bundle.SequenceNumber()
	latest, _ := than.SequenceNumber()
	return numbered && number < latest
}

func (f *federation) fetch(ctx context.Context, s *source) (*spiffebundle.Bundle, error) {
	client := f.client
	if !s.server.IsZero() {
		roots, err := f.serverRoots(ctx, s)
		if err != nil {
			return nil, err
		}
		// The target of a redirect is held to the same ID, as SPIFFE Federation demands.
		trusted := x509bundle.FromX509Authorities(s.server.TrustDomain(), roots)
		client, err = fetch.WithTLS(client, tlsconfig.TLSClientConfig(trusted, tlsconfig.AuthorizeID(s.server)))
		if err != nil {
			return nil, err
		}
		defer client.CloseIdleConnections()
	}
	data, _, err := fetch.Get(ctx, client, fetch.Request{URL: s.url, Limit: limit.Bundle, Fresh: true})
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, problem.Unavailable.Errorf("%s: the answer is blank, and no bundle", s.url)
	}
	bundle, err := parseBundle(s.domain, data)
	if err != nil {
		return nil, problem.Unavailable.Errorf("%s: %w", s.url, err)
	}
	return bundle, nil
}

// serverRoots returns the roots that vouch for the server of an https_spiffe endpoint.
func (f *federation) serverRoots(ctx context.Context, s *source) ([]*x509.Certificate, error) {
	switch {
	case s.servesItself() && s.latest != nil:
		return s.latest.X509Authorities(), nil
	case s.bootstrap != nil:
		return s.bootstrap.X509Authorities(), nil
	}
	return f.roots(ctx, s.server.TrustDomain().Name())
}
