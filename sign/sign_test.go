package sign_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
	"github.com/ardsign/ardsign/verify"
)

func formats(list ...catalog.Format) sign.Options { return sign.Options{Formats: list} }

func TestEachFormatBindsTheWholeEntry(t *testing.T) {
	w := newWorld(t)
	all, notes := w.sign(manifest(""), sign.Options{})
	w.equal(notes, "")
	w.equal(w.verified(all), "ai-catalog, ard, snapshot")
	w.is(all, "specVersion", "0.9")
	w.is(all, "host", `{"displayName":"acme.example","identifier":"did:web:acme.example"}`)
	w.is(all, "entries/0/trustManifest/subject/url", weatherURL)
	w.is(all, "entries/0/trustManifest/trustSchema/version", "1")
	w.is(all, "entries/0/trustManifests/0/subject/url", "")
	w.is(all, "entries/0/trustManifests/0/trustSchema", "")

	for _, f := range []catalog.Format{catalog.AICatalog, catalog.ARD} {
		for _, from := range []jsondoc.Value{manifest(""), all} {
			one, _ := w.sign(from, formats(f))
			w.equal(w.verified(one), string(f))
			w.equal(string(w.verify(edit(one, "description", `"new"`)).Entries()[0].Verdict().Reason), "entry_modified")
		}
	}
}

func TestReleaseOnlyLeavesTheURLToAMirror(t *testing.T) {
	w := newWorld(t)
	whole, _ := w.sign(manifest(""), sign.Options{})
	m, _ := w.sign(whole, sign.Options{ReleaseOnly: true})
	w.server.Put("https://mirror.example/w", `{"name":"weather"}`)
	mirrored := edit(m, "url", `"https://mirror.example/w"`).Without("signature")
	w.equal(w.verified(mirrored), "ai-catalog, ard")
	w.equal(string(w.verify(mirrored).Entries()[0].Signed().Coverage()), "release")
}

func TestSnapshotAloneLeavesEntries(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(manifest(`"trustManifest":{"privacyPolicyUrl":"https://acme.example/p"}`), sign.Options{})
	again, _ := w.sign(m.Without("signature"), formats(catalog.Snapshot))
	w.equal(string(again.Get("entries")), string(m.Get("entries")))
	w.equal(w.verified(again), "ai-catalog, ard, snapshot")
}

func TestLayoutStays(t *testing.T) {
	w := newWorld(t)
	const before = "{\r\n\t\"z\": [1,  2.50],\r\n\t\"entries\": [\r\n\t\t{\r\n\t\t\t\"url\": \"https:\\/\\/acme.example\\/weather.json\",\r\n" +
		"\t\t\t\"type\": \"a\",\r\n\t\t\t\"identifier\": \"" + weather + "\"\r\n\t\t}\r\n\t]\r\n}\r\n"
	result, err := w.try("\uFEFF"+before, sign.Options{})
	if err != nil {
		t.Fatal(err)
	}
	rest := string(result.Text)
	if strings.Count(rest, "\n") != strings.Count(rest, "\r\n") || strings.Contains(rest, "\n ") || rest[0] != '{' {
		t.Errorf("new lines are not set like the old:\n%q", rest)
	}
	for line := range strings.SplitSeq(before, "\r\n") {
		var found bool
		if _, rest, found = strings.Cut(rest, line); !found {
			t.Fatalf("lost or moved the line %q in\n%s", line, result.Text)
		}
	}
}

