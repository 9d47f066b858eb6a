package policy_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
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
  - name: vendors
    description: Free text.
    mode: warn
    require:
      attestations: [{type: A, onlyDigests: "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}]
      endpoints: [publisher, api.partner.example, "*.cloud.example"]
      signedWithin: 30d
      tools: pinned
      provenance:
        issuer: https://token.actions.githubusercontent.com
        repository: https://github.com/acme/weather
        repositoryId: 123
        ref: refs/tags/*
        workflow: release.yml
    tools: {allow: "*", deny: ["delete_*"]}
deny:
  - {name: none, match: *servers}
  - {description: Text., mode: enforce, endpoints: "*.evil.example"}
readAs: {"urn:air:tiny.example:server:shop": mcp, "urn:air:tiny.example:agent:shop": a2a}
exceptions:
  - {name: late, match: *servers, waives: [vendors], until: 2027-03-31, reason: Text.}
  - {waives: all, until: "2027-03-31T17:00:00+02:00", reason: Text.}
access:
  - {name: finance, callers: {groups: [finance], admin: true}, match: *servers, tools: {allow: "*", deny: "delete_*"}}
  - callers: {subject: ["spiffe://cluster.local/*", "spiffe://td/ns/a", alice]}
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
	requiring("signers: []"):                                                                           "empty list",
	requiring("signers: [acme.example]"):                                                               "not a signer",
	requiring("covers: all"):                                                                           "entry or release",
	requiring("logged: 'true'"):                                                                        "true or false",
	requiring("attestations: [{}]"):                                                                    "needs a type",
	requiring("attestations: [SOC2]"):                                                                  "must be a mapping",
	requiring("attestations: [{type: a, digests: [abc]}]"):                                             "sha256sum",
	requiring("attestations: [{type: a, signedWithin: 1y}]"):                                           "such as 365d",
	requiring("signedWithin: 30"):                                                                      "such as 365d",
	requiring("endpoints: []"):                                                                         "empty list",
	requiring("endpoints: ['https://acme.example/mcp']"):                                               "not a host",
	requiring("endpoints: ['api-*.acme.example']"):                                                     "not a host",
	requiring("tools: {deny: [a]}"):                                                                    "beside require",
	requiring("provenance: {repository: 'https://github.com/a/b'}"):                                    "needs an issuer and a repository",
	requiring("provenance: {issuer: 'https://a.example'}"):                                             "needs an issuer and a repository",
	requiring("provenance: {issuer: 'https://a.example', repository: a/b}"):                            "not one URL",
	requiring("provenance: {issuer: 'https://a.example', repository: 'https://github.com/a/*'}"):       "not one URL",
	requiring("attestations: [{type: a, digests: " + anyDigest + ", onlyDigests: " + anyDigest + "}]"): "not both",
	"version: 1\naccess:":                                                                              "access must be a list",
	"version: 1\naccess: [name: a]":                                                                    "needs callers",
	"version: 1\naccess: [callers: {}]":                                                                "needs callers",
	"version: 1\naccess: [callers: {groups: []}]":                                                      "empty list",
	"version: 1\naccess: [{callers: {a: b}, tools: {}}]":                                               "needs allow or deny",
	"version: 1\naccess: [{callers: {a: b}, tools: {deny: a, pin: false}}]":                            `unknown key "pin"`,
	"version: 1\nrules: [mode: audit]":                                                                 "mode must be enforce or warn",
	"version: 1\nrules: [tools: {}]":                                                                   "needs allow, deny or pin",
	"version: 1\nrules: [tools: pinned]":                                                               "tools must be a mapping",
	"version: 1\nrules: [tools: {allow: []}]":                                                          "empty list",
	"version: 1\nrules: [endpoints: a.example]":                                                        `unknown key "endpoints" in a rule`,
	"version: 1\nreadAs: {a: json}":                                                                    "mcp or a2a",
	excepting("waives: a, reason: b"):                                                                  "needs until",
	excepting("waives: a, until: 2027-03-31"):                                                          "needs reason",
	excepting("reason: b, until: 2027-03-31"):                                                          "needs waives",
	excepting("waives: a, reason: b, until: March"):                                                    "such as 2027-03-31",
	excepting("waives: a, reason: b, until: '2027-03-31T17:00:00'"):                                    "such as 2027-03-31",
}

const anyDigest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func excepting(exception string) string {
	return "version: 1\nrules: [name: a]\ndeny: [name: blocked]\nexceptions: [{" + exception + "}]"
}

func TestParseRefuses(t *testing.T) {
	bomb := "version: 1\na0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	semantic := map[string]string{
		"\x00v\x00e\x00r": "UTF-16",
		excepting("waives: b, reason: b, until: 2027-03-31"):                 `line 4, column 23: no rule is named "b"`,
		excepting("waives: blocked, reason: b, until: 2027-03-31"):           "no exception can waive",
		excepting("waives: a, reason: b, until: 2027-02-30"):                 "such as 2027-03-31",
		requiring("endpoints: ['acme.example:8443']"):                        "no scheme, port or path",
		requiring("endpoints: ['0x7f.1']"):                                   "not a host",
		"version: 1\nrules: [tools: {deny: 'a['}]":                           "not a pattern",
		"version: 1\nreadAs: {'urn:air:a.example:*': mcp}":                   "no wildcards",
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
	if len(examples) == 0 {
		t.Fatal("there are no example policies")
	}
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
		// As for an editor, a date is text.
		asJSON, err := json.Marshal(instance)
		testpub.WantError(t, err, "")
		instance = nil
		testpub.WantError(t, json.Unmarshal(asJSON, &instance), "")
		_, parseErr := policy.Parse([]byte(text))
		if schemaErr := resolved.Validate(instance); (schemaErr == nil) != (parseErr == nil) || (parseErr == nil) != (structural[text] == "") {
			t.Errorf("%s\nthe schema says %v, the parser %v", text, schemaErr, parseErr)
		}
	}
}

// The parser's hint lists the keys of each mapping, and the schema must have the same.
func TestSchemaHasEveryKey(t *testing.T) {
	var schema jsonschema.Schema
	data, _ := os.ReadFile("policy.schema.json")
	testpub.WantError(t, json.Unmarshal(data, &schema), "")
	for text, part := range map[string]*jsonschema.Schema{
		"x: 1":                            &schema,
		"rules: [x: 1]":                   schema.Defs["rule"],
		"rules: [tools: {x: 1}]":          schema.Defs["tools"],
		"deny: [x: 1]":                    schema.Defs["deny"],
		"exceptions: [x: 1]":              schema.Defs["exception"],
		requiring("x: 1"):                 schema.Defs["require"],
		requiring("attestations: [x: 1]"): schema.Defs["attestation"],
		requiring("provenance: {x: 1}"):   schema.Defs["provenance"],
	} {
		_, err := policy.Parse([]byte(text))
		keys := strings.Split(strings.TrimPrefix(problem.HintOf(err), "the keys here are "), ", ")
		slices.Sort(keys)
		if inSchema := slices.Sorted(maps.Keys(part.Properties)); !slices.Equal(keys, inSchema) {
			t.Errorf("the parser has %v, the schema %v", keys, inSchema)
		}
	}
}

func TestDigestIsThatOfTheFile(t *testing.T) {
	saved := "\ufeffversion: 1\r\n"
	if got := newWorld(t).parse(saved).Digest(); !got.Matches([]byte(saved)) {
		t.Errorf("got %s", got)
	}
}

// No other key, and no spelling of an address, gets an entry past a deny of every host.
func FuzzDecide(f *testing.F) {
	f.Add("readAs: {'"+id+"': a2a}\nrules: [{tools: {deny: 'a*'}, require: {signedWithin: 1d}}]", "https://evil.example/")
	f.Add("rules: [{name: a, require: {endpoints: publisher}}]\nexceptions: [{waives: a, until: 2999-01-01, reason: b}]", "wss://{a}.evil.example")
	f.Add(`rules: [{}, {mode: warn, require: {cel: 'endpoints[0].url.matches(artifact.remotes[0].url)'}}]`, "//evil.example:1/a")
	w := newWorld(f)
	w.input(w.acme.Sign(aic, entry)) // the server makes its certificate through f, which a target must not use
	f.Fuzz(func(t *testing.T, rest, address string) {
		p, err := policy.Parse([]byte("version: 1\ndeny: [endpoints: '*']\n" + rest + "\n"))
		e := testpub.Entry(id, "", remotes(address))
		if _, unreadable := catalog.Parse([]byte(testpub.Manifest(e))); err != nil || unreadable != nil || address == "" {
			return
		}
		w.TB = t
		acme := testpub.NewSigner(t, "acme.example")
		acme.Key = w.acme.Key
		d := w.settle(p, w.input(acme.Sign(aic, e)))
		if d.Allow || d.Outage {
			t.Fatalf("got %+v", d)
		}
	})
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
