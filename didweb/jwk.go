package didweb

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"errors"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// readJWK returns the public key in jwk, if its members permit verifying.
func readJWK(jwk jsondoc.Value) (crypto.PublicKey, error) {
	if !jwk.IsObject() {
		return nil, fmt.Errorf("is %s", jwk.Kind())
	}
	public, alg, err := readPoint(jwk)
	if err != nil {
		return nil, err
	}
	verifies := func(op jsondoc.Value) bool { return op.Text() == "verify" }
	for name, v := range jwk.Members() {
		switch {
		case slices.Contains([]string{"d", "p", "q", "dp", "dq", "qi", "oth", "k"}, name):
			return nil, fmt.Errorf("has the private member %q, so anyone could sign with it", name)
		case name == "use" && v.Text() != "sig",
			name == "alg" && v.Text() != alg,
			name == "key_ops" && !slices.ContainsFunc(slices.Collect(v.Elements()), verifies):
			return nil, fmt.Errorf("has %s %s, which does not permit verifying %s", name, v.Compact(), alg)
		}
	}
	return public, nil
}

func readPoint(jwk jsondoc.Value) (public crypto.PublicKey, alg string, err error) {
	const size = 32
	x, _ := jws.DecodeBase64(jwk.Get("x").Text()) // an error leaves the wrong length
	y, _ := jws.DecodeBase64(jwk.Get("y").Text())
	kty, crv := jwk.Get("kty").Text(), jwk.Get("crv").Text()
	switch {
	case kty == "EC" && crv == "P-256":
		key, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), slices.Concat([]byte{4}, x, y))
		if err != nil || len(x) != size {
			return nil, "", errors.New("is not a point of P-256 in canonical base64url")
		}
		return key, jws.ES256, nil
	case kty == "OKP" && crv == "Ed25519":
		if len(x) != size {
			return nil, "", errors.New("is not an Ed25519 key in canonical base64url")
		}
		return ed25519.PublicKey(x), jws.EdDSA, nil
	default:
		return nil, "", fmt.Errorf("has kty %q and crv %q, and is neither P-256 nor Ed25519", kty, crv)
	}
}
