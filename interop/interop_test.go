// Package interop checks what ardsign writes with JavaScript libraries that
// share no code with it. Run "npm ci" in this folder first.
package interop

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"math"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpeer"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

const sample = `{"note": "a < b & \u2028", "entries": [{
	"identifier": "urn:air:acme.example:mcp:weather", "type": "application/mcp-server-card+json", "version": "1.0.0",
	"description": "M\u00e9t\u00e9o", "data": {"\ufb33": 1.50, "\ud83d\ude00": 1e21, "10": -0.0, "9": [1E-7, null]},
	"trustManifest": {"attestations": [{"type": "SBOM", "uri": "data:,x"}]}
}]}`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// node runs a script on files with the given contents.
func node(t *testing.T, script string, contents ...string) (string, error) {
	program := testpub.Peer(t, "node")
	if _, err := os.Stat("node_modules"); err != nil && os.Getenv("ARDSIGN_TEST_PEERS") == "" {
		t.Skip("run npm ci in interop first")
	}
	args := []string{script}
	for _, content := range contents {
		path := filepath.Join(t.TempDir(), "input.json")
		must(0, os.WriteFile(path, []byte(content), 0o600))
		args = append(args, path)
	}
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	return string(out), err
}

func checkSigned(t *testing.T, o sign.Options, didDocument string) string {
	signed := string(must(sign.Manifest(t.Context(), testpub.Parse(t, sample), o)).Text)
	if out, err := node(t, "check.js", signed, didDocument); err != nil || out != "ai-catalog\nard\nsnapshot\n" {
		t.Errorf("%T: %v\n%s", o.Key, err, out)
	}
	return signed
}

func TestJOSEAcceptsOurDIDSignatures(t *testing.T) {
	key := testpub.NewKey(t)
	did := must(author.New("did:web:acme.example", key.Public()))
	signed := checkSigned(t, sign.Options{Key: key, DID: did.Document.ID(), Resolver: &didweb.Resolver{Documents: []*didweb.Document{did.Document}}}, string(did.Text))

	// Each of these is covered first by another of the three signatures.
	for passed, at := range map[string]int{
		"":                  strings.LastIndex(signed, "SBOM"),
		"ai-catalog\n":      strings.Index(signed, "SBOM"),
		"ai-catalog\nard\n": strings.Index(signed, "a < b"),
	} {
		out, err := node(t, "check.js", signed[:at]+"x"+signed[at:], string(did.Text))
		if before, _, _ := strings.Cut(out, "file://"); err == nil || before != passed || !strings.Contains(out, "JWSSignatureVerificationFailed") {
			t.Errorf("a changed manifest: error %v, want a failure after %q\n%s", err, passed, out)
		}
	}
}

func TestJOSEAcceptsOurSPIFFESignatures(t *testing.T) {
	for _, key := range []crypto.Signer{testpub.NewKey(t), must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), must(rsa.GenerateKey(rand.Reader, 2048))} {
		leaf := testpub.NewCA(t).Issue(key.Public(), &x509.Certificate{
			URIs: []*url.URL{must(url.Parse("spiffe://acme.example/ci"))}, NotAfter: time.Now().Add(time.Hour), KeyUsage: x509.KeyUsageDigitalSignature,
		})
		checkSigned(t, sign.Options{Key: key, Chain: []*x509.Certificate{leaf}}, "{}")
	}
}

// ardsign returns the built command, which runs offline in dir, with its home there too.
func ardsign(t *testing.T, dir string) func(args string) string {
	program := testpeer.Build(t, "github.com/ardsign/ardsign/cmd/ardsign")
	return func(args string) string {
		cmd := exec.CommandContext(t.Context(), program, strings.Fields(args)...)
		cmd.Dir = dir
		cmd.Env = []string{"HOME=" + dir, "XDG_CONFIG_HOME=" + dir, "XDG_CACHE_HOME=" + dir, "XDG_STATE_HOME=" + dir}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("ardsign %s: %v\n%s", args, err, out)
		}
		return string(out)
	}
}

