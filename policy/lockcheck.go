package policy

import (
	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// maxDiff keeps a rewritten artifact from flooding a report.
const maxDiff = 50

// AllowsKey reports whether the lock has nothing against the key of a verified
// signature: either it is approved, or the lock has no word on the keys of the signer's domain.
func (l *Lock) AllowsKey(s verify.Signature) bool {
	if l == nil {
		return true
	}
	pin := l.publishers[origin.Site(identity.Domain(s.Signer))]
	return !pin.holdsSnapshots() || containsAll(pin.Keys, []string{keyOf(s)})
}

// holdsSnapshots reports whether a snapshot must be signed with one of pin's keys. Version 1
// did not record that key for a publisher whose entries were all unsigned. pin may be nil.
func (pin *publisherPin) holdsSnapshots() bool {
	return pin != nil && (!pin.implied || len(pin.Keys) > 0)
}

// check denies an entry that differs from what was approved. For an unsigned
// one that does not, it returns the approval.
func (l *Lock) check(in Input) (*approval, *Decision) {
	switch {
	case l == nil:
		return nil, nil
	case in.Entry.Authentic():
		return nil, l.checkSigned(in)
	case in.Entry.Verdict().Status == verify.Unsigned:
		return l.checkUnsigned(in)
	}
	return nil, nil
}

func (l *Lock) checkSigned(in Input) *Decision {
	e := in.Entry.Claimed()
	pin := l.publishers[identity.Owner(e.Identifier())]
	if pin == nil {
		return nil
	}
	approved := l.approvalsOf(e.Identifier())
	keys := signingKeys(in)

	// Gaining a signature lets no entry off, since whoever takes over a domain can publish a key there.
	if len(approved.list) > 0 && !approved.signed {
		lines := append(keyDiff(nil, keys), entryDiff(approved.closest(releaseOf(e)), e)...)
		return changed("the entry was unsigned when it was approved, and is now signed", lines)
	}
	if d := checkKeys(pin.Keys, keys); d != nil {
		return d
	}
	if len(approved.keys) > 0 {
		if d := checkKeys(approved.keys, keys); d != nil {
			return d
		}
	}
	if !pin.Exact && !approved.exact {
		return nil
	}

	// The entry holds its artifact's digest, so the same entry has the same artifact.
	a := approved.byEntry[heldEntry{signed: true, digest: entryDigest(withoutTrust(e))}]
	if a == nil || a.Entry == "" {
		return changed("each release is to be reviewed, and this one was not", entryDiff(approved.closest(releaseOf(e)), e))
	}
	if in.Artifact != nil && in.Artifact.Err == nil && a.Artifact != "" {
		return a.checkArtifact(in)
	}
	return nil
}

func checkKeys(approved, keys []string) *Decision {
	switch {
	case containsAll(approved, keys):
		return nil
	case len(approved) == 0:
		return changed("the publisher had no key when it was approved, and now signs with one", keyDiff(nil, keys))
	}
	return changed("the entry is signed with a key that was not approved", keyDiff(approved, keys))
}

func (l *Lock) checkUnsigned(in Input) (*approval, *Decision) {
	e := in.Entry.Claimed()
	approved := l.approvalsOf(e.Identifier())
	if len(approved.list) == 0 {
		return nil, nil
	}
	pin := l.publishers[identity.Owner(e.Identifier())]

	a := approved.matchUnsigned(e)
	if a == nil {
		was := approved.closest(releaseOf(e))
		if was.isSigned() && pin != nil {
			return nil, changed("the entry was signed when it was approved, and is now unsigned", keyDiff(pin.Keys, nil))
		}
		return nil, changed("the entry changed since it was approved, and its artifact was not compared", entryDiff(was, e))
	}

	// A snapshot can meet a rule, so its key must be approved too.
	if !pin.holdsSnapshots() {
		return a, nil
	}
	if d := checkKeys(pin.Keys, signingKeys(in)); d != nil {
		return nil, d
	}
	return a, nil
}

// matchUnsigned returns the approval of an unsigned entry, or nil.
func (index *approvals) matchUnsigned(e *catalog.Entry) *approval {
	entry := withoutTrust(e)
	if a := index.byEntry[heldEntry{digest: entryDigest(entry)}]; a != nil {
		return a
	}
	// A filtered manifest adds the digest that the lock approved, and that changes nothing.
	a := index.byEntry[heldEntry{digest: entryDigest(entry.Without("digest"))}]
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

func (a *approval) checkArtifact(in Input) *Decision {
	switch {
	case a.Artifact == "" && in.AllowUnpinned:
		return nil
	case a.Artifact == "":
		return deny(lockRule, NotVerified, "the entry was approved without its artifact; option AllowUnpinned accepts that")
	case in.Artifact == nil:
		return &Decision{CheckArtifact: true}
	case in.Artifact.Digest == "":
		return deny(lockRule, NotVerified, "the approved artifact cannot be checked: %v", in.Artifact.Err)
	case in.Artifact.Digest != a.Artifact || in.Artifact.Err != nil:
		return changed("the artifact changed since it was approved", a.artifactDiff(in.Artifact))
	}
	return a.checkArtifactCopy(in.Artifact)
}

// checkArtifactCopy denies an artifact that has the approved digest, unless it
// is also what the lock showed its reviewer. Otherwise an edit of the digest
// alone would approve bytes that nobody read.
func (a *approval) checkArtifactCopy(artifact *Artifact) *Decision {
	// A caller that hands over no bytes has the digest alone checked. Package gate always hands them over.
	if a.isInline() || artifact.Content == nil || a.DigestOnly && a.ArtifactCopy == jsondoc.Absent {
		return nil
	}
	current := copyOf(artifact)
	switch {
	case jsondoc.Equal(a.ArtifactCopy, current):
		return nil
	case a.ArtifactCopy == jsondoc.Absent:
		return changed("the lock's copy of the artifact is missing", nil)
	case current == jsondoc.Absent:
		return changed("the lock has a copy, but its digest approves an artifact that cannot be compared with one", nil)
	}
	return changed("the lock's copy is not the artifact that its digest approves", a.artifactDiff(artifact))
}

// hasContent reports whether all the bytes of an artifact are at hand.
func hasContent(artifact *Artifact) bool {
	return artifact != nil && artifact.Digest != "" && (len(artifact.Content) > 0 || artifact.Digest.Matches(nil))
}

// copyOf returns an artifact in canonical form, if it is JSON that is small enough to review.
func copyOf(artifact *Artifact) jsondoc.Value {
	if !hasContent(artifact) || int64(len(artifact.Content)) > limit.LockCopy.Max {
		return jsondoc.Absent
	}
	doc, err := jsondoc.Parse(artifact.Content)
	if err != nil {
		return jsondoc.Absent
	}
	canonical, err := doc.Root.Canonical()
	if err != nil {
		return jsondoc.Absent
	}
	return jsondoc.Value(canonical)
}

func changed(what string, lines []string) *Decision {
	d := deny(lockRule, LockChanged, "%s; review it, then approve it with ardsign pin", what)
	d.Diff = lines
	if len(lines) > maxDiff {
		d.Diff = append(lines[:maxDiff:maxDiff], "…")
	}
	return d
}
