package verify_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

// A later check would refuse most of these too, and blame something else.
func TestTheFirstFaultIsNamed(t *testing.T) {
	withJWS := func(w *spiffeWorld, jws string) value {
		signed := w.acme.Sign(ard, entry)
		return signed.Set("trustManifest", signed.Get("trustManifest").SetText("signature", jws))
	}
	for name, c := range map[string]struct {
		make    func(w *spiffeWorld) value
		reason  verify.Reason
		message string
	}{
		"no JWS": {
			func(w *spiffeWorld) value { return withJWS(w, "one.dot") }, verify.SignatureMalformed, "detached",
		},
		"alg none": {
			func(w *spiffeWorld) value { return w.header(`{"alg":"none"}`).Sign(aic, entry) }, verify.SignatureMalformed, "none",
		},
		"another key": {
			func(w *spiffeWorld) value { w.acme.Key = testpub.NewKey(w); return w.acme.Sign(aic, entry) },
			verify.SignatureInvalid, "or signed with another key",
		},
		"no publisher": {
			func(w *spiffeWorld) value { return w.acme.Sign(aic, entry.SetText("identifier", "weather")) },
			verify.NotSigned, "urn:air:",
		},
		"an empty bundle": {
			func(w *spiffeWorld) value {
				w.bundles["acme.example"] = []*x509.Certificate{}
				return w.signer.Sign(aic, entry)
			},
			verify.KeyNotAuthorized, "is empty, so it trusts nobody",
		},
		"logged by another host": {
			func(w *spiffeWorld) value {
				w.later(time.Minute, 0)
				w.source.LoggedUnder = "other.example"
				return w.signer.Sign(aic, entry)
			},
			verify.SVIDExpired, "it is logged under other.example, not the publisher",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSPIFFEWorld(t)
			if got := w.entry(c.make(w)).Verdict(); got.Reason != c.reason || !strings.Contains(got.Message, c.message) {
				t.Errorf("got %+v, want %s and %q", got, c.reason, c.message)
			}
		})
	}
}

func TestADIDWithAPathIsMalformedAndNoOutage(t *testing.T) {
	w := newWorld(t)
	w.assessor.ID += ":team"
	got := w.entry(w.assessor.SignRelease(aic, entry)).Signatures()[0].Verdict
	if got.Reason != verify.SignatureMalformed || !strings.Contains(got.Message, "is not a root did:web") {
		t.Errorf("got %+v", got)
	}
}

func TestAnAttestationSaysWhatItLacks(t *testing.T) {
	report := testpub.Attestation("SOC2", reportURL, "report")
	for want, attestation := range map[string]value{
		"it has no digest": report.Without("digest"),
		"validUntil: ":     report.SetText("validUntil", "next May"),
	} {
		w := newWorld(t)
		if got := w.entry(w.acme.Sign(aic, entry, attestation)).Attestations()[0]; !strings.Contains(got.Message, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestAnInvalidEntrysAttestationsAreNotRead(t *testing.T) {
	w := newWorld(t)
	const otherURL = "https://acme.example/iso.pdf"
	w.server.Put(reportURL, "another report")
	w.server.Put(otherURL, "iso")
	e := w.entry(w.acme.Sign(aic, entry, testpub.Attestation("SOC2", reportURL, "report"), testpub.Attestation("ISO", otherURL, "iso")))
	w.want(e.Verdict(), verify.AttestationMismatch)
	testpub.WantError(t, w.verifier().ReadAttestation(t.Context(), e, 1, nil), "of an invalid entry are not read")
	if w.server.Count(otherURL) != 0 {
		t.Error("the second attestation was fetched")
	}
}

func TestInlineDataWithoutACanonicalForm(t *testing.T) {
	w := newWorld(t)
	e := w.entry(entry.Without("url").Without("digest").Set("data", `{"n":1e999}`))
	w.want(e.Verdict(), verify.EntryMalformed)
	_, err := w.verifier().CheckArtifact(t.Context(), e, nil)
	testpub.WantError(t, err, "of an invalid entry is not read")
}
