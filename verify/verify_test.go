package verify_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

type value = jsondoc.Value

const (
	id      = "urn:air:acme.example:mcp:weather"
	cardURL = "https://acme.example/weather.json"
	card    = `{"name": "weather"}`
	aic     = catalog.AICatalog
	ard     = catalog.ARD
	whole   = catalog.WholeEntry
)

var (
	entry    = testpub.Entry(id, cardURL, card).SetText("version", "1.0.0")
	unpinned = entry.Without("digest")
)

// A world has a publisher, an assessor and a verifier's settings.
type world struct {
	*testing.T
	server         *testpub.Server
	acme, assessor *testpub.Signer
	opts           verify.Options
	source         verify.Source
	now            time.Time
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, server: testpub.NewServer(t)}
	w.acme, w.assessor = w.server.Publisher("acme.example"), w.server.Publisher("assessor.example")
	w.server.Put(cardURL, card)
	w.now = w.acme.IssuedAt
	w.opts = verify.Options{HTTPClient: w.server.Client(), Now: func() time.Time { return w.now }}
	return w
}

func (w *world) verifier() *verify.Verifier {
	v, err := verify.New(w.opts)
	if err != nil {
		w.Fatal(err)
	}
	return v
}

func (w *world) verify(manifest value) *verify.Result {
	return w.verifier().Verify(w.Context(), testpub.Parse(w, manifest), w.source)
}

func (w *world) entry(e value) *verify.Entry { return w.verify(testpub.Manifest(e)).Entries()[0] }

// want checks a verdict. No reason stands for verified.
func (w *world) want(got verify.Verdict, reason verify.Reason) {
	w.Helper()
	if got.Reason != reason || (got.Status == verify.Verified) != (reason == "") || (got.Message == "") != (reason == "") {
		w.Errorf("got %+v, want the reason %q", got, reason)
	}
}

// with returns the publisher, editing the trust manifest before it signs.
func (w *world) with(path string, v value) *testpub.Signer {
	s := *w.acme
	s.Claims = func(t value) value {
		if outer, inner, nested := strings.Cut(path, "."); nested {
			return t.Set(outer, t.Get(outer).Set(inner, v))
		}
		return t.Set(path, v)
	}
	return &s
}

// header returns the publisher, adding members to its JWS header.
func (w *world) header(members value) *testpub.Signer {
	s := *w.acme
	s.Header = func(h value) value {
		for name, v := range members.Members() {
			h = h.Set(name, value(strings.TrimSuffix(string(v), "null")))
		}
		return h
	}
	return &s
}

func replace(v value, old, replacement string) value {
	return value(strings.Replace(string(v), old, replacement, 1))
}

type entryCase struct {
	name string
	want verify.Reason
	make func(w *world) value
}

func runEntries(t *testing.T, cases []entryCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			e := w.entry(c.make(w))
			w.want(e.Verdict(), c.want)
			if c.want != "" && c.want != verify.ArtifactUnavailable && (e.Signer() != "" || e.Signed().JSON() != "") {
				t.Errorf("a refused entry shows the signer %q and %s", e.Signer(), e.Signed().JSON())
			}
			if early := !strings.HasPrefix(string(c.want), "artifact") && c.want != "" && c.want != verify.NotSigned; early && w.server.Count(cardURL) > 0 {
				t.Error("the artifact of a refused entry was fetched")
			}
		})
	}
}

