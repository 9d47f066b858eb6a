package verify_test

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

// Where one reason has several causes, the message tells them apart.
func TestMessagesNameTheCause(t *testing.T) {
	singular := func(w *spiffeWorld, name string, v value) value {
		signed := w.acme.Sign(ard, entry)
		return signed.Set("trustManifest", signed.Get("trustManifest").Set(name, v))
	}
	for want, build := range map[string]func(w *spiffeWorld) value{
		"did:web:assessor.example cannot speak for it": func(w *spiffeWorld) value { return w.assessor.Sign(aic, entry) },
		"name it with option SPIFFEIDs":                func(w *spiffeWorld) value { return w.ca.SVID("spiffe://acme.example/web", w.now).Sign(aic, entry) },
		"neither a did:web nor a SPIFFE ID":            func(w *spiffeWorld) value { return singular(w, "identity", `"https://acme.example"`) },
		"must be a JWS in a string":                    func(w *spiffeWorld) value { return singular(w, "signature", "1") },
		"changed after signing":                        func(w *spiffeWorld) value { return singular(w, "x", "1") },
		`the strings "signer", "profile" and "jws"`:    func(w *spiffeWorld) value { return w.with("signature.profile", "").Sign(aic, entry) },
		"but the key is for ES256":                     func(w *spiffeWorld) value { return w.header(`{"alg":"EdDSA"}`).Sign(ard, entry) },
		"has no subject":                               func(w *spiffeWorld) value { return w.with("subject", "").Sign(ard, entry) },
		"which its trust manifest needs":               func(w *spiffeWorld) value { return w.acme.Sign(aic, unpinned) },
		"option AllowUnpinned":                         func(w *spiffeWorld) value { return w.acme.Sign(ard, unpinned) },
		"witnesses confirm it only at":                 func(w *spiffeWorld) value { w.later(time.Minute, 2*time.Hour); return w.signer.Sign(aic, entry) },
		"when the manifest was logged":                 func(w *spiffeWorld) value { w.later(2*time.Hour, 0); return w.signer.Sign(aic, entry) },
		"the endpoint is down": func(w *spiffeWorld) value {
			w.opts.SPIFFEBundles = func(context.Context, string) ([]*x509.Certificate, error) {
				return []*x509.Certificate{w.ca.Root}, errors.New("the endpoint is down")
			}
			return w.signer.Sign(aic, entry)
		},
	} {
		w := newSPIFFEWorld(t)
		if got := w.entry(build(w)).Verdict(); !strings.Contains(got.Message, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
	w := newSPIFFEWorld(t)
	nameless := singular(w, "identity", "").SetText("identifier", "other")
	if got := w.entry(nameless).Signatures()[0]; !strings.Contains(got.Message, "must name the signer") {
		t.Errorf("got %+v", got)
	}
	_, err := verify.New(verify.Options{ValidFor: -time.Hour})
	testpub.WantError(t, err, "negative")
}

func TestWorkStopsWithItsContext(t *testing.T) {
	w := newSPIFFEWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	m := testpub.Parse(t, testpub.Manifest(w.signer.Sign(aic, testpub.Entry(id, "", card))))
	w.want(w.verifier().Verify(ctx, m, verify.Source{}).Entries()[0].Verdict(), verify.IdentityUnavailable)

	// Nothing of the entry was checked, so its data may have no canonical form.
	m = testpub.Parse(t, testpub.Manifest(testpub.Entry(id, "", "{}").Without("digest").Set("data", `{"n":1e400}`)))
	e := w.verifier().Verify(ctx, m, verify.Source{}).Entries()[0]
	w.want(e.Verdict(), verify.IdentityUnavailable)
	_, err := w.verifier().CheckArtifact(t.Context(), e, nil)
	testpub.WantError(t, err, "1e400")
	w.want(e.Verdict(), verify.EntryMalformed)
}
