package verify_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/verify"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// fixtureDay is a day on which the stored signatures hold.
func fixtureDay() time.Time { return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC) }

func Example() {
	const site = "../testdata/v1/site/.well-known/"
	manifest := must(catalog.Parse(must(os.ReadFile(site + "ard.json"))))
	// With no Resolver, the document would be fetched from acme.example.
	document := must(didweb.ParseDocument(must(os.ReadFile(site + "did.json"))))
	verifier := must(verify.New(verify.Options{
		Resolver: &didweb.Resolver{Documents: []*didweb.Document{document}},
		Now:      fixtureDay,
	}))

	// Signatures requests no artifact. Verify would go on to fetch the first one.
	for _, entry := range verifier.Signatures(context.Background(), manifest, verify.Source{}).Entries() {
		fmt.Println(entry.Claimed().Identifier(), entry.Verdict().Status, entry.Signed().Coverage())
	}
	// Output:
	// urn:air:acme.example:mcp:weather inconclusive entry
	// urn:air:acme.example:mcp:notes verified entry
}
