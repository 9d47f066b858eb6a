package leak_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/crypto/ssh"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/text/encoding/unicode"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/sign/keys"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func random(n int) string {
	data := make([]byte, n)
	must(rand.Read(data))
	return string(data)
}

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
func toJSON(v any) string { return string(must(json.Marshal(v))) }

func wrap(s string, width int) string {
	return regexp.MustCompile(fmt.Sprintf(".{%d}", width)).ReplaceAllString(s, "$0\n")
}

func armor(label, content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: []byte(content)}))
}

func gzipped(s string) string {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(w.Write([]byte(s)))
	must(0, w.Close())
	return out.String()
}

func zipped(members ...string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for i, content := range members {
		must(must(w.Create(fmt.Sprint("dir/", i))).Write([]byte(content)))
	}
	must(0, w.Close())
	return out.String()
}

func tarred(members ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for i, content := range members {
		must(0, w.WriteHeader(&tar.Header{Name: fmt.Sprint("dir/", i), Size: int64(len(content))}))
		must(w.Write([]byte(content)))
	}
	must(0, w.Close())
	return out.String()
}

var (
	ecKey  = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	edKey  = ed25519.NewKeyFromSeed([]byte(random(32)))
	rsaKey = must(rsa.GenerateKey(rand.Reader, 2048))
	ecDER  = string(must(x509.MarshalPKCS8PrivateKey(ecKey)))
	ecPEM  = armor("PRIVATE KEY", ecDER)
	sshKey = string(must(ssh.MarshalPrivateKeyWithPassphrase(edKey, "", []byte("password"))).Bytes)
)

func encryptedPKCS8(oid ...int) string {
	return string(must(asn1.Marshal(struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}{pkix.AlgorithmIdentifier{Algorithm: oid}, []byte(random(144))})))
}

func privateKeys() map[string]string {
	logKey, _, err := note.GenerateKey(rand.Reader, "acme.example/ard-log")
	must(0, err)
	_, cosign, err := keys.Generate([]byte("password"))
	must(0, err)
	pgp := "\x94\x58\x04" + random(4) + "\x16\x09\x2b\x06\x01\x04\x01\xda\x47\x0f\x01" + random(250)
	legacy := &pem.Block{Type: "EC PRIVATE KEY", Bytes: []byte(random(128)), Headers: map[string]string{
		"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-128-CBC,F" + hex.EncodeToString([]byte(random(16)))[1:],
	}}
	return map[string]string{
		"PEM":              ecPEM,
		"PEM of RSA":       armor("RSA PRIVATE KEY", string(x509.MarshalPKCS1PrivateKey(rsaKey))),
		"PEM on one line":  strings.ReplaceAll(ecPEM, "\n", ""),
		"PEM in code":      `key := "` + strings.ReplaceAll(ecPEM, "\n", "\\n\" +\n\t\"") + `"`,
		"PEM in a comment": "# " + strings.ReplaceAll(ecPEM, "\n", "\n# "),
		"PEM, encrypted":   string(pem.EncodeToMemory(legacy)),
		"PEM of cosign":    string(cosign),
		"PEM of OpenSSH":   armor("OPENSSH PRIVATE KEY", sshKey),
		"PEM of PGP":       armor("PGP PRIVATE KEY BLOCK", pgp),
		"PKCS#8":           ecDER,
		"PKCS#8, Ed25519":  string(must(x509.MarshalPKCS8PrivateKey(edKey))),
		"PKCS#1":           string(x509.MarshalPKCS1PrivateKey(rsaKey)),
		"SEC 1":            string(must(x509.MarshalECPrivateKey(ecKey))),
		"PBES2":            encryptedPKCS8(1, 2, 840, 113549, 1, 5, 13),
		"in PKCS#12":       random(99) + encryptedPKCS8(1, 2, 840, 113549, 1, 12, 1, 3) + random(99),
		"in a Java store":  "\xfe\xed\xfe\xed" + encryptedPKCS8(1, 3, 6, 1, 4, 1, 42, 2, 17, 1, 1),
		"OpenSSH":          sshKey,
		"PGP":              pgp,
		"JWK":              toJSON(jose.JSONWebKey{Key: ecKey}),
		"JWK set":          toJSON(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: &ecKey.PublicKey}, {Key: rsaKey}}}),
		"JWK, symmetric":   toJSON(jose.JSONWebKey{Key: []byte(random(32))}),
		"JWK in a script":  `use({d:"` + b64(random(32)) + `",crv:"P-256",kty:"EC"})`,
		"JWK in YAML":      "key:\n  kty: EC\n  d: " + b64(random(32)),
		"a log's key":      logKey,
		"age":              "# created: today\nAGE-SECRET-KEY-1" + (rand.Text() + rand.Text() + rand.Text())[:58],
		"PuTTY":            "PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 1\n" + b64(random(36)),
		"minisign":         "untrusted comment: minisign encrypted secret key\nRW" + b64(random(150)),
		"XML":              "<RSAKeyValue><InverseQ>" + b64(random(128)) + "</InverseQ></RSAKeyValue>",
		"privateKeyHex":    `{"privateKeyHex": "` + hex.EncodeToString([]byte(random(32))) + `"}`,
		"Multikey":         `{"secretKeyMultibase": "z` + rand.Text() + rand.Text() + `"}`,
	}
}

