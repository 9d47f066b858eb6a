package discover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/stall"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	site     = "https://acme.example"
	catchAll = "<!doctype html><title>Acme</title>"
)

func entry(name string) string {
	return fmt.Sprintf(`{"identifier":"urn:air:acme.example:%s","type":"text/plain","data":1}`, name)
}

func manifest(name string) string { return `{"entries":[` + entry(name) + `]}` }

func script(body string) string { return `<script type="application/ld+json">` + body + `</script>` }

func names(f *Found) string {
	var all []string
	for _, e := range f.Manifest.Entries() {
		all = append(all, strings.TrimPrefix(e.Identifier(), "urn:air:acme.example:"))
	}
	return strings.Join(all, " ")
}

func answer(status int, body string, links ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Link"] = links
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func mustFind(t *testing.T, client *http.Client, opts Options, route Route, want string) *Found {
	t.Helper()
	found, err := Domain(t.Context(), client, "acme.example", opts)
	if err != nil {
		t.Fatal(err)
	}
	if found.Route != route || names(found) != want {
		t.Fatalf("found %q by %s, want %q by %s", names(found), found.Route, want, route)
	}
	return found
}

func mustFail(t *testing.T, client *http.Client, opts Options, kind problem.Kind, want ...string) error {
	t.Helper()
	found, err := Domain(t.Context(), client, "acme.example", opts)
	if err == nil {
		t.Fatalf("found %q by %s", names(found), found.Route)
	}
	if problem.KindOf(err) != kind {
		t.Errorf("kind %d, want %d: %v", problem.KindOf(err), kind, err)
	}
	for _, w := range want {
		if !strings.Contains(problem.Describe(err), w) {
			t.Errorf("%q lacks %q", problem.Describe(err), w)
		}
	}
	return err
}

// A site offers every route, and loses one at a time to its catch-all page.
func TestRoutesInOrder(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(site+"/*", catchAll)
	s.Handle(site+"/", answer(200,
		`<link rel="ai-catalog" href="/5"><link rel="ard" href="2">`+script(entry("in-page")),
		`</4>; rel="ai-catalog"`, `</1>; rel=ard`))
	s.Put(site+"/robots.txt", "User-agent: *\nAgentmap: https://cdn.example/6\n")
	routes := []struct {
		route Route
		url   string
	}{
		{WellKnown, site + ARDPath}, {LinkHeader, site + "/1"}, {HTMLLink, site + "/2"},
		{WellKnownAICatalog, site + AICatalogPath}, {LinkHeaderAICatalog, site + "/4"}, {HTMLLinkAICatalog, site + "/5"},
		{Agentmap, "https://cdn.example/6"},
	}
	for _, r := range routes {
		s.Put(r.url, manifest(string(r.route)))
	}
	for i, r := range routes {
		if found := mustFind(t, s.Client(), Options{}, r.route, string(r.route)); found.URL != r.url {
			t.Errorf("URL is %s, want %s", found.URL, r.url)
		}
		if got := s.Count(site + "/"); got != i {
			t.Errorf("%d requests for the front page in %d searches that needed it", got, i)
		}
		s.Handle(r.url, nil)
	}
	mustFind(t, s.Client(), Options{}, JSONLD, "in-page")
}

func TestWhatIsPassedOver(t *testing.T) {
	for name, h := range map[string]http.HandlerFunc{
		"HTML":            answer(200, "\ufeff\n "+catchAll),
		"other JSON":      answer(200, `{"error":"not found"}`),
		"array":           answer(200, `[]`),
		"empty":           answer(200, ""),
		"403":             answer(403, manifest("refused")),
		"500":             answer(500, `{"entries":`),
		"redirect loop":   http.RedirectHandler(ARDPath, http.StatusFound).ServeHTTP,
		"redirect to ftp": http.RedirectHandler("ftp://acme.example/", http.StatusFound).ServeHTTP,
	} {
		t.Run(name, func(t *testing.T) {
			s := testpub.NewServer(t)
			s.Handle(site+ARDPath, h)
			s.Put(site+AICatalogPath, manifest("older"))
			mustFind(t, s.Client(), Options{}, WellKnownAICatalog, "older")
		})
	}
}

func TestAnUnreadableManifestStopsDiscovery(t *testing.T) {
	for want, h := range map[string]http.HandlerFunc{
		"duplicate member": answer(200, `{"entries":[],"entries":[]}`),
		"ends too early":   answer(200, "\ufeff "+`{"entries":[`),
		"must be an array": answer(200, `{"entries":{}}`),
		"JSON depth":       answer(200, `{"a":`+strings.Repeat("[", 200)+strings.Repeat("]", 200)+`}`),
		"manifest size": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(limit.Manifest.Max+1))
		},
	} {
		t.Run(want, func(t *testing.T) {
			s := testpub.NewServer(t)
			s.Handle(site+ARDPath, h)
			s.Put(site+AICatalogPath, manifest("older"))
			_ = mustFail(t, s.Client(), Options{}, problem.BadInput, want, site+ARDPath)
			if len(s.Requests()) != 1 {
				t.Errorf("went on to %v", s.Requests())
			}
		})
	}
}

