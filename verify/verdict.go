package verify

import (
	"fmt"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A Status is the outcome of a check. The zero Status is no success.
type Status string

const (
	// Verified means that every check passed.
	Verified Status = "verified"
	// Invalid means that something is wrong.
	Invalid Status = "invalid"
	// Inconclusive means that something needed could not be had.
	Inconclusive Status = "inconclusive"
	// Unsigned means that the party who counts signed nothing.
	Unsigned Status = "unsigned"
)

// A Reason says, for programs, why something is not verified. Later releases
// may add reasons, so decide by [Status].
type Reason string

// Reasons for [Invalid].
const (
	SignatureMalformed  Reason = "signature_malformed"
	SignatureInvalid    Reason = "signature_invalid"
	KeyNotAuthorized    Reason = "key_not_authorized"
	PublisherMismatch   Reason = "publisher_mismatch"
	OperatorMismatch    Reason = "operator_mismatch"
	SubjectMismatch     Reason = "subject_mismatch"
	EntryModified       Reason = "entry_modified"
	DigestMissing       Reason = "digest_missing"
	ArtifactMismatch    Reason = "artifact_mismatch"
	AttestationMismatch Reason = "attestation_mismatch"
	Expired             Reason = "expired"
	NotYetValid         Reason = "not_yet_valid"
	SVIDExpired         Reason = "svid_expired"
	EntryMalformed      Reason = "entry_malformed"
	EntryDuplicate      Reason = "entry_duplicate"
)

// Reasons for [Inconclusive].
const (
	IdentityUnavailable Reason = "identity_unavailable"
	ArtifactUnavailable Reason = "artifact_unavailable"
	ArtifactUnchecked   Reason = "artifact_unchecked"
	BundleMissing       Reason = "bundle_missing"
	ProfileUnsupported  Reason = "profile_unsupported"
)

// NotSigned is the reason for [Unsigned].
const NotSigned Reason = "unsigned"

// A Verdict is a status and, unless that is [Verified], the reason for it.
type Verdict struct {
	Status Status `json:"status"`
	Reason Reason `json:"reason,omitempty"`
	// Message is for people. It may quote the manifest, so escape it for display.
	Message string `json:"message,omitempty"`
}

var verified = Verdict{Status: Verified}

func (v Verdict) ok() bool { return v.Status == Verified }

func (r Reason) status() Status {
	switch r {
	case IdentityUnavailable, ArtifactUnavailable, ArtifactUnchecked, BundleMissing, ProfileUnsupported:
		return Inconclusive
	case NotSigned:
		return Unsigned
	default:
		return Invalid
	}
}

func (r Reason) because(format string, args ...any) Verdict {
	// A message may quote the manifest, where a string can be megabytes long.
	return Verdict{r.status(), r, text.Shorten(fmt.Sprintf(format, args...), 1000)}
}

func (r Reason) from(err error) Verdict { return r.because("%s", problem.Describe(err)) }
