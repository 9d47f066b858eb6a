package jws

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/cryptosigner"
)

// A Signer makes signatures under one header. It is safe for concurrent use
// if its key is.
type Signer struct {
	header Header
	public crypto.PublicKey
	jose   jose.Signer
	opaque bool
}

// NewSigner returns a Signer that writes the Kid, Typ and Chain of h. The key
// decides the algorithm.
func NewSigner(key crypto.Signer, h Header) (s *Signer, err error) {
	s = &Signer{header: h, public: key.Public()}
	if s.header.Alg, err = Algorithm(s.public); err != nil {
		return nil, err
	}
	options := &jose.SignerOptions{}
	if h.Kid != "" {
		options.WithHeader("kid", h.Kid)
	}
	if h.Typ != "" {
		options.WithHeader("typ", h.Typ)
	}
	if h.Chain != nil {
		var chain []string
		for _, cert := range h.Chain {
			chain = append(chain, base64.StdEncoding.EncodeToString(cert.Raw))
		}
		options.WithHeader("x5c", chain)
	}
	signing := jose.SigningKey{Algorithm: jose.SignatureAlgorithm(s.header.Alg), Key: key}
	if _, inMemory := key.(*ecdsa.PrivateKey); !inMemory {
		signing.Key, s.opaque = cryptosigner.Opaque(key), true
	}
	if s.jose, err = jose.NewSigner(signing, options); err != nil {
		return nil, err
	}
	return s, nil
}

// Sign returns a detached JWS over payload. A signature from a key that is
// held elsewhere is checked, since that key may have been rotated.
func (s *Signer) Sign(payload []byte) (string, error) {
	object, err := s.jose.Sign(payload)
	if err != nil {
		return "", err
	}
	signature, err := object.DetachedCompactSerialize()
	if err != nil {
		return "", err
	}
	if s.opaque && !s.Made(signature, payload) {
		return "", errors.New("the key's signature does not verify under its public key: was it rotated during this run?")
	}
	return signature, nil
}

// Made reports whether signature is one that s could have made over payload.
func (s *Signer) Made(signature string, payload []byte) bool {
	j, err := Parse(signature)
	return err == nil && j.Kid == s.header.Kid && j.Typ == s.header.Typ && !j.Unencoded &&
		slices.EqualFunc(j.Chain, s.header.Chain, (*x509.Certificate).Equal) && j.Verify(payload, s.public) == nil
}
