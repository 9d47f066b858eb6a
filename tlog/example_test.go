package tlog_test

import (
	"fmt"
	"log"
	"os"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/tlog"
)

// A manifest and its proof are all that it takes: the log is not asked.
func ExamplePolicy_VerifyProof() {
	read := func(name string) []byte {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			log.Fatal(err)
		}
		return data
	}
	policy, err := tlog.NewPolicy(string(read("log.vkey")))
	if err != nil {
		log.Fatal(err)
	}
	manifest, err := catalog.Parse(read("ard.json"))
	if err != nil {
		log.Fatal(err)
	}
	included, err := policy.VerifyProof(read("ard.json.tlog-proof"), manifest)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(included.Leaf.URL, "is leaf", included.Index, "of", included.Origin)
	// Output: https://acme.example/.well-known/ard.json is leaf 1 of log.acme.example
}
