package lock

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// A Refusal says how an entry differs from what was approved.
type Refusal struct {
	Message string
	// Diff has one changed value to a line.
	Diff []string
}

// maxDiff keeps a rewritten artifact from flooding a report.
const maxDiff = 50

func refuse(what string, diff []string) *Refusal {
	if len(diff) > maxDiff {
		diff = append(diff[:maxDiff:maxDiff], "…")
	}
	return &Refusal{Message: what + "; review it, then approve it with ardsign pin", Diff: diff}
}

// Check holds an entry to what was approved of it and of its publisher.
//
// Check returns an Approval only for an unsigned entry that equals an approved
// one. The caller must then hold the artifact to [Approval.CheckArtifact]. If both
// results are nil, the lock neither approves nor refuses the entry.
func (l *Lock) Check(ev Evidence) (*Approval, *Refusal) {
	switch {
	case ev.Bare != nil:
		return l.checkServer(ev.Bare, ev.Entry.Claimed().Version())
	case l == nil:
		return nil, nil
	case ev.Entry.Authentic():
		return nil, l.checkSigned(ev)
	case ev.Entry.Verdict().Status == verify.Unsigned:
		return l.checkUnsigned(ev)
	}
	return nil, nil
}

// Keys are those that a lock pins for a publisher.
type Keys struct{ Signing, Logs []string }

// KeysOf returns the keys that are pinned for a domain. l may be nil.
func (l *Lock) KeysOf(domain string) Keys {
	if l == nil || l.publishers[origin.Site(domain)] == nil {
		return Keys{}
	}
	pin := l.publishers[origin.Site(domain)]
	return Keys{Signing: slices.Clone(pin.Keys), Logs: slices.Clone(pin.Logs)}
}

// AllowsKey reports whether the lock has nothing against a domain's key: the key is
// approved or succeeds one that is, or the lock says nothing of the domain's keys.
func (l *Lock) AllowsKey(domain, key string, successors []string) bool {
	if l == nil {
		return true
	}
	pin := l.publishers[origin.Site(domain)]
	return !pin.holdsSnapshots() || slices.Contains(pin.allowedKeys(successors), key)
}

// allowedKeys returns pin's keys and, unless each release is to be reviewed, their successors.
func (pin *publisherPin) allowedKeys(successors []string) []string {
	if pin.Exact || len(successors) == 0 {
		return pin.Keys
	}
	return union(pin.Keys, successors)
}

// holdsSnapshots reports whether a snapshot must be signed with one of pin's keys. Version 1
// did not record that key for a publisher whose entries were all unsigned. pin may be nil.
func (pin *publisherPin) holdsSnapshots() bool {
	return pin != nil && (!pin.implied || len(pin.Keys) > 0)
}

func (l *Lock) checkSigned(ev Evidence) *Refusal {
	e := ev.Entry.Claimed()
	pin := l.publisherOf(e.Identifier())
	if pin == nil {
		return nil
	}
	approved := l.approvalsOf(e.Identifier())

	// Gaining a signature lets no entry off, since whoever takes over a domain can publish a key there.
	if len(approved.list) > 0 && !approved.signed {
		diff := append(keyDiff(nil, ev.signingKeys()), entryDiff(approved.closest(e), e)...)
		return refuse("the entry was unsigned when it was approved, and is now signed", diff)
	}
	if refusal := l.checkKeys(ev); refusal != nil {
		return refusal
	}
	if !pin.Exact && !approved.exact {
		return nil
	}

	// The entry holds its artifact's digest, so the same entry has the same artifact.
	a := approved.byFingerprint[fingerprint{signed: true, digest: entryDigest(withoutTrust(e))}]
	if a == nil || a.Entry == "" {
		return refuse("each release is to be reviewed, and this one was not", entryDiff(approved.closest(e), e))
	}
	if ev.Artifact != nil && ev.Artifact.Err == nil && a.Artifact != "" {
		return a.CheckArtifact(ev.Artifact)
	}
	return nil
}

