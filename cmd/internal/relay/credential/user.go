package credential

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// SecretVariable holds the secret of the client that a person signs in with, if it has one.
const SecretVariable = "ARDSIGN_OAUTH_CLIENT_SECRET"

// SignIn says how a person authorizes the relay.
type SignIn struct {
	// Folder holds a file of tokens for each endpoint.
	Folder string
	// Name, if set, is the user's for the server. Each name has its own tokens, and so its own account.
	Name string
	// Redirect is the loopback URL that the browser comes back to, if not the usual.
	Redirect string
	// Port is that of a Redirect that names none. Zero is any.
	Port int
	// Scopes, if there are any, are the only ones to ask for.
	Scopes []string
	// Resource is what tokens are asked for, if not what the server says. It may be [NoResource].
	Resource string
	// Open shows the person an http or https URL to visit.
	Open func(url string)
	// Waiting is told of the URL that another process has opened.
	Waiting func(url string)
}

// Check says what is wrong with the user's choices, or returns nil.
func (s SignIn) Check() error {
	resource, err := url.Parse(s.Resource)
	if s.Resource != "" && s.Resource != NoResource && (err != nil || !resource.IsAbs()) {
		return problem.BadInput.Errorf("%s is neither a URL nor %s", option.OAuthResource, NoResource)
	}
	_, err = parseRedirect(cmp.Or(s.Redirect, usualRedirect), s.Port)
	return err
}

// signInPause is how long after a page that did not help no other opens for the same demand.
// A server that refuses every token would otherwise open a browser for each request.
const signInPause = time.Minute

// A user gets tokens by OAuth's authorization code grant, and keeps them for later
// runs. Without a Client, it registers one.
type user struct {
	flow
	SignIn
	file tokenFile
	// turn is held for a refresh, since a refresh token may work only once.
	turn turn
	// consent belongs to the attempt that is under way.
	consent *consent
	// unreadable warns of a damaged file.
	unreadable sync.Once

	mu      sync.Mutex
	loaded  bool
	tokens  tokens
	attempt *attempt
	// paused holds the failures of the last [signInPause], by demand.
	paused map[string]error
}

func newUser(f flow, s SignIn) *user {
	file := fileFor(s.Folder, f.endpoint, s.Name)
	return &user{flow: f, SignIn: s, file: file, turn: newTurn(), paused: map[string]error{}}
}

// An attempt is one sign-in, for which any number of requests may wait.
type attempt struct {
	demand string
	done   chan struct{}
	// These are set before done is closed.
	isShown bool
	err     error
}

func (u *user) current() tokens {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.loaded {
		u.loaded = true
		u.tokens = u.load()
	}
	return u.tokens
}

func (u *user) load() tokens {
	stored, err := u.file.read()
	if err != nil {
		u.unreadable.Do(func() { u.Warn(fmt.Errorf("the stored tokens are not used: %w", err)) })
	}
	// An earlier run may have signed in at an authorization server that this one refuses, or for other scopes.
	if stored.TokenURL != "" && u.checkAuthority(stored.TokenURL) != nil {
		return tokens{}
	}
	if len(u.Scopes) > 0 && len(beyond(stored.Scopes, u.Scopes))+len(beyond(u.Scopes, stored.Scopes)) > 0 {
		return tokens{}
	}
	return stored
}

// beyond returns the scopes that are not among others, and that grant something.
func beyond(scopes, others []string) []string {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool {
		return scope == offlineAccess || slices.Contains(others, scope)
	})
}

// catchUp adopts the file's tokens if they are newer, and returns the current ones.
func (u *user) catchUp() tokens {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.loaded = true
	if stored := u.load(); u.tokens.AccessToken == "" || stored.isNewerThan(u.tokens) {
		u.tokens = stored
	}
	return u.tokens
}

func (u *user) set(t tokens) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tokens = t
}

func (u *user) keep(t tokens) {
	if err := u.file.write(t); err != nil {
		u.Warn(fmt.Errorf("the tokens last only for this run: %w", err))
	}
	u.set(t)
}

func (u *user) token(ctx context.Context) (string, error) {
	t := u.current()
	if !t.expired() || t.RefreshToken == "" {
		return t.AccessToken, nil
	}
	_, err := u.refresh(ctx, t)
	return u.current().AccessToken, err
}

