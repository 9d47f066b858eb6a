package policy_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

type value = jsondoc.Value

const (
	id        = "urn:air:acme.example:mcp:weather"
	cardURL   = "https://acme.example/weather.json"
	reportURL = "https://acme.example/soc2.pdf"
	card      = `{"name": "weather"}`
	aic       = catalog.AICatalog
	anyEntry  = "version: 1\nrules: [{}]"
)

var (
	entry = testpub.Entry(id, cardURL, card).Set("tags", `["finance"]`).
		Set("extensions", `{"com.example.tier":{"levels":[{"n":1.0}]}}`)
	report = testpub.Attestation("SOC2-Type2", reportURL, "report")
)

type world struct {
	testing.TB
	server                   *testpub.Server
	acme, assessor, workload *testpub.Signer
	verifier                 *verify.Verifier
	// base holds the fields of each input that a test sets.
	base policy.Input
	// provenance is the answer to a request for it.
	provenance *policy.Provenance
}

func newWorld(tb testing.TB) *world {
	w := &world{TB: tb, server: testpub.NewServer(tb)}
	w.acme, w.assessor = w.server.Publisher("acme.example"), w.server.Publisher("assessor.example")
	w.workload = w.server.CA.SVID("spiffe://acme.example/ci", w.acme.IssuedAt)
	w.server.Put(cardURL, card)
	w.server.Put(reportURL, "report")
	w.base.Now, w.base.ChainIntact = time.Now(), true
	w.verifier, _ = verify.New(verify.Options{
		HTTPClient: w.server.Client(), SPIFFEIDs: []string{w.workload.ID},
		SPIFFEBundles: func(context.Context, string) ([]*x509.Certificate, error) {
			return []*x509.Certificate{w.server.CA.Root}, nil
		},
	})
	return w
}

func (w *world) input(manifest value) policy.Input {
	if manifest.Get("entries") == "" {
		manifest = testpub.Manifest(manifest)
	}
	in := w.base
	in.Entry = w.verifier.Signatures(w.Context(), testpub.Parse(w, manifest), verify.Source{}).Entries()[0]
	return in
}

func (w *world) readArtifact(in policy.Input) policy.Input {
	var content bytes.Buffer
	digest, err := w.verifier.CheckArtifact(w.Context(), in.Entry, &content)
	in.Artifact = &policy.Artifact{Digest: digest, Err: err, Content: content.Bytes()}
	return in
}

func (w *world) parse(text string) *policy.Policy {
	w.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		w.Fatalf("%s\n%v", text, err)
	}
	return p
}

// settle makes the checks that a policy asks for, as package gate would.
func (w *world) settle(p *policy.Policy, in policy.Input) policy.Decision {
	w.Helper()
	for range 10 {
		d := p.Decide(in)
		switch {
		case len(d.CheckAttestations) > 0:
			for _, i := range d.CheckAttestations {
				w.verifier.CheckAttestation(w.Context(), in.Entry, i)
			}
		case d.CheckArtifact:
			in = w.readArtifact(in)
		case d.CheckProvenance:
			in.Provenance = w.provenance
		default:
			return d
		}
	}
	w.Fatal("the policy keeps asking for checks")
	return policy.Decision{}
}

// decide judges the first entry of a manifest, or an entry.
func (w *world) decide(text string, manifest value, want policy.Reason) policy.Decision {
	w.Helper()
	d := w.settle(w.parse(text), w.input(manifest))
	if d.Reason != want || d.Allow != (want == "") || d.Rule == "" {
		w.Errorf("%s\ngot %+v, want the reason %q", text, d, want)
	}
	return d
}

// serve makes content the card of the entry that it returns, which is not signed.
func (w *world) serve(content value) value {
	w.server.Put(cardURL, string(content))
	return testpub.Entry(id, cardURL, content)
}

// approve puts an unsigned entry in a new lock.
func (w *world) approve(e value) value {
	w.Helper()
	w.base.Lock = nil
	testpub.WantError(w, w.pin(e), "")
	return e
}

