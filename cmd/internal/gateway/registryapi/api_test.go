package registryapi

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

const prefix = "urn:air:acme.example:mcp:"

func entry(name, members string, attested ...string) *index.Entry {
	v := jsondoc.Value("{"+members+"}").SetText("identifier", prefix+name)
	facts := index.Facts{
		Identifier: prefix + name, Type: "application/mcp-server-card+json", JSON: string(v), Vouched: v,
	}
	if v.Get("type") != "" {
		facts.Type = v.Get("type").Text()
	}
	for _, typ := range attested {
		facts.Attestations = append(facts.Attestations, verify.Attestation{Type: typ, Status: verify.AttestationVerified})
	}
	return index.NewEntry(facts)
}

// maps returns entries that match "maps" equally well.
func maps(names ...string) (entries []*index.Entry) {
	for _, name := range names {
		entries = append(entries, entry(name, `"description": "maps"`))
	}
	return entries
}

// An openView shows everything but the entry "denied".
type openView struct{}

func (openView) URL() string                  { return "https://gate.example" }
func (openView) Scope() index.Scope           { return nil }
func (openView) Grants(*gate.Entry) bool      { return true }
func (openView) RelayURL(*index.Entry) string { return "" }

func (openView) Refusal(identifier string) (*relay.Refusal, bool) {
	if identifier == prefix+"denied" {
		return &relay.Refusal{Reason: "denied", Message: "no"}, true
	}
	return nil, false
}

type route func(http.ResponseWriter, *http.Request, View)

func newAPI(tb testing.TB, entries ...*index.Entry) *API {
	tb.Helper()
	live, err := index.NewLive(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = live.Close() })
	a := &API{Index: live, Logger: slog.New(slog.DiscardHandler)}
	refresh(tb, a, entries...)
	return a
}

