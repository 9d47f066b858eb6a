package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

// maxDiff keeps a rewritten artifact from flooding a report.
const maxDiff = 50

// Diff lists how an entry and its artifact differ from what the lock holds.
// It is empty if they do not, or if the lock knows nothing of the entry.
func (l *Lock) Diff(in Input) (lines []string) {
	approved, d := l.check(in)
	if d != nil {
		lines, approved = d.Diff, closest(l.entries[in.Entry.Claimed().Identifier()], in.Entry.Claimed())
	}
	if approved != nil && in.Artifact != nil && in.Artifact.Digest != "" {
		lines = append(lines, approved.artifactDiff(in.Artifact)...)
	}
	return lines
}

// check denies an entry that differs from what was approved. For an unsigned
// one that does not, it returns the approval.
func (l *Lock) check(in Input) (*approval, *Decision) {
	if l == nil {
		return nil, nil
	}
	e := in.Entry
	approvals := l.entries[e.Claimed().Identifier()]
	switch {
	case e.Authentic():
		return nil, l.checkKeys(in, approvals)
	case e.Verdict().Status != verify.Unsigned || len(approvals) == 0:
		return nil, nil
	}
	current := withoutTrust(e.Claimed())
	canonical, err := current.Canonical()
	for _, a := range approvals {
		if err == nil && a.Entry != "" && a.Entry.Matches(canonical) {
			return a, nil
		}
	}
	was := closest(approvals, e.Claimed())
	if was.Entry == "" {
		return nil, changed("the entry was signed when it was approved, and is now unsigned", keyDiff(was.Keys, nil))
	}
	return nil, changed("the entry changed since it was approved, and its artifact was not compared", diff("", was.EntryCopy, current))
}

// checkKeys holds an entry to its own approved keys or, if it is new, to its
// publisher's. An entry that was approved unsigned is not let off by gaining a
// signature, since whoever takes over a domain can publish a key there.
func (l *Lock) checkKeys(in Input, approvals []*approval) *Decision {
	e := in.Entry
	approved, keys := l.keys[e.Claimed().Publisher()], signingKeys(in)
	if len(approvals) > 0 {
		approved = nil
		for _, a := range approvals {
			approved = union(approved, a.Keys)
		}
		if len(approved) == 0 {
			lines := diff("", closest(approvals, e.Claimed()).EntryCopy, withoutTrust(e.Claimed()))
			return changed("the entry was unsigned when it was approved, and is now signed", append(keyDiff(nil, keys), lines...))
		}
	}
	if len(approved) > 0 && slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(approved, key) }) {
		return changed("the entry is signed with a key that was not approved", keyDiff(approved, keys))
	}
	return nil
}

// closest picks the approval to show a difference from, if there is any.
func closest(approvals []*approval, e *catalog.Entry) *approval {
	if len(approvals) == 0 {
		return nil
	}
	i := slices.IndexFunc(approvals, func(a *approval) bool { return a.Type == e.Type() && a.Version == e.Version() })
	return approvals[max(i, 0)]
}

func (a *approval) checkArtifact(in Input) *Decision {
	switch {
	case a.Artifact == "" && in.AllowUnpinned:
		return nil
	case a.Artifact == "":
		return deny(lockRule, NotVerified, "the entry was approved without its artifact; --allow-unpinned accepts that")
	case in.Artifact == nil:
		return &Decision{CheckArtifact: true}
	case in.Artifact.Digest == "":
		return deny(lockRule, NotVerified, "the approved artifact cannot be checked: %v", in.Artifact.Err)
	case in.Artifact.Digest == a.Artifact && in.Artifact.Err == nil:
		return nil
	}
	return changed("the artifact changed since it was approved", a.artifactDiff(in.Artifact))
}

func (a *approval) artifactDiff(current *Artifact) []string {
	if a.Artifact == current.Digest {
		return nil
	}
	lines := []string{"artifact: " + cmp.Or(string(a.Artifact), "none") + " -> " + string(current.Digest)}
	if content := copyOf(current.Content); content != "" && a.ArtifactCopy != "" {
		lines = append(lines, diff("artifact", a.ArtifactCopy, content)...)
	}
	return lines
}

func changed(what string, lines []string) *Decision {
	d := deny(lockRule, LockChanged, "%s; review it, then approve it with ardsign pin", what)
	if d.Diff = lines; len(lines) > maxDiff {
		d.Diff = append(lines[:maxDiff:maxDiff], "…")
	}
	return d
}

func diff(prefix string, old, current jsondoc.Value) (lines []string) {
	for _, change := range jsondoc.Diff(old, current) {
		lines = append(lines, prefix+change.String())
	}
	return lines
}

func keyDiff(old, current []string) []string {
	list := func(keys []string) string {
		if len(keys) == 0 {
			return "none"
		}
		return strings.Join(keys, ", ")
	}
	return []string{"keys: " + list(old) + " -> " + list(current)}
}
