package verify_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

const acmeDID = "did:web:acme.example"

func (w *world) statement() value { return w.assessor.Statement(acmeDID, "SOC2", "report") }

func (w *world) attaching(attestation value) value { return w.acme.Sign(aic, entry, attestation) }

func TestAStatementLastsAcrossReleases(t *testing.T) {
	w := newWorld(t)
	statement := w.statement()
	for _, version := range []string{"1.0.0", "1.0.1"} {
		e := w.entry(w.acme.Sign(ard, w.acme.Sign(aic, entry.SetText("version", version), statement), statement))
		w.want(e.Verdict(), "")
		got := e.Attestations()
		if len(got) != 1 || got[0].Status != verify.AttestationVerified || got[0].Issuer != w.assessor.ID ||
			got[0].SelfAsserted || got[0].Digest != catalog.Sum([]byte("report")) ||
			!got[0].ValidUntil.Equal(w.assessor.ExpiresAt) {
			t.Fatalf("%s: %+v", version, got)
		}
		if own := got[0].AsPublishers(); own.Issuer != acmeDID || !own.SelfAsserted {
			t.Errorf("as the publisher's word: %+v", own)
		}
	}
}

func TestStatementsThatDoNotCount(t *testing.T) {
	for want, attach := range map[string]func(w *world) value{
		"it is about did:web:other.example": func(w *world) value {
			return w.attaching(w.assessor.Statement("did:web:other.example", "SOC2", "report"))
		},
		"it is about did:web:www.acme.example": func(w *world) value {
			return w.attaching(w.assessor.Statement("did:web:www.acme.example", "SOC2", "report"))
		},
		`a report of the type "SOC2"`: func(w *world) value { return w.attaching(w.statement().SetText("type", "HIPAA")) },
		"does not hold: the signature": func(w *world) value {
			w.assessor.Key = w.acme.Key
			return w.attaching(w.statement())
		},
		"cannot be checked": func(w *world) value {
			w.server.Handle("https://assessor.example/.well-known/did.json", http.NotFound)
			return w.attaching(w.statement())
		},
		"typ": func(w *world) value {
			w.assessor.Header = func(h value) value { return h.Without("typ") }
			return w.attaching(w.statement())
		},
		"over the limit of 400 days": func(w *world) value {
			w.assessor.ExpiresAt = w.now.AddDate(2, 0, 0)
			return w.attaching(w.statement())
		},
		"future": func(w *world) value {
			w.assessor.IssuedAt, w.assessor.ExpiresAt = w.now.AddDate(0, 1, 0), w.now.AddDate(0, 2, 0)
			return w.attaching(w.statement())
		},
		// Whoever serves the manifest can add a trust manifest in the publisher's name.
		"the statement of did:web:assessor.example does not hold": func(w *world) value {
			forger := *w.acme
			forger.Key = testpub.NewKey(w)
			return forger.SignRelease(aic, w.acme.Sign(aic, entry), w.statement())
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			e := w.entry(attach(w))
			w.want(e.Verdict(), "")
			got := e.Attestations()[0]
			if got.Status != verify.AttestationUnsigned || got.Issuer != "" || !strings.Contains(got.Message, want) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAStatementEnds(t *testing.T) {
	w := newWorld(t)
	w.assessor.ExpiresAt = w.now.Add(time.Minute)
	signed := w.attaching(w.statement().SetText("validUntil", "2999-01-01T00:00:00Z"))
	w.now = w.now.Add(30 * time.Minute)
	e := w.entry(signed)
	w.want(e.Verdict(), "")
	if got := e.Attestations()[0]; got.Status != verify.AttestationExpired {
		t.Errorf("the publisher has prolonged it: %+v", got)
	}
}

func TestOnlyThePublisherAttachesAStatement(t *testing.T) {
	w := newWorld(t)
	stranger, statement := w.server.Publisher("stranger.example"), w.statement()
	other := w.acme.Sign(aic, entry.SetText("identifier", id+"2"), statement)
	result := w.verify(testpub.Manifest(stranger.SignRelease(aic, w.acme.Sign(aic, entry), statement), other))
	if got := result.Entries()[0].Attestations()[0]; got.Issuer != stranger.ID {
		t.Errorf("got %+v", got)
	}
}

func TestAPrivateReportIsSignedByItsDigest(t *testing.T) {
	w := newWorld(t)
	private := testpub.Attestation("SOC2", "", "report").Without("uri")
	e := w.entry(w.attaching(private))
	if got := e.Attestations()[0]; got.Status != verify.AttestationVerified {
		t.Errorf("got %+v", got)
	}
	testpub.WantError(t, w.verifier().ReadAttestation(t.Context(), e, 0, io.Discard), "is not public")

	if got := w.entry(w.attaching(private.Without("digest"))).Attestations()[0]; got.Status != verify.AttestationUnpinned {
		t.Errorf("without a digest: %+v", got)
	}
}

func TestALoginPageIsUnavailable(t *testing.T) {
	const page = "<!doctype html><title>Sign in</title>"
	report := testpub.Attestation("SOC2", reportURL, "report")
	for name, c := range map[string]struct {
		attestation value
		want        verify.AttestationStatus
	}{
		"in a report's place":  {report, verify.AttestationUnavailable},
		"past the signed size": {report.Set("size", "6"), verify.AttestationUnavailable},
		"that was signed":      {testpub.Attestation("SOC2", reportURL, page), verify.AttestationVerified},
	} {
		w := newWorld(t)
		w.server.Put(reportURL, page)
		e := w.entry(w.attaching(c.attestation))
		w.want(e.Verdict(), "")
		if got := e.Attestations()[0]; got.Status != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAnAssessorsSignatureNamesItsRelease(t *testing.T) {
	w := newWorld(t)
	assessed := w.assessor.SignRelease(aic, entry, testpub.Attestation("SOC2", reportURL, "report"))
	got := w.entry(w.acme.Sign(aic, assessed.SetText("version", "1.0.1"))).Attestations()[0]
	if got.Status != verify.AttestationUnsigned || !strings.Contains(got.Message, "signed for 1.0.0 only") {
		t.Errorf("got %+v", got)
	}
}
