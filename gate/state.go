package gate

import (
	"context"

	"github.com/ardsign/ardsign/gate/internal/judge"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/verify"
)

// The causes that a [State], or a log in [Options], adds to those of package verify.
const (
	// RolledBack is for the entries of a manifest that a newer one has replaced.
	RolledBack verify.Reason = judge.RolledBack
	// Withdrawn is for an entry that its publisher has taken back.
	Withdrawn verify.Reason = judge.Withdrawn
	// KeyChanged is for what a new key signed, if the publisher's known log does not vouch for that key.
	KeyChanged verify.Reason = judge.KeyChanged
	// NotPublished is for an entry that its publisher's own manifest does not list.
	NotPublished verify.Reason = judge.NotPublished
	// ManifestUnavailable is for an entry whose manifest could not be read.
	ManifestUnavailable verify.Reason = judge.ManifestUnavailable
)

// A State remembers each publisher's newest snapshots, withdrawals and keys. For
// a [Tracker] it also holds, beside a file, the last good evidence, and for the commands
// what each server was on first use. The zero value remembers in memory. It is safe for
// concurrent use, also by several gates, and must not be copied.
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

// OpenStateIfWritable is [OpenState] for a file that the user did not ask for. It
// makes the file's folder. While that cannot be written the State remembers in
// memory, and calls onUnwritable, perhaps often and from several goroutines.
func OpenStateIfWritable(path string, onUnwritable func(error)) (*State, error) {
	inFile, err := state.OpenIfWritable(path, onUnwritable)
	if err != nil {
		return nil, err
	}
	return &State{inFile: inFile}, nil
}

// SetStateAside renames the file of a State if it is damaged, and returns its
// new name. It returns "" for a file that is sound or absent.
func SetStateAside(ctx context.Context, path string) (string, error) {
	return state.SetAside(ctx, path)
}

// Forget drops all that is remembered of a domain, with or without "www.", so that the
// next visit is a first one. It describes what it dropped, one thing to a line.
// The lines quote the publisher, so escape them for display.
func (s *State) Forget(ctx context.Context, domain string) ([]string, error) {
	return s.open().Forget(ctx, domain)
}

// Load takes in what other processes have saved.
func (s *State) Load() error { return s.open().Load() }

// Server returns what is remembered of one server's first use. It reads no file.
func (s *State) Server(key firstuse.Key) firstuse.Record { return s.open().Server(key) }

// Servers is [State.Server] for all of them.
func (s *State) Servers() map[firstuse.Key]firstuse.Record { return s.open().Servers() }

// EditServer calls edit, under the file's lock, with the record that is stored by then, and saves what it changes.
func (s *State) EditServer(ctx context.Context, key firstuse.Key, edit func(*firstuse.Record) error) error {
	return s.open().EditServer(ctx, key, edit)
}

func (s *State) open() *state.State {
	if s.inFile != nil {
		return s.inFile
	}
	return &s.inMemory
}