func TestSignatures(t *testing.T) {
	const b64 = `{"b64":false,"crit":["b64"]}`
	runEntries(t, []entryCase{
		{"ai-catalog", "", func(w *world) value { return w.acme.Sign(aic, entry) }},
		{"ard", "", func(w *world) value { return w.acme.Sign(ard, entry) }},
		{"whole-entry without a subject", "", func(w *world) value { return w.with("subject", "").SignRelease(whole, entry) }},
		{"unencoded payload in ard", "", func(w *world) value { return w.header(b64).Sign(ard, entry) }},
		{"one good signature of two", "", func(w *world) value { return w.header(`{"kid":"x"}`).Sign(aic, w.acme.Sign(aic, entry)) }},
		{"nothing signed", verify.NotSigned, func(*world) value { return entry.Set("trustManifest", `{"identity":"did:web:acme.example"}`) }},
		{"changed claims", verify.SignatureInvalid, func(w *world) value { return replace(w.acme.Sign(aic, entry), `"contributor"`, `"x":1,"contributor"`) }},
		{"changed under whole-entry", verify.SignatureInvalid, func(w *world) value { return w.acme.SignRelease(whole, entry).Set("x", "1") }},
		{"another key", verify.SignatureInvalid, func(w *world) value { w.acme.Key = testpub.NewKey(w); return w.acme.Sign(ard, entry) }},
		{"alg that is not the key's", verify.SignatureInvalid, func(w *world) value { return w.header(`{"alg":"EdDSA"}`).Sign(ard, entry) }},
		{"unknown kid", verify.KeyNotAuthorized, func(w *world) value { return w.header(`{"kid":"did:web:acme.example#old"}`).Sign(aic, entry) }},
		{"another party's key", verify.KeyNotAuthorized, func(w *world) value {
			w.acme.Key = w.assessor.Key
			return w.header(`{"kid":"did:web:assessor.example#key"}`).Sign(aic, entry)
		}},
		{"no kid", verify.SignatureMalformed, func(w *world) value { return w.header(`{"kid":null}`).Sign(aic, entry) }},
		{"a snapshot's typ", verify.SignatureMalformed, func(w *world) value { return w.header(`{"typ":"ai-catalog+jws"}`).Sign(aic, entry) }},
		{"typ in ard", verify.SignatureMalformed, func(w *world) value { return w.header(`{"typ":"ai-catalog+jws"}`).Sign(ard, entry) }},
		{"unencoded payload in ai-catalog", verify.SignatureMalformed, func(w *world) value { return w.header(b64).Sign(aic, entry) }},
		{"EdDSA in ai-catalog", verify.SignatureMalformed, func(w *world) value { return w.header(`{"alg":"EdDSA"}`).Sign(aic, entry) }},
		{"x5c with did:web", verify.SignatureMalformed, func(w *world) value {
			w.acme.Chain = testpub.NewCA(w).SVID("spiffe://acme.example/ci", w.now).Chain
			return w.header(`{"kid":"did:web:acme.example#key"}`).Sign(aic, entry)
		}},
		{"signer is not the contributor", verify.SignatureMalformed, func(w *world) value {
			return w.with("contributor", `"did:web:assessor.example"`).Sign(aic, entry)
		}},
		{"signature object in ard", verify.SignatureMalformed, func(w *world) value {
			signed := w.acme.Sign(ard, entry)
			return signed.Set("trustManifest", signed.Get("trustManifest").Set("signature", "{}"))
		}},
		{"inexact number in the claims", verify.SignatureMalformed, func(w *world) value {
			return replace(w.with("n", "9007199254740992").Sign(aic, entry), "9007199254740992", "9007199254740993")
		}},
		{"too many attestations", verify.SignatureMalformed, func(w *world) value { return w.acme.Sign(aic, entry, slices.Repeat([]value{"{}"}, 65)...) }},
		{"inexact number in the entry", verify.EntryMalformed, func(w *world) value { return w.acme.SignRelease(aic, entry).Set("n", "1e999") }},
		{"malformed", verify.EntryMalformed, func(w *world) value { return w.acme.SignRelease(aic, entry).Set("data", "{}") }},
		{"unknown profile", verify.ProfileUnsupported, func(w *world) value { return w.with("signature.profile", `"did-web-v2"`).Sign(aic, entry) }},
		{"https identity", verify.ProfileUnsupported, func(w *world) value { return w.with("identity", `"https://acme.example/"`).Sign(ard, entry) }},
		{"no DID document", verify.IdentityUnavailable, func(w *world) value {
			w.server.Handle("https://acme.example/.well-known/did.json", http.NotFound)
			return w.acme.Sign(aic, entry)
		}},
	})
}

func TestAuthority(t *testing.T) {
	runEntries(t, []entryCase{
		{"contributor alone", verify.NotSigned, func(w *world) value { return w.assessor.Sign(aic, entry) }},
		{"subdomain", verify.NotSigned, func(w *world) value { return w.server.Publisher("www.acme.example").Sign(aic, entry) }},
		{"path DID", verify.NotSigned, func(w *world) value { w.acme.ID += ":team"; return w.acme.Sign(aic, entry) }},
		{"no publisher", verify.NotSigned, func(w *world) value { return w.acme.Sign(ard, entry.SetText("identifier", "urn:ai:acme.example:a")) }},
		{"stranger in the singular", verify.PublisherMismatch, func(w *world) value { return w.assessor.Sign(ard, entry) }},
		{"stranger beside the publisher", "", func(w *world) value { return w.assessor.Sign(ard, w.acme.Sign(aic, entry)) }},
		{"a contributor's binding does not count", "", func(w *world) value { return w.acme.Sign(aic, w.assessor.Sign(aic, entry).Set("x", "1")) }},
	})
}

