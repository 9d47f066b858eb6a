// Package testledger is what tests of a log's writer share: a publisher of
// releases, a checker, witnesses, and a way to run real peers on loopback.
package testledger

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

// The names of the log and of its one publisher.
const (
	Origin = "log.acme.example"
	Host   = "acme.example"
	URL    = "https://acme.example/.well-known/ard.json"
	DIDURL = "https://acme.example/.well-known/did.json"
)

// Must ends the test if err is not nil.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// NewKey returns a new key for a log named [Origin].
func NewKey(tb testing.TB) *logkey.Key {
	private, _, err := note.GenerateKey(rand.Reader, Origin)
	Must(tb, err)
	key, err := logkey.Parse(private)
	Must(tb, err)
	return key
}

// Policy returns the policy that trusts key, and has these further lines if any.
func Policy(tb testing.TB, key *logkey.Key, lines string) *tlog.Policy {
	if lines == "" {
		lines = "quorum none"
	}
	policy, err := tlog.ParsePolicy([]byte("log " + key.VKey + "\n" + lines + "\n"))
	Must(tb, err)
	return policy
}

// Release returns the nth release of [Host] at [URL], and its artifacts.
func Release(tb testing.TB, signer *testpub.Signer, n, entries int) (*catalog.Manifest, [][]byte) {
	var list []jsondoc.Value
	var artifacts [][]byte
	for i := range entries {
		const format = `{"name":"tool-%d","version":"%d.0.0","remotes":[{"url":"https://mcp.acme.example/%[1]d"}]}`
		card := fmt.Sprintf(format, i, n)
		identifier := fmt.Sprintf("urn:air:%s:mcp:tool-%d", Host, i)
		entry := testpub.Entry(identifier, fmt.Sprintf("https://%s/%d.json", Host, i), jsondoc.Value(card))
		list = append(list, signer.Sign(catalog.ARD, signer.Sign(catalog.AICatalog, entry)))
		artifacts = append(artifacts, []byte(card))
	}
	manifest := At(URL, testpub.Manifest(list...)).Set("n", jsondoc.Int(int64(n)))
	return testpub.Parse(tb, signer.Snapshot(manifest)), artifacts
}

// At says in an unsigned manifest where it is published.
func At(url string, manifest jsondoc.Value) jsondoc.Value {
	return manifest.Set("extensions", jsondoc.Absent.Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", url)))
}

// Check verifies every leaf and blob of the log in a folder or at a loopback
// URL, and that no release is there twice. It returns the leaves.
func Check(tb testing.TB, location string, policy *tlog.Policy) (c tlog.Checkpoint, leaves []tlog.Leaf) {
	tb.Helper()
	reader := tlog.Open(location, http.DefaultClient)
	c, err := reader.Checkpoint(tb.Context(), policy)
	Must(tb, err)
	seen := map[catalog.Digest]bool{}
	Must(tb, reader.Leaves(tb.Context(), c, 0, func(index uint64, data []byte) error {
		leaf, err := tlog.ParseLeaf(data)
		leaves = append(leaves, leaf)
		if leaf.Kind == tlog.Release {
			if seen[leaf.Manifest] {
				return fmt.Errorf("leaf %d repeats a release", index)
			}
			seen[leaf.Manifest] = true
		}
		for _, digest := range []catalog.Digest{leaf.Manifest, leaf.Evidence} {
			if err == nil {
				_, err = reader.Blob(tb.Context(), digest)
			}
		}
		return err
	}))
	return c, leaves
}

// Files returns the content of each file below dir.
func Files(tb testing.TB, dir string) map[string]string {
	files := map[string]string{}
	Must(tb, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(data)
		return err
	}))
	return files
}
