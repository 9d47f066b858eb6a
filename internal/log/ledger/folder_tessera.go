//go:build !windows

package ledger

import (
	"context"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/tlog"
)

// This file holds all that we know of the private files of Tessera's POSIX
// driver. Tessera promises none of it, so TestTesseraFiles checks each point.

const (
	// stateDir is where Tessera keeps them. Ours lie beside them.
	stateDir = ".state"
	treeFile = stateDir + "/treeState"
	treeLock = treeFile + ".lock"
)

// treeState is the content of treeFile.
type treeState struct {
	Size uint64 `json:"size"`
	Root []byte `json:"root"`
}

// Tree reads Tessera's file, since opening its driver would start a new tree
// where that file is lost.
func (f *folder) Tree(ctx context.Context) (tlog.Checkpoint, error) {
	data, err := readAll(ctx, f, treeFile, limit.Proof)
	if err != nil {
		return tlog.Checkpoint{}, err
	}
	var state treeState
	if err := json.Unmarshal(data, &state); err != nil {
		return tlog.Checkpoint{}, problem.Refused.Errorf("%s is unreadable", f.path(treeFile)).
			WithHint("%s", f.RestoreHint())
	}
	return tlog.Checkpoint{Size: state.Size, Root: state.Root}, nil
}

// setTree makes Tessera build on t.
func (f *folder) setTree(t tlog.Checkpoint) error {
	data, err := json.Marshal(treeState{t.Size, t.Root})
	if err != nil {
		return err
	}
	return f.replace(treeFile, data)
}

// prepareTessera sees to what would otherwise stop Tessera.
func (f *folder) prepareTessera() error {
	// Tessera panics if it cannot open its lock.
	if err := os.WriteFile(f.path(treeLock), nil, 0o644); err != nil {
		return err
	}
	// Tessera publishes nothing until the last checkpoint is an interval old,
	// which one that was copied from a machine with a faster clock is not.
	info, err := os.Stat(f.path(layout.CheckpointPath))
	if err == nil && info.ModTime().After(time.Now()) {
		f.ExpireCheckpoint()
	}
	return nil
}

// ExpireCheckpoint backdates the file, by whose time Tessera tells a checkpoint's age.
func (f *folder) ExpireCheckpoint() {
	// If this fails the checkpoint comes late, and whoever waits for it says so.
	_ = os.Chtimes(f.path(layout.CheckpointPath), time.Time{}, time.Now().Add(-2*republishInterval))
}
