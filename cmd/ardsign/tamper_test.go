package main

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// inProcess runs a command line, and returns its status and all that it printed.
func inProcess(t *testing.T, stdin, line string) (int, string) {
	var out bytes.Buffer
	return newApp(strings.NewReader(stdin), &out, &out).run(t.Context(), strings.Fields(line)), out.String()
}

// mutations yields v with one of its values, at any depth, changed or removed.
func mutations(v jsondoc.Value, random *rand.Rand, yield func(pointer string, changed jsondoc.Value)) {
	others := []jsondoc.Value{"null", "true", "0", `""`, "[]", "{}"}
	if s := []byte(v.Text()); len(s) > 0 {
		s[random.IntN(len(s))] ^= 1 << random.IntN(6)
		others = append(others[:1], jsondoc.String(string(s)), jsondoc.String(v.Text()+" "))
	}
	for _, other := range append(others, "") {
		if !jsondoc.Equal(other, v) {
			yield("", other)
		}
	}
	for name, member := range v.Members() {
		mutations(member, random, func(pointer string, changed jsondoc.Value) { yield("/"+name+pointer, v.Set(name, changed)) })
	}
	elements := slices.Collect(v.Elements())
	for i, element := range elements {
		mutations(element, random, func(pointer string, changed jsondoc.Value) {
			edited := slices.Replace(slices.Clone(elements), i, i+1, changed)
			yield("/"+strconv.Itoa(i)+pointer, jsondoc.Array(slices.DeleteFunc(edited, func(e jsondoc.Value) bool { return e == "" })...))
		})
	}
}

// TestNoChangedValueVerifies changes each value of a signed manifest in turn.
func TestNoChangedValueVerifies(t *testing.T) {
	t.Chdir(t.TempDir())
	const manifest = `{"x": [1.5, true], "entries": [
		{"identifier": "urn:air:acme.example:a", "type": "a/b", "version": "1", "url": "https://acme.example/a", "tags": ["x"],
		 "trustManifest": {"attestations": [{"type": "SOC2", "uri": "data:,report"}]}},
		{"identifier": "urn:air:acme.example:team", "type": "application/ai-catalog+json", "data": {"entries": [
			{"identifier": "urn:air:acme.example:b", "type": "a/b", "data": {"n": 1}}]}}]}`
	const mapped = " --offline --map https://acme.example/a=key.pem --did-doc did.json"
	testpub.WantError(t, os.WriteFile("ard.json", []byte(manifest), 0o600), "")
	for _, line := range []string{
		"keygen --did did:web:acme.example --key key.pem --did-doc did.json",
		"sign ard.json --key key.pem --did did:web:acme.example" + mapped, "verify ard.json" + mapped,
	} {
		if status, out := inProcess(t, "", line); status != 0 {
			t.Fatal(line, out)
		}
	}
	data, _ := os.ReadFile("ard.json")
	doc, _ := jsondoc.Parse(data)
	tried := 0
	mutations(doc.Root, rand.New(rand.NewPCG(1, 2)), func(pointer string, changed jsondoc.Value) {
		// A manifest without a root signature is legal; a proof or a policy demands one.
		if pointer == "/signature" && changed.Get("signature") == "" {
			return
		}
		tried++
		if status, out := inProcess(t, string(changed), "verify - --allow-unpinned"+mapped); status == 0 {
			t.Errorf("a change at %s verifies:\n%s", pointer, out)
		}
		// The entries' own signatures catch it too, unless it only spoils one of the two.
		if !strings.HasPrefix(pointer, "/entries/0/") || strings.Contains(pointer, "/trustManifest") {
			return
		}
		if status, out := inProcess(t, string(changed.Without("signature")), "verify - --allow-unpinned"+mapped); status == 0 {
			t.Errorf("without the snapshot, a change at %s verifies:\n%s", pointer, out)
		}
	})
	if tried < 500 {
		t.Errorf("only %d changes were tried", tried)
	}
}
