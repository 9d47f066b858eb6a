package policy

import (
	"cmp"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

// A Lock holds what a person approved: publishers' keys, unsigned entries with
// their artifacts, and the tools of MCP servers.
//
// The zero value approves nothing. A Lock is safe for concurrent use, apart
// from [Lock.Pin] and [Lock.Approve].
type Lock struct {
	publishers map[string]*publisherPin // by identity.Owner
	entries    map[string]*approvals    // by identifier
	tools      map[string][]*toolPin    // by identifier

	digest catalog.Digest
	crlf   bool // the file's line ends, which Marshal keeps
}

// A publisherPin exists for each publisher of which anything is approved. It
// outlasts the publisher's entries, so that a new identifier is no way around it.
//
// Here and below, fields are in the order that the file has them.
type publisherPin struct {
	// Exact holds every signed entry of the publisher to an approved release.
	Exact bool `json:"exact,omitzero"`
	// Keys are named by keyOf. With none, the publisher was approved unsigned.
	Keys      []string `json:"keys"`
	Note      string   `json:"note,omitempty"`
	Publisher string   `json:"publisher"`

	// implied is set where the file has no such record, as in version 1. The
	// keys are then those of the publisher's entries.
	implied bool
	// identifiers counts the publisher's identifiers in the lock.
	identifiers int
}

// An approval is one release of an entry or, if it is Signed and has no Entry
// digest, whatever the publisher's keys sign under the identifier.
//
// The digests decide. The copies are what a reviewer reads, so each is held to
// its digest: the entry's when the file is read, and the artifact's, which is
// reformatted, when the artifact is.
type approval struct {
	Artifact     catalog.Digest `json:"artifact,omitempty"`
	ArtifactCopy jsondoc.Value  `json:"artifactCopy,omitzero"`
	// DigestOnly says that no copy of the artifact could be made, so none is missed.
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

// A release names one version of an identifier.
type release struct{ mediaType, version string }

func (a *approval) release() release { return release{a.Type, a.Version} }

func releaseOf(e *catalog.Entry) release { return release{e.Type(), e.Version()} }

func (a *approval) isSigned() bool { return a.Signed || len(a.Keys) > 0 }

// approvals holds those of one identifier. There may be thousands, so no check walks them.
type approvals struct {
	list      []*approval
	byEntry   map[heldEntry]*approval
	byRelease map[release]*approval
	newest    *approval
	sources   []string

	signed bool     // some are signed
	exact  bool     // some are signed, and held to their digests
	keys   []string // from version 1
}

// A heldEntry is what an entry must equal to meet an approval.
type heldEntry struct {
	signed bool
	digest catalog.Digest
}

func (a *approval) held() heldEntry { return heldEntry{a.isSigned(), a.Entry} }

func indexApprovals(list []*approval) *approvals {
	index := &approvals{list: list, byEntry: map[heldEntry]*approval{}, byRelease: map[release]*approval{}}
	for _, a := range list {
		index.byEntry[a.held()] = a
		index.byRelease[a.release()] = a
		if index.newest == nil || card.Newer(a.Version, index.newest.Version) {
			index.newest = a
		}
		index.sources = append(index.sources, a.Sources...)
		if a.isSigned() {
			index.signed = true
			index.exact = index.exact || a.Entry != ""
			index.keys = append(index.keys, a.Keys...)
		}
	}
	index.keys = union(index.keys)
	index.sources = union(index.sources)
	return index
}

// closest returns the approval to show a release's changes from, or nil if there are none.
func (index *approvals) closest(r release) *approval {
	if a := index.byRelease[r]; a != nil {
		return a
	}
	return index.newest
}

// approvalsOf never returns nil.
func (l *Lock) approvalsOf(identifier string) *approvals {
	if index := l.entries[identifier]; index != nil {
		return index
	}
	return &approvals{}
}

// setApprovals replaces those of an identifier, and sees to it that its publisher is pinned.
func (l *Lock) setApprovals(identifier string, list []*approval) {
	added := 0
	if l.entries[identifier] != nil {
		delete(l.entries, identifier)
		added--
	}
	if len(list) > 0 {
		sortApprovals(list)
		l.entries[identifier] = indexApprovals(list)
		added++
	}

	publisher := identity.Owner(identifier)
	if publisher == "" {
		return
	}
	if l.publishers[publisher] == nil {
		l.publishers[publisher] = &publisherPin{Publisher: publisher, implied: true}
	}
	l.publishers[publisher].identifiers += added
}

func sortApprovals(list []*approval) {
	slices.SortStableFunc(list, func(a, b *approval) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Entry, b.Entry))
	})
}

// Digest returns the digest of the file that the lock was read from, or "" if
// there was none or the lock has changed since.
func (l *Lock) Digest() catalog.Digest {
	if l == nil {
		return ""
	}
	return l.digest
}

// Sources returns the sources from which an identifier was approved, as [Listing] names them.
func (l *Lock) Sources(identifier string) []string {
	if l == nil {
		return nil
	}
	return slices.Clone(l.approvalsOf(identifier).sources)
}

// keyOf names the key that made a signature: a DID with "#" and the key's thumbprint, or a SPIFFE ID.
func keyOf(s verify.Signature) string {
	return identity.ProfileOf(s.Signer).KeyName(s.Signer, s.Key)
}

// signingKeys returns the publisher's keys that vouch for any part of an entry.
func signingKeys(in Input) []string {
	var keys []string
	for _, s := range signaturesOver(in) {
		// Anyone can add itself as a contributor, so that must not break a pin.
		if s.Status != verify.Verified || s.Role == verify.Contributor {
			continue
		}
		if identity.Domain(s.Signer) == in.Entry.Claimed().Publisher() {
			keys = append(keys, keyOf(s))
		}
	}
	return union(keys)
}

func signaturesOver(in Input) []verify.Signature {
	return append(in.Entry.Signatures(), in.Entry.Snapshot(), in.Enclosing)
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
