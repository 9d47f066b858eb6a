// Package secret holds the one rule for where a header or a client secret may go: to
// an origin that the user named or, if the user named none, to one that the lock
// approved or that lies under the publisher's domain. The rule remembers nothing, so
// a restart cannot change its answer.
package secret

import (
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// An Owner is the server that a secret was given for. The zero value has no origin.
type Owner struct {
	// Identifier is that of its entry, or "" for a server that was given by its URL.
	Identifier string
	// Approved holds the URLs that the lock approved for the entry, or the URL that was given.
	Approved []string
}

// Admits reports whether a secret may go to a URL. named holds the URLs that the user named.
func (o Owner) Admits(address string, named []string) bool {
	if len(named) > 0 {
		return origin.Among(address, named)
	}
	at, err := origin.Parse(address)
	return err == nil && origin.Within(at.Host(), identity.Owner(o.Identifier)) || origin.Among(address, o.Approved)
}

// Check says why a secret is withheld from an endpoint, or returns nil.
func (o Owner) Check(endpoint string, named []string) error {
	if o.Admits(endpoint, named) {
		return nil
	}
	at, _ := origin.Parse(endpoint) // an endpoint is an absolute URL
	return withheld(at, named).WithHint("if they are meant for it, add %s %s", option.Origins, o.flagValue(at.String()))
}

// CheckTokenURL is [Owner.Check] for an authorization server. The MCP server names
// that, and could name anyone's. issuers holds the URLs that the user named for it.
func (o Owner) CheckTokenURL(address string, issuers []string) error {
	if o.Admits(address, issuers) {
		return nil
	}
	at, _ := origin.Parse(address) // the address guard has read it
	if len(issuers) > 0 {
		return withheld(at, issuers).WithHint("if the issuer has its token endpoint there, add %s %s after the issuer",
			option.OAuthIssuer, o.flagValue(at.String()))
	}
	return withheld(at, nil).
		WithHint("if they are meant for it, name the issuer with %s %s", option.OAuthIssuer, o.flagValue("URL"))
}

func withheld(from origin.Origin, named []string) *problem.Error {
	why := "which is neither named, approved in a lock, nor under the publisher's domain"
	if len(named) > 0 {
		why = "since they are for " + strings.Join(named, " and ")
	}
	return problem.Refused.Errorf("credentials are withheld from %s, %s", from, why)
}

// flagValue spells a URL in the form that every command takes.
func (o Owner) flagValue(url string) string {
	if o.Identifier == "" {
		return url
	}
	return o.Identifier + "=" + url
}