func TestWhenSignaturesAreKept(t *testing.T) {
	w := newWorld(t)
	start := w.now
	m, _ := w.sign(manifest(""), sign.Options{})
	rotated := testpub.NewSigner(t, "acme.example")
	for name, c := range map[string]struct {
		m     jsondoc.Value
		after time.Duration
		o     sign.Options
		key   *testpub.Signer
		made  int
	}{
		"over half its life left":  {m: m, after: 44 * day},
		"reformatted":              {m: jsondoc.Value(m.Indent())},
		"under half its life left": {m: m, after: 46 * day, made: 3},
		"issued in the future":     {m: m, after: -day, made: 3},
		"forced":                   {m: m, o: sign.Options{Force: true}, made: 3},
		"entry edited":             {m: edit(m, "description", `"new"`), made: 3},
		"root edited":              {m: m.SetText("note", "new"), made: 1},
		"expiry edited":            {m: edit(m, "trustManifest", at(m, "entries/0/trustManifest").SetText("expiresAt", "2999-01-01T00:00:00Z")), made: 2},
		"another key":              {m: m, key: rotated, made: 3},
	} {
		if c.key == nil {
			c.key = w.acme
		}
		w.server.Put("https://acme.example/.well-known/did.json", c.key.Document())
		key := &remoteKey{Signer: c.key.Key}
		w.now, c.o.Key = start.Add(c.after), key
		result, err := w.try(c.m, c.o)
		if err != nil || result.Made != c.made || result.Kept != 3-c.made || key.calls.Load() != int64(c.made) || result.Changed != (c.made > 0) {
			t.Fatalf("%s: made %d in %d calls, kept %d, error %v; want %d made", name, result.Made, key.calls.Load(), result.Kept, err, c.made)
		}
		w.equal(w.verified(jsondoc.Value(result.Text)), "ai-catalog, ard, snapshot")
	}
}

func TestEachSnapshotIsLaterThanTheLast(t *testing.T) {
	w := newWorld(t)
	first, _ := w.sign(manifest(""), sign.Options{Expires: time.Hour})
	second, _ := w.sign(first, sign.Options{Expires: time.Hour, Force: true})
	a, b := w.verify(first).Snapshot(), w.verify(second).Snapshot()
	if !b.IssuedAt.After(a.IssuedAt) || a.ExpiresAt.Sub(a.IssuedAt).Round(time.Minute) != time.Hour {
		t.Errorf("issued at %v, then at %v; the first expires at %v", a.IssuedAt, b.IssuedAt, a.ExpiresAt)
	}
}

func TestHost(t *testing.T) {
	w := newWorld(t)
	hosted := func(id string) jsondoc.Value {
		return manifest("").Set("host", jsondoc.Absent.SetText("identifier", id))
	}
	for _, id := range []string{"acme.example", "https://acme.example/", "spiffe://acme.example"} {
		m, _ := w.sign(hosted(id), sign.Options{})
		w.is(m, "host/identifier", w.acme.ID)
	}
	for _, id := range []string{"did:web:www.acme.example", "did:web:acme.example:team", "https://acme.example/team"} {
		w.refuse(hosted(id), sign.Options{}, problem.Refused, "option Formats ai-catalog,ard")
	}
	theirs, notes := w.sign(w.assessor.Snapshot(manifest("")), formats(catalog.AICatalog, catalog.ARD))
	w.contains(notes, "did:web:assessor.example, must sign again")
	w.equal(w.verified(theirs), "ai-catalog, ard")
	theirs, _ = w.sign(w.assessor.Snapshot(theirs), formats(catalog.AICatalog, catalog.ARD))
	w.equal(w.verified(theirs), "ai-catalog, ard, snapshot did:web:assessor.example")
}

func TestManifestURL(t *testing.T) {
	w := newWorld(t)
	const ard, sibling, other = "https://acme.example/.well-known/ard.json", "https://acme.example/.well-known/ai-catalog.json", "https://acme.example/x.json"
	for _, c := range []struct{ old, url, location, want string }{
		{"", "", "", ""}, {"", "", ard, ard}, {ard, other, ard, other}, {other, "", ard, other}, {ard, "", "", ard}, {ard, "", sibling, sibling},
	} {
		m, _ := w.sign(manifest(""), sign.Options{URL: c.old})
		m, _ = w.sign(m, sign.Options{URL: c.url, Location: c.location})
		w.is(m, "extensions/io.github.ardsign.manifest/url", c.want)
	}
}

