package credential

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth/extauth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A Client is registered with an authorization server beforehand.
type Client struct {
	ID, Secret string
	// Issuer, if set, is the only authorization server that the client is shown
	// to. Otherwise the secret is held to the first that the MCP server names.
	Issuer string
}

func (c Client) forSDK() *oauthex.ClientCredentials {
	credentials := &oauthex.ClientCredentials{ClientID: c.ID, Issuer: c.Issuer}
	if c.Secret != "" {
		credentials.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: c.Secret}
	}
	return credentials
}

// WithClientCredentials returns a client that meets the endpoint's challenges
// with OAuth's client credentials grant, as a service with no user does. Tokens
// stay in memory. A request's body must have GetBody.
func WithClientCredentials(client *http.Client, endpoint string, c Client) *http.Client {
	s := &service{endpoint: endpoint, turn: newTurn()}
	s.handler, s.err = extauth.NewClientCredentialsHandler(&extauth.ClientCredentialsHandlerConfig{
		Credentials: c.forSDK(),
		HTTPClient:  guardedClient(client, true),
	})
	return withGrant(client, endpoint, s)
}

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
