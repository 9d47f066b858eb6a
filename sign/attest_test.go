package sign_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

func (w *world) tryAttest(m jsondoc.Value, o sign.AttestOptions) (sign.Result, error) {
	o.Entry, o.Type, o.HTTPClient = cmp.Or(o.Entry, weather), cmp.Or(o.Type, "SOC2"), w.server.Client()
	if content, ok := o.Content.(*strings.Reader); ok {
		fromStart := *content
		o.Content = &fromStart
	}
	return sign.Attest(w.Context(), testpub.Parse(w, m), o)
}

// attest edits m, and checks that a second run changes nothing.
func (w *world) attest(m jsondoc.Value, o sign.AttestOptions) jsondoc.Value {
	w.Helper()
	result, err := w.tryAttest(m, o)
	if err != nil {
		w.Fatal(err)
	}
	if again, err := w.tryAttest(jsondoc.Value(result.Text), o); (err != nil) != o.Remove || again.Changed {
		w.Fatalf("a second run: error %v; from\n%s\nto\n%s", err, result.Text, again.Text)
	}
	return jsondoc.Value(result.Text)
}

// attested signs m, and lists its attestations as "type status".
func (w *world) attested(m jsondoc.Value) string {
	w.Helper()
	m, _ = w.sign(m, sign.Options{})
	var list []string
	for _, a := range w.verify(m).Entries()[0].Attestations() {
		list = append(list, a.Type+" "+string(a.Status))
	}
	return strings.Join(list, ", ")
}

func TestAttestAddsReplacesAndRemoves(t *testing.T) {
	w := newWorld(t)
	signed, _ := w.sign(w.attest(manifest(""), sign.AttestOptions{URI: reportURL}), sign.Options{})
	w.equal(w.attested(signed), "SOC2 verified")
	w.equal(string(w.attest(signed, sign.AttestOptions{URI: reportURL})), string(signed))

	private := sign.AttestOptions{URI: "https://acme.example/login/soc2.pdf", Content: strings.NewReader("secret")}
	two := w.attest(signed, private)
	for _, path := range []string{"signature", "entries/0/trustManifest/signature", "entries/0/trustManifests/0/signature"} {
		w.is(two, path, "")
	}
	w.is(two, "entries/0/trustManifest/attestations/1/digest", sum("secret"))
	w.equal(w.attested(two), "SOC2 verified, SOC2 unavailable")

	private.Content = strings.NewReader("renewed")
	two = w.attest(two, private)
	w.is(two, "entries/0/trustManifests/0/attestations/1/digest", sum("renewed"))
	w.equal(w.attested(w.attest(two, sign.AttestOptions{Remove: true, URI: reportURL})), "SOC2 unavailable")

	three := w.attest(two, sign.AttestOptions{Type: "SBOM", Content: strings.NewReader("{}"), Inline: true, MediaType: "application/json"})
	w.is(three, "entries/0/trustManifest/attestations/2/uri", "data:application/json;base64,e30=")
	w.equal(w.attested(w.attest(three, sign.AttestOptions{Remove: true})), "SBOM verified")
	private.Replace = true
	w.equal(w.attested(w.attest(three, private)), "SOC2 unavailable, SBOM verified")
}

func TestANewToolListTakesThePlaceOfTheOld(t *testing.T) {
	w := newWorld(t)
	m := w.attest(manifest(""), sign.AttestOptions{URI: reportURL})
	for _, list := range []string{`{"tools":[{"name":"old"}]}`, `{"tools":[]}`} {
		m = w.attest(m, sign.AttestOptions{Type: "MCP-Tools", Content: strings.NewReader(list), Inline: true})
	}
	w.equal(w.attested(m), "SOC2 verified, MCP-Tools verified")
	w.is(m, "entries/0/trustManifests/0/attestations/1/digest", sum(`{"tools":[]}`))
}

