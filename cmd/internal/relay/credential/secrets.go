// Package credential adds credentials to the requests of an HTTP client: fixed
// headers, or tokens from MCP's OAuth.
//
// A credential goes only where package secret allows, whatever redirects or later
// releases say, and no error of this package holds one.
//
// # Signing in
//
// A person is asked again only if the provider refuses the refresh token, or the server
// wants more scopes. An outage of the provider keeps the tokens, and calls that need a new
// one fail until it is over. A refresh token goes only to the token endpoint that issued it.
// A server from which a header is withheld gets no token of the user's client either.
//
// Unless the user says otherwise, a sign-in uses:
//
//   - the first issuer that the server names. An issuer that the user names is accepted
//     although its metadata names another issuer, or lists neither PKCE nor metadata documents.
//   - a newly registered client. So does a sign-in with a metadata document, at a provider
//     that does not say that it reads such documents.
//   - the scopes of the server's challenge, or else all in its metadata, and offline_access
//     if the provider lists it.
//   - the resource in the server's metadata, which must be the endpoint or lie above it on the
//     same origin. If there is none, the resource is the endpoint, never with its query.
package credential

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/secret"
)

// A Client is registered with an authorization server beforehand, or its ID is
// the URL of its metadata document.
type Client struct{ ID, Secret string }

// Secrets are what the user gave for the server of one entry.
type Secrets struct {
	Header http.Header
	Client Client
	// Origins, if there are any, are the only ones whose endpoints get the secrets.
	Origins []string
	// Issuers, if there are any, are the only origins that OAuth posts to. The first is
	// the authorization server, and the others are for a token endpoint that lies elsewhere.
	Issuers []string
	// Warn is told of what a person must put right, and a request's error may not reach.
	Warn func(error)
}

func (s Secrets) isEmpty() bool { return len(s.Header) == 0 && s.Client.ID == "" }

// Check says why the secrets are withheld from an endpoint, or returns nil.
func (s Secrets) Check(endpoint string, owner secret.Owner) error {
	if s.isEmpty() {
		return nil
	}
	return owner.Check(endpoint, s.Origins)
}

// checkAuthority says why OAuth must not post to a URL, or returns nil.
func (s Secrets) checkAuthority(address string, owner secret.Owner) error {
	if s.Client.Secret == "" && len(s.Issuers) == 0 {
		return nil
	}
	// A server at a named origin may be its own authorization server.
	owner.Approved = slices.Concat(owner.Approved, s.Origins)
	return owner.CheckTokenURL(address, s.Issuers)
}

// HTTPClient returns the client for an endpoint. It asks the rule at each
// request, with the owner of that moment, since a lock may change meanwhile.
//
// A person signs in if signIn is set. Otherwise a Client gets tokens by itself,
// as a service does. A request's body must have GetBody.
func (s Secrets) HTTPClient(
	base *http.Client, endpoint string, owner func() secret.Owner, signIn *SignIn,
) *http.Client {
	bearing := s.bear(base, endpoint, owner, signIn)
	if s.isEmpty() {
		return bearing
	}
	bare := Secrets{Issuers: s.Issuers, Warn: s.Warn}.bear(base, endpoint, owner, signIn)
	admits := func() bool { return owner().Admits(endpoint, s.Origins) }
	return &http.Client{Transport: &ruleTransport{wrap(bare), wrap(bearing), admits}}
}

// bear returns a client that bears the secrets to the endpoint's origin.
func (s Secrets) bear(base *http.Client, endpoint string, owner func() secret.Owner, signIn *SignIn) *http.Client {
	var warned sync.Once
	checkAuthority := func(address string) error {
		err := s.checkAuthority(address, owner())
		if err != nil {
			warned.Do(func() { s.Warn(err) })
		}
		return err
	}
	client := WithHeaders(base, endpoint, s.Header)
	oauth := flow{s, endpoint, owner, upstream.Unwrap(base), checkAuthority}
	switch {
	case s.Header.Get("Authorization") != "":
		return client // the user has chosen a token, and OAuth's would take its place
	case signIn != nil:
		return withGrant(client, endpoint, newUser(oauth, *signIn))
	case s.Client.ID != "":
		return withGrant(client, endpoint, &service{flow: oauth, turn: newTurn()})
	}
	return client
}

// A ruleTransport sends a request with the secrets, or else without them.
type ruleTransport struct {
	wrapper
	bearing wrapper
	admits  func() bool
}

func (t *ruleTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.admits() {
		return t.bearing.send(req)
	}
	return t.send(req)
}

// ParseURLs reads the values [ID=]URL of a flag, by identifier. Those with none are under "".
func ParseURLs(flag string, values []string) (map[string][]string, error) {
	urls := map[string][]string{}
	for _, value := range values {
		i := strings.LastIndex(value, "=") // an identifier may hold one
		identifier, address := value[:max(i, 0)], value[i+1:]
		// People put a secret here by mistake, so the message does not repeat the value.
		if _, err := origin.Parse(address); err != nil {
			return nil, problem.BadInput.Errorf("%s: the value is neither URL nor ID=URL", flag).
				WithHint("write the URL as https://HOST")
		}
		urls[identifier] = append(urls[identifier], address)
	}
	return urls, nil
}
