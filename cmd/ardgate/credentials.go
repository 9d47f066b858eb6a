package main

import (
	"net/http"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/gateway"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// credentialFlags say what the gate shows to servers. Each value starts with an
// entry's identifier. No message repeats one, since people put secrets there by mistake.
type credentialFlags struct {
	headers, clients, issuers, origins []string
}

func (f *credentialFlags) register(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.headers, "header", nil,
		"send an entry's server a header from the environment: `ID=NAME=VARIABLE`")
	fs.StringArrayVar(&f.clients, "oauth-client", nil,
		"get an entry's tokens as this OAuth client, with a secret from the environment: `ID=CLIENT=VARIABLE`")
	fs.StringArrayVar(&f.issuers, "oauth-issuer", nil, "show that secret to this authorization server only: `ID=URL`")
	fs.StringArrayVar(&f.origins, "header-origin", nil, "send an entry's credentials to this origin only: `ID=URL`")
	config.Alias(fs, "credential-origin", "header-origin")
}

// credentialSet holds credentials by identifier.
type credentialSet map[string]*gateway.Credentials

func (f *credentialFlags) read(lookupEnv func(string) (string, bool)) (credentialSet, error) {
	set := credentialSet{}
	for _, value := range f.headers {
		if err := set.addHeader(value, lookupEnv); err != nil {
			return nil, err
		}
	}
	for _, value := range f.clients {
		if err := set.addClient(value, lookupEnv); err != nil {
			return nil, err
		}
	}
	origins, err := set.parseURLs("--header-origin", f.origins)
	if err != nil {
		return nil, err
	}
	issuers, err := set.parseURLs("--oauth-issuer", f.issuers)
	if err != nil {
		return nil, err
	}
	for identifier, c := range set {
		c.Origins, c.Issuers = origins[identifier], issuers[identifier]
		if c.Issuers != nil && c.Client.ID == "" {
			return nil, problem.BadInput.Errorf("--oauth-issuer needs --oauth-client for the same entry")
		}
	}
	return set, nil
}

// split reads ID=NAME=VARIABLE from the right, since an identifier may hold "=".
func (set credentialSet) split(value, flag, usage string) (c *gateway.Credentials, name, variable string, err error) {
	parts := strings.Split(value, "=")
	last := len(parts) - 1
	if last < 2 || parts[0] == "" || parts[last-1] == "" {
		return nil, "", "", problem.BadInput.Errorf("%s is not %s", flag, usage).
			WithHint("start with the entry's identifier, and end with the environment variable that holds the secret")
	}
	if parts[last] == tokenVariable || parts[last] == sessionKeyVariable {
		return nil, "", "", problem.BadInput.Errorf("%s: %s is never sent to a server", flag, parts[last])
	}
	identifier := strings.Join(parts[:last-1], "=")
	if set[identifier] == nil {
		set[identifier] = &gateway.Credentials{Secrets: credential.Secrets{Header: http.Header{}}}
	}
	return set[identifier], parts[last-1], parts[last], nil
}

func (set credentialSet) addHeader(value string, lookupEnv func(string) (string, bool)) error {
	c, name, variable, err := set.split(value, "--header", "ID=NAME=VARIABLE")
	if err != nil {
		return err
	}
	name, secret, err := credential.ParseHeader(name+"="+variable, lookupEnv)
	if err != nil {
		return err
	}
	c.Header.Add(name, secret)
	return nil
}

func (set credentialSet) addClient(value string, lookupEnv func(string) (string, bool)) error {
	c, client, variable, err := set.split(value, "--oauth-client", "ID=CLIENT=VARIABLE")
	if err != nil {
		return err
	}
	secret, _ := lookupEnv(variable)
	c.Client = credential.Client{ID: client, Secret: strings.TrimSpace(secret)}
	if c.Client.Secret == "" {
		return problem.BadInput.Errorf("--oauth-client: the variable for the secret of %s is not set", client)
	}
	return nil
}

// parseURLs reads values ID=URL, for entries that have been given credentials.
func (set credentialSet) parseURLs(flag string, values []string) (map[string][]string, error) {
	urls, err := credential.ParseURLs(flag, values)
	if urls[""] != nil {
		return nil, problem.BadInput.Errorf("%s is not ID=URL", flag)
	}
	for identifier := range urls {
		if set[identifier] == nil {
			// A misspelt identifier would leave the real one's secret with more origins than were meant.
			return nil, problem.BadInput.Errorf("%s names %s, which has no credentials", flag, identifier)
		}
	}
	return urls, err
}