// allowUnpinned makes the verifier and the lock accept an entry without a digest.
func (w *world) allowUnpinned() {
	w.base.AllowUnpinned = true
	w.verifier, _ = verify.New(verify.Options{HTTPClient: w.server.Client(), AllowUnpinned: true})
}

// unreachable returns a signer whose DID document cannot be fetched.
func (w *world) unreachable(domain string) *testpub.Signer {
	w.server.Handle("https://"+domain+"/.well-known/did.json", failing)
	return testpub.NewSigner(w, domain)
}

func failing(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }

func denying(deny string) string { return anyEntry + "\ndeny:\n- {" + deny + "}" }

func matching(match string) string { return "version: 1\nrules:\n- match: {" + match + "}" }

func TestMatch(t *testing.T) {
	w := newWorld(t)
	signed := w.acme.Sign(aic, entry.SetText("type", "Application/MCP-Server-Card+json; v=1").Set("publisher", `{"name":"Bank"}`))
	for match, holds := range map[string]bool{
		"tags: [travel, finance]": true, "tags: finance, publisher: acme.example": true, "publisher.name: Bank": true,
		"type: application/mcp-server-card+json": true, "extensions.com.example.tier.levels.n: 1": true,
		"tags: finance, publisher: other.example": false, "tags: fin": false, "x-absent: x": false, "x-tag.s: finance": false,
	} {
		asRule, asDeny := policy.NoRuleMatches, policy.Reason("")
		if holds {
			asRule, asDeny = "", policy.Denied
		}
		w.decide(matching(match), signed, asRule)
		w.decide(anyEntry+"\ndeny:\n- match: {"+match+"}", signed, asDeny)
	}
}

func TestDeniesByDefault(t *testing.T) {
	w := newWorld(t)
	signed := testpub.Manifest(w.acme.Sign(aic, entry))
	w.decide("version: 1", signed, policy.NoRuleMatches)
	w.decide(anyEntry, entry, policy.NotVerified)
	w.decide(anyEntry, w.acme.Snapshot(signed).Set("x", "1"), policy.SnapshotInvalid)
	w.decide("version: 1\nrules: [{name: lax}, {name: strict, require: {logged: true}}]", signed, policy.NotLogged)
	if n := w.server.Count(cardURL); n != 0 {
		t.Errorf("%d requests for a denied entry", n)
	}
	w.server.Put(cardURL, "other")
	w.decide(anyEntry, signed, policy.NotVerified)
	w.server.Handle(cardURL, nil)
	w.decide(anyEntry, signed, policy.NotVerified)
	if new(policy.Policy).Decide(w.input(signed)).Allow || new(policy.Policy).Decide(policy.Input{}).Allow {
		t.Error("a zero value allows")
	}
}

func TestUnsignedMembersDecideNothing(t *testing.T) {
	w := newWorld(t)
	release := w.acme.SignRelease(aic, entry)
	lax := requiring("covers: release")
	w.decide(anyEntry, release, policy.NotCovered)
	w.decide(anyEntry, w.acme.Snapshot(testpub.Manifest(release)), "")
	w.decide(lax, release, "")
	w.decide(lax+"\n  match: {tags: finance}", release, policy.NotCovered)
	w.decide(lax+"\ndeny: [match: {x-absent: x}]", release, policy.NotCovered)
	w.decide(lax+"\ndeny: [match: {x-absent: x, type: text/other}]", release, "")
	w.decide(lax+"\n  match: {type.x: a}", release.Set("type.x", `"a"`), policy.NoRuleMatches)
	for _, cel := range []string{`!has(entry.beta)`, `true || entry.url == ""`, `!("beta" in entry)`, `entry["tags"] != []`, `!entry.?beta.hasValue()`, `size(entry) > 0`, `[entry].all(e, !has(e.beta))`} {
		w.decide(requiring("covers: release, cel: '"+cel+"'"), release, policy.NotCovered)
	}
	w.decide(requiring(`covers: release, cel: '!has(entry.version) && entry["type"] != ""'`), release, "")
}

