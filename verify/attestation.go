package verify

import (
	"bytes"
	"cmp"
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
	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// An AttestationStatus says what is known of an attestation's bytes.
type AttestationStatus string

const (
	// AttestationVerified is signed, and the bytes match. A report that is not public is signed by its digest alone.
	AttestationVerified AttestationStatus = "verified"
	// AttestationMismatched is signed, but the bytes differ.
	AttestationMismatched AttestationStatus = "mismatch"
	// AttestationUnavailable is signed and pinned, but could not be fetched, or a login page stands in its place.
	AttestationUnavailable AttestationStatus = "unavailable"
	// AttestationUnpinned is signed, but has no usable digest.
	AttestationUnpinned AttestationStatus = "unpinned"
	// AttestationUnchecked is signed and pinned, and was not fetched.
	AttestationUnchecked AttestationStatus = "unchecked"
	// AttestationUnsigned stands in a trust manifest, or in an assessor's statement, that did not verify.
	AttestationUnsigned AttestationStatus = "unsigned"
	// AttestationExpired is signed, but past its "validUntil". It is not fetched.
	AttestationExpired AttestationStatus = "expired"
)

// An Attestation is a document, such as an audit report, that a party points
// to. Its bytes are checked; what it says is not.
type Attestation struct {
	Type string `json:"type"`
	// Issuer is the verified signer of the trust manifest that lists it or of the statement that it is, or "".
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
	// ValidUntil is the end that its issuer gave it, or zero.
	ValidUntil time.Time `json:"validUntil,omitzero"`
	// AttachedBy is set for an assessor's statement. It is the identity under which the publisher attached that.
	AttachedBy string `json:"-"`
	// SignedAt is that of the issuer's signature. ExpiresAt is that signature's
	// end, or ValidUntil if that comes first.
	SignedAt  time.Time `json:"-"`
	ExpiresAt time.Time `json:"-"`

	signature *Signature
	size      jsondoc.Value
	// endErr says why its "validUntil" cannot be read.
	endErr  error
	stalled bool
}

// Signature returns the verdict on the signature that covers a. If a has no Issuer, that says whose it claims to be.
func (a Attestation) Signature() Signature {
	if a.signature == nil {
		return Signature{}
	}
	return *a.signature
}

// AsPublishers returns an assessor's statement as the word of the publisher that attached
// it, for a reader who does not know that assessor. Any other attestation stays as it is.
func (a Attestation) AsPublishers() Attestation {
	if a.AttachedBy != "" && a.Issuer != "" {
		a.Issuer, a.Role, a.SelfAsserted = a.AttachedBy, Publisher, true
	}
	return a
}

func (a *Attestation) set(status AttestationStatus, message string) {
	a.Status, a.Reason, a.Message = status, Reason(status), message
	if status == AttestationVerified {
		a.Reason = ""
	}
}

func (a *Attestation) disown(why string) {
	a.Issuer, a.Role, a.SelfAsserted = "", "", true
	a.set(AttestationUnsigned, why)
}

// isSuperseded reports whether the signer of s has since signed another trust
// manifest for this release. Only one that verifies counts, since anyone can add any other.
func (e *Entry) isSuperseded(s *Signature) bool {
	return s.ok() && slices.ContainsFunc(e.signatures, func(other Signature) bool {
		return other.ok() && other.Signer == s.Signer && other.IssuedAt.After(s.IssuedAt)
	})
}

// addAttestations lists in e those of t, whose signature has the verdict s.
func (c *check) addAttestations(e *Entry, t claims.TrustManifest, s *Signature) {
	count := 0
	for v := range t.Attestations.Elements() {
		count++
		if count > limit.Attestations.Max {
			return // the trust manifest is malformed
		}
		a, digestErr := readAttestation(v)
		a.signature = s
		if st := c.statements[a.URI]; st != nil && s.Role == Publisher && !claims.DescribesArtifact(a.Type) {
			a.signature, digestErr = st.vouch(&a, e.claimed.Publisher(), s), nil
		}
		a.SignedAt, a.ExpiresAt = a.signature.IssuedAt, lapse.Earliest(a.signature.ExpiresAt, a.ValidUntil)
		if a.signature.ok() {
			a.Issuer, a.Role = a.signature.Signer, a.signature.Role
			a.SelfAsserted = origin.SameSite(identity.Domain(a.Issuer), e.claimed.Publisher())
			a.setUnfetched(digestErr, c.now)
		} else {
			a.disown(a.whyUnsigned(e.claimed, t))
		}
		// A party lists one attestation in each format.
		if !slices.ContainsFunc(e.attestations, a.isSame) {
			e.attestations = append(e.attestations, a)
		}
	}
}

func (a Attestation) isSame(b Attestation) bool {
	return a.Issuer == b.Issuer && a.Type == b.Type && a.URI == b.URI && a.Digest == b.Digest && a.size == b.size &&
		a.signature.Signer == b.signature.Signer && a.signature.Reason == b.signature.Reason &&
		a.AttachedBy == b.AttachedBy && a.ValidUntil.Equal(b.ValidUntil) && (a.endErr == nil) == (b.endErr == nil)
}

// readAttestation returns what an attestation claims. The error says why it has no usable digest.
func readAttestation(v jsondoc.Value) (a Attestation, digestErr error) {
	a = Attestation{Type: v.Get("type").Text(), URI: v.Get("uri").Text(), size: v.Get("size")}
	if end := v.Get("validUntil"); end != jsondoc.Absent {
		a.ValidUntil, a.endErr = claims.ParseTime(end.Text())
		if a.endErr == nil && a.ValidUntil.IsZero() {
			a.endErr = errors.New("it is the first instant of the calendar")
		}
	}
	if v.Get("digest") == jsondoc.Absent {
		return a, errors.New("it has no digest")
	}
	a.Digest, digestErr = catalog.ParseDigest(v.Get("digest").Text())
	return a, digestErr
}

// setUnfetched gives a signed attestation the status that it has before any request.
func (a *Attestation) setUnfetched(digestErr error, now time.Time) {
	switch {
	case a.endErr != nil:
		// The issuer meant it to end, and nothing says that it has not.
		a.set(AttestationExpired, "validUntil: "+a.endErr.Error())
	case !a.ValidUntil.IsZero() && !now.Before(a.ValidUntil):
		a.set(AttestationExpired, "it was valid until "+text.Time(a.ValidUntil))
	case digestErr != nil:
		a.set(AttestationUnpinned, digestErr.Error())
	case a.isPrivate():
		a.set(AttestationVerified, "the report is not public, and is signed by its digest")
	default:
		a.set(AttestationUnchecked, "it was not fetched")
	}
}

func (a *Attestation) isPrivate() bool { return claims.IsPrivate(a.Type, a.URI, a.Digest) }

// whyUnsigned says why a's signature does not count for e. t is the trust manifest that lists a.
func (a *Attestation) whyUnsigned(e *catalog.Entry, t claims.TrustManifest) string {
	s := a.signature
	if s.Status == Unsigned {
		return "no signature covers it"
	}
	what := "the signature of "
	if a.AttachedBy != "" {
		what = "the statement of "
	}
	what += text.Shorten(cmp.Or(s.Signer, "nobody"), 300)

	version := t.Subject.Get("version").Text()
	isAuthentic := s.Reason == SubjectMismatch || s.Reason == EntryModified
	isOfEarlierRelease := t.Subject.Get("identifier").Text() == e.Identifier() && version != e.Version()
	switch {
	case isAuthentic && isOfEarlierRelease && version != "" && a.AttachedBy == "":
		return fmt.Sprintf("%s signed for %s only", s.Signer, text.Shorten(version, 100))
	case s.Status == Inconclusive:
		return what + " cannot be checked: " + s.Message
	}
	return what + " does not hold: " + s.Message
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
	if a.isPrivate() && a.Status == AttestationVerified {
		return problem.Refused.Errorf("the attestation %q is not public", a.Type)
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
		// Whoever serves the report could as well answer 403, so to call a page an outage gives nothing away.
		request := fetch.Request{URL: a.URI, Limit: bound, RefuseHTML: true}
		got, err = fetch.Sum(ctx, v.opts.HTTPClient, request, a.Digest, w)
	}

	a.stalled = stall.Is(err)
	switch {
	case errors.Is(err, fetch.ErrHTML):
		a.set(AttestationUnavailable, err.Error()+", such as a login page, stands in its place")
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

// sumDataURI is [fetch.Sum] for a data: URI.
func sumDataURI(uri string, bound limit.Size, like catalog.Digest, w io.Writer) (catalog.Digest, error) {
	inline, err := dataurl.DecodeString(uri)
	if err != nil {
		return "", fmt.Errorf("its data: URI cannot be read: %w", err)
	}
	hasher := like.Hasher()
	_, err = bound.Copy(tee(hasher, w), bytes.NewReader(inline.Data))
	return hasher.Digest(), err
}
