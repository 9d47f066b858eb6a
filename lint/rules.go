package lint

import (
	"fmt"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
)

// A rule is a kind of finding, with its usual fix. docs/lint.md lists them.
type rule struct {
	severity Severity
	code     string
	// fix is formatted for each finding, since the rules are made before the
	// program has chosen how to spell the options that they name.
	fix func() string
}

func newRule(severity Severity, code, fix string, args ...any) rule {
	return rule{severity, code, func() string { return fmt.Sprintf(fix, args...) }}
}

// as returns r with another severity.
func (r rule) as(s Severity) rule {
	r.severity = s
	return r
}

// withFix returns r with a fix for the case at hand, if there is one.
func (r rule) withFix(fix string) rule {
	if fix != "" {
		r.fix = func() string { return fix }
	}
	return r
}

const signAgain = "run ardsign sign again"

// Rules on the manifest's members.
var (
	entriesEmpty   = newRule(Warning, "entries_empty", `list a resource in "entries"`)
	entryMalformed = newRule(Error, "entry_malformed",
		`give the entry "identifier", "type", and "url" or "data", within the limits`)
	entryDuplicate = newRule(Error, "entry_duplicate", "remove one, or give each its own version")
	entryWithdrawn = newRule(Error, "entry_withdrawn",
		"remove the entry, give it a new version, or undo the withdrawal with ardsign withdraw")
	identifierRepeated = newRule(Warning, "identifier_repeated",
		"give each type its own identifier, such as urn:air:DOMAIN:NAME:mcp and urn:air:DOMAIN:NAME:agent")
	identifierInvalid = newRule(Error, "identifier_invalid", "write it as urn:air:DOMAIN:NAME")
	typeInvalid       = newRule(Error, "type_invalid",
		"give the artifact's media type, such as application/mcp-server-card+json")
	urlInvalid    = newRule(Error, "url_invalid", "give an absolute https URL with no user name")
	memberMissing = newRule(Error, "member_missing", "")
	memberInvalid = newRule(Error, "member_invalid", "")
	memberRemoved = newRule(Warning, "member_removed", "")
	numberUnsafe  = newRule(Error, "number_unsafe", "write the number as a string")
	queriesCount  = newRule(Warning, "representative_queries",
		"add 2 to 5 questions that a user might ask of this resource")
	specVersion = newRule(Warning, "spec_version", `write "specVersion": %q`, catalog.SpecVersion)
	hostMissing = newRule(Warning, "host_missing",
		`add "host": {"displayName": "NAME", "identifier": "did:web:DOMAIN"}`)
	versionPlaceholder = newRule(Error, "version_placeholder", "")
	tooManyFindings    = newRule(Error, "too_many_findings", "fix these, and run lint again")
	extensionKey       = newRule(Warning, "extension_key", "use a URL or a reverse-DNS name, such as com.example.region")
	nestingInvalid     = newRule(Error, "nested_invalid",
		"point a nested entry at a manifest that does not lead back to this one, within the limits")
)

// Rules on cards.
var (
	cardInvalid     = newRule(Error, "card_invalid", "point the entry at the card, which is one JSON object")
	cardVersion     = newRule(Warning, "card_version", "give the entry and its card the same version")
	endpointMissing = newRule(Warning, "endpoint_missing", "")
	endpointInvalid = newRule(Warning, "endpoint_invalid", "give a fixed https URL and a standard transport, or remove it")
	endpointLocal   = newRule(Warning, "endpoint_local", "give the server's public https URL")
)

// Rules on identities, signatures and attestations.
var (
	identityMissing     = newRule(Warning, "identity_missing", "run ardsign keygen, then ardsign sign")
	identityMisaligned  = newRule(Error, "identity_misaligned", "")
	identityUnsupported = newRule(Warning, "identity_unsupported", "sign as a root did:web, with no path or port")
	didUnresolved       = newRule(Error, "did_unresolved", "")
	didNoKey            = newRule(Warning, "did_no_key", "add a P-256 key with ardsign keygen or ardsign did add")
	publisherForeign    = newRule(Warning, "publisher_foreign",
		"put your own domain in the identifier, or copy the entry as its publisher signed it")
	unsigned        = newRule(Warning, "unsigned", "run ardsign sign")
	snapshotMissing = newRule(Warning, "snapshot_missing", "run ardsign sign with the snapshot format")
	releaseOnly     = newRule(Warning, "release_only",
		"sign without %s, unless the entry is meant to be mirrored", option.ReleaseOnly)
	artifactUnpinned = newRule(Warning, "artifact_unpinned",
		"point the entry at a document with stable bytes, and sign again")
	trustManifestEmpty  = newRule(Warning, "trust_manifest_empty", "sign it, add a claim to it, or remove it")
	attestationUnpinned = newRule(Warning, "attestation_unpinned",
		"run ardsign sign, or give ardsign attest the document with %s", option.Content)
	attestationExpired = newRule(Warning, "attestation_expired", "attach a current one with ardsign attest, or remove it")
	statementInvalid   = newRule(Warning, "statement_invalid",
		"ask the assessor for a new one, or remove it with ardsign attest")
	expiresSoon = newRule(Warning, "expires_soon", "run ardsign sign with %s", option.Force)
	expired     = newRule(Error, "expired", signAgain)
	unchecked   = newRule(Warning, "unchecked",
		"run without %s, or supply the file with %s or %s", option.Offline, option.Maps, option.DIDDocuments)
)

const logAgain = "run ardsign log append after each signing, and publish the new proof beside the manifest"

// Rules on the log proof.
var (
	proofMissing = newRule(Warning, "proof_missing", logAgain)
	proofInvalid = newRule(Warning, "proof_invalid", logAgain)
	proofStale   = newRule(Warning, "proof_stale", logAgain)
)

// Rules on what is served.
var (
	notFound          = newRule(Error, "not_found", "deploy the manifest at this address")
	wellKnownMissing  = newRule(Warning, "well_known_missing", "also serve the manifest at /.well-known/ard.json")
	contentType       = newRule(Warning, "content_type", "serve it as application/ai-catalog+json or application/json")
	corsMissing       = newRule(Warning, "cors_missing", "send Access-Control-Allow-Origin: *")
	manifestsDisagree = newRule(Warning, "manifests_disagree",
		"serve the same file at both paths, or redirect ai-catalog.json to ard.json")
	crawlerBlocked = newRule(Warning, "crawler_blocked",
		"exempt the manifest and /.well-known/ from bot rules and challenges")
	urlDead       = newRule(Error, "url_dead", "deploy the document, or correct its address")
	urlRestricted = newRule(Warning, "url_restricted",
		"serve it to a plain GET with no login, if everyone should be able to read it")
	urlHTML = newRule(Warning, "url_html",
		"deploy the document; the site may be answering a missing path with a page")
	digestDrifted = newRule(Error, "digest_drifted",
		"if the change is yours, raise the version and run ardsign sign with %s; if not, restore the document", option.Repin)
)
