package caller

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/network"
)

const ownToken = "never-guessed"

type world struct {
	*Authenticator
	tb     testing.TB
	server *testpub.Server
	issuer *testpub.Issuer
	ca     *testpub.CA
}

func newWorld(tb testing.TB) *world {
	w := &world{Authenticator: &Authenticator{Token: ownToken}, tb: tb, server: testpub.NewServer(tb), ca: testpub.NewCA(tb)}
	w.issuer = w.server.Issuer(tb)
	var err error
	w.Issuer, err = NewIssuer(testpub.IssuerURL, testpub.Audience, w.server.Client(), time.Hour)
	testpub.WantError(tb, err, "")
	w.Issuer.forNewKeys.SetLimit(rate.Inf)
	w.Issuer.forNewCallers.SetLimit(rate.Inf)
	w.Bundles, err = NewBundles(w.server.Client(), func() ([]network.SPIFFEBundle, error) {
		return []network.SPIFFEBundle{
			{Domain: "acme.example", Data: w.ca.PEM()}, {Domain: "down.example", URL: "https://down.example/bundle"},
		}, nil
	})
	testpub.WantError(tb, err, "")
	return w
}

// want checks the caller's name, "outage", or a part of the refusal. No earlier check is remembered.
func (w *world) want(r *http.Request, want string) *Caller {
	w.tb.Helper()
	w.recentSince = time.Time{}
	c, err := w.Authenticate(r)
	_, isOutage := errors.AsType[OutageError](err)
	switch {
	case err == nil && c.Name() != want:
		w.tb.Errorf("%s was let in, want %q", c.Name(), want)
	case isOutage != (want == "outage"), err != nil && !isOutage && !strings.Contains(err.Error(), want):
		w.tb.Errorf("got %v, want %q", err, want)
	}
	return c
}

func bearer(token string) *http.Request {
	return &http.Request{Header: http.Header{"Authorization": {"Bearer " + token}}}
}

func in(d time.Duration) int64 { return time.Now().Add(d).Unix() }