func TestNothingFoundNamesEachCause(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(site+"/*", catchAll)
	s.Put(site+ARDPath, `{}`)
	_ = mustFail(t, s.Client(), Options{}, problem.Unavailable,
		`/.well-known/ard.json: JSON with no "entries"`, `/: no rel="ard" link`,
		"/.well-known/ai-catalog.json, /robots.txt: an HTML page with status 200", "answer every path with HTML")
	s.Put(site+robotsPath, "User-agent: *")
	_ = mustFail(t, s.Client(), Options{}, problem.Unavailable, "/robots.txt: no Agentmap line")

	err := mustFail(t, fetch.NewClient(fetch.Config{Offline: true}), Options{}, problem.Unavailable, "option Maps")
	if !errors.Is(err, fetch.ErrNotMapped) || strings.Count(err.Error(), "offline") != 1 {
		t.Errorf("want the one cause once, got %v", err)
	}
}

// A resetter fails each request as the system does, with the port of a new connection.
type resetter struct{ port int }

func (s *resetter) RoundTrip(*http.Request) (*http.Response, error) {
	s.port++
	return nil, fmt.Errorf("read tcp 127.0.0.1:%d->127.0.0.1:443: connection reset", s.port)
}

func TestAFailureOfEveryConnectionIsNamedOnce(t *testing.T) {
	err := mustFail(t, &http.Client{Transport: new(resetter)}, Options{}, problem.Unavailable, "/robots.txt")
	if strings.Count(err.Error(), "connection reset") != 1 {
		t.Error(err)
	}
}

// A silent server never answers. It has no connection, so a test can run on a fake clock.
type silent struct{ asked int }

func (s *silent) RoundTrip(r *http.Request) (*http.Response, error) {
	s.asked++
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAStalledOriginIsAskedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &silent{}
		if err := mustFail(t, &http.Client{Transport: server}, Options{}, problem.Unavailable); !stall.Is(err) || server.asked != 1 {
			t.Errorf("%v after %d requests", err, server.asked)
		}
	})
}

func TestAllRoutes(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(site+"/*", catchAll)
	s.Put(site+ARDPath, manifest("first"))
	s.Put(site+AICatalogPath, manifest("first")+"\n")
	s.Put(site+"/", `<link rel=ard href=/a><link rel=ard href=/b><link rel=ard href=/.well-known/ard.json>`+script(entry("page;tool")))
	s.Put(site+"/a", manifest("a"))
	s.Put(site+"/b", manifest("b"))
	s.Put(site+"/robots.txt", "Agentmap: /c\nAgentmap: /a")
	s.Put(site+"/c", manifest("c:tool"))
	check := func(opts Options, want string, wantWarnings ...string) {
		t.Helper()
		found, warnings, err := All(t.Context(), s.Client(), "acme.example", opts)
		var got []string
		for _, f := range found {
			got = append(got, names(f))
		}
		if err != nil || strings.Join(got, " ") != want || !slices.EqualFunc(warnings, wantWarnings, strings.Contains) {
			t.Errorf("got %q, %q, %v; want %q, %q", got, warnings, err, want, wantWarnings)
		}
	}
	all := Options{AllRoutes: true}
	check(Options{}, "first")
	check(all, "first a b c:tool page;tool")

	// A guess that finds nothing is no loss, but a link that does may be.
	for _, absent := range []http.HandlerFunc{nil, answer(403, ""), answer(404, "")} {
		s.Handle(site+AICatalogPath, absent)
		check(all, "first a b c:tool page;tool")
	}
	s.Handle(site+AICatalogPath, answer(503, ""))
	s.Handle(site+"/b", answer(404, ""))
	s.Handle(site+"/robots.txt", answer(500, ""))
	check(all, "first a page;tool", "/b: status 404", "ai-catalog.json: status 503", "robots.txt: status 500")

	s.Put(site+"/b", `{"entries":[`)
	_, _, err := All(t.Context(), s.Client(), "acme.example", all)
	testpub.WantError(t, err, "ends too early")
}

