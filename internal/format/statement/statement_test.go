package statement_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

var sample = statement.Statement{
	Issuer: "did:web:assessor.example", Subject: "did:web:acme.example", Type: "SOC2-Type2", Digest: catalog.Sum(nil),
	ValidFrom: time.Date(2027, 1, 10, 9, 0, 0, 0, time.UTC), ValidUntil: time.Date(2027, 12, 31, 23, 59, 59, 0, time.UTC),
}

// signed returns s as it is read back, once its signature has been checked.
func signed(tb testing.TB, s statement.Statement) *statement.Signed {
	key := testpub.NewKey(tb)
	signer, err := jws.NewSigner(key, jws.Header{Typ: claims.Typ(claims.Statement), Kid: s.Issuer + "#key"})
	testpub.WantError(tb, err, "")
	compact, err := s.Sign(signer)
	testpub.WantError(tb, err, "")
	read, err := statement.Parse(compact)
	testpub.WantError(tb, err, "")
	signature, err := jws.Parse(read.Signature.JWS)
	testpub.WantError(tb, err, "")
	testpub.WantError(tb, signature.Verify(read.Payload, key.Public()), "")
	return read
}

func compactOf(payload jsondoc.Value) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".AA"
}

func TestAStatementIsReadAsItWasSaved(t *testing.T) {
	compact := signed(t, sample).Compact
	utf16 := []byte{0xff, 0xfe}
	for _, c := range []byte(compact + "\r\n") {
		utf16 = append(utf16, c, 0)
	}
	for _, file := range []string{compact, compact + "\n", "\ufeff" + compact + "\r\n", string(utf16)} {
		s, err := statement.ParseFile([]byte(file))
		if err != nil || s.Signature.Err != nil || s.Statement != sample || s.Compact != compact {
			t.Errorf("%q: got %+v, %v", file, s, err)
		}
	}
	if s := statement.Attached(statement.URI(compact)); s == nil || s.Statement != sample {
		t.Errorf("attached, it is %+v", s)
	}
}

func TestWhatIsNoStatement(t *testing.T) {
	good := signed(t, sample)
	for compact, want := range map[string]string{
		"":                                "not a JWS",
		good.Compact + ".AA":              "not a JWS",
		good.Signature.JWS:                "base64url",
		"e30.e30=.AA":                     "base64url",
		compactOf(`{"a":1,"a":2}`):        "duplicate member",
		compactOf(`{"type":["Diploma"]}`): "no credential of the type",
		good.Compact + strings.Repeat("A", int(limit.Inline.Max)): "inline attestation size",
	} {
		_, err := statement.Parse(compact)
		testpub.WantError(t, err, want)
		if statement.Attached(statement.URI(compact)) != nil {
			t.Errorf("%.80q is attached", compact)
		}
	}
}

func TestMalformedStatements(t *testing.T) {
	good := jsondoc.Value(signed(t, sample).Payload)
	bare := good.Without("iss", "sub", "iat", "exp")
	about := func(name, value string) jsondoc.Value {
		subject := bare.Get("credentialSubject")
		if name == "id" {
			return bare.Set("credentialSubject", subject.SetText(name, value))
		}
		return bare.Set("credentialSubject", subject.Set("report", subject.Get("report").SetText(name, value)))
	}
	for _, test := range []struct {
		payload jsondoc.Value
		want    string
	}{
		{bare, ""},
		{good.Set("issuer", `{"id":"did:web:assessor.example"}`), ""},
		{bare.SetText("validUntil", "2028-02-14T09:00:00Z"), ""},
		{bare.SetText("validUntil", "2028-02-14T09:00:01Z"), "400 days"},
		{bare.SetText("validUntil", "2027-01-10T09:00:00Z"), "not after its start"},
		{bare.Without("validUntil"), "validUntil"},
		{bare.SetText("validFrom", "2027-01-10"), "validFrom"},
		{bare.Without("@context"), "no Verifiable Credential 2.0"},
		{bare.Set("@context", `["https://www.w3.org/2018/credentials/v1"]`), "no Verifiable Credential 2.0"},
		{bare.Set("type", `["AssessmentCredential"]`), "no Verifiable Credential 2.0"},
		{bare.SetText("issuer", "did:web:assessor.example:team"), "its issuer"},
		{about("id", "acme.example"), "its subject"},
		{about("digest", "md5:00"), "digest"},
		{about("type", ""), "no type"},
		{about("type", "SBOM"), "one artifact"},
		{good.SetText("iss", "did:web:other.example"), `"iss"`},
		{good.SetText("sub", "did:web:other.example"), `"sub"`},
		{good.Set("exp", "1"), `"exp"`},
		{good.Set("vc", "{}"), `"vc"`},
		{good.Set("vp", "{}"), `"vp"`},
		{good.Set("aud", `"a"`), `"aud"`},
		{good.Set("nbf", "1"), `"nbf"`},
		{good.Set("credentialStatus", "{}"), `"credentialStatus"`},
	} {
		s, err := statement.Parse(compactOf(test.payload))
		testpub.WantError(t, err, "")
		testpub.WantError(t, s.Signature.Err, test.want)
	}
}

func TestReplaces(t *testing.T) {
	uri := func(issuer, report string) string {
		s := sample
		s.Issuer, s.Digest = issuer, catalog.Sum([]byte(report))
		return statement.URI(signed(t, s).Compact)
	}
	const public = "https://acme.example/soc2.pdf"
	last, next, other := uri(sample.Issuer, "last"), uri(sample.Issuer, "next"), uri("did:web:other.example", "next")
	private, nextPrivate := claims.PrivateURI(catalog.Sum(nil)), claims.PrivateURI(catalog.Sum([]byte("next")))
	replaces := map[[2]string]bool{{next, last}: true, {nextPrivate, private}: true, {nextPrivate, ""}: true}
	for _, uri := range []string{next, other, nextPrivate, public, ""} {
		for _, old := range []string{last, private, public + "?old", ""} {
			if got := statement.Replaces(uri, old); got != replaces[[2]string{uri, old}] {
				t.Errorf("%.60q for %.60q: got %v", uri, old, got)
			}
		}
	}
}

// FuzzParse changes the payload in the clear, where base64 would hide its structure.
func FuzzParse(f *testing.F) {
	good := signed(f, sample)
	f.Add(good.Payload)
	f.Add([]byte(good.Compact))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = statement.ParseFile(data)
		s, err := statement.Parse(compactOf(jsondoc.Value(data)))
		if err != nil || s.Signature.Err != nil {
			return
		}
		testpub.WantError(t, s.Check(), "")
		attached := statement.Attached(statement.URI(s.Compact))
		if attached == nil || string(attached.Payload) != string(data) {
			t.Errorf("attached, it is %+v", attached)
		}
	})
}
