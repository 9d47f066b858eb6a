package gateway

import (
	"net/http"
	"net/url"
	"strings"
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

// FuzzAccess checks that no headers get in without the token.
func FuzzAccess(f *testing.F) {
	const token = "never-guessed"
	a, err := newAccess(Options{Token: token, PublicURL: "https://gate.example"})
	if err != nil {
		f.Fatal(err)
	}
	f.Add("gate.example:443", "https://gate.example", "Bearer ")
	f.Fuzz(func(t *testing.T, host, origin, authorization string) {
		r := &http.Request{Host: host, Header: http.Header{"Origin": {origin}, "Authorization": {authorization}}}
		if a.check(r) == nil && !strings.Contains(authorization, token) {
			t.Error("it was let in")
		}
	})
}
