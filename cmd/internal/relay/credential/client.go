package credential

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A NamedClient is a [Client] as a user names it. Variable holds its secret, or is "".
type NamedClient struct{ ID, Variable string }

// ParseClient reads [ID=]CLIENT[=VARIABLE]. Of two parts, the first is an entry's identifier if it has a colon.
// No message repeats the value, since people put the secret itself there by mistake.
func ParseClient(value string) (identifier string, client NamedClient, err error) {
	parts := strings.Split(value, "=")
	last := len(parts) - 1
	isPadded := !strings.Contains(strings.TrimRight(value, "="), "=") && !strings.Contains(value, ":")
	hasQuery := origin.IsHTTPS(value) && strings.Contains(parts[0], "?")
	switch {
	case parts[0] != "" && (last == 0 || isPadded || hasQuery):
		return "", NamedClient{ID: value}, nil // any "=" belongs to a client in base64, or to its URL
	case slices.Contains(parts, ""):
		return "", NamedClient{}, problem.BadInput.Errorf("%s is not [ID=]CLIENT[=VARIABLE]", option.OAuthClient).
			WithHint("put the secret in an environment variable, and end with its name")
	case last == 1 && strings.Contains(parts[0], ":"):
		return parts[0], NamedClient{ID: parts[1]}, nil
	}
	return strings.Join(parts[:last-1], "="), NamedClient{ID: parts[last-1], Variable: parts[last]}, nil
}

// Read returns the client with its secret, if it names one.
func (c NamedClient) Read(lookupEnv func(string) (string, bool)) (Client, error) {
	if c.Variable == "" {
		return Client{ID: c.ID}, nil
	}
	secret, _ := lookupEnv(c.Variable)
	secret = strings.TrimSpace(secret) // a value read from a file ends in a line break
	if secret == "" {
		return Client{}, problem.BadInput.
			Errorf("%s: the variable%s for the secret of %s is not set", option.OAuthClient, shown(c.Variable), c.ID)
	}
	return Client{ID: c.ID, Secret: secret}, nil
}
