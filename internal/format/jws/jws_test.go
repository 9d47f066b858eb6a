package jws_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func encode(header string) string { return base64.RawURLEncoding.EncodeToString([]byte(header)) }

func TestParse(t *testing.T) {
	plain := encode(`{"alg":"ES256"}`)
	cases := map[string]string{
		plain + "..AAAA": "", plain + ".e30.AAAA": "detached form", plain + "..": "canonical", plain + "..AB": "canonical",
		plain + "..AA==": "canonical", plain + "..AA\nAA": "canonical", plain + "\n..AAAA": "canonical", plain + "..AA..AA": "canonical",
		strings.Repeat("A", 1<<17) + "..AAAA": "over 64 KiB",
	}
	for header, want := range map[string]string{
		`{"alg":"ES256","future":{}}`:                    "",
		`{"alg":"ES256","b64":false,"crit":["b64"]}`:     "",
		`{"alg":"none"}`:                                 "refused",
		`{"alg":"HS256"}`:                                "refused",
		`{"ALG":"ES256"}`:                                "refused",
		`{"alg":"ES256","alg":"ES256"}`:                  "duplicate",
		"\uFEFF" + `{"alg":"ES256"}`:                     "JWS header",
		`{"alg":"ES256","typ":""}`:                       `"typ" is an empty string`,
		`{"alg":"ES256","jku":"https://a"}`:              "does not choose its own key",
		`{"alg":"ES256","x5u":"https://a"}`:              "does not choose its own key",
		`{"alg":"ES256","jwk":null}`:                     "does not choose its own key",
		`{"alg":"ES256","x5c":[]}`:                       "1 to 10 certificates",
		`{"alg":"ES256","x5c":["AAAA"]}`:                 "no certificate chain",
		`{"alg":"ES256","b64":false}`:                    "only together",
		`{"alg":"ES256","b64":true,"crit":["b64"]}`:      "only together",
		`{"alg":"ES256","crit":[]}`:                      "only together",
		`{"alg":"ES256","b64":false,"crit":["b64","x"]}`: "only together",
	} {
		cases[encode(header)+"..AAAA"] = want
	}
	for signature, want := range cases {
		_, err := jws.Parse(signature)
		testpub.WantError(t, err, want)
	}
}

func TestEachAlgorithm(t *testing.T) {
	p384, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	_, ed, _ := ed25519.GenerateKey(rand.Reader)
	stranger := testpub.NewKey(t).Public()
	for alg, key := range map[string]crypto.Signer{"ES256": testpub.NewKey(t), "ES384": p384, "PS256": rsaKey, "EdDSA": ed} {
		signer, err := jws.NewSigner(key, jws.Header{Kid: "k"})
		testpub.WantError(t, err, "")
		signature, _ := signer.Sign([]byte("payload"))
		j, err := jws.Parse(signature)
		if err != nil || j.Alg != alg {
			t.Fatalf("%s: %v, %v", alg, j, err)
		}
		testpub.WantError(t, j.Verify([]byte("payload"), key.Public()), "")
		testpub.WantError(t, j.Verify([]byte("payloaD"), key.Public()), "does not match")
		if j.Verify([]byte("payload"), stranger) == nil {
			t.Errorf("%s verifies under another key", alg)
		}
	}
	weak, _ := rsa.GenerateKey(rand.Reader, 1024)
	_, err := jws.Algorithm(weak.Public())
	testpub.WantError(t, err, "RSA-1024")
}

func TestPS256SaltIsAsLongAsItsHash(t *testing.T) {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	signer, _ := jws.NewSigner(key, jws.Header{})
	signature, _ := signer.Sign([]byte("payload"))
	header, encoded, _ := strings.Cut(signature, "..")
	raw, _ := base64.RawURLEncoding.DecodeString(encoded)
	digest := sha256.Sum256([]byte(header + "." + encode("payload")))
	testpub.WantError(t, rsa.VerifyPSS(&key.PublicKey, crypto.SHA256, digest[:], raw, &rsa.PSSOptions{SaltLength: sha256.Size}), "")
}

// rotated shows one public key and signs with another.
type rotated struct{ shown, used crypto.Signer }

func (r rotated) Public() crypto.PublicKey { return r.shown.Public() }
func (r rotated) Sign(random io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	return r.used.Sign(random, digest, opts)
}

func TestRotatedKeyIsCaught(t *testing.T) {
	signer, _ := jws.NewSigner(rotated{testpub.NewKey(t), testpub.NewKey(t)}, jws.Header{})
	_, err := signer.Sign([]byte("payload"))
	testpub.WantError(t, err, "rotated")
}

func FuzzHeader(f *testing.F) {
	f.Add(`{"alg":"ES256","kid":"a","typ":"b","b64":false,"crit":["b64"]}`, "AAAA")
	f.Add(`{"alg":"ES256","x5c":["MAA="]}`, strings.Repeat("A", 86))
	key := testpub.NewKey(f).Public()
	f.Fuzz(func(t *testing.T, header, signature string) {
		if j, err := jws.Parse(encode(header) + ".." + signature); err == nil && j.Verify([]byte("payload"), key) == nil {
			t.Fatal("a signature verifies that the key never made")
		}
	})
}
