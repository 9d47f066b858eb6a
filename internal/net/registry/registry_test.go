package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	base      = "https://registry.example/v1"
	searchURL = base + "/search"
)

func body(r *http.Request) jsondoc.Value {
	data, _ := io.ReadAll(r.Body)
	return jsondoc.Value(data)
}

func reply(status int, format string, args ...any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, format, args...)
	}
}

// expect checks the identifiers of an answer, and that its warnings hold these texts.
func expect(t *testing.T, client *http.Client, q Query, identifiers string, warnings ...string) Answer {
	t.Helper()
	q.Text = "weather"
	a, err := Search(t.Context(), client, q)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range a.Results {
		got = append(got, r.Identifier)
	}
	if strings.Join(got, " ") != identifiers || !slices.EqualFunc(a.Warnings, warnings, strings.Contains) {
		t.Fatalf("got %q with warnings %q; want %q with %q", got, a.Warnings, identifiers, warnings)
	}
	return a
}

func TestRequest(t *testing.T) {
	s := testpub.NewServer(t)
	s.Handle(searchURL, func(w http.ResponseWriter, r *http.Request) {
		const want = `{"query":{"text":"weather","filter":{"a":["1","2"],"b":["3"]}},"federation":"none","pageSize":100}`
		if got := body(r); got != want || r.Method != http.MethodPost ||
			r.Header.Get("Content-Type") != "application/json" || r.Header.Get("Authorization") != "Bearer secret" {
			t.Errorf("got %s %s with %v", r.Method, got, r.Header)
		}
		reply(200, `{"results":[],"pageToken":null}`)(w, r)
	})
	for _, registry := range []string{base, base + "/", searchURL, "https://REGISTRY.example:443/v1/search/"} {
		expect(t, s.Client(), Query{Registry: registry, Filter: map[string][]string{"b": {"3"}, "a": {"1", "2"}}, Federation: "none", Token: "secret\n", Limit: 500}, "")
	}
}

func TestPaging(t *testing.T) {
	s := testpub.NewServer(t)
	pages := map[string]string{
		"":  `{"results":[{"identifier":"a","score":10,"url":"first"},{"identifier":"b","score":"high"}],"pageToken":"2"}`,
		"2": `{"results":[{"identifier":"c","score":20.5},{"score":99}],"pageToken":"2","nextPageToken":"3"}`,
		"3": `{"results":[{"identifier":"a","score":30,"url":"second"},{"identifier":"d","score":1e999}]}`,
	}
	s.Handle(searchURL, func(w http.ResponseWriter, r *http.Request) {
		reply(200, "%s", pages[body(r).Get("pageToken").Text()])(w, r)
	})
	a := expect(t, s.Client(), Query{Registry: base}, "a c b d", "no identifier")
	if want := (Result{Identifier: "a", URL: "first", Score: 30, Registry: searchURL}); a.Results[0] != want {
		t.Errorf("got %+v", a.Results[0])
	}
	expect(t, s.Client(), Query{Registry: base, Limit: 1}, "a", "cut at 1 result,")
	if got := s.Count(searchURL); got != 3+1 {
		t.Errorf("%d requests", got)
	}
}

func TestPagingEnds(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(searchURL, `{"results":[{"identifier":"a"}],"pageToken":"same"}`)
	expect(t, s.Client(), Query{Registry: base}, "a", "repeats a page token")

	var n atomic.Int64
	s.Handle(searchURL, func(w http.ResponseWriter, r *http.Request) {
		reply(200, `{"results":[],"pageToken":"%d"}`, n.Add(1))(w, r)
	})
	expect(t, s.Client(), Query{Registry: base}, "", limit.SearchPages.Name)
	if int(n.Load()) != limit.SearchPages.Max {
		t.Errorf("%d pages", n.Load())
	}

	s.Handle(searchURL, func(w http.ResponseWriter, r *http.Request) {
		if body(r).Get("pageToken") != "" {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = io.WriteString(w, `{"results":[{"identifier":"a"}],"pageToken":"2"}`)
	})
	expect(t, s.Client(), Query{Registry: base}, "a", "page 2 of")
}

func TestReferrals(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(searchURL, `{"results":[{"identifier":"a","score":1}],"referrals":[{"url":"https://dead.example"},{"url":"https://registry.example/other"},{}]}`)
	s.Handle("https://registry.example/other", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("a referral was sent the token")
		}
		reply(200, `{"results":[{"identifier":"b","score":2}],"referrals":[{"url":%q}]}`, searchURL)(w, r)
	})
	for _, mode := range []string{"", "auto", "none"} {
		expect(t, s.Client(), Query{Registry: base, Federation: mode}, "a")
	}
	expect(t, s.Client(), Query{Registry: base, Federation: "referrals", Token: "secret"}, "b a", "no usable url", "dead.example: status 404")
	if got := s.Count(searchURL); got != 4 {
		t.Errorf("%d requests in 4 searches", got)
	}
}

