package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/tlog"
)

// SeenSuffix names the file that holds the newest verified checkpoint, beside a state file.
const SeenSuffix = ".seen"

// Load sets State from the state file at path, or starts afresh if
// there is none. A damaged file is an error, and never a fresh start.
func (a *Auditor) Load(path string) error {
	seen, err := limit.Proof.ReadFile(path + SeenSuffix)
	if err == nil {
		a.seen, err = text.Lines(seen) // git may have changed its line ends
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := limit.State.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		a.State = new(State)
		return nil
	}
	if err != nil {
		return err
	}
	a.State, err = parseState(data)
	if errors.Is(err, errSnapshotState) {
		return problem.BadInput.Errorf("%s: %w", path, err).WithHint("keep it, and name another file for the log")
	}
	if err != nil {
		return problem.BadInput.Errorf("%s: %w", path, err).
			WithHint("restore it; without it the log is taken on trust again, and a fork goes unseen")
	}
	return nil
}

// Save writes State to the file at path, whole or not at all. Deliver what a
// call returned first: a crash then repeats an alert, and never loses one.
func (a *Auditor) Save(path string) error {
	data, err := a.State.marshal()
	if err == nil {
		err = atomicfile.Write(path, data)
	}
	if err != nil {
		return fmt.Errorf("the state was not saved: %w", err)
	}
	if a.seenIsAhead() {
		return a.SaveSeen(path)
	}
	err = os.Remove(path + SeenSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// SaveSeen is for a call that failed. It leaves the state file at path as it
// is, and keeps the newest verified checkpoint beside it, so that the next run
// still catches a fork.
func (a *Auditor) SaveSeen(path string) error {
	// After a move to a new log, the file is still that of the old one.
	hasMoved := a.State != nil && a.State.file.Checkpoint == "" && len(a.State.file.Former) > 0
	if hasMoved || !a.seenIsAhead() {
		return nil
	}
	if err := atomicfile.Write(path+SeenSuffix, a.seen); err != nil {
		return fmt.Errorf("the checkpoint was not kept: %w", err)
	}
	return nil
}

func (a *Auditor) seenIsAhead() bool {
	return a.seen != nil && (a.State == nil || a.State.file.Checkpoint != string(a.seen))
}

// Save keeps both checkpoints, as the proof, beside the state file at path. It
// returns the names of their files.
func (e *InconsistencyError) Save(path string) ([]string, error) {
	var names []string
	for _, c := range []tlog.Checkpoint{e.Older, e.Newer} {
		name := fmt.Sprintf("%s.%d-%.8x.checkpoint", path, c.Size, c.Root)
		err := atomicfile.Create(name, c.Signed, 0o644)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}
