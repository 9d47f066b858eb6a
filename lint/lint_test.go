package lint

import (
	"context"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

type value = jsondoc.Value

const (
	site        = "https://acme.example"
	cardURL     = site + "/card.json"
	weatherCard = `{"name":"weather","remotes":[{"type":"streamable-http","url":"https://acme.example/mcp"}]}`
)

// A world is a publisher about which there is nothing to say, until a test spoils it.
type world struct {
	*testpub.Server
	t      *testing.T
	signer *testpub.Signer
	opts   Options
}

func newWorld(t *testing.T) *world {
	s := testpub.NewServer(t)
	s.Put(cardURL, weatherCard)
	return &world{s, t, s.Publisher("acme.example"), Options{Verify: verify.Options{HTTPClient: s.Client()}}}
}

// with sets the members of changes in v. A null removes one.
func with(v, changes value) value {
	for name, change := range changes.Members() {
		if change == "null" {
			change = ""
		}
		v = v.Set(name, change)
	}
	return v
}

func entry(changes value) value {
	v := with(testpub.Entry("urn:air:acme.example:mcp:weather", cardURL, weatherCard), `{"displayName":"Weather","representativeQueries":["a","b"]}`)
	return with(v, changes)
}

func root(entries ...value) value {
	return with(testpub.Manifest(entries...), `{"specVersion":"0.9","host":{"displayName":"Acme","identifier":"did:web:acme.example"}}`)
}

func (w *world) signed(changes value, attestations ...value) value {
	return w.signer.Sign(catalog.AICatalog, entry(changes), attestations...)
}

func (w *world) release(entries ...value) value { return w.signer.Snapshot(root(entries...)) }

func (w *world) file(manifest value, want ...string) *Report {
	w.t.Helper()
	r, err := File(w.t.Context(), "ard.json", testpub.Parse(w.t, manifest), w.opts)
	return w.expect(r, err, want)
}

// expect compares findings, each written as "severity code location".
func (w *world) expect(r *Report, err error, want []string) *Report {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
	var got []string
	for _, f := range r.Findings {
		got = append(got, string(f.Severity)+" "+f.Code+" "+f.Location)
	}
	if complete(w.t, r); !slices.Equal(got, want) {
		w.t.Errorf("got  %q\nwant %q\n%+v", got, want, r.Findings)
	}
	return r
}

func complete(t *testing.T, r *Report) {
	t.Helper()
	for _, f := range r.Findings {
		if f.Code == "" || f.Message == "" || f.Fix == "" || !strings.Contains(f.Location, "/") {
			t.Errorf("incomplete: %+v", f)
		}
	}
}

func TestEntryMembers(t *testing.T) {
	w := newWorld(t)
	w.file(w.release(w.signed("")))
	for changes, want := range map[value]string{
		`{"displayName":null}`:                    "error member_missing /displayName",
		`{"tags":["a",1]}`:                        "error member_invalid /tags",
		`{"representativeQueries":"a"}`:           "error member_invalid /representativeQueries",
		`{"representativeQueries":null}`:          "warning representative_queries /representativeQueries",
		`{"representativeQueries":["a"]}`:         "warning representative_queries /representativeQueries",
		`{"updatedAt":"yesterday"}`:               "warning member_invalid /updatedAt",
		`{"publisher":{"displayName":"Acme"}}`:    "warning member_missing /publisher/identifier",
		`{"extensions":{"a/b":1,"com.acme.x":1}}`: "warning extension_key /extensions/a~1b",
		`{"@id":"urn:air:acme.example:other"}`:    "error member_invalid /@id",
		`{"provenance":{"source":"a"}}`:           "warning member_invalid /provenance",
		`{"version":"${VERSION}"}`:                "error version_placeholder /version",
		`{"type":"mcp"}`:                          "error type_invalid /type",
		`{"type":null,"mediaType":"a/b"}`:         "error entry_malformed /type",
		`{"url":"http://acme.example/a"}`:         "error url_invalid /url",
		`{"url":null,"data":{}}`:                  "error digest_drifted /digest",
		`{"identifier":"urn:ai:acme.example:a"}`:  "error identifier_invalid /identifier",
	} {
		w.file(w.release(w.signed(changes)), strings.Replace(want, " /", " /entries/0/", 1))
	}
	w.file(root(entry(`{"n":1e999}`)), "error number_unsafe /entries/0", "warning identity_missing /entries/0/trustManifest")
	w.file(root("7"), "error entry_malformed /entries/0")
	if got := w.Count(cardURL); got != 0 {
		t.Errorf("linting a file made %d requests for an artifact", got)
	}
}

func TestRootMembers(t *testing.T) {
	w := newWorld(t)
	for changes, want := range map[value]string{
		`{"specVersion":null}`:  "warning spec_version /specVersion",
		`{"specVersion":1.0}`:   "warning spec_version /specVersion",
		`{"specVersion":"1.0"}`: "warning spec_version /specVersion",
		`{"host":null}`:         "warning host_missing /host",
		`{"host":"acme"}`:       "warning member_invalid /host",
		`{"host":{}}`:           "warning member_missing /host/displayName",
		`{"collections":[]}`:    "error member_removed /collections",
		`{"provenance":{}}`:     "warning member_invalid /provenance",
		`{"host":{"displayName":"Acme","trustManifest":{}}}`: "warning member_removed /host/trustManifest",
		`{"n":[1e999]}`: "error number_unsafe /n",
	} {
		w.file(with(root(), changes), want, "warning entries_empty /entries")
	}
	w.file(with(root(), `{"specVersion":"0.12"}`), "warning entries_empty /entries")
}

// wantText fails unless the last finding's message or fix holds want.
func wantText(t *testing.T, r *Report, want string) {
	t.Helper()
	if len(r.Findings) == 0 {
		t.Fatalf("no finding, want one with %q", want)
	}
	if last := r.Findings[len(r.Findings)-1]; !strings.Contains(last.Message+"\n"+last.Fix, want) {
		t.Errorf("got %+v, want %q", last, want)
	}
}

func TestCommonMistakes(t *testing.T) {
	w := newWorld(t)
	r := w.file(root(entry(`{"identifier":null,"urn":"urn:air:acme.example:a"}`)), "error entry_malformed /entries/0/identifier")
	wantText(t, r, `rename "urn" to "identifier"`)

	w.file(root(entry(`{"trustManifest":{"identity":"did:web:acme.example","provenance":{"relation":"r"}}}`)),
		"warning member_invalid /entries/0/trustManifest/provenance", "warning unsigned /entries/0")

	w.Handle(site+"/.well-known/did.json", http.RedirectHandler("https://www.acme.example/.well-known/did.json", http.StatusFound).ServeHTTP)
	r = w.file(w.release(w.signed("")), "error did_unresolved /host/identifier")
	wantText(t, r, "redirects to www.acme.example")

	w.opts = offline()
	r = w.file(with(root(entry(`{"identifier":"urn:ai:a"}`)), `{"host":{"displayName":"Shop","identifier":"did:web:shop"}}`),
		"warning did_unresolved /host/identifier", "error identifier_invalid /entries/0/identifier")
	if !strings.Contains(r.Findings[0].Message, "has no dot") {
		t.Errorf("got %+v", r.Findings[0])
	}
}

func TestOwnExtensions(t *testing.T) {
	w := newWorld(t)
	const at, weather = " /extensions/io.github.ardsign.", `"identifier":"urn:air:acme.example:mcp:weather"`
	for extensions, want := range map[value][]string{
		`{"io.github.ardsign.withdrawn":[{` + weather + `,"version":"1","reason":"r","time":"2026-01-01T00:00:00Z"}],
		  "io.github.ardsign.log":{"url":"https://acme.example/ard-log","vkey":"k"}}`: nil,
		`{"io.github.ardsign.withdrawn":[{` + weather + `}]}`:               {"error entry_withdrawn /entries/0"},
		`{"io.github.ardsign.withdrawn":[{` + weather + `,"version":"2"}]}`: {"error entry_withdrawn /entries/0"},
		`{"io.github.ardsign.withdrawn":[{}]}`:                              {"warning member_missing" + at + "withdrawn/0/identifier"},
		`{"io.github.ardsign.withdrawn":{}}`:                                {"warning member_invalid" + at + "withdrawn"},
		`{"io.github.ardsign.log":{"vkey":"k"}}`:                            {"warning member_missing" + at + "log/url"},
	} {
		w.file(w.signer.Snapshot(root(w.signed(`{"version":"2"}`)).Set("extensions", extensions)), want...)
	}
}

func TestRepeats(t *testing.T) {
	w := newWorld(t)
	w.file(w.release(w.signed(""), w.signed(`{"version":"2"}`)))
	w.file(w.release(w.signed(""), w.signed(`{"type":"a/b"}`)), "warning identifier_repeated /entries/1/identifier")
	w.file(w.release(w.signed(""), w.signed("")), "error entry_duplicate /entries/0", "error entry_duplicate /entries/1")
}

func TestIdentities(t *testing.T) {
	w := newWorld(t)
	w.Put("https://keyless.example/.well-known/did.json", `{"id":"did:web:keyless.example"}`)
	const notSigned = "warning unsigned /entries/0"
	for changes, want := range map[value][]string{
		`{}`: {"warning identity_missing /entries/0/trustManifest"},
		`{"identifier":"urn:air:other.example:a"}`:                  {"warning publisher_foreign /entries/0/identifier"},
		`{"trustManifest":{"identity":"spiffe://acme.example/ci"}}`: {notSigned},
		`{"trustManifest":{}}`:                                      {"error member_missing /entries/0/trustManifest/identity", notSigned},
		`{"trustManifest":{"identity":"https://www.acme.example"}}`: {"error identity_misaligned /entries/0/trustManifest/identity", notSigned},
		`{"trustManifest":{"identity":"did:web:acme.example:a"}}`:   {"warning identity_unsupported /entries/0/trustManifest/identity", notSigned},
		`{"trustManifests":[{"contributor":"did:web:keyless.example"}]}`: {
			"warning did_no_key /entries/0/trustManifests/0/contributor", "warning trust_manifest_empty /entries/0/trustManifests/0", notSigned,
		},
		`{"trustManifests":[{"contributor":"did:web:gone.example","provenance":[{"relation":"r"}]}]}`: {
			"warning did_unresolved /entries/0/trustManifests/0/contributor", "warning member_missing /entries/0/trustManifests/0/provenance/0/sourceId", notSigned,
		},
	} {
		w.file(root(entry(changes)), want...)
	}

	w.Handle(site+"/.well-known/did.json", nil)
	w.file(w.release(w.signed("")), "error did_unresolved /host/identifier")
	w.opts.Verify.HTTPClient = fetch.NewClient(fetch.Config{Offline: true})
	w.file(w.release(w.signed("")), "warning unchecked /host/identifier")
	w.opts.Verify.Now = func() time.Time { return w.signer.ExpiresAt }
	w.file(root(w.signed("")), "warning unchecked /host/identifier", "error expired /entries/0/trustManifests/0/signature")
}

func TestSignatures(t *testing.T) {
	w := newWorld(t)
	const first = " /entries/0/trustManifests/0/signature"
	w.file(root(w.signed("")), "warning snapshot_missing /signature")
	w.file(with(w.release(w.signed("")), `{"x":1}`), "error signature_invalid /signature")
	w.file(w.release(with(w.signed(""), `{"displayName":"Other"}`)), "error entry_modified"+first)
	w.file(root(w.signer.SignRelease(catalog.AICatalog, entry(""))), "warning snapshot_missing /signature", "warning release_only /entries/0")
	w.file(w.release(w.signer.Sign(catalog.ARD, entry(`{"digest":null}`))), "warning artifact_unpinned /entries/0/digest")

	stale := with(w.Publisher("assessor.example").SignRelease(catalog.AICatalog, entry("")), `{"version":"2"}`)
	w.file(w.release(w.signer.Sign(catalog.AICatalog, stale)), "warning subject_mismatch"+first)

	svid := testpub.NewCA(t).SVID("spiffe://acme.example/ci", time.Now())
	w.file(root(svid.Sign(catalog.AICatalog, entry(""))), "warning bundle_missing"+first)

	// With a log's proof, which a file may not have yet, a consumer would accept it.
	ca := testpub.NewCA(t)
	w.opts.Verify.SPIFFEBundles = func(context.Context, string) ([]*x509.Certificate, error) { return []*x509.Certificate{ca.Root}, nil }
	lapsed := ca.SVID("spiffe://acme.example/ci", time.Now().Add(-2*time.Hour))
	w.opts.Verify.SPIFFEIDs = []string{lapsed.ID}
	w.file(root(lapsed.Sign(catalog.AICatalog, entry(""))), "warning svid_expired"+first)

	w.opts.Verify.Now = func() time.Time { return w.signer.ExpiresAt.Add(-time.Hour) }
	w.file(w.release(w.signed("")), "warning expires_soon /signature", "warning expires_soon"+first)
}

func TestAttestations(t *testing.T) {
	w := newWorld(t)
	good := testpub.Attestation("SOC2", "data:,report", "report")
	w.file(w.release(w.signed("", good)))
	w.file(w.release(w.signed("", with(good, `{"validUntil":"2200-01-01T00:00:00Z"}`))))
	for changes, want := range map[value]string{
		`{"digest":null}`:                       "warning attestation_unpinned /digest",
		`{"digest":"md5:00"}`:                   "warning member_invalid /digest",
		`{"uri":null,"url":"x"}`:                "warning member_missing /uri",
		`{"uri":"/report"}`:                     "warning url_invalid /uri",
		`{"uri":"data:;base64,a"}`:              "warning url_invalid /uri",
		`{"uri":"data:,other"}`:                 "error digest_drifted /digest",
		`{"validUntil":"soon"}`:                 "warning member_invalid /validUntil",
		`{"validUntil":"2020-01-01T00:00:00Z"}`: "warning attestation_expired /validUntil",
		`{"size":1}`:                            "error member_invalid /size",
	} {
		w.file(w.release(w.signed("", with(good, changes))), strings.Replace(want, " /", " /entries/0/trustManifests/0/attestations/0/", 1))
	}
}

func (w *world) nest(child value) value {
	return w.signed(with(testpub.Entry("urn:air:acme.example:more", "", child), `{"type":"application/ai-catalog+json"}`).Set("url", "null"))
}

func TestInlineManifests(t *testing.T) {
	w := newWorld(t)
	w.file(w.release(w.nest(root(w.signed(`{"displayName":null}`)))), "error member_missing /entries/0/data/entries/0/displayName")
	w.file(w.release(w.nest(`{}`)), "error nested_invalid /entries/0")

	deep := w.signed("")
	for range limit.NestingDepth.Max {
		deep = w.nest(root(deep))
	}
	w.file(w.release(deep))
	w.file(w.release(w.nest(root(deep))), "error nested_invalid "+strings.Repeat("/entries/0/data", limit.NestingDepth.Max)+"/entries/0")
}

func TestDIDsAreBounded(t *testing.T) {
	var entries []value
	for i := range limit.Signers.Max + 10 {
		n := jsondoc.Int(int64(i))
		entries = append(entries, entry(`{"version":"`+n+`","trustManifests":[{"contributor":"did:web:d`+n+`.example"}]}`))
	}
	r, err := File(t.Context(), "", testpub.Parse(t, root(entries...)), offline())
	if err != nil {
		t.Fatal(err)
	}
	asked := slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Code != "unchecked" })
	if len(asked) != limit.Signers.Max+1 || !strings.Contains(asked[limit.Signers.Max].Message, limit.Signers.Name) {
		t.Errorf("%d DIDs were reported", len(asked))
	}
}

