package main

import (
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// oauthSecretVariable holds the secret of --oauth-client, if it has one.
const oauthSecretVariable = "ARDSIGN_OAUTH_CLIENT_SECRET"

// credentialFlags say how to authenticate to one entry's server.
type credentialFlags struct {
	headers      []string
	headerOrigin string
	signIn       credential.SignIn

	app    *app
	base   *http.Client
	header http.Header
	// origin is where the headers and the client's secret may go.
	origin origin.Binding
}

func (f *credentialFlags) register(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.headers, "header", nil, "send a header whose value is in the environment: `NAME=VARIABLE`")
	netflags.NonEmptyVar(fs, &f.headerOrigin, "header-origin",
		"send credentials only to this `ORIGIN` (default that of the first endpoint)")
	netflags.NonEmptyVar(fs, &f.signIn.Client.ID, "oauth-client",
		"sign in as the registered client with this `ID`, whose secret, if any, is $"+oauthSecretVariable)
	fs.IntVar(&f.signIn.Port, "oauth-port", 0, "have the browser come back to this `PORT` of 127.0.0.1 (default any)")
	netflags.NonEmptyVar(fs, &f.signIn.Folder, "token-dir",
		"keep OAuth tokens in `DIR` (default ardsign/tokens in your configuration folder)")
}

// open reads the environment. Credentials are added to the requests of base.
func (f *credentialFlags) open(a *app, base *http.Client) error {
	f.app, f.base, f.header = a, base, http.Header{}
	for _, spec := range f.headers {
		name, value, err := credential.ParseHeader(spec, os.LookupEnv)
		if err != nil {
			return err
		}
		f.header.Add(name, value)
	}
	if f.headerOrigin != "" {
		if _, err := origin.Parse(f.headerOrigin); err != nil {
			return problem.BadInput.Errorf("--header-origin: %w", err).WithHint("write it as https://HOST")
		}
		f.origin.Bind(f.headerOrigin)
	}

	if f.signIn.Client.ID != "" {
		f.signIn.Client.Secret = os.Getenv(oauthSecretVariable)
	}
	// Without a home, tokens last only for the run, and a sign-in says so.
	if dir, err := os.UserConfigDir(); err == nil && f.signIn.Folder == "" {
		f.signIn.Folder = filepath.Join(dir, "ardsign", "tokens")
	}
	f.signIn.Warn = func(err error) { a.warnf("%v", err) }
	f.signIn.Open = func(url string) {
		a.notef("the server wants you to sign in at %s", url)
		credential.OpenBrowser(url)
	}
	return nil
}

// clientFor returns the client for an endpoint.
func (f *credentialFlags) clientFor(endpoint string) *http.Client {
	signIn := f.signIn
	bound, isThere := f.origin.Bind(endpoint)
	if !isThere {
		if len(f.header) > 0 || signIn.Client.ID != "" {
			o, _ := origin.Parse(endpoint) // an endpoint is an absolute URL
			f.app.warnf("your credentials are for %s, and are not sent to %s", bound, o)
			f.app.say("hint", "if they are meant for it too, start again with --header-origin "+o.String())
		}
		signIn.Client = credential.Client{}
	}
	client := credential.WithHeaders(f.base, bound, f.header)
	if f.header.Get("Authorization") != "" {
		return client // the user has chosen a token, and OAuth's would take its place
	}
	return credential.WithSignIn(client, endpoint, signIn)
}

// warnOfMissing names the headers that a card requires, and that nothing gives.
func (f *credentialFlags) warnOfMissing(required []string) {
	for _, name := range required {
		// OAuth may yet supply a token.
		if f.header.Get(name) == "" && http.CanonicalHeaderKey(name) != "Authorization" {
			f.app.warnf("the server's card requires the header %s; give it with --header %s=VARIABLE", name, name)
		}
	}
}
