package keys_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"

	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/sign/keys"
)

// A fakeKMS signs with its newest key. If versioned, it takes and reports versions as Vault does.
type fakeKMS struct {
	kms.SignerVerifier
	versioned bool
	delay     time.Duration
	fail      func(call int) error

	mu                  sync.Mutex
	versions            []*ecdsa.PrivateKey
	calls, active, peak int
}

func (f *fakeKMS) rotate(t *testing.T) { f.versions = append(f.versions, testpub.NewKey(t)) }

func (f *fakeKMS) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return f.versions[len(f.versions)-1].Public(), nil
}

func (f *fakeKMS) SignMessage(_ io.Reader, opts ...signature.SignOption) ([]byte, error) {
	f.mu.Lock()
	f.calls, f.active, f.peak = f.calls+1, f.active+1, max(f.peak, f.active+1)
	call := f.calls
	f.mu.Unlock()
	time.Sleep(f.delay)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.active--; f.fail != nil && f.fail(call) != nil {
		return nil, f.fail(call)
	}
	var digest []byte
	version, used := strconv.Itoa(len(f.versions)), new(string)
	for _, o := range opts {
		if o.ApplyDigest(&digest); f.versioned {
			o.ApplyKeyVersion(&version)
			o.ApplyKeyVersionUsed(&used)
		}
	}
	*used = "vault:v" + version + ":"
	return ecdsa.SignASN1(rand.Reader, f.versions[must(strconv.Atoi(version))-1], digest)
}

func (f *fakeKMS) open(ctx context.Context, t *testing.T) (keys.Key, error) {
	if f.versions == nil {
		f.rotate(t)
	}
	kms.AddProvider("fake://", func(context.Context, string, crypto.Hash, ...signature.RPCOption) (kms.SignerVerifier, error) {
		return f, nil
	})
	return keys.Open(ctx, "fake://key", keys.Options{})
}

func signOnce(key keys.Key) error {
	digest := sha256.Sum256(nil)
	der, err := key.Signer.Sign(rand.Reader, digest[:], crypto.SHA256)
	if err == nil && !ecdsa.VerifyASN1(key.Signer.Public().(*ecdsa.PublicKey), digest[:], der) {
		return errors.New("handed out a signature by another key")
	}
	return err
}

func TestKMSCallsAreConcurrentButBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeKMS{delay: time.Second}
		key := must(f.open(t.Context(), t))
		if err := parallel.Try(t.Context(), 40, 40, func(int) error { return signOnce(key) }); err != nil || f.peak != 8 || f.calls != 40 {
			t.Errorf("%d calls, %d at once, error %v", f.calls, f.peak, err)
		}
	})
}

func TestOnlyThrottlingIsRetried(t *testing.T) {
	for _, c := range []struct {
		message         string
		failures, calls int
	}{
		{"api error ThrottlingException: Rate exceeded", 3, 4},
		{"rpc error: code = ResourceExhausted desc = Quota", 3, 4},
		{"Error making API request.\n\nCode: 429. Errors:", 3, 4},
		{"RESPONSE 429: Too Many Requests", 100, 9},
		{"Code: 403. Errors:\n\n* permission denied", 3, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := &fakeKMS{fail: func(call int) error {
				if call <= c.failures {
					return errors.New(c.message)
				}
				return nil
			}}
			start := time.Now()
			err := signOnce(must(f.open(t.Context(), t)))
			least := 50 * time.Millisecond * (1<<(c.calls-1) - 1)
			if f.calls != c.calls || (err == nil) != (c.calls > c.failures) || time.Since(start) < least {
				t.Errorf("%q: %d calls in %v, error %v", c.message, f.calls, time.Since(start), err)
			}
		})
	}
}

func TestAKMSThatHangsIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeKMS{delay: time.Hour}
		wantError(t, signOnce(must(f.open(t.Context(), t))), "timeout limit of 15s")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if err := signOnce(must(f.open(ctx, t))); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled call: %v", err)
		}
		time.Sleep(time.Hour)
	})
}

func TestOneRunUsesOneVersion(t *testing.T) {
	for _, versioned := range []bool{true, false} {
		for _, signedBefore := range []bool{true, false} {
			t.Run(fmt.Sprint("versioned=", versioned, ",signedBefore=", signedBefore), func(t *testing.T) {
				f := &fakeKMS{versioned: versioned}
				f.rotate(t)
				f.rotate(t)
				key := must(f.open(t.Context(), t))
				if signedBefore {
					must(0, signOnce(key))
				}
				for range 2 {
					f.rotate(t)
					f.rotate(t)
					if err := signOnce(key); versioned && err != nil {
						t.Error(err)
					} else if !versioned {
						wantError(t, err, "it was rotated")
					}
				}
			})
		}
	}
}

func TestKMSRefusals(t *testing.T) {
	f := &fakeKMS{versions: []*ecdsa.PrivateKey{must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))}}
	_, err := f.open(t.Context(), t)
	wantError(t, err, "fake://key is P-384")
	_, err = must(new(fakeKMS).open(t.Context(), t)).Signer.Sign(rand.Reader, make([]byte, 48), crypto.SHA384)
	wantError(t, err, "not SHA-384")
	_, err = keys.Open(t.Context(), "nosuch://key", keys.Options{})
	wantError(t, err, "there is no KMS provider for nosuch://")
	wantError(t, err, "sigstore-kms-nosuch")
}