func TestAManifestIsHeldUntilItIsReleased(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(site+ARDPath, manifest("large")+strings.Repeat(" ", 1<<20))
	ctx, run := fetch.Begin(t.Context())
	found, err := Domain(ctx, s.Client(), "acme.example", Options{})
	testpub.WantError(t, err, "")
	for err == nil {
		_, err = run.HoldManifest(64<<10, 0)
	}
	ctx, _ = run.Source(ctx)
	_, err = Domain(ctx, s.Client(), "acme.example", Options{})
	testpub.WantError(t, err, limit.HeldManifests.Name)
	found.Release()
	_, err = Domain(ctx, s.Client(), "acme.example", Options{})
	testpub.WantError(t, err, "")
}

func TestAFullRunLeadsToNoLaterRoute(t *testing.T) {
	padding := strings.Repeat(" ", 1<<20)
	for path, body := range map[string]string{
		ARDPath: manifest("large") + padding,
		"/":     `<link rel="ard" href="/a.json">` + padding,
	} {
		s := testpub.NewServer(t)
		s.Put(site+path, body)
		s.Put(site+AICatalogPath, manifest("older"))
		ctx, run := fetch.Begin(t.Context())
		for range limit.HeldManifests.Max / limit.Manifest.Max {
			_, err := run.HoldManifest(int(limit.Manifest.Max), 0)
			testpub.WantError(t, err, "")
		}
		ctx, _ = run.Source(ctx)
		_, err := Domain(ctx, s.Client(), "acme.example", Options{})
		testpub.WantError(t, err, limit.HeldManifests.Name)
	}
}

func TestCancelling(t *testing.T) {
	s := testpub.NewServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.Handle(site+"/*", func(http.ResponseWriter, *http.Request) { cancel() })
	if _, err := Domain(ctx, s.Client(), "acme.example", Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}

	// What the first route found is not all that a domain has.
	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	s.Put(site+ARDPath, manifest("first"))
	if found, _, err := All(ctx, s.Client(), "acme.example", Options{AllRoutes: true}); !errors.Is(err, context.Canceled) {
		t.Errorf("found %d, and got %v", len(found), err)
	}
}

func TestLinks(t *testing.T) {
	const target = "https://www.acme.example/en/m.json"
	for name, c := range map[string]struct {
		page  http.HandlerFunc
		route Route // or "" if the link does not count
	}{
		"header on an error page": {answer(403, "", `<m.json#top>; rel="alternate ARD"`), LinkHeader},
		"header about this page":  {answer(200, "", `<m.json>; rel=ard; anchor="#part"`), LinkHeader},
		"header about another":    {answer(200, "", `<m.json>; rel=ard; anchor="/other"`), ""},
		"relative to the page":    {answer(200, `<LINK HREF=' m.json ' REL='x ard' />`), HTMLLink},
		"base":                    {answer(200, `<link rel=ard href=../m.json><base href="/en/a/"><base href="/no/">`), HTMLLink},
		"after a dead link":       {answer(200, `<link rel=ard href=gone><link rel=ard href="m&#46;json" href=no>`), HTMLLink},
		"error page":              {answer(404, `<link rel=ard href=m.json>`), ""},
		"body":                    {answer(200, `<body><link rel=ard href=m.json>`), ""},
		"comment":                 {answer(200, `<!-- <link rel=ard href=m.json> -->`), ""},
		"script":                  {answer(200, `<script>"<link rel=ard href=m.json>"</script>`), ""},
		"template":                {answer(200, `<template><link rel=ard href=m.json></template>`), ""},
		"another relation":        {answer(200, `<link rel=card href=m.json>`), ""},
		"past the page limit":     {answer(200, strings.Repeat(" ", int(limit.Page.Max))+`<link rel=ard href=m.json>`), ""},
		"start of a long page":    {answer(200, `<link rel=ard href=m.json>`+strings.Repeat(" ", int(limit.Page.Max))), HTMLLink},
	} {
		t.Run(name, func(t *testing.T) {
			s := testpub.NewServer(t)
			s.Handle(site+"/", http.RedirectHandler("https://www.acme.example/en/", http.StatusFound).ServeHTTP)
			s.Handle("https://www.acme.example/en/", c.page)
			s.Put(target, manifest("linked"))
			if c.route == "" {
				_ = mustFail(t, s.Client(), Options{}, problem.Unavailable)
			} else if found := mustFind(t, s.Client(), Options{}, c.route, "linked"); found.URL != target {
				t.Errorf("URL is %s", found.URL)
			}
		})
	}
}