func TestBinding(t *testing.T) {
	lenient := func(w *world) *world { w.opts.AllowUnpinned = true; return w }
	inline := testpub.Entry(id, "", card)
	cases := []entryCase{
		{"changed url", verify.EntryModified, func(w *world) value { return w.acme.Sign(aic, entry).SetText("url", "https://evil.example/") }},
		{"changed text beside a release signature", verify.EntryModified, func(w *world) value {
			return w.acme.SignRelease(ard, w.acme.Sign(aic, entry)).SetText("description", "x")
		}},
		{"unreadable binding", verify.EntryModified, func(w *world) value { return w.with("extensions.io.github.ardsign.entry", "1").Sign(aic, entry) }},
		{"an expired binding does not count", "", func(w *world) value {
			old := w.acme.Sign(aic, entry)
			w.now, w.acme.ExpiresAt = w.acme.ExpiresAt, w.acme.ExpiresAt.Add(time.Hour)
			return w.acme.Sign(aic, old.Set("x", "1"))
		}},
		{"removed version", verify.SubjectMismatch, func(w *world) value { return w.acme.SignRelease(aic, entry).Without("version") }},
		{"added version", verify.SubjectMismatch, func(w *world) value { return w.with("subject.version", "").Sign(aic, entry) }},
		{"subject's url", verify.SubjectMismatch, func(w *world) value { return w.with("subject.url", `"https://a/"`).SignRelease(ard, entry) }},
		{"no subject", verify.SubjectMismatch, func(w *world) value { return w.with("subject", "").Sign(ard, entry) }},
		{"wrong subject in whole-entry", verify.SubjectMismatch, func(w *world) value { return w.with("subject.type", `"a"`).SignRelease(whole, entry) }},
		{"unpinned", verify.DigestMissing, func(w *world) value { return w.acme.Sign(ard, unpinned) }},
		{"unpinned and allowed", "", func(w *world) value { return lenient(w).acme.Sign(ard, unpinned) }},
		{"unpinned, url unsigned", verify.DigestMissing, func(w *world) value { return lenient(w).acme.SignRelease(ard, unpinned) }},
		{"unpinned in ai-catalog", verify.DigestMissing, func(w *world) value { return lenient(w).acme.Sign(aic, unpinned) }},
		{"digest stripped", verify.DigestMissing, func(w *world) value {
			return lenient(w).with("subject.url", jsondoc.String(cardURL)).SignRelease(ard, entry).Without("digest")
		}},
		{"inline", "", func(w *world) value { return w.acme.Sign(aic, inline) }},
		{"inline, spelled another way", "", func(w *world) value {
			signed := w.acme.Sign(aic, testpub.Entry(id, "", `{"a":{"data":1},"b":"é"}`)).Without("data")
			return `{"d\u0061ta": {"b": "\u00e9", "a": {"data": 1.0}},` + signed[1:]
		}},
		{"inline, no digest", verify.DigestMissing, func(w *world) value { return lenient(w).acme.SignRelease(ard, inline.Without("digest")) }},
		{"inline under whole-entry", "", func(w *world) value { return w.acme.SignRelease(whole, inline.Without("digest")) }},
		{"inline changed", verify.ArtifactMismatch, func(w *world) value { return w.acme.SignRelease(aic, inline).Set("data", "{}") }},
		{"artifact changed", verify.ArtifactMismatch, func(w *world) value { w.server.Put(cardURL, card+" "); return w.acme.Sign(aic, entry) }},
		{"artifact gone", verify.ArtifactUnavailable, func(w *world) value { w.server.Handle(cardURL, nil); return w.acme.Sign(aic, entry) }},
	}
	for name, changed := range map[string]string{"identifier": id + "2", "type": "a/b", "version": "2", "digest": string(catalog.Sum(nil))} {
		cases = append(cases, entryCase{"subject's " + name, verify.SubjectMismatch, func(w *world) value {
			return w.acme.SignRelease(aic, entry).SetText(name, changed)
		}})
	}
	runEntries(t, cases)
}