func refresh(tb testing.TB, a *API, entries ...*index.Entry) {
	tb.Helper()
	x, err := index.New(tb.Context(), entries)
	if err == nil {
		err = a.Index.Swap(x)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

type reply struct {
	jsondoc.Value
	status int
	header http.Header
}

func call(tb testing.TB, handler route, query, body string) reply {
	tb.Helper()
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.URL.RawQuery = query
	w := httptest.NewRecorder()
	handler(w, r, openView{})
	doc, err := jsondoc.Parse(w.Body.Bytes())
	if err != nil {
		tb.Fatalf("%d %q: %v", w.Code, w.Body, err)
	}
	return reply{doc.Root, w.Code, w.Header()}
}

// names returns those of the entries in an answer, or its status if that is not 200.
func (r reply) names() string {
	if r.status != http.StatusOK {
		return fmt.Sprint(r.status)
	}
	var names []string
	for _, list := range []string{"results", "items"} {
		for e := range r.Get(list).Elements() {
			names = append(names, strings.TrimPrefix(e.Get("identifier").Text(), prefix))
		}
	}
	return strings.Join(names, " ")
}

func want(tb testing.TB, got, want string) {
	tb.Helper()
	if got != want {
		tb.Errorf("got %s, want %s", got, want)
	}
}

func TestSearchAnswer(t *testing.T) {
	a := newAPI(t, entry("a", `"description":"maps\u202e","score":"mine"`, "SOC2"), entry("b", `"description":"maps"`))
	got := call(t, a.Search, "", `{"query": {"text": "maps", "filter": {"trustManifest.attestations.type": "SOC2"}},
		"federation": null, "pageToken": ""}`)
	want(t, string(got.Value), `{"results":[{"description":"maps\u202e","score":100,"identifier":"`+prefix+
		`a","source":"https://gate.example"}]}`)
	want(t, string(call(t, a.Search, "", `{"query": {"text": "zebras"}}`).Value), `{"results":[]}`)
}

func TestBadRequests(t *testing.T) {
	a := newAPI(t)
	search := func(rest string) reply { return call(t, a.Search, "", `{"query": {"text": "x"`+rest+`}`) }
	facets := func(list string) reply { return call(t, a.Explore, "", `{"resultType": {"facets": `+list+`}}`) }
	list := func(name, value string) reply { return call(t, a.List, url.Values{name: {value}}.Encode(), "") }
	var keys, words string
	for i := range 300 {
		keys += fmt.Sprintf(`"k%d": 1, `, i)
		words += fmt.Sprintf("w%d ", i)
	}
	for message, got := range map[string]reply{
		"is not JSON":               call(t, a.Search, "", `{"query": {}, "query": {}}`),
		"request must be an object": call(t, a.Search, "", `[]`),
		"query must be an object":   call(t, a.Search, "", `{"query": "maps"}`),
		"needs query.text":          call(t, a.Search, "", `{"query": {"text": " "}}`),
		"text must be a string":     call(t, a.Search, "", `{"query": {"text": 5}}`),
		"words per query":           call(t, a.Search, "", `{"query": {"text": "`+words+`"}}`),
		`no member "filters"`:       search(`, "filters": {}}`),
		"filter must be an object":  search(`, "filter": "type = x"}`),
		"takes strings":             search(`, "filter": {"type": [{}]}}`),
		"keys per filter":           search(`, "filter": {` + keys + `"z": 1}}`),
		"is not fetched":            search(`, "@context": "https://other.example/context"}`),
		"auto, referrals or none":   search(`}, "federation": "all"`),
		"pageSize must be":          search(`}, "pageSize": -1`),
		"not one that this":         search(`}, "pageToken": "AAAA"`),
		"resultType must be":        call(t, a.Explore, "", `{}`),
		"facets must be an array":   facets(`{}`),
		"needs a field":             facets(`[{}]`),
		"limit must be":             facets(`[{"field": "type", "limit": 1.5}]`),
		"facets per request":        facets(`[` + strings.Repeat(`{"field": "type"},`, 16) + `{}]`),
		"cannot be read at":         list("filter", "type = 'a' OR type = 'b'"),
		`be read at ""`:             list("filter", "type = 'a' AND "),
		"cannot filter on":          list("colour", "red"),
		"only createdAfter":         list("filter", "type > 'a'"),
		"takes a date":              list("filter", "updatedAfter > 'May'"),
		"cannot order by":           list("orderBy", "name; DROP TABLE"),
	} {
		if got.status != http.StatusBadRequest || got.Get("errorCode").Text() != "INVALID_ARGUMENT" ||
			!strings.Contains(got.Get("message").Text(), message) {
			t.Errorf("want %q, got %d %s", message, got.status, got.Value)
		}
	}
	large := search(strings.Repeat(" ", 64<<10) + "}")
	want(t, large.names()+" "+large.Get("message").Text(), "413 the request is over the registry request size limit of 64 KiB")
}

func TestPageTokens(t *testing.T) {
	a := newAPI(t, maps("b1", "b2", "b3", "b4", "b5")...)
	for name, page := range map[string]func(a *API, token string) reply{
		"search": func(a *API, token string) reply {
			return call(t, a.Search, "", `{"query": {"text": "maps"}, "pageSize": 2, "pageToken": "`+token+`"}`)
		},
		"list": func(a *API, token string) reply { return call(t, a.List, "pageSize=2&pageToken="+token, "") },
	} {
		t.Run(name, func(t *testing.T) {
			refresh(t, a, maps("b1", "b2", "b3", "b4", "b5")...)
			first := page(a, "")
			token := first.Get("pageToken").Text()
			second := page(a, token)
			third := page(a, second.Get("pageToken").Text())
			want(t, first.names()+"|"+second.names()+"|"+third.names()+string(third.Get("pageToken")), "b1 b2|b3 b4|b5")

			// Another replica takes it, also when what follows has changed.
			want(t, page(newAPI(t, maps("b6", "b4", "b2", "b1")...), token).names(), "b4 b6")

			// Here it would skip b3, or repeat b2.
			for _, now := range [][]string{{"b2", "b3", "b4"}, {"b0", "b1", "b2"}, {"b1"}} {
				refresh(t, a, maps(now...)...)
				want(t, page(a, token).Get("reason").Text(), "page_token_expired")
			}
			other := call(t, a.Search, "", `{"query": {"text": "map"}, "pageToken": "`+token+`"}`)
			want(t, other.Get("message").Text(), "pageToken belongs to another query")
		})
	}
}

func TestPageSizes(t *testing.T) {
	var names []string
	for i := range 120 {
		names = append(names, fmt.Sprint(i))
	}
	a := newAPI(t, maps(names...)...)
	want(t, fmt.Sprint(
		call(t, a.Search, "", `{"query": {"text": "maps"}}`).Get("results").Len(),
		call(t, a.Search, "", `{"query": {"text": "maps"}, "pageSize": 500}`).Get("results").Len(),
		call(t, a.List, "", "").Get("items").Len(),
	), "10 100 20")
}

func TestExplore(t *testing.T) {
	a := newAPI(t, entry("a", `"description": "maps", "tags": ["x", "y"]`, "SOC2"),
		entry("b", `"description": "maps", "tags": ["x"], "trustManifest": {"attestations": [{"type": "HIPAA"}]}`),
		entry("c", `"tags": ["z"]`))
	got := call(t, a.Explore, "", `{"query": {"text": "maps"}, "resultType": {"facets":
		[{"field": "tags", "limit": 1}, {"field": "trustManifest.attestations.type"}, {"field": "none"}]}}`)
	want(t, string(got.Value), `{"resultType":"facets","facets":{"none":{"buckets":[],"otherCount":0},`+
		`"tags":{"buckets":[{"value":"x","count":2}],"otherCount":1},`+
		`"trustManifest.attestations.type":{"buckets":[{"value":"SOC2","count":1}],"otherCount":0}}}`)
	got = call(t, a.Explore, "", `{"resultType": {"facets": [{"field": "publisher"}]}}`)
	want(t, string(got.Get("facets", "publisher", "buckets")), `[{"value":"acme.example","count":3}]`)
}

func TestList(t *testing.T) {
	a := newAPI(t,
		entry("a", `"displayName": "Zed and Co", "updatedAt": "2026-03-01T01:00:00+09:00", "tags": ["x"]`),
		entry("b", `"displayName": "maps", "updatedAt": "2026-02-28T20:00:00Z", "type": "text/plain"`),
		entry("c", `"displayName": "Nautical Maps", "createdAt": "2026-01-02"`))
	for _, c := range [][3]string{
		{"filter", "displayName = 'MAPS'", "b c"},
		{"filter", `displayName="zed AND co"`, "a"},
		{"filter", "type = 'text/plain, text/html' and publisherId=did:web:acme.example", "b"},
		{"filter", "publisherId = 'other.example'", ""},
		{"filter", "updatedAfter > '2026-02-28T17:00:00Z'", "b"},
		{"filter", "createdAfter > '2026-01-01'", "c"},
		{"filter", "tags = x", "a"},
		{"type", "text/plain", "b"},
		{"orderBy", "name", "b c a"},
		{"orderBy", "updated_at DESC", "b a c"},
		{"orderBy", "type, displayName DESC", "a c b"},
	} {
		got := call(t, a.List, url.Values{c[0]: {c[1]}}.Encode(), "")
		if got.names() != c[2] || got.Get("total") != jsondoc.Int(int64(got.Get("items").Len())) {
			t.Errorf("%s=%s: got %s", c[0], c[1], got.Value)
		}
	}
}

func TestRetrieve(t *testing.T) {
	a := newAPI(t, entry("a", ` "score" : 1.0 `), entry("denied", ""))
	get := func(identifier string) reply {
		return call(t, func(w http.ResponseWriter, r *http.Request, v View) { a.Retrieve(w, r, v, identifier) }, "", "")
	}
	got := get(prefix + "a")
	want(t, string(got.Get("score")), "1.0")
	want(t, get(prefix+"A").names(), "404")
	want(t, get("weather").names(), "400")
	want(t, get(prefix+"denied").names()+get(prefix+"denied").Get("reason").Text(), "403denied")

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("If-None-Match", got.header.Get("ETag"))
	w := httptest.NewRecorder()
	a.Retrieve(w, r, openView{}, prefix+"a")
	want(t, fmt.Sprint(w.Code), "304")
}

// FuzzRequests checks that no request makes the registry fail, or answer with what is not JSON.
func FuzzRequests(f *testing.F) {
	a := newAPI(f, maps("a", "b", "c")...)
	f.Add(`{"query":{"@context":{"a":"b:"},"text":"maps","filter":{"a:b.c":[1,"x"]}},"pageSize":1,"pageToken":""}`)
	f.Add(`{"query":{"text":"maps"},"resultType":{"facets":[{"field":"type","limit":1,"minCount":2}]}}`)
	f.Add(`filter=type%3D'a'+AND+createdAfter>2026-01-01&orderBy=name+DESC&pageToken=AAAAAQAAAAAAAAAAAAAAAAAAAAA`)
	f.Fuzz(func(t *testing.T, input string) {
		for _, handler := range []route{a.Search, a.Explore, a.List} {
			if got := call(t, handler, input, input); got.status >= http.StatusInternalServerError {
				t.Fatal(got.Value)
			}
		}
	})
}
