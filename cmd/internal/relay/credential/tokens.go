package credential

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// tokensVersion is that of the file's format.
const tokensVersion = 1

// tokens is what a sign-in gave, with all that it takes to refresh it.
type tokens struct {
	Version  int    `json:"version"`
	Endpoint string `json:"endpoint"`
	Resource string `json:"resource"`

	TokenURL string `json:"tokenURL"`
	ClientID string `json:"clientID"`
	// ClientSecret is from dynamic registration. One that the user gave is not stored.
	ClientSecret string `json:"clientSecret,omitzero"`
	// BasicAuth says that the client goes in a header, not in the form.
	BasicAuth bool     `json:"basicAuth,omitzero"`
	Scopes    []string `json:"scopes,omitempty"`

	AccessToken  string    `json:"accessToken"`
	RefreshToken string    `json:"refreshToken,omitzero"`
	Issued       time.Time `json:"issued"`
	Expires      time.Time `json:"expires,omitzero"`
}

func (t *tokens) setClient(config *oauth2.Config, givenSecret string) {
	t.TokenURL, t.ClientID, t.Scopes = config.Endpoint.TokenURL, config.ClientID, config.Scopes
	// A client with no secret has only the form to be named in.
	t.BasicAuth = config.ClientSecret != "" && config.Endpoint.AuthStyle != oauth2.AuthStyleInParams
	if config.ClientSecret != givenSecret {
		t.ClientSecret = config.ClientSecret
	}
}

func (t *tokens) setToken(token *oauth2.Token) {
	t.AccessToken, t.Issued, t.Expires = token.AccessToken, time.Now().UTC(), token.Expiry.UTC()
	if token.RefreshToken != "" {
		t.RefreshToken = token.RefreshToken
	}
}

// expired reports whether the token might lapse on its way to the server.
func (t tokens) expired() bool {
	margin := min(10*time.Second, t.Expires.Sub(t.Issued)/10)
	return !t.Expires.IsZero() && time.Until(t.Expires) < margin
}

func (t tokens) isNewerThan(other tokens) bool { return t.Issued.After(other.Issued) }

var errRevoked = errors.New("the refresh token is no longer accepted")

func (t tokens) refresh(ctx context.Context, client *http.Client, given Client) (tokens, error) {
	// MCP wants the resource named in a refresh too, and of oauth2's requests only
	// this one takes further parameters.
	form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {t.RefreshToken}, "resource": {t.Resource}}
	request := clientcredentials.Config{
		ClientID:       t.ClientID,
		ClientSecret:   t.ClientSecret,
		TokenURL:       t.TokenURL,
		AuthStyle:      oauth2.AuthStyleInParams,
		EndpointParams: form,
	}
	if t.ClientSecret == "" && t.ClientID == given.ID {
		request.ClientSecret = given.Secret
	}
	if t.BasicAuth {
		request.AuthStyle = oauth2.AuthStyleInHeader
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// A server that is down or busy has not revoked anything.
		status := refusal.Response.StatusCode
		if status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			return tokens{}, errRevoked
		}
	}
	if err != nil {
		return tokens{}, withoutBody(err)
	}
	t.setToken(token)
	return t, nil
}

// A tokenFile holds the tokens of one endpoint, and only its owner can read it.
type tokenFile struct {
	path     string // "" if there is no folder for it
	endpoint string
}

func fileFor(folder, endpoint string) tokenFile {
	f := tokenFile{endpoint: origin.URL(endpoint)}
	if folder != "" {
		digest := sha256.Sum256([]byte(f.endpoint))
		f.path = filepath.Join(folder, hex.EncodeToString(digest[:16])+".json")
	}
	return f
}

// read returns no tokens, and no error, if there is no file.
func (f tokenFile) read() (tokens, error) {
	data, err := limit.OAuthDocument.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return tokens{}, nil
	}
	if err != nil {
		return tokens{}, err
	}
	t, err := parseTokens(data)
	if err == nil && t.Endpoint != f.endpoint {
		err = errors.New("its tokens are for another endpoint")
	}
	if err != nil {
		return tokens{}, fmt.Errorf("%s: %w", f.path, err)
	}
	return t, nil
}

func parseTokens(data []byte) (tokens, error) {
	var t tokens
	doc, err := jsondoc.Parse(data)
	if err == nil {
		err = json.Unmarshal([]byte(doc.Root), &t)
	}
	if err != nil {
		return tokens{}, errors.New("it is not a file of tokens") // the parser's message might quote one
	}
	if t.Version != tokensVersion {
		return tokens{}, fmt.Errorf("its version is %d, and this release reads %d", t.Version, tokensVersion)
	}
	return t, nil
}

func (f tokenFile) write(t tokens) error {
	if f.path == "" {
		return errors.New("there is no folder for them")
	}
	t.Version, t.Endpoint = tokensVersion, f.endpoint
	data, err := jsondoc.Pretty(t)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	err = atomicfile.Create(f.path, data, 0o600)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A file that is replaced keeps its mode, which someone may have widened.
	if err := os.Chmod(f.path, 0o600); err != nil {
		return err
	}
	return atomicfile.Write(f.path, data)
}

// lock keeps other processes from refreshing at the same time. If it cannot, the
// worst that follows is a new sign-in.
func (f tokenFile) lock(ctx context.Context) (unlock func()) {
	if f.path == "" {
		return func() {}
	}
	unlock, err := atomicfile.Lock(ctx, f.path)
	if err != nil {
		return func() {}
	}
	return unlock
}
