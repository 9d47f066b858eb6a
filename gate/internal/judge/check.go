package judge

import (
	"fmt"
	"time"

	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// The reasons that arise outside package verify.
const (
	NotLogged             verify.Reason = "not_logged"
	ProofInvalid          verify.Reason = "proof_invalid"
	ProofUnavailable      verify.Reason = "proof_unavailable"
	ManifestUnavailable   verify.Reason = "manifest_unavailable"
	NotPublished          verify.Reason = "not_published"
	RolledBack            verify.Reason = "rolled_back"
	Withdrawn             verify.Reason = "withdrawn"
	KeyChanged            verify.Reason = "key_changed"
	HistoryUnavailable    verify.Reason = "history_unavailable"
	ProvenanceUnavailable verify.Reason = "provenance_unavailable"
	LogInvalid            verify.Reason = "log_invalid"
)

// A result is the outcome of a check, from worst to best. The zero value fails.
type result uint8

const (
	fail result = iota
	// unknown means that nothing speaks against the entry, but some evidence is missing.
	unknown
	pass
)

// A check is the answer to one question about an entry. The zero value fails.
type check struct {
	result result
	// reason says why a check did not pass. The policy's check has a denial in its place.
	reason verify.Verdict
	denial *policy.Decision
	// until is when a passed check lapses, or zero if it does not.
	until time.Time
}

var passed = check{result: pass}

// combine returns the first failure or, without one, the first unknown. If every
// check passes, so does their combination, until the first of them lapses.
func combine(first check, others ...check) check {
	combined := first
	for _, c := range others {
		switch {
		case c.result < combined.result:
			combined = c
		case combined.result == pass:
			combined.until = lapse.Earliest(combined.until, c.until)
		}
	}
	return combined
}

// invalid returns a check that fails because something is wrong.
func invalid(reason verify.Reason, format string, args ...any) check {
	message := fmt.Sprintf(format, args...)
	return check{reason: verify.Verdict{Status: verify.Invalid, Reason: reason, Message: message}}
}

// notPublished returns a check that fails because the publisher does not offer the entry.
func notPublished(format string, args ...any) check {
	message := fmt.Sprintf(format, args...)
	return check{reason: verify.Verdict{Status: verify.Unsigned, Reason: NotPublished, Message: message}}
}

// unavailable returns a check that is unknown because something could not be had.
func unavailable(reason verify.Reason, format string, args ...any) check {
	message := fmt.Sprintf(format, args...)
	return check{result: unknown, reason: verify.Verdict{Status: verify.Inconclusive, Reason: reason, Message: message}}
}

// message says why c did not pass.
func (c check) message() string {
	if c.denial != nil {
		return c.denial.Message
	}
	return c.reason.Message
}

// asDenial returns a check that did not pass in the terms of a policy.
func (c check) asDenial() policy.Decision {
	if c.denial != nil {
		return *c.denial
	}
	message := fmt.Sprintf("the entry is %s: %s", c.reason.Status, c.reason.Message)
	return denial(policy.NotVerified, message, c.result == unknown)
}

// denial returns a decision against an entry that no rule of the policy made.
func denial(reason policy.Reason, message string, outage bool) policy.Decision {
	return policy.Decision{Rule: "default", Reason: reason, Message: message, Outage: outage}
}

// lacksKeys reports whether a signature could not be judged for want of its signer's keys.
func lacksKeys(v verify.Verdict) bool {
	return v.Reason == verify.IdentityUnavailable || v.Reason == verify.BundleMissing
}