func TestOtherPublishersAreSkipped(t *testing.T) {
	w := newWorld(t)
	theirs := testpub.Entry("urn:air:www.acme.example:x", "https://www.acme.example/x", "{}")
	old := testpub.Entry("urn:ai:acme.example:x", "", "{}")
	m, notes := w.sign(testpub.Manifest(at(manifest(""), "entries/0"), theirs, old), sign.Options{})
	w.contains(notes, "skipped 1 entry of another publisher, www.acme.example")
	w.contains(notes, "write urn:air:acme.example:x")
	w.is(m, "entries/1", string(theirs))
	w.refuse(testpub.Manifest(theirs), sign.Options{}, problem.Refused, "cannot speak for www.acme.example")
	w.refuse(testpub.Manifest(old), sign.Options{}, problem.Refused, "urn:ai: is now urn:air:")
	for _, index := range []jsondoc.Value{testpub.Manifest(theirs), testpub.Manifest()} {
		index, _ = w.sign(index, formats(catalog.Snapshot))
		w.equal(string(w.verify(index).Snapshot().Status), "verified")
	}
}

func nest(id string, inner jsondoc.Value) jsondoc.Value {
	return testpub.Manifest(jsondoc.Value(`{"type":"application/ai-catalog+json"}`).SetText("identifier", id).Set("data", inner))
}

func TestNestedManifestsAreSignedFirst(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(nest("urn:air:acme.example:outer", manifest("")), sign.Options{})
	w.equal(w.verified(m), "ai-catalog, ard, snapshot")
	w.equal(w.verified(at(m, "entries/0/data")), "ai-catalog, ard")

	m, _ = w.sign(nest("urn:air:acme.example:outer", w.acme.Snapshot(manifest(""))), sign.Options{})
	w.equal(w.verified(at(m, "entries/0/data")), "ai-catalog, ard, snapshot")
	again, _ := w.sign(m, sign.Options{Formats: []catalog.Format{catalog.Snapshot}, Force: true})
	w.equal(string(again.Get("entries")), string(m.Get("entries")))
	w.equal(w.verified(again), "ai-catalog, ard, snapshot")

	theirs := nest("urn:air:other.example:outer", manifest(""))
	m, _ = w.sign(theirs, sign.Options{})
	w.equal(w.verified(at(m, "entries/0/data")), "ai-catalog, ard")
	w.refuse(edit(theirs, "digest", jsondoc.String(string(catalog.Sum(nil)))), sign.Options{}, problem.Refused, "cannot speak for other.example")
}

func TestBadInput(t *testing.T) {
	w := newWorld(t)
	deep := manifest("")
	for range limit.NestingDepth.Max + 1 {
		deep = nest("urn:air:acme.example:outer", deep)
	}
	var many []jsondoc.Value
	for i := range limit.Nested.Max + 1 {
		many = append(many, at(nest(fmt.Sprint("urn:air:acme.example:", i), testpub.Manifest()), "entries/0"))
	}
	repeat := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for want, m := range map[string]jsondoc.Value{
		"/host: must be an object":           manifest("").SetText("host", "acme.example"),
		"/extensions: must be an object":     manifest("").Set("extensions", "[]"),
		"attestations: must be an array":     manifest(`"trustManifest":{"attestations":{}}`),
		"provenance: must be an array":       manifest(`"trustManifest":{"provenance":"x"}`),
		"9007199254740993 does not survive":  manifest(`"n":9007199254740993`),
		"1e999 does not survive":             manifest("").Set("n", "1e999"),
		"/entries/0/data/entries":            nest("urn:air:acme.example:outer", "{}"),
		"nesting depth limit":                deep,
		"nested manifests limit":             testpub.Manifest(many...),
		"trust manifests per entry limit":    manifest(`"trustManifests":` + repeat(`{"contributor":"x:y"}`, limit.TrustManifests.Max-1)),
		"attestations per trust manifest":    manifest(`"trustManifest":{"attestations":` + repeat("{}", limit.Attestations.Max+1) + "}"),
		"result would be over the JSON dept": manifest(`"trustManifest":{"x":` + strings.Repeat("[", 124) + strings.Repeat("]", 124) + "}"),
	} {
		w.refuse(m, sign.Options{}, problem.BadInput, want)
	}
	for want, o := range map[string]sign.Options{
		"not a format that can be written": formats(catalog.WholeEntry),
		"in ai-catalog only":               {Contributor: true, Formats: []catalog.Format{catalog.ARD}},
		"only the publisher":               {Contributor: true, Unpinned: []string{weather}},
		"a second or more":                 {Expires: -day},
		"not an https URL":                 {URL: "ard.json"},
		"goes with option Contributor":     {Entries: []string{weather}},
		"has no entry":                     {Unpinned: []string{"weather"}},
		"not a SPIFFE ID":                  {SPIFFEIDs: []string{"*"}},
		"no key":                           {DID: w.acme.ID},
	} {
		w.refuse(manifest(""), o, problem.BadInput, want)
	}
}

