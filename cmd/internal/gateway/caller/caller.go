// Package caller tells who is calling the gate: the holder of its own token, of
// a JWT from an OpenID Connect issuer, or of an X.509-SVID. It grants nothing.
package caller

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/policy"
)

// TokenSubject is the subject of whoever shows the gate's own token.
const TokenSubject = "ARDGATE_TOKEN"

// A Caller has been authenticated, or needed not be. It never changes.
type Caller struct {
	policy.Caller
	// Expires is when its credential does, or zero.
	Expires time.Time

	credential credential
}

// A credential is what a request shows: a bearer token, or else certificates.
type credential struct {
	token string
	chain []*x509.Certificate
}

// anonymous is the caller of a gate that asks for nothing. It has no subject, so no policy can name it.
var anonymous = new(Caller)

// Name returns what the log calls c.
func (c *Caller) Name() string {
	if c == anonymous {
		return "anonymous"
	}
	return c.Subject
}

// IsOperator reports whether c holds the gate's own token, or the gate asks for nothing.
func (c *Caller) IsOperator() bool { return c == anonymous || c.Subject == TokenSubject }

// ErrMissing says that a request shows no credential.
var ErrMissing = errors.New("the request has no credential")

// An OutageError says that a credential cannot be checked now. It may be a good one.
type OutageError struct{ error }

func (e OutageError) Unwrap() error { return e.error }

// An Authenticator is safe for concurrent use. With none of its fields set, everyone is let in.
type Authenticator struct {
	// Token is the gate's own.
	Token   string
	Issuer  *Issuer
	Bundles *Bundles

	mu sync.Mutex
	// recent holds the callers that were checked since recentSince, by the digest of their credential.
	recent      map[[sha256.Size]byte]*Caller
	recentSince time.Time
}

// IsOpen reports whether callers need no credential.
func (a *Authenticator) IsOpen() bool { return a.Token == "" && !a.TellsCallersApart() }

// TellsCallersApart reports whether there can be more than one caller.
func (a *Authenticator) TellsCallersApart() bool { return a.Issuer != nil || a.Bundles != nil }

// TakesBearer reports whether some caller shows a bearer token.
func (a *Authenticator) TakesBearer() bool { return a.Token != "" || a.Issuer != nil }

// Authenticate returns the caller of a request. If that shows a bearer token, the token
// decides: the certificate may be that of a proxy. No error repeats a token.
func (a *Authenticator) Authenticate(r *http.Request) (*Caller, error) {
	authorization := r.Header.Values("Authorization")
	switch {
	case a.IsOpen():
		return anonymous, nil
	case a.TakesBearer() && len(authorization) > 0:
		scheme, token, _ := strings.Cut(authorization[0], " ")
		if !strings.EqualFold(scheme, "Bearer") || len(authorization) > 1 {
			return nil, errors.New("the request needs one Authorization header, with a bearer token")
		}
		return a.check(r.Context(), credential{token: strings.TrimSpace(token)})
	case a.Bundles != nil && r.TLS != nil && len(r.TLS.PeerCertificates) > 0:
		return a.check(r.Context(), credential{chain: r.TLS.PeerCertificates})
	}
	return nil, ErrMissing
}

// Recheck returns why a caller's credential no longer holds, or nil.
func (a *Authenticator) Recheck(ctx context.Context, c *Caller) error {
	if c.IsOperator() {
		return nil
	}
	_, err := a.check(ctx, c.credential)
	return err
}

func (a *Authenticator) check(ctx context.Context, shown credential) (*Caller, error) {
	digest := shown.digest()
	if c := a.recall(digest); c != nil {
		return c, nil
	}
	c, err := a.verify(ctx, shown, digest)
	if err != nil {
		return nil, err
	}
	c.credential = shown
	a.mu.Lock()
	defer a.mu.Unlock()
	a.recent[digest] = c
	return c, nil
}

func (c credential) digest() [sha256.Size]byte {
	if c.chain == nil {
		return sha256.Sum256([]byte("token " + c.token))
	}
	data := []byte("chain ")
	for _, certificate := range c.chain {
		data = append(data, certificate.Raw...)
	}
	return sha256.Sum256(data)
}

// recentFor is how long a credential is not verified again. A signature costs more than the rest of a call.
const recentFor = time.Second

func (a *Authenticator) recall(digest [sha256.Size]byte) *Caller {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	if now.Sub(a.recentSince) > recentFor {
		a.recent, a.recentSince = map[[sha256.Size]byte]*Caller{}, now
	}
	c := a.recent[digest]
	if c == nil || c.HasExpired(now) {
		return nil
	}
	return c
}

// HasExpired reports whether c's credential has run out at a time.
func (c *Caller) HasExpired(at time.Time) bool { return !c.Expires.IsZero() && !at.Before(c.Expires) }

func (a *Authenticator) verify(ctx context.Context, shown credential, digest [sha256.Size]byte) (*Caller, error) {
	// Digests have one length, so comparing them does not reveal the token's.
	own := credential{token: a.Token}.digest()
	switch {
	case shown.chain != nil:
		return a.Bundles.verify(ctx, shown.chain)
	case a.Token != "" && subtle.ConstantTimeCompare(digest[:], own[:]) == 1:
		return &Caller{Caller: policy.Caller{Subject: TokenSubject}}, nil
	case a.Issuer != nil:
		return a.Issuer.verify(ctx, shown.token)
	}
	return nil, errors.New("the token is not the gate's")
}

// IsReady reports whether the issuer, if there is one, has listed its keys at some time.
func (a *Authenticator) IsReady() bool { return a.Issuer == nil || a.Issuer.keys.Load().isListed }

// retryInterval is how soon keys that cannot be read are tried again.
const retryInterval = 2 * time.Second

// Run keeps the issuer's keys and the bundles current, until ctx ends. report
// is told of the first failure, of one at each interval, and with nil of their end.
func (a *Authenticator) Run(ctx context.Context, interval time.Duration, report func(error)) {
	var reported time.Time // zero while nothing fails
	for {
		err := a.refresh(ctx)
		wait := interval
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			wait = min(interval, retryInterval)
			if time.Since(reported) >= interval {
				reported = time.Now()
				report(err)
			}
		case !reported.IsZero():
			reported = time.Time{}
			report(nil)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (a *Authenticator) refresh(ctx context.Context) (err error) {
	if a.Bundles != nil {
		err = a.Bundles.reload()
	}
	if a.Issuer != nil {
		err = errors.Join(err, a.Issuer.confirmKeys(ctx, nil).err)
	}
	return err
}
