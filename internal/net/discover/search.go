package discover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/stall"
	"github.com/ardsign/ardsign/internal/tree"
)

// Accept is the Accept header of a request for a manifest.
const Accept = "application/ai-catalog+json, application/json, */*;q=0.1"

// A search is the state of one call of [All].
type search struct {
	Options
	ctx    context.Context
	client *http.Client
	domain string
	origin string
	home   func() *page

	tried   map[string]bool // by URL
	stalled map[origin.Origin]bool

	found    []*Found
	misses   misses
	warnings []string
	// sawOutage says that some address may answer with a manifest the next time.
	sawOutage bool
	// silence is the first failure of an address, at a domain that exists, to give an answer.
	silence error
	err     error // ends the search
}

func newSearch(ctx context.Context, client *http.Client, domain string, opts Options) *search {
	s := &search{
		Options: opts, ctx: ctx, client: client, domain: domain, origin: "https://" + domain,
		tried: map[string]bool{}, stalled: map[origin.Origin]bool{},
	}
	s.home = sync.OnceValue(s.fetchHome)
	return s
}

func (s *search) isOver() bool { return s.err != nil || len(s.found) > 0 && !s.AllRoutes }

// try looks for a manifest at each of urls, until the search is over.
func (s *search) try(route Route, urls ...string) {
	for i, u := range urls {
		if s.isOver() {
			return
		}
		if i == limit.Candidates.Max {
			s.misses.add(string(route), limit.Candidates.Exceeded())
			s.warn(string(route), limit.Candidates.Exceeded())
			return
		}
		if s.tried[u] || s.hasStalled(u) {
			continue
		}
		s.tried[u] = true
		found, miss, err := load(s.ctx, s.client, route, u)
		switch {
		case miss != nil:
			s.noteMiss(u, miss)
			// A well-known path is our guess. Any other address is the site's own word.
			guessed := IsWellKnown(u)
			if !guessed || isOutage(err) {
				s.warn(u, miss)
			}
			s.sawOutage = s.sawOutage || isTransient(err)
			s.noteSilence(err)
		case err != nil:
			s.err = err
		default:
			s.add(found)
		}
	}
}

// add keeps a manifest, unless another route has led to the same one.
func (s *search) add(found *Found) {
	isSame := func(other *Found) bool { return other.Manifest.JSON() == found.Manifest.JSON() }
	if slices.ContainsFunc(s.found, isSame) {
		found.Release()
		return
	}
	found.AfterOutage = s.sawOutage
	s.found = append(s.found, found)
}

// noteMiss records why u gave nothing. An origin that has stalled once is not
// asked again, so that it costs one timeout and not one for each route.
func (s *search) noteMiss(u string, cause error) {
	if o, err := origin.Parse(u); err == nil && stall.Is(cause) {
		s.stalled[o] = true
	}
	s.misses.add(u, cause)
}

func (s *search) hasStalled(u string) bool {
	o, err := origin.Parse(u)
	return err == nil && s.stalled[o]
}

func (s *search) warn(place string, cause error) {
	warning := fmt.Sprintf("entries of %s may be missing: %s: %v", s.domain, text.Shorten(place, 300), cause)
	s.warnings = append(s.warnings, warning)
}

// isOutage tells a server that cannot answer from one that has no such file.
// Hosts such as S3 say the latter with 403.
func isOutage(err error) bool {
	if status := fetch.StatusOf(err); status != 0 {
		return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
	}
	return problem.KindOf(err) == problem.Unavailable && !errors.Is(err, fetch.ErrNotMapped)
}

// isTransient reports whether err is an outage that can end by itself. A site that
// sends every unknown path in a circle, or to plain http, will do so tomorrow too.
func isTransient(err error) bool {
	return isOutage(err) && !errors.Is(err, problem.ErrRefused) && !limit.Redirects.Met(err)
}

// get hands read the start of a page of the domain if its status is 200. It
// returns the response whatever its status, or nil if there is none.
func (s *search) get(path, accept string, read func(body []byte)) (resp *fetch.Response) {
	u := s.origin + path
	if s.hasStalled(u) {
		return nil
	}
	request := fetch.Request{URL: u, Accept: accept, Limit: limit.Page, Truncate: true, AnyStatus: true}
	err := fetch.Use(s.ctx, s.client, request, func(body []byte, head *fetch.Response) error {
		resp = head
		if head.Status != http.StatusOK {
			return &fetch.StatusError{Status: head.Status}
		}
		read(body)
		return nil
	})
	if err != nil {
		s.noteMiss(u, bare(err))
		s.noteSilence(err)
		if limit.HeldManifests.Met(err) && len(s.found) == 0 {
			s.err = err // as in load, the search must not go on to a later route
		}
		if isOutage(err) {
			s.warn(u, bare(err))
		}
	}
	return resp
}

// load fetches and parses a manifest. Beside an error, miss is the bare cause
// if there is no manifest at u, and nil if there is one that cannot be read.
func load(ctx context.Context, client *http.Client, route Route, u string) (found *Found, miss, err error) {
	fetched := false
	request := fetch.Request{URL: u, Accept: Accept, Limit: limit.Manifest}
	err = fetch.Use(ctx, client, request, func(body []byte, resp *fetch.Response) error {
		fetched = true
		m, err := tree.Parse(ctx, body)
		if err != nil {
			miss = notAManifest(body)
			return problem.BadInput.Errorf("%s: %w", text.Shorten(origin.WithoutQuery(u), 300), err)
		}
		found = &Found{URL: u, FinalURL: resp.URL, Route: route, Manifest: m, Header: resp.Header, Local: resp.Local}
		return found.hold(ctx)
	})
	switch {
	case err == nil:
		return found, nil, nil
	case limit.HeldManifests.Met(err):
		// This is no miss: other sources must not be able to send the search on to a later route.
		return nil, nil, problem.Unavailable.Errorf("%w", err).WithHint("read this source in a run of its own")
	case fetched:
		return nil, miss, err
	case limit.Manifest.Met(err):
		return nil, nil, problem.BadInput.Errorf("%w", err)
	}
	return nil, bare(err), err
}

// hold counts the manifest against the memory of its run.
func (f *Found) hold(ctx context.Context) (err error) {
	_, run := fetch.Begin(ctx)
	f.release, err = run.HoldManifest(len(f.Manifest.Text()), len(f.Manifest.Entries()))
	if err != nil {
		return problem.Unavailable.Errorf("%s: %w", text.Shorten(origin.WithoutQuery(f.URL), 300), err)
	}
	return nil
}

// IsMeantAsManifest reports whether body is a manifest, or may be one to a laxer reader.
func IsMeantAsManifest(body []byte) bool { return notAManifest(body) == nil }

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
	// The start is nearly always enough, and spares a copy of a large body.
	for _, part := range [][]byte{body[:min(len(body), 1<<10)], body} {
		decoded, _ := text.Decode(part)
		decoded = bytes.TrimSpace(decoded)
		if len(decoded) > 0 {
			return decoded[0]
		}
	}
	return 0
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
