package credential

import (
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/secret"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

var apiKey = http.Header{"X-Api-Key": {"key"}}

func TestWhereAHeaderMayGo(t *testing.T) {
	owner := secret.Owner{Identifier: "urn:air:acme.example:mcp:a", Approved: []string{"https://cloud.example/acme"}}
	named := []string{"https://named.example"}
	for _, c := range []struct {
		endpoint string
		owner    secret.Owner
		named    []string
		want     string
	}{
		{"https://acme.example/mcp", owner, nil, ""},
		{"https://MCP.acme.example./mcp", owner, nil, ""},
		{"https://cloud.example:443/other", owner, nil, ""},
		{"https://named.example/mcp", owner, named, ""},
		{"https://notacme.example/mcp", owner, nil, "neither named"},
		{"https://acme.example.other.example/mcp", owner, nil, "neither named"},
		{"https://cloud.example:8443/acme", owner, nil, "neither named"},
		{"https://sub.cloud.example/acme", owner, nil, "neither named"},
		{"https://acme.example/mcp", secret.Owner{}, nil, "neither named"},
		{"https://acme.example/mcp", owner, named, "they are for https://named.example"},
		{"https://cloud.example/acme", owner, named, "they are for https://named.example"},
	} {
		t.Run(c.endpoint, func(t *testing.T) {
			testpub.WantError(t, Secrets{Header: apiKey, Origins: c.named}.Check(c.endpoint, c.owner), c.want)
		})
	}
}

func TestAHeaderFollowsTheLockOfTheMoment(t *testing.T) {
	const echo = "https://other.example/echo"
	var owner secret.Owner
	client := Secrets{Header: apiKey}.HTTPClient(newWorld(t).client, echo, func() secret.Owner { return owner }, nil)
	for _, step := range []struct{ approved, want string }{{endpoint, ""}, {echo, "key"}, {endpoint, ""}} {
		owner.Approved = []string{step.approved}
		if got, err := send(t.Context(), client, echo); got != step.want || err != nil {
			t.Errorf("with %s approved, the server was sent %q, %v", step.approved, got, err)
		}
	}
}

func TestWhereAClientSecretMayGo(t *testing.T) {
	const own, id, other = "https://login.acme.example", "https://id.example", "https://other.example"
	for name, c := range map[string]struct {
		issuer, tokenOrigin string
		named               []string
		want                string
	}{
		"the publisher's":            {own, own, nil, ""},
		"a named one":                {id, id, []string{id}, ""},
		"a named token endpoint":     {id, other, []string{id, other}, ""},
		"a stranger":                 {other, other, nil, "name the issuer with"},
		"the publisher's, elsewhere": {own, other, nil, "withheld from " + other},
		"a named one, elsewhere":     {id, other, []string{id}, "=" + other + " after the issuer"},
		"not the named one":          {own, own, []string{id}, "does not match"},
		"another tenant":             {id, id, []string{id + "/tenant"}, "does not match"},
	} {
		for _, isPerson := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t)
				w.issuer, w.tokenURL = c.issuer, c.tokenOrigin+"/token"
				var signIn *SignIn
				if isPerson {
					signIn = w.person()
				}
				var warnings atomic.Int64
				secrets := Secrets{Client: Client{"me", "s3cret"}, Issuers: c.named, Warn: func(error) { warnings.Add(1) }}
				client := w.clientWith(secrets, signIn)
				for range 2 {
					_, err := send(t.Context(), client, endpoint)
					testpub.WantError(t, err, c.want)
				}
				if n := w.Count(w.tokenURL); c.want != "" && n > 0 || warnings.Load() > 1 {
					t.Errorf("%d requests to the token endpoint, and %d warnings", n, warnings.Load())
				}
			})
		}
	}
}

func TestARefreshStaysWithItsAuthorizationServer(t *testing.T) {
	w := newWorld(t)
	w.wantAccess(w.signedIn(), "authorization_code")
	w.change(func() { w.access, w.issuer = "", "https://other.example" })
	w.wantAccess(w.signedIn(), "authorization_code", "refresh_token")
	if w.Count("https://other.example/token") > 0 {
		t.Error("the refresh token followed the server's new issuer")
	}

	// Tokens of an authorization server that this run refuses are not used.
	unattended := upstream.Unattended(t.Context())
	secrets := Secrets{Issuers: []string{"https://other.example"}, Warn: func(error) {}}
	_, err := send(unattended, w.clientWith(secrets, w.person()), endpoint)
	testpub.WantError(t, err, "it takes a new sign-in")

	// A client's secret is not lent to the tokens of another client.
	var form url.Values
	w.change(func() { w.access = "" })
	w.Handle("https://id.example/token", func(rw http.ResponseWriter, r *http.Request) {
		w.change(func() { _, form = r.ParseForm(), r.Form })
		rw.WriteHeader(http.StatusUnauthorized)
	})
	secrets = Secrets{Client: Client{"me", "s3cret"}, Issuers: []string{"https://id.example"}}
	_, err = send(unattended, w.clientWith(secrets, w.person()), endpoint)
	testpub.WantError(t, err, "it takes a new sign-in")
	w.change(func() {
		if !form.Has("refresh_token") || form.Has("client_secret") {
			t.Errorf("the refresh was %v", form)
		}
	})
	if stored, _ := fileFor(w.folder, endpoint, "").read(); stored.RefreshToken == "" {
		t.Error("a refused refresh signed the other runs out")
	}
}
