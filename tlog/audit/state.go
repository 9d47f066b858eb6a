package audit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/tlog"
)

// stateVersion 2 added all but the checkpoint and a host's first three members.
// What a file of version 1 lacks is rebuilt from the log, once.
const stateVersion = 2

// A State is what an [Auditor] remembers of a log: its last checkpoint and, for
// each host asked about, that host's leaves and what they have shown of it. The
// zero State has seen nothing. None of it is proven again, so keep it where only
// the auditor writes.
type State struct{ file stateFile }

type stateFile struct {
	Version    int    `json:"version"`
	Checkpoint string `json:"checkpoint"`
	// GrewAt is when a checkpoint of this size was first seen.
	GrewAt time.Time `json:"grewAt,omitzero"`
	// Log is set if a site named the log and its key.
	Log *claims.NamedLog `json:"log,omitzero"`
	// Former holds the logs that came before this one, oldest first.
	Former []formerLog           `json:"former,omitempty"`
	Hosts  map[string]*hostState `json:"hosts"`
}

type hostState struct {
	// Scanned is the size of the log up to which Leaves is complete.
	Scanned uint64 `json:"scanned"`
	// Reported is the size up to which Monitor has reported. History moves only
	// Scanned, and so cannot swallow an alert.
	Reported uint64        `json:"reported"`
	Leaves   []indexedLeaf `json:"leaves"`
	// WithTwin says that Leaves has those of both of the site's names. Earlier releases kept one name's.
	WithTwin bool `json:"withTwin,omitzero"`
	// Unknown holds the indexes of the host's leaves of a later kind.
	Unknown []uint64 `json:"unknown,omitempty"`

	// Publisher is what the leaves before Reported have shown.
	Publisher *publisher `json:"publisher,omitzero"`
	// Unread lists those of them that lacked a blob. They are reported again
	// once it is back, so that no alert is lost.
	Unread []unreadBlob `json:"unread,omitempty"`

	// Authorized holds the thumbprints in the DID document, as it was last served
	// or, until then, logged.
	Authorized []string `json:"authorized,omitzero"`
	// Endpoints holds, by identifier, the origins in the cards that were last
	// served, where the log does not show them.
	Endpoints map[string][]string `json:"endpoints,omitempty"`
}

type indexedLeaf struct {
	Index uint64    `json:"index"`
	Leaf  tlog.Leaf `json:"leaf"`
	// place is set only in a history that joins several logs, which is never stored.
	place place
}

// An unreadBlob is one that was missing or edited when a leaf was judged.
type unreadBlob struct {
	Index uint64         `json:"index"`
	Blob  catalog.Digest `json:"blob"`
	// Optional says that it is a missing artifact, which a log need not hold.
	Optional bool `json:"optional,omitzero"`
}

// errSnapshotState is for a consumer's state file, which commands name with the same flag.
var errSnapshotState = errors.New("not a state file of a log: it holds the snapshots that a consumer has seen")

// parseState reads what marshal wrote, in this release or an earlier one.
func parseState(data []byte) (*State, error) {
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	if doc.Root.Get("snapshots").IsArray() {
		return nil, errSnapshotState
	}
	version := doc.Root.Get("version")
	if version != jsondoc.Int(1) && version != jsondoc.Int(stateVersion) {
		return nil, fmt.Errorf("not a state file of version 1 or %d", stateVersion)
	}
	var f stateFile
	if err := json.Unmarshal([]byte(doc.Root), &f, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf("not a state file: %w", err)
	}
	if f.Checkpoint == "" && len(f.Hosts) > 0 {
		return nil, errors.New("the state has hosts but no checkpoint")
	}
	for host, h := range f.Hosts {
		if h == nil || !h.valid(host) {
			return nil, fmt.Errorf("the state of %q contradicts itself", host)
		}
	}
	return &State{f}, nil
}

func (h *hostState) valid(host string) bool {
	var next uint64
	for _, l := range h.Leaves {
		_, err := l.Leaf.Marshal()
		if err != nil || !origin.SameSite(l.Leaf.Host, host) || l.Index < next || l.Index >= h.Scanned {
			return false
		}
		next = l.Index + 1
	}
	wasReported := func(index uint64) bool {
		_, found := h.find(index)
		return found && index < h.Reported
	}
	for _, u := range h.Unread {
		if !wasReported(u.Index) {
			return false
		}
	}
	if h.Publisher != nil && !h.Publisher.valid(wasReported) {
		return false
	}
	return h.Reported <= h.Scanned
}

// find returns the position in Leaves of the first leaf from an index on, and
// whether that is the very index.
func (h *hostState) find(index uint64) (position int, found bool) {
	return slices.BinarySearchFunc(h.Leaves, index, func(l indexedLeaf, index uint64) int {
		return cmp.Compare(l.Index, index)
	})
}

// firstRelease returns the position in Leaves of the release of a manifest, or
// -1. It is the first, since a log that took an old release again must not make it new.
func (h *hostState) firstRelease(manifest catalog.Digest) int {
	return slices.IndexFunc(h.Leaves, func(l indexedLeaf) bool { return l.isRelease() && l.Leaf.Manifest == manifest })
}

func (l indexedLeaf) isRelease() bool { return l.Leaf.Kind == tlog.Release }

// host returns the state of a host, which it adds if need be.
func (f stateFile) host(name string) *hostState {
	if f.Hosts[name] == nil {
		f.Hosts[name] = &hostState{}
	}
	return f.Hosts[name]
}

// includeTwin has the log read again for a host whose state lacks its twin's
// leaves. What was reported is not reported again.
func (h *hostState) includeTwin() {
	if h.WithTwin {
		return
	}
	h.WithTwin = true
	h.Scanned = 0
	h.Leaves, h.Unknown, h.Publisher = nil, nil, nil
}

// within checks that no host claims more of the log than there is, which would
// hide its next leaves.
func (f stateFile) within(size uint64) error {
	for host, h := range f.Hosts {
		if h.Scanned > size {
			return fmt.Errorf("the state of %q is ahead of the state's checkpoint", host)
		}
	}
	return nil
}

// marshal returns the state as JSON.
func (s *State) marshal() ([]byte, error) {
	data, err := jsondoc.Pretty(s.copy())
	if int64(len(data)) > limit.State.Max {
		return nil, limit.State.Exceeded() // it could not be read again
	}
	return data, err
}

// copy returns a state that can be changed without changing s, which may be
// nil. A publisher is shared, so whoever adds to one clones it first.
func (s *State) copy() stateFile {
	if s == nil {
		s = new(State)
	}
	f := s.file
	f.Version = stateVersion
	f.Hosts = make(map[string]*hostState, len(s.file.Hosts))
	for name, original := range s.file.Hosts {
		h := *original
		h.Leaves = slices.Clip(h.Leaves)
		h.Unknown = slices.Clip(h.Unknown)
		h.Endpoints = maps.Clone(h.Endpoints)
		f.Hosts[name] = &h
	}
	return f
}