func TestTimes(t *testing.T) {
	at := func(move func(w *world)) func(*world) value {
		return func(w *world) value { move(w); return w.acme.Sign(aic, entry) }
	}
	dated := func(name string, v value) func(*world) value {
		return func(w *world) value { return w.with(name, v).Sign(ard, entry) }
	}
	const lifetime = 90 * 24 * time.Hour
	runEntries(t, []entryCase{
		{"a minute early", "", at(func(w *world) { w.now = w.now.Add(-time.Minute) })},
		{"earlier", verify.NotYetValid, at(func(w *world) { w.now = w.now.Add(-time.Minute - 1) })},
		{"last instant", "", at(func(w *world) { w.now = w.acme.ExpiresAt.Add(-1) })},
		{"at expiry", verify.Expired, at(func(w *world) { w.now = w.acme.ExpiresAt })},
		{"lasts", "", at(func(w *world) { w.opts.ValidFor = lifetime - 1 })},
		{"lapses", verify.Expired, at(func(w *world) { w.opts.ValidFor = lifetime })},
		{"no expiry", "", dated("expiresAt", "")},
		{"offset and lower case", "", dated("issuedAt", `"2020-01-01t10:00:00.5+02:00"`)},
		{"no issuedAt", verify.SignatureMalformed, dated("issuedAt", "")},
		{"comma", verify.SignatureMalformed, dated("issuedAt", `"2020-01-01T10:00:00,5Z"`)},
		{"null expiry", verify.SignatureMalformed, dated("expiresAt", "null")},
		{"expiry before issue", verify.SignatureMalformed, dated("expiresAt", `"0001-01-01T00:00:00Z"`)},
	})
}

func TestSnapshot(t *testing.T) {
	w := newWorld(t)
	unsigned := testpub.Manifest(entry)
	signed := w.acme.Snapshot(unsigned)
	for manifest, want := range map[value]verify.Reason{
		signed: "", signed.Set("additionalSignatures", "[1]"): "", unsigned: verify.NotSigned,
		signed.Set("x", "1"): verify.SignatureInvalid, signed.Set("signature", "null"): verify.SignatureMalformed,
		signed.Set("signature", `"a..b"`): verify.SignatureMalformed, signed.Set("n", "1e999"): verify.SignatureMalformed,
		w.acme.Snapshot(unsigned.Set("host", `{"identifier":"acme.example"}`)): verify.OperatorMismatch,
		w.assessor.Snapshot(signed): verify.OperatorMismatch,
	} {
		w.want(w.verifier().Snapshot(t.Context(), testpub.Parse(t, manifest), w.source).Verdict, want)
	}
	w.source.Domain = "mirror.example"
	w.want(w.verify(signed).Snapshot().Verdict, verify.OperatorMismatch)
	w.source.Domain, w.opts.ValidFor = "acme.example", 100*24*time.Hour
	w.want(w.verify(signed).Snapshot().Verdict, verify.Expired)
}

func TestSignedShowsOnlyWhatIsCovered(t *testing.T) {
	w := newWorld(t)
	release := testpub.Manifest(w.acme.SignRelease(aic, entry))
	for manifest, want := range map[value]value{
		testpub.Manifest(w.acme.Sign(aic, entry)):                                         entry,
		testpub.Manifest(w.with("subject.url", entry.Get("url")).SignRelease(ard, entry)): entry,
		release:                                  entry.Without("url"),
		w.acme.Snapshot(release):                 entry,
		w.acme.Snapshot(release).Set("x", "1"):   entry.Without("url"),
		w.assessor.Snapshot(release):             entry.Without("url"),
		w.acme.Snapshot(testpub.Manifest(entry)): "",
	} {
		e := w.verify(manifest).Entries()[0]
		if got := value(e.Signed().JSON()); got != want || e.Signed("did:web:assessor.example").Coverage() != "" {
			t.Errorf("of %s\nit shows %s", manifest, got)
		}
	}
	var zero verify.Entry
	if zero.Authentic() || zero.Verdict().Status == verify.Verified || zero.Signed().Covers("identifier") {
		t.Error("the zero Entry is a success")
	}
}

func TestDuplicates(t *testing.T) {
	w := newWorld(t)
	for _, e := range w.verify(testpub.Manifest(w.acme.Sign(aic, entry), entry)).Entries() {
		w.want(e.Verdict(), verify.EntryDuplicate)
	}
}

func TestThousandsOfSigners(t *testing.T) {
	w := newWorld(t)
	w.opts.MaxSigners = 5
	forged := w.assessor.SignRelease(aic, entry.SetText("identifier", "urn:air:acme.example:n"))
	var entries []value
	for i := range 3000 {
		entries = append(entries, value(strings.NewReplacer("assessor.", fmt.Sprint("s", i, "."), ":n", fmt.Sprint(":n", i)).Replace(string(forged))))
	}
	got := w.verify(testpub.Manifest(append(entries, w.acme.Sign(ard, w.acme.Sign(aic, entry)))...)).Entries()
	w.want(got[3000].Verdict(), "")
	if message := got[2999].Signatures()[0].Message; !strings.Contains(message, "signers per manifest limit of 5") {
		t.Error(message)
	}
	if requests := w.server.Requests(); len(requests) != 5+1 {
		t.Errorf("want five DID documents, each once, and one artifact: %q", requests)
	}
}
