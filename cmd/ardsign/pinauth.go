package main

import (
	"net/http"
	"os"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/cli/credflags"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/secret"
)

// pinCredentials say how pin authenticates to servers. Unlike connect, it may meet many.
type pinCredentials struct{ flags credentialFlags }

// open reads the environment, and sets the credentials of pin.
func (f *pinCredentials) open(a *app, base *http.Client, pin *gate.PinOptions) error {
	given, err := f.flags.Parse()
	if err != nil {
		return err
	}
	origins := given.Origins
	pin.Origins = origins
	pin.Credentials, err = readHeaders(given.Headers, base, pin.Tools)
	if err != nil {
		return err
	}
	// Once an origin is named, a header with no ID goes only to the named ones.
	if shared := pin.Credentials[""]; shared != nil && len(origins) > 0 {
		for identifier := range origins {
			// Credentials would take an identifier that is a URL for an origin.
			if pin.Credentials[identifier] == nil && !strings.Contains(identifier, "://") {
				pin.Credentials[identifier] = shared
			}
		}
		for _, named := range origins[""] {
			at, _ := origin.Parse(named) // it was parsed with the flag
			pin.Credentials[at.String()] = shared
		}
		delete(pin.Credentials, "")
	}
	for identifier := range pin.Credentials {
		origins[identifier] = namedFor(identifier, origins)
	}

	f.flags.prepareSignIn(a)
	pin.WrapClient = func(identifier, endpoint string, client *http.Client) *http.Client {
		stored := credential.Secrets{Issuers: namedFor(identifier, given.Issuers), Warn: a.warnOf}
		owner := func() secret.Owner { return secret.Owner{Identifier: identifier} }
		return stored.HTTPClient(client, endpoint, owner, &f.flags.signIn)
	}
	return nil
}

// readHeaders returns the ways to a client with the headers of each identifier, and under "" those with none.
func readHeaders(
	headers map[string][]string, base *http.Client, isStrict bool,
) (map[string]func(string) *http.Client, error) {
	clients := map[string]func(string) *http.Client{}
	for identifier, specs := range headers {
		header, err := credflags.ReadHeader(specs, os.LookupEnv)
		if err != nil && isStrict && identifier == "" {
			return nil, err
		}
		clients[identifier] = func(endpoint string) *http.Client {
			// A configuration may hold headers for other commands and entries, whose variables are not set here.
			if err != nil {
				return &http.Client{Transport: failingTransport{err}}
			}
			return credential.WithHeaders(base, endpoint, header)
		}
	}
	return clients, nil
}

// A failingTransport sends no request, and says why.
type failingTransport struct{ err error }

func (t failingTransport) RoundTrip(*http.Request) (*http.Response, error) { return nil, t.err }
