package audit_test

import (
	"context"
	"crypto/x509"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

func TestExpiredSite(t *testing.T) {
	w := newWatch(t)
	old := w.signed(w.card("1", cardA))
	others := w.assessor.Sign(catalog.AICatalog, testpub.Entry("urn:air:assessor.example:x", "", `{}`))
	cosigned := w.assessor.Sign(catalog.AICatalog, w.card("1", cardA))
	w.serve(w.release(ardURL))
	w.wait(90*day - 2*time.Minute)
	w.expect(1, "")
	w.wait(time.Minute)
	w.expect(0, "expired")
	w.expect(0, "expired")

	// Only the host's own signatures count, and one that is current is enough.
	w.serve(w.release(ardURL, w.signed(cosigned), others))
	w.expect(1, "")
	w.opts.Ignore = []audit.Code{audit.SignatureRemoved}
	w.serve(w.release(ardURL, w.acme.Sign(catalog.AICatalog, old)))
	w.expect(1, "")
	for _, entry := range []jsondoc.Value{old, w.nested(bundleURL, old)} {
		w.serve(w.release(ardURL, entry))
		w.expect(1, "expired")
	}
	w.opts.Ignore = []audit.Code{audit.Expired}
	w.expect(0, "")
}

func TestExpiredSVID(t *testing.T) {
	const id = "spiffe://acme.example/ci"
	w := newWatch(t)
	w.opts.Verifier = must(verify.New(verify.Options{
		Now: func() time.Time { return w.now }, HTTPClient: w.server.Client(), SPIFFEIDs: []string{id},
		SPIFFEBundles: func(context.Context, string) ([]*x509.Certificate, error) {
			return []*x509.Certificate{w.ca.Root}, nil
		},
	}))
	w.acme = w.ca.SVID(id, w.now)
	w.wait(0)
	logged, unlogged := w.publish("1", cardA), w.manifest(ardURL)
	bare := testpub.Manifest(w.signed(w.card("1", cardA)))
	w.wait(day)
	w.serve(logged)
	w.expect(1, "")
	for _, m := range []jsondoc.Value{unlogged, bare} {
		w.serve(m)
		w.expect(0, "expired unlogged")
	}
}
