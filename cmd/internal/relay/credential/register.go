package credential

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// The ways in which a client shows its secret, and the member of a provider's metadata that lists them.
const (
	authMethods    = "token_endpoint_auth_methods_supported"
	secretInForm   = "client_secret_post"
	secretInHeader = "client_secret_basic"
)

// isDocument reports whether the client's ID is the URL of its metadata document. Such a client has no secret.
func (c Client) isDocument() bool { return origin.IsHTTPS(c.ID) && c.Secret == "" }

// knows reports whether the provider can be expected to know the user's client.
func (p provider) knows(c Client) bool {
	if c.isDocument() {
		return p.isNamed || p.metadata.Get("client_id_metadata_document_supported").IsTrue()
	}
	return c.ID != ""
}

// A registration is a request for a client (RFC 7591).
type registration struct {
	Name          string   `json:"client_name"`
	Type          string   `json:"application_type"`
	Redirects     []string `json:"redirect_uris"`
	GrantTypes    []string `json:"grant_types"`
	ResponseTypes []string `json:"response_types"`
	AuthMethod    string   `json:"token_endpoint_auth_method"`
	Scope         string   `json:"scope,omitzero"`
}

// register returns t with a new client. Each sign-in has its own: a provider
// that has forgotten an earlier one would say so only to the browser.
func (u *user) register(ctx context.Context, p provider, t tokens, redirect string) (tokens, error) {
	if u.Client.ID != "" {
		unknown := problem.Refused.Errorf("%s does not say that it reads a client's metadata document", shownURL(p.address)).
			WithHint("to use yours all the same, add %s %s", option.OAuthIssuer, asArgument(p.address))
		if p.text("registration_endpoint") == "" {
			return tokens{}, unknown
		}
		u.Warn(unknown)
	}
	if p.text("registration_endpoint") == "" {
		return tokens{}, problem.Refused.Errorf("%s registers no clients by itself", shownURL(p.address)).
			WithHint("register one there, and give its ID with %s and its redirect URL with %s",
				option.OAuthClient, option.OAuthRedirect)
	}

	wanted := registration{
		Name:          "ardsign",
		Type:          "native",
		Redirects:     []string{redirect},
		GrantTypes:    []string{"authorization_code", "refresh_token"},
		ResponseTypes: []string{"code"},
		AuthMethod:    p.authMethod(),
		Scope:         strings.Join(t.Scopes, " "),
	}
	client, err := u.postRegistration(ctx, p, wanted)
	// A provider may refuse to register scopes that it grants, or a grant that it lacks.
	if refusal := refusalOf(err); refusal != nil && (refusal.mentions("scope") || refusal.mentions("grant")) {
		wanted.Scope = ""
		if refusal.mentions("grant") {
			wanted.GrantTypes = wanted.GrantTypes[:1]
		}
		client, err = u.postRegistration(ctx, p, wanted)
	}
	if err != nil {
		return tokens{}, p.explainRegistration(err, u.current().TokenURL != "")
	}

	t.ClientID, t.ClientSecret = client.Get("client_id").Text(), client.Get("client_secret").Text()
	method := cmp.Or(client.Get("token_endpoint_auth_method").Text(), secretInHeader)
	t.BasicAuth = t.ClientSecret != "" && method == secretInHeader
	return t, nil
}

// authMethod prefers a client with no secret.
func (p provider) authMethod() string {
	for _, method := range []string{"none", secretInForm, secretInHeader} {
		if p.lists(authMethods, method) {
			return method
		}
	}
	return "none"
}

func (f *flow) postRegistration(ctx context.Context, p provider, r registration) (jsondoc.Value, error) {
	body, err := jsondoc.Marshal(r)
	if err != nil {
		return jsondoc.Absent, err
	}
	address := p.text("registration_endpoint")
	client, err := f.ask(ctx, http.MethodPost, address, http.Header{"Content-Type": {"application/json"}}, string(body))
	if err == nil && client.Get("client_id").Text() == "" {
		err = newProviderError(address, http.StatusOK, "", "no client ID")
	}
	return client, err
}

func (p provider) explainRegistration(err error, hasSignedIn bool) error {
	answer, ok := errors.AsType[*providerError](err)
	switch {
	case !ok || isDown(answer.status) || answer.unreached != "":
		return err
	case p.isGuessed && answer.code == "" && (p.isListed || hasSignedIn):
		return problem.Refused.Errorf("%s gives no metadata, which may be an outage: %w", shownURL(p.address), err).
			WithHint("try again later; if it lasts, name the provider with %s, or your client there with %s",
				option.OAuthIssuer, option.OAuthClient)
	case p.isGuessed && answer.code == "":
		return problem.Refused.Errorf("it publishes no OAuth metadata").
			WithHint("give it a key with %s NAME=VARIABLE, or name its provider with %s", option.Header, option.OAuthIssuer)
	}
	return problem.Refused.Errorf("no client was registered: %w", err).
		WithHint("try %s http://localhost/callback, or register a client yourself and give its ID with %s",
			option.OAuthRedirect, option.OAuthClient)
}
