package gate_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

func (w *world) allowAll() {
	w.opts.Policy, _ = policy.Parse([]byte("version: 1\nrules: [{}]"))
}

func server(name string, card value) value {
	return testpub.Entry("urn:air:acme.example:"+name, "", card)
}

func TestManySources(t *testing.T) {
	w := newWorld(t)
	acme, atlas := w.server.Publisher("acme.example"), w.server.Publisher("atlas.example")
	w.publish("acme.example", w.good(acme, "weather"))
	w.publish("atlas.example", w.good(acme, "weather").Set("trustManifest", "{}"), w.good(atlas, "maps"))
	sources := []gate.Source{{Name: "atlas.example"}, {Name: "dead.example"}, {Name: "acme.example"}, {Name: "acme.example"}}
	r, err := w.gate().Decide(t.Context(), sources...)
	testpub.WantError(t, err, "")
	if got := fmt.Sprint(allowed(r), r.Allowed[0].Source, r.Incomplete); got != "[acme.example:weather atlas.example:maps]acme.exampletrue" {
		t.Error(got)
	}
	if len(r.Warnings) != 1 || !strings.HasPrefix(r.Warnings[0], "dead.example is left out") || len(r.Report.Documents) != 3 {
		t.Errorf("warnings %q, documents %+v", r.Warnings, r.Report.Documents)
	}
	if r.Report.Policy != catalog.Sum([]byte(audited)) || r.Report.Time.IsZero() {
		t.Errorf("the report is of policy %q at %v", r.Report.Policy, r.Report.Time)
	}
	for _, url := range []string{"https://acme.example/.well-known/did.json", "https://weather.acme.example/card"} {
		if n := w.server.Count(url); n != 1 {
			t.Errorf("%d requests for %s", n, url)
		}
	}

	report, err := gate.Verify(t.Context(), w.opts, sources[1:]...)
	if err != nil || report.Status() != verify.Inconclusive {
		t.Errorf("%+v, %v", report, err)
	}
	_, err = w.gate().Decide(t.Context(), sources[1], gate.Source{Name: "gone.example"})
	testpub.WantError(t, err, "gone.example")
	_, err = w.gate().Decide(t.Context())
	testpub.WantError(t, err, "no source")
}

func TestAllRoutesJoinsTheEntries(t *testing.T) {
	w := newWorld(t)
	acme := w.server.Publisher("acme.example")
	w.publish("acme.example", w.good(acme, "weather"))
	w.server.Put("https://acme.example/robots.txt", "Agentmap: https://acme.example/more.json\n")
	w.server.Put("https://acme.example/more.json", string(testpub.Manifest(w.good(acme, "weather"), w.good(acme, "notes"))))
	if got := fmt.Sprint(allowed(w.resolve("acme.example"))); got != "[acme.example:weather]" {
		t.Error(got)
	}
	w.opts.AllRoutes = true
	if got := fmt.Sprint(allowed(w.resolve("acme.example"))); got != "[acme.example:weather acme.example:notes]" {
		t.Error(got)
	}
}

func TestAResultIsHeldToItsVersionAndType(t *testing.T) {
	const id = "urn:air:acme.example:a"
	w := newWorld(t)
	w.allowAll()
	acme := w.server.Publisher("acme.example")
	w.publish("acme.example", acme.Sign(aic, server("a", "{}").SetText("version", "1.9.0")), acme.Sign(aic, server("a", "{}").SetText("version", "1.10.0")))
	for hit, want := range map[gate.Hit]string{
		{Identifier: id}:                                      "1.9.0 1.10.0 newest 1.10.0",
		{Identifier: id, Version: "1.9.0"}:                    "1.9.0 newest 1.9.0",
		{Identifier: id, Type: "application/mcp-server+json"}: "1.9.0 1.10.0 newest 1.10.0",
		{Identifier: id, Version: "2.0.0"}:                    "not_published",
		{Identifier: id, Type: "text/markdown"}:               "not_published",
	} {
		r, err := w.gate().Check(t.Context(), hit)
		testpub.WantError(t, err, "")
		var got []string
		for _, e := range r.Allowed {
			got = append(got, e.Version)
		}
		for _, e := range r.Newest() {
			got = append(got, "newest "+e.Version)
		}
		for _, refusal := range r.Refused {
			got = append(got, string(refusal.Cause))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v gives %q", hit, got)
		}
	}
}

