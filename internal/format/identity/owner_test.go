package identity_test

import (
	"testing"

	"github.com/ardsign/ardsign/internal/format/identity"
)

func TestOwner(t *testing.T) {
	for identifier, want := range map[string]string{
		"urn:air:acme.example:mcp:a":  "acme.example",
		"urn:air:www.acme.example:a":  "acme.example",
		" URN:AI:ACME.example.:a":     "acme.example",
		"urn:air:mcp.acme.example:a":  "mcp.acme.example",
		"urn:air:tİny.example:a":      "xn--tiny-rwc.example",
		"urn:uuid:acme.example:mcp:a": "",
		"urn:air:a%2Eexample:a":       "a%2eexample",
		"did:web:acme.example":        "",
		"weather":                     "",
	} {
		if got := identity.Owner(identifier); got != want {
			t.Errorf("%q: got %q, want %q", identifier, got, want)
		}
	}
}
