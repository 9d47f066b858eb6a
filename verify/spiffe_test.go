package verify_test

import (
	"context"
	"crypto/x509"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

const workload = "spiffe://acme.example/ci/release"

type spiffeWorld struct {
	*world
	ca      *testpub.CA
	signer  *testpub.Signer
	bundles map[string][]*x509.Certificate
}

func (w *spiffeWorld) later(logged, witnessed time.Duration) {
	if logged != 0 {
		w.source.LoggedAt = w.now.Add(logged)
	}
	if witnessed != 0 {
		w.source.WitnessedAt = w.now.Add(witnessed)
	}
	w.now = w.now.Add(24 * time.Hour)
}

func TestSPIFFE(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*spiffeWorld)
		want   verify.Reason
	}{
		"current":                       {func(*spiffeWorld) {}, ""},
		"another CA":                    {func(w *spiffeWorld) { w.signer = testpub.NewCA(w).SVID(workload, w.now) }, verify.KeyNotAuthorized},
		"another trust domain's bundle": {func(w *spiffeWorld) { w.bundles = map[string][]*x509.Certificate{"other.example": {w.ca.Root}} }, verify.BundleMissing},
		"another workload's SVID":       {func(w *spiffeWorld) { w.signer = w.ca.SVID("spiffe://acme.example/web", w.now); w.signer.ID = workload }, verify.KeyNotAuthorized},
		"another key":                   {func(w *spiffeWorld) { w.signer.Key = testpub.NewKey(w) }, verify.SignatureInvalid},
		"no SVID":                       {func(w *spiffeWorld) { w.signer.Chain = nil }, verify.SignatureMalformed},
		"no path":                       {func(w *spiffeWorld) { w.signer = w.ca.SVID("spiffe://acme.example", w.now) }, verify.SignatureMalformed},
		"EdDSA": {func(w *spiffeWorld) {
			w.signer.Header = func(h value) value { return h.SetText("alg", "EdDSA") }
		}, verify.SignatureMalformed},
		"no digitalSignature": {func(w *spiffeWorld) {
			leaf := w.signer.Chain[0]
			leaf.KeyUsage = x509.KeyUsageKeyAgreement
			w.signer.Chain[0] = w.ca.Issue(leaf.PublicKey, leaf)
		}, verify.KeyNotAuthorized},
		"early":                      {func(w *spiffeWorld) { w.now = w.now.Add(-time.Second) }, verify.NotYetValid},
		"expired, whatever issuedAt": {func(w *spiffeWorld) { w.later(0, 0) }, verify.SVIDExpired},
		"logged in time":             {func(w *spiffeWorld) { w.later(time.Minute, 0) }, ""},
		"logged late":                {func(w *spiffeWorld) { w.later(2*time.Hour, 0) }, verify.SVIDExpired},
		"witnessed in time":          {func(w *spiffeWorld) { w.later(time.Minute, 2*time.Minute) }, ""},
		"witnessed late":             {func(w *spiffeWorld) { w.later(time.Minute, 2*time.Hour) }, verify.SVIDExpired},
		"lapses without a proof":     {func(w *spiffeWorld) { w.opts.ValidFor = 2 * time.Hour }, verify.SVIDExpired},
		"lasts with a proof":         {func(w *spiffeWorld) { w.opts.ValidFor, w.source.LoggedAt = 2*time.Hour, w.now }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSPIFFEWorld(t)
			c.change(w)
			for _, format := range []catalog.Format{aic, ard} {
				result := w.verify(w.signer.Snapshot(testpub.Manifest(w.signer.Sign(format, entry))))
				w.want(result.Entries()[0].Verdict(), c.want)
				w.want(result.Snapshot().Verdict, c.want)
			}
		})
	}
}

func newSPIFFEWorld(t *testing.T) *spiffeWorld {
	w := &spiffeWorld{world: newWorld(t), ca: testpub.NewCA(t)}
	w.signer, w.bundles = w.ca.SVID(workload, w.now), map[string][]*x509.Certificate{"acme.example": {w.ca.Root}}
	w.opts.SPIFFEIDs = []string{"spiffe://acme.example/ci/*"}
	w.opts.SPIFFEBundles = func(_ context.Context, domain string) ([]*x509.Certificate, error) { return w.bundles[domain], nil }
	return w
}

func TestOnlyListedWorkloadsSpeak(t *testing.T) {
	w := newSPIFFEWorld(t)
	web := w.ca.SVID("spiffe://acme.example/web", w.now)
	w.want(w.entry(web.Sign(aic, entry)).Verdict(), verify.NotSigned)
	w.want(w.entry(web.Sign(ard, entry)).Verdict(), verify.PublisherMismatch)
	w.want(w.verify(web.Snapshot(testpub.Manifest())).Snapshot().Verdict, verify.OperatorMismatch)
	for host, want := range map[value]verify.Reason{`"did:web:acme.example"`: "", `"did:web:other.example"`: verify.OperatorMismatch} {
		w.want(w.verify(w.signer.Snapshot(testpub.Manifest().Set("host", value("").Set("identifier", host)))).Snapshot().Verdict, want)
	}
	_, err := verify.New(verify.Options{SPIFFEIDs: []string{"*"}})
	testpub.WantError(t, err, "not a SPIFFE ID")
}

func TestALogsTimeCountsOnlyUnderThePublisher(t *testing.T) {
	for host, want := range map[string]verify.Reason{"acme.example": "", "evil.example": verify.SVIDExpired} {
		w := newSPIFFEWorld(t)
		manifest := testpub.Manifest(w.signer.Sign(aic, entry))
		w.later(time.Minute, 0)
		w.want(w.verify(manifest.Set("host", value("").SetText("identifier", "did:web:"+host))).Entries()[0].Verdict(), want)
		w.source.LoggedUnder = host
		w.want(w.verify(manifest).Entries()[0].Verdict(), want)
	}
}

func TestAnEmptyBundleIsAnAnswer(t *testing.T) {
	w := newSPIFFEWorld(t)
	w.bundles["acme.example"] = []*x509.Certificate{}
	w.want(w.entry(w.signer.Sign(aic, entry)).Verdict(), verify.KeyNotAuthorized)
}
