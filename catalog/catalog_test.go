package catalog_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const good = jsondoc.Value(`{"identifier":"urn:air:acme.example:a","type":"text/plain","url":"https://acme.example/a"}`)

func ExampleParse() {
	m, err := catalog.Parse([]byte(`{"entries": [
		{"identifier": "urn:air:acme.example:mcp:weather", "type": "application/json", "data": {}},
		{"id": "notes"}
	]}`))
	if err != nil {
		panic(err)
	}
	fmt.Println(m.Entries()[0].Publisher())
	fmt.Println(m.Entries()[1].Err())
	// Output:
	// acme.example
	// /entries/1/identifier: must be a string, but is missing
}

func TestMalformedEntryFailsAlone(t *testing.T) {
	many := func(n int) jsondoc.Value { return jsondoc.Value("[{}" + strings.Repeat(",{}", n-1) + "]") }
	for entry, want := range map[jsondoc.Value]string{
		`"a"`: "must be an object",
		good.Without("identifier").Set("id", `"a"`):                     `rename "id" to "identifier"`,
		good.Without("identifier").Set("Identifier", `"a"`):             "/identifier: must be a string",
		good.Without("type").Set("mediaType", `"a/b"`):                  `rename "mediaType" to "type"`,
		good.Set("type", "1"):                                           "/type: must be a string",
		good.Without("url"):                                             "exactly one of",
		good.Set("data", "{}"):                                          "exactly one of",
		good.Set("url", "null"):                                         "/url: must be a string, but is null",
		good.Set("version", "1.0"):                                      "write it in quotes",
		good.Set("trustManifest", `"https://a"`):                        `/trustManifest: must be an object, but is a string; write it as {"identity"`,
		good.Set("trustManifests", "{}"):                                "/trustManifests: must be an array",
		good.Set("trustManifests", many(32)):                            "",
		good.Set("trustManifests", many(32)).Set("trustManifest", "{}"): "trust manifests per entry limit of 32",
		good.SetText("digest", "sha1:"+strings.Repeat("a", 40)):         "not a sha256",
		good.SetText("digest", "sha256:"+strings.Repeat("A", 64)):       "lower-case hex",
		good.SetText("digest", "sha384:"+strings.Repeat("a", 96)):       "",
	} {
		entries := testpub.Parse(t, testpub.Manifest(entry, good.SetText("identifier", "other"))).Entries()
		testpub.WantError(t, entries[0].Err(), want)
		testpub.WantError(t, entries[1].Err(), "")
	}
}

func TestDuplicatesBothFail(t *testing.T) {
	m := testpub.Parse(t, testpub.Manifest(good, good.SetText("version", "2"), good.SetText("type", "a/b"), good.SetText("url", "https://evil.example/")))
	for i, want := range []bool{true, false, false, true} {
		if err := m.Entries()[i].Err(); errors.Is(err, catalog.ErrDuplicate) != want {
			t.Errorf("entry %d: %v", i, err)
		}
	}
}

func TestUnreadable(t *testing.T) {
	for text, want := range map[string]string{
		`{}`: "/entries: must be an array, but is missing", `[]`: "/entries", `{"Entries":[]}`: "/entries",
		`{"entries":[0` + strings.Repeat(",0", 200_000) + `]}`:                                                                            "entries per manifest limit",
		`{"entries":[` + string(good.Set("trustManifest", jsondoc.Value(`{"attestations":[0`+strings.Repeat(",0", 400_000)+"]}"))) + `]}`: "trust manifests and attestations per manifest limit",
		`{"entries":[]}` + strings.Repeat(" ", 64<<20):                                                                                    "manifest size limit of 64 MiB",
	} {
		_, err := catalog.Parse([]byte(text))
		testpub.WantError(t, err, want)
	}
}

func TestPublisher(t *testing.T) {
	for identifier, want := range map[string]string{
		"urn:air:acme.example:a:b;mcp": "",
		"urn:ai:acme.example:a":        "write urn:air:acme.example:a",
		"urn:air:Acme.example:a":       "lower case: urn:air:acme.example:a",
		"urn:air:acme.example":         "urn:air:DOMAIN:NAME",
		"urn:air:acme.example:":        "urn:air:DOMAIN:NAME",
		"acme.example:a":               "urn:air:DOMAIN:NAME",
	} {
		domain, err := catalog.Publisher(identifier)
		if testpub.WantError(t, err, want); (domain == "acme.example") != (want == "") {
			t.Errorf("the publisher of %s is %q", identifier, domain)
		}
	}
}

func TestSignedBytesOmitOnlyTheRootsOwn(t *testing.T) {
	m := testpub.Parse(t, `{"x": {"additionalSignatures": 1, "signature": {"jws": "b"}}, "additionalSignatures": 1e999,
		"signature": {"jws": "a", "z": 1.0}, "entries": []}`)
	got, err := m.SignedBytes()
	if want := `{"entries":[],"signature":{"z":1},"x":{"additionalSignatures":1,"signature":{"jws":"b"}}}`; string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSignedBytesAreTheCallersOwn(t *testing.T) {
	const text = `{"entries":[]}`
	m := testpub.Parse(t, text)
	for range 3 {
		got, err := m.SignedBytes()
		if string(got) != text {
			t.Fatalf("got %q, %v", got, err)
		}
		clear(got)
	}
}

func TestDigestAlgorithms(t *testing.T) {
	// The digests of "abc" in FIPS 180.
	for _, d := range []catalog.Digest{
		"sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
		"sha384:cb00753f45a35e8bb5a03d699ac65007272c32ab0eded1631a8b605a43ff5bed8086072ba1e7cc2358baeca134c825a7",
		"sha512:ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
	} {
		if !d.Matches([]byte("abc")) || d.Matches([]byte("abd")) {
			t.Errorf("%s is not the digest of abc alone", d)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(testpub.Manifest(good, `{"data":{"entries":[1]},"trustManifests":[{}]}`).Set("signature", `{"jws":"a"}`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := catalog.Parse(data)
		if err != nil {
			return
		}
		for _, e := range m.Entries() {
			if _, _ = e.Inline(); e.Err() == nil && (e.Identifier() == "" || (e.URL() == "") == (e.Data() == "")) {
				t.Fatalf("%s passed as well formed", e.JSON())
			}
		}
		if want := jsondoc.Of(m).Get("entries").Len(); len(m.Entries()) != want {
			t.Fatalf("%d entries, want %d", len(m.Entries()), want)
		}
		signed, err := m.SignedBytes()
		if err != nil {
			return
		}
		if again, err := testpub.Parse(t, jsondoc.Value(signed)).SignedBytes(); !bytes.Equal(again, signed) {
			t.Fatalf("the signed bytes %s became %s: %v", signed, again, err)
		}
	})
}
