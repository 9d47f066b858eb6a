// Package discover finds the manifest of a domain.
//
// Discovery takes the first route that yields a manifest, and never judges
// it: if a manifest that fails verification led on to the next route, whoever
// could break one file could choose another. For the same reason a document
// that is meant as a manifest but cannot be read ends the search.
//
// Such a document starts with "{" and is not I-JSON, has "entries" that is no array, or
// is over a limit. HTML, JSON without "entries", an error status and a failed connection
// are passed over. A Link header counts whatever the front page's status, and <base> is honoured.
//
// In DNS, _entries is asked first, then _index and _catalog. An SVCB record stands for the
// well-known path at its target and port. Records are tried by priority, one in AliasMode is
// followed, and a target of "." yields nothing. Of the records at _search, only the best is used.
package discover

import (
	"context"
	"net/http"
	"strings"
	"unicode"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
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

// IsWellKnown reports whether a URL ends in one of the well-known paths.
func IsWellKnown(url string) bool {
	return strings.HasSuffix(url, ARDPath) || strings.HasSuffix(url, AICatalogPath)
}

// Options turn on the routes that are off by default.
type Options struct {
	// DNS also tries DNS records. These queries do not go through the HTTP
	// client, so a caller that is offline must leave it false.
	DNS bool
	// DNSServer is HOST or HOST:PORT. If empty, the system's servers are asked.
	DNSServer string
	// AllRoutes has [All] go on past the first manifest.
	AllRoutes bool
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
	// AfterOutage says that an earlier route's address could not answer, and may hold another manifest.
	AfterOutage bool

	release func()
}

// Release says that the caller is done with the manifest, which until then, or
// until its run ends, counts against [limit.HeldManifests].
func (f *Found) Release() {
	if f != nil && f.release != nil {
		f.release()
	}
}

// Domain returns the manifest of the first route that yields one. The error is
// [problem.Unavailable] if none does, and [problem.BadInput] if a manifest
// cannot be read.
func Domain(ctx context.Context, client *http.Client, domain string, opts Options) (*Found, error) {
	opts.AllRoutes = false
	found, _, err := All(ctx, client, domain, opts)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// All is [Domain] for a caller that may have set AllRoutes. It then returns the
// manifests of every route, in the order of the routes and each once. A warning
// names each place that may hold a further manifest but could not be read.
func All(
	ctx context.Context, client *http.Client, domain string, opts Options,
) (found []*Found, warnings []string, err error) {
	domain, err = checkDomain(domain)
	if err != nil {
		return nil, nil, err
	}
	s := newSearch(ctx, client, domain, opts)
	for _, route := range s.routes() {
		route()
		if s.err == nil && ctx.Err() != nil {
			s.err = problem.Unavailable.Errorf("%s: %w", domain, context.Cause(ctx))
		}
		if s.isOver() {
			break
		}
	}
	switch {
	case s.err != nil:
		for _, f := range s.found {
			f.Release()
		}
		return nil, nil, s.err
	case len(s.found) == 0:
		return nil, nil, s.whyNotFound()
	case !opts.AllRoutes:
		return s.found, nil, nil
	}
	return s.found, s.warnings, nil
}

// routes returns the steps of a search, in order.
func (s *search) routes() []func() {
	routes := []func(){
		func() { s.try(WellKnown, s.origin+ARDPath) },
		func() { s.try(LinkHeader, s.home().headerLinks(relARD)...) },
		func() { s.try(HTMLLink, s.home().htmlLinks(relARD)...) },
		func() { s.try(WellKnownAICatalog, s.origin+AICatalogPath) },
		func() { s.try(LinkHeaderAICatalog, s.home().headerLinks(relAICatalog)...) },
		func() { s.try(HTMLLinkAICatalog, s.home().htmlLinks(relAICatalog)...) },
		func() { s.try(Agentmap, s.agentmaps()...) },
		s.inPage,
	}
	if !s.DNS {
		return routes
	}
	return append(routes,
		func() { s.try(DNS, s.inDNS("_entries", (*resolver).entryPoints)...) },
		func() { s.try(DNS, s.inDNS("_index", (*resolver).entryPoints)...) },
		func() { s.try(DNS, s.inDNS("_catalog", (*resolver).catalogs)...) },
	)
}

// checkDomain returns a domain in lower case. An international name is refused
// and not converted: one that looks like another's must be typed as what it is.
func checkDomain(name string) (string, error) {
	domain := origin.Host(name)
	if !identity.IsDomain(domain) || strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		return "", problem.BadInput.Errorf("%q is not a domain", text.Shorten(origin.HideQueries(name), 300)).
			WithHint("give a name such as acme.example, in ASCII and with no port or path, or the manifest's https URL")
	}
	return domain, nil
}

// URL returns the manifest at one address. The error is [problem.Unavailable]
// if it cannot be fetched, and [problem.BadInput] if it is no manifest.
func URL(ctx context.Context, client *http.Client, url string) (*Found, error) {
	found, _, err := load(ctx, client, Direct, url)
	return found, err
}
