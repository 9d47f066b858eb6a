package credential

import (
	"strings"
	"testing"
)

func TestParseClient(t *testing.T) {
	for value, want := range map[string][3]string{
		"ours":                               {"", "ours", ""},
		"b3Vycw==":                           {"", "b3Vycw==", ""},
		"https://a.example/client.json":      {"", "https://a.example/client.json", ""},
		"https://a.example/client?v=1&w=2":   {"", "https://a.example/client?v=1&w=2", ""},
		"ours=SECRET":                        {"", "ours", "SECRET"},
		"urn:air:a.example:x=ours":           {"urn:air:a.example:x", "ours", ""},
		"urn:air:a.example:x=y=ours=SECRET":  {"urn:air:a.example:x=y", "ours", "SECRET"},
		"https://a.example/mcp=ours=SECRET":  {"https://a.example/mcp", "ours", "SECRET"},
		"cmd:node=https://a.example/me.json": {"cmd:node", "https://a.example/me.json", ""},
	} {
		identifier, client, err := ParseClient(value)
		if got := [3]string{identifier, client.ID, client.Variable}; err != nil || got != want {
			t.Errorf("%s: %q, %v", value, got, err)
		}
	}
	for _, value := range []string{"", "=", "=ours=SECRET", "urn:x=", "urn:x==SECRET", "urn:x=ours=hush==", "ours=hush="} {
		if _, _, err := ParseClient(value); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", value, err)
		}
	}
}

// FuzzParseClient checks that the parts of a value are all of it.
func FuzzParseClient(f *testing.F) {
	f.Add("urn:air:a.example:x=y=ours=SECRET")
	f.Fuzz(func(t *testing.T, value string) {
		identifier, client, err := ParseClient(value)
		whole := client.ID
		if identifier != "" {
			whole = identifier + "=" + whole
		}
		if client.Variable != "" {
			whole += "=" + client.Variable
		}
		if err == nil && (client.ID == "" || whole != value) {
			t.Errorf("%q is read as %q", value, whole)
		}
	})
}