func TestStatementsPassBetweenUsAndJOSE(t *testing.T) {
	signed, err := node(t, "sign-statement.js")
	if err != nil {
		t.Fatalf("%v\n%s", err, signed)
	}
	dir := t.TempDir()
	run := ardsign(t, dir)
	read := func(name string) string { return string(must(os.ReadFile(filepath.Join(dir, name)))) }
	write := func(name, content string) { must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)) }

	t.Run("jose verifies ours", func(t *testing.T) {
		write("report.pdf", "report")
		run("keygen --did did:web:assessor.example --key assessor.key --did-doc did.json")
		run("endorse acme.example --did did:web:assessor.example --key assessor.key --did-doc did.json --offline " +
			"--type SOC2-Type2 --file report.pdf -o soc2.jwt --valid-until " + time.Now().AddDate(1, 0, 0).Format(time.DateOnly))
		out, err := node(t, "verify-statement.js", read("soc2.jwt"), read("did.json"))
		if want := fmt.Sprintf("SOC2-Type2 %s\n", catalog.Sum([]byte("report"))); err != nil || out != want {
			t.Errorf("got %q, %v; want %q", out, err, want)
		}
		otherKey := jsondoc.Value(signed).Get("didDocument", "verificationMethod")
		methods := slices.Collect(jsondoc.Value(read("did.json")).Get("verificationMethod").Elements())
		forged := methods[0].Set("publicKeyJwk", slices.Collect(otherKey.Elements())[0].Get("publicKeyJwk"))
		doc := jsondoc.Value(read("did.json")).Set("verificationMethod", jsondoc.Array(forged))
		if out, _ := node(t, "verify-statement.js", read("soc2.jwt"), string(doc)); !strings.Contains(out, "JWSSignatureVerificationFailed") {
			t.Errorf("under another key: %s", out)
		}
	})

	t.Run("we verify jose's", func(t *testing.T) {
		write("jose.jwt", jsondoc.Value(signed).Get("statement").Text())
		write("jose.json", string(jsondoc.Value(signed).Get("didDocument")))
		write("ard.json", sample)
		const documents = " --offline --did-doc acme.json --did-doc jose.json"
		run("keygen --did did:web:acme.example --key acme.key --did-doc acme.json")
		run("attest ard.json --statement jose.jwt" + documents)
		run("sign ard.json --key acme.key --did did:web:acme.example" + documents)
		if out := run("verify ard.json" + documents); !strings.Contains(out, "SOC2-Type2, from did:web:assessor.example: verified") {
			t.Error(out)
		}
	})
}

func TestOurJCSIsNodes(t *testing.T) {
	values := make([]jsondoc.Value, 3000)
	for seed := range values {
		values[seed] = value(3).Example(seed)
	}
	out, err := node(t, "jcs.js", string(jsondoc.Array(values...)))
	lines := strings.Split(out, "\n")
	if err != nil || len(lines) != len(values)+1 {
		t.Fatalf("%v\n%s", err, out)
	}
	for i, v := range values {
		if ours, err := v.Canonical(); err != nil || string(ours) != lines[i] {
			t.Errorf("%s: error %v\nours   %s\nNode's %s", v, err, ours, lines[i])
		}
	}
}

// value generates JSON in spellings other than the canonical one.
func value(depth int) *rapid.Generator[jsondoc.Value] {
	// Names on both sides of the surrogates sort differently in UTF-16 and UTF-8.
	characters := rapid.OneOf(rapid.Rune(), rapid.RuneFrom([]rune("019\"\\/<\x00\x1f\x7f\u2028\ud7ff\ufb33\uffff\U00010000\U0001f600")))
	names := rapid.StringOfN(characters, 0, 4, -1)
	return rapid.Custom(func(t *rapid.T) jsondoc.Value {
		switch kind := rapid.IntRange(0, 4+2*min(depth, 1)).Draw(t, "kind"); kind {
		case 0:
			return rapid.SampledFrom([]jsondoc.Value{"null", "true", "false", "-0", "1.0", "1e21", "1E+20", "0.000001", "1e-7"}).Draw(t, "literal")
		case 1, 2:
			f := rapid.Float64().Draw(t, "number")
			if bits := math.Float64frombits(rapid.Uint64().Draw(t, "bits") * 0x9e3779b97f4a7c15); kind == 2 && !math.IsNaN(bits-bits) {
				f = bits
			}
			return jsondoc.Value(strconv.FormatFloat(f, rapid.SampledFrom([]byte("eEfg")).Draw(t, "form"), -1, 64))
		case 3:
			return jsondoc.String(names.Draw(t, "text"))
		case 4:
			escaped := `"`
			for _, unit := range utf16.Encode([]rune(names.Draw(t, "text"))) {
				escaped += fmt.Sprintf(`\u%04X`, unit)
			}
			return jsondoc.Value(escaped + `"`)
		case 5:
			return jsondoc.Array(rapid.SliceOfN(value(depth-1), 0, 4).Draw(t, "elements")...)
		}
		object := jsondoc.Value("{}")
		for _, name := range rapid.SliceOfN(names, 0, 6).Draw(t, "names") {
			object = object.Set(name, value(depth-1).Draw(t, "member"))
		}
		return object
	})
}
