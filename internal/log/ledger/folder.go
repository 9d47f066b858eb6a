//go:build !windows

package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"
	"github.com/transparency-dev/tessera/storage/posix"

	"github.com/ardsign/ardsign/internal/base/problem"
)

// Our files in a folder that are not part of the log. None is secret.
const (
	appendLock  = stateDir + "/append.lock"
	indexFile   = stateDir + "/index2" // the first release keeps "index", with records by exact URL
	prunedFile  = stateDir + "/pruned"
	incomingDir = stateDir + "/incoming"
	probeFile   = incomingDir + "/probe"
)

// probeSize is about what a small release takes, with its tiles.
const probeSize = 128 << 10

type folder struct {
	name, root string

	writers chan struct{}
	pruning sync.Mutex
}

// Folder returns the storage of a log in a local folder. It touches nothing.
func Folder(dir string) (Backend, error) { return newFolder(dir) }

func newFolder(dir string) (*folder, error) {
	if info, err := os.Stat(dir); dir == "" || err == nil && !info.IsDir() {
		return nil, problem.BadInput.Errorf("%q is not a folder", dir)
	}
	// Tessera takes a link to a folder for a file.
	root, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		root, err = dir, nil
	}
	return &folder{name: dir, root: root, writers: make(chan struct{}, blobWriters)}, err
}

func (f *folder) String() string { return f.name }

func (f *folder) path(name string) string { return filepath.Join(f.root, name) }

func (f *folder) Open(_ context.Context, path string) (io.ReadCloser, error) {
	return os.Open(f.path(path))
}

func (f *folder) RestoreHint() string {
	return "restore " + stateDir + " with the rest of the folder or, " +
		"if its checkpoint is the newest ever published, run ardsign log repair " + f.name + " with its --log-key"
}

// PutVKey writes the key's file, if that is missing or differs.
func (f *folder) PutVKey(vkey string) error {
	line := vkey + "\n"
	stored, err := os.ReadFile(f.path(vkeyFile))
	if err == nil && string(stored) == line {
		return nil
	}
	return f.replace(vkeyFile, []byte(line))
}

// Probe writes where an append would: on one device, but into several folders.
func (f *folder) Probe(context.Context) error {
	if err := f.replace(probeFile, make([]byte, probeSize)); err != nil {
		return err
	}
	_ = os.Remove(f.path(probeFile)) // or sweep will
	for _, dir := range []string{".", stateDir, blobDir, "tile"} {
		const writeOK = 2 // W_OK of access(2)
		err := syscall.Access(f.path(dir), writeOK)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", f.path(dir), err)
		}
	}
	return nil
}

func (f *folder) Lock(ctx context.Context) (func(), error) {
	if err := os.MkdirAll(f.path(stateDir), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(f.path(appendLock), flock.SetFlag(os.O_RDWR|os.O_CREATE), flock.SetPermissions(0o644))
	if err := poll(ctx, pollInterval, lock.TryLock); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Unlock() }, nil
}

func (f *folder) OpenIndex() (*os.File, error) {
	return os.OpenFile(f.path(indexFile), os.O_RDWR|os.O_CREATE, 0o644)
}

func (f *folder) Driver(
	ctx context.Context, witnesses *http.Client, opts *tessera.AppendOptions,
) (tessera.Driver, error) {
	if err := f.prepareTessera(); err != nil {
		return nil, err
	}
	f.sweep()
	opts.WithCheckpointInterval(100 * time.Millisecond).WithGarbageCollectionInterval(0)
	return posix.New(ctx, posix.Config{Path: f.root, HTTPClient: witnesses})
}

// Prune does the work of Tessera's collector, whose timer a short process never
// sees. What cannot be removed now is tried again the next time.
func (f *folder) Prune(size uint64) {
	f.pruning.Lock()
	defer f.pruning.Unlock()
	data, _ := os.ReadFile(f.path(prunedFile))
	done, _ := strconv.ParseUint(string(data), 10, 64)
	if done/layout.TileWidth >= size/layout.TileWidth {
		return
	}
	var err error
	from, to := done/layout.TileWidth, size/layout.TileWidth
	for level := uint64(0); from < to; level++ {
		for n := from; n < to; n++ {
			err = errors.Join(err, os.RemoveAll(f.path(layout.TilePath(level, n, 0)+".p")))
			if level == 0 {
				err = errors.Join(err, os.RemoveAll(f.path(layout.EntriesPath(n, 0)+".p")))
			}
		}
		from /= layout.TileWidth
		to /= layout.TileWidth
	}
	if err == nil {
		_ = os.WriteFile(f.path(prunedFile), strconv.AppendUint(nil, size, 10), 0o644)
	}
}
