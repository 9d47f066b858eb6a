package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

func ExampleParse() {
	_, err := policy.Parse([]byte(`version: 1
rules:
  - name: regulated
    requires: {snapshot: true}
`))
	fmt.Println(err)
	// Output: line 4, column 5: unknown key "requires" in a rule
}

func requiring(require string) string { return "version: 1\nrules:\n- require: {" + require + "}" }

const everything = `version: 1
rules:
  - name: all
    match: &servers {type: a/b, metadata.tier: [1, true], publisher: [acme.example]}
    require:
      attestations: [{type: A, issuers: [did:web:a.example], signedWithin: 365d,
        digests: ["sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"]}]
      signers: [spiffe://acme.example/ci/*, spiffe://acme.example/*, spiffe://acme.example/a]
      covers: release
      snapshot: true
      logged: false
      cel: entry.type != ""
deny:
  - {name: none, match: *servers}
`

// structural are the mistakes that the schema must catch too.
var structural = map[string]string{
	"rules: []":                               "no version",
	"version: 2":                              `version "2" is not known`,
	"version: 1\nrule: []":                    `line 2, column 1: unknown key "rule"`,
	"version: 1\nrules: {name: a}":            "rules must be a list",
	"version: 1\nrules:\n- match:":            "match must be a mapping",
	"version: 1\nrules:\n- require:":          "require must be a mapping",
	"version: 1\ndeny:\n- require: {}":        `unknown key "require" in a deny rule`,
	"version: 1\ndeny:\n- match: {a: []}":     "a is an empty list",
	"version: 1\ndeny:\n- match: {a: {b: c}}": "a must be one value",
	"version: 1\nrules:\n- match: {trustManifest.attestations.type: a}": "use `attestations`",
	requiring("signers: []"):                                 "empty list",
	requiring("signers: [acme.example]"):                     "not a signer",
	requiring("covers: all"):                                 "entry or release",
	requiring("logged: 'true'"):                              "true or false",
	requiring("attestations: [{}]"):                          "needs a type",
	requiring("attestations: [SOC2]"):                        "must be a mapping",
	requiring("attestations: [{type: a, digests: [abc]}]"):   "sha256sum",
	requiring("attestations: [{type: a, signedWithin: 1y}]"): "such as 365d",
}

func TestParseRefuses(t *testing.T) {
	bomb := "version: 1\na0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	semantic := map[string]string{
		"version: 1\ndeny:\n- match: {identifier: 'urn:air:acme.example:*'}": "no wildcards",
		"version: 1\ndeny:\n- match: {signer: did:web:acme.example}":         "under `require`",
		"version: 1\ndeny:\n- match: {<<: a}":                                "must be a plain name",
		"version: 1\nrules:\n- require:\n    cel: !has(entry.a)":             "as a tag",
		"": "version: 1", bomb: "YAML values and aliases limit",
		"version: 1\n#" + strings.Repeat(" ", 1<<20):                     "policy size limit of 1 MiB",
		"version: 1\nrules:\n\t- name: a":                                "not tabs",
		"version: 1\n---\nversion: 1":                                    "document",
		"version: 1\ndeny: []\ndeny: []":                                 "line 3",
		"version: 1\ndeny:\n- match: {publisher: Acme.example}":          "not a lower-case domain",
		"version: 1\nrules:\n- require:\n    cel: ! has(entry.beta)":     "single quotes",
		"version: 1\nrules:\n- require:\n    cel: !has(entry.a) && true": "quotes",
		requiring("cel: 'entry.'"):                                       "line 3, column 18: cel: Syntax error",
		requiring("cel: 'entri.a'"):                                      "undeclared reference",
		requiring("cel: publisher"):                                      "must be true or false",
		requiring("cel: 'has(entry.trustManifest)'"):                     "use `attestations`",
	}
	for _, cases := range []map[string]string{structural, semantic} {
		for text, want := range cases {
			_, err := policy.Parse([]byte(text))
			testpub.WantError(t, err, want)
		}
	}
}

func TestSchemaAgreesWithTheParser(t *testing.T) {
	var schema jsonschema.Schema
	data, _ := os.ReadFile("policy.schema.json")
	testpub.WantError(t, json.Unmarshal(data, &schema), "")
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	texts := []string{everything}
	examples, _ := filepath.Glob("../examples/policies/*.yaml")
	for _, path := range examples {
		data, _ := os.ReadFile(path)
		texts = append(texts, string(data))
	}
	for text := range structural {
		texts = append(texts, text)
	}
	for _, text := range texts {
		var instance any
		testpub.WantError(t, yaml.Load([]byte(text), &instance), "")
		_, parseErr := policy.Parse([]byte(text))
		if schemaErr := resolved.Validate(instance); (schemaErr == nil) != (parseErr == nil) || (parseErr == nil) != (structural[text] == "") {
			t.Errorf("%s\nthe schema says %v, the parser %v", text, schemaErr, parseErr)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(everything))
	f.Add([]byte("&a [*a]"))
	w := newWorld(f)
	unsigned := w.input(testpub.Manifest(entry))
	signed := w.input(testpub.Manifest(w.acme.Sign(aic, entry)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := policy.Parse(data); err == nil && (p.Decide(unsigned).Allow || p.Decide(signed).Allow) {
			t.Fatal("the policy allows an entry that is unsigned, or whose artifact is unchecked")
		}
	})
}
