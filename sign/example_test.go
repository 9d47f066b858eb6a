package sign_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/didweb/author"
	"github.com/ardsign/ardsign/sign"
)

func ExampleManifest() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	did, err := author.New("did:web:acme.example", key.Public())
	if err != nil {
		log.Fatal(err)
	}
	m, err := catalog.Parse([]byte(`{"entries": [{
		"identifier": "urn:air:acme.example:mcp:weather",
		"type": "application/mcp-server-card+json",
		"data": {"name": "weather"}
	}]}`))
	if err != nil {
		log.Fatal(err)
	}
	result, err := sign.Manifest(context.Background(), m, sign.Options{
		Key: key,
		DID: "did:web:acme.example",
		// The DID document is not deployed yet.
		Resolver: &didweb.Resolver{Documents: []*didweb.Document{did.Document}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Signer, "made", result.Made, "signatures")
	// Output: did:web:acme.example made 3 signatures
}

func ExampleWithdraw() {
	m, err := catalog.Parse([]byte(`{"entries": [{
		"identifier": "urn:air:acme.example:mcp:weather",
		"type": "application/mcp-server-card+json",
		"version": "1.2.0",
		"url": "https://acme.example/weather.json"
	}]}`))
	if err != nil {
		log.Fatal(err)
	}
	result, err := sign.Withdraw(context.Background(), m, sign.WithdrawOptions{
		Entry:   "urn:air:acme.example:mcp:weather",
		Version: "1.2.0",
		Reason:  "It leaks tokens.",
	})
	if err != nil {
		log.Fatal(err)
	}
	// The withdrawal counts once result.Text has been through sign.Manifest.
	fmt.Println("removed", result.Entries, "entry")
	// Output: removed 1 entry
}