func (u *user) replace(ctx context.Context, refused string, c challenge, tried *remedies) error {
	t := u.catchUp()
	if t.AccessToken != refused {
		return nil // another request or process has replaced it
	}
	if tried.signedInFor == c.demand() {
		_, query, _ := strings.Cut(u.endpoint, "?")
		secrets := []string{refused, query}
		said := quoted(redact(c.code, secrets), redact(c.description, secrets))
		err := problem.Refused.Errorf("it refuses even a new one%s", text.Shorten(said, 300)).
			WithHint("check the account; the server may also want another %s or %s", option.OAuthScope, option.OAuthResource)
		u.pause(c.demand(), err)
		return err
	}
	if !c.wantsScopes() && !tried.refreshed && t.RefreshToken != "" {
		tried.refreshed = true
		if replaced, err := u.refresh(ctx, t); replaced || err != nil {
			return err
		}
	}
	if more := beyond(c.scopes, u.Scopes); c.wantsScopes() && len(u.Scopes) > 0 && len(more) > 0 {
		return problem.Refused.Errorf("it wants the scope %q", text.Shorten(strings.Join(more, " "), 200)).
			WithHint("to allow that, add it with %s", option.OAuthScope)
	}
	if upstream.IsUnattended(ctx) {
		server := asArgument(u.endpoint)
		if u.Name != "" {
			server += " --name " + text.ShellWord(u.Name)
		}
		return problem.Refused.Errorf("it takes a new sign-in").
			WithHint("sign in with ardsign tools %s, or give it a key with %s", server, option.Header)
	}

	a, err := u.startSignIn(c, t)
	if err != nil {
		return err
	}
	resume := stall.Pause(ctx)
	defer resume()
	select {
	case <-a.done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if a.isShown {
		tried.signedInFor = a.demand
	}
	return a.err
}

// withRefreshTime bounds the wait for a refresh that another request or process is making.
func (u *user) withRefreshTime(ctx context.Context) (context.Context, context.CancelFunc) {
	late := &providerError{address: u.current().TokenURL, unreached: "an earlier refresh still waits", isOutage: true}
	return context.WithTimeoutCause(ctx, 2*fetch.Timeout(u.guarded), late)
}

// refresh replaces the old tokens without the person, if it can.
func (u *user) refresh(ctx context.Context, old tokens) (replaced bool, err error) {
	resume := stall.Pause(ctx) // a silent provider is not the server's fault
	defer resume()
	ctx, cancel := u.withRefreshTime(ctx)
	defer cancel()
	if err := u.turn.take(ctx); err != nil {
		return false, err
	}
	defer u.turn.release()
	// Another client on this machine may share the file, and may have been first.
	unlock, err := u.file.lock(ctx, "")
	if err != nil {
		return false, err
	}
	defer unlock()
	t := u.catchUp()
	if !t.Issued.Equal(old.Issued) && !t.expired() {
		return true, nil
	}
	if t.RefreshToken == "" {
		return false, nil
	}

	// Once the old refresh token is spent the new one must be kept, even if the
	// request that needed it has gone.
	renewed, err := u.renew(context.WithoutCancel(ctx), t)
	if refusal := refusalOf(err); refusal != nil {
		u.Warn(fmt.Errorf("the tokens were not refreshed: %w", err))
		// The file keeps the refresh token, which may only lack the secret that another run has.
		if refusal.code != "" {
			t.RefreshToken = ""
			u.set(t)
		}
		return false, nil
	}
	if err != nil {
		return false, err
	}
	u.keep(renewed)
	return true, nil
}

// startSignIn returns the sign-in that is under way, or starts one. It runs on by
// itself, since a client may give up on its request before the person is done.
func (u *user) startSignIn(c challenge, old tokens) (*attempt, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err := u.paused[c.demand()]; err != nil || u.attempt != nil {
		return u.attempt, err
	}
	a := &attempt{demand: c.demand(), done: make(chan struct{})}
	u.attempt = a
	go func() {
		defer close(a.done)
		a.err = u.signIn(a, c, old)
		if a.err != nil && a.isShown && u.consent == nil {
			u.pause(a.demand, a.err)
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		u.attempt = nil
	}()
	return a, nil
}

// pause has err answer a demand for [signInPause], in place of another page.
func (u *user) pause(demand string, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.paused[demand] = err
	time.AfterFunc(signInPause, func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(u.paused, demand)
	})
}
