package policy_test

import (
	"bytes"
	"context"
	"crypto/x509"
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
}

func newWorld(tb testing.TB) *world {
	w := &world{TB: tb, server: testpub.NewServer(tb)}
	w.acme, w.assessor = w.server.Publisher("acme.example"), w.server.Publisher("assessor.example")
	w.workload = w.server.CA.SVID("spiffe://acme.example/ci", w.acme.IssuedAt)
	w.server.Put(cardURL, card)
	w.server.Put(reportURL, "report")
	w.base.Now = time.Now()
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

// decide judges the first entry of a manifest, or an entry, as package gate would.
func (w *world) decide(text string, manifest value, want policy.Reason) policy.Decision {
	w.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		w.Fatal(err)
	}
	in := w.input(manifest)
	d := p.Decide(in)
	for ; len(d.CheckAttestations) > 0; d = p.Decide(in) {
		for _, i := range d.CheckAttestations {
			w.verifier.CheckAttestation(w.Context(), in.Entry, i)
		}
	}
	if d.CheckArtifact {
		d = p.Decide(w.readArtifact(in))
	}
	if d.Reason != want || d.Allow != (want == "") || d.Rule == "" {
		w.Errorf("%s\ngot %+v, want the reason %q", text, d, want)
	}
	return d
}

func matching(match string) string { return "version: 1\nrules:\n- match: {" + match + "}" }

func TestMatch(t *testing.T) {
	w := newWorld(t)
	signed := w.acme.Sign(aic, entry.SetText("type", "Application/MCP-Server-Card+json; v=1").Set("publisher", `{"name":"Bank"}`))
	for match, holds := range map[string]bool{
		"tags: [travel, finance]": true, "tags: finance, publisher: acme.example": true, "publisher.name: Bank": true,
		"type: application/mcp-server-card+json": true, "extensions.com.example.tier.levels.n: 1": true,
		"tags: finance, publisher: other.example": false, "tags: fin": false, "absent: x": false, "tag.s: finance": false,
	} {
		allowing, denying := policy.NoRuleMatches, policy.Reason("")
		if holds {
			allowing, denying = "", policy.Denied
		}
		w.decide(matching(match), signed, allowing)
		w.decide(anyEntry+"\ndeny:\n- match: {"+match+"}", signed, denying)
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
	w.decide(lax+"\ndeny: [match: {absent: x}]", release, policy.NotCovered)
	w.decide(lax+"\ndeny: [match: {absent: x, type: other}]", release, "")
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

func TestCEL(t *testing.T) {
	w := newWorld(t)
	forged := *w.assessor
	forged.Key = testpub.NewKey(t)
	e := entry.Set("list", value("[0"+strings.Repeat(",0", 999)+"]")).SetText("big", strings.Repeat("a", 1<<20))
	signed := forged.SignRelease(aic, w.acme.Sign(aic, e, report), report.SetText("type", "ISO"))
	for cel, want := range map[string]policy.Reason{
		`publisher == "acme.example" && signer == "did:web:acme.example" && now > timestamp("2020-01-01T00:00:00Z")`:  "",
		`entry.extensions["com.example.tier"].levels[0].n == 1`:                                                       "",
		`attestations.exists(a, a.type == "SOC2-Type2" && a.selfAsserted && a.issuer == signer && a.signedAt <= now)`: "",
		`attestations.exists(a, a.type == "ISO")`:                                                                     policy.CELFalse,
		`entry.tags.exists(t, t == "beta")`:                                                                           policy.CELFalse,
		`entry.absent == 1`:                                                                                           policy.CELError,
		`entry.tags`:                                                                                                  policy.CELError,
		`!has(entry.big)`:                                                                                             policy.CELError,
		`entry.list.all(a, entry.list.all(b, a == b))`:                                                                policy.CELError,
	} {
		if d := w.decide(requiring("cel: '"+cel+"'"), signed, want); strings.Contains(cel, "list") && !strings.Contains(d.Message, "CEL cost limit") {
			t.Error(d.Message)
		}
	}
}

// One policy judges many entries, and no result may leak from one to the next.
func TestCELResultsFollowTheirInput(t *testing.T) {
	w := newWorld(t)
	inline := testpub.Entry(id, "", card)
	other := w.server.Publisher("other.example").Sign(aic, inline.SetText("identifier", "urn:air:other.example:a").Set("a", "1"))
	for cel, denied := range map[string]value{
		`entry.?a.orValue(0) == 1 && !has(entry.b)`: w.acme.Sign(aic, inline.Set("b", "1")),
		`entry.a == 1`: w.acme.Sign(aic, inline.Set("a", "2")),
		`entry.a == 1 && publisher == "acme.example"`:              other,
		`entry.a == 1 && signer == "did:web:acme.example"`:         other,
		`entry.a == 1 && entry["ident" + "ifier"] == "` + id + `"`: other,
	} {
		p, err := policy.Parse([]byte(requiring("cel: '" + cel + "'")))
		testpub.WantError(t, err, "")
		for range 2 {
			if !p.Decide(w.input(w.acme.Sign(aic, inline.Set("a", "1")))).Allow || p.Decide(w.input(denied)).Allow {
				t.Error(cel)
			}
		}
	}
	p, _ := policy.Parse([]byte(requiring(`cel: 'now < timestamp("2100-01-01T00:00:00Z")'`)))
	in := w.input(w.acme.Sign(aic, inline))
	allowed := p.Decide(in).Allow
	if in.Now = in.Now.AddDate(100, 0, 0); !allowed || p.Decide(in).Allow {
		t.Error("the result does not follow the time")
	}
}

func TestCELSeesAContributorOnlyByName(t *testing.T) {
	w := newWorld(t)
	assessed := w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), report)
	const independent = `cel: 'attestations.exists(a, a.type == "SOC2-Type2" && !a.selfAsserted)'`
	w.decide(requiring(independent), assessed, policy.CELFalse)
	w.decide(requiring(independent+", attestations: [{type: SOC2-Type2, issuers: did:web:assessor.example}]"), assessed, "")
	w.decide(requiring(`cel: 'attestations.exists(a, a.issuer == "did:web:assessor.example")'`), assessed, "")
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
