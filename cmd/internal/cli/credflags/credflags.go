// Package credflags holds the flags that give servers credentials, and reads
// their values alike for every command.
package credflags

import (
	"net/http"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
)

// Flags are the values as the user typed them.
type Flags struct{ Headers, Clients, Origins, Issuers []string }

// Register adds the flags of every command that calls a server.
func (f *Flags) Register(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.Headers, "header", nil,
		"send a header from the environment: `[ID=]NAME=VARIABLE`; for a token alone, write Bearer:VARIABLE")
	fs.StringArrayVar(&f.Origins, "header-origin", nil,
		"send credentials only to this origin: `[ID=]URL` (default the publisher's domain, and what is approved)")
	fs.StringArrayVar(&f.Issuers, "oauth-issuer", nil,
		"use only this authorization server, even if its metadata is off: `[ID=]URL`; a second is its token endpoint")
}

// RegisterClient adds --oauth-client, for a command that asks for new tokens.
func (f *Flags) RegisterClient(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.Clients, "oauth-client", nil,
		"get tokens as a registered client, or as a metadata document's URL: `[ID=]CLIENT[=VARIABLE]`; "+
			"VARIABLE holds its secret")
}

// Values are those of the flags, by the identifier in front of each. Those with none are under "".
// No variable has been read yet, since a shared configuration names some that only other commands need.
type Values struct {
	// Headers holds values NAME=VARIABLE.
	Headers          map[string][]string
	Clients          map[string]credential.NamedClient
	Origins, Issuers map[string][]string
}

// Parse sorts the values by identifier.
func (f *Flags) Parse() (v Values, err error) {
	v.Headers, v.Clients = map[string][]string{}, map[string]credential.NamedClient{}
	for _, value := range f.Headers {
		identifier, header := splitHeader(value)
		v.Headers[identifier] = append(v.Headers[identifier], header)
	}
	for _, value := range f.Clients {
		identifier, client, err := credential.ParseClient(value)
		if err != nil {
			return v, err
		}
		v.Clients[identifier] = client
	}
	if v.Origins, err = credential.ParseURLs("--header-origin", f.Origins); err != nil {
		return v, err
	}
	v.Issuers, err = credential.ParseURLs("--oauth-issuer", f.Issuers)
	return v, err
}

// splitHeader reads [ID=]NAME=VARIABLE from the right, since only an identifier may hold "=".
func splitHeader(value string) (identifier, header string) {
	parts := strings.Split(value, "=")
	split := max(len(parts)-2, 0)
	if strings.HasSuffix(value, "=") {
		split = 0 // a secret in base64, which must get its error and not pass for another entry's header
	}
	return strings.Join(parts[:split], "="), strings.Join(parts[split:], "=")
}

// ReadHeader reads values NAME=VARIABLE, and those variables.
func ReadHeader(values []string, lookupEnv func(string) (string, bool)) (http.Header, error) {
	header := http.Header{}
	lookup := func(variable string) (string, bool) { return credential.LookupHeader(variable, lookupEnv) }
	for _, value := range values {
		name, secret, err := credential.ParseHeader(value, lookup)
		if err != nil {
			return nil, err
		}
		header.Add(name, secret)
	}
	return header, nil
}
