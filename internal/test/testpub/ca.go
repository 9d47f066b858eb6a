package testpub

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/url"
	"testing"
	"time"
)

// NewKey returns a new P-256 key.
func NewKey(tb testing.TB) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(tb, err)
	return key
}

// A CA issues TLS certificates and SVIDs. Its root holds from 2000 to 2100.
type CA struct {
	Root *x509.Certificate
	tb   testing.TB
	key  crypto.Signer
}

// NewCA returns a new authority.
func NewCA(tb testing.TB) *CA {
	ca := &CA{tb: tb, key: NewKey(tb), Root: &x509.Certificate{
		Subject:   pkix.Name{CommonName: "test root"},
		NotBefore: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	ca.Root = ca.Issue(ca.key.Public(), ca.Root)
	return ca
}

// Issue signs a certificate.
func (ca *CA) Issue(public crypto.PublicKey, template *x509.Certificate) *x509.Certificate {
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Root, public, ca.key)
	check(ca.tb, err)
	cert, err := x509.ParseCertificate(der)
	check(ca.tb, err)
	return cert
}

// PEM returns the root.
func (ca *CA) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Root.Raw})
}

// SVID returns a signer whose SVID holds for an hour from a time.
func (ca *CA) SVID(id string, from time.Time) *Signer {
	uri, err := url.Parse(id)
	check(ca.tb, err)
	key := NewKey(ca.tb)
	leaf := ca.Issue(key.Public(), &x509.Certificate{
		URIs: []*url.URL{uri}, NotBefore: from, NotAfter: from.Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	})
	chain := []*x509.Certificate{leaf}
	return &Signer{tb: ca.tb, ID: id, Key: key, Chain: chain, IssuedAt: from, ExpiresAt: from.Add(lifetime)}
}
