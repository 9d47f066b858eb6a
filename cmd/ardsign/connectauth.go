package main

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/secret"
)

// credentialFlags say how to authenticate to one entry's server.
type credentialFlags struct {
	headers, origins, issuers []string
	signIn                    credential.SignIn
	// skipsEmpty leaves out a header whose variable is set but empty, as a client's "${KEY:-}" is.
	skipsEmpty bool

	app     *app
	base    *http.Client
	secrets credential.Secrets
}

func (f *credentialFlags) register(fs *pflag.FlagSet) {
	f.skipsEmpty = true
	f.registerHeaders(fs)
	netflags.NonEmptyVar(fs, &f.secrets.Client.ID, "oauth-client",
		"sign in as this `ID`: a metadata document's URL, or a client whose secret, if any, is $"+credential.SecretVariable)
	fs.StringArrayVar(&f.issuers, "oauth-issuer", nil,
		"sign in only at this authorization server, even if its metadata is off: `[ID=]URL`")
	fs.StringArrayVar(&f.signIn.Scopes, "oauth-scope", nil,
		"ask for this `SCOPE`, in place of those that the server names")
	netflags.NonEmptyVar(fs, &f.signIn.Resource, "oauth-resource",
		"ask for tokens for this resource, in place of the one that the server names: `URL|none`")
	netflags.NonEmptyVar(fs, &f.signIn.Redirect, "oauth-redirect",
		"have the browser come back to this loopback `URL` (default http://127.0.0.1/callback)")
	fs.IntVar(&f.signIn.Port, "oauth-port", 0, "have the browser come back to this `PORT` (default any)")
	netflags.NonEmptyVar(fs, &f.signIn.Folder, "token-dir",
		"keep OAuth tokens in `DIR` (default ardsign/tokens in your configuration folder)")
}

func (f *credentialFlags) registerHeaders(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.headers, "header", nil, "send a header whose value is in the environment: `[ID=]NAME=VARIABLE`")
	fs.StringArrayVar(&f.origins, "header-origin", nil, "send credentials only to this origin: `[ID=]URL`")
}

// registerStoredTokens adds the flags of a command that uses OAuth tokens, and never signs in.
func (f *credentialFlags) registerStoredTokens(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.issuers, "oauth-issuer", nil, "use only this authorization server's tokens: `[ID=]URL`")
	netflags.NonEmptyVar(fs, &f.signIn.Folder, "token-dir",
		"use the OAuth tokens in `DIR` (default ardsign/tokens in your configuration folder)")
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
	origins, issuers, err := f.named()
	if err != nil {
		return err
	}
	f.secrets.Origins, f.secrets.Issuers = namedFor(identifier, origins), namedFor(identifier, issuers)

	// A credential with no ID is taken to belong to the entries for which a place is named.
	isOthers := len(origins) > 0 && len(f.secrets.Origins) == 0
	if f.secrets.Client.ID != "" && (isOthers || len(issuers) > 0 && len(f.secrets.Issuers) == 0) {
		a.warnf("--oauth-client is withheld, since --header-origin or --oauth-issuer is given only for other entries")
		f.secrets.Client.ID = ""
	}
	if f.secrets.Client.ID != "" {
		f.secrets.Client.Secret = os.Getenv(credential.SecretVariable)
	}
	headers := headersByID(f.headers)
	if isOthers && headers[""] != nil {
		a.warnf("a --header with no ID is withheld, since --header-origin is given only for other entries")
		delete(headers, "")
	}
	if headers[identifier] == nil {
		identifier = ""
	}
	f.secrets.Header, err = readHeader(slices.DeleteFunc(headers[identifier], f.skips))
	return err
}

// skips reports whether a value NAME=VARIABLE is left out, and warns of that.
func (f *credentialFlags) skips(spec string) bool {
	name, variable, _ := strings.Cut(spec, "=")
	value, isSet := credential.LookupHeader(variable)
	if !f.skipsEmpty || !isSet || strings.TrimSpace(value) != "" {
		return false
	}
	f.app.warnf("the header %s is left out, since its variable is empty", name)
	return true
}

// headersByID sorts the values [ID=]NAME=VARIABLE by identifier. Those with none are under "".
func headersByID(values []string) map[string][]string {
	specs := map[string][]string{}
	for _, value := range values {
		// An identifier may hold "=", and neither a header's name nor a variable's does.
		parts := strings.Split(value, "=")
		split := max(len(parts)-2, 0)
		if strings.HasSuffix(value, "=") {
			split = 0 // a secret in base64, which must get its error and not pass for another entry's header
		}
		identifier := strings.Join(parts[:split], "=")
		specs[identifier] = append(specs[identifier], strings.Join(parts[split:], "="))
	}
	return specs
}

// readHeader reads values NAME=VARIABLE, and those variables.
func readHeader(specs []string) (http.Header, error) {
	header := http.Header{}
	for _, spec := range specs {
		name, value, err := credential.ParseHeader(spec, credential.LookupHeader)
		if err != nil {
			return nil, err
		}
		header.Add(name, value)
	}
	return header, nil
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
