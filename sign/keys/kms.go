package keys

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"
	"github.com/sigstore/sigstore/pkg/signature/options"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jws"
)

// maxRotations bounds the search for the version that a key had when it was opened.
const maxRotations = 8

// A kmsKey signs with one version of a key in a KMS.
type kmsKey struct {
	ref    string
	calls  *caller
	remote signature.Signer
	public *ecdsa.PublicKey

	// The first signature finds the version, and the others wait for it.
	started   atomic.Bool
	firstDone chan struct{}
	version   []signature.SignOption // empty if the provider names no versions
	err       error                  // of the first signature
}

func openKMS(ctx context.Context, ref string, timeout time.Duration) (crypto.Signer, error) {
	k := &kmsKey{ref: ref, calls: newCaller(ctx, timeout), firstDone: make(chan struct{})}
	// A provider keeps the context that it is made with, so it gets the long-lived one.
	remote, err := call(k.calls, func(context.Context) (kms.SignerVerifier, error) {
		return kms.Get(ctx, ref, crypto.SHA256)
	})
	if _, unknown := errors.AsType[*kms.ProviderNotFoundError](err); unknown {
		name, _, _ := strings.Cut(ref, "://")
		return nil, problem.BadInput.Errorf("there is no KMS provider for %s://", name).
			WithHint("use awskms://, gcpkms://, azurekms:// or hashivault://, "+
				"or put the plugin sigstore-kms-%s on the PATH", name)
	}
	if err != nil {
		return nil, problem.BadInput.Errorf("%s: %w", ref, err).
			WithHint("check the URI, and the provider's settings in the environment")
	}
	public, err := call(k.calls, func(ctx context.Context) (crypto.PublicKey, error) {
		return remote.PublicKey(options.WithContext(ctx))
	})
	if err != nil {
		return nil, k.failure(err)
	}
	k.public, _ = public.(*ecdsa.PublicKey)
	if k.public == nil || k.public.Curve != elliptic.P256() {
		return nil, problem.BadInput.Errorf("%s is %s, but a KMS key must be P-256", ref, jws.KeyName(public)).
			WithHint("create an ECDSA P-256 key: ecdsa-p256 in Vault, ECC_NIST_P256 in AWS, " +
				"EC_SIGN_P256_SHA256 in GCP, P-256 in Azure")
	}
	k.remote = remote
	return k, nil
}

func (k *kmsKey) failure(err error) error {
	// Vault's errors run over several lines.
	return problem.Unavailable.Errorf("%s: %w", k.ref, oneLine{err}).
		WithHint("check that the KMS is up, the key exists, and these credentials may read it and sign with it")
}

type oneLine struct{ error }

func (e oneLine) Error() string { return strings.Join(strings.Fields(e.error.Error()), " ") }
func (e oneLine) Unwrap() error { return e.error }

// Public returns the key as it was when opened.
func (k *kmsKey) Public() crypto.PublicKey { return k.public }

// Sign signs a SHA-256 digest.
func (k *kmsKey) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	if opts.HashFunc() != crypto.SHA256 {
		return nil, fmt.Errorf("%s signs SHA-256 digests, not %v", k.ref, opts.HashFunc())
	}
	if k.started.CompareAndSwap(false, true) {
		defer close(k.firstDone)
		der, err := k.signFirst(digest)
		k.err = err
		return der, err
	}
	<-k.firstDone
	if k.err != nil {
		return nil, k.err
	}
	made, err := k.sign(digest, k.version)
	if err == nil && !ecdsa.VerifyASN1(k.public, digest, made.signature) {
		return nil, k.rotated()
	}
	return made.signature, err
}

// signFirst makes the first signature, and learns from it the version of the
// public key. Vault tells no version when asked for the key.
func (k *kmsKey) signFirst(digest []byte) ([]byte, error) {
	var version []signature.SignOption
	for range maxRotations {
		made, err := k.sign(digest, version)
		if err != nil {
			return nil, err
		}
		if ecdsa.VerifyASN1(k.public, digest, made.signature) {
			k.version = versionOption(made.version)
			return made.signature, nil
		}
		version = versionOption(made.version - 1)
		if version == nil {
			break
		}
	}
	return nil, k.rotated()
}

func (k *kmsKey) rotated() error {
	return problem.Unavailable.Errorf("%s no longer signs with the key that it had when this run began", k.ref).
		WithHint("it was rotated; name one version in the URI, or publish the new one with ardsign did add and run again")
}

func versionOption(version int) []signature.SignOption {
	if version < 1 {
		return nil
	}
	return []signature.SignOption{options.WithKeyVersion(strconv.Itoa(version))}
}

type versioned struct {
	signature []byte
	version   int // 0 if the provider does not say
}

func (k *kmsKey) sign(digest []byte, version []signature.SignOption) (versioned, error) {
	made, err := call(k.calls, func(ctx context.Context) (versioned, error) {
		var used string // "vault:v3:"
		opts := []signature.SignOption{
			options.WithContext(ctx), options.WithDigest(digest),
			options.WithCryptoSignerOpts(crypto.SHA256), options.ReturnKeyVersionUsed(&used),
		}
		der, err := k.remote.SignMessage(strings.NewReader(""), append(opts, version...)...)
		number, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(used, "vault:v"), ":"))
		return versioned{der, number}, err
	})
	if err != nil {
		return versioned{}, k.failure(err)
	}
	return made, nil
}
