package gateway

import (
	"net/url"
	"testing"
)

// FuzzTarget checks that an identifier survives the trip through a path, and
// that nothing after it can change which entry is meant.
func FuzzTarget(f *testing.F) {
	f.Add("urn:air:acme.example:a/b%2F", "../other/")
	f.Fuzz(func(t *testing.T, identifier, rest string) {
		got := parseTarget("/a2a/" + url.PathEscape(identifier) + "/" + rest)
		if identifier != "" && got != (target{routeA2A, identifier, rest}) {
			t.Errorf("got %+v", got)
		}
	})
}
