package jws

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/cryptosigner"

	"github.com/ardsign/ardsign/internal/base/problem"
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
	if _, ok := s.public.(*rsa.PublicKey); ok {
		key = pssKey{key}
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

// A pssKey salts as RFC 7518 demands. Left to itself, go-jose asks a
// crypto.Signer for the longest salt, which other libraries refuse.
type pssKey struct{ crypto.Signer }

func (k pssKey) Sign(rand io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	return k.Signer.Sign(rand, digest, &rsa.PSSOptions{SaltLength: rsa.PSSSaltLengthEqualsHash, Hash: opts.HashFunc()})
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

// RequireP256 refuses a key that cannot sign for a did:web.
func RequireP256(public crypto.PublicKey) error {
	if alg, _ := Algorithm(public); alg != ES256 {
		return problem.BadInput.Errorf("the key is %s, but a did:web signature needs P-256", KeyName(public)).
			WithHint("make one with ardsign keygen, or create an ECDSA P-256 key in your KMS")
	}
	return nil
}
