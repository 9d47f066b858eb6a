// Package policy decides which verified entries may be connected to. It makes
// no request and reads no file.
//
// A policy is YAML:
//
//	version: 1
//	rules:
//	  - name: regulated
//	    match: {type: [application/mcp-server-card+json]}
//	    require:
//	      attestations: [{type: SOC2-Type2}]
//	deny:
//	  - name: withdrawn
//	    match: {identifier: [urn:air:acme.example:mcp:legacy]}
//
// An entry is allowed when it is verified, no deny matches, at least one rule
// matches, and every rule that matches is met. All else is denied.
package policy

import (
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/verify"
)

// A Policy is a parsed policy file. It is safe for concurrent use, and the
// zero value denies everything.
type Policy struct {
	ordered []*rule // those that deny come first
}

type rule struct {
	name   string
	match  []condition
	denies bool

	attestations []attestationNeed
	signers      []string
	release      bool // accepts verify.CoversRelease
	snapshot     bool
	logged       bool
	cel          *expression
}

type attestationNeed struct {
	typ          string
	issuers      []string
	digests      []catalog.Digest
	signedWithin time.Duration
}

// An Input is all that a decision rests on.
type Input struct {
	Entry *verify.Entry
	// Now is the time of the decision. It must be set.
	Now time.Time
	// Logged says that a verified proof logs the entry under its own publisher.
	Logged bool
	// Enclosing is the snapshot of a manifest that holds the entry's manifest
	// inline, if there is one.
	Enclosing verify.Signature

	// Lock, if set, holds what a person approved.
	Lock *Lock
	// Artifact is what was read after a [Decision] asked for it.
	Artifact *Artifact
	// AllowUnpinned accepts a locked entry that was approved without its artifact.
	AllowUnpinned bool
}

// An Artifact is the outcome of [verify.Verifier.CheckArtifact].
type Artifact struct {
	Digest catalog.Digest
	Err    error
	// Content, if at hand, lets a lock show what changed.
	Content []byte
}

// A Reason says, for programs, why an entry is denied. Later releases may add reasons.
type Reason string

// The reasons for a denial.
const (
	NotVerified        Reason = "not_verified"
	SnapshotInvalid    Reason = "snapshot_invalid"
	Denied             Reason = "denied"
	NoRuleMatches      Reason = "no_rule_matches"
	NotCovered         Reason = "not_covered"
	SignerNotAllowed   Reason = "signer_not_allowed"
	SnapshotRequired   Reason = "snapshot_required"
	NotLogged          Reason = "not_logged"
	AttestationMissing Reason = "attestation_missing"
	CELFalse           Reason = "cel_false"
	CELError           Reason = "cel_error"
	LockChanged        Reason = "lock_changed"
)

// A Decision allows an entry, denies it, or asks for a check that needs a
// request. The zero value allows nothing.
type Decision struct {
	Allow bool
	// Rule names the first rule that matches an allowed entry, or the one that
	// denies. It is "default" or "lock" where no rule of the file decides.
	Rule    string
	Reason  Reason
	Message string
	// Diff lists what changed since a lock's approval, one value to a line.
	Diff []string
	// Until is when the first signature or time limit that an allowance rests
	// on lapses, or zero if none does.
	Until time.Time

	// CheckAttestations lists attestations of the entry to check before asking again.
	CheckAttestations []int
	// CheckArtifact asks for the artifact. It is set only once all else allows the entry.
	CheckArtifact bool
}

// The names under which no rule of the file decides.
const (
	defaultRule = "default"
	lockRule    = "lock"
)
