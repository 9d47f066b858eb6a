// Package registry is a client of ARD's POST /search.
//
// A registry is trusted with nothing: a result is an identifier to look up in
// its publisher's own manifest, and a score to order it by.
package registry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// DefaultLimit is the number of results wanted when a query names none.
const DefaultLimit = 100

const followReferrals = "referrals"

// A Query is one search.
type Query struct {
	// Registry is the base URL or the /search URL. The user typed it, so it
	// may be plain http on loopback.
	Registry string
	// Discovered says that Registry came from DNS and not from the user. It is
	// then held to the same rules as a referral, and is not sent Token.
	Discovered bool
	Text       string
	Filter     map[string][]string
	// Context binds the prefixes of Filter's keys to the IRIs of their
	// namespaces. It is sent only if it is set, since older registries refuse it.
	Context map[string]string
	// Federation is "auto", "referrals", "none", or "" for the registry's
	// default. Referrals are followed under "referrals" only.
	Federation string
	// Token is a bearer token, which is sent to Registry alone.
	Token string
	Limit int
}

// A Result is what a registry claims about one resource.
type Result struct {
	Identifier string
	// Version, Type and URL are empty where the registry does not state them.
	Version, Type, URL string
	Score              float64
	Registry           string // the URL that gave it, less its query
}

// An Answer holds each identifier once for each version and type, by falling score.
type Answer struct {
	Results []Result
	// Warnings say why the results may be incomplete.
	Warnings []string
}

// Search asks a registry, and the registries that it refers to. It fails only
// if the first page of q.Registry cannot be had; later failures are warnings.
func Search(ctx context.Context, client *http.Client, q Query) (Answer, error) {
	first, err := q.check()
	if err != nil {
		return Answer{}, err
	}
	q.Limit = cmp.Or(q.Limit, DefaultLimit)
	s := &search{client: client, query: q, endpoints: []string{first}, index: map[claims.Release]int{}}
	s.warnOfPrefixes()
	named := target{url: first, token: strings.TrimSpace(q.Token), typed: true}
	if q.Discovered {
		if named.token != "" {
			s.warn("the bearer token is not sent to %s, which only DNS vouches for; name it with %s", named, option.Registry)
		}
		named = target{url: first}
	}
	if err := s.ask(ctx, named); err != nil {
		return Answer{}, err
	}
	for i := 1; i < len(s.endpoints); i++ {
		if err := s.ask(ctx, target{url: s.endpoints[i]}); err != nil {
			s.warn("referral not followed: %v", err)
		}
	}
	if ctx.Err() != nil {
		return Answer{}, problem.Unavailable.Errorf("%s: %w", named, context.Cause(ctx))
	}
	slices.SortStableFunc(s.Results, func(a, b Result) int { return cmp.Compare(b.Score, a.Score) })
	if s.cut || len(s.Results) > q.Limit {
		s.warn("the list is cut at %s, and there are more; raise %s",
			text.Count(q.Limit, "result", "results"), option.Limit)
	}
	s.Results = s.Results[:min(len(s.Results), q.Limit)]
	return s.Answer, nil
}

// check returns the registry's /search URL if q can be asked.
func (q Query) check() (string, error) {
	switch {
	case strings.TrimSpace(q.Text) == "":
		return "", problem.BadInput.Errorf("the search text is empty").WithHint("describe what the resource should do")
	case !slices.Contains([]string{"", "auto", followReferrals, "none"}, q.Federation):
		return "", problem.BadInput.Errorf("%q is not a mode of federation", q.Federation).
			WithHint("use auto, referrals or none")
	case q.Limit < 0:
		return "", problem.BadInput.Errorf("the number of results is negative")
	}
	for prefix, iri := range q.Context {
		namespace, err := url.Parse(iri)
		if err != nil || !namespace.IsAbs() || prefix == "" || strings.ContainsAny(prefix, ":/@") {
			return "", problem.BadInput.Errorf("%s=%s does not bind a prefix to a namespace", prefix, iri).
				WithHint("write it as acme=https://acme.example/vocab#")
		}
	}
	u, err := parseURL(q.Registry)
	if err != nil {
		return "", err
	}
	path := strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/search") + "/search"
	if u.RawQuery != "" {
		path += "?" + u.RawQuery
	}
	return origin.Of(u).String() + path, nil
}

