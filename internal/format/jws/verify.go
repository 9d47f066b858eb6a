// Package jws makes and checks detached compact JWS, "header..signature".
//
// go-jose does the cryptography. It accepts more than a verifier should, so
// every header is read here first, strictly.
package jws

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The algorithms that some profile allows.
const (
	ES256 = string(jose.ES256)
	ES384 = string(jose.ES384)
	PS256 = string(jose.PS256)
	EdDSA = string(jose.EdDSA)
)

const (
	maxHeader = 64 << 10
	maxChain  = 10
)

var algorithms = []jose.SignatureAlgorithm{jose.ES256, jose.ES384, jose.PS256, jose.EdDSA}

// ErrMismatch says that a signature is not the key's over this payload.
var ErrMismatch = errors.New("the signature does not match the signed content")

// A Header is a protected header.
type Header struct {
	Alg string
	Kid string
	Typ string
	// Chain is "x5c", leaf first.
	Chain []*x509.Certificate
	// Unencoded is "b64": false, as RFC 7797 has it.
	Unencoded bool

	parsed *jose.JSONWebSignature
}

// A JWS is a parsed signature.
type JWS struct {
	*Header
	Signature []byte
}

// Parse reads a detached compact JWS.
func Parse(s string) (*JWS, error) {
	protected, signature, err := Split(s)
	if err != nil {
		return nil, err
	}
	h, err := ParseHeader(protected)
	if err != nil {
		return nil, err
	}
	return &JWS{h, signature}, nil
}

// Split is the first half of [Parse], for a caller that meets one header many times.
func Split(s string) (protected string, signature []byte, err error) {
	protected, encoded, ok := strings.Cut(s, "..")
	if !ok {
		return "", nil, errors.New("the JWS is not of the detached form header..signature")
	}
	if signature, err = DecodeBase64(encoded); err != nil {
		return "", nil, fmt.Errorf("the JWS signature %w", err)
	}
	return protected, signature, nil
}

// DecodeBase64 reads base64url in its one canonical spelling.
func DecodeBase64(s string) ([]byte, error) {
	b, err := base64.RawURLEncoding.Strict().DecodeString(s)
	if err != nil || s == "" || base64.RawURLEncoding.EncodedLen(len(b)) != len(s) {
		return nil, errors.New("is not canonical base64url")
	}
	return b, nil
}

// ParseHeader reads an encoded header. It refuses one that names where to get
// a key, or has a critical parameter that it does not know. Whether a chain,
// an unencoded payload or an algorithm is allowed is for the caller to say.
func ParseHeader(protected string) (*Header, error) {
	if len(protected) > maxHeader {
		return nil, errors.New("the JWS header is over 64 KiB")
	}
	data, err := DecodeBase64(protected)
	if err != nil {
		return nil, fmt.Errorf("the JWS header %w", err)
	}
	doc, err := jsondoc.ParseUTF8(data)
	if err != nil {
		return nil, fmt.Errorf("the JWS header: %w", err)
	}
	h := &Header{}
	for name, v := range doc.Root.Members() {
		if err := h.read(name, v); err != nil {
			return nil, fmt.Errorf("the JWS header's %q %w", name, err)
		}
	}
	if b64, crit := doc.Root.Get("b64"), doc.Root.Get("crit"); b64 != "" || crit != "" {
		h.Unencoded = b64 == "false" && jsondoc.Equal(crit, `["b64"]`)
		if !h.Unencoded {
			return nil, errors.New(`the JWS header may have "crit" and "b64" only together, as ["b64"] and false`)
		}
	}
	if h.parsed, err = jose.ParseDetached(protected+"..AA", []byte{}, algorithms); err != nil {
		return nil, fmt.Errorf("the JWS header, with alg %q, is refused: %w", h.Alg, err)
	}
	return h, nil
}

func (h *Header) read(name string, v jsondoc.Value) (err error) {
	switch name {
	case "jku", "jwk", "x5u":
		return errors.New("is refused: a signature does not choose its own key")
	case "x5c":
		h.Chain, err = readChain(v)
		return err
	case "alg":
		h.Alg = v.Text()
	case "kid":
		h.Kid = v.Text()
	case "typ":
		h.Typ = v.Text()
	default:
		return nil
	}
	if v.Text() == "" {
		return fmt.Errorf("is %s", v.Kind())
	}
	return nil
}

func readChain(v jsondoc.Value) ([]*x509.Certificate, error) {
	var chain []*x509.Certificate
	for element := range v.Elements() {
		der, err := base64.StdEncoding.Strict().DecodeString(element.Text())
		if err != nil {
			return nil, errors.New("is not base64")
		}
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("is no certificate chain: %w", err)
		}
		chain = append(chain, cert)
	}
	if len(chain) == 0 || len(chain) > maxChain {
		return nil, fmt.Errorf("must list 1 to %d certificates", maxChain)
	}
	return chain, nil
}

// Verify checks the signature over payload. The key decides the algorithm,
// and the header must agree.
func (j *JWS) Verify(payload []byte, key crypto.PublicKey) error {
	alg, err := Algorithm(key)
	if err != nil {
		return err
	}
	if alg != j.Alg {
		return fmt.Errorf("the JWS header's alg is %s, but the key is for %s", j.Alg, alg)
	}
	object, signature := *j.parsed, j.parsed.Signatures[0]
	signature.Signature = j.Signature
	object.Signatures = []jose.Signature{signature}
	if object.DetachedVerify(payload, key) != nil {
		return ErrMismatch
	}
	return nil
}

// Algorithm returns the one algorithm that a public key may be used with.
func Algorithm(key crypto.PublicKey) (string, error) {
	switch k := key.(type) {
	case *ecdsa.PublicKey:
		if k.Curve == elliptic.P256() {
			return ES256, nil
		}
		if k.Curve == elliptic.P384() {
			return ES384, nil
		}
	case *rsa.PublicKey:
		if k.N.BitLen() >= 2048 {
			return PS256, nil
		}
	case ed25519.PublicKey:
		return EdDSA, nil
	}
	return "", fmt.Errorf("the key is %s, which no profile allows", KeyName(key))
}

// KeyName names the kind of a public key for a message: "P-256", "RSA-2048".
func KeyName(key crypto.PublicKey) string {
	switch k := key.(type) {
	case *ecdsa.PublicKey:
		return k.Params().Name
	case *rsa.PublicKey:
		return fmt.Sprintf("RSA-%d", k.N.BitLen())
	case ed25519.PublicKey:
		return "Ed25519"
	}
	return fmt.Sprintf("%T", key)
}

// Thumbprint returns the RFC 7638 SHA-256 thumbprint of a key, in base64url.
func Thumbprint(public crypto.PublicKey) (string, error) {
	sum, err := (&jose.JSONWebKey{Key: public}).Thumbprint(crypto.SHA256)
	return base64.RawURLEncoding.EncodeToString(sum), err
}
