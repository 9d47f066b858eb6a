package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vincent-petithory/dataurl"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/stall"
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
	// AttestationExpired is signed, but past its "validUntil". It is not fetched.
	AttestationExpired AttestationStatus = "expired"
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
	URI     string `json:"uri,omitempty"`
	// SignedAt is that of the issuer's signature. ExpiresAt is that signature's
	// end, or the attestation's "validUntil" if that comes first.
	SignedAt  time.Time `json:"-"`
	ExpiresAt time.Time `json:"-"`

	size       jsondoc.Value
	validUntil jsondoc.Value
	stalled    bool
}

func (a *Attestation) set(status AttestationStatus, message string) {
	a.Status, a.Reason, a.Message = status, Reason(status), message
	if status == AttestationVerified {
		a.Reason = ""
	}
}

func (a *Attestation) disown() {
	a.Issuer, a.Role, a.SelfAsserted = "", "", true
	a.set(AttestationUnsigned, "no verified signature covers it")
}

// isSuperseded reports whether the signer of s has since signed another trust
// manifest for this release. Only one that verifies counts, since anyone can add any other.
func (e *Entry) isSuperseded(s *Signature) bool {
	return s.ok() && slices.ContainsFunc(e.signatures, func(other Signature) bool {
		return other.ok() && other.Signer == s.Signer && other.IssuedAt.After(s.IssuedAt)
	})
}

// addAttestations lists those of t, whose signature has the verdict s.
func (e *Entry) addAttestations(t claims.TrustManifest, s Signature, now time.Time) {
	count := 0
	for v := range t.Attestations.Elements() {
		count++
		if count > limit.Attestations.Max {
			return // the trust manifest is malformed
		}
		a := newAttestation(v, s, now)
		a.SelfAsserted = a.SelfAsserted || e.isPublisher(s.Signer)

		// A party lists one attestation in each format.
		if !slices.ContainsFunc(e.attestations, a.isSame) {
			e.attestations = append(e.attestations, a)
		}
	}
}

func (a Attestation) isSame(b Attestation) bool {
	return a.Issuer == b.Issuer && a.Type == b.Type && a.URI == b.URI && a.Digest == b.Digest &&
		a.size == b.size && a.validUntil == b.validUntil
}

func newAttestation(v jsondoc.Value, s Signature, now time.Time) Attestation {
	a := Attestation{
		Type: v.Get("type").Text(), URI: v.Get("uri").Text(), size: v.Get("size"), validUntil: v.Get("validUntil"),
	}
	var digestErr error
	a.Digest, digestErr = catalog.ParseDigest(v.Get("digest").Text())
	if !s.ok() {
		a.disown()
		return a
	}
	a.Issuer, a.Role, a.SignedAt, a.ExpiresAt = s.Signer, s.Role, s.IssuedAt, s.ExpiresAt

	switch {
	case v.Get("digest") == "":
		a.set(AttestationUnpinned, "it has no digest")
	case digestErr != nil:
		a.set(AttestationUnpinned, digestErr.Error())
	default:
		a.set(AttestationUnchecked, "it was not fetched")
	}
	if a.validUntil != "" {
		a.applyValidUntil(now)
	}
	return a
}

func (a *Attestation) applyValidUntil(now time.Time) {
	end, err := claims.ParseTime(a.validUntil.Text())
	if err != nil {
		// The issuer meant it to end, and nothing says that it has not.
		a.set(AttestationExpired, "validUntil: "+err.Error())
		return
	}
	if a.ExpiresAt.IsZero() || end.Before(a.ExpiresAt) {
		a.ExpiresAt = end
	}
	if !now.Before(end) {
		a.set(AttestationExpired, "it was valid until "+text.Time(end))
	}
}

// CheckAttestation reads attestation i of [Entry.Attestations], if it is
// unchecked and the entry is not invalid. A mismatch in the publisher's own
// makes the entry invalid; one that cannot be fetched does not, since reports
// often sit behind a login.
func (v *Verifier) CheckAttestation(ctx context.Context, e *Entry, i int) {
	if e.attestations[i].Status == AttestationUnchecked {
		_ = v.ReadAttestation(ctx, e, i, nil) // the outcome is in its status
	}
}

// ReadAttestation is [Verifier.CheckAttestation] for a caller that wants the
// bytes, also of one that is verified already. They go to w before they are
// known to match: use them only if the error is nil.
func (v *Verifier) ReadAttestation(ctx context.Context, e *Entry, i int, w io.Writer) error {
	a := &e.attestations[i]
	if e.verdict.Status == Invalid {
		return errors.New("the attestations of an invalid entry are not read")
	}
	switch {
	case a.Status != AttestationUnchecked && a.Status != AttestationVerified:
	case e.hasStalled(a.Issuer) && !a.isInline():
		// Else a silent host could cost a timeout for each of an issuer's attestations.
		a.set(AttestationUnavailable, "it was not fetched, since another of its issuer's timed out")
	default:
		v.compareAttestation(ctx, a, w)
	}
	if a.Status == AttestationMismatched && a.Role == Publisher {
		e.verdict = AttestationMismatch.because("the attestation %q does not match: %s", a.Type, a.Message)
	}

	switch a.Status {
	case AttestationVerified:
		return nil
	case AttestationUnavailable:
		return problem.Unavailable.Errorf("the attestation %q is unavailable: %s", a.Type, a.Message)
	}
	return problem.Refused.Errorf("the attestation %q has the status %s: %s", a.Type, a.Status, a.Message)
}

func (e *Entry) hasStalled(issuer string) bool {
	return slices.ContainsFunc(e.attestations, func(a Attestation) bool { return a.stalled && a.Issuer == issuer })
}

func (a *Attestation) isInline() bool { return strings.HasPrefix(a.URI, "data:") }

// compareAttestation sets a's status by the bytes at its URI.
func (v *Verifier) compareAttestation(ctx context.Context, a *Attestation, w io.Writer) {
	bound := limit.Attestation
	size, err := strconv.ParseFloat(string(a.size), 64)
	hasSize := err == nil && size >= 0 && size <= float64(bound.Max)
	if hasSize {
		bound = limit.Size{Name: "signed size", Max: int64(size)}
	}

	var got catalog.Digest
	if a.isInline() {
		got, err = sumDataURI(a.URI, bound, a.Digest, w)
	} else {
		got, err = v.download(ctx, fetch.Request{URL: a.URI, Limit: bound}, a.Digest, w)
	}
	a.stalled = stall.Is(err)
	switch {
	case hasSize && bound.Met(err):
		// Longer bytes than were signed for are other bytes.
		a.set(AttestationMismatched, err.Error())
	case err != nil:
		a.set(AttestationUnavailable, problem.Describe(err))
	case got != a.Digest:
		a.set(AttestationMismatched, fmt.Sprintf("it has the digest %s, but %s was signed", got, a.Digest))
	default:
		a.set(AttestationVerified, "")
	}
}

// sumDataURI is [Verifier.download] for a data: URI.
func sumDataURI(uri string, bound limit.Size, like catalog.Digest, w io.Writer) (catalog.Digest, error) {
	inline, err := dataurl.DecodeString(uri)
	if err != nil {
		return "", fmt.Errorf("its data: URI cannot be read: %w", err)
	}
	hasher := like.Hasher()
	_, err = bound.Copy(tee(hasher, w), bytes.NewReader(inline.Data))
	return hasher.Digest(), err
}
