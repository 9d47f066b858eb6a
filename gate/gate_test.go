package gate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

type value = jsondoc.Value

const (
	aic      = catalog.AICatalog
	registry = "https://registry.example"
	audited  = "version: 1\nrules: [require: {attestations: [type: SOC2]}]\ndeny: [match: {tags: withdrawn}]"
)

type world struct {
	testing.TB
	server *testpub.Server
	opts   gate.Options
}

func newWorld(tb testing.TB) *world {
	w := &world{TB: tb, server: testpub.NewServer(tb)}
	w.opts.Verify.HTTPClient = w.server.Client()
	var err error
	w.opts.Policy, err = policy.Parse([]byte(audited))
	testpub.WantError(tb, err, "")
	return w
}

func cardOf(host string) value {
	return value(`{"remotes": [{"type": "streamable-http", "url": "https://` + host + `/mcp"}]}`)
}

// entry puts a server's card, report and endpoint on a host of their own.
func (w *world) entry(domain, name string) (entry, report value) {
	host := name + "." + domain
	w.server.Put("https://"+host+"/card", string(cardOf(host)))
	w.server.Put("https://"+host+"/report", "report")
	w.server.Put("https://"+host+"/mcp", "hello")
	return testpub.Entry("urn:air:"+domain+":"+name, "https://"+host+"/card", cardOf(host)), testpub.Attestation("SOC2", "https://"+host+"/report", "report")
}

func (w *world) good(s *testpub.Signer, name string) value {
	entry, report := w.entry(strings.TrimPrefix(s.ID, "did:web:"), name)
	return s.Sign(aic, entry, report)
}

func (w *world) publish(domain string, entries ...value) {
	w.server.Put("https://"+domain+"/.well-known/ard.json", string(testpub.Manifest(entries...)))
}

func (w *world) results(results ...string) {
	w.server.Put(registry+"/search", `{"results":[`+strings.Join(results, ",")+`]}`)
}

func (w *world) gate() *gate.Gate {
	g, err := gate.New(w.opts)
	if err != nil {
		w.Fatal(err)
	}
	return g
}

func (w *world) resolve(source string) *gate.Result {
	r, err := w.gate().Resolve(w.Context(), source)
	if err != nil {
		w.Fatal(err)
	}
	return r
}

