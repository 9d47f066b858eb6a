package lint

import (
	"fmt"

	"github.com/ardsign/ardsign/internal/base/text"
)

// A Severity says whether a finding fails the run.
type Severity string

const (
	// Error breaks a MUST of ARD, or keeps an entry from being found, fetched or verified.
	Error Severity = "error"
	// Warning breaks a SHOULD or a rule of AI Catalog alone, or costs some trust.
	Warning Severity = "warning"
)

// A Finding is one thing to mend. Its text may quote the manifest.
type Finding struct {
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`
	// Location is a JSON pointer, a URL, or URL#pointer in a nested manifest.
	Location string `json:"location"`
	Message  string `json:"message"`
	Fix      string `json:"mend"`
}

// A Report lists findings: those on how the manifest is served, those on its
// root, then each entry's.
type Report struct {
	Source   string    `json:"source"`
	Route    string    `json:"route,omitempty"`
	Errors   int       `json:"errors"`
	Warnings int       `json:"warnings"`
	Findings []Finding `json:"findings"`
}

// A rule is a kind of finding, with its usual mend. docs/lint.md lists them.
type rule struct {
	severity Severity
	code     string
	mend     string
}

const signAgain = "run ardsign sign again"

// Rules on the manifest's members.
var (
	entriesEmpty        = rule{Warning, "entries_empty", `list a resource in "entries"`}
	entryMalformed      = rule{Error, "entry_malformed", `give the entry "identifier", "type", and "url" or "data", within the limits`}
	entryDuplicate      = rule{Error, "entry_duplicate", "remove one, or give each its own version"}
	identifierRepeated  = rule{Warning, "identifier_repeated", "give each type its own identifier, such as NAME;mcp and NAME;a2a"}
	identifierInvalid   = rule{Error, "identifier_invalid", "write it as urn:air:DOMAIN:NAME"}
	typeInvalid         = rule{Error, "type_invalid", "give the artifact's media type, such as application/mcp-server-card+json"}
	urlInvalid          = rule{Error, "url_invalid", "give an absolute https URL with no user name"}
	memberMissing       = rule{Error, "member_missing", ""}
	memberInvalid       = rule{Error, "member_invalid", ""}
	numberUnsafe        = rule{Error, "number_unsafe", "write the number as a string"}
	queriesCount        = rule{Warning, "representative_queries", "add 2 to 5 questions that a user might ask of this resource"}
	specVersion         = rule{Warning, "spec_version", `write "specVersion": "1.0"`}
	hostMissing         = rule{Warning, "host_missing", `add "host": {"displayName": "NAME", "identifier": "did:web:DOMAIN"}`}
	tooManyFindings     = rule{Error, "too_many_findings", "mend these, and run lint again"}
	extensionKey        = rule{Warning, "extension_key", "use a URL or a reverse-DNS name, such as com.example.region"}
	nestingInvalid      = rule{Error, "nested_invalid", "point a nested entry at a manifest that does not lead back to this one, within the limits"}
	trustManifestEmpty  = rule{Warning, "trust_manifest_empty", "sign it, add a claim to it, or remove it"}
	attestationUnpinned = rule{Warning, "attestation_unpinned", "run ardsign sign, or give the document with ardsign attest --file"}
)

// Rules on identities and signatures.
var (
	identityMissing     = rule{Warning, "identity_missing", "run ardsign keygen, then ardsign sign"}
	identityMisaligned  = rule{Error, "identity_misaligned", ""}
	identityUnsupported = rule{Warning, "identity_unsupported", "sign as a root did:web, with no path or port"}
	didUnresolved       = rule{Error, "did_unresolved", ""}
	didNoKey            = rule{Warning, "did_no_key", "add a P-256 key with ardsign keygen or ardsign did add"}
	publisherForeign    = rule{Warning, "publisher_foreign", "put your own domain in the identifier, or copy the entry as its publisher signed it"}
	unsigned            = rule{Warning, "unsigned", "run ardsign sign"}
	snapshotMissing     = rule{Warning, "snapshot_missing", "run ardsign sign with the snapshot format"}
	releaseOnly         = rule{Warning, "release_only", "sign without --release-only, unless the entry is meant to be mirrored"}
	artifactUnpinned    = rule{Warning, "artifact_unpinned", "point the entry at a document with stable bytes, and sign again"}
	expiresSoon         = rule{Warning, "expires_soon", "run ardsign sign --force"}
	expired             = rule{Error, "expired", signAgain}
	unchecked           = rule{Warning, "unchecked", "run without --offline, or supply the file with --map or --did-doc"}
)

// Rules on what is served.
var (
	notFound          = rule{Error, "not_found", ""}
	wellKnownMissing  = rule{Warning, "well_known_missing", "also serve the manifest at /.well-known/ard.json"}
	contentType       = rule{Warning, "content_type", "serve it as application/ai-catalog+json or application/json"}
	corsMissing       = rule{Warning, "cors_missing", "send Access-Control-Allow-Origin: *"}
	manifestsDisagree = rule{Warning, "manifests_disagree", "serve the same file at both paths, or redirect ai-catalog.json to ard.json"}
	crawlerBlocked    = rule{Warning, "crawler_blocked", "exempt the manifest and /.well-known/ from bot rules and challenges"}
	urlDead           = rule{Error, "url_dead", "deploy the document, or correct its address"}
	urlRestricted     = rule{Warning, "url_restricted", "serve it to a plain GET with no login, if everyone should be able to read it"}
	urlHTML           = rule{Warning, "url_html", "deploy the document; the site may be answering a missing path with a page"}
	digestDrifted     = rule{Error, "digest_drifted", "if the change is yours, raise the version and run ardsign sign --repin; if not, restore the document"}
)

// as returns r with another severity.
func (r rule) as(s Severity) rule {
	r.severity = s
	return r
}

// mended returns r with a mend for the case at hand, if there is one.
func (r rule) mended(mend string) rule {
	if mend != "" {
		r.mend = mend
	}
	return r
}

// A list gathers the findings of one place.
type list []Finding

func (l *list) add(r rule, location, format string, args ...any) {
	const longest = 600 // a manifest's own text could be megabytes
	*l = append(*l, Finding{r.severity, r.code, text.Shorten(location, longest),
		text.Shorten(fmt.Sprintf(format, args...), longest), text.Shorten(r.mend, longest)})
}

func (l list) report(source, route string) *Report {
	r := &Report{Source: source, Route: route, Findings: l}
	for _, f := range l {
		if f.Severity == Error {
			r.Errors++
		} else {
			r.Warnings++
		}
	}
	return r
}
