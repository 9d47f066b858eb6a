package credential

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/oauth2"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A grant is a way to get access tokens for one endpoint.
type grant interface {
	// token returns the token to send, or "" if there is none yet.
	token(ctx context.Context) (string, error)
	// replace gets another token, after the server has answered one with a challenge.
	replace(ctx context.Context, refused string, c challenge) error
}

// A challenge is a server's demand for a token, or for one with more scopes.
type challenge struct {
	status int
	header http.Header
}

func challengeOf(resp *http.Response) (challenge, bool) {
	values := resp.Header.Values("WWW-Authenticate")
	namesScope := strings.Contains(strings.Join(values, ","), "insufficient_scope")
	c := challenge{resp.StatusCode, http.Header{"Www-Authenticate": values}}
	return c, resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden && namesScope
}

// An authorizer is one of the SDK's handlers.
type authorizer interface {
	Authorize(context.Context, *http.Request, *http.Response) error
}

// answer has the SDK meet the challenge. The resource is the entry's endpoint,
// even if the challenge came from the URL where SSE takes its messages.
func (c challenge) answer(ctx context.Context, handler authorizer, endpoint string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, nil)
	if err != nil {
		return err
	}
	err = handler.Authorize(ctx, req, &http.Response{StatusCode: c.status, Header: c.header, Body: http.NoBody})
	return withoutBody(err)
}

// withoutBody drops a token endpoint's own words from an error, since they may
// repeat the code or the secret that it was sent.
func withoutBody(err error) error {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return err
	}
	return fmt.Errorf("the token endpoint answered with status %d, error %q",
		refusal.Response.StatusCode, text.Shorten(refusal.ErrorCode, 40))
}

// A bearerTransport sends a grant's token to its endpoint's origin.
type bearerTransport struct {
	wrapper
	origin origin.Origin
	grant  grant
}

func withGrant(client *http.Client, endpoint string, g grant) *http.Client {
	o, _ := origin.Parse(endpoint) // if it is no URL, no request has its origin
	return &http.Client{Transport: &bearerTransport{wrap(client), o, g}}
}

// maxChallenges allows for a refresh, a sign-in and a request for more scopes.
const maxChallenges = 3

func (t *bearerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if origin.Of(req.URL) != t.origin {
		return t.send(req)
	}
	if req.Body != nil {
		defer req.Body.Close() // each try has a copy
	}
	for challenges := 0; ; challenges++ {
		token, err := t.grant.token(req.Context())
		if err != nil {
			return nil, err
		}
		resp, err := t.sendWith(req, token)
		if err != nil {
			return nil, err
		}
		c, challenged := challengeOf(resp)
		if !challenged || challenges == maxChallenges {
			return resp, nil
		}
		_ = resp.Body.Close()
		if err := t.grant.replace(req.Context(), token, c); err != nil {
			refusal := &upstream.StatusError{Status: c.status}
			return nil, fmt.Errorf("%w, and OAuth gave no token: %s", refusal, text.Shorten(problem.Describe(err), 700))
		}
	}
}

func (t *bearerTransport) sendWith(req *http.Request, token string) (*http.Response, error) {
	try := req.Clone(req.Context())
	if req.Body != nil && req.Body != http.NoBody {
		if req.GetBody == nil {
			return nil, errors.New("a request that may need a new token must have a body that can be sent again")
		}
		body, err := req.GetBody()
		if err != nil {
			return nil, err
		}
		try.Body = body
	}
	if token != "" {
		try.Header.Set("Authorization", "Bearer "+token)
	}
	return t.send(try)
}

// A guard carries OAuth's own requests. Their URLs come from the server, so they
// are held to the address guard, to https and to a size.
type guard struct {
	wrapper
	// checkAuthority judges each POST, whose body holds a secret, a code or a token.
	checkAuthority func(address string) error
}

// guardedClient returns the client for OAuth's own requests, which carry none of
// the endpoint's other credentials.
func guardedClient(client *http.Client, checkAuthority func(string) error) *http.Client {
	base := upstream.Unwrap(client)
	return &http.Client{
		Transport:     &guard{wrap(base), checkAuthority},
		CheckRedirect: checkRedirect,
		Timeout:       fetch.Timeout(base),
	}
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	req.Header.Del("Referer") // which holds the last URL's query
	if len(via) > limit.Redirects.Max {
		return limit.Redirects.Exceeded()
	}
	// The body of a POST holds a code, a token or a secret.
	if via[0].Method != http.MethodGet && origin.Of(req.URL) != origin.Of(via[0].URL) {
		return fmt.Errorf("redirected off its origin, to %s", origin.Of(req.URL))
	}
	return nil
}

func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.check(req); err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // a RoundTripper's duty
		}
		return nil, err
	}
	resp, err := g.send(req)
	if err != nil {
		return nil, err
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.LimitReader(resp.Body, limit.OAuthDocument.Max), resp.Body}
	return resp, nil
}

func (g *guard) check(req *http.Request) error {
	if err := fetch.CheckEndpoint(g.client, req.URL.String()); err != nil {
		return err
	}
	if req.Method == http.MethodGet {
		return nil
	}
	return g.checkAuthority(req.URL.String())
}

// A turn lets one goroutine at a time get a token, while others can give up waiting.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turn) release() { <-t }
