// Package lock records what a person approved, and holds entries to it. It
// makes no request and reads no file.
//
// A lock file is JSON with four sorted lists. "publishers" holds the keys that
// may sign for a site and the key of its log, "entries" the approved identifiers and releases,
// "tools" the tool lists of their MCP servers, and "servers" the URLs and commands that have no entry.
//
// A lock only narrows what a policy allows, except that an unsigned entry with
// exactly the approved bytes stands in for a verified one. [Lock.Check] and
// [Lock.CheckSource] apply that rule. [Propose] makes the next lock, and
// describes it to a reviewer.
package lock

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A Lock never changes once it is made, so it is safe for concurrent use. The zero value approves nothing.
type Lock struct {
	publishers map[string]*publisherPin // by identity.Owner
	entries    map[string]*approvalSet  // by identifier
	tools      map[string][]*toolPin    // by identifier, sorted by version
	servers    map[serverKey]*serverPin
	sources    sourceIndex

	digest catalog.Digest
	crlf   bool // the file's line ends, which Marshal keeps
	// hasQuery says that the file names a source with its query, which the next must not.
	hasQuery bool
}

// Digest returns the digest of the file that the lock was read from, or "" if there was none.
func (l *Lock) Digest() catalog.Digest {
	if l == nil {
		return ""
	}
	return l.digest
}

// copyToEdit returns a lock whose records can be added, replaced and removed without changing l.
func (l *Lock) copyToEdit() *Lock {
	return &Lock{
		publishers: clone(l.publishers), entries: clone(l.entries), tools: clone(l.tools), servers: clone(l.servers),
		crlf: l.crlf,
	}
}

// Equal reports whether two locks hold the same records, however their files are laid out.
func Equal(a, b *Lock) bool {
	return a.hasQuery == b.hasQuery && sameRecords(a.servers, b.servers) &&
		sameRecords(a.publishers, b.publishers) && sameRecords(a.entries, b.entries) && sameRecords(a.tools, b.tools)
}

func sameRecords[K comparable, V any](a, b map[K]V) bool {
	return maps.EqualFunc(a, b, func(x, y V) bool { return reflect.DeepEqual(x, y) })
}

// A publisherPin exists for each publisher of which anything is approved. It
// outlasts the publisher's entries, so that a new identifier is no way around it.
//
// The fields of each kind of record are in the order that the file has them.
type publisherPin struct {
	// Exact holds every signed entry of the publisher to an approved release.
	Exact bool `json:"exact,omitzero"`
	// Keys are named by KeyOf. With none, the publisher was approved unsigned.
	Keys []string `json:"keys"`
	// Logs holds the key of the publisher's own log, which vouches for the successors of Keys.
	Logs      []string `json:"logs,omitempty"`
	Note      string   `json:"note,omitempty"`
	Publisher string   `json:"publisher"`

	// implied is set where the file has no such record, as in version 1. The
	// keys are then those of the publisher's entries.
	implied bool
}

// An Approval is one release of an entry or, if it is Signed and has no Entry
// digest, whatever the publisher's keys sign under the identifier.
//
// The digests decide. The copies are what a reviewer reads, so each copy is held
// to its digest: EntryCopy when the file is read, and ArtifactCopy, which is
// reformatted, when the artifact is read.
type Approval struct {
	// Artifact is "" for an entry that was approved without its artifact.
	Artifact     catalog.Digest `json:"artifact,omitempty"`
	ArtifactCopy jsondoc.Value  `json:"artifactCopy,omitzero"`
	// DigestOnly comes from version 1, which could lack the copy of any artifact.
	DigestOnly bool           `json:"digestOnly,omitzero"`
	Entry      catalog.Digest `json:"entry,omitempty"`
	EntryCopy  jsondoc.Value  `json:"entryCopy,omitzero"`
	Identifier string         `json:"identifier"`
	// Keys come from version 1. They hold this entry until it is pinned again.
	Keys   []string `json:"keys,omitempty"`
	Note   string   `json:"note,omitempty"`
	Signed bool     `json:"signed,omitzero"`
	// Sources listed the entry when it was approved. Version 1 recorded none.
	Sources []string `json:"sources,omitempty"`
	Type    string   `json:"type,omitempty"`
	Version string   `json:"version,omitempty"`
}

func (a *Approval) isSigned() bool { return a.Signed || len(a.Keys) > 0 }

// isInline reports whether the artifact is a member of the entry, and so of the entry's copy.
func (a *Approval) isInline() bool { return a.EntryCopy.Get("data") != jsondoc.Absent }

func (a *Approval) release() claims.Release {
	return claims.Release{Identifier: a.Identifier, Type: a.Type, Version: a.Version}
}

// A fingerprint is what an entry must have to meet an approval.
type fingerprint struct {
	signed bool
	digest catalog.Digest
}

func (a *Approval) fingerprint() fingerprint { return fingerprint{a.isSigned(), a.Entry} }

// An approvalSet holds the approvals of one identifier. There may be thousands, so no check walks the list.
type approvalSet struct {
	list          []*Approval
	byFingerprint map[fingerprint]*Approval
	byRelease     map[claims.Release]*Approval
	newest        *Approval
	sources       []string

	signed bool     // some are signed
	exact  bool     // some are signed, and held to their digests
	keys   []string // from version 1
}

func newApprovalSet(list []*Approval) *approvalSet {
	slices.SortStableFunc(list, func(a, b *Approval) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Entry, b.Entry))
	})
	set := &approvalSet{list: list, byFingerprint: map[fingerprint]*Approval{}, byRelease: map[claims.Release]*Approval{}}
	for _, a := range list {
		set.byFingerprint[a.fingerprint()] = a
		set.byRelease[a.release()] = a
		if set.newest == nil || card.Newer(a.Version, set.newest.Version) {
			set.newest = a
		}
		set.sources = append(set.sources, a.Sources...)
		if a.isSigned() {
			set.signed = true
			set.exact = set.exact || a.Entry != ""
			set.keys = append(set.keys, a.Keys...)
		}
	}
	set.keys = union(set.keys)
	set.sources = union(set.sources)
	return set
}

// closest returns the approval to compare an entry with, or nil if the set is empty.
func (set *approvalSet) closest(e *catalog.Entry) *Approval {
	return cmp.Or(set.byRelease[claims.ReleaseOf(e)], set.newest)
}

// approvalsOf never returns nil.
func (l *Lock) approvalsOf(identifier string) *approvalSet {
	if set := l.entries[identifier]; set != nil {
		return set
	}
	return &approvalSet{}
}

// publisherOf returns the pin of the site whose name an identifier bears, or nil.
func (l *Lock) publisherOf(identifier string) *publisherPin {
	return l.publishers[identity.Owner(identifier)]
}

// union returns the strings of all lists, sorted, each once.
func union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// without returns list less the strings in removed.
func without(list []string, removed ...string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(removed, s) })
}

func containsAll(list, wanted []string) bool { return len(without(wanted, list...)) == 0 }