func TestTokens(t *testing.T) {
	w := newWorld(t)
	good := strings.Split(w.issuer.Token("alice"), ".")
	withAlgorithm := func(name string) string {
		return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"`+name+`"}`)) + "." + good[1] + "."
	}
	usual := fmt.Sprintf(`"iss":%q,"aud":%q,"sub":"alice"`, testpub.IssuerURL, testpub.Audience)
	for _, c := range [][2]string{
		{strings.Join(good, "."), "alice"},
		{ownToken, TokenSubject},
		{w.issuer.Token("bob", `"aud":["other","https://gate.example/"]`), "bob"},
		{ownToken + "2", "no JWT"},
		{withAlgorithm("none"), "no JWT"},
		{withAlgorithm("HS256") + good[2], "no JWT"},
		{good[0] + "." + strings.Split(w.issuer.Token("bob"), ".")[1] + "." + good[2], "no key of the issuer"},
		{testpub.NewServer(t).Issuer(t).Token("alice"), "no key of the issuer"},
		{w.issuer.Token("alice", `"iss":"https://login.example/other"`), "different provider"},
		{w.issuer.Token("alice", `"aud":"https://gate.example.other"`), "audience"},
		{w.issuer.Token("alice", `"aud":"other","AUD":"https://gate.example"`), "audience"},
		{w.issuer.Token("alice", fmt.Sprint(`"exp":`, in(-time.Second))), "expired"},
		{w.issuer.Sign("{" + usual + "}"), "expired"},
		{w.issuer.Token("alice", fmt.Sprint(`"nbf":`, in(2*time.Minute))), "not valid yet"},
		{w.issuer.Sign(fmt.Sprintf(`{%s,"sub":"bob","exp":%d}`, usual, in(time.Hour))), "duplicate"},
		{w.issuer.Token(""), "no subject"},
		{w.issuer.Token(TokenSubject), "another kind of caller"},
		{w.issuer.Token("spiffe://acme.example/ci"), "another kind of caller"},
		{w.issuer.Token("alice", `"cnf":{"jkt":"a"}`), "bound to a key"},
	} {
		w.want(bearer(c[0]), c[1])
	}
	w.want(&http.Request{}, "no credential")
	w.want(&http.Request{Header: http.Header{"Authorization": {"Basic " + ownToken}}}, "one Authorization header")
	w.want(&http.Request{Header: http.Header{"Authorization": {"Bearer " + ownToken, "Bearer a"}}}, "one Authorization header")
	w.Token = ""
	w.want(bearer(""), "no JWT")
}

func TestAnExpiredTokenIsNotRecalled(t *testing.T) {
	w := newWorld(t)
	c := w.want(bearer(w.issuer.Token("alice")), "alice")
	c.Expires, w.recentSince = time.Now(), time.Now()
	if w.recall(c.credential.digest()) != nil {
		t.Error("it was recalled")
	}
}

func TestClaims(t *testing.T) {
	w := newWorld(t)
	token := w.issuer.Token("alice", `"groups":["a b","c"],"realm":{"roles":["r"]},"scope":"read write","admin":true`,
		`"email":"ceo@acme.example","email_verified":false`)
	claims := w.want(bearer(token), "alice").Claims
	got := fmt.Sprintf("%q", [][]string{claims["groups"], claims["realm.roles"], claims["scope"], claims["admin"], claims["email"]})
	if got != `[["a b" "c"] ["r"] ["read" "write"] ["true"] []]` {
		t.Error(got)
	}
}

func TestRotation(t *testing.T) {
	w := newWorld(t)
	old, oldStranger := bearer(w.issuer.Token("alice")), bearer(w.issuer.Token("bob"))
	w.want(old, "alice")
	w.issuer.Rotate()
	w.want(oldStranger, "no key of the issuer")
	w.issuer.Rotate()
	w.want(bearer(w.issuer.Token("alice")), "alice")
	w.want(old, "no key of the issuer")
}

func TestOutage(t *testing.T) {
	w := newWorld(t)
	w.issuer.SetDown(true)
	w.want(bearer(w.issuer.Token("alice")), "outage")
	w.issuer.SetDown(false)
	w.want(bearer(w.issuer.Token("alice")), "alice")

	w.issuer.SetDown(true)
	w.want(bearer(w.issuer.Token("bob")), "outage")
	w.want(bearer(w.issuer.Token("alice")), "alice")
	w.want(bearer(w.issuer.Token("bob", `"aud":"other"`)), "audience")
	w.want(bearer(ownToken), TokenSubject)
	w.Issuer.grace = 0
	w.want(bearer(w.issuer.Token("alice")), "outage")
	w.issuer.SetDown(false)
	w.want(bearer(w.issuer.Token("bob")), "bob")
}

func TestForgedTokensDoNotFloodTheIssuer(t *testing.T) {
	w := newWorld(t)
	w.Issuer.forNewKeys = rate.NewLimiter(0, 2)
	forger := testpub.NewServer(t).Issuer(t)
	for range 10 {
		w.want(bearer(forger.Token("alice")), "no key of the issuer")
	}
	if n := w.server.Count(testpub.IssuerURL + "/keys"); n != 2 {
		t.Errorf("the keys were read %d times", n)
	}
}

func TestAnIssuersDocumentsAreChecked(t *testing.T) {
	const metadata = testpub.IssuerURL + "/.well-known/openid-configuration"
	for want, served := range map[string][2]string{
		"spelled alike": {metadata, `{"issuer":"https://login.example/","jwks_uri":"https://login.example/keys"}`},
		"jwks_uri":      {metadata, `{"issuer":"https://login.example","jwks_uri":"http://login.example/keys"}`},
		"no key set":    {testpub.IssuerURL + "/keys", `{}`},
	} {
		w := newWorld(t)
		w.server.Put(served[0], served[1])
		_, err := w.Authenticate(bearer(w.issuer.Token("alice")))
		testpub.WantError(t, err, want)
	}
	for _, bad := range []string{"login.example", "http://login.example", "https://a@login.example", "https://login.example?a"} {
		_, err := NewIssuer(bad, "a", nil, 0)
		testpub.WantError(t, err, "not an https URL")
	}
}

func TestAKeyVerifiesOnlyWhatItIsFor(t *testing.T) {
	for _, restriction := range []string{`"use":"enc"`, `"alg":"ES384"`} {
		w := newWorld(t)
		listed, err := w.Issuer.get(t.Context(), testpub.IssuerURL+"/keys")
		testpub.WantError(t, err, "")
		w.server.Put(testpub.IssuerURL+"/keys", strings.Replace(string(listed), `"kty":"EC"`, `"kty":"EC",`+restriction, 1))
		w.want(bearer(w.issuer.Token("alice")), "no key of the issuer")
	}
}

func (w *world) svid(id string, edit func(*x509.Certificate)) *http.Request {
	uri, _ := url.Parse(id)
	template := &x509.Certificate{
		URIs: []*url.URL{uri}, NotAfter: time.Now().Add(time.Hour), KeyUsage: x509.KeyUsageDigitalSignature,
	}
	edit(template)
	leaf := w.ca.Issue(testpub.NewKey(w.tb).Public(), template)
	return &http.Request{TLS: &tls.ConnectionState{PeerCertificates: []*x509.Certificate{leaf}}}
}

func TestSVIDs(t *testing.T) {
	w := newWorld(t)
	const id = "spiffe://acme.example/ci"
	asItIs := func(*x509.Certificate) {}
	good := w.svid(id, asItIs)
	w.want(good, id)
	w.want(w.svid("spiffe://acme.example", asItIs), "of a workload")
	w.want(w.svid("https://acme.example/ci", asItIs), "of a workload")
	w.want(w.svid("spiffe://other.example/ci", asItIs), "no bundle of other.example")
	w.want(w.svid("spiffe://down.example/ci", asItIs), "outage")
	w.want(w.svid(id, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Second) }), "expired")
	w.want(w.svid(id, func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }), "digitalSignature")
	w.want(w.svid(id, func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }), "clientAuth")

	withToken := bearer("bad")
	withToken.TLS = good.TLS
	w.want(withToken, "no JWT")

	w.ca = testpub.NewCA(t)
	testpub.WantError(t, w.Bundles.reload(), "")
	w.want(good, "no bundle of acme.example")
	w.want(w.svid(id, asItIs), id)
}

// FuzzAuthorization checks that no header gets in, that the issuer has not signed and that lacks the token.
func FuzzAuthorization(f *testing.F) {
	w := newWorld(f)
	w.Issuer.confirmKeys(f.Context(), nil)
	w.Issuer.forNewKeys = rate.NewLimiter(0, 0)
	f.Add("Bearer " + testpub.NewServer(f).Issuer(f).Token("alice"))
	f.Fuzz(func(t *testing.T, authorization string) {
		_, err := w.Authenticate(&http.Request{Header: http.Header{"Authorization": {authorization}}})
		if err == nil && !strings.Contains(authorization, ownToken) {
			t.Error("it was let in")
		}
	})
}

// No key set lets in a token whose signature is filler.
func FuzzKeySet(f *testing.F) {
	w := newWorld(f)
	listed, err := w.Issuer.get(f.Context(), testpub.IssuerURL+"/keys")
	testpub.WantError(f, err, "")
	filler := strings.Repeat("q7x9", 22)
	f.Add([]byte(listed))
	f.Add([]byte(`{"keys":[{"kty":"RSA","e":"AQAB","n":"` + strings.Repeat(filler, 4) + `"},{"kty":"oct","k":"AA"}]}`))
	f.Add([]byte(`{"keys":[{"kty":"OKP","crv":"Ed25519","use":"sig","x":"` + filler[:42] + `A"}]}`))
	claims := strings.Split(w.issuer.Token("alice"), ".")[1]
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, _ := jsondoc.Parse(data)
		set := &keySet{keys: signingKeys(doc.Root)}
		for _, algorithm := range []string{"RS256", "PS256", "ES256", "EdDSA"} {
			header := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"` + algorithm + `"}`))
			token := header + "." + claims + "." + filler[:85] + "A"
			_, err := w.Issuer.verifyWith(t.Context(), set, token, jose.Header{Algorithm: algorithm})
			testpub.WantError(t, err, errSignature.Error())
		}
	})
}

// The claims are read only behind a good signature, which FuzzAuthorization never makes.
func FuzzClaims(f *testing.F) {
	issuer := newWorld(f).Issuer
	unchecked := oidc.NewVerifier(issuer.URL, nil, &oidc.Config{InsecureSkipSignatureCheck: true, SkipClientIDCheck: true})
	encode := base64.RawURLEncoding.EncodeToString
	f.Add(`{"iss":"https://login.example","aud":["https://gate.example"],"sub":"a","exp":9e9,"nbf":1,"b":{"scp":[1]}}`)
	f.Fuzz(func(t *testing.T, claims string) {
		token, err := unchecked.Verify(t.Context(), encode([]byte(`{"alg":"RS256"}`))+"."+encode([]byte(claims))+".AA")
		if err != nil {
			return
		}
		c, err := issuer.readCaller(token)
		if err == nil && (c.Subject == "" || !strings.Contains(fmt.Sprint(token.Audience), testpub.Audience)) {
			t.Errorf("%q was let in, for %q", c.Subject, token.Audience)
		}
	})
}
