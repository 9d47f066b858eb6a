package ledger

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/tlog"
)

// ErrNotServed is the error for a path that is no part of the published log.
var ErrNotServed = errors.New("the log has no such resource")

// Resource opens the checkpoint, a blob, or a tile that the checkpoint covers.
func (l *Log) Resource(ctx context.Context, path string) (io.ReadCloser, error) {
	if isBlobPath(path) {
		r, err := l.backend.Open(ctx, path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, ErrNotServed
		}
		return r, err
	}
	t, isTile := parseTile(path)
	if !isTile && path != layout.CheckpointPath {
		return nil, ErrNotServed
	}
	c := l.guard.cached.Load()
	if !isTile || t.widthAt(c.Size) < t.width {
		latest, err := l.guard.published(ctx)
		if err != nil {
			return nil, err
		}
		c = &latest
	}
	if !isTile {
		return io.NopCloser(bytes.NewReader(c.Signed)), nil
	}
	if t.widthAt(c.Size) < t.width {
		return nil, ErrNotServed
	}
	data, err := readTile(ctx, l.backend, t, c.Size)
	return io.NopCloser(bytes.NewReader(data)), err
}

func isBlobPath(path string) bool {
	hex, found := strings.CutPrefix(path, "blob/sha256/")
	return found && tlog.BlobPath(catalog.Digest("sha256:"+hex)) == path
}

// Ready says why an append would fail now, whatever its manifest, or returns nil.
func (l *Log) Ready(ctx context.Context) error {
	if l.closed() {
		return ErrClosed
	}
	published, integrated, err := l.Sizes(ctx)
	if err != nil {
		return l.storageError(err)
	}
	// While leaves wait, Tessera keeps asking for signatures, so these are current.
	if published < integrated {
		if err := l.guard.lastRefusal(); err != nil {
			return l.storageError(err)
		}
		if err := l.witnesses.missedQuorum(); err != nil {
			return err
		}
	}
	l.probing.Lock()
	defer l.probing.Unlock()
	if err := ctx.Err(); err != nil {
		return l.storageError(err)
	}
	return l.storageError(l.backend.Probe(ctx))
}

// Sizes returns how many leaves the checkpoint covers, and how many the log has.
// It fails if the storage does, or if the log could not be appended to.
func (l *Log) Sizes(ctx context.Context) (published, integrated uint64, err error) {
	c, err := l.guard.lastPublished(ctx)
	if err != nil {
		return 0, 0, err
	}
	t, err := l.backend.Tree(ctx)
	if err == nil && t.Size < c.Size {
		err = l.guard.wouldFork("went back from %d leaves to %d", c.Size, t.Size)
	}
	return c.Size, t.Size, err
}
