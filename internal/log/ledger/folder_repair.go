//go:build !windows

package ledger

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/tlog"
)

// Repair rebuilds the state of the log in dir from its checkpoint, once every
// leaf has been found to lead to it, and returns its size. State that continues
// the checkpoint is kept, with the leaves that only it knows of. The caller must
// know that no newer checkpoint was published or shown to a witness, or the log will fork.
func Repair(ctx context.Context, dir string, key *logkey.Key) (uint64, error) {
	f, err := newFolder(dir)
	if err != nil {
		return 0, err
	}
	g, err := newGuard(f, key)
	if err != nil {
		return 0, err
	}
	c, err := g.lastPublished(ctx)
	if err != nil {
		return 0, err
	}
	if err := g.reader.Leaves(ctx, c, 0, func(uint64, []byte) error { return nil }); err != nil {
		return 0, err
	}
	unlock, err := f.Lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	_, err = g.check(ctx)
	if err != nil && problem.KindOf(err) == problem.Refused {
		err = f.resetTree(ctx, g)
	}
	if err != nil {
		return 0, err
	}
	// Emptied and not removed, since a running log may have them open.
	if err := os.WriteFile(f.path(indexFile), nil, 0o644); err != nil {
		return 0, err
	}
	return c.Size, os.WriteFile(f.path(prunedFile), nil, 0o644)
}

func (f *folder) resetTree(ctx context.Context, g *guard) error {
	c, err := g.lastPublished(ctx)
	if err != nil {
		return err
	}
	if f.wasPruned(c) {
		return problem.Refused.Errorf("the checkpoint in %s is not the newest: its tiles gave way to a larger log's", f).
			WithHint("restore the newest checkpoint from where the log is published")
	}
	return f.setTree(c)
}

func (f *folder) wasPruned(c tlog.Checkpoint) bool {
	partial := uint8(c.Size % layout.TileWidth)
	_, err := os.Stat(f.path(layout.EntriesPath(c.Size/layout.TileWidth, partial)))
	return partial != 0 && errors.Is(err, fs.ErrNotExist)
}