func TestAttestTouchesOnlyTheIssuers(t *testing.T) {
	w := newWorld(t)
	signed, _ := w.sign(manifest(withReport), sign.Options{})
	m := w.attest(signed, sign.AttestOptions{Issuer: w.assessor.ID, URI: reportURL})
	w.equal(w.verified(m), "ai-catalog, ard")
	w.is(w.attest(m, sign.AttestOptions{Remove: true}), "entries/0/trustManifests/1/attestations/0/type", "SOC2")
	m = w.attest(m, sign.AttestOptions{Issuer: w.assessor.ID, Remove: true})
	w.is(m, "entries", string(at(signed, "entries")))
	if _, err := w.tryAttest(m, sign.AttestOptions{Issuer: w.assessor.ID, Remove: true}); err == nil || problem.KindOf(err) != problem.Refused {
		t.Errorf("removing nothing: %v", err)
	}
}

func TestAttestServesAPublisherThatSignsWithAnSVID(t *testing.T) {
	w := newWorld(t)
	workload := w.as(w.spiffe.SVID(pipeline, w.now), sign.Options{})
	m, _ := w.sign(w.attest(manifest(""), sign.AttestOptions{URI: reportURL}), workload)
	w.is(m, "entries/0/trustManifests/0/contributor", pipeline)
	w.is(m, "entries/0/trustManifests/0/attestations/0/type", "SOC2")
	m, _ = w.sign(w.attest(m, sign.AttestOptions{Remove: true}), workload)
	if strings.Contains(string(m), "SOC2") {
		t.Errorf("the attestation stayed:\n%s", m.Indent())
	}
}

func TestAttestReachesANestedEntry(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(nest("urn:air:acme.example:outer", manifest("")), sign.Options{})
	m, _ = w.sign(w.attest(m, sign.AttestOptions{URI: reportURL}), sign.Options{})
	w.verified(m)
	w.equal(w.attested(at(m, "entries/0/data")), "SOC2 verified")
}

func TestAttestRefusals(t *testing.T) {
	w := newWorld(t)
	entry := at(manifest(""), "entries/0")
	m := testpub.Manifest(entry, entry.SetText("version", "2"))
	w.is(w.attest(m, sign.AttestOptions{Version: "2", URI: reportURL}), "entries/1/trustManifests/0/contributor", w.acme.ID)
	large := strings.NewReader(strings.Repeat("x", int(limit.Inline.Max)+1))
	for want, o := range map[string]sign.AttestOptions{
		"choose one with option Version":  {URI: reportURL},
		"there is no entry":               {URI: reportURL, Entry: weather + "x"},
		"names no publisher":              {URI: reportURL, Entry: "weather"},
		"not a root did:web":              {URI: reportURL, Issuer: "assessor.example"},
		"neither https nor data:":         {URI: "http://acme.example/a"},
		"has content and no URI":          {Inline: true},
		"removed by its type and URI":     {Remove: true, Replace: true},
		"inline attestation size limit":   {Version: "1", Inline: true, Content: large},
		"from a copy with option Content": {Version: "1", URI: "https://acme.example/missing"},
		"data: URI cannot be read":        {Version: "1", URI: "data:;base64,%"},
	} {
		if _, err := w.tryAttest(m, o); err == nil {
			t.Errorf("no refusal with %q", want)
		} else {
			w.contains(problem.Describe(err), want)
		}
	}
}

func TestAttestStaysWithinTheLimits(t *testing.T) {
	w := newWorld(t)
	full := func(n int) string { return "[{}" + strings.Repeat(",{}", n-1) + "]" }
	for members, want := range map[string]string{
		`"trustManifests":` + full(32):                      "trust manifests per entry limit",
		`"trustManifest":{"attestations":` + full(64) + `}`: "attestations per trust manifest limit",
	} {
		_, err := w.tryAttest(manifest(members), sign.AttestOptions{URI: reportURL})
		testpub.WantError(t, err, want)
	}
	_, err := sign.Attest(t.Context(), testpub.Parse(t, manifest("")), sign.AttestOptions{Issuer: w.acme.ID, URI: reportURL})
	testpub.WantError(t, err, "type")
}
