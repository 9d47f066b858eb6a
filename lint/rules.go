package lint

// A rule is a kind of finding, with its usual fix. docs/lint.md lists them.
type rule struct {
	severity Severity
	code     string
	fix      string
}

// as returns r with another severity.
func (r rule) as(s Severity) rule {
	r.severity = s
	return r
}

// withFix returns r with a fix for the case at hand, if there is one.
func (r rule) withFix(fix string) rule {
	if fix != "" {
		r.fix = fix
	}
	return r
}

const signAgain = "run ardsign sign again"

// Rules on the manifest's members.
var (
	entriesEmpty   = rule{Warning, "entries_empty", `list a resource in "entries"`}
	entryMalformed = rule{Error, "entry_malformed",
		`give the entry "identifier", "type", and "url" or "data", within the limits`}
	entryDuplicate = rule{Error, "entry_duplicate", "remove one, or give each its own version"}
	entryWithdrawn = rule{Error, "entry_withdrawn",
		"remove the entry, give it a new version, or undo the withdrawal with ardsign withdraw"}
	identifierRepeated = rule{Warning, "identifier_repeated",
		"give each type its own identifier, such as NAME;mcp and NAME;a2a"}
	identifierInvalid = rule{Error, "identifier_invalid", "write it as urn:air:DOMAIN:NAME"}
	typeInvalid       = rule{Error, "type_invalid",
		"give the artifact's media type, such as application/mcp-server-card+json"}
	urlInvalid    = rule{Error, "url_invalid", "give an absolute https URL with no user name"}
	memberMissing = rule{Error, "member_missing", ""}
	memberInvalid = rule{Error, "member_invalid", ""}
	memberRemoved = rule{Warning, "member_removed", ""}
	numberUnsafe  = rule{Error, "number_unsafe", "write the number as a string"}
	queriesCount  = rule{Warning, "representative_queries",
		"add 2 to 5 questions that a user might ask of this resource"}
	specVersion     = rule{Warning, "spec_version", `write "specVersion": "1.0"`}
	hostMissing     = rule{Warning, "host_missing", `add "host": {"displayName": "NAME", "identifier": "did:web:DOMAIN"}`}
	tooManyFindings = rule{Error, "too_many_findings", "fix these, and run lint again"}
	extensionKey    = rule{Warning, "extension_key", "use a URL or a reverse-DNS name, such as com.example.region"}
	nestingInvalid  = rule{Error, "nested_invalid",
		"point a nested entry at a manifest that does not lead back to this one, within the limits"}
)

// Rules on cards.
var (
	cardInvalid     = rule{Error, "card_invalid", "point the entry at the card, which is one JSON object"}
	cardVersion     = rule{Warning, "card_version", "give the entry and its card the same version"}
	endpointMissing = rule{Warning, "endpoint_missing", ""}
	endpointInvalid = rule{Warning, "endpoint_invalid", "give a fixed https URL and a standard transport, or remove it"}
	endpointLocal   = rule{Warning, "endpoint_local", "give the server's public https URL"}
)

// Rules on identities, signatures and attestations.
var (
	identityMissing     = rule{Warning, "identity_missing", "run ardsign keygen, then ardsign sign"}
	identityMisaligned  = rule{Error, "identity_misaligned", ""}
	identityUnsupported = rule{Warning, "identity_unsupported", "sign as a root did:web, with no path or port"}
	didUnresolved       = rule{Error, "did_unresolved", ""}
	didNoKey            = rule{Warning, "did_no_key", "add a P-256 key with ardsign keygen or ardsign did add"}
	publisherForeign    = rule{Warning, "publisher_foreign",
		"put your own domain in the identifier, or copy the entry as its publisher signed it"}
	unsigned        = rule{Warning, "unsigned", "run ardsign sign"}
	snapshotMissing = rule{Warning, "snapshot_missing", "run ardsign sign with the snapshot format"}
	releaseOnly     = rule{Warning, "release_only",
		"sign without option ReleaseOnly, unless the entry is meant to be mirrored"}
	artifactUnpinned = rule{Warning, "artifact_unpinned",
		"point the entry at a document with stable bytes, and sign again"}
	trustManifestEmpty  = rule{Warning, "trust_manifest_empty", "sign it, add a claim to it, or remove it"}
	attestationUnpinned = rule{Warning, "attestation_unpinned",
		"run ardsign sign, or give ardsign attest the document with option Content"}
	attestationExpired = rule{Warning, "attestation_expired", "attach a current one with ardsign attest, or remove it"}
	expiresSoon        = rule{Warning, "expires_soon", "run ardsign sign with option Force"}
	expired            = rule{Error, "expired", signAgain}
	unchecked          = rule{Warning, "unchecked",
		"run without option Offline, or supply the file with option Maps or option DIDDocuments"}
)

const logAgain = "run ardsign log append after each signing, and publish the new proof beside the manifest"

// Rules on the log proof.
var (
	proofMissing = rule{Warning, "proof_missing", logAgain}
	proofInvalid = rule{Warning, "proof_invalid", logAgain}
	proofStale   = rule{Warning, "proof_stale", logAgain}
)

// Rules on what is served.
var (
	notFound          = rule{Error, "not_found", "deploy the manifest at this address"}
	wellKnownMissing  = rule{Warning, "well_known_missing", "also serve the manifest at /.well-known/ard.json"}
	contentType       = rule{Warning, "content_type", "serve it as application/ai-catalog+json or application/json"}
	corsMissing       = rule{Warning, "cors_missing", "send Access-Control-Allow-Origin: *"}
	manifestsDisagree = rule{Warning, "manifests_disagree",
		"serve the same file at both paths, or redirect ai-catalog.json to ard.json"}
	crawlerBlocked = rule{Warning, "crawler_blocked",
		"exempt the manifest and /.well-known/ from bot rules and challenges"}
	urlDead       = rule{Error, "url_dead", "deploy the document, or correct its address"}
	urlRestricted = rule{Warning, "url_restricted",
		"serve it to a plain GET with no login, if everyone should be able to read it"}
	urlHTML       = rule{Warning, "url_html", "deploy the document; the site may be answering a missing path with a page"}
	digestDrifted = rule{Error, "digest_drifted",
		"if the change is yours, raise the version and run ardsign sign with option Repin; if not, restore the document"}
)
