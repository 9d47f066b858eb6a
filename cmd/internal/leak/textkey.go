package leak

import (
	"bytes"
	"regexp"

	"github.com/ardsign/ardsign/internal/base/lazy"
)

// A textForm is a way to write a private key as text.
type textForm struct {
	name string
	// mark starts with a literal, which makes it quick to find.
	mark func() *regexp.Regexp
	// isKey judges what stands before and after the mark, each cut to the reach of one key.
	isKey func(before, after []byte) bool
}

const (
	base64Digit = `[A-Za-z0-9+/]`
	assignment  = `["']?\s*[:=]\s*["']?`
	didEncoding = `Key(?:Multibase|Base58|Base64|Hex)` + assignment
)

var textForms = []textForm{
	{"PEM", lazy.Regexp(`BEGIN [A-Z0-9 ]*(?:PRIVATE|SECRET) KEY(?: BLOCK)? ?-{4,5}`), isPEMBody},
	{"JWK", lazy.Regexp(`kty` + assignment), isPrivateJWK},
	{"a log's key", lazy.Regexp(`PRIVATE\+KEY\+[^\s+]{1,255}\+[0-9a-f]{8}\+`), startsWithSecret},
	{"age", lazy.Regexp(`AGE-SECRET-KEY-(?:PQ-)?1`), startsWithSecret},
	{"PuTTY", lazy.Regexp(`Private-Lines: \d+\s+`), startsWithSecret},
	{"minisign", lazy.Regexp(`encrypted secret key\s*[\r\n]\s*RW`), startsWithSecret},
	{"XML", lazy.Regexp(`<InverseQ>\s*`), startsWithSecret},
	{"a DID's key", lazy.Regexp(`private` + didEncoding), startsWithSecret},
	{"a DID's key", lazy.Regexp(`secret` + didEncoding), startsWithSecret},
}

// textKey returns the form and the offset of a private key in unescaped text. The form is "" if there is none.
func textKey(plain []byte) (form string, offset int) {
	for _, f := range textForms {
		if literal, _ := f.mark().LiteralPrefix(); !bytes.Contains(plain, []byte(literal)) {
			continue
		}
		// What lies between two marks belongs to no other, so each byte is judged at most twice.
		marks := append(f.mark().FindAllIndex(plain, -1), []int{len(plain)})
		previous := 0
		for i, mark := range marks[:len(marks)-1] {
			before := plain[max(previous, mark[0]-keyReach):mark[0]]
			after := plain[mark[1]:min(marks[i+1][0], mark[1]+keyReach)]
			if f.isKey(before, after) {
				return f.name, mark[0]
			}
			previous = mark[1]
		}
	}
	return "", 0
}

const (
	// keyReach is longer than the text of an RSA key of 16,384 bits.
	keyReach = 32 << 10
	// maxExcerpt is more bytes than documentation shows of a key's public start.
	maxExcerpt = 200
)

func startsWithSecret(_, after []byte) bool {
	secret := after[:base64Bytes.span(after)]
	return len(secret) >= minLine && !isFiller(secret)
}

// isFiller reports whether text has too few different characters to be random, as a sample's XXXX has.
func isFiller(digits []byte) bool {
	var seen byteSet
	different := 0
	for _, c := range digits {
		if !seen[c] {
			seen[c] = true
			different++
		}
	}
	return different < 10
}

var (
	pemLine  = lazy.Regexp(base64Digit + `{16,}`)
	ellipsis = lazy.Regexp(`\.\.\.|…`)
	// clearStart matches the base64 of the fields that come before the secret in DER and in OpenSSH.
	clearStart = lazy.Regexp(`^(MI[G-J]|b3BlbnNzaC1r)`)
)

// isPEMBody tells a key from a header in prose or code, and from a sample that is cut short.
// Quotes, tags or comment signs may stand between its lines.
func isPEMBody(_, after []byte) bool {
	body, rest, _ := bytes.Cut(after, []byte("----"))
	digits := bytes.Join(pemLine().FindAll(body, -1), nil)
	decoded := decode(digits)
	if binaryKey(decoded) != "" {
		return true
	}

	// An encrypted key has no structure to go by.
	isClosed := bytes.HasPrefix(bytes.TrimLeft(rest, "- "), []byte("END"))
	isMostlyDigits := 3*len(digits) >= len(bytes.Join(bytes.Fields(body), nil))
	isExcerpt := ellipsis().Match(body) || len(decoded) < maxExcerpt && clearStart().Match(digits)
	return isClosed && isMostlyDigits && !isExcerpt && len(digits) >= minKey*4/3 && !isFiller(digits)
}

// jwkSecret matches the private member of a JWK in JSON, JavaScript or YAML.
var jwkSecret = lazy.Regexp(`(?:^|[\s,"'])(?:(?:d|priv)` + assignment + `([\w+/-]{42,})|k` +
	assignment + `([\w+/-]{22,}))`)

// isPrivateJWK looks at the object that the member kty stands in.
func isPrivateJWK(before, after []byte) bool {
	before = before[1+bytes.LastIndexAny(before, "{}"):]
	after, _, _ = bytes.Cut(after, []byte("}"))
	isSymmetric := bytes.HasPrefix(after, []byte("oct"))
	for _, match := range append(jwkSecret().FindAllSubmatch(before, -1), jwkSecret().FindAllSubmatch(after, -1)...) {
		if isMixedCase(match[1]) || isSymmetric && isMixedCase(match[2]) {
			return true
		}
	}
	return false
}

// isMixedCase tells base64 from a sample's YOUR_KEY or your-key.
func isMixedCase(digits []byte) bool {
	return !isFiller(digits) && !bytes.Equal(digits, bytes.ToLower(digits)) && !bytes.Equal(digits, bytes.ToUpper(digits))
}