func TestAReferralIsAskedAsItIs(t *testing.T) {
	for _, want := range []string{"/", "/v2/find", "/search/", "/a%2Fb/search?tenant=7&key=hunter2"} {
		s := testpub.NewServer(t)
		referral := "https://other.example" + want
		s.Put(searchURL, fmt.Sprintf(`{"results":[],"referrals":[{"url":%q},{"url":%q}]}`, referral, "https://OTHER.example:443"+want))
		s.Handle("https://other.example/*", func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI != want || r.Header.Get("Authorization") != "" {
				t.Errorf("got %s with %v, want %s", r.RequestURI, r.Header, want)
			}
			reply(200, `{"results":[{"identifier":"a"}]}`)(w, r)
		})
		a := expect(t, s.Client(), Query{Registry: base, Federation: "referrals", Token: "secret"}, "a")
		if len(s.Requests()) != 2 || strings.Contains(a.Results[0].Registry, "hunter2") {
			t.Errorf("got %+v after %v", a.Results, s.Requests())
		}
	}
}

func TestAReferralWithAUserNameIsNotFollowed(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(searchURL, `{"results":[],"referrals":[{"url":"https://me:pw@other.example/search"}]}`)
	expect(t, s.Client(), Query{Registry: base, Federation: "referrals"}, "", "no usable url")
}

func TestReferralsAreBounded(t *testing.T) {
	s := testpub.NewServer(t)
	var n atomic.Int64
	s.Handle("https://registry.example/*", func(w http.ResponseWriter, r *http.Request) {
		reply(200, `{"results":[],"referrals":[{"url":"https://registry.example/%d"}]}`, n.Add(1))(w, r)
	})
	expect(t, s.Client(), Query{Registry: base, Federation: "referrals"}, "", "over the referrals limit")
	if int(n.Load()) != 1+limit.Referrals.Max {
		t.Errorf("%d registries were asked", n.Load())
	}
}

func TestOnlyTheTypedRegistryMayBeOnLoopback(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the referral was followed") }))
	defer other.Close()
	typed := httptest.NewServer(reply(200, `{"results":[{"identifier":"a"}],"referrals":[{"url":%q}]}`, other.URL))
	defer typed.Close()
	expect(t, fetch.NewClient(fetch.Config{}), Query{Registry: typed.URL, Federation: "referrals"}, "a", "only https")
}

func TestTokenFollowsNoRedirectElsewhere(t *testing.T) {
	s := testpub.NewServer(t)
	s.Handle(searchURL, http.RedirectHandler("https://sub.registry.example/search", http.StatusTemporaryRedirect).ServeHTTP)
	_, err := Search(t.Context(), s.Client(), Query{Registry: base, Text: "x", Token: "secret"})
	if err == nil || len(s.Requests()) != 1 {
		t.Errorf("%v after %v", err, s.Requests())
	}
}

