package audit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/tlog"
)

const stateVersion = 1

// A State is what an [Auditor] remembers of a log: its last checkpoint and, for
// each host asked about, that host's leaves. The zero State has seen nothing.
// Those leaves are not proven again, so keep it where only the auditor writes.
type State struct{ file stateFile }

type stateFile struct {
	Version    int                  `json:"version"`
	Checkpoint string               `json:"checkpoint"`
	Hosts      map[string]hostState `json:"hosts"`
}

type hostState struct {
	// Scanned is the size of the log up to which Leaves is complete.
	Scanned uint64 `json:"scanned"`
	// Reported is the size up to which Monitor has reported. History moves only
	// Scanned, and so cannot swallow an alert.
	Reported uint64        `json:"reported"`
	Leaves   []indexedLeaf `json:"leaves"`
}

type indexedLeaf struct {
	Index uint64    `json:"index"`
	Leaf  tlog.Leaf `json:"leaf"`
}

// ParseState reads what [State.Marshal] wrote.
func ParseState(data []byte) (*State, error) {
	if int64(len(data)) > limit.State.Max {
		return nil, limit.State.Exceeded()
	}
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	if doc.Root.Get("version") != jsondoc.Int(stateVersion) {
		return nil, fmt.Errorf("not a state file of version %d", stateVersion)
	}
	var f stateFile
	if err := json.Unmarshal([]byte(doc.Root), &f, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf("not a state file: %w", err)
	}
	if f.Checkpoint == "" && len(f.Hosts) > 0 {
		return nil, errors.New("the state has hosts but no checkpoint")
	}
	for host, h := range f.Hosts {
		if !h.valid(host) {
			return nil, fmt.Errorf("the state of %q contradicts itself", host)
		}
	}
	return &State{f}, nil
}

func (h hostState) valid(host string) bool {
	var next uint64
	for _, l := range h.Leaves {
		if _, err := l.Leaf.Marshal(); err != nil || l.Leaf.Host != host || l.Index < next || l.Index >= h.Scanned {
			return false
		}
		next = l.Index + 1
	}
	return h.Reported <= h.Scanned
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

// Marshal returns the state as JSON.
func (s *State) Marshal() ([]byte, error) { return jsondoc.Pretty(s.copy()) }

// copy returns a state that can be added to without changing s, which may be nil.
func (s *State) copy() stateFile {
	f := stateFile{Version: stateVersion, Hosts: map[string]hostState{}}
	if s == nil {
		return f
	}
	f.Checkpoint = s.file.Checkpoint
	for host, h := range s.file.Hosts {
		h.Leaves = slices.Clip(h.Leaves)
		f.Hosts[host] = h
	}
	return f
}
