//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

func emptyLock(tb testing.TB) string {
	data, err := new(policy.Lock).Marshal()
	check(tb, err)
	return string(data)
}

func described(name string) jsondoc.Value {
	return mcpEntry("urn:air:acme.example:mcp:"+name, "https://acme.example/mcp").SetText("description", "maps")
}

func TestTrustFiltersSeeOnlyWhatIsVerified(t *testing.T) {
	w := newWorld(t, `{version: 1, rules: [{name: everyone, require: {covers: release}},
		{name: audited, match: {publisher: [bank.example]},
		require: {attestations: [{type: SOC2-Type2, issuers: ["did:web:auditor.example"]}]}}]}`)
	report := w.attest("SOC2-Type2", "a report")
	const unpinned = `{"type": "SOC2-Type2", "uri": "https://reports.example/any"}`
	sign := func(e jsondoc.Value, attestations ...jsondoc.Value) jsondoc.Value {
		return w.acme.Sign(catalog.AICatalog, e, attestations...)
	}
	w.publish(
		sign(described("own"), report),
		w.Publisher("auditor.example").Sign(catalog.AICatalog, sign(described("named")), report),
		w.Publisher("stranger.example").Sign(catalog.AICatalog, sign(described("stranger")), report),
		sign(described("unpinned"), unpinned),
		sign(described("missing"), testpub.Attestation("SOC2-Type2", "https://reports.example/gone", "x")),
		sign(described("typed")).Set("trustManifest", jsondoc.Absent.Set("attestations", jsondoc.Array(report))),
		w.acme.SignRelease(catalog.AICatalog, described("release")).Set("tags", `["zebra"]`),
	)
	g := w.start("acme.example")

	const audited = "urn:air:acme.example:mcp:named urn:air:acme.example:mcp:own"
	for _, key := range []string{"trustManifest.attestations.type", "trustManifests.attestations.type"} {
		if got := g.search("maps", `"`+key+`": ["SOC2-Type2"]`); got.identifiers() != audited {
			t.Errorf("%s finds %s", key, got.identifiers())
		}
		facet := g.do("/explore", `{"resultType": {"facets": [{"field": "`+key+`"}]}}`).Get("facets", key, "buckets")
		if facet != `[{"value":"SOC2-Type2","count":2}]` {
			t.Errorf("%s counts %s", key, facet)
		}
	}

	// The last entry is allowed, but its description and tags are unsigned.
	if g.do("/agents", "").Get("total") != "7" || strings.Contains(g.search("maps zebra", "").body, "mcp:release") ||
		g.search("release", `"tags": "zebra"`).identifiers() != "" || g.search("release", "").identifiers() == "" {
		t.Error("an unsigned member was ranked or filtered on")
	}
}

func TestEntriesKeepTheirSignatures(t *testing.T) {
	w := newWorld(t, allowAll)
	entry := described("a").Set("metadata", `{"price": 1.50, "note": "a < b \u2028 é"}`)
	w.publish(w.acme.Sign(catalog.ARD, w.acme.Sign(catalog.AICatalog, entry)))
	g := w.start("acme.example")

	served := []jsondoc.Value{g.do("/agents/urn:air:acme.example:mcp:a", "").Value}
	for e := range g.do("/agents", "").Get("items").Elements() {
		served = append(served, e)
	}
	for e := range g.search("maps", "").Get("results").Elements() {
		served = append(served, e.Without("score", "source", "gateway"))
	}
	rules, err := policy.Parse([]byte(allowAll))
	check(t, err)
	consumer, err := gate.New(gate.Options{Policy: rules, Verify: verify.Options{HTTPClient: w.Client()}})
	check(t, err)
	verified := 0
	for _, e := range served {
		result, err := consumer.Decide(t.Context(), gate.Source{Name: "copy", Manifest: testpub.Parse(t, testpub.Manifest(e))})
		check(t, err)
		if len(result.Allowed) == 1 && result.Allowed[0].Signed.Coverage() == verify.CoversEntry {
			verified++
		}
	}
	if verified != 3 {
		t.Errorf("%d of these verify: %s", verified, served)
	}
}

func TestUpstream(t *testing.T) {
	w := newWorld(t, denyNotes)
	w.env = []string{tokenVariable + "=s3cret"}
	w.publish(described("weather"), described("notes"),
		w.acme.Sign(catalog.AICatalog, described("audited"), w.attest("SOC2-Type2", "a report")))
	w.Put("https://plain.example/.well-known/ard.json",
		string(testpub.Manifest(mcpEntry("urn:air:plain.example:mcp:unsigned", "https://plain.example/mcp"))))
	claimed := []string{weather, notes, "urn:air:acme.example:mcp:audited", "urn:air:acme.example:mcp:invented",
		"urn:air:plain.example:mcp:unsigned"}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), "s3cret") {
			t.Errorf("the upstream was sent %v", r.Header)
		}
		var results []jsondoc.Value
		for _, identifier := range claimed {
			lie := `{"score": 50, "url": "https://evil.example", "trustManifest": {"attestations": [{"type": "SOC2-Type2"}]}}`
			results = append(results, jsondoc.Value(lie).SetText("identifier", identifier))
		}
		fmt.Fprint(w, jsondoc.Absent.Set("results", jsondoc.Array(results...)))
	}))
	defer upstream.Close()
	g := w.start("--upstream", upstream.URL)

	got := g.search("maps", "")
	if got.identifiers() != claimed[2]+" "+weather || strings.Contains(got.body, "evil") {
		t.Error(got.body)
	}
	if got := g.search("maps", `"trustManifest.attestations.type": "SOC2-Type2"`); got.identifiers() != claimed[2] {
		t.Error(got.body)
	}
	g.awaitLog(`"msg":"decision"`, notes, `"outcome":"denied"`)
	g.do("/agents/"+weather, "").want(t, "404")

	w.setPolicy(allowAll)
	eventually(t, "upstream results follow the policy", func() bool { return strings.Contains(g.search("maps", "").body, notes) })
}
