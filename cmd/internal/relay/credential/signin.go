package credential

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// signInTime is how long a person has to sign in.
const signInTime = 5 * time.Minute

// offlineAccess is the scope that asks for a refresh token.
const offlineAccess = "offline_access"

// A consent is a code that the browser brought, with all that it takes to redeem it.
type consent struct {
	tokens tokens
	grant  url.Values
}

// signIn replaces the old tokens by the authorization code grant, unless another process does so first.
func (u *user) signIn(a *attempt, c challenge, old tokens) error {
	ctx := context.Background()
	// The person need not consent twice because the token endpoint was down.
	if u.consent != nil {
		if err := u.finish(ctx); refusalOf(err) == nil {
			return err
		}
	}

	p, err := u.discover(ctx, c, u.Resource)
	if err != nil {
		return err
	}
	// A browser must not be given another scheme, which the system would hand to some program.
	err = cmp.Or(u.check(http.MethodGet, p.text("authorization_endpoint")),
		u.check(http.MethodPost, p.text("token_endpoint")), p.checkPKCE())
	if err != nil {
		return err
	}

	waiting, cancel := withSignInTime(ctx)
	defer cancel()
	unlock, err := u.file.lockSignIn(waiting, u.Waiting)
	if err != nil {
		return err
	}
	defer unlock()
	if u.catchUp().isNewerThan(old) {
		return nil
	}

	t := u.tokensFor(p)
	if len(u.Scopes) > 0 {
		t.Scopes = u.Scopes
	} else if old.TokenURL == t.TokenURL {
		t.Scopes = union(old.Scopes, t.Scopes)
	}
	offline := t
	if p.lists("scopes_supported", offlineAccess) {
		offline.Scopes = union(t.Scopes, []string{offlineAccess})
	}
	u.consent, err = u.authorize(ctx, a, p, offline)
	// A provider may list the scope, and keep it from this client.
	refusal := refusalOf(err)
	if refusal != nil && refusal.code == "invalid_scope" && len(offline.Scopes) > len(t.Scopes) {
		u.consent, err = u.authorize(ctx, a, p, t)
	}
	if err == nil {
		err = u.finish(ctx)
	}
	return withAdvice(err)
}

func withSignInTime(ctx context.Context) (context.Context, context.CancelFunc) {
	late := problem.Refused.Errorf("nobody signed in within %v", signInTime).
		WithHint("if the page showed an error, the provider may need %s, %s or %s",
			option.OAuthClient, option.OAuthRedirect, option.OAuthScope)
	return context.WithTimeoutCause(ctx, signInTime, late)
}

// authorize sends the person to the provider's page, and waits for the browser to come back.
func (u *user) authorize(ctx context.Context, a *attempt, p provider, t tokens) (*consent, error) {
	ctx, cancel := withSignInTime(ctx)
	defer cancel()
	redirect, err := u.chooseRedirect(ctx)
	if err != nil {
		return nil, err
	}
	state, verifier := rand.Text(), rand.Text()+rand.Text()
	back, err := listen(redirect, state)
	if err != nil {
		return nil, err
	}
	defer back.close()
	if !p.knows(u.Client) {
		t, err = u.register(ctx, p, t, back.url.String())
		if err != nil {
			return nil, err
		}
	}

	page, err := url.Parse(p.text("authorization_endpoint"))
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(verifier))
	query := page.Query()
	maps.Copy(query, url.Values{
		"response_type":         {"code"},
		"client_id":             {t.ClientID},
		"redirect_uri":          {back.url.String()},
		"state":                 {state},
		"code_challenge":        {base64.RawURLEncoding.EncodeToString(digest[:])},
		"code_challenge_method": {"S256"},
		"scope":                 {cmp.Or(strings.Join(t.Scopes, " "), query.Get("scope"))},
		"resource":              {t.Resource},
	})
	if u.asksConsent(t) {
		query.Set("prompt", "consent")
	}
	page.RawQuery = encode(query)

	a.isShown = true
	u.file.postPage(page.String())
	defer u.file.postPage("")
	u.Open(page.String())
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case answer := <-back.answers:
		code, err := p.codeIn(answer)
		if err != nil {
			return nil, err
		}
		return &consent{t, url.Values{
			"grant_type":    {"authorization_code"},
			"code":          {code},
			"code_verifier": {verifier},
			"redirect_uri":  {back.url.String()},
		}}, nil
	}
}

// asksConsent reports whether to insist on the page of consent, without which OpenID providers
// give no refresh token. For a client that a company registered, its people may have no right to consent.
func (u *user) asksConsent(t tokens) bool {
	isPreregistered := t.ClientID == u.Client.ID && !u.Client.isDocument()
	if isPreregistered {
		return slices.Contains(u.Scopes, offlineAccess)
	}
	return slices.Contains(t.Scopes, offlineAccess)
}

// codeIn returns the code in what the browser brought.
func (p provider) codeIn(answer url.Values) (string, error) {
	page := p.text("authorization_endpoint")
	// Providers that promise an iss still leave it out of their errors.
	if !answer.Has("error") || answer.Has("iss") {
		if err := p.checkAnswerer(answer.Get("iss")); err != nil {
			return "", err
		}
	}
	switch {
	case answer.Has("error"):
		return "", newProviderError(page, 0, answer.Get("error"), answer.Get("error_description"))
	case answer.Get("code") == "":
		return "", newProviderError(page, 0, "", "the browser came back without a code")
	}
	return answer.Get("code"), nil
}

// finish redeems the consent, which only an outage leaves for another try.
func (u *user) finish(ctx context.Context) error {
	t, err := u.redeem(ctx, u.consent.tokens, u.consent.grant)
	if !isOutage(err) {
		u.consent = nil
	}
	if err != nil {
		return err
	}
	// Otherwise a refresh of the old tokens could be written last.
	brief, cancel := u.withRefreshTime(ctx)
	defer cancel()
	unlock, _ := u.file.lock(brief, "")
	defer unlock()
	t.Issued = time.Now().UTC()
	u.keep(t)
	return nil
}

// withAdvice gives a provider's refusal the hint that its words suggest.
func withAdvice(err error) error {
	refusal := refusalOf(err)
	if refusal == nil || problem.HintOf(err) != "" {
		return err
	}
	advise := problem.Refused.Errorf("%w", err).WithHint
	switch {
	case refusal.code == "access_denied":
		return advise("to be asked again, wait a minute or restart the server")
	case refusal.code == "invalid_scope":
		return advise("choose the scopes with %s", option.OAuthScope)
	case refusal.code == "invalid_target", refusal.mentions("resource"):
		return advise("leave the resource out with %s %s, or name another there", option.OAuthResource, NoResource)
	case refusal.mentions("redirect"):
		return advise("give a redirect URL that the provider accepts, with %s", option.OAuthRedirect)
	case refusal.mentions("client"):
		return advise("give a client that the provider knows with %s, and any secret in $%s",
			option.OAuthClient, SecretVariable)
	}
	return advise("sign in again; some providers need %s, %s or %s",
		option.OAuthClient, option.OAuthScope, option.OAuthResource)
}
