package keys_test

import (
	"context"
	"crypto"
	"errors"
	"testing"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"

	"github.com/ardsign/ardsign/sign/keys"
)

// A lockedKMS does not hand out its public key.
type lockedKMS struct{ kms.SignerVerifier }

func (lockedKMS) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return nil, errors.New("permission denied")
}

func TestAKMSFailureKeepsItsCause(t *testing.T) {
	kms.AddProvider("locked://", func(context.Context, string, crypto.Hash, ...signature.RPCOption) (kms.SignerVerifier, error) {
		return lockedKMS{}, nil
	})
	_, err := keys.Open(t.Context(), "locked://key", keys.Options{})
	wantError(t, err, "permission denied")

	f := &fakeKMS{fail: func(int) error { return errors.New("permission denied") }}
	wantError(t, signOnce(must(f.open(t.Context(), t))), "permission denied")
}
