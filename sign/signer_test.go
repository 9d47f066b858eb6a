package sign_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"net/url"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jws"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

const (
	didURL   = "https://acme.example/.well-known/did.json"
	pipeline = "spiffe://acme.example/ci/release"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestTheDIDDocumentDecidesTheKid(t *testing.T) {
	w := newWorld(t)
	kid := func() (string, string) {
		m, notes := w.sign(manifest(""), sign.Options{})
		return must(jws.Parse(at(m, "signature/jws").Text())).Kid, notes
	}
	got, _ := kid()
	w.equal(got, "did:web:acme.example#key")
	w.refuse(manifest(""), sign.Options{Key: testpub.NewKey(t)}, problem.Refused, "does not authorize this key")
	w.refuse(manifest(""), sign.Options{Key: must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))}, problem.BadInput, "the key is P-384")
	w.refuse(manifest(""), sign.Options{Key: w.acme.Key, DID: "did:web:acme.example:team"}, problem.BadInput, "not a root did:web")

	w.server.Put(didURL, w.assessor.Document())
	w.refuse(manifest(""), sign.Options{}, problem.BadInput, "is the document of did:web:assessor.example")

	w.server.Handle(didURL, nil)
	got, notes := kid()
	w.equal(got, "did:web:acme.example#"+must(jws.Thumbprint(w.acme.Key.Public())))
	w.contains(notes, "warning: the DID document could not be checked")
}

func (w *world) svid(key crypto.Signer, change func(*x509.Certificate)) sign.Options {
	template := &x509.Certificate{
		URIs: []*url.URL{must(url.Parse(pipeline))}, NotBefore: w.now.Add(-time.Minute), NotAfter: w.now.Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
	change(template)
	return w.as(&testpub.Signer{Chain: []*x509.Certificate{w.spiffe.Issue(key.Public(), template)}}, sign.Options{Key: key})
}

func TestSVIDs(t *testing.T) {
	w := newWorld(t)
	asIs := func(*x509.Certificate) {}
	for _, key := range []crypto.Signer{w.acme.Key, must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), must(rsa.GenerateKey(rand.Reader, 2048))} {
		m, notes := w.sign(manifest(""), w.svid(key, asIs))
		w.equal(w.verified(m), "ai-catalog "+pipeline+", ard "+pipeline+", snapshot "+pipeline)
		w.is(m, "host/identifier", "spiffe://acme.example")
		w.contains(notes, "only with a log proof")
		w.contains(notes, "long-lived root")
	}
	m, _ := w.sign(manifest("").Set("host", `{"identifier":"did:web:acme.example"}`), w.svid(w.acme.Key, asIs))
	w.is(m, "host/identifier", "did:web:acme.example")

	for want, change := range map[string]func(*x509.Certificate){
		"not an X.509-SVID":   func(c *x509.Certificate) { c.URIs[0].Path = "" },
		"with one URI":        func(c *x509.Certificate) { c.URIs = append(c.URIs, c.URIs[0]) },
		"the leaf comes firs": func(c *x509.Certificate) { c.IsCA = true },
		"digitalSignature":    func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement },
	} {
		w.refuse(manifest(""), w.svid(w.acme.Key, change), problem.BadInput, want)
	}
	w.refuse(manifest(""), w.svid(w.acme.Key, func(c *x509.Certificate) { c.NotAfter = w.now.Add(-time.Second) }), problem.Refused, "expired at")
	w.refuse(manifest(""), w.svid(w.acme.Key, func(c *x509.Certificate) { c.NotBefore = w.now.Add(5 * time.Minute) }), problem.Refused, "not valid until")
	w.refuse(manifest(""), w.svid(ed25519.NewKeyFromSeed(make([]byte, 32)), asIs), problem.BadInput, "Ed25519")
	o := w.svid(w.acme.Key, asIs)
	o.Key = w.assessor.Key
	w.refuse(manifest(""), o, problem.BadInput, "for another key")
	o.DID = w.acme.ID
	w.refuse(manifest(""), o, problem.BadInput, "either a DID or an SVID")
}

func TestThePublishersOtherIdentities(t *testing.T) {
	w := newWorld(t)
	byDID, _ := w.sign(manifest(`"trustManifest":{"attestations":[{"type":"SOC2","uri":"`+reportURL+`"}]}`), sign.Options{})
	workload := w.as(w.spiffe.SVID(pipeline, w.now.Add(-time.Minute)), sign.Options{})

	both, notes := w.sign(byDID, workload)
	w.contains(notes, "names did:web:acme.example and stays")
	w.equal(w.verified(both), "ai-catalog, ai-catalog "+pipeline+", ard, snapshot "+pipeline)

	m, notes := w.sign(edit(both, "description", `"new"`), workload)
	w.contains(notes, "dropped the stale ard signature of did:web:acme.example")
	w.equal(w.verified(m), "ai-catalog "+pipeline+", ard "+pipeline+", snapshot "+pipeline)
	w.is(m, "entries/0/trustManifests/0/attestations/0/type", "SOC2")

	w.now = w.now.Add(91 * day)
	m, _ = w.sign(m, sign.Options{SPIFFEIDs: []string{pipeline}})
	w.equal(w.verified(m), "ai-catalog, ard, snapshot")
	w.is(m, "entries/0/trustManifests/0/attestations/0/type", "SOC2")
}
