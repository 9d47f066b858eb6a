package gate

import (
	"github.com/ardsign/ardsign/gate/internal/judge"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/verify"
)

// The causes that a [State], or a log in [Options], adds to those of package verify.
const (
	// RolledBack is for the entries of a manifest that a newer one has replaced.
	RolledBack verify.Reason = judge.RolledBack
	// Withdrawn is for an entry that its publisher has taken back.
	Withdrawn verify.Reason = judge.Withdrawn
	// NotPublished is for an entry that its publisher's own manifest does not list.
	NotPublished verify.Reason = judge.NotPublished
	// ManifestUnavailable is for an entry whose manifest could not be read.
	ManifestUnavailable verify.Reason = judge.ManifestUnavailable
)

// A State remembers each manifest's newest snapshot, and what that withdraws.
// The zero value remembers in memory. It is safe for concurrent use, also by
// several gates, and must not be copied.
type State struct {
	inFile   *state.State
	inMemory state.State
}

// OpenState returns a State that is kept in a file, which need not exist yet.
// Each decision reads what other processes have added, and saves what it
// learned. A damaged file is an error, and never a fresh start.
func OpenState(path string) (*State, error) {
	inFile, err := state.Open(path)
	if err != nil {
		return nil, err
	}
	return &State{inFile: inFile}, nil
}

func (s *State) open() *state.State {
	if s.inFile != nil {
		return s.inFile
	}
	return &s.inMemory
}