// checkKeys refuses a key that is not pinned for the entry's publisher or, in version 1, for the entry.
func (l *Lock) checkKeys(ev Evidence) *Refusal {
	identifier := ev.Entry.Claimed().Identifier()
	pin := l.publisherOf(identifier)
	if pin == nil {
		return nil
	}
	keys := ev.signingKeys()
	approved := l.approvalsOf(identifier)
	switch {
	case len(approved.keys) > 0 && containsAll(pin.Keys, keys):
		return requireKeys(approved.keys, keys)
	case approved.exact:
		return requireKeys(pin.Keys, keys)
	}
	return requireKeys(pin.allowedKeys(ev.Successors), keys)
}

func requireKeys(approved, keys []string) *Refusal {
	switch {
	case containsAll(approved, keys):
		return nil
	case len(approved) == 0:
		return refuse("the publisher had no key when it was approved, and now signs with one", keyDiff(nil, keys))
	}
	return refuse("the entry is signed with a key that was not approved", keyDiff(approved, keys))
}

func (l *Lock) checkUnsigned(ev Evidence) (*Approval, *Refusal) {
	e := ev.Entry.Claimed()
	approved := l.approvalsOf(e.Identifier())
	if len(approved.list) == 0 {
		return nil, nil
	}
	pin := l.publisherOf(e.Identifier())

	a := approved.matchUnsigned(e)
	if a == nil {
		was := approved.closest(e)
		if was.isSigned() && pin != nil {
			return nil, refuse("the entry was signed when it was approved, and is now unsigned", keyDiff(pin.Keys, nil))
		}
		return nil, refuse("the entry changed since it was approved, and its artifact was not compared", entryDiff(was, e))
	}

	// A snapshot can meet a rule, so its key must be approved too.
	if pin.holdsSnapshots() {
		if refusal := requireKeys(pin.allowedKeys(ev.Successors), ev.signingKeys()); refusal != nil {
			return nil, refusal
		}
	}
	return a, nil
}

// matchUnsigned returns the approval of an unsigned entry, or nil.
func (set *approvalSet) matchUnsigned(e *catalog.Entry) *Approval {
	entry := withoutTrust(e)
	if a := set.byFingerprint[fingerprint{digest: entryDigest(entry)}]; a != nil {
		return a
	}
	// A filtered manifest adds the digest that the lock approved, and that changes nothing.
	a := set.byFingerprint[fingerprint{digest: entryDigest(entry.Without("digest"))}]
	if a != nil && a.Artifact != "" && a.Artifact == e.Digest() {
		return a
	}
	return nil
}

// entryDigest returns "" for an entry that has no canonical form, and so can have no approval.
func entryDigest(entry jsondoc.Value) catalog.Digest {
	canonical, err := entry.Canonical()
	if err != nil {
		return ""
	}
	return catalog.Sum(canonical)
}

// CheckArtifact refuses an artifact unless it has the approved digest and is what
// the lock showed its reviewer. Without the second check, an edit of the digest
// alone would approve bytes that nobody read.
func (a *Approval) CheckArtifact(artifact *Artifact) *Refusal {
	if artifact.Err != nil || artifact.Digest == "" || artifact.Digest != a.Artifact {
		return refuse("the artifact changed since it was approved", a.artifactDiff(artifact.Digest, artifact.reviewCopy()))
	}
	if a.isInline() {
		return nil // the entry's copy shows the artifact
	}
	if !artifact.TooLarge && !artifact.hasContent() {
		return &Refusal{Message: "the artifact's bytes are not at hand to compare with the lock's copy"}
	}

	current := artifact.reviewCopy()
	switch {
	case jsondoc.Equal(a.ArtifactCopy, current), a.DigestOnly && a.ArtifactCopy == jsondoc.Absent:
		return nil
	case a.ArtifactCopy == jsondoc.Absent:
		return refuse("the lock's copy of the artifact is missing", nil)
	case current == jsondoc.Absent:
		return refuse("the lock has a copy, but its digest approves an artifact that cannot be compared with one", nil)
	}
	return refuse("the lock's copy is not the artifact that its digest approves", a.artifactDiff(artifact.Digest, current))
}