func TestErrors(t *testing.T) {
	s := testpub.NewServer(t)
	for want, c := range map[string]struct {
		h    http.HandlerFunc
		kind problem.Kind
	}{
		"INVALID_ARGUMENT: no such key": {reply(400, `{"errorCode":"INVALID_ARGUMENT","message":"no such key"}`), problem.BadInput},
		`Down: back\x1b soon`:           {reply(503, `{"type":"about:blank","title":"Down","detail":"back\u001b soon"}`), problem.Unavailable},
		"[token] has expired":           {reply(401, `{"message":"secret has expired"}`), problem.Unavailable},
		"status 502":                    {reply(502, `<html>`), problem.Unavailable},
		"this is HTML":                  {reply(200, `<html>`), problem.Unavailable},
		"/results: must be an array":    {reply(200, `{}`), problem.Unavailable},
		"duplicate member":              {reply(200, `{"results":[],"results":[]}`), problem.Unavailable},
		limit.SearchResults.Name:        {reply(200, `{"results":[%s0]}`, strings.Repeat("0,", limit.SearchResults.Max)), problem.Unavailable},
		limit.SearchPage.Name:           {reply(200, `{"results":[]}%s`, strings.Repeat(" ", int(limit.SearchPage.Max))), problem.Unavailable},
	} {
		s.Handle(searchURL, c.h)
		_, err := Search(t.Context(), s.Client(), Query{Registry: base, Text: "x", Token: "secret"})
		if err == nil || !strings.Contains(err.Error(), want) || problem.KindOf(err) != c.kind {
			t.Errorf("want %q of kind %d, got %v", want, c.kind, err)
		}
	}
}

func TestARegistrysQueryIsNotShown(t *testing.T) {
	s := testpub.NewServer(t)
	for _, h := range []http.HandlerFunc{
		reply(404, `{"message":"cannot POST /search?key=secret"}`), reply(200, `<html>`),
		reply(200, `{"results":[{},{"identifier":"a"}],"nextPageToken":"again"}`),
	} {
		s.Handle("https://registry.example/*", h)
		for _, registry := range []string{base, "registry.example", "https://me@registry.example"} {
			a, err := Search(t.Context(), s.Client(), Query{Registry: registry + "?key=secret", Text: "x"})
			if shown := fmt.Sprint(a, err); strings.Contains(shown, "secret") || !strings.Contains(shown, "registry.example") {
				t.Errorf("got %s", shown)
			}
		}
	}
}

func TestAStatusComesWithItsHint(t *testing.T) {
	s := testpub.NewServer(t)
	for status, hint := range map[int]string{
		400: "filter key", 422: "filter key", 401: "bearer token", 403: "bearer token", 404: "base URL", 405: "base URL",
	} {
		s.Handle(searchURL, reply(status, "{}"))
		_, err := Search(t.Context(), s.Client(), Query{Registry: base, Text: "x"})
		testpub.WantError(t, err, hint)
	}
}

func TestASearchThatIsStoppedAtAReferralHasNoAnswer(t *testing.T) {
	s := testpub.NewServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.Put(searchURL, `{"results":[],"referrals":[{"url":"https://other.example/search"}]}`)
	s.Handle("https://other.example/search", func(http.ResponseWriter, *http.Request) { cancel() })
	_, err := Search(ctx, s.Client(), Query{Registry: base, Text: "x", Federation: "referrals"})
	testpub.WantError(t, err, "context canceled")
}

func TestBadQueries(t *testing.T) {
	s := testpub.NewServer(t)
	for _, q := range []Query{
		{Registry: base, Text: " "}, {Registry: base, Text: "x", Federation: "all"}, {Registry: base, Text: "x", Limit: -1},
		{Registry: base, Text: "x", Context: map[string]string{"acme": "vocab"}},
		{Registry: "registry.example", Text: "x"}, {Registry: "https://me:secret@registry.example", Text: "x"},
	} {
		if _, err := Search(t.Context(), s.Client(), q); err == nil || problem.KindOf(err) != problem.BadInput || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v", q, err)
		}
	}
}

func TestThrottling(t *testing.T) {
	throttled := func(times int, wait string) *testpub.Server {
		s := testpub.NewServer(t)
		s.Handle(searchURL, func(w http.ResponseWriter, _ *http.Request) {
			if s.Count(searchURL) <= times {
				w.Header().Set("Retry-After", wait)
				w.WriteHeader(http.StatusTooManyRequests)
			}
			_, _ = io.WriteString(w, `{"results":[{"identifier":"a"}]}`)
		})
		return s
	}
	expect(t, throttled(limit.Retries.Max, "0").Client(), Query{Registry: base}, "a")

	q := Query{Registry: base, Text: "x"}
	for hint, s := range map[string]*testpub.Server{"1s": throttled(limit.Retries.Max+1, "0"), "1h0m0s": throttled(1, "3600")} {
		if _, err := Search(t.Context(), s.Client(), q); problem.HintOf(err) != "try again in "+hint {
			t.Errorf("got %v, hint %q", err, problem.HintOf(err))
		}
	}

}

