// Package credential adds credentials to the requests of an HTTP client: fixed
// headers, or tokens from MCP's OAuth.
//
// One rule says where a header or a client secret may go: to an origin that the
// user named or, if the user named none, to one that the lock approved or that lies
// under the publisher's domain. The rule remembers nothing, so a restart cannot
// change its answer. No error of this package holds a secret.
package credential

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Secrets are what the user gave for the server of one entry.
type Secrets struct {
	Header http.Header
	Client Client
	// Origins, if there are any, are the only ones whose endpoints get the secrets.
	Origins []string
	// Issuers, if there are any, are the only origins that OAuth posts to. The first is
	// the authorization server, and the others are for a token endpoint that lies elsewhere.
	Issuers []string
	// Identifier is set by a command whose flags need the entry's, for hints.
	Identifier string
	// Warn is told of what a person must put right, and a request's error may not reach.
	Warn func(error)
}

// An Owner says which origins belong to a server, when the user names none.
type Owner struct {
	// Domain is the publisher's, or "" if there is no publisher.
	Domain string
	// Approved holds the URLs that the lock approved, or the URL that the user gave for the server.
	Approved []string
}

// admits applies the package's rule to a URL.
func (o Owner) admits(address string, named []string) bool {
	if len(named) > 0 {
		return origin.Among(address, named)
	}
	at, err := origin.Parse(address)
	return err == nil && origin.Within(at.Host(), o.Domain) || origin.Among(address, o.Approved)
}

func (s Secrets) isEmpty() bool { return len(s.Header) == 0 && s.Client.ID == "" }

// Check says why the secrets are withheld from an endpoint, or returns nil.
func (s Secrets) Check(endpoint string, owner Owner) error {
	if s.isEmpty() || owner.admits(endpoint, s.Origins) {
		return nil
	}
	at, _ := origin.Parse(endpoint) // an endpoint is an absolute URL
	return problem.Refused.Errorf("credentials are withheld from %s, %s", at, whyNot(s.Origins)).
		WithHint("if they are meant for it, add %s", s.flag("--header-origin", at.String()))
}

// checkAuthority says why OAuth must not post to a URL, or returns nil. The MCP
// server names its authorization server, and could name anyone's.
func (s Secrets) checkAuthority(address string, owner Owner) error {
	// A server may be its own authorization server.
	owner.Approved = slices.Concat(owner.Approved, s.Origins)
	if s.Client.Secret == "" && len(s.Issuers) == 0 || owner.admits(address, s.Issuers) {
		return nil
	}
	at, _ := origin.Parse(address) // the address guard has read it
	refusal := problem.Refused.Errorf("OAuth's credentials are withheld from %s, %s", at, whyNot(s.Issuers))
	if len(s.Issuers) > 0 {
		return refusal.WithHint("if the issuer has its token endpoint there, add %s after the issuer",
			s.flag("--oauth-issuer", at.String()))
	}
	return refusal.WithHint("if they are meant for it, name the issuer with %s", s.flag("--oauth-issuer", "URL"))
}

func whyNot(named []string) string {
	if len(named) > 0 {
		return "since they are for " + strings.Join(named, " and ")
	}
	return "which is neither named, approved in a lock, nor under the publisher's domain"
}

func (s Secrets) flag(name, value string) string {
	if s.Identifier != "" {
		value = s.Identifier + "=" + value
	}
	return name + " " + value
}

// HTTPClient returns the client for an endpoint. It applies the rule to each
// request, with the owner of that moment, since a lock may change meanwhile.
//
// A person signs in if signIn is set. Otherwise a Client gets tokens by itself,
// as a service does. A request's body must have GetBody.
func (s Secrets) HTTPClient(base *http.Client, endpoint string, owner func() Owner, signIn *SignIn) *http.Client {
	bearing := s.bear(base, endpoint, owner, signIn)
	if s.isEmpty() {
		return bearing
	}
	bare := Secrets{Issuers: s.Issuers, Identifier: s.Identifier, Warn: s.Warn}.bear(base, endpoint, owner, signIn)
	admits := func() bool { return owner().admits(endpoint, s.Origins) }
	return &http.Client{Transport: &ruleTransport{wrap(bare), wrap(bearing), admits}}
}

// bear returns a client that bears the secrets to the endpoint's origin.
func (s Secrets) bear(base *http.Client, endpoint string, owner func() Owner, signIn *SignIn) *http.Client {
	var warned sync.Once
	checkAuthority := func(address string) error {
		err := s.checkAuthority(address, owner())
		if err != nil {
			warned.Do(func() { s.Warn(err) })
		}
		return err
	}
	client := withHeaders(base, endpoint, s.Header)
	switch {
	case s.Header.Get("Authorization") != "":
		return client // the user has chosen a token, and OAuth's would take its place
	case signIn != nil:
		return withGrant(client, endpoint, newUser(base, endpoint, s, *signIn, checkAuthority))
	case s.Client.ID != "":
		return withGrant(client, endpoint, newService(base, endpoint, s, checkAuthority))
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
