// Consumer is built by .ci/ship in a module of its own, to show that package
// gate can be imported. It judges the signed sample site in the folder given.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

func main() {
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) error {
	rules, err := os.ReadFile(filepath.Join(dir, "policy.yaml"))
	if err != nil {
		return err
	}
	p, err := policy.Parse(rules)
	if err != nil {
		return err
	}
	site := &http.Client{Transport: http.NewFileTransport(http.Dir(filepath.Join(dir, "site")))}
	g, err := gate.New(gate.Options{Policy: p, Verify: verify.Options{HTTPClient: site}})
	if err != nil {
		return err
	}
	result, err := g.Resolve(context.Background(), "acme.example")
	if err != nil {
		return err
	}
	for _, e := range result.Allowed {
		fmt.Println("allow", e.Identifier)
	}
	for _, e := range result.Refused {
		fmt.Println("deny", e.Identifier)
	}
	return nil
}