func parseURL(registry string) (*url.URL, error) {
	u, err := url.Parse(registry)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		shown := text.Shorten(origin.HideQueries(registry), 300)
		return nil, problem.BadInput.Errorf("%q is not the URL of a registry", shown).
			WithHint("write it as https://HOST/PATH")
	}
	if u.User != nil {
		return nil, problem.BadInput.Errorf("%s: a registry's URL holds no user name", origin.WithoutQuery(u.Redacted())).
			WithHint("use a bearer token")
	}
	return u, nil
}

type search struct {
	Answer
	client    *http.Client
	query     Query
	endpoints []string               // asked or to be asked, the typed one first
	index     map[claims.Release]int // into Results
	cut       bool                   // a registry had more results than were wanted
}

// warn adds a warning, unless it is there already.
func (s *search) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(s.Warnings, warning) {
		s.Warnings = append(s.Warnings, warning)
	}
}

// warnOfPrefixes names the filter keys that a registry cannot resolve, unless it
// binds their prefix by itself. ARD's base context binds only "ard".
func (s *search) warnOfPrefixes() {
	for _, key := range slices.Sorted(maps.Keys(s.query.Filter)) {
		prefix, rest, hasPrefix := strings.Cut(key, ":")
		isIRI := strings.HasPrefix(rest, "//") || prefix == "urn"
		isPath := strings.Contains(prefix, ".") // whose later parts are literal
		if hasPrefix && !isIRI && !isPath && prefix != "ard" && s.query.Context[prefix] == "" {
			s.warn("the filter %s may match nothing, since its prefix is not bound; add %s %s=IRI",
				key, option.Context, prefix)
		}
	}
}

// ask reads one registry until it has given the number of results wanted.
func (s *search) ask(ctx context.Context, t target) error {
	given, tokens := map[claims.Release]bool{}, map[string]bool{}
	var token string
	for n := range limit.SearchPages.Max {
		p, err := t.post(ctx, s.client, s.query, token)
		if err != nil && n == 0 {
			return err
		}
		if err != nil {
			s.warn("results may be missing: page %d of %v", n+1, err)
			return nil
		}
		s.take(t.String(), p, given)
		token = p.next
		if token == "" {
			return nil
		}
		if len(given) >= s.query.Limit {
			s.cut = true
			return nil
		}
		if tokens[token] {
			s.warn("results may be missing: %s repeats a page token", t)
			return nil
		}
		tokens[token] = true
	}
	s.warn("results may be missing: %s: %v", t, limit.SearchPages.Exceeded())
	return nil
}

// take adds a page's results and referrals. Of two results for one
// resource the first stays, with the higher score.
func (s *search) take(from string, p *page, given map[claims.Release]bool) {
	for _, r := range p.results {
		if r.Identifier == "" {
			s.warn("%s gave a result with no identifier", from)
			continue
		}
		key := claims.Release{Identifier: r.Identifier, Type: string(mediatype.Parse(r.Type)), Version: r.Version}
		given[key] = true
		if i, seen := s.index[key]; seen {
			s.Results[i].Score = max(s.Results[i].Score, r.Score)
			continue
		}
		r.Registry = from
		s.index[key] = len(s.Results)
		s.Results = append(s.Results, r)
	}
	if s.query.Federation == followReferrals {
		s.refer(from, p.referrals)
	}
}

// refer queues referrals. ARD makes a referral's url that of the search route itself, so it is asked as it is.
func (s *search) refer(from string, referrals []string) {
	for _, referral := range referrals {
		_, err := parseURL(referral)
		isSame := func(endpoint string) bool { return origin.URL(endpoint) == origin.URL(referral) }
		switch {
		case err != nil:
			s.warn("referral not followed: %s gave one with no usable url", from)
		case slices.ContainsFunc(s.endpoints, isSame):
		case len(s.endpoints) > limit.Referrals.Max:
			s.warn("referral not followed: %v", limit.Referrals.Exceeded())
		default:
			s.endpoints = append(s.endpoints, referral)
		}
	}
}
