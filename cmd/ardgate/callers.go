package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpguts"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/gateway"
	"github.com/ardsign/ardsign/cmd/internal/gateway/caller"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/network"
)

// The variables that hold the gate's own secrets.
const (
	tokenVariable      = caller.TokenSubject
	sessionKeyVariable = "ARDGATE_SESSION_KEY"
)

// callerFlags say how callers authenticate.
type callerFlags struct {
	issuer, audience string
	scopes, bundles  []string
}

func (f *callerFlags) register(fs *pflag.FlagSet) {
	netflags.NonEmptyVar(fs, &f.issuer, "oidc-issuer", "take callers' JWTs from the issuer at this `URL`")
	netflags.NonEmptyVar(fs, &f.audience, "oidc-audience", "take only JWTs whose audience is `NAME`")
	fs.StringArrayVar(&f.scopes, "oidc-scope", []string{"openid"}, "have MCP clients ask the issuer for this `SCOPE`")
	fs.StringArrayVar(&f.bundles, "caller-bundle", nil, "take callers' X.509-SVIDs under a bundle: `DOMAIN=FILE|URL`")
}

// addCallers completes options that have their Gate.
func (s *service) addCallers(opts *gateway.Options) error {
	token, err := readSecret(s.lookupEnv, tokenVariable)
	if err != nil {
		return err
	}
	opts.Callers = &caller.Authenticator{Token: token}
	f, client := s.callers, opts.Gate.Verify.HTTPClient
	if f.issuer != "" {
		opts.Scopes = f.scopes
		if opts.Callers.Issuer, err = caller.NewIssuer(f.issuer, f.audience, client, s.trust.Grace); err != nil {
			return fmt.Errorf("--oidc-issuer: %w", err)
		}
	}
	if len(f.bundles) > 0 {
		if opts.TLS == nil {
			return problem.BadInput.Errorf("--caller-bundle needs --tls-cert: an SVID is shown to whoever ends TLS")
		}
		read := func() ([]network.SPIFFEBundle, error) { return netflags.ReadBundles("--caller-bundle", f.bundles) }
		if opts.Callers.Bundles, err = caller.NewBundles(client, read); err != nil {
			return err
		}
	}
	if opts.Callers.TellsCallersApart() {
		opts.SessionKey, err = s.sessionKey(token)
	}
	return err
}

// readSecret returns "" if the variable is not set.
func readSecret(lookupEnv func(string) (string, bool), variable string) (string, error) {
	secret, isSet := lookupEnv(variable)
	secret = strings.TrimSpace(secret) // one read from a file ends in a line break
	switch {
	case isSet && secret == "":
		// A secret that failed to arrive must not turn a check off.
		return "", problem.BadInput.Errorf("%s is set, but empty", variable).
			WithHint("give it a long random value, or unset it")
	case !httpguts.ValidHeaderFieldValue(secret):
		return "", problem.BadInput.Errorf("%s has a line break or control character", variable)
	}
	return secret, nil
}

// shortestSessionKey keeps a caller from guessing the key by its own session ids.
const shortestSessionKey = 20

// sessionKey returns the key in the environment, or else this machine's own. token is the gate's.
func (s *service) sessionKey(token string) ([]byte, error) {
	key, err := readSecret(s.lookupEnv, sessionKeyVariable)
	if err != nil {
		return nil, err
	}
	if key == "" {
		return s.ownSessionKey(), nil
	}
	if len(key) < shortestSessionKey || key == token {
		return nil, problem.BadInput.Errorf("%s is short, or is the token that clients know", sessionKeyVariable).
			WithHint("give it %d random characters or more", shortestSessionKey)
	}
	return []byte(key), nil
}

func (s *service) ownSessionKey() []byte {
	fresh := []byte(rand.Text())
	key, err := keepKey(fresh)
	if err != nil {
		s.gateway.Logger.Warn("MCP sessions end with this process", "error", err.Error(), "hint", "set "+sessionKeyVariable)
		return fresh
	}
	return key
}

// keepKey returns the key in the user's configuration folder, which is fresh if there was none.
func keepKey(fresh []byte) ([]byte, error) {
	folder, err := os.UserConfigDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(folder, "ardsign", "session.key")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := atomicfile.Create(path, fresh, 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	key, err := limit.Key.ReadFile(path)
	if err == nil && len(key) < shortestSessionKey {
		err = fmt.Errorf("%s is too short", path)
	}
	return key, err
}