func TestResultOverTheSizeLimitIsRefused(t *testing.T) {
	w := newWorld(t)
	defer func(old limit.Size) { limit.Manifest = old }(limit.Manifest)
	limit.Manifest.Max = 1 << 10
	w.refuse(manifest(""), sign.Options{}, problem.BadInput, "would be over the manifest size limit")
}

func TestEveryFaultIsListedBeforeTheKeyIsUsed(t *testing.T) {
	w := newWorld(t)
	key := &remoteKey{Signer: w.acme.Key}
	good := at(manifest(""), "entries/0")
	for m, wants := range map[jsondoc.Value][]string{
		testpub.Manifest(good, `{"id":"a"}`, `{"identifier":"b","mediaType":"c"}`): {"/entries/1/identifier", "/entries/2/type"},
		testpub.Manifest(good, good.SetText("version", "2").SetText("url", "https://acme.example/2"),
			good.SetText("version", "3").SetText("url", "https://acme.example/3")): {"acme.example/2", "acme.example/3"},
	} {
		_, err := w.try(m, sign.Options{Key: key})
		for _, want := range wants {
			w.contains(fmt.Sprint(err), want)
		}
	}
	if n := key.calls.Load(); n != 0 {
		t.Errorf("%d calls to the key", n)
	}
}

func TestFailureHalfWayGivesNoText(t *testing.T) {
	w := newWorld(t)
	key := &remoteKey{Signer: w.acme.Key}
	key.limit.Store(30)
	result, err := w.try(inline(50), sign.Options{Key: key})
	if problem.KindOf(err) != problem.Unavailable || result.Text != nil || key.calls.Load() > 40 {
		t.Errorf("error %v after %d calls, with %d bytes", err, key.calls.Load(), len(result.Text))
	}
	ctx, cancel := context.WithCancel(t.Context())
	o := w.as(w.acme, sign.Options{AllowUnpinned: true, Progress: func(int, int) { cancel() }})
	if _, err := sign.Manifest(ctx, testpub.Parse(t, inline(50)), o); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run: %v", err)
	}
}

func TestManyEntriesVerify(t *testing.T) {
	w := newWorld(t)
	m, _ := w.sign(inline(200), sign.Options{})
	for _, e := range w.verify(m).Entries() {
		if e.Verdict().Status != verify.Verified {
			t.Fatal(e.Verdict())
		}
	}
}

// inline returns an indented manifest of n entries that hold their artifacts.
func inline(n int) jsondoc.Value {
	entries := make([]jsondoc.Value, n)
	for i := range entries {
		entries[i] = jsondoc.Value(fmt.Sprintf(`{"identifier":"urn:air:acme.example:mcp:s%d","displayName":"Server %[1]d",`+
			`"type":"application/mcp-server-card+json","version":"1.0.0","description":"Answers questions about the weather.",`+
			`"tags":["weather","public"],"data":{"name":"s%[1]d","remotes":[{"type":"streamable-http","url":"https://acme.example/mcp/%[1]d"}]}}`, i))
	}
	return jsondoc.Value(testpub.Manifest(entries...).Indent())
}
