package verify_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

const reportURL = "https://acme.example/soc2.pdf"

func TestAttestations(t *testing.T) {
	report := testpub.Attestation("SOC2", reportURL, "report")
	for name, c := range map[string]struct {
		attestation value
		served      string
		want        verify.AttestationStatus
	}{
		"matches":        {report, "report", verify.AttestationVerified},
		"differs":        {report, "repart", verify.AttestationMismatched},
		"past its size":  {report.Set("size", "5"), "report", verify.AttestationMismatched},
		"behind a login": {report, "", verify.AttestationUnavailable},
		"plain http":     {report.SetText("uri", "http://acme.example/soc2.pdf"), "report", verify.AttestationUnavailable},
		"no digest":      {report.Without("digest"), "report", verify.AttestationUnpinned},
		"weak digest":    {report.SetText("digest", "md5:e98d2f001da5678b39482efbdf5770dc"), "report", verify.AttestationUnpinned},
		"inline":         {report.SetText("uri", "data:text/plain;base64,cmVwb3J0"), "", verify.AttestationVerified},
		"still valid":    {report.SetText("validUntil", "2999-01-01T00:00:00Z"), "report", verify.AttestationVerified},
		"past its end":   {report.SetText("validUntil", "2020-01-01T00:00:00Z"), "report", verify.AttestationExpired},
		"unreadable end": {report.SetText("validUntil", "next May"), "report", verify.AttestationExpired},
		"inline differs": {report.SetText("uri", "data:text/plain,other"), "", verify.AttestationMismatched},
		"inline broken":  {report.SetText("uri", "data:;base64,a"), "", verify.AttestationUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if w.server.Put(reportURL, c.served); c.served == "" {
				w.server.Handle(reportURL, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
			}
			own := w.entry(w.acme.Sign(ard, w.acme.Sign(aic, entry, c.attestation), c.attestation))
			if got := own.Attestations(); len(got) != 1 || got[0].Status != c.want || got[0].Issuer != w.acme.ID || !got[0].SelfAsserted {
				t.Errorf("the publisher's: %+v", got)
			}
			if c.want == verify.AttestationMismatched {
				w.want(own.Verdict(), verify.AttestationMismatch)
			} else {
				w.want(own.Verdict(), "")
			}
			assessed := w.entry(w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), c.attestation))
			if got := assessed.Attestations()[0]; got.Status != c.want || got.Issuer != w.assessor.ID || got.SelfAsserted {
				t.Errorf("the assessor's: %+v", got)
			}
			w.want(assessed.Verdict(), "")
		})
	}
}

func TestClaimsCountOnlyUnderAVerifiedSignature(t *testing.T) {
	w := newWorld(t)
	report := testpub.Attestation("SOC2", reportURL, "report")
	w.assessor.Key = testpub.NewKey(t)
	forged := w.entry(w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), report))
	if w.server.Count(reportURL) != 0 {
		t.Error("an unsigned attestation was fetched")
	}
	w.server.Put(cardURL, "another release")
	for _, e := range []*verify.Entry{forged, w.entry(w.acme.Sign(aic, entry, report))} {
		if got := e.Attestations()[0]; got.Status != verify.AttestationUnsigned || got.Issuer != "" {
			t.Errorf("%+v", got)
		}
	}
}

func TestAnIssuersNewestTrustManifestCounts(t *testing.T) {
	w := newWorld(t)
	w.server.Put(reportURL, "report")
	listing := func(typ string) value { return testpub.Attestation(typ, reportURL, "report") }
	earlier, forged := *w.acme, *w.acme
	earlier.IssuedAt = w.acme.IssuedAt.Add(-time.Hour)
	forged.Key = testpub.NewKey(t)
	old := earlier.Sign(aic, entry, listing("old"))
	otherRelease := w.acme.SignRelease(ard, entry.SetText("version", "9")).Get("trustManifest")

	for name, c := range map[string]struct {
		entry value
		want  string
	}{
		"replaced":           {w.acme.Sign(aic, old, listing("new")), "new"},
		"dropped":            {w.acme.Sign(ard, old), ""},
		"the newer is first": {earlier.Sign(aic, w.acme.Sign(aic, entry), listing("old")), ""},
		"signed at once":     {earlier.Sign(ard, old, listing("new")), "old new"},
		"another issuer":     {w.assessor.SignRelease(aic, old), "old"},
		"forged":             {forged.Sign(aic, old), "old"},
		"another release":    {old.Set("trustManifest", otherRelease), "old"},
	} {
		var got []string
		for _, a := range w.entry(c.entry).Attestations() {
			got = append(got, a.Type)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

// A silentHost is a transport that counts its requests, and answers none.
type silentHost struct{ requests int }

func (h *silentHost) RoundTrip(r *http.Request) (*http.Response, error) {
	h.requests++
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

func TestASilentHostCostsOneTimeout(t *testing.T) {
	w := newWorld(t)
	signed := w.assessor.SignRelease(aic, w.acme.Sign(aic, entry), testpub.Attestation("A", reportURL, "a"), testpub.Attestation("B", reportURL, "b"))
	v, err := verify.New(w.opts)
	testpub.WantError(t, err, "")
	e := v.Signatures(t.Context(), testpub.Parse(t, testpub.Manifest(signed)), verify.Source{}).Entries()[0]
	_, err = v.CheckArtifact(t.Context(), e, nil)
	testpub.WantError(t, err, "")

	var host silentHost
	synctest.Test(t, func(t *testing.T) {
		v, err := verify.New(verify.Options{HTTPClient: &http.Client{Transport: &host}})
		testpub.WantError(t, err, "")
		v.CheckAttestation(t.Context(), e, 0)
		v.CheckAttestation(t.Context(), e, 1)
	})
	if w.want(e.Verdict(), ""); host.requests != 1 || e.Attestations()[1].Status != verify.AttestationUnavailable {
		t.Errorf("%d requests: %+v", host.requests, e.Attestations())
	}
}