func TestSigners(t *testing.T) {
	w := newWorld(t)
	both := w.workload.Sign(aic, w.acme.SignRelease(aic, entry), report)
	w.decide(requiring("signers: spiffe://acme.example/*, attestations: [type: SOC2-Type2]"), both, "")
	w.decide(requiring("signers: did:web:acme.example"), both, policy.NotCovered)
	w.decide(requiring("signers: did:web:acme.example"), w.workload.Snapshot(testpub.Manifest(both)), policy.NotCovered)
	w.decide(requiring("signers: did:web:acme.example, covers: release, attestations: [type: SOC2-Type2]"), both, policy.AttestationMissing)
	w.decide(requiring("signers: did:web:assessor.example"), w.assessor.Sign(aic, both), policy.SignerNotAllowed)
	w.decide(requiring("signers: did:web:acme.example, covers: release, cel: 'size(attestations) > 0'"), both, policy.CELFalse)
	w.decide(requiring("signers: did:web:acme.example, covers: release, snapshot: true"), w.workload.Snapshot(testpub.Manifest(both)), policy.SnapshotRequired)
	for _, manifest := range []value{testpub.Manifest(both), w.assessor.Snapshot(testpub.Manifest(both))} {
		w.decide(requiring("snapshot: true"), manifest, policy.SnapshotRequired)
	}
}

func TestAttestations(t *testing.T) {
	w := newWorld(t)
	need := func(more string) string { return requiring("attestations: [{type: SOC2-Type2, " + more + "}]") }
	plain := w.acme.Sign(aic, entry)
	own, assessed := w.acme.Sign(aic, entry, report), w.assessor.SignRelease(aic, plain, report)
	const assessor = "issuers: did:web:assessor.example"
	w.decide(need(""), plain, policy.AttestationMissing)
	w.decide(need(""), assessed, policy.AttestationMissing)
	w.decide(need(assessor), own, policy.AttestationMissing)
	w.decide(need(assessor), w.server.Publisher("stranger.example").SignRelease(aic, plain, report), policy.AttestationMissing)
	w.decide(need(""), w.acme.Sign(aic, entry, report.Without("digest")), policy.AttestationMissing)
	w.decide(need("digests: "+report.Get("digest").Text()), plain.Set("trustManifest", value("").SetText("identity", w.acme.ID).Set("attestations", jsondoc.Array(report))), policy.AttestationMissing)
	w.decide(need("")+"\n- require: {logged: true}", own, policy.NotLogged)
	w.decide(need("digests: "+report.Get("digest").Text()), own, "")
	w.decide(anyEntry, assessed, "")
	if n := w.server.Count(reportURL); n != 0 {
		t.Errorf("%d requests for a report that was not needed", n)
	}
	w.decide(need(""), own, "")
	if d := w.decide(need(assessor+", signedWithin: 1h"), assessed, ""); !d.Until.Equal(w.assessor.IssuedAt.Add(time.Hour)) {
		t.Errorf("the allowance lasts until %v", d.Until)
	}
	fetched := w.server.Count(cardURL)
	w.server.Put(reportURL, "forged")
	w.decide(anyEntry, own, policy.NotVerified)
	w.decide(need(assessor), assessed, policy.AttestationMissing)
	w.server.Handle(reportURL, nil)
	w.decide(need(""), own, policy.AttestationMissing)
	w.base.Now = w.base.Now.Add(2 * time.Hour)
	w.decide(need("signedWithin: 1h, digests: "+report.Get("digest").Text()), own, policy.AttestationMissing)
	if w.server.Count(cardURL) != fetched {
		t.Error("an artifact was fetched before the attestations had allowed it")
	}
}

