package verify_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

type vector struct {
	Role     string            `json:"role"`
	Entry    int               `json:"entry"`
	Manifest int               `json:"manifest"`
	At       time.Time         `json:"at"`
	Expect   string            `json:"expect"`
	Format   catalog.Format    `json:"format"`
	Reason   string            `json:"upstreamReason"`
	Files    map[string]string `json:"files"`
}

// ourReasons keeps a vector from passing for the wrong reason.
var ourReasons = map[string]verify.Reason{
	"fresh: false": verify.Expired, "operatorAttributed: false": verify.OperatorMismatch,
	"profile_unsupported": verify.ProfileUnsupported, "typ_missing_or_mismatched": verify.SignatureMalformed,
	"publisher_not_signer": verify.NotSigned, "artifact_digest_mismatch": verify.ArtifactMismatch,
	"issued_in_future": verify.NotYetValid, "key_not_assertion_method": verify.KeyNotAuthorized,
	"manifest_expired": verify.Expired, "signature_invalid": verify.SignatureInvalid,
}

// TestVectors replays catalogs that other implementations signed.
func TestVectors(t *testing.T) {
	cases, _ := filepath.Glob(filepath.Join(testpub.Shared(t, "vectors"), "*", "case.json"))
	if len(cases) == 0 {
		t.Fatal("there are no vectors")
	}
	for _, path := range cases {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			var v vector
			testpub.WantError(t, json.Unmarshal(read(t, path), &v), "")
			verdict, format := v.run(t, filepath.Dir(path))
			accepted := verdict.Status == verify.Verified
			if reason, known := ourReasons[v.Reason]; accepted != (v.Expect == "accept") || known && reason != verdict.Reason || accepted && format != v.Format {
				t.Errorf("got %+v in %s, want %s (%s) in %s", verdict, format, v.Expect, v.Reason, v.Format)
			}
		})
	}
}

func (v vector) run(t *testing.T, dir string) (verify.Verdict, catalog.Format) {
	config := fetch.Config{Offline: true}
	for url, file := range v.Files {
		mapped, err := fetch.NewMap(url, filepath.Join(dir, file))
		if err != nil {
			t.Fatal(err)
		}
		config.Maps = append(config.Maps, mapped)
	}
	client := fetch.NewClient(config)
	resolver := &didweb.Resolver{HTTPClient: client}
	files, _ := filepath.Glob(filepath.Join(dir, "did-*.json"))
	for _, file := range files {
		document, err := didweb.ParseDocument(read(t, file))
		if err != nil {
			t.Fatal(err)
		}
		resolver.Documents = append(resolver.Documents, document)
	}
	verifier, _ := verify.New(verify.Options{HTTPClient: client, Resolver: resolver, Now: func() time.Time { return v.At }})
	result := verifier.Verify(t.Context(), testpub.Parse(t, jsondoc.Value(read(t, filepath.Join(dir, "catalog.json")))), verify.Source{})
	if v.Role == "operator" {
		return result.Snapshot().Verdict, result.Snapshot().Format
	}
	entry := result.Entries()[v.Entry]
	signature := entry.Signatures()[v.Manifest]
	if v.Role == "contributor" {
		return signature.Verdict, signature.Format
	}
	return entry.Verdict(), signature.Format
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
