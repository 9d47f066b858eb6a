package leak

import (
	"bytes"
	"encoding/hex"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/ardsign/ardsign/internal/base/lazy"
)

// binaryKey names the form of a private key among the bytes of data, or returns "".
func binaryKey(data []byte) string {
	switch {
	case standsIn(data, []byte{byte(asn1.SEQUENCE)}, isDERKey):
		return "DER"
	case standsIn(data, openSSHMark, isOpenSSHKey):
		return "OpenSSH"
	case isPGPKey(data):
		return "PGP"
	}
	return ""
}

// standsIn reports whether isKey accepts data from any place where mark stands.
func standsIn(data, mark []byte, isKey func(cryptobyte.String) bool) bool {
	for {
		i := bytes.Index(data, mark)
		if i < 0 {
			return false
		}
		if isKey(data[i:]) {
			return true
		}
		data = data[i+1:]
	}
}

// minSecret is the size of a P-224 scalar.
const minSecret = 28

// isDERKey goes by structure, since crypto/x509 knows neither every curve nor encrypted keys.
func isDERKey(data cryptobyte.String) bool {
	var key, secret cryptobyte.String
	if !data.ReadASN1(&key, asn1.SEQUENCE) {
		return false
	}
	hasSecret := func(tag asn1.Tag) bool { return key.ReadASN1(&secret, tag) && len(secret) >= minSecret }

	// An encrypted key of PKCS#8 also stands in PKCS#12 and Java's key stores.
	if key.PeekASN1Tag(asn1.SEQUENCE) {
		return isKeyEncryption(readAlgorithm(&key)) && hasSecret(asn1.OCTET_STRING)
	}
	var version cryptobyte.String
	if !key.ReadASN1(&version, asn1.INTEGER) || len(version) != 1 || version[0] > 1 {
		return false
	}
	switch {
	case key.PeekASN1Tag(asn1.SEQUENCE): // PKCS#8
		return len(readAlgorithm(&key)) > 0 && hasSecret(asn1.OCTET_STRING)
	case key.PeekASN1Tag(asn1.OCTET_STRING): // SEC 1
		return hasSecret(asn1.OCTET_STRING) && (key.Empty() || key[0] == 0xa0 || key[0] == 0xa1)
	}
	// PKCS#1 and DSA start with a modulus, and have at least four more numbers.
	isKey := hasSecret(asn1.INTEGER)
	for range 4 {
		isKey = isKey && key.SkipASN1(asn1.INTEGER)
	}
	return isKey
}

// readAlgorithm returns the OID of an AlgorithmIdentifier, or nil.
func readAlgorithm(data *cryptobyte.String) []byte {
	var algorithm, oid cryptobyte.String
	if !data.ReadASN1(&algorithm, asn1.SEQUENCE) || !algorithm.ReadASN1(&oid, asn1.OBJECT_IDENTIFIER) {
		return nil
	}
	return oid
}

func isKeyEncryption(oid []byte) bool {
	return bytes.HasPrefix(oid, []byte("\x2a\x86\x48\x86\xf7\x0d\x01\x05")) || // PKCS#5
		bytes.HasPrefix(oid, []byte("\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x01")) || // PKCS#12
		bytes.HasPrefix(oid, []byte("\x2b\x06\x01\x04\x01\x2a\x02")) // Java
}

var openSSHMark = []byte("openssh-key-v1\x00")

// isOpenSSHKey reads the fields of OpenSSH's PROTOCOL.key, up to the private one.
func isOpenSSHKey(data cryptobyte.String) bool {
	var length uint32
	field := func() bool { return data.ReadUint32(&length) && data.Skip(int(length)) }
	hasCipher := data.Skip(len(openSSHMark)) && field() && field() && field()
	hasPublicKey := hasCipher && data.Skip(4) && field()
	return hasPublicKey && field() && length >= minSecret
}

// pgpSecretPacket matches, in hex, the start of a Secret-Key packet of RFC 9580:
// its tag and length, then a version, a time, an algorithm and the first bytes of a key.
var pgpSecretPacket = lazy.Regexp(`^(94..|95....|c5..|c5....)` +
	`(04.{8}((01|11)(04|08|0c|10)00|(13|16)0[5-9a]2[ab])|0[56].{8}(01|13|16|1b|1c)0000)`)

func isPGPKey(data []byte) bool {
	isTagged := len(data) >= maxExcerpt && (data[0] == 0x94 || data[0] == 0x95 || data[0] == 0xc5)
	return isTagged && pgpSecretPacket().MatchString(hex.EncodeToString(data[:16]))
}
