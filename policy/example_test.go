package policy_test

import (
	"fmt"
	"log"

	"github.com/ardsign/ardsign/policy"
)

func ExamplePolicy_Warnings() {
	p, err := policy.Parse([]byte(`version: 1
rules:
  - match: {publishers: [acme.example]}
`))
	if err != nil {
		log.Fatal(err)
	}
	for _, warning := range p.Warnings() {
		fmt.Println(warning)
	}
	// Output: line 3, column 13: match: "publishers" is likely to match nothing: did you mean publisher? (to mean it as written, or as a pattern, use cel under require)
}