func TestExamplePolicies(t *testing.T) {
	w := newWorld(t)
	example := func(name string) string {
		data, err := os.ReadFile("../examples/policies/" + name + ".yaml")
		testpub.WantError(t, err, "")
		return string(data)
	}
	w.decide(example("verified-only"), w.acme.Sign(aic, entry), "")
	w.decide(example("verified-only"), entry, policy.NotVerified)

	atlas := w.server.Publisher("atlas.example")
	w.decide(example("allow-list"), w.acme.Sign(aic, entry), "")
	w.decide(example("allow-list"), w.acme.Sign(aic, entry.SetText("identifier", "urn:air:acme.example:mcp:legacy")), policy.Denied)
	w.decide(example("allow-list"), atlas.Sign(aic, entry.SetText("identifier", "urn:air:atlas.example:mcp:maps")), "")
	w.decide(example("allow-list"), atlas.Sign(aic, entry.SetText("identifier", "urn:air:atlas.example:mcp:ads")), policy.NoRuleMatches)

	release := func(e value) value {
		return w.acme.Snapshot(testpub.Manifest(w.assessor.SignRelease(aic, w.acme.Sign(aic, e), report)))
	}
	w.decide(example("regulated-bank"), release(entry), policy.NotLogged)
	w.base.Logged = true
	w.decide(example("regulated-bank"), release(entry.Without("tags")), "")
	w.decide(example("regulated-bank"), release(entry.Set("tags", `["beta"]`)), policy.CELFalse)
	w.decide(example("regulated-bank"), w.acme.Snapshot(testpub.Manifest(w.acme.Sign(aic, entry, report))), policy.AttestationMissing)
}

func TestExampleVendorsPolicy(t *testing.T) {
	w := newWorld(t)
	data, err := os.ReadFile("../examples/policies/vendors.yaml")
	testpub.WantError(t, err, "")
	text := string(data)
	if warnings := w.parse(text).Warnings(); len(warnings) > 0 {
		t.Error(warnings)
	}
	w.base.Now = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	w.acme.IssuedAt = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	w.acme.ExpiresAt = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

	own := w.serve(remotes("https://mcp.acme.example/"))
	w.assessor.IssuedAt, w.assessor.ExpiresAt = w.acme.IssuedAt, w.acme.ExpiresAt
	assessed := func(e value) value { return w.assessor.SignRelease(aic, w.acme.Sign(aic, e), report) }
	d := w.decide(text, assessed(own), "")
	if len(d.Warnings) != 1 || d.Tools.Allows("delete_all") || !d.Tools.Allows("search") {
		t.Errorf("got %+v", d)
	}
	w.decide(text, w.acme.Sign(aic, own, report), policy.AttestationMissing)
	w.decide(text, w.acme.Sign(aic, own.SetText("identifier", "urn:air:acme.example:mcp:billing")), "")
	w.decide(text, assessed(w.serve(remotes("https://other.example/"))), policy.EndpointNotAllowed)
}

func TestSnapshotNeedsAnUnbrokenChain(t *testing.T) {
	w := newWorld(t)
	signed := w.acme.Snapshot(testpub.Manifest(w.acme.Sign(aic, entry)))
	w.decide(requiring("snapshot: true"), signed, "")
	w.base.ChainIntact = false
	w.decide(requiring("snapshot: true"), signed, policy.SnapshotRequired)
	w.base.ChainBreak = "the root is unsigned"
	w.decide(anyEntry, signed, "")
	wantText(t, w.decide(requiring("snapshot: true"), signed, policy.SnapshotRequired).Message, "the root is unsigned")
}

