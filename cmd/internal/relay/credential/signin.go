package credential

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// signInTime is how long a person has to sign in.
const signInTime = 5 * time.Minute

// signIn runs the authorization code grant. The SDK does discovery, registration,
// PKCE and the resource indicator. Scopes granted before are asked for again.
func (u *user) signIn(c challenge, granted []string) (tokens, error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), signInTime,
		fmt.Errorf("nobody signed in within %v", signInTime))
	defer cancel()
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(u.Port)))
	if err != nil {
		return tokens{}, err
	}
	defer listener.Close()

	var result tokens
	config := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL:         "http://" + listener.Addr().String() + "/callback",
		Client:              u.client,
		RequestRefreshToken: true,
		// An iss is still compared with the issuer. Many servers send one and do not say so.
		AcceptUnadvertisedIss: true,
		ScopeFilter: func(asked []string) []string {
			return slices.Compact(slices.Sorted(slices.Values(slices.Concat(asked, granted))))
		},
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			page, err := u.checkPage(args.URL)
			if err != nil {
				return nil, err
			}
			result.Resource = page.Query().Get("resource")
			return u.awaitCode(ctx, listener, page)
		},
		NewTokenSource: func(_ context.Context, config *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			result.setClient(config, u.Client.Secret)
			result.setToken(token)
			return oauth2.StaticTokenSource(token), nil
		},
	}
	if u.Client.ID != "" {
		config.PreregisteredClient = u.forSDK()
	} else {
		config.DynamicClientRegistrationConfig = registration(config.RedirectURL)
	}
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return tokens{}, err
	}
	if err := c.answer(ctx, handler, u.endpoint); err != nil {
		return tokens{}, err
	}
	return result, nil
}

func registration(redirectURL string) *auth.DynamicClientRegistrationConfig {
	return &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
		ClientName:              "ardsign",
		RedirectURIs:            []string{redirectURL},
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
		TokenEndpointAuthMethod: "none",
	}}
}

// checkPage judges the URL that a browser is about to be given. The server chose
// it, and the system would hand any other scheme to some program.
func (u *user) checkPage(address string) (*url.URL, error) {
	if err := fetch.CheckEndpoint(upstream.Unwrap(u.client), address); err != nil {
		return nil, fmt.Errorf("the page for signing in is refused: %w", err)
	}
	return url.Parse(address)
}

// awaitCode sends the person to a page, and waits for the browser to come back.
func (u *user) awaitCode(ctx context.Context, listener net.Listener, page *url.URL) (*auth.AuthorizationResult, error) {
	state := page.Query().Get("state")
	answers := make(chan url.Values, 1)
	callback := func(w http.ResponseWriter, r *http.Request) {
		// Any page in the browser can reach this port, but only one knows the state.
		if r.URL.Path != "/callback" || r.URL.Query().Get("state") != state {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, "ardsign has your answer. You can close this page.")
		select {
		case answers <- r.URL.Query():
		default:
		}
	}
	server := &http.Server{Handler: http.HandlerFunc(callback), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends with an error when it is shut down
	defer func() {
		// The browser should get its page, but a connection that it keeps spare must not delay us.
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		_ = server.Shutdown(brief)
		_ = server.Close()
	}()

	u.Open(page.String())
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case answer := <-answers:
		if answer.Has("error") {
			return nil, fmt.Errorf("the sign-in was declined with %q", text.Shorten(answer.Get("error"), 60))
		}
		if answer.Get("code") == "" {
			return nil, errors.New("the browser came back without a code")
		}
		return &auth.AuthorizationResult{Code: answer.Get("code"), State: state, Iss: answer.Get("iss")}, nil
	}
}
