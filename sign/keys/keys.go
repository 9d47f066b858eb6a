// Package keys opens a signing key by reference:
//
//	key.pem             a PEM file: PKCS#8, SEC1, or cosign's encrypted form
//	env://NAME          the same, in an environment variable
//	spiffe://           the default SVID of the Workload API at SPIFFE_ENDPOINT_SOCKET
//	spiffe://DOMAIN/ID  its SVID with that ID
//	SCHEME://…          a key in a KMS, as sigstore names it
//
// It links no KMS client. A program that wants one imports it for its side
// effect, as in
//
//	import _ "github.com/sigstore/sigstore/pkg/signature/kms/hashivault"
//
// Any other scheme is served by a plugin, sigstore-kms-SCHEME, on the PATH.
package keys

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
)

const (
	envPrefix      = "env://"
	defaultTimeout = 15 * time.Second
)

// Options are what some references need beside their name.
type Options struct {
	// Password is called only for an encrypted key.
	Password func() ([]byte, error)
	// SVID names a PEM file with the key's X.509-SVID chain, leaf first.
	SVID string
	// Timeout bounds each call to a KMS or the Workload API. Zero is 15 seconds.
	Timeout time.Duration
}

// A Key is an open key.
type Key struct {
	// Signer is safe for concurrent use.
	Signer crypto.Signer
	// Chain is the key's X.509-SVID, if it has one.
	Chain []*x509.Certificate
}

// Open opens a key. A key in a KMS must be P-256. It keeps the version that
// was current when it was opened, has at most 8 calls under way, retries when
// throttled, and works until ctx ends. If its first signature fails, open it again.
func Open(ctx context.Context, ref string, o Options) (key Key, err error) {
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	isWorkload := identity.ProfileOf(ref) == identity.SPIFFE
	switch {
	case isWorkload && o.SVID != "":
		return Key{}, problem.BadInput.Errorf("the Workload API supplies the SVID").
			WithHint("leave out %s", option.SVID)
	case isWorkload:
		return openWorkload(ctx, ref, o.Timeout)
	case isRemote(ref):
		key.Signer, err = openKMS(ctx, ref, o.Timeout)
	default:
		key.Signer, err = openPEM(ref, o.Password)
	}
	if err == nil && o.SVID != "" {
		key.Chain, err = readChain(o.SVID)
	}
	if err != nil {
		return Key{}, err
	}
	return key, nil
}

func openPEM(ref string, password func() ([]byte, error)) (crypto.Signer, error) {
	data, err := read(ref)
	if err != nil {
		return nil, err
	}
	return parsePrivate(ref, data, password)
}

// Public returns the public half of a key. Beside all that [Open] takes, ref
// may hold a public key in PEM.
func Public(ctx context.Context, ref string, o Options) (crypto.PublicKey, error) {
	if isRemote(ref) {
		key, err := Open(ctx, ref, o)
		if err != nil {
			return nil, err
		}
		return key.Signer.Public(), nil
	}
	data, err := read(ref)
	if err != nil {
		return nil, err
	}
	return parsePublic(ref, data, o.Password)
}

const (
	scheme   = `^[A-Za-z][A-Za-z0-9_+.-]*://`
	variable = `^[A-Za-z_][A-Za-z0-9_]{0,99}$`
	material = `-----|[\r\n{]|^[A-Za-z0-9+/_=\s-]{43,}$`
)

// matches compiles on use, so that commands that open no key do not pay for it.
func matches(pattern, s string) bool { return regexp.MustCompile(pattern).MatchString(s) }

func isRemote(ref string) bool { return matches(scheme, ref) && !strings.HasPrefix(ref, envPrefix) }

// read returns the text of a file or variable. A secret pasted in the place of
// its name is never repeated: messages end up in the logs of a pipeline.
func read(ref string) ([]byte, error) {
	pasted := problem.BadInput.
		Errorf("the key reference names no file or variable, and is not shown because it may be the key itself").
		WithHint("give the path of a PEM file, or env://NAME with the name of a variable and not its value")
	if name, ok := strings.CutPrefix(ref, envPrefix); ok {
		value := os.Getenv(name)
		switch {
		case value != "":
			return []byte(value), nil
		case !matches(variable, name) || matches(material, name):
			return nil, pasted
		}
		return nil, problem.BadInput.Errorf("%s: the variable is empty or not set", ref).
			WithHint("set it to the key in PEM")
	}
	data, err := limit.Key.ReadFile(ref)
	switch {
	case err == nil:
		return data, nil
	case matches(material, ref):
		return nil, pasted
	}
	return nil, problem.BadInput.Errorf("%w", err).
		WithHint("a key is a PEM file, env://NAME, a KMS URI or spiffe://; ardsign keygen makes one")
}
