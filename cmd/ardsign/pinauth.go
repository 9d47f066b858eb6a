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
)

// pinCredentials say how pin --tools authenticates. Unlike connect, it may meet many servers.
type pinCredentials struct {
	headers []string
	// stored has no headers. It gives each endpoint the tokens of an earlier sign-in.
	stored credentialFlags
}

func (f *pinCredentials) register(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.headers, "header", nil,
		"with --tools, send a header whose value is in the environment: `[ID=]NAME=VARIABLE`")
	netflags.NonEmptyVar(fs, &f.stored.headerOrigin, "header-origin",
		"send a --header that has no ID only to this `ORIGIN`")
	netflags.NonEmptyVar(fs, &f.stored.signIn.Folder, "token-dir",
		"with --tools, use the OAuth tokens in `DIR` (default ardsign/tokens in your configuration folder)")
}

// open reads the environment, and sets the credentials of pin.
func (f *pinCredentials) open(a *app, client *http.Client, pin *gate.PinOptions) error {
	if err := f.stored.open(a, client); err != nil {
		return err
	}
	// This is "" without --header-origin, and so the key of a run's one origin.
	named, _ := origin.Parse(f.stored.headerOrigin)
	defaultKey := named.String()

	headers := map[string]http.Header{}
	for _, spec := range f.headers {
		// An identifier may hold "=", and neither a header's name nor a variable's does.
		parts := strings.Split(spec, "=")
		split := max(len(parts)-2, 0)
		name, value, err := credential.ParseHeader(strings.Join(parts[split:], "="), os.LookupEnv)
		if err != nil {
			return err
		}
		key := defaultKey
		if split > 0 {
			key = strings.Join(parts[:split], "=")
		}
		if headers[key] == nil {
			headers[key] = http.Header{}
		}
		headers[key].Add(name, value)
	}

	pin.ToolsClient = f.stored.clientFor
	pin.Credentials = map[string]func(string) *http.Client{}
	for key, header := range headers {
		pin.Credentials[key] = func(endpoint string) *http.Client {
			at, _ := origin.Parse(endpoint) // an endpoint is an absolute URL
			base := client
			if header.Get("Authorization") == "" {
				base = f.stored.clientFor(endpoint)
			}
			return credential.WithHeaders(base, at, header)
		}
	}
	return nil
}
