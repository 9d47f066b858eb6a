package protect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/lazy"
)

var (
	// oauthTables are the names that clients have for their OAuth settings.
	oauthTables = []string{"oauth", "auth"}
	// wellKnown is what the URL of an authorization server's metadata adds to its issuer.
	wellKnown = lazy.Regexp(`/\.well-known/(oauth-authorization-server|openid-configuration)`)
)

// plainName spells clientId, client_id and CLIENT_ID alike.
func plainName(n *document.Node) string { return strings.ToLower(strings.ReplaceAll(n.Name, "_", "")) }

// oauthSecret returns the path of the client's secret, whether or not there is one.
func (e *entry) oauthSecret() []string {
	for _, table := range oauthTables {
		for _, n := range e.Get(table).Children {
			if plainName(n) == "clientsecret" {
				return []string{table, n.Name}
			}
		}
	}
	return []string{"oauth", "clientSecret"}
}

// readOAuth adds the flags for an entry's OAuth settings.
func (r *remote) readOAuth(e *entry) error {
	settings := []*document.Node{e.Get("scopes"), e.Get("oauth_resource")}
	for _, name := range oauthTables {
		table := e.Get(name)
		if table.Kind == document.String && table.Text != "oauth" {
			return fmt.Errorf("connect has no such way to sign in (%s)", name)
		}
		settings = append(settings, table.Children...)
	}
	for _, n := range slices.DeleteFunc(settings, (*document.Node).IsEmpty) {
		flags, isKnown := oauthFlags(e, n)
		if !isKnown {
			return fmt.Errorf("connect has no such OAuth setting (%s)", n.Name)
		}
		if !isAccepted(flags) {
			return fmt.Errorf("connect refuses the value of an OAuth setting (%s)", n.Name)
		}
		r.flags = append(r.flags, flags...)
	}
	if secret := e.oauthSecret(); !e.Get(secret...).IsEmpty() {
		r.settings = append(r.settings, setting{credential.SecretVariable, e.Raw(secret...)})
	}
	if slices.Contains(r.flags, "--oauth-client") {
		e.note = "it signs in as a registered client, so it may need --oauth-redirect, or a secret in " +
			credential.SecretVariable
	}
	return nil
}

// isAccepted reports whether connect takes the flags of one setting, as far as that can be told without its variables.
func isAccepted(flags []string) bool {
	if len(flags) == 0 || variable().MatchString(flags[1]) {
		return true
	}
	var err error
	switch name, value := flags[0], flags[1]; name {
	case "--oauth-redirect":
		err = credential.SignIn{Redirect: value}.Check()
	case "--oauth-resource":
		err = credential.SignIn{Resource: value}.Check()
	case "--oauth-client":
		_, client, _ := credential.ParseClient(value)
		return client.ID == value // or else connect would take a part of it for a variable
	case "--oauth-issuer":
		_, err = credential.ParseURLs(name, flags[1:])
	}
	return err == nil
}

func oauthFlags(e *entry, n *document.Node) (flags []string, isKnown bool) {
	switch plainName(n) {
	case "enabled", "clientsecret":
	case "clientid":
		flags = []string{"--oauth-client", n.Text}
	case "scope", "scopes":
		for _, scope := range strings.Fields(strings.Join(append(n.Texts(), n.Text), " ")) {
			flags = append(flags, "--oauth-scope", scope)
		}
	case "oauthresource":
		flags = []string{"--oauth-resource", n.Text}
	case "issuer", "authservermetadataurl":
		flags = []string{"--oauth-issuer", wellKnown().ReplaceAllString(n.Text, "")}
	case "redirecturi", "callbackurl":
		flags = []string{"--oauth-redirect", n.Text}
	case "callbackport":
		flags = e.callbackFlags(n.Text)
	default:
		return nil, false
	}
	return flags, true
}

// callbackFlags returns the flags for the redirect URL that a client makes of a port.
func (e *entry) callbackFlags(port string) []string {
	switch {
	case !e.Get("oauth", "redirectUri").IsEmpty() || !e.Get("oauth", "callback_url").IsEmpty():
		return nil
	case e.Syntax == document.TOML:
		return []string{"--oauth-port", port}
	case e.isOpencode():
		return []string{"--oauth-redirect", "http://127.0.0.1:" + port + "/mcp/oauth/callback"}
	}
	return []string{"--oauth-redirect", "http://localhost:" + port + "/callback"}
}
