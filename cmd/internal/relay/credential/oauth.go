package credential

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// A grant is a way to get access tokens for one endpoint.
type grant interface {
	// token returns the token to send, or "" if there is none yet. With an error, it
	// returns the expired token that it could not renew.
	token(ctx context.Context) (string, error)
	// replace gets another token, after the server has answered one with a challenge.
	replace(ctx context.Context, refused string, c challenge, tried *remedies) error
}

// remedies are what has been done so far to get one request accepted.
type remedies struct {
	refreshed bool
	// signedInFor is the demand of the last sign-in.
	signedInFor string
}

// A challenge is a server's demand for a token, or for one with more scopes.
type challenge struct {
	status      int
	metadataURL string
	scopes      []string
	// code and description are the server's reason.
	code, description string
}

// challengeParameter does not insist on commas and quotes, which servers leave out.
var challengeParameter = lazy.Regexp(`([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))`)

func challengeOf(resp *http.Response) (c challenge, found bool) {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return challenge{}, false
	}
	header := strings.Join(resp.Header.Values("WWW-Authenticate"), ",")
	values := map[string]string{}
	for _, match := range challengeParameter().FindAllStringSubmatch(header, -1) {
		name := strings.ToLower(match[1])
		values[name] = cmp.Or(values[name], strings.ReplaceAll(match[2], `\`, ""), match[3])
	}
	c = challenge{
		status:      resp.StatusCode,
		metadataURL: values["resource_metadata"],
		scopes:      strings.Fields(values["scope"]),
		code:        values["error"],
		description: values["error_description"],
	}
	return c, c.status == http.StatusUnauthorized || c.wantsScopes()
}

// blamesSession reports whether a refusal names the request's session, and demands no token. If the token
// is at fault after all, the request for a new session finds that out. resp can still be read.
func blamesSession(req *http.Request, resp *http.Response) bool {
	if req.Header.Get(wire.HeaderSession) == "" || resp.Header.Get("WWW-Authenticate") != "" {
		return false
	}
	body, _ := limit.OAuthDocument.ReadAll(resp.Body) // the status says enough without it
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(bytes.ToLower(body), []byte("session"))
}

func (c challenge) wantsScopes() bool { return c.code == "insufficient_scope" }

// demand is the same for the challenges that one sign-in answers.
func (c challenge) demand() string {
	if c.wantsScopes() {
		return fmt.Sprint("the scopes ", c.scopes)
	}
	return "a token"
}

// unmet returns a request's error, given why there is no token for it.
func (c challenge) unmet(cause error) error {
	if isOutage(cause) {
		return problem.Unavailable.Errorf("%v", cause).WithHint("try again later: any stored tokens are kept")
	}
	message := fmt.Sprintf("%v, and OAuth gave no token: %v", &upstream.StatusError{Status: c.status}, cause)
	hint := cmp.Or(problem.HintOf(cause), fmt.Sprintf("if it takes a key instead, give that with %s", option.Header))
	return problem.Unavailable.Errorf("%w", unauthorized(message)).WithHint("%s", hint)
}

// unauthorized is a want of credentials. To a relay it is status 401, even if the server said 403.
type unauthorized string

func (u unauthorized) Error() string { return string(u) }
func (u unauthorized) Unwrap() error { return &upstream.StatusError{Status: http.StatusUnauthorized} }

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

// maxChallenges allows for a refresh, a sign-in, a request for more scopes, and the finding that none helped.
const maxChallenges = 4

func (t *bearerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if origin.Of(req.URL) != t.origin {
		return t.send(req)
	}
	if req.Body != nil {
		defer req.Body.Close() // each try has a copy
	}
	var tried remedies
	for challenges := 0; ; challenges++ {
		// A failed renewal matters only if the server then refuses the request.
		token, failure := t.grant.token(req.Context())
		resp, err := t.sendWith(req, token)
		if err != nil {
			return nil, err
		}
		c, challenged := challengeOf(resp)
		if !challenged || challenges == maxChallenges || token != "" && blamesSession(req, resp) {
			return resp, nil
		}
		_ = resp.Body.Close()
		if failure == nil {
			failure = t.grant.replace(req.Context(), token, c, &tried)
		}
		if failure != nil {
			return nil, c.unmet(failure)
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
