package audit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/identity"
	"github.com/ardsign/ardsign/internal/text"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A Code says, for programs, what an alert is about. Later releases may add codes.
type Code string

const (
	// ArtifactChanged is an identifier and stated version with another digest,
	// or with none, in any of the host's manifests.
	ArtifactChanged Code = "artifact_changed"
	// URLChanged is an entry with another url, even under a new version.
	URLChanged Code = "url_changed"
	// AttestationRemoved is an issuer that no longer signs for a type of attestation.
	AttestationRemoved Code = "attestation_removed"
	// SignatureRemoved is a snapshot or a publisher's signature that no longer
	// verifies, or a contributor's that is gone.
	SignatureRemoved Code = "signature_removed"
	// KeyChanged is a publisher that signs with a new key or SPIFFE ID.
	KeyChanged Code = "key_changed"
	// ManifestAdded is a release under a URL that is new to its host.
	ManifestAdded Code = "manifest_added"
	// Unlogged is a live manifest that is no release in the log.
	Unlogged Code = "unlogged"
	// Superseded is a live manifest that a later release should have replaced.
	Superseded Code = "superseded"
	// LogInconsistent is the code for an [InconsistencyError].
	LogInconsistent Code = "log_inconsistent"
)

// An Alert is something that a person should look at. It proves no harm: a
// publisher may rotate a key or move a server.
type Alert struct {
	Code Code   `json:"code"`
	Host string `json:"host,omitempty"`
	// Message may quote a manifest, so escape it for display.
	Message string `json:"message"`
}

// A timeline is what a host's earlier records leave to compare the next with.
type timeline struct {
	last     *view
	byURL    map[string]*view
	contents map[entryKey][]catalog.Digest // by identifier and version, as last pinned; sorted
}

func newTimeline() *timeline {
	return &timeline{byURL: map[string]*view{}, contents: map[entryKey][]catalog.Digest{}}
}

// versioned leaves out the type, so that changing it hides no swap.
func (e *entry) versioned() entryKey {
	return entryKey{identifier: e.Identifier(), version: e.Version()}
}

func (t *timeline) add(v *view) {
	t.last, t.byURL[v.Leaf.URL] = v, v
	pinned := map[entryKey][]catalog.Digest{}
	for _, e := range v.entries {
		if key := e.versioned(); key.version != "" && e.content != "" {
			pinned[key] = append(pinned[key], e.content)
		}
	}
	for key, digests := range pinned {
		slices.Sort(digests)
		t.contents[key] = digests
	}
}

// previous returns the record to compare v with, or nil. An observation always
// has a URL, and so continues the releases that name none.
func (t *timeline) previous(v *view) *view {
	same, unnamed := t.byURL[v.Leaf.URL], t.byURL[""]
	if v.Leaf.Kind == tlog.Observation && unnamed != nil && (same == nil || same.Leaf.Kind == tlog.Observation && same.Index < unnamed.Index) {
		return unnamed
	}
	return same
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
	if l.raised == nil {
		l.raised = map[Alert]bool{}
	}
	if !l.raised[a] {
		l.raised[a], l.alerts = true, append(l.alerts, a)
	}
}

func (t *timeline) alerts(before, now *view, pairs []pair) []Alert {
	l := &alertList{host: now.Leaf.Host}
	release := now.Leaf.Kind == tlog.Release
	if now.snapshot.Status != verify.Verified && (release || before != nil && before.snapshot.Status == verify.Verified) {
		l.raise(SignatureRemoved, "the snapshot signature does not verify: %s", now.snapshot.Message)
	}
	switch {
	case before != nil:
		l.compareKeys(before.keys, now.keys)
		l.compareEntries(before, pairs)
	case release && t.last != nil:
		l.raise(ManifestAdded, "a new manifest was released under %s", cmp.Or(now.Leaf.URL, "no URL"))
		l.compareKeys(t.last.keys, now.keys)
	}
	t.compareContents(l, before, now)
	return l.alerts
}

// compareContents raises a swap once for each manifest that makes it.
func (t *timeline) compareContents(l *alertList, before, now *view) {
	type pin struct {
		entryKey
		content catalog.Digest
	}
	carried := map[pin]bool{}
	if before != nil {
		for _, e := range before.entries {
			carried[pin{e.versioned(), e.content}] = true
		}
	}
	for _, e := range now.entries {
		known := t.contents[e.versioned()]
		if _, same := slices.BinarySearch(known, e.content); len(known) > 0 && !same && !carried[pin{e.versioned(), e.content}] {
			l.raise(ArtifactChanged, "%s: version %s was %s, and is now %s", e.name(), e.Version(), known[0], cmp.Or(e.content, "not pinned"))
		}
	}
}

func (l *alertList) compareKeys(old, now []Key) {
	known, byPublisher := map[Key]bool{}, map[string]Key{}
	for _, k := range old {
		known[k], byPublisher[identity.Domain(k.Signer)] = true, k
	}
	for _, k := range now {
		if former, ok := byPublisher[identity.Domain(k.Signer)]; ok && !known[k] {
			l.raise(KeyChanged, "signed by %s, and before by %s", k.describe(), former.describe())
		}
	}
}

func (k Key) describe() string {
	if k.Thumbprint == "" {
		return k.Signer
	}
	return k.Signer + " with the key " + k.Thumbprint
}

// compareEntries holds an entry that was added beside others of its identifier
// against the last of those: a reader may well take it for their successor.
func (l *alertList) compareEntries(before *view, pairs []pair) {
	siblings := map[entryKey]*entry{}
	for _, e := range before.entries {
		siblings[entryKey{identifier: e.Identifier()}] = e
		siblings[entryKey{identifier: e.Identifier(), typ: e.Type()}] = e
	}
	for _, p := range pairs {
		if p.now == nil {
			continue
		}
		id := p.now.Identifier()
		if old := cmp.Or(p.old, siblings[entryKey{identifier: id, typ: p.now.Type()}], siblings[entryKey{identifier: id}]); old != nil {
			l.compareEntry(old, p.now)
		}
	}
}

func (l *alertList) compareEntry(old, now *entry) {
	if old.URL() != now.URL() {
		l.raise(URLChanged, "%s: moved from %s to %s", now.name(), cmp.Or(old.URL(), "inline data"), cmp.Or(now.URL(), "inline data"))
	}
	if old.authentic && !now.authentic {
		l.raise(SignatureRemoved, "%s: no longer verifies: %s", now.name(), now.verdict.Message)
	}
	oldContributors, oldAttestations := old.signedClaims()
	contributors, attestations := now.signedClaims()
	for _, c := range oldContributors {
		if !slices.Contains(contributors, c) {
			l.raise(SignatureRemoved, "%s: the signature of %s is gone", now.name(), c)
		}
	}
	for _, a := range oldAttestations {
		if _, kept := slices.BinarySearchFunc(attestations, a, attestation.compare); !kept {
			l.raise(AttestationRemoved, "%s: the %s attestation of %s is gone", now.name(), a.typ, a.issuer)
		}
	}
}
