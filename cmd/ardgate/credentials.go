package main

import (
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/cli/credflags"
	"github.com/ardsign/ardsign/cmd/internal/gateway"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// readCredentials returns what the gate shows to servers, by identifier.
func readCredentials(
	flags credflags.Flags, lookupEnv func(string) (string, bool),
) (map[string]*gateway.Credentials, error) {
	given, err := flags.Parse()
	if err != nil {
		return nil, err
	}
	if err := checkCredentials(given); err != nil {
		return nil, err
	}
	set := map[string]*gateway.Credentials{}
	of := func(identifier string) *gateway.Credentials {
		if set[identifier] == nil {
			named := credential.Secrets{Origins: given.Origins[identifier], Issuers: given.Issuers[identifier]}
			set[identifier] = &gateway.Credentials{Secrets: named}
		}
		return set[identifier]
	}
	for identifier, headers := range given.Headers {
		if of(identifier).Header, err = credflags.ReadHeader(headers, lookupEnv); err != nil {
			return nil, err
		}
	}
	for identifier, client := range given.Clients {
		if of(identifier).Client, err = client.Read(lookupEnv); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// checkCredentials refuses what a gate cannot use, or must not send.
func checkCredentials(given credflags.Values) error {
	for identifier, headers := range given.Headers {
		for _, header := range headers {
			_, variable, _ := strings.Cut(header, "=")
			if err := checkSecret("--header", "ID=NAME=VARIABLE", identifier, variable); err != nil {
				return err
			}
		}
	}
	for identifier, client := range given.Clients {
		if err := checkSecret("--oauth-client", "ID=CLIENT=VARIABLE", identifier, client.Variable); err != nil {
			return err
		}
	}
	for flag, urls := range map[string]map[string][]string{
		"--header-origin": given.Origins, "--oauth-issuer": given.Issuers,
	} {
		for identifier := range urls {
			if identifier == "" {
				return problem.BadInput.Errorf("%s is not ID=URL", flag).WithHint(needsID)
			}
			if given.Headers[identifier] == nil && given.Clients[identifier].ID == "" {
				// A misspelt identifier would leave the real one's secret with more origins than were meant.
				return problem.BadInput.Errorf("%s names %s, which has no credentials", flag, identifier)
			}
		}
	}
	for identifier := range given.Issuers {
		if given.Clients[identifier].ID == "" {
			return problem.BadInput.Errorf("--oauth-issuer needs --oauth-client for the same entry")
		}
	}
	return nil
}

const needsID = "a gate serves many entries, so start with the entry's identifier"

func checkSecret(flag, form, identifier, variable string) error {
	if identifier == "" || variable == "" {
		return problem.BadInput.Errorf("%s is not %s", flag, form).
			WithHint("%s, and end with the environment variable that holds the secret", needsID)
	}
	variable = strings.TrimPrefix(variable, credential.BearerPrefix)
	if variable == tokenVariable || variable == sessionKeyVariable {
		return problem.BadInput.Errorf("%s: %s is never sent to a server", flag, variable)
	}
	return nil
}
