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
//	      attestations: [{type: SOC2-Type2, issuers: [did:web:assessor.example]}]
//	deny:
//	  - name: withdrawn
//	    match: {identifier: [urn:air:acme.example:mcp:legacy]}
//
// An entry is allowed when it is verified, no deny matches, at least one rule
// matches, and every rule that matches is met. All else is denied.
//
// A rule in `mode: warn` takes no part in that, and only reports what it would
// deny. An exception waives what named rules require of some entries, until a
// date. `access` says which callers of a gateway may use which allowed entries.
// docs/policy.md describes every key.
package policy

import (
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/verify"
)

// A Policy is a parsed policy file. It is safe for concurrent use, and the
// zero value denies everything.
type Policy struct {
	rules      []*rule
	deny       []*rule
	exceptions []*exception
	reviews    []*review
	access     []*accessItem
	hasAccess  bool
	readAs     map[string]mediatype.Type
	warnings   []string
	digest     catalog.Digest
}

// Warnings describes what in the file is unlikely to do what its author meant,
// such as an exception that can never match. Each starts with its line and column.
func (p *Policy) Warnings() []string { return slices.Clone(p.warnings) }

// Digest returns the SHA-256 digest of the file.
func (p *Policy) Digest() catalog.Digest { return p.digest }

// HasDenials reports whether the policy has a `deny`.
func (p *Policy) HasDenials() bool { return len(p.deny) > 0 }

// DenialsOnly returns a policy that allows whatever p's `deny` leaves.
func (p *Policy) DenialsOnly() *Policy {
	return &Policy{rules: []*rule{{name: defaultRule, release: true}}, deny: p.deny, readAs: p.readAs}
}

// TypeOf returns the media type that an entry is read as. That is its own,
// unless it is application/json and the policy's readAs names the entry.
func (p *Policy) TypeOf(e *catalog.Entry) string {
	if p == nil {
		return e.Type()
	}
	readAs, named := p.readAs[e.Identifier()]
	if named && mediatype.Parse(e.Type()) == mediatype.JSON {
		return string(readAs)
	}
	return e.Type()
}

// NamesIssuer reports whether a rule lists issuer under `issuers`. Anyone can
// add an attestation to an entry, so one from another party means nothing here.
func (p *Policy) NamesIssuer(issuer string) bool {
	return slices.ContainsFunc(p.rules, func(r *rule) bool { return r.namesIssuer(issuer) })
}

// An Input is all that a decision rests on.
type Input struct {
	Entry *verify.Entry
	// Now is the time of the decision. It must be set.
	Now time.Time
	// Logged says that a verified proof logs the entry under its own publisher.
	Logged bool
	// ProofUnavailable says that Logged is false only because the proof could not be fetched.
	ProofUnavailable bool
	// Enclosing is the snapshot of a manifest that holds the entry's manifest
	// inline, if there is one.
	Enclosing verify.Signature
	// ChainIntact says that an unbroken chain of signatures and digests leads to
	// the entry from the root of the domain that was resolved, or that the source
	// is no domain. `snapshot: true` is not met without it.
	ChainIntact bool
	// ChainBreak says, for a message, why ChainIntact is false.
	ChainBreak string
	// ChainUnavailable says that the chain is broken only by an identity that could not be fetched.
	ChainUnavailable bool

	// Source is the domain or URL at which the entry was found, or "" for a manifest that the caller handed over.
	// If Lock pins that source, the entry's publisher must have been approved from it.
	Source string
	// ListedBy holds the domains, URLs and identifiers of all that serves, hosts or links the entry's
	// manifest. If the entry names no publisher, a deny or a requirement for one of theirs holds for it.
	ListedBy []string
	// Lock, if set, holds what a person approved.
	Lock *Lock
	// Successors are the publisher's keys that follow, by its log, from those that Lock pins.
	Successors []string
	// Artifact is what was read after a [Decision] asked for it.
	Artifact *Artifact
	// Provenance is what was verified after a [Decision] asked for it.
	Provenance *Provenance
	// Vars holds the user's values for the variables of the entry's card, by name.
	Vars map[string]string
	// AllowUnpinned accepts a locked entry that was approved without its artifact.
	AllowUnpinned bool
	// Bare is set by the commands, if Entry stands for a URL or a command that their user typed.
	Bare *bare.Server
}

// An Artifact is the outcome of [verify.Verifier.CheckArtifact].
type Artifact struct {
	Digest catalog.Digest
	Err    error
	// Content is the bytes that were read. Without them, a lock that holds the
	// artifact denies the entry, and so does a rule that reads endpoints or the artifact.
	Content []byte
	// TooLarge says that Content is empty because the bytes were too many to hold.
	// A lock has no copy of such an artifact, and checks its digest alone.
	TooLarge bool
}

// Provenance is the outcome of verifying the Sigstore bundles that an entry's
// publisher attached to it.
type Provenance struct {
	// Builds has one item for each bundle that verified, and whose subject is
	// the entry's artifact or a package that its card pins.
	Builds []Build
	// Packages holds the digest of each package in the card, and "" for one that has none.
	Packages []catalog.Digest
	// Err says why any other bundle did not count, or why none could be verified.
	Err error
}

// A Build says where a release was built, by the certificate in a Sigstore bundle.
type Build struct {
	// Issuer is the OIDC issuer, such as https://token.actions.githubusercontent.com.
	Issuer string
	// Repository is the source repository's URL.
	Repository string
	// RepositoryID is the host's number for the repository, which a later owner of its name does not get.
	RepositoryID string
	// Ref is the Git ref that was built, such as refs/tags/v1.2.0.
	Ref string
	// Workflow is the URL of the workflow that signed, then "@" and its ref. It
	// may be a reusable workflow of another repository.
	Workflow string
	// Subjects holds the digests, of those that were asked about, that the bundle vouches for.
	Subjects []catalog.Digest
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
	EndpointNotAllowed Reason = "endpoint_not_allowed"
	SignatureTooOld    Reason = "signature_too_old"
	ToolsNotPinned     Reason = "tools_not_pinned"
	ProvenanceMissing  Reason = "provenance_missing"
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
	// Until is when the first signature, attestation, review, exception or time limit
	// that an allowance rests on lapses, or zero if none does.
	Until time.Time
	// Outage says that the entry is denied only because something could not be
	// fetched. Nothing that is known speaks against it.
	Outage bool
	// Exception names the exception without which an allowed entry would be
	// denied. If it needs several, commas part their names.
	Exception string
	// Warnings lists what the rules in `mode: warn` would deny the entry for,
	// and which of its grounds end within 14 days.
	Warnings []string
	// Reviews holds the policy's own `reviews` that an allowance rests on. Their Status is [Reviewed].
	Reviews []verify.Attestation
	// Tools says which tools and prompts of an allowed server may be used.
	Tools ToolRules

	// CheckAttestations lists attestations of the entry to check before asking again.
	CheckAttestations []int
	// CheckArtifact asks for the artifact. It is set only once all that
	// can be known without the artifact allows the entry.
	CheckArtifact bool
	// CheckProvenance asks for [Input.Provenance]. It is set only once the artifact is verified.
	CheckProvenance bool

	// description and others are what [Decision.Failures] adds to Rule, Reason and Message.
	description string
	others      []Failure
}

// The names under which no rule of the file decides.
const (
	defaultRule = "default"
	lockRule    = "lock"
)
