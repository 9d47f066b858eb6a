package lint_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/lint"
)

func ExampleFile() {
	manifest, err := catalog.Parse([]byte(`{
		"specVersion": "0.9",
		"host": {"displayName": "Acme"},
		"entries": [{
			"identifier": "urn:air:acme.example:mcp:weather",
			"displayName": "Weather",
			"representativeQueries": ["will it rain", "how windy is it"],
			"type": "application/mcp-server-card+json",
			"data": {"remotes": [{"type": "streamable-http", "url": "http://localhost:3000/mcp"}]}
		}]
	}`))
	if err != nil {
		log.Fatal(err)
	}
	report, err := lint.File(context.Background(), "ard.json", manifest, lint.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range report.Findings {
		fmt.Printf("%s %s: %s\n", f.Severity, f.Code, f.Fix)
	}
	// Output:
	// warning identity_missing: run ardsign keygen, then ardsign sign
	// warning endpoint_local: give the server's public https URL
}
