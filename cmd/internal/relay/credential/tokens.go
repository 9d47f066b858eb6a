package credential

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// tokens is what a sign-in gave, with all that it takes to refresh it.
type tokens struct {
	Version  int    `json:"version"`
	Endpoint string `json:"endpoint"`
	Resource string `json:"resource"`

	TokenURL string `json:"tokenURL"`
	ClientID string `json:"clientID"`
	// ClientSecret is from dynamic registration. One that the user gave is not stored.
	ClientSecret string `json:"clientSecret,omitzero"`
	// BasicAuth says that the client goes in a header, not in the form.
	BasicAuth bool     `json:"basicAuth,omitzero"`
	Scopes    []string `json:"scopes,omitempty"`

	AccessToken  string    `json:"accessToken"`
	RefreshToken string    `json:"refreshToken,omitzero"`
	Issued       time.Time `json:"issued"`
	Expires      time.Time `json:"expires,omitzero"`
}

// expired reports whether the token might lapse on its way to the server.
func (t tokens) expired() bool {
	margin := min(10*time.Second, t.Expires.Sub(t.Issued)/10)
	return !t.Expires.IsZero() && time.Until(t.Expires) < margin
}

func (t tokens) isNewerThan(other tokens) bool { return t.Issued.After(other.Issued) }

// tokensFor returns what it takes to ask a provider for tokens as the user's client.
func (f *flow) tokensFor(p provider) tokens {
	return tokens{
		Resource:  p.resource,
		Scopes:    p.scopes,
		TokenURL:  p.text("token_endpoint"),
		ClientID:  f.Client.ID,
		BasicAuth: f.Client.Secret != "" && !p.lists(authMethods, secretInForm),
	}
}

// secretFor returns the secret of t's client. The user's is not lent to another client.
func (f *flow) secretFor(t tokens) string {
	if t.ClientSecret == "" && t.ClientID == f.Client.ID {
		return f.Client.Secret
	}
	return t.ClientSecret
}

// request sends a grant to the token endpoint, and returns t with the new tokens.
func (f *flow) request(ctx context.Context, t tokens, grant url.Values) (tokens, error) {
	form, header := maps.Clone(grant), http.Header{"Content-Type": {formType}}
	secret := f.secretFor(t)
	basic := base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(t.ClientID) + ":" + url.QueryEscape(secret)))
	if t.BasicAuth {
		header.Set("Authorization", "Basic "+basic)
	} else {
		form.Set("client_id", t.ClientID)
		form.Set("client_secret", secret)
	}
	form.Set("resource", t.Resource)
	doc, err := f.ask(ctx, http.MethodPost, t.TokenURL, header, encode(form),
		secret, basic, form.Get("code"), form.Get("code_verifier"), form.Get("refresh_token"))
	if refusal := refusalOf(err); refusal != nil && refusal.isPage && refusal.status == http.StatusForbidden {
		refusal.isOutage = true // a firewall's page says nothing about the grant
	}
	if err != nil {
		return tokens{}, err
	}

	t.AccessToken = doc.Get("access_token").Text()
	if t.AccessToken == "" || !httpguts.ValidHeaderFieldValue(t.AccessToken) {
		return tokens{}, newProviderError(t.TokenURL, http.StatusOK, "", "no access token")
	}
	t.RefreshToken = cmp.Or(doc.Get("refresh_token").Text(), t.RefreshToken)
	t.Issued, t.Expires = time.Now().UTC(), time.Time{}
	// Some providers write the number as a string. Past a year, the server's refusal is notice enough.
	seconds, _ := strconv.ParseFloat(strings.Trim(string(doc.Get("expires_in")), `"`), 64)
	if seconds > 0 && seconds < 365*24*60*60 {
		t.Expires = t.Issued.Add(time.Duration(seconds * float64(time.Second)))
	}
	return t, nil
}

// encode leaves out the parameters that have no value.
func encode(form url.Values) string {
	maps.DeleteFunc(form, func(name string, _ []string) bool { return form.Get(name) == "" })
	return form.Encode()
}

// redeem is [flow.request] for a client's first tokens. Metadata often fails to say
// where a secret belongs, so after a refusal it goes in the other place.
func (f *flow) redeem(ctx context.Context, t tokens, grant url.Values) (tokens, error) {
	issued, err := f.request(ctx, t, grant)
	if refusal := refusalOf(err); refusal == nil || refusal.code == "invalid_grant" || f.secretFor(t) == "" {
		return issued, err
	}
	t.BasicAuth = !t.BasicAuth
	if issued, second := f.request(ctx, t, grant); second == nil {
		return issued, nil
	}
	return tokens{}, err
}

// renew spends t's refresh token. MCP wants the resource named, but some providers refuse
// that, and some of those want the scopes. A resource that was refused stays out of the result.
func (f *flow) renew(ctx context.Context, t tokens) (tokens, error) {
	grant := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {t.RefreshToken}}
	for {
		renewed, err := f.request(ctx, t, grant)
		refusal := refusalOf(err)
		switch {
		case refusal == nil, refusal.isFinal():
			return renewed, err
		case t.Resource != "":
			t.Resource = ""
		case len(t.Scopes) > 0 && !grant.Has("scope"):
			grant.Set("scope", strings.Join(t.Scopes, " "))
		default:
			return renewed, err
		}
	}
}
