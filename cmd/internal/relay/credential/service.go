package credential

import (
	"context"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// A service gets tokens by OAuth's client credentials grant, and keeps them in memory.
type service struct {
	flow
	// turn is held to replace the tokens.
	turn   turn
	tokens atomic.Pointer[tokens]
}

func (s *service) current() tokens {
	if t := s.tokens.Load(); t != nil {
		return *t
	}
	return tokens{}
}

func (s *service) token(ctx context.Context) (string, error) {
	t := s.current()
	if !t.expired() {
		return t.AccessToken, nil
	}
	// After a failure, the server's challenge starts discovery again, since the token endpoint may have moved.
	_ = s.obtain(ctx, t.AccessToken, func() (tokens, error) { return t, nil })
	return s.current().AccessToken, nil
}

func (s *service) replace(ctx context.Context, refused string, c challenge, _ *remedies) error {
	return s.obtain(ctx, refused, func() (tokens, error) {
		p, err := s.discover(ctx, c, "")
		t := s.tokensFor(p)
		if last := s.current(); last.TokenURL == t.TokenURL {
			t.Scopes = union(last.Scopes, t.Scopes)
		}
		return t, err
	})
}

// obtain gets the tokens that prepare describes, unless another request has replaced the old one.
func (s *service) obtain(ctx context.Context, old string, prepare func() (tokens, error)) error {
	if err := s.turn.take(ctx); err != nil {
		return err
	}
	defer s.turn.release()
	if s.current().AccessToken != old {
		return nil
	}
	t, err := prepare()
	if err != nil {
		return err
	}
	t, err = s.redeem(ctx, t, url.Values{"grant_type": {"client_credentials"}, "scope": {strings.Join(t.Scopes, " ")}})
	if refusalOf(err) != nil {
		return problem.Refused.Errorf("%w", err).WithHint("check the client and the secret of %s", option.OAuthClient)
	}
	if err == nil {
		s.tokens.Store(&t)
	}
	return err
}
