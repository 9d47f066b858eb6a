package credential

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth/extauth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A Client is registered with an authorization server beforehand.
type Client struct{ ID, Secret string }

// forSDK returns the client. The SDK shows it to no other issuer than the one that was named.
func (s Secrets) forSDK() *oauthex.ClientCredentials {
	credentials := &oauthex.ClientCredentials{ClientID: s.Client.ID}
	if len(s.Issuers) > 0 {
		credentials.Issuer = s.Issuers[0]
	}
	if s.Client.Secret != "" {
		credentials.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: s.Client.Secret}
	}
	return credentials
}

func newService(base *http.Client, endpoint string, secrets Secrets, checkAuthority func(string) error) *service {
	s := &service{endpoint: endpoint, turn: newTurn()}
	s.handler, s.err = extauth.NewClientCredentialsHandler(&extauth.ClientCredentialsHandlerConfig{
		Credentials: secrets.forSDK(),
		HTTPClient:  guardedClient(base, checkAuthority),
	})
	return s
}

// A service gets tokens by OAuth's client credentials grant, and keeps them in memory.
type service struct {
	endpoint string
	handler  *extauth.ClientCredentialsHandler
	// err says why there is no handler.
	err  error
	turn turn
}

func (s *service) token(ctx context.Context) (string, error) {
	if s.err != nil {
		return "", s.err
	}
	source, err := s.handler.TokenSource(ctx)
	if err != nil || source == nil {
		return "", err
	}
	token, err := source.Token()
	if err != nil {
		// The token endpoint may have moved. The challenge to a request without a
		// token starts discovery again, which reports whatever is still wrong.
		return "", nil
	}
	return token.AccessToken, nil
}

func (s *service) replace(ctx context.Context, refused string, c challenge) error {
	if err := s.turn.take(ctx); err != nil {
		return err
	}
	defer s.turn.release()
	current, err := s.token(ctx)
	if err != nil || current != "" && current != refused {
		return err // without an error, another request has replaced it
	}
	return c.answer(ctx, s.handler, s.endpoint)
}
