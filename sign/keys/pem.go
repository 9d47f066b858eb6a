package keys

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"regexp"
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// Generate makes a P-256 key and its PEM file: PKCS#8 or, with a password,
// cosign's encrypted form.
func Generate(password []byte) (key crypto.Signer, file []byte, err error) {
	key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if len(password) == 0 {
		file, err = cryptoutils.MarshalPrivateKeyToPEM(key)
		return key, file, err
	}
	der, err := cryptoutils.MarshalPrivateKeyToEncryptedDER(key, cryptoutils.StaticPasswordFunc(password))
	return key, cryptoutils.PEMEncode(cryptoutils.EncryptedSigstorePrivateKeyPEMType, der), err
}

// indentation is what a key gains when it is pasted into YAML.
var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

// blocks returns the PEM blocks of data whose type ends in kind. Others, such
// as the EC PARAMETERS that openssl writes first, are passed over.
func blocks(data []byte, kind string) (found []*pem.Block) {
	rest, _ := text.Lines(data) // what cannot be decoded holds no block
	rest = indentation.ReplaceAll(rest, nil)
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return found
		}
		if strings.HasSuffix(block.Type, kind) {
			found = append(found, block)
		}
	}
}

func parsePrivate(name string, data []byte, password func() ([]byte, error)) (crypto.Signer, error) {
	found := blocks(data, "PRIVATE KEY")
	switch {
	case len(found) > 1:
		return nil, problem.BadInput.Errorf("%s holds %d private keys", name, len(found)).
			WithHint("keep one key in a file")
	case len(found) == 0 && len(blocks(data, "PUBLIC KEY")) > 0:
		return nil, problem.BadInput.Errorf("%s holds a public key", name).WithHint("signing needs the private one")
	case len(found) == 0:
		return nil, problem.BadInput.Errorf("%s holds no private key in PEM", name).
			WithHint("it should have a line -----BEGIN PRIVATE KEY----- and keep its line breaks")
	}
	var secret []byte
	encrypted := strings.HasPrefix(found[0].Type, "ENCRYPTED") || found[0].Headers["DEK-Info"] != ""
	if encrypted {
		if password == nil {
			return nil, problem.BadInput.Errorf("%s is encrypted, and there is no password", name)
		}
		typed, err := password()
		if err != nil {
			return nil, fmt.Errorf("%s is encrypted: %w", name, err)
		}
		secret = append([]byte{}, typed...) // to sigstore, nil means that it is not encrypted
	}
	key, err := cryptoutils.UnmarshalPEMToPrivateKey(pem.EncodeToMemory(found[0]), cryptoutils.StaticPasswordFunc(secret))
	signer, ok := key.(crypto.Signer)
	switch {
	case err != nil && encrypted:
		return nil, problem.BadInput.Errorf("%s cannot be decrypted", name).
			WithHint("check the password, in ARDSIGN_PASSWORD or as typed")
	case err != nil || !ok:
		return nil, problem.BadInput.
			Errorf("%s: its %s is damaged, or of a kind that cannot sign here", name, found[0].Type).
			WithHint("use a P-256 key in PKCS#8 or SEC1; ardsign keygen makes one")
	}
	return signer, nil
}

func parsePublic(name string, data []byte, password func() ([]byte, error)) (crypto.PublicKey, error) {
	if found := blocks(data, "PUBLIC KEY"); len(found) == 1 {
		public, err := cryptoutils.UnmarshalPEMToPublicKey(pem.EncodeToMemory(found[0]))
		if err != nil {
			return nil, problem.BadInput.Errorf("%s: %w", name, err)
		}
		return public, nil
	}
	key, err := parsePrivate(name, data, password)
	if err != nil {
		return nil, err
	}
	return key.Public(), nil
}

func readChain(path string) (chain []*x509.Certificate, err error) {
	data, err := limit.Key.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks(data, "CERTIFICATE") {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, problem.BadInput.Errorf("%s: %w", path, err)
		}
		chain = append(chain, cert)
	}
	if len(chain) == 0 {
		return nil, problem.BadInput.Errorf("%s holds no certificate in PEM", path).
			WithHint("%s takes the SVID's chain, and %s its key", option.SVID, option.Key)
	}
	return chain, nil
}
