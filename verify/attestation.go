package verify

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vincent-petithory/dataurl"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// An AttestationStatus says what is known of an attestation's bytes.
type AttestationStatus string

const (
	// AttestationVerified is signed, and the bytes match.
	AttestationVerified AttestationStatus = "verified"
	// AttestationMismatched is signed, but the bytes differ.
	AttestationMismatched AttestationStatus = "mismatch"
	// AttestationUnavailable is signed and pinned, but could not be fetched.
	AttestationUnavailable AttestationStatus = "unavailable"
	// AttestationUnpinned is signed, but has no usable digest.
	AttestationUnpinned AttestationStatus = "unpinned"
	// AttestationUnchecked is signed and pinned, and was not fetched.
	AttestationUnchecked AttestationStatus = "unchecked"
	// AttestationUnsigned stands in a trust manifest that did not verify.
	AttestationUnsigned AttestationStatus = "unsigned"
)

// An Attestation is a document, such as an audit report, that a party points
// to. Its bytes are checked; what it says is not.
type Attestation struct {
	Type string `json:"type"`
	// Issuer is the verified signer of the trust manifest that lists it, or "".
	Issuer string `json:"issuer,omitempty"`
	// Role is the issuer's.
	Role Role `json:"role,omitempty"`
	// SelfAsserted is false only for the signed word of another domain than
	// the publisher's.
	SelfAsserted bool              `json:"selfAsserted"`
	Digest       catalog.Digest    `json:"digest,omitempty"`
	Status       AttestationStatus `json:"status"`
	// Reason repeats the status, unless that is verified.
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	URI     string `json:"-"`
	// SignedAt and ExpiresAt are those of the issuer's signature.
	SignedAt  time.Time `json:"-"`
	ExpiresAt time.Time `json:"-"`

	size    jsondoc.Value
	stalled bool
}

func (a *Attestation) set(status AttestationStatus, message string) {
	if a.Status, a.Reason, a.Message = status, Reason(status), message; status == AttestationVerified {
		a.Reason = ""
	}
}

func (a *Attestation) disown() {
	a.Issuer, a.Role, a.SelfAsserted = "", "", true
	a.set(AttestationUnsigned, "no verified signature covers it")
}

func (e *Entry) addAttestations(t claims.TrustManifest, s Signature) {
	count := 0
	for v := range t.Attestations.Elements() {
		if count++; count > limit.Attestations.Max {
			return // the trust manifest is malformed
		}
		a := Attestation{
			Type: v.Get("type").Text(), URI: v.Get("uri").Text(), size: v.Get("size"),
			Issuer: s.Signer, Role: s.Role, SelfAsserted: identity.Domain(s.Signer) == e.claimed.Publisher(),
		}
		var err error
		switch a.Digest, err = catalog.ParseDigest(v.Get("digest").Text()); {
		case !s.ok():
			a.disown()
		case v.Get("digest") == "":
			a.set(AttestationUnpinned, "it has no digest")
		case err != nil:
			a.set(AttestationUnpinned, err.Error())
		default:
			a.set(AttestationUnchecked, "it was not fetched")
		}
		i := slices.IndexFunc(e.attestations, func(b Attestation) bool {
			return a.Issuer == b.Issuer && a.Type == b.Type && a.URI == b.URI && a.Digest == b.Digest && a.size == b.size
		})
		if i < 0 {
			i, e.attestations = len(e.attestations), append(e.attestations, a)
		}
		if kept := &e.attestations[i]; s.ok() && (kept.SignedAt.IsZero() || s.IssuedAt.After(kept.SignedAt)) {
			kept.SignedAt, kept.ExpiresAt = s.IssuedAt, s.ExpiresAt
		}
	}
}

// CheckAttestation reads attestation i of [Entry.Attestations], if it is
// unchecked and the entry is not invalid. A mismatch in the publisher's own
// makes the entry invalid; one that cannot be fetched does not, since reports
// often sit behind a login.
func (v *Verifier) CheckAttestation(ctx context.Context, e *Entry, i int) {
	a := &e.attestations[i]
	if a.Status != AttestationUnchecked || e.verdict.Status == Invalid {
		return
	}
	// Else a silent host could cost a timeout for each of an issuer's attestations.
	if slices.ContainsFunc(e.attestations, func(b Attestation) bool { return b.stalled && b.Issuer == a.Issuer }) && !strings.HasPrefix(a.URI, "data:") {
		a.set(AttestationUnavailable, "it was not fetched, since another of its issuer's timed out")
		return
	}
	a.set(v.readAttestation(ctx, a))
	if a.Status == AttestationMismatched && a.Role == Publisher {
		e.verdict = AttestationMismatch.because("the attestation %q does not match: %s", a.Type, a.Message)
	}
}

func (v *Verifier) readAttestation(ctx context.Context, a *Attestation) (AttestationStatus, string) {
	bound, sized := limit.Attestation, false
	if size, err := strconv.ParseFloat(string(a.size), 64); err == nil && size >= 0 && size <= float64(bound.Max) {
		bound, sized = limit.Size{Name: "signed size", Max: int64(size)}, true
	}
	hasher := a.Digest.Hasher()
	var err error
	if strings.HasPrefix(a.URI, "data:") {
		var inline *dataurl.DataURL
		if inline, err = dataurl.DecodeString(a.URI); err != nil {
			return AttestationUnavailable, fmt.Sprintf("its data: URI cannot be read: %v", err)
		}
		_, err = bound.Copy(hasher, strings.NewReader(string(inline.Data)))
	} else {
		_, err = fetch.Do(ctx, v.opts.HTTPClient, fetch.Request{URL: a.URI, Limit: bound}, hasher)
	}
	switch a.stalled = fetch.IsStall(err); {
	case sized && bound.Met(err):
		return AttestationMismatched, err.Error()
	case err != nil:
		return AttestationUnavailable, problem.Describe(err)
	case hasher.Digest() != a.Digest:
		return AttestationMismatched, fmt.Sprintf("it has the digest %s, but %s was signed", hasher.Digest(), a.Digest)
	}
	return AttestationVerified, ""
}