func TestFindingsAreBounded(t *testing.T) {
	r, err := File(t.Context(), "", testpub.Parse(t, root(slices.Repeat([]value{"{}"}, limit.Findings.Max)...)), offline())
	if err != nil {
		t.Fatal(err)
	}
	if last := r.Findings[len(r.Findings)-1]; last.Code != "too_many_findings" || len(r.Findings) > 2*limit.Findings.Max {
		t.Errorf("%d findings, of which the last is %+v", len(r.Findings), last)
	}
}

func offline() Options {
	return Options{Verify: verify.Options{HTTPClient: fetch.NewClient(fetch.Config{Offline: true})}}
}

func TestRealManifests(t *testing.T) {
	dir := testpub.Shared(t, "manifests")
	for name, fix := range map[string]string{
		"urn-ai.json":                "urn:ai: is now urn:air:",
		"mediatype-private-urn.json": `rename "mediaType" to "type"`,
		"id-for-identifier.json":     `rename "id" to "identifier"`,
		"object-identity.json":       `rename "url" to "uri"`,
		"https-identities.json":      "put the identity's own domain in the identifier",
		"ard-spec-basic.json":        "",
		"ard-spec-fda-ndc.json":      "",
		"ard-spec-noaa-weather.json": "",
	} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		r, err := File(t.Context(), name, testpub.Parse(t, value(data)), offline())
		if err != nil {
			t.Fatal(err)
		}
		complete(t, r)
		if (r.Errors == 0) != (fix == "") || !slices.ContainsFunc(r.Findings, func(f Finding) bool { return strings.Contains(f.Fix, fix) }) {
			t.Errorf("%s: want the fix %q in %+v", name, fix, r)
		}
	}
}

func TestEveryCodeIsDocumented(t *testing.T) {
	source, err := os.ReadFile("rules.go")
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../docs/lint.md")
	if err != nil {
		t.Fatal(err)
	}
	matches := regexp.MustCompile(`newRule\(\w+, "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	if len(matches) == 0 {
		t.Fatal("rules.go has no rules")
	}
	for _, match := range matches {
		if !strings.Contains(string(page), "`"+match[1]+"`") {
			t.Errorf("docs/lint.md lacks %s", match[1])
		}
	}
}

func FuzzLint(f *testing.F) {
	f.Add([]byte(root(entry(`{"trustManifests":[7,{"contributor":"did:web:a.example","signature":{},"attestations":[{"uri":"data:,a"}]}]}`))))
	f.Add([]byte(root(entry(`{"type":"application/ai-catalog+json","url":null,"data":{"entries":[{"trustManifest":"a"}]}}`))))
	opts := offline()
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := catalog.Parse(data)
		if err != nil {
			return
		}
		r, err := File(t.Context(), "", m, opts)
		if err != nil {
			t.Fatal(err)
		}
		complete(t, r)
		if _, err := jsondoc.Pretty(r); err != nil {
			t.Errorf("the report cannot be printed: %v", err)
		}
	})
}
