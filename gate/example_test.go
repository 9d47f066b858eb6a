package gate_test

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

func Example() {
	rules, err := policy.Parse([]byte(`
version: 1
rules:
  - name: claims-soc2
    require:
      attestations: [{type: SOC2-Type2, issuers: [publisher]}]
`))
	if err != nil {
		panic(err)
	}
	// This example reads a site from a folder, on a fixed day. An agent sets only Policy.
	g, err := gate.New(gate.Options{Policy: rules, Verify: verify.Options{
		HTTPClient: &http.Client{Transport: http.NewFileTransport(http.Dir("../testdata/v1/site"))},
		Now:        func() time.Time { return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC) },
	}})
	if err != nil {
		panic(err)
	}
	result, err := g.Resolve(context.Background(), "acme.example")
	if err != nil {
		panic(err)
	}
	for _, entry := range result.Allowed {
		fmt.Println("allowed:", entry.Identifier, entry.Endpoints)
	}
	for _, refusal := range result.Refused {
		fmt.Println("refused:", refusal.Identifier, refusal.Reason)
	}
	// Output:
	// allowed: urn:air:acme.example:mcp:weather [https://mcp.acme.example/weather]
	// refused: urn:air:acme.example:mcp:notes attestation_missing
}
