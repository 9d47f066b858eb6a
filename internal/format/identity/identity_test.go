package identity

import "testing"

func TestDomain(t *testing.T) {
	for _, name := range []string{"acme.example", "did:web:acme.example", "https://acme.example/", "spiffe://acme.example/ci"} {
		if got := Domain(name); got != "acme.example" {
			t.Errorf("Domain(%q) = %q", name, got)
		}
	}
	for _, name := range []string{
		"", "did:web:", "did:web:Acme.example", "did:web:acme.example.", "did:web:acme.example:team", "did:web:acme.example%3A8443",
		"did:web:192.0.2.1", "did:web:0x7f.0x1", "did:web:-a.example", "did:web:bücher.example", "https://acme.example/team",
		"https://acme.example@evil.example", "http://acme.example",
	} {
		if got := Domain(name); got != "" {
			t.Errorf("Domain(%q) = %q", name, got)
		}
	}
}

func TestMatch(t *testing.T) {
	patterns := []string{"spiffe://acme.example/ci/*", "spiffe://acme.example/release", "did:web:acme.example/*"}
	for id, want := range map[string]bool{
		"spiffe://acme.example/ci/a/b": true, "spiffe://acme.example/release": true,
		"spiffe://acme.example/ci": false, "spiffe://acme.example/cid/a": false, "spiffe://acme.example/release/a": false,
		"did:web:acme.example/a": false,
	} {
		if Match(patterns, id) != want {
			t.Errorf("Match(%q) is not %v", id, want)
		}
	}
	for pattern, want := range map[string]bool{
		"spiffe://acme.example/*": true, "spiffe://acme.example/ci": true,
		"spiffe://acme.example": false, "spiffe://acme.example/ci*": false, "spiffe://*/ci": false, "spiffe://acme.example/*/a": false,
	} {
		if IsSPIFFEPattern(pattern) != want {
			t.Errorf("IsSPIFFEPattern(%q) is not %v", pattern, want)
		}
	}
}
