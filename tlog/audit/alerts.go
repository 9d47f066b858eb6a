package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/tlog"
)

// A Code says, for programs, what an alert is about. Later releases may add codes.
type Code string

const (
	// ArtifactChanged is an identifier and stated version with another digest,
	// or with none, in any of the host's manifests.
	ArtifactChanged Code = "artifact_changed"
	// URLChanged is an entry with another url, even under a new version, or one
	// added on an origin that is new to its identifier.
	URLChanged Code = "url_changed"
	// AttestationRemoved is an issuer that no longer signs for a type of attestation,
	// or a contributor whose signature for it has become invalid.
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
	// RecordUnreadable is a record of which a blob is missing, edited or unusable.
	// It is also the reason of that record's verdict.
	RecordUnreadable Code = "record_unreadable"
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
	keys     map[string][]Key              // by URL, each publisher's last known
	contents map[entryKey][]catalog.Digest // by identifier and version, as last pinned; sorted
}

func newTimeline() *timeline {
	return &timeline{byURL: map[string]*view{}, keys: map[string][]Key{}, contents: map[entryKey][]catalog.Digest{}}
}

// versioned leaves out the type, so that changing it hides no swap.
func (e *entry) versioned() entryKey {
	return entryKey{identifier: e.Identifier(), version: e.Version()}
}

func (t *timeline) add(v *view) {
	keys, signing := slices.Clone(v.keys), map[string]bool{}
	for _, k := range keys {
		signing[identity.Domain(k.Signer)] = true
	}
	if before := cmp.Or(t.previous(v), t.last); before != nil {
		for _, k := range t.keys[before.Leaf.URL] {
			if !signing[identity.Domain(k.Signer)] {
				keys = append(keys, k)
			}
		}
	}
	t.keys[v.Leaf.URL] = keys
	t.last, t.byURL[v.Leaf.URL] = v, v
	pinned := map[entryKey][]catalog.Digest{}
	for _, e := range v.entries {
		if key := e.versioned(); e.content != "" && (e.content != unread || t.contents[key] == nil) {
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
	if !mayHold(now.snapshot.Verdict) && (release || before != nil && mayHold(before.snapshot.Verdict)) {
		l.raise(SignatureRemoved, "the snapshot signature does not verify: %s", now.snapshot.Message)
	}
	switch {
	case before != nil:
		t.compareKeys(l, before, now)
		l.compareEntries(before, pairs)
	case release && t.last != nil:
		l.raise(ManifestAdded, "a new manifest was released under %s", cmp.Or(now.Leaf.URL, "no URL"))
		t.compareKeys(l, t.last, now)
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
		if e.content == unread || e.child != "" && slices.Contains(known, unread) {
			continue
		}
		if _, same := slices.BinarySearch(known, e.content); len(known) > 0 && !same && !carried[pin{e.versioned(), e.content}] {
			l.raise(ArtifactChanged, "%s: version %s was %s, and is now %s", e.name(), e.Version(), known[0], cmp.Or(e.content, "not pinned"))
		}
	}
}

func (t *timeline) compareKeys(l *alertList, before, now *view) {
	known, signers, byPublisher := map[Key]bool{}, maps.Clone(before.unproven), map[string]Key{}
	for _, k := range t.keys[before.Leaf.URL] {
		known[k], signers[k.Signer], byPublisher[identity.Domain(k.Signer)] = true, true, k
	}
	for _, k := range now.keys {
		if former, ok := byPublisher[identity.Domain(k.Signer)]; ok && !known[k] {
			l.raise(KeyChanged, "signed by %s, and before by %s", k.describe(), former.describe())
		}
	}
	// Or naming a signer that nobody can look up would shed a signature unseen.
	for _, signer := range slices.Sorted(maps.Keys(now.unproven)) {
		if former, ok := byPublisher[identity.Domain(signer)]; ok && !signers[signer] {
			l.raise(KeyChanged, "said to be signed by %s, whose keys the log lacks, and before by %s", signer, former.describe())
		}
	}
}

func (k Key) describe() string {
	if k.Thumbprint == "" {
		return k.Signer
	}
	return k.Signer + " with the key " + k.Thumbprint
}
