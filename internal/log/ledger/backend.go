package ledger

import (
	"context"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/transparency-dev/tessera"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/tlog"
)

// A Backend is the storage of one log, which several processes may share.
type Backend interface {
	// String names the storage in messages.
	String() string
	// Open opens a resource by its path in the log. If there is none, the
	// error wraps [io/fs.ErrNotExist].
	Open(ctx context.Context, path string) (io.ReadCloser, error)
	// PutBlobs stores each blob at its [tlog.BlobPath], and returns once all would
	// survive a crash.
	PutBlobs(ctx context.Context, blobs map[catalog.Digest][]byte) error
	// PutVKey keeps the log's public key, where the storage is a user's to read.
	PutVKey(vkey string) error
	// Probe writes and removes a little data, to see whether an append could.
	Probe(ctx context.Context) error
	// Tree returns the size and root of the leaves that Tessera would build on,
	// published or not. It changes nothing. If Tessera has no tree, the error
	// wraps [io/fs.ErrNotExist].
	Tree(ctx context.Context) (tlog.Checkpoint, error)
	// RestoreHint says what to do about a Tree that is lost or stale.
	RestoreHint() string
	// Lock keeps every other appender out.
	Lock(ctx context.Context) (unlock func(), err error)
	// OpenIndex opens the file that caches the index. Others who have it open
	// change it only under Lock.
	OpenIndex() (*os.File, error)
	// Driver returns Tessera's driver, and sets the intervals that suit it.
	Driver(ctx context.Context, witnesses *http.Client, opts *tessera.AppendOptions) (tessera.Driver, error)
	// ExpireCheckpoint makes the next checkpoint due at once, where that can be done.
	ExpireCheckpoint()
	// Prune removes the partial tiles of those that are full at a published size.
	Prune(size uint64)
}

func readAll(ctx context.Context, b Backend, path string, bound limit.Size) ([]byte, error) {
	r, err := b.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return bound.ReadAll(r)
}

// newReader reads b as any client would, checking all that it returns.
func newReader(b Backend) *tlog.Reader {
	return tlog.NewReader(func(ctx context.Context, path string) ([]byte, error) {
		return readAll(ctx, b, path, limit.LogBlob)
	})
}

// sharedReader is a reader that asks b for each file once, for a batch of proofs.
func sharedReader(ctx context.Context, b Backend) *tlog.Reader {
	var files sync.Map
	return tlog.NewReader(func(_ context.Context, path string) ([]byte, error) {
		once := sync.OnceValues(func() ([]byte, error) { return readAll(ctx, b, path, limit.LogTile) })
		read, _ := files.LoadOrStore(path, once)
		return read.(func() ([]byte, error))()
	})
}