func TestSignedWithin(t *testing.T) {
	w := newWorld(t)
	recent := requiring("signedWithin: 30d")
	old := *w.acme
	old.IssuedAt = w.acme.IssuedAt.AddDate(0, 0, -40)
	stale := old.Sign(aic, entry)

	if d := w.decide(recent, w.acme.Sign(aic, entry), ""); !d.Until.Equal(w.acme.IssuedAt.Add(30 * 24 * time.Hour)) {
		t.Errorf("the allowance lasts until %v", d.Until)
	}
	w.decide(recent, stale, policy.SignatureTooOld)
	w.decide(recent, w.assessor.Sign(aic, stale), policy.SignatureTooOld)
	w.decide(recent, w.workload.Sign(aic, stale), "")
	w.decide(requiring("signedWithin: 30d, signers: did:web:acme.example"), w.workload.Sign(aic, stale), policy.SignatureTooOld)

	w.base.Now = w.acme.IssuedAt.Add(30 * 24 * time.Hour)
	w.decide(recent, w.acme.Sign(aic, entry), policy.SignatureTooOld)
	w.decide(recent, w.approve(entry), policy.SignatureTooOld)
}

func TestDigestsRestrict(t *testing.T) {
	w := newWorld(t)
	other := string(catalog.Sum([]byte("another report")))
	signed := w.acme.Sign(aic, entry, report)
	for _, key := range []string{"digests", "onlyDigests"} {
		w.decide(requiring("attestations: [{type: SOC2-Type2, "+key+": "+report.Get("digest").Text()+"}]"), signed, "")
		w.decide(requiring("attestations: [{type: SOC2-Type2, "+key+": "+other+"}]"), signed, policy.AttestationMissing)
	}
	if n := w.server.Count(reportURL); n != 0 {
		t.Errorf("%d requests for a report that was not needed", n)
	}
}

func TestExpiredAttestationMeetsNoRule(t *testing.T) {
	w := newWorld(t)
	w.assessor.ExpiresAt = w.assessor.IssuedAt.Add(time.Hour)
	assessed := w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), report)
	rules := map[string]policy.Reason{
		"attestations: [{type: SOC2-Type2, issuers: did:web:assessor.example}]":                                               policy.AttestationMissing,
		"attestations: [{type: SOC2-Type2, issuers: did:web:assessor.example, digests: " + report.Get("digest").Text() + "}]": policy.AttestationMissing,
		`cel: 'attestations.exists(a, a.issuer == "did:web:assessor.example")'`:                                               policy.CELFalse,
	}
	for rule := range rules {
		if d := w.decide(requiring(rule), assessed, ""); !d.Until.Equal(w.assessor.ExpiresAt) {
			t.Errorf("%s: the allowance lasts until %v", rule, d.Until)
		}
	}
	w.base.Now = w.assessor.ExpiresAt
	for rule, want := range rules {
		w.decide(requiring(rule), assessed, want)
	}
}

func TestValidUntil(t *testing.T) {
	w := newWorld(t)
	until := func(end string) value { return w.acme.Sign(aic, entry, report.SetText("validUntil", end)) }
	reviewed := "attestations: [{type: SOC2-Type2, digests: " + report.Get("digest").Text() + "}]"
	present, absent := expression("size(attestations) == 1"), expression("size(attestations) == 0")

	end := w.acme.IssuedAt.Add(time.Hour)
	for _, text := range []string{requiring(reviewed), present} {
		if d := w.decide(text, until(end.Format(time.RFC3339)), ""); !d.Until.Equal(end) {
			t.Errorf("the allowance lasts until %v", d.Until)
		}
	}
	for _, end := range []string{"2020-01-01T00:00:00Z", "soon"} {
		w.decide(requiring(reviewed), until(end), policy.AttestationMissing)
		w.decide(present, until(end), policy.CELFalse)
	}
	w.decide(absent, until("2020-01-01T00:00:00Z"), "")
	w.decide(absent, until("soon"), policy.CELFalse)
}

func TestNamesIssuer(t *testing.T) {
	p := newWorld(t).parse(requiring("attestations: [{type: A, issuers: did:web:assessor.example}]"))
	if !p.NamesIssuer("did:web:assessor.example") || p.NamesIssuer("did:web:stranger.example") {
		t.Error("the issuers are not those of the rule")
	}
}

func wantText(tb testing.TB, got, want string) {
	tb.Helper()
	if !strings.Contains(got, want) {
		tb.Errorf("%q lacks %q", got, want)
	}
}