func get(ctx context.Context, r *gate.Result, url string, edits ...func(*http.Request)) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, edit := range edits {
		edit(req)
	}
	resp, err := (&http.Client{Transport: r.Transport()}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func allowed(r *gate.Result) (identifiers []string) {
	for _, e := range r.Allowed {
		identifiers = append(identifiers, strings.TrimPrefix(e.Identifier, "urn:air:"))
	}
	return identifiers
}

func TestNothingReachesADeniedEntry(t *testing.T) {
	w := newWorld(t)
	acme := w.server.Publisher("acme.example")
	unsigned, _ := w.entry("acme.example", "bad-unsigned")
	unaudited, other := w.entry("acme.example", "bad-unaudited")
	withdrawn, report := w.entry("acme.example", "bad-withdrawn")
	vouched, claim := w.entry("acme.example", "bad-vouched")
	w.publish("acme.example", w.good(acme, "good"), unsigned, acme.Sign(aic, unaudited, other.SetText("type", "ISO")),
		acme.Sign(aic, withdrawn.Set("tags", `["withdrawn"]`), report), w.good(acme, "bad-tampered").Set("x", "1"),
		w.server.Publisher("stranger.example").SignRelease(aic, acme.Sign(aic, vouched), claim))
	r := w.resolve("acme.example")
	if len(r.Allowed) != 1 || string(r.Allowed[0].Artifact) != string(cardOf("good.acme.example")) || r.Allowed[0].Signer != acme.ID {
		t.Fatalf("allowed: %+v", r.Allowed)
	}
	var reasons []string
	for _, refusal := range r.Refused {
		reasons = append(reasons, fmt.Sprint(refusal.Reason, "/", refusal.Cause))
		if err := get(t.Context(), r, "https://"+refusal.Identifier[len("urn:air:acme.example:"):]+".acme.example/mcp"); !errors.Is(err, gate.ErrRefused) {
			t.Errorf("%s: %v", refusal.Identifier, err)
		}
	}
	if want := []string{
		"not_verified/unsigned", "attestation_missing/artifact_unchecked", "denied/artifact_unchecked",
		"not_verified/entry_modified", "attestation_missing/artifact_unchecked",
	}; !slices.Equal(reasons, want) {
		t.Errorf("refused for %q", reasons)
	}
	if i := slices.IndexFunc(w.server.Requests(), func(url string) bool { return strings.Contains(url, "bad-") }); i >= 0 {
		t.Errorf("%s was requested", w.server.Requests()[i])
	}
}

func TestTransport(t *testing.T) {
	const endpoint = "https://good.acme.example/mcp"
	w := newWorld(t)
	acme := w.server.Publisher("acme.example")
	now := acme.IssuedAt
	w.opts.Verify.Now = func() time.Time { return now }
	w.publish("acme.example", w.good(acme, "good"))
	r := w.resolve("https://acme.example/.well-known/ard.json")
	refused := func(url string, edits ...func(*http.Request)) {
		t.Helper()
		if err := get(t.Context(), r, url, edits...); !errors.Is(err, gate.ErrRefused) {
			t.Errorf("%s: %v", url, err)
		}
	}
	testpub.WantError(t, get(t.Context(), r, "https://GOOD.acme.example:443/mcp"), "")
	for _, url := range []string{
		endpoint + "/admin", endpoint + "2", endpoint + "?tenant=b", endpoint + "/../card", "https://good.acme.example/card",
		"http://good.acme.example/mcp", "https://good.acme.example:8443/mcp", "https://acme.example/mcp",
	} {
		refused(url)
	}
	refused(endpoint, func(req *http.Request) { req.Host = "other.acme.example" })
	w.server.Handle(endpoint, http.RedirectHandler("https://evil.example/mcp", http.StatusTemporaryRedirect).ServeHTTP)
	refused(endpoint)

	w.server.Handle(endpoint, func(w http.ResponseWriter, req *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	})
	now = acme.ExpiresAt.Add(-100 * time.Millisecond)
	refused(endpoint) // an open stream is cut off
	sent := w.server.Count(endpoint)
	now = acme.ExpiresAt
	refused(endpoint)
	if w.server.Count(endpoint) != sent || w.server.Count("https://evil.example/mcp") != 0 {
		t.Errorf("requests: %q", w.server.Requests())
	}
	if r = (&gate.Result{Allowed: r.Allowed}); !errors.Is(get(t.Context(), r, endpoint), gate.ErrRefused) {
		t.Error("a Result made by hand reaches an endpoint")
	}
}

func TestEndpoints(t *testing.T) {
	w := newWorld(t)
	acme := w.server.Publisher("acme.example")
	w.opts.Verify.AllowUnpinned = true
	live, report := w.entry("acme.example", "live")
	agent := testpub.Entry("urn:air:acme.example:agent", "", `{"url":"https://a.example/rpc","supportedInterfaces":[
		{"url":"https://a.example/rest"},{"url":"http://a.example/"},{"url":"https://a.example/${TOKEN}"}]}`)
	w.publish("acme.example", acme.Sign(catalog.ARD, live.Without("digest"), report), acme.Sign(aic, agent.SetText("type", "application/a2a-agent-card+json"), report))
	r := w.resolve("acme.example")
	if got := fmt.Sprint(r.Allowed[0].Endpoints, r.Allowed[0].Artifact == nil, r.Allowed[1].Endpoints); got != "[https://live.acme.example/card] true [https://a.example/rpc https://a.example/rest]" {
		t.Error(got)
	}
}

func TestSearchTakesOnlyIdentifiers(t *testing.T) {
	w := newWorld(t)
	acme, atlas := w.server.Publisher("acme.example"), w.server.Publisher("atlas.example")
	unsigned, _ := w.entry("acme.example", "unsigned")
	w.publish("acme.example", w.good(acme, "weather"), w.good(acme, "unasked"), unsigned, w.good(atlas, "withdrawn"))
	w.publish("atlas.example", w.good(atlas, "maps"))
	w.server.Handle("https://slow.example/*", func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	w.results(`{"identifier":"urn:air:slow.example:a","score":100}`, `{"identifier":"urn:air:acme.example:unsigned","score":99}`,
		`{"identifier":"urn:air:acme.example:weather","score":1,"url":"https://evil.example/card"}`, `{"identifier":"urn:air:atlas.example:maps","score":50}`,
		string(w.good(atlas, "withdrawn")), `{"identifier":"urn:air:dead.example:a"}`, `{"identifier":"other"}`)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	r, err := w.gate().Search(ctx, gate.Query{Registry: registry, Text: "weather"})
	if err != nil {
		t.Fatal(err)
	}
	var causes []verify.Reason
	for _, refusal := range r.Refused {
		causes = append(causes, refusal.Cause)
	}
	if got := fmt.Sprint(allowed(r), causes); got != "[atlas.example:maps acme.example:weather] [manifest_unavailable unsigned not_published manifest_unavailable unsigned]" {
		t.Error(got)
	}
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "https://evil.example/card differs") {
		t.Errorf("warnings: %q", r.Warnings)
	}
	for _, host := range []string{"evil.example", "unasked.acme.example", "withdrawn.atlas.example"} {
		if w.server.Count("https://"+host+"/card") != 0 {
			t.Errorf("%s was contacted", host)
		}
	}
}

func TestSearchOpensNestedManifestsAsNeeded(t *testing.T) {
	const teamURL = "https://acme.example/team.json"
	w := newWorld(t)
	acme := w.server.Publisher("acme.example")
	team := testpub.Manifest(w.good(acme, "inner"), w.good(acme, "other"), w.good(w.server.Publisher("atlas.example"), "foreign"))
	w.server.Put(teamURL, string(team))
	w.publish("acme.example", w.good(acme, "top"), testpub.Entry("urn:air:acme.example:team", teamURL, team).SetText("type", "application/ai-catalog+json"))
	for i, c := range [][2]string{{"top", "[acme.example:top]"}, {"inner", "[acme.example:inner]"}, {"team", "[acme.example:inner acme.example:other]"}} {
		w.results(`{"identifier":"urn:air:acme.example:` + c[0] + `"}`)
		r, err := w.gate().Search(t.Context(), gate.Query{Registry: registry, Text: "a"})
		if err != nil || fmt.Sprint(allowed(r)) != c[1] || len(r.Refused) > 0 || w.server.Count(teamURL) != i {
			t.Errorf("%s: %+v, %v, after %d requests", c[0], r, err, w.server.Count(teamURL))
		}
	}
}

func TestSlowSignerCostsOnlyItsEntries(t *testing.T) {
	w := newWorld(t)
	w.publish("acme.example", w.good(testpub.NewSigner(t, "slow.example"), "a"), w.good(w.server.Publisher("acme.example"), "weather"))
	w.server.Handle("https://slow.example/*", func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	defer cancel()
	r, err := w.gate().Resolve(ctx, "acme.example")
	if err != nil || fmt.Sprint(allowed(r)) != "[acme.example:weather]" || r.Refused[0].Cause != verify.IdentityUnavailable {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestConcurrentUseSharesDIDDocuments(t *testing.T) {
	w := newWorld(t)
	w.publish("acme.example", w.good(w.server.Publisher("acme.example"), "weather"))
	g := w.gate()
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			r, err := g.Resolve(t.Context(), "acme.example")
			if err == nil {
				err = get(t.Context(), r, "https://weather.acme.example/mcp")
			}
			testpub.WantError(t, err, "")
		})
	}
	if wg.Wait(); w.server.Count("https://acme.example/.well-known/did.json") != 1 {
		t.Error("the DID document was not fetched exactly once")
	}
	_, err := gate.New(gate.Options{})
	testpub.WantError(t, err, "needs a policy")
}

// BenchmarkPublishers resolves 200 publishers that answer each request in
// 50 ms: in one search, and one at a time.
func BenchmarkPublishers(b *testing.B) {
	const publishers = 200
	w := newWorld(b)
	var results []string
	for i := range publishers {
		domain := fmt.Sprintf("p%d.example", i)
		signer := w.server.Publisher(domain)
		entry := testpub.Entry("urn:air:"+domain+":a", "", cardOf(domain))
		w.publish(domain, signer.Sign(aic, entry, testpub.Attestation("SOC2", "data:,report", "report")))
		results = append(results, `{"identifier":"urn:air:`+domain+`:a"}`)
	}
	w.results(results...)
	w.server.Delay = 50 * time.Millisecond
	for b.Loop() {
		w.opts.Verify.HTTPClient = w.server.Client()
		start := time.Now()
		r, err := w.gate().Search(b.Context(), gate.Query{Registry: registry, Text: "a", Limit: publishers})
		if err != nil || len(r.Allowed) != publishers {
			b.Fatal(r, err)
		}
		together := time.Since(start)
		w.opts.Verify.HTTPClient = w.server.Client()
		start = time.Now()
		for i := range publishers {
			w.resolve(fmt.Sprintf("p%d.example", i))
		}
		b.ReportMetric(together.Seconds(), "s/search")
		b.ReportMetric(time.Since(start).Seconds(), "s/one-at-a-time")
		b.ReportMetric(float64(time.Since(start))/float64(together), "times-faster")
	}
}
