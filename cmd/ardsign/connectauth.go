package main

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/credflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/secret"
)

// credentialFlags say how to authenticate to one entry's server.
type credentialFlags struct {
	credflags.Flags
	signIn credential.SignIn
	// skipsEmpty leaves out a header whose variable is set but empty, as a client's "${KEY:-}" is.
	skipsEmpty bool

	app     *app
	base    *http.Client
	secrets credential.Secrets
}

// register adds the flags of a command that uses stored OAuth tokens, and never signs in.
func (f *credentialFlags) register(fs *pflag.FlagSet) {
	f.Register(fs)
	netflags.NonEmptyVar(fs, &f.signIn.Folder, "token-dir",
		"the `DIR` of OAuth tokens (default ardsign/tokens in your configuration folder)")
}

// registerSignIn adds the flags of a command that has a person sign in.
func (f *credentialFlags) registerSignIn(fs *pflag.FlagSet) {
	f.skipsEmpty = true
	f.register(fs)
	f.RegisterClient(fs)
	fs.Lookup("oauth-client").Usage += ", which for a CLIENT alone is $" + credential.SecretVariable
	fs.StringArrayVar(&f.signIn.Scopes, "oauth-scope", nil,
		"ask for this `SCOPE`, in place of those that the server names")
	netflags.NonEmptyVar(fs, &f.signIn.Resource, "oauth-resource",
		"ask for tokens for this resource, in place of the one that the server names: `URL|none`")
	netflags.NonEmptyVar(fs, &f.signIn.Redirect, "oauth-redirect",
		"have the browser come back to this loopback `URL` (default http://127.0.0.1/callback)")
	fs.IntVar(&f.signIn.Port, "oauth-port", 0, "have the browser come back to this `PORT` (default any)")
}

// open reads the flags and the environment, for the entry with an identifier or, if
// that is "", for a server's URL. Credentials are added to the requests of base.
func (f *credentialFlags) open(a *app, base *http.Client, identifier string) error {
	f.app, f.base = a, base
	f.secrets.Warn = a.warnOf
	f.prepareSignIn(a)
	if err := f.signIn.Check(); err != nil {
		return err
	}
	given, err := f.Parse()
	if err != nil {
		return err
	}
	f.secrets.Origins, f.secrets.Issuers = namedFor(identifier, given.Origins), namedFor(identifier, given.Issuers)

	// A credential with no ID is taken to belong to the entries for which a place is named.
	isOthers := len(given.Origins) > 0 && len(f.secrets.Origins) == 0
	if given.Clients[""].ID != "" && (isOthers || len(given.Issuers) > 0 && len(f.secrets.Issuers) == 0) {
		a.warnf("an --oauth-client with no ID is withheld, " +
			"since --header-origin or --oauth-issuer is given only for other entries")
		delete(given.Clients, "")
	}
	if isOthers && given.Headers[""] != nil {
		a.warnf("a --header with no ID is withheld, since --header-origin is given only for other entries")
		delete(given.Headers, "")
	}
	if f.secrets.Client, err = readClient(given.Clients, identifier); err != nil {
		return err
	}
	if given.Headers[identifier] == nil {
		identifier = ""
	}
	f.secrets.Header, err = credflags.ReadHeader(slices.DeleteFunc(given.Headers[identifier], f.skips), os.LookupEnv)
	return err
}

// readClient returns an entry's own OAuth client, or else the one with no ID. Only the latter
// may have the secret of the default variable, which would otherwise go to each entry's provider.
func readClient(clients map[string]credential.NamedClient, identifier string) (credential.Client, error) {
	if own, found := clients[identifier]; found {
		return own.Read(os.LookupEnv)
	}
	shared := clients[""]
	if shared.ID != "" && shared.Variable == "" {
		return credential.Client{ID: shared.ID, Secret: os.Getenv(credential.SecretVariable)}, nil
	}
	return shared.Read(os.LookupEnv)
}

// skips reports whether a value NAME=VARIABLE is left out, and warns of that.
func (f *credentialFlags) skips(spec string) bool {
	name, variable, _ := strings.Cut(spec, "=")
	value, isSet := credential.LookupHeader(variable, os.LookupEnv)
	if !f.skipsEmpty || !isSet || strings.TrimSpace(value) != "" {
		return false
	}
	f.app.warnf("the header %s is left out, since its variable is empty", name)
	return true
}

// namedFor returns the URLs that were named for an identifier, and those that were named with none.
func namedFor(identifier string, named map[string][]string) []string {
	if identifier == "" {
		return named[""]
	}
	return slices.Concat(named[identifier], named[""])
}

// tokenFolder returns the default of --token-dir, in a configuration folder.
func tokenFolder(config string) string { return filepath.Join(config, "ardsign", "tokens") }

func (f *credentialFlags) prepareSignIn(a *app) {
	// Without a home, tokens last only for the run, and a sign-in says so.
	if dir, err := os.UserConfigDir(); err == nil && f.signIn.Folder == "" {
		f.signIn.Folder = tokenFolder(dir)
	}
	f.signIn.Open = func(url string) {
		a.notef("the server wants you to sign in at %s", url)
		credential.OpenBrowser(url)
	}
	f.signIn.Waiting = func(url string) { a.notef("waiting for the sign-in that another process has opened: %s", url) }
	f.signIn.Scopes = strings.Fields(strings.Join(f.signIn.Scopes, " ")) // as OAuth itself lists them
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
