package main

import (
	"net/http"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/secret"
)

// pinCredentials say how pin authenticates to servers. Unlike connect, it may meet many.
type pinCredentials struct{ flags credentialFlags }

func (f *pinCredentials) register(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.flags.headers, "header", nil,
		"send a server a header whose value is in the environment: `[ID=]NAME=VARIABLE`")
	fs.StringArrayVar(&f.flags.origins, "header-origin", nil, "send a --header only to this origin: `[ID=]URL`")
	fs.StringArrayVar(&f.flags.issuers, "oauth-issuer", nil, "use only this authorization server's tokens: `[ID=]URL`")
	netflags.NonEmptyVar(fs, &f.flags.signIn.Folder, "token-dir",
		"use the OAuth tokens in `DIR` (default ardsign/tokens in your configuration folder)")
}

// open reads the environment, and sets the credentials of pin.
func (f *pinCredentials) open(a *app, base *http.Client, pin *gate.PinOptions) error {
	origins, issuers, err := f.flags.named()
	if err != nil {
		return err
	}
	pin.Origins = origins
	pin.Credentials, err = f.readHeaders(base, pin.Tools)
	if err != nil {
		return err
	}
	// An origin with no ID is for the header with none, or else for the only entry that has one.
	if shared := pin.Credentials[""]; shared != nil {
		for _, named := range origins[""] {
			at, _ := origin.Parse(named) // it was parsed with the flag
			pin.Credentials[at.String()] = shared
			delete(pin.Credentials, "")
		}
	} else if len(pin.Credentials) == 1 {
		for identifier := range pin.Credentials {
			origins[identifier] = namedFor(identifier, origins)
		}
	}

	f.flags.prepareSignIn(a)
	pin.WrapClient = func(identifier, endpoint string, client *http.Client) *http.Client {
		stored := credential.Secrets{Issuers: namedFor(identifier, issuers), Warn: a.warnOf}
		owner := func() secret.Owner { return secret.Owner{Identifier: identifier} }
		return stored.HTTPClient(client, endpoint, owner, &f.flags.signIn)
	}
	return nil
}

// readHeaders returns the ways to a client with the headers of each identifier, and under "" those with none.
func (f *pinCredentials) readHeaders(base *http.Client, isStrict bool) (map[string]func(string) *http.Client, error) {
	clients := map[string]func(string) *http.Client{}
	headers, unreadable := map[string]http.Header{}, map[string]error{}
	for _, spec := range f.flags.headers {
		// An identifier may hold "=", and neither a header's name nor a variable's does.
		parts := strings.Split(spec, "=")
		split := max(len(parts)-2, 0)
		identifier := strings.Join(parts[:split], "=")
		if headers[identifier] == nil {
			headers[identifier] = http.Header{}
		}
		name, value, err := credential.ParseHeader(strings.Join(parts[split:], "="), os.LookupEnv)
		switch {
		case err == nil:
			headers[identifier].Add(name, value)
		case isStrict:
			return nil, err
		default:
			// A configuration may hold headers for other commands, whose variables are not set here.
			unreadable[identifier] = err
		}
		clients[identifier] = func(endpoint string) *http.Client {
			if err := unreadable[identifier]; err != nil {
				return &http.Client{Transport: failingTransport{err}}
			}
			return credential.WithHeaders(base, endpoint, headers[identifier])
		}
	}
	return clients, nil
}

// A failingTransport sends no request, and says why.
type failingTransport struct{ err error }

func (t failingTransport) RoundTrip(*http.Request) (*http.Response, error) { return nil, t.err }
