// Package discover finds the manifest of a domain.
//
// Discovery takes the first route that yields a manifest, and never judges
// it: if a manifest that fails verification led on to the next route, whoever
// could break one file could choose another. For the same reason a document
// that is meant as a manifest but cannot be read ends the search.
package discover

import (
	"context"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// A Route is one way in which a manifest is found. Reports carry these names.
type Route string

// The routes of a domain in the order they are tried, then that of [URL].
const (
	WellKnown           Route = "well-known"
	LinkHeader          Route = "link-header"
	HTMLLink            Route = "html-link"
	WellKnownAICatalog  Route = "well-known-ai-catalog"
	LinkHeaderAICatalog Route = "link-header-ai-catalog"
	HTMLLinkAICatalog   Route = "html-link-ai-catalog"
	Agentmap            Route = "agentmap"
	JSONLD              Route = "json-ld"
	DNS                 Route = "dns"
	Direct              Route = "url"
)

// The well-known paths of ARD and of AI Catalog.
const (
	ARDPath       = "/.well-known/ard.json"
	AICatalogPath = "/.well-known/ai-catalog.json"
)

// Options turn on the routes that are off by default.
type Options struct {
	// DNS also tries SVCB records. These queries do not go through the HTTP
	// client, so a caller that is offline must leave it false.
	DNS bool
	// DNSServer is HOST or HOST:PORT. If empty, the system's servers are asked.
	DNSServer string
}

// Found is a manifest and where it came from.
type Found struct {
	URL      string // as asked for
	FinalURL string // after redirects
	Route    Route
	Manifest *catalog.Manifest
	Header   http.Header
	// Local says that a mapped file stood in for the server.
	Local bool
}

// Domain returns the manifest of the first route that yields one. The error is
// [problem.Unavailable] if none does, and [problem.BadInput] if a manifest
// cannot be read.
func Domain(ctx context.Context, client *http.Client, domain string, opts Options) (*Found, error) {
	domain = strings.ToLower(domain)
	if !identity.IsDomain(domain) {
		return nil, problem.BadInput.Errorf("%q is not a domain", text.Shorten(domain, 300)).
			WithHint("give a name such as acme.example, in ASCII and with no port or path, or the manifest's https URL")
	}
	s := newSearch(ctx, client, domain)
	routes := []func() (*Found, error){
		func() (*Found, error) { return s.try(WellKnown, s.origin+ARDPath) },
		func() (*Found, error) { return s.try(LinkHeader, s.home().headerLinks(relARD)...) },
		func() (*Found, error) { return s.try(HTMLLink, s.home().htmlLinks(relARD)...) },
		func() (*Found, error) { return s.try(WellKnownAICatalog, s.origin+AICatalogPath) },
		func() (*Found, error) { return s.try(LinkHeaderAICatalog, s.home().headerLinks(relAICatalog)...) },
		func() (*Found, error) { return s.try(HTMLLinkAICatalog, s.home().htmlLinks(relAICatalog)...) },
		func() (*Found, error) { return s.try(Agentmap, s.agentmaps()...) },
		s.inPage,
	}
	if opts.DNS {
		for _, prefix := range []string{"_entries._agents.", "_index._agents."} {
			routes = append(routes, func() (*Found, error) { return s.try(DNS, s.services(opts.DNSServer, prefix+domain)...) })
		}
	}
	for _, route := range routes {
		if found, err := route(); found != nil || err != nil {
			return found, err
		}
		if ctx.Err() != nil {
			return nil, problem.Unavailable.Errorf("%s: %w", domain, context.Cause(ctx))
		}
	}
	return nil, s.misses.explain(domain)
}

// URL returns the manifest at one address. The error is [problem.Unavailable]
// if it cannot be fetched, and [problem.BadInput] if it is no manifest.
func URL(ctx context.Context, client *http.Client, url string) (*Found, error) {
	found, _, err := load(ctx, client, Direct, url)
	return found, err
}
