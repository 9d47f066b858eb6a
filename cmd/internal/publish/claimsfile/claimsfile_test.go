package claimsfile_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const written = `# Ours.
version: 1
all:
  attestations:
    # Ticket 4711.
    - type: SOC2-Type2
      uri: https://acme.example/soc2.pdf
      validUntil: 2027-06-30
entries:
  urn:air:acme.example:notes:
  urn:air:acme.example:weather:
    withdrawn:
      - version: 1.10
        reason: compromised # See the advisory.
`

func parse(t testing.TB, text string) *claimsfile.File {
	t.Helper()
	f, err := claimsfile.Parse([]byte(text), "acme.example")
	testpub.WantError(t, err, "")
	return f
}

func marshal(t testing.TB, f *claimsfile.File) string {
	t.Helper()
	text, err := f.Marshal()
	testpub.WantError(t, err, "")
	return string(text)
}

func TestAnEditKeepsWhatAPersonWrote(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(written)
	testpub.WantError(t, err, "")
	for _, text := range []string{written, "\ufeff" + written, strings.ReplaceAll(written, "\n", "\r\n"), wide} {
		f := parse(t, text)
		if got := f.All.Attestations[0].JSON().Get("validUntil").Text(); got != "2027-06-30T23:59:59Z" {
			t.Errorf("valid until %s", got)
		}
		f.Section("urn:air:acme.example:maps").Withdrawn = []claimsfile.Withdrawal{{Reason: "retired"}}
		edited := marshal(t, f)
		for _, want := range []string{"# Ours.", "# Ticket 4711.", "# See the advisory.", "example:notes:\n", "retired"} {
			if !strings.Contains(edited, want) {
				t.Errorf("no %q in\n%s", want, edited)
			}
		}
		if got := parse(t, edited).Of("urn:air:acme.example:weather").Withdrawn[0].Version; got != "1.10" {
			t.Errorf("the version is now %s", got)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const entry = "version: 1\nentries:\n  urn:air:acme.example:a:\n    "
	for text, want := range map[string]string{
		"":                                  "holds no keys",
		"version: 2":                        "has version 2",
		"version: 1\n\tall:":                "line 2",
		entry + "withdrawm: []":             "line 4",
		entry + "withdrawn: [{version: 1}]": "needs a reason",
		entry + "attestations: [{uri: x}]":  "needs a type",
		entry + "attestations: [{type: T, other: x}]":          "other",
		entry + "attestations: [{type: T, validUntil: May}]":   "validUntil",
		entry + "contributions: [{trustManifest: '[]'}]":       "no JSON object",
		entry + "\n  urn:air:acme.example:a:":                  "already defined",
		"version: 1\nall: {withdrawn: [{reason: r}]}":          "only attestations",
		"version: 1\nkeys: [{id: k, publicKey: AAAA}]":         "no public key",
		"version: 1\nentries: {a: {withdrawn: [{reason: r}]}}": "not an identifier of acme.example",
	} {
		_, err := claimsfile.Parse([]byte(text), "acme.example")
		testpub.WantError(t, err, want)
	}
}

func TestAnAttestationLosesNoMember(t *testing.T) {
	for _, v := range []jsondoc.Value{
		`{"type":"T","uri":"data:,","digest":"sha256:00","size":0}`,
		`{"type":"T","description":"Ours","size":"large","scope":["a"],"validUntil":"2027-06-30T12:00:00Z"}`,
	} {
		if got := claimsfile.AttestationOf(v).JSON(); !jsondoc.Equal(got, v) {
			t.Errorf("from %s to %s", v, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(written)
	f.Add("version: 1\nall: &a {attestations: [{type: T}]}\nentries: {urn:air:acme.example:a: *a}")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := claimsfile.Parse([]byte(text), "acme.example")
		if err != nil {
			return
		}
		if again := parse(t, marshal(t, file)); len(again.Entries) != len(file.Entries) {
			t.Errorf("%d entries became %d", len(file.Entries), len(again.Entries))
		}
	})
}
