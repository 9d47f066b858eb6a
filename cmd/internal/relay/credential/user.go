package credential

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// SignIn says how a person authorizes the relay.
type SignIn struct {
	// Folder holds a file of tokens for each endpoint.
	Folder string
	// Port is the loopback port that the browser comes back to. Zero is any.
	Port int
	// Open shows the person an http or https URL to visit.
	Open func(url string)
}

func newUser(base *http.Client, endpoint string, s Secrets, signIn SignIn, checkAuthority func(string) error) *user {
	return &user{
		SignIn:         signIn,
		Secrets:        s,
		endpoint:       endpoint,
		client:         guardedClient(base, checkAuthority),
		checkAuthority: checkAuthority,
		file:           fileFor(signIn.Folder, endpoint),
		turn:           newTurn(),
	}
}

// signInPause is how long after one sign-in no other starts, unless the server
// wants more scopes. A server that refuses every token would otherwise open a
// browser for each request.
const signInPause = time.Minute

// A user gets tokens by OAuth's authorization code grant, and keeps them for later
// runs. Without a Client, it registers one.
type user struct {
	SignIn
	Secrets
	checkAuthority func(address string) error
	endpoint       string
	client         *http.Client
	file           tokenFile
	// turn is held for a refresh, since a refresh token may work only once.
	turn turn

	mu     sync.Mutex
	loaded bool
	tokens tokens
	latest *attempt
}

// An attempt is one sign-in, for which any number of requests may wait.
type attempt struct {
	challenge string
	done      chan struct{}
	// These are set before done is closed.
	err   error
	ended time.Time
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
		u.Warn(fmt.Errorf("the stored tokens are not used: %w", err))
	}
	// An earlier run may have signed in at an authorization server that this one refuses.
	if stored.TokenURL != "" && u.checkAuthority(stored.TokenURL) != nil {
		return tokens{}
	}
	return stored
}

func (u *user) adopt(t tokens) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tokens = t
}

func (u *user) keep(t tokens) {
	u.adopt(t)
	if err := u.file.write(t); err != nil {
		u.Warn(fmt.Errorf("the tokens last only for this run: %w", err))
	}
}

func (u *user) token(ctx context.Context) (string, error) {
	t := u.current()
	if !t.expired() || t.RefreshToken == "" {
		return t.AccessToken, nil
	}
	if _, err := u.refresh(ctx, t.AccessToken); err != nil {
		return "", fmt.Errorf("the OAuth token has expired, and was not refreshed: %w", err)
	}
	return u.current().AccessToken, nil
}

func (u *user) replace(ctx context.Context, refused string, c challenge) error {
	if u.current().AccessToken != refused {
		return nil // another request has replaced it
	}
	if c.status == http.StatusUnauthorized {
		replaced, err := u.refresh(ctx, refused)
		if replaced || err != nil {
			return err
		}
	}
	if upstream.IsUnattended(ctx) {
		return errors.New("it takes a new sign-in")
	}

	a := u.startSignIn(c)
	resume := stall.Pause(ctx)
	defer resume()
	select {
	case <-a.done:
		return a.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// refresh replaces an access token without the person, if it can.
func (u *user) refresh(ctx context.Context, old string) (replaced bool, err error) {
	if err := u.turn.take(ctx); err != nil {
		return false, err
	}
	defer u.turn.release()
	t := u.current()
	if t.AccessToken != old {
		return true, nil
	}

	// Another client on this machine may share the file, and may have been first.
	if t.RefreshToken != "" {
		unlock := u.file.lock(ctx)
		defer unlock()
	}
	if stored := u.load(); stored.AccessToken != "" && stored.isNewerThan(t) {
		t = stored
		u.adopt(t)
		if !t.expired() {
			return true, nil
		}
	}
	if t.RefreshToken == "" {
		return false, nil
	}

	// Once the old refresh token is spent the new one must be kept, even if the
	// request that needed it has gone.
	renewed, err := t.refresh(context.WithoutCancel(ctx), u.client, u.Client)
	if errors.Is(err, errRevoked) {
		// The file keeps the refresh token, which may only lack the secret that another run has.
		t.RefreshToken = ""
		u.adopt(t)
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
func (u *user) startSignIn(c challenge) *attempt {
	u.mu.Lock()
	defer u.mu.Unlock()
	demand := fmt.Sprint(c.status)
	if c.status == http.StatusForbidden {
		demand = fmt.Sprint(c.header) // it names the scopes
	}
	if a := u.latest; a != nil {
		select {
		case <-a.done:
		default:
			return a
		}
		if a.challenge == demand && time.Since(a.ended) < signInPause {
			return a
		}
	}

	a := &attempt{challenge: demand, done: make(chan struct{})}
	u.latest = a
	scopes := u.tokens.Scopes
	go func() {
		defer close(a.done)
		t, err := u.signIn(c, scopes)
		if err == nil {
			u.keep(t)
		}
		a.err, a.ended = err, time.Now()
	}()
	return a
}