// wrappings hold any bytes, and textWrappings only text.
var wrappings = map[string]func(string) string{
	"bare":           func(s string) string { return s },
	"base64":         func(s string) string { return "KEY=" + b64(s) + "\nNEXT=1" },
	"base64, lines":  func(s string) string { return wrap(b64(s), 76) + "\nnext" },
	"base64, twice":  func(s string) string { return b64(wrap(b64(s), 70)) },
	"base64url":      func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
	"hex":            func(s string) string { return wrap(hex.EncodeToString([]byte(s)), 60) },
	"data: URI":      func(s string) string { return toJSON("data:application/octet-stream;base64," + b64(s)) },
	"gzip":           gzipped,
	"zip":            func(s string) string { return zipped("first", s) },
	"tar.gz":         func(s string) string { return gzipped(tarred("first", s)) },
	"nested, inline": func(s string) string { return toJSON(b64(zipped(gzipped(tarred(zipped(s)))))) },
}

var textWrappings = map[string]func(string) string{
	"BOM and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
	"JSON":         func(s string) string { return toJSON(map[string]string{"private_key": s}) },
	"JSON in JSON": func(s string) string { return toJSON(toJSON(s)) },
	"JSON of .NET": func(s string) string { return strings.NewReplacer("+", `\u002B`, "/", `\/`).Replace(toJSON(s)) },
	"YAML":         func(s string) string { return "key: |\n    " + strings.ReplaceAll(s, "\n", "\n    ") },
	"HTML":         strings.NewReplacer("+", "&#43;", `"`, "&quot;", "\n", "&#10;", "<", "&lt;").Replace,
	"percent":      func(s string) string { return "data:," + url.PathEscape(s) },
	"UTF-16LE":     func(s string) string { return must(utf16LE.NewEncoder().String(s)) },
	"UTF-16BE": func(s string) string {
		return must(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().String(s))
	},
}

var utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)

func TestEachKeyIsFoundInEachWrapping(t *testing.T) {
	longWord := regexp.MustCompile(`[\w+/]{20}`)
	check := func(name, content string) {
		err := leak.Check("file", []byte(content))
		if err == nil {
			t.Errorf("%s passes", name)
		} else if said := problem.Describe(err); !strings.HasPrefix(said, "file holds a private key") || longWord.MatchString(said) {
			t.Errorf("%s: %s", name, said)
		}
	}
	for name, key := range privateKeys() {
		for how, wrapped := range wrappings {
			check(name+" in "+how, wrapped(key))
		}
		for how, wrapped := range textWrappings {
			if strings.ToValidUTF8(key, "") == key {
				check(name+" in "+how, wrapped(key))
			}
		}
	}
}

