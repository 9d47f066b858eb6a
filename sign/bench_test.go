package sign_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign"
)

// BenchmarkManifest is for profiles. It signs what internal/test/bench gives the command.
func BenchmarkManifest(b *testing.B) {
	entries := make([]string, 10_000)
	for i := range entries {
		entries[i] = fmt.Sprintf(`    {
      "identifier": "urn:air:acme.example:mcp:server-%[1]d",
      "displayName": "Server %[1]d",
      "type": "application/mcp-server-card+json",
      "version": "1.0.0",
      "description": "Answers questions about the weather in region %[1]d.",
      "tags": ["weather", "team-%[1]d"],
      "data": {"name": "example.acme/server-%[1]d", "remotes": [{"type": "sse", "url": "https://acme.example/%[1]d"}]}
    }`, i)
	}
	text := []byte("{\n  \"entries\": [\n" + strings.Join(entries, ",\n") + "\n  ]\n}\n")
	signer := testpub.NewSigner(b, "acme.example")
	resolver := &didweb.Resolver{Documents: []*didweb.Document{must(didweb.ParseDocument([]byte(signer.Document())))}}

	b.ReportAllocs()
	for b.Loop() {
		o := sign.Options{Key: signer.Key, DID: signer.ID, Resolver: resolver}
		if result := must(sign.Manifest(b.Context(), must(catalog.Parse(text)), o)); result.Made != 20_001 {
			b.Fatalf("%d signatures", result.Made)
		}
	}
}