// roundTripper answers without a connection, so that a test can run on a fake clock.
type roundTripper http.HandlerFunc

func (h roundTripper) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	return w.Result(), nil
}

func TestAThrottledSearchWaitsUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := 0
		client := &http.Client{Transport: roundTripper(func(w http.ResponseWriter, _ *http.Request) {
			asked++
			w.Header().Set("Retry-After", "20")
			w.WriteHeader(http.StatusTooManyRequests)
		})}
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		start := time.Now()
		_, err := Search(ctx, client, Query{Registry: base, Text: "x"})
		if !errors.Is(err, context.DeadlineExceeded) || asked != 2 || time.Since(start) != 30*time.Second {
			t.Errorf("%v after %d requests and %v", err, asked, time.Since(start))
		}
	})
}

func TestResultsKeepTheirVersionAndType(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put(searchURL, `{"results":[
		{"identifier":"a","version":"1","type":"application/mcp-server+json","score":1},
		{"identifier":"a","version":"2","type":"application/mcp-server+json","score":2},
		{"identifier":"a","version":"1","type":"application/mcp-server-card+json","score":3},
		{"identifier":"a;tool"}, {"identifier":"a:tool"}, {"identifier":"A"}]}`)
	a := expect(t, s.Client(), Query{Registry: base}, "a a a;tool a:tool A")
	if first, second := a.Results[0], a.Results[1]; first.Version != "1" || second.Version != "2" ||
		first.Type != "application/mcp-server+json" {
		t.Errorf("got %+v", a.Results)
	}
	expect(t, s.Client(), Query{Registry: base, Limit: 5}, "a a a;tool a:tool A")
	expect(t, s.Client(), Query{Registry: base, Limit: 2}, "a a", "cut at 2 results")
}

func TestContextBindsPrefixes(t *testing.T) {
	s := testpub.NewServer(t)
	var sent atomic.Value
	s.Handle(searchURL, func(w http.ResponseWriter, r *http.Request) {
		sent.Store(body(r).Get("query").Get("@context"))
		reply(200, `{"results":[]}`)(w, r)
	})
	q := Query{Registry: base, Filter: map[string][]string{
		"acme:tier": {"gold"}, "ard:tags": {"x"}, "https://acme.example/ns#a": {"x"}, "metadata.a:b": {"x"},
	}}
	expect(t, s.Client(), q, "", "option Context acme=IRI")
	if sent.Load() != jsondoc.Absent {
		t.Errorf("sent %s unasked", sent.Load())
	}
	q.Context = map[string]string{"acme": "https://acme.example/vocab#"}
	expect(t, s.Client(), q, "")
	if sent.Load() != jsondoc.Value(`{"acme":"https://acme.example/vocab#"}`) {
		t.Errorf("sent %s", sent.Load())
	}
}

func TestADiscoveredRegistryIsTrustedLikeAReferral(t *testing.T) {
	s := testpub.NewServer(t)
	s.Handle(searchURL, func(w http.ResponseWriter, r *http.Request) {
		reply(200, `{"results":[{"identifier":"a%s"}]}`, r.Header.Get("Authorization"))(w, r)
	})
	expect(t, s.Client(), Query{Registry: base, Discovered: true, Token: "secret"}, "a", "token is not sent")

	local := httptest.NewTLSServer(http.NotFoundHandler())
	defer local.Close()
	_, err := Search(t.Context(), nil, Query{Registry: local.URL, Discovered: true, Text: "x"})
	testpub.WantError(t, err, "loopback or reserved address")
}

func FuzzSearchPage(f *testing.F) {
	f.Add([]byte(`{"results":[{"identifier":"a","score":1e999}],"referrals":[{"url":"https://a.example"}],"pageToken":"x"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		p, err := parsePage(body)
		if err != nil {
			return
		}
		if _, err := jsondoc.Pretty(p.results); err != nil {
			t.Errorf("the results cannot be reported: %v", err)
		}
	})
}