func TestWhatOnlyResemblesAKeyPasses(t *testing.T) {
	const begin, end = "-----BEGIN PRIVATE KEY-----\n", "\n-----END PRIVATE KEY-----\n"
	rsaText := b64(string(must(x509.MarshalPKCS8PrivateKey(rsaKey))))
	_, vkey, err := note.GenerateKey(rand.Reader, "acme.example/ard-log")
	must(0, err)
	template := &x509.Certificate{}
	for name, content := range map[string]string{
		"a header":         "The file starts with " + begin + "and ends with" + end,
		"a sample":         begin + b64(random(48)) + "\n..." + end,
		"a sample's start": begin + wrap(rsaText[:128], 64) + end,
		"OpenSSH's start":  begin + b64(sshKey)[:70] + end,
		"filler":           begin + strings.Repeat("X", 128) + end,
		"words":            begin + "PasteYourPrivateKeyHere" + end,
		"a digest after":   begin + "sha256: " + hex.EncodeToString([]byte(random(32))),
		"code":             begin + strings.Repeat("if (a) { b(c) }\n", 50) + b64(random(60)) + end,
		"a public key":     armor("PUBLIC KEY", string(must(x509.MarshalPKIXPublicKey(&rsaKey.PublicKey)))),
		"a certificate":    string(must(x509.CreateCertificate(rand.Reader, template, template, &ecKey.PublicKey, ecKey))),
		"a digest in DER":  encryptedPKCS8(2, 16, 840, 1, 101, 3, 4, 2, 1),
		"a public JWK":     `[{"d":"` + b64(random(32)) + `"},` + toJSON(jose.JSONWebKey{Key: &ecKey.PublicKey}) + `]`,
		"a sample JWK":     `{"kty":"EC","d":"REPLACE_THIS_WITH_THE_PRIVATE_PART_OF_YOUR_OWN_KEY"}`,
		"a vkey":           vkey + "\nPRIVATE+KEY+name+00000000+" + strings.Repeat("A", 44),
		"a sample of age":  "AGE-SECRET-KEY-1QWERTYUIOP...",
		"noise":            random(1 << 18),
		"damaged archives": zipped(gzipped("a")[:12], "PK\x03\x04", tarred("a")[:512]),
		"nothing":          "",
	} {
		for how, wrapped := range wrappings {
			if err := leak.Check("file", []byte(wrapped(content))); err != nil {
				t.Errorf("%s in %s: %v", name, how, err)
			}
		}
	}
}

func TestARefusalNamesThePlace(t *testing.T) {
	err := leak.Check("a.tgz", []byte(gzipped(tarred("", "one\ntwo\\n\n"+ecPEM))))
	const want = "a.tgz holds a private key (PEM, compressed, member dir/1, line 3), and is not published"
	if err == nil || err.Error() != want || !strings.Contains(problem.HintOf(err), "remove the key") {
		t.Errorf("got %v", err)
	}
}

func TestASearchEndsAtItsLimits(t *testing.T) {
	deep := ecPEM
	for range limit.Wrappings.Max {
		deep = b64(deep)
	}
	picture := "\x89PNG\r\n\x1a\n" + strings.Repeat("\x00", int(limit.SearchedMedia.Max))
	zeros := gzipped(strings.Repeat("\x00", 1<<20))
	for name, c := range map[string]struct {
		content string
		isFound bool
	}{
		"as deep as allowed":   {deep, true},
		"deeper":               {b64(deep), false},
		"at a picture's start": {picture[:600] + ecPEM, true},
		"far in a picture":     {picture + ecPEM, false},
		"far in text":          {"BM" + strings.Repeat(" ", 1<<20) + ecPEM, true},
		"after a picture":      {gzipped(tarred(picture+picture, ecPEM)), true},
		"past a file's limit":  {strings.Repeat(zeros, int(limit.SearchedFile.Max>>20)) + gzipped(ecPEM), false},
	} {
		if err := leak.Check("file", []byte(c.content)); (err != nil) != c.isFound {
			t.Errorf("%s: got %v", name, err)
		}
	}

	defer func(old limit.Size) { limit.Unpacked = old }(limit.Unpacked)
	limit.Unpacked.Max = 1 << 20
	if err := leak.Check("file", []byte(zipped(zeros, zeros, ecPEM))); err != nil {
		t.Errorf("unpacked past the limit: %v", err)
	}
}

func FuzzCheck(f *testing.F) {
	for _, key := range privateKeys() {
		f.Add([]byte(key))
	}
	for _, wrapped := range wrappings {
		f.Add([]byte(wrapped("text")))
	}
	for _, c := range secretCards {
		f.Add([]byte(c.card))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := bytes.Clone(data)
		err := leak.Check("file", data)
		if !bytes.Equal(data, before) || err != nil && problem.HintOf(err) == "" {
			t.Fatalf("the input changed, or %v has no hint", err)
		}
	})
}
