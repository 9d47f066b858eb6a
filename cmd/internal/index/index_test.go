package index_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

const prefix = "urn:air:acme.example:mcp:"

func facts(name string, vouched jsondoc.Value) index.Facts {
	return index.Facts{
		Identifier: prefix + name, Type: "application/mcp-server-card+json",
		JSON: string(vouched), Vouched: vouched, Signer: "did:web:acme.example",
	}
}

func entry(name string, vouched jsondoc.Value) *index.Entry {
	return index.NewEntry(facts(name, vouched))
}

func build(tb testing.TB, entries ...*index.Entry) *index.Index {
	tb.Helper()
	x, err := index.New(tb.Context(), entries)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = x.Close() })
	return x
}

// search returns the names of the hits.
func search(tb testing.TB, x *index.Index, text string, filter index.Filter, n int) string {
	tb.Helper()
	hits, err := x.Search(tb.Context(), nil, text, filter, n)
	if err != nil {
		tb.Fatalf("%q: %v", text, err)
	}
	var names []string
	for _, hit := range hits {
		if hit.Score < 1 || hit.Score > 100 {
			tb.Errorf("%q: %s scores %d", text, hit.Identifier, hit.Score)
		}
		names = append(names, strings.TrimPrefix(hit.Identifier, prefix))
	}
	return strings.Join(names, " ")
}

func sample(tb testing.TB) *index.Index {
	withCard := facts("c", `{}`)
	withCard.Card = `{"name": "abacus", "description": "Adds numbers"}`
	withCard.JSON = `{"description": "unsigned flights"}`
	return build(tb,
		entry("a", `{"displayName": "WeatherTool", "description": "Forecasts for a city", "tags": ["météo"]}`),
		entry("b", `{"displayName": "Who", "description": "Books flights", "representativeQueries": ["weather delays"]}`),
		index.NewEntry(withCard),
	)
}

func TestSearch(t *testing.T) {
	x := sample(t)
	for text, want := range map[string]string{
		"what is the weather":  "a b", // the name counts for more than an example
		"forecasting":          "a",
		"weathertool":          "a",
		"METEO":                "a",
		"who":                  "b",
		"add a number":         "c", // from the verified card
		"unsigned":             "",
		"?!":                   "",
		"flights NOT books":    "b",
		`"flights`:             "b",
		"name:flights":         "b",
		"fli*":                 "",
		"NEAR(city, flights)":  "a b",
		"'; DROP TABLE x; --":  "",
		"^city\x00 AND zebras": "a",
	} {
		got := strings.Fields(search(t, x, text, nil, 10))
		if strings.HasPrefix(text, "NEAR") {
			slices.Sort(got)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q finds %q, want %q", text, got, want)
		}
	}
}

func TestFilterComesBeforeTheLimit(t *testing.T) {
	var entries []*index.Entry
	for i := range 30 {
		entries = append(entries, entry(fmt.Sprintf("%02d", i), jsondoc.Value(fmt.Sprintf(`{"description":"maps","n":%d}`, i))))
	}
	filter := index.Filter{index.OneOf(index.Context(nil).Path("n"), []string{"25", "28", "29"})}
	if got := search(t, build(t, entries...), "maps", filter, 2); got != "25 28" {
		t.Errorf("got %q", got)
	}
}

func TestTooManyWords(t *testing.T) {
	var text strings.Builder
	for i := range 257 {
		fmt.Fprintf(&text, "w%d ", i)
	}
	_, err := sample(t).Search(t.Context(), nil, text.String(), nil, 1)
	testpub.WantError(t, err, "words per query limit of 256")
}

func matches(tb testing.TB, e *index.Entry, context jsondoc.Value, key, value string) bool {
	tb.Helper()
	c, err := index.ParseContext(context)
	if err != nil {
		tb.Fatal(err)
	}
	return index.Filter{index.OneOf(c.Path(key), []string{value})}.Matches(e)
}

func TestFilterPaths(t *testing.T) {
	e := entry("a", `{"@context": ["https://agenticresourcediscovery.org/context/v1", {"x": "https://v.example/ns#"}],
		"x:tier": "gold", "tags": ["a", "b"], "metadata": {"seats": 5, "free": true, "at": [{"city": "Oslo"}]},
		"extensions": {"com.acme.plan": {"name": "pro"}}}`)
	const context = `{"y": "https://v.example/ns#", "kind": {"@id": "ard:mediaType"}}`
	for _, c := range []struct {
		key, value string
		want       bool
	}{
		{"tags", "b", true},
		{"tags", "B", false},
		{"metadata.seats", "5", true},
		{"metadata.free", "true", true},
		{"metadata.at.city", "Oslo", true},
		{"metadata.at", "Oslo", false},
		{"extensions.com.acme.plan.name", "pro", true},
		{"publisher", "ACME.example", true},
		{"type", "Application/MCP-Server-Card+JSON; v=1", true},
		{"kind", "application/mcp-server-card+json", true},
		{"y:tier", "gold", true},
		{"https://v.example/ns#tier", "gold", true},
		{"x:tier", "gold", false}, // the query does not bind x
		{"tier", "gold", false},
	} {
		if got := matches(t, e, context, c.key, c.value); got != c.want {
			t.Errorf("%s = %s: got %v", c.key, c.value, got)
		}
	}
}