func TestPrivateEndpointsAreLeftOut(t *testing.T) {
	w := newWorld(t)
	w.allowAll()
	w.opts.Verify.AllowUnpinned = true
	acme := w.server.Publisher("acme.example")
	live := server("live", "{}").Without("data", "digest").SetText("url", "https://localhost/mcp")
	w.publish("acme.example", acme.Sign(aic, server("card", cardOf("localhost"))), acme.Sign(catalog.ARD, live))
	r := w.resolve("acme.example")
	for _, e := range r.Allowed {
		if len(e.Endpoints)+len(e.Interfaces) > 0 || !strings.Contains(e.NoEndpoint, "AllowPrivate") {
			t.Errorf("%s has %q, because %q", e.Identifier, e.Endpoints, e.NoEndpoint)
		}
	}
	config := w.server.Config()
	config.AllowPrivate = []string{"localhost"}
	w.opts.Verify.HTTPClient = fetch.NewClient(config)
	if r = w.resolve("acme.example"); len(r.Allowed) != 2 || len(r.Allowed[0].Endpoints)+len(r.Allowed[1].Endpoints) != 2 {
		t.Errorf("allowed: %+v", r.Allowed)
	}
}

func TestARelativeEndpointNeedsASignedURL(t *testing.T) {
	const card = `{"transport":{"endpoint":"/mcp"}}`
	w := newWorld(t)
	w.opts.Policy, _ = policy.Parse([]byte("version: 1\nrules: [require: {covers: release}]"))
	acme := w.server.Publisher("acme.example")
	w.server.Put("https://acme.example/card", card)
	w.server.Put("https://evil.example/card", card)
	entry := func(name string) value {
		return testpub.Entry("urn:air:acme.example:"+name, "https://acme.example/card", card)
	}
	w.publish("acme.example", acme.Sign(aic, entry("a")), acme.SignRelease(aic, entry("b")).SetText("url", "https://evil.example/card"))
	r := w.resolve("acme.example")
	if got := fmt.Sprint(r.Allowed[0].Endpoints, r.Allowed[1].Endpoints); got != "[https://acme.example/mcp] []" {
		t.Error(got)
	}
}

func TestASignedToolListNeverLapsesIntoNoPin(t *testing.T) {
	const listURL, list = "https://acme.example/tools.json", `{"tools":[{"name":"a"}]}`
	w := newWorld(t)
	w.allowAll()
	acme := w.server.Publisher("acme.example")
	pin := testpub.Attestation("MCP-Tools", listURL, list)
	want := func(entry value, lists string, unavailable bool) gate.Entry {
		t.Helper()
		w.publish("acme.example", entry)
		e := w.resolve("acme.example").Allowed[0]
		if got := fmt.Sprintf("%s", e.ToolLists); got != lists || e.ToolsUnavailable != unavailable {
			t.Errorf("the lists are %s; unavailable: %v", got, e.ToolsUnavailable)
		}
		return e
	}
	entry := server("a", cardOf("acme.example"))
	w.server.Put(listURL, list)
	end := acme.IssuedAt.Add(time.Hour)
	if e := want(acme.Sign(aic, entry, pin.SetText("validUntil", text.Time(end))), "["+list+"]", false); !e.Until.Equal(end) {
		t.Errorf("the allowance lasts until %v", e.Until)
	}
	want(w.server.Publisher("stranger.example").SignRelease(aic, acme.Sign(aic, entry), pin), "[]", false)
	want(acme.Sign(aic, entry, pin.Without("digest")), `[{"tools":[]}]`, false)
	want(acme.Sign(aic, entry, pin.SetText("validUntil", "2020-01-01T00:00:00Z")), `[{"tools":[]}]`, false)
	w.server.Handle(listURL, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	want(acme.Sign(aic, entry, pin), `[{"tools":[]}]`, true)
}

func TestOnlyAttestationsThatCountGoOut(t *testing.T) {
	w := newWorld(t)
	w.opts.Policy, _ = policy.Parse([]byte("version: 1\nrules: [require: {cel: 'attestations.all(a, a.issuer != \"\")'}]"))
	acme := w.server.Publisher("acme.example")
	claim := func(typ string) jsondoc.Value { return testpub.Attestation(typ, "data:,report", "report") }
	own := acme.Sign(aic, server("a", "{}"), claim("Own"), claim("Unpinned").Without("digest"))
	w.publish("acme.example", w.server.Publisher("stranger.example").SignRelease(aic, own, claim("SOC2")))
	if got := w.resolve("acme.example").Allowed[0].Attestations; len(got) != 1 || got[0].Type != "Own" {
		t.Errorf("%+v", got)
	}
}

func TestAllAttestationsChecksWhatNoRuleNeeds(t *testing.T) {
	w := newWorld(t)
	w.opts.Policy, _ = policy.Parse([]byte(`version: 1
rules: [{}, {match: {tags: bank}, require: {attestations: [{type: SOC2, issuers: did:web:assessor.example}]}}]`))
	own := w.server.Publisher("acme.example").Sign(aic, server("a", "{}"))
	report := testpub.Attestation("SOC2", "data:,report", "report")
	w.publish("acme.example", w.server.Publisher("assessor.example").SignRelease(aic, own, report))
	for all, want := range map[bool]int{false: 0, true: 1} {
		w.opts.AllAttestations = all
		if got := w.resolve("acme.example").Allowed[0].Attestations; len(got) != want {
			t.Errorf("with %v: %+v", all, got)
		}
	}
}
