package keys_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign/keys"
)

func ExampleOpen() {
	_, file, err := keys.Generate(nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := os.Setenv("EXAMPLE_KEY", string(file)); err != nil {
		log.Fatal(err)
	}
	key, err := keys.Open(context.Background(), "env://EXAMPLE_KEY", keys.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(key.Signer.Public().(*ecdsa.PublicKey).Params().Name)
	// Output: P-256
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(problem.Describe(err), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestFormsOfOneKey(t *testing.T) {
	key := testpub.NewKey(t)
	pkcs8 := encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	for name, content := range map[string]string{
		"PKCS#8":   pkcs8,
		"openssl":  encode("EC PARAMETERS", []byte("\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07")) + encode("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key))),
		"Notepad":  "\uFEFF" + strings.ReplaceAll(pkcs8, "\n", "\r\n"),
		"UTF-16":   must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(pkcs8)),
		"indented": "\t" + strings.ReplaceAll(pkcs8, "\n", "\n  "),
	} {
		got, err := keys.Open(t.Context(), file(t, content), keys.Options{})
		if err != nil || !key.Equal(got.Signer) {
			t.Errorf("%s: error %v", name, err)
		}
	}
	public := encode("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public())))
	for _, content := range []string{public, pkcs8} {
		if got, err := keys.Public(t.Context(), file(t, content), keys.Options{}); err != nil || !key.PublicKey.Equal(got) {
			t.Errorf("the public key: error %v", err)
		}
	}
	for want, content := range map[string]string{
		"holds a public key":   public,
		"holds 2 private keys": pkcs8 + pkcs8,
		"keep its line breaks": strings.ReplaceAll(pkcs8, "\n", `\n`),
		"is damaged":           encode("OPENSSH PRIVATE KEY", []byte("x")),
		"key size limit":       strings.Repeat("x", int(limit.Key.Max)+1),
	} {
		_, err := keys.Open(t.Context(), file(t, content), keys.Options{})
		wantError(t, err, want)
	}
}

func TestEncryptedKey(t *testing.T) {
	key, content, err := keys.Generate([]byte("right"))
	if err != nil {
		t.Fatal(err)
	}
	open := func(password string) (keys.Key, error) {
		return keys.Open(t.Context(), file(t, string(content)), keys.Options{Password: func() ([]byte, error) { return []byte(password), nil }})
	}
	if got, err := open("right"); err != nil || !key.(interface{ Equal(crypto.PrivateKey) bool }).Equal(got.Signer) {
		t.Errorf("the right password: error %v", err)
	}
	_, err = open("wrong")
	wantError(t, err, "check the password")
	_, err = keys.Open(t.Context(), file(t, string(content)), keys.Options{})
	wantError(t, err, "there is no password")
}

func TestAPastedKeyIsNotRepeated(t *testing.T) {
	der := must(x509.MarshalPKCS8PrivateKey(testpub.NewKey(t)))
	content, body := encode("PRIVATE KEY", der), base64.StdEncoding.EncodeToString(der)
	for _, ref := range []string{content, body, strings.ReplaceAll(content, "\n", " "), "env://" + content, "env://" + body, `{"d":"` + body[:40] + `"}`} {
		_, err := keys.Open(t.Context(), ref, keys.Options{})
		if wantError(t, err, "not shown"); strings.Contains(fmt.Sprint(err), body[:20]) {
			t.Errorf("the error repeats the key: %v", err)
		}
	}
	for _, ref := range []string{"missing.pem", "env://ARDSIGN_MISSING"} {
		_, err := keys.Open(t.Context(), ref, keys.Options{})
		wantError(t, err, ref)
	}
}

func TestSVIDFile(t *testing.T) {
	ca := testpub.NewCA(t)
	svid := ca.SVID("spiffe://acme.example/ci", time.Now())
	path := file(t, encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(svid.Key))))
	key, err := keys.Open(t.Context(), path, keys.Options{SVID: file(t, encode("CERTIFICATE", svid.Chain[0].Raw)+string(ca.PEM()))})
	if err != nil || len(key.Chain) != 2 || !key.Chain[0].Equal(svid.Chain[0]) {
		t.Errorf("%d certificates, error %v", len(key.Chain), err)
	}
	_, err = keys.Open(t.Context(), path, keys.Options{SVID: path})
	wantError(t, err, "holds no certificate")
	_, err = keys.Open(t.Context(), "spiffe://", keys.Options{SVID: path})
	wantError(t, err, "leave out option SVID")
}

func TestADamagedCertificateIsNotLeftOutOfAChain(t *testing.T) {
	key := encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(testpub.NewKey(t))))
	_, err := keys.Open(t.Context(), file(t, key), keys.Options{SVID: file(t, encode("CERTIFICATE", []byte("damaged")))})
	wantError(t, err, "x509: malformed certificate")
}