func TestCandidatesAreBounded(t *testing.T) {
	s := testpub.NewServer(t)
	var robots strings.Builder
	for i := range 100 {
		fmt.Fprintf(&robots, "Agentmap: https://cdn.example/%d\n", i)
	}
	s.Put(site+"/robots.txt", robots.String())
	_ = mustFail(t, s.Client(), Options{}, problem.Unavailable, limit.Candidates.Name)
	if got := len(s.Requests()); got != 4+limit.Candidates.Max {
		t.Errorf("%d requests", got)
	}
}

func TestJSONLD(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(site+"/", "<body>"+script(`{"@type":"Product","identifier":"sku-1"}`)+script(`{broken`)+
		script(entry("one"))+script("["+entry("two")+",7]")+script(`{"@graph":[{"name":"x"},`+entry("three")+`]}`)+
		`<script>`+entry("code")+`</script>`)
	mustFind(t, s.Client(), Options{}, JSONLD, "one two three")

	whole := `{"entries":[` + entry("signed") + `],"signature":{}}`
	s.Put(site+"/", script(entry("one"))+script(whole))
	if found := mustFind(t, s.Client(), Options{}, JSONLD, "signed"); found.Manifest.JSON() != whole {
		t.Errorf("the manifest became %s", found.Manifest.JSON())
	}

	s.Put(site+"/", script(entry("one"))+script(`{"identifier":"urn:air:acme.example:a","identifier":"b"}`))
	_ = mustFail(t, s.Client(), Options{}, problem.BadInput, "JSON-LD block 2", "duplicate member")
}

func TestURL(t *testing.T) {
	s := testpub.NewServer(t)
	s.Handle(site+"/old", http.RedirectHandler("/new", http.StatusMovedPermanently).ServeHTTP)
	s.Put(site+"/new", manifest("moved"))
	s.Put(site+"/page", catchAll)
	found, err := URL(t.Context(), s.Client(), site+"/old")
	if err != nil || found.URL != site+"/old" || found.FinalURL != site+"/new" || found.Route != Direct {
		t.Errorf("got %+v, %v", found, err)
	}
	for path, kind := range map[string]problem.Kind{"/page": problem.BadInput, "/gone": problem.Unavailable} {
		if _, err := URL(t.Context(), s.Client(), site+path); err == nil || problem.KindOf(err) != kind {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestOnlyADomainIsResolved(t *testing.T) {
	s := testpub.NewServer(t)
	for _, domain := range []string{"", "acme.example/path", "acme.example:8443", "user@acme.example", "127.0.0.1", "tİny.example", "\u212Aiosk.example"} {
		if _, err := Domain(t.Context(), s.Client(), domain, Options{}); err == nil || problem.KindOf(err) != problem.BadInput {
			t.Errorf("%q: got %v", domain, err)
		}
	}
}

func TestRobots(t *testing.T) {
	got := parseRobots([]byte("\ufeffAGENTMAP :\t/a # note\r\n# Agentmap: /b\rSitemap: /c\nAgentmap:\nagentmap:https://x.example:8443/d"))
	if want := []string{"/a", "https://x.example:8443/d"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
