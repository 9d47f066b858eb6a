package network_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/network"
)

func ExampleNewClient() {
	client, err := network.NewClient(network.Options{
		Offline: true,
		Maps:    map[string]string{"https://acme.example/.well-known/did.json": "testdata/did.json"},
	})
	if err != nil {
		log.Fatal(err)
	}
	resolver := &didweb.Resolver{HTTPClient: client}
	for _, did := range []string{"did:web:acme.example", "did:web:other.example"} {
		doc, err := resolver.Resolve(context.Background(), did)
		switch {
		case errors.Is(err, network.ErrRefused):
			fmt.Println(did, "is refused")
		case errors.Is(err, network.ErrUnavailable):
			fmt.Println(did, "is unavailable; try again later")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(did, "has", len(doc.Keys()), "key")
		}
	}
	// Output:
	// did:web:acme.example has 1 key
	// did:web:other.example is unavailable; try again later
}

func ExampleOptions_allowPrivate() {
	server := httptest.NewServer(http.NotFoundHandler()) // on loopback
	defer server.Close()

	for _, allowed := range [][]string{nil, {"127.0.0.0/8", "::1"}} {
		client, err := network.NewClient(network.Options{AllowPrivate: allowed})
		if err != nil {
			log.Fatal(err)
		}
		resp, err := client.Get(server.URL)
		if err == nil {
			resp.Body.Close()
		}
		fmt.Println("refused:", errors.Is(err, network.ErrRefused))
	}
	// Output:
	// refused: true
	// refused: false
}
