package discover

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// Accept is the Accept header of a request for a manifest.
const Accept = "application/ai-catalog+json, application/json, */*;q=0.1"

// A search is the state of one call of Domain.
type search struct {
	ctx     context.Context
	client  *http.Client
	origin  string
	home    func() *page
	tried   map[string]bool // by URL
	stalled map[string]bool // by origin
	misses  misses
}

func newSearch(ctx context.Context, client *http.Client, domain string) *search {
	s := &search{ctx: ctx, client: client, origin: "https://" + domain, tried: map[string]bool{}, stalled: map[string]bool{}}
	s.home = sync.OnceValue(s.fetchHome)
	return s
}

// try returns the first manifest among urls, or nothing if all are passed over.
func (s *search) try(route Route, urls ...string) (*Found, error) {
	for i, u := range urls {
		if i == limit.Candidates.Max {
			s.misses.add(string(route), limit.Candidates.Exceeded())
			break
		}
		if s.tried[u] || s.stalled[originOf(u)] {
			continue
		}
		s.tried[u] = true
		found, miss, err := load(s.ctx, s.client, route, u)
		if miss == nil {
			return found, err
		}
		s.pass(u, miss)
	}
	return nil, nil
}

// pass records why u gave nothing. An origin that has stalled once is not
// asked again, so that it costs one timeout and not one for each route.
func (s *search) pass(u string, cause error) {
	if fetch.IsStall(cause) {
		s.stalled[originOf(u)] = true
	}
	s.misses.add(u, cause)
}

// get returns the start of a page of the domain whatever its status, or a nil response.
func (s *search) get(path, accept string) ([]byte, *fetch.Response) {
	if s.stalled[s.origin] {
		return nil, nil
	}
	u := s.origin + path
	body, resp, err := fetch.Get(s.ctx, s.client, fetch.Request{
		URL: u, Header: http.Header{"Accept": {accept}}, Limit: limit.Page, Truncate: true, AnyStatus: true,
	})
	if err != nil {
		s.pass(u, bare(err))
		return nil, nil
	}
	if resp.Status != http.StatusOK {
		s.pass(u, &fetch.StatusError{Status: resp.Status})
		return nil, resp
	}
	return body, resp
}

// load fetches and parses a manifest. Beside an error, miss is the bare cause
// if there is no manifest at u, and nil if there is one that cannot be read.
func load(ctx context.Context, client *http.Client, route Route, u string) (found *Found, miss, err error) {
	body, resp, err := fetch.Get(ctx, client, fetch.Request{URL: u, Header: http.Header{"Accept": {Accept}}, Limit: limit.Manifest})
	if limit.Manifest.Met(err) {
		return nil, nil, problem.BadInput.Errorf("%w", err)
	}
	if err != nil {
		return nil, bare(err), err
	}
	m, err := catalog.Parse(body)
	if err != nil {
		return nil, notAManifest(body), problem.BadInput.Errorf("%s: %w", text.Shorten(u, 300), err)
	}
	return &Found{URL: u, FinalURL: resp.URL, Route: route, Manifest: m, Header: resp.Header, Local: resp.Local}, nil, nil
}

// notAManifest says what body is, unless it is meant as a manifest.
func notAManifest(body []byte) error {
	start := firstByte(body)
	if start == '<' {
		return errHTML
	}
	if start != '{' {
		return errors.New("not a JSON object")
	}
	if doc, err := jsondoc.Parse(body); err == nil && doc.Root.Get("entries") == "" {
		return errNoEntries
	}
	return nil
}

// firstByte returns the first character of body that is not white space, or 0.
func firstByte(body []byte) byte {
	body, _ = text.Decode(body)
	if body = bytes.TrimSpace(body); len(body) > 0 {
		return body[0]
	}
	return 0
}

func originOf(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return fetch.Origin(u)
}

// resolve makes ref absolute and drops its fragment. What is no URL is
// returned as it is, for the request to refuse by name.
func resolve(base, ref string) string {
	b, err := url.Parse(base)
	if err != nil {
		return ref
	}
	u, err := b.Parse(ref)
	if err != nil {
		return ref
	}
	u.Fragment = ""
	return u.String()
}
