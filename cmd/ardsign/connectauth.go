package main

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/secret"
)

// oauthSecretVariable holds the secret of --oauth-client, if it has one.
const oauthSecretVariable = "ARDSIGN_OAUTH_CLIENT_SECRET"

// credentialFlags say how to authenticate to one entry's server.
type credentialFlags struct {
	headers, origins, issuers []string
	signIn                    credential.SignIn

	app     *app
	base    *http.Client
	secrets credential.Secrets
}

func (f *credentialFlags) register(fs *pflag.FlagSet) {
	f.registerHeaders(fs)
	netflags.NonEmptyVar(fs, &f.secrets.Client.ID, "oauth-client",
		"sign in as the registered client with this `ID`, whose secret, if any, is $"+oauthSecretVariable)
	fs.StringArrayVar(&f.issuers, "oauth-issuer", nil, "sign in only at this authorization server: `[ID=]URL`")
	fs.IntVar(&f.signIn.Port, "oauth-port", 0, "have the browser come back to this `PORT` of 127.0.0.1 (default any)")
	netflags.NonEmptyVar(fs, &f.signIn.Folder, "token-dir",
		"keep OAuth tokens in `DIR` (default ardsign/tokens in your configuration folder)")
}

func (f *credentialFlags) registerHeaders(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.headers, "header", nil, "send a header whose value is in the environment: `NAME=VARIABLE`")
	fs.StringArrayVar(&f.origins, "header-origin", nil, "send credentials only to this origin: `[ID=]URL`")
}

// open reads the flags and the environment, for the entry with an identifier or, if
// that is "", for a server's URL. Credentials are added to the requests of base.
func (f *credentialFlags) open(a *app, base *http.Client, identifier string) error {
	f.app, f.base = a, base
	f.secrets.Header, f.secrets.Warn = http.Header{}, a.warnOf
	for _, spec := range f.headers {
		name, value, err := credential.ParseHeader(spec, os.LookupEnv)
		if err != nil {
			return err
		}
		f.secrets.Header.Add(name, value)
	}
	if f.secrets.Client.ID != "" {
		f.secrets.Client.Secret = os.Getenv(oauthSecretVariable)
	}
	origins, issuers, err := f.named()
	f.secrets.Origins, f.secrets.Issuers = namedFor(identifier, origins), namedFor(identifier, issuers)
	f.prepareSignIn(a)
	return err
}

// named returns the values of --header-origin and --oauth-issuer, by identifier.
func (f *credentialFlags) named() (origins, issuers map[string][]string, err error) {
	origins, err = credential.ParseURLs("--header-origin", f.origins)
	if err != nil {
		return nil, nil, err
	}
	issuers, err = credential.ParseURLs("--oauth-issuer", f.issuers)
	return origins, issuers, err
}

// namedFor returns the URLs that were named for an identifier, and those that were named with none.
func namedFor(identifier string, named map[string][]string) []string {
	if identifier == "" {
		return named[""]
	}
	return slices.Concat(named[identifier], named[""])
}

func (f *credentialFlags) prepareSignIn(a *app) {
	// Without a home, tokens last only for the run, and a sign-in says so.
	if dir, err := os.UserConfigDir(); err == nil && f.signIn.Folder == "" {
		f.signIn.Folder = filepath.Join(dir, "ardsign", "tokens")
	}
	f.signIn.Open = func(url string) {
		a.notef("the server wants you to sign in at %s", url)
		credential.OpenBrowser(url)
	}
}

// warnOf prints an error that stops nothing, with its hint.
func (a *app) warnOf(err error) { a.warnf("%s", problem.Describe(err)) }

// clientFor returns the client for an endpoint.
func (f *credentialFlags) clientFor(endpoint string, owner func() secret.Owner) *http.Client {
	return f.secrets.HTTPClient(f.base, endpoint, owner, &f.signIn)
}

// warnOfMissing names the headers that a card requires, and that nothing gives.
func (f *credentialFlags) warnOfMissing(required []string) {
	for _, name := range required {
		// OAuth may yet supply a token.
		if f.secrets.Header.Get(name) == "" && http.CanonicalHeaderKey(name) != "Authorization" {
			f.app.warnf("the server's card requires the header %s; give it with --header %s=VARIABLE", name, name)
		}
	}
}
