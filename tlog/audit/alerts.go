package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A Code says, for programs, what an alert is about. Later releases may add codes.
type Code string

const (
	// ArtifactChanged is an identifier and stated version with another digest,
	// or with none, in any of the host's manifests. It is also a live artifact
	// that differs from its digest.
	ArtifactChanged Code = "artifact_changed"
	// URLChanged is an entry on an origin that is new to its identifier, or a
	// version that has moved.
	URLChanged Code = "url_changed"
	// EndpointChanged is a card with an endpoint on an origin that is new to its
	// identifier, whatever the version.
	EndpointChanged Code = "endpoint_changed"
	// NotCompared is a new or changed nested manifest that cannot be read. A renewal
	// changes a nested manifest too, so a site is best logged from its folder.
	NotCompared Code = "not_compared"
	// AttestationRemoved is an issuer that no longer signs for a type of attestation,
	// or whose signature for it has become invalid.
	AttestationRemoved Code = "attestation_removed"
	// SignatureRemoved is a snapshot or a publisher's signature that no longer
	// verifies, or a contributor's that is gone.
	SignatureRemoved Code = "signature_removed"
	// ContributorInvalid is a signature or a statement in another party's name
	// that its stored keys refuse, or that it made about another publisher.
	ContributorInvalid Code = "contributor_invalid"
	// Expired is a live manifest in which its host's snapshot or signatures have expired.
	Expired Code = "expired"
	// KeyChanged is a publisher that signs with a new key or SPIFFE ID.
	KeyChanged Code = "key_changed"
	// KeyAdded is a live DID document that authorizes a new key.
	KeyAdded Code = "key_added"
	// LogChanged is a publisher's own log that another has replaced.
	LogChanged Code = "log_changed"
	// IdentityMissing is a host that signs as its DID, and serves no usable document for it.
	IdentityMissing Code = "identity_missing"
	// ManifestAdded is a release under a URL that is new to its host.
	ManifestAdded Code = "manifest_added"
	// Unlogged is a live manifest that is no release in the log.
	Unlogged Code = "unlogged"
	// Superseded is a live manifest that a later release should have replaced.
	Superseded Code = "superseded"
	// RecordUnreadable is a record of which a blob is missing, edited or unusable.
	// It is also the reason of that record's verdict.
	RecordUnreadable Code = "record_unreadable"
	// LogInconsistent is the code for an [InconsistencyError].
	LogInconsistent Code = "log_inconsistent"
)

// ignorable holds all codes but LogInconsistent: nothing can be read from such a log.
var ignorable = []Code{
	ArtifactChanged, URLChanged, EndpointChanged, NotCompared, AttestationRemoved, SignatureRemoved,
	KeyChanged, KeyAdded, LogChanged, IdentityMissing, ManifestAdded, Unlogged, Superseded, RecordUnreadable,
	ContributorInvalid, Expired,
}

func checkIgnored(codes []Code) error {
	for _, code := range codes {
		if !slices.Contains(ignorable, code) {
			var names []string
			for _, known := range ignorable {
				names = append(names, string(known))
			}
			return problem.BadInput.Errorf("%s: %q is no alert that can be ignored", option.Ignore, code).
				WithHint("the codes are %s", strings.Join(names, ", "))
		}
	}
	return nil
}

// An Alert is something that a person should look at. It proves no harm: a
// publisher may rotate a key or move a server.
type Alert struct {
	Code Code   `json:"code"`
	Host string `json:"host,omitempty"`
	// Message may quote a manifest, so escape it for display.
	Message string `json:"message"`
}

// An alertList holds one host's alerts, each once.
type alertList struct {
	host   string
	alerts []Alert
	raised map[Alert]bool
}

func (l *alertList) raise(code Code, format string, args ...any) {
	const maxQuote = 500
	for i, arg := range args {
		if s, ok := arg.(string); ok {
			args[i] = text.Shorten(s, maxQuote)
		}
	}
	a := Alert{code, l.host, fmt.Sprintf(format, args...)}
	if l.raised[a] {
		return
	}
	if l.raised == nil {
		l.raised = map[Alert]bool{}
	}
	l.raised[a] = true
	l.alerts = append(l.alerts, a)
}