func TestTrustIsOnlyWhatWasVerified(t *testing.T) {
	const claim = `{"identity": "did:web:bank.example", "attestations": [{"type": "SOC2"}]}`
	boaster := facts("boaster", `{"@context": {"t": "ard:trustManifest", "p": "ard:publisher"},
		"trustManifest": `+claim+`, "trustManifests": [`+claim+`], "TrustManifest": `+claim+`,
		"ard:trustManifest": `+claim+`, "https://agenticresourcediscovery.org/ns#trustManifest": `+claim+`,
		"t": `+claim+`, "trustManifest.attestations.type": "SOC2", "trustManifest.attestations": [{"type": "SOC2"}],
		"attestations": [{"type": "SOC2"}], "host": {"trustManifest": `+claim+`}, "data": {"trustManifest": `+claim+`},
		"publisher": "bank.example", "p": "bank.example", "ard:mediaType": "text/plain"}`)
	boaster.Attestations = []verify.Attestation{{Type: "SOC2", Status: verify.AttestationUnpinned}}
	audited := facts("audited", `{}`)
	audited.Attestations = []verify.Attestation{{Type: "SOC2", Status: verify.AttestationVerified}}
	liar, honest := index.NewEntry(boaster), index.NewEntry(audited)

	const context = `{"trust": "https://agenticresourcediscovery.org/ns#trustManifest"}`
	for _, term := range []string{
		"trustManifest.", "trustManifests.", "TrustManifest.", "ard:trustManifest.", "trust.", "",
		"https://agenticresourcediscovery.org/ns#trustManifests.",
	} {
		key := term + "attestations.type"
		if matches(t, liar, context, key, "SOC2") || matches(t, liar, context, term+"identity", "did:web:bank.example") {
			t.Errorf("%s sees a claim", term)
		}
		if !matches(t, honest, context, key, "SOC2") {
			t.Errorf("%s misses a verified attestation", key)
		}
	}
	for key, value := range map[string]string{
		"host.trustManifest.attestations.type": "SOC2", "data.trustManifest.attestations.type": "SOC2",
		"publisher": "bank.example", "type": "text/plain",
	} {
		if matches(t, liar, "", key, value) {
			t.Errorf("%s sees a claim", key)
		}
	}
	if !matches(t, liar, "", "trustManifest.identity", "did:web:acme.example") {
		t.Error("the verified signer is not the identity")
	}
}

func TestCount(t *testing.T) {
	entries := []*index.Entry{
		entry("a", `{"tags": ["x", "x", "y", "z"]}`), entry("b", `{"tags": ["x", "y"]}`), entry("c", `{"tags": "x"}`),
	}
	tags := index.Context(nil).Path("tags")
	for _, c := range []struct {
		most, minCount int
		want           string
	}{
		{20, 1, "{[{x 3} {y 2} {z 1}] 0}"},
		{1, 1, "{[{x 3}] 2}"}, // entries, and not their three values
		{20, 2, "{[{x 3} {y 2}] 0}"},
	} {
		if got := fmt.Sprint(index.Count(entries, tags, c.most, c.minCount)); got != c.want {
			t.Errorf("%d buckets of %d: got %s, want %s", c.most, c.minCount, got, c.want)
		}
	}
}

func TestSwapFailsNoSearch(t *testing.T) {
	live, err := index.NewLive(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer live.Close()
	swap := func() {
		next, err := index.New(t.Context(), []*index.Entry{entry("a", `{"description": "maps"}`)})
		if err == nil {
			err = live.Swap(next)
		}
		if err != nil {
			t.Error(err)
		}
	}
	swap()
	var searchers sync.WaitGroup
	for range 4 {
		searchers.Go(func() {
			for range 100 {
				x, release := live.Acquire()
				hits, err := x.Search(t.Context(), nil, "maps", nil, 10)
				release()
				if err != nil || len(hits) != 1 {
					t.Errorf("%d hits, %v", len(hits), err)
				}
			}
		})
	}
	for range 20 {
		swap()
	}
	searchers.Wait()
}

func FuzzSearch(f *testing.F) {
	x := sample(f)
	f.Add(`weather" OR "x`)
	f.Add("a\u0301 \u0301 NEAR(")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := x.Search(t.Context(), nil, text, nil, 10)
		if err != nil && !strings.Contains(err.Error(), "words per query") {
			t.Fatal(err)
		}
	})
}

// FuzzTrust looks for an entry and a context under which a trust path sees the entry's own word.
func FuzzTrust(f *testing.F) {
	f.Add(`{"@context":{"t":"ard:trustManifest"},"t":{"attestations":[{"type":"SOC2"}]}}`, `{"a":"a:b"}`, "a.b")
	f.Fuzz(func(t *testing.T, vouched, context, key string) {
		doc, err := jsondoc.Parse([]byte(vouched))
		if err != nil {
			return
		}
		e := entry("a", doc.Root)
		for value := range e.Values(index.Context(nil).Path("trustManifest.attestations.type")) {
			t.Fatalf("the attestation %q was not verified", value)
		}
		doc, _ = jsondoc.Parse([]byte(context))
		c, _ := index.ParseContext(doc.Root)
		index.Count([]*index.Entry{e}, c.Path(key), 1, 1)
	})
}
