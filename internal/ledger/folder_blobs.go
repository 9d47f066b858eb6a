//go:build !windows

package ledger

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/parallel"
	"github.com/ardsign/ardsign/tlog"
)

const (
	blobDir = "blob/sha256"
	// blobWriters sync at once, so that the file system can commit them together.
	// Many more would only contend for the folder.
	blobWriters = 64
)

func (f *folder) PutBlobs(ctx context.Context, blobs map[catalog.Digest][]byte) error {
	for _, dir := range []string{incomingDir, filepath.Dir(blobDir), blobDir} {
		if err := makeDir(f.path(dir)); err != nil {
			return err
		}
	}
	digests := slices.Collect(maps.Keys(blobs))
	err := parallel.Try(ctx, len(digests), blobWriters, func(i int) error {
		f.writers <- struct{}{}
		defer func() { <-f.writers }()
		path, data := f.path(tlog.BlobPath(digests[i])), blobs[digests[i]]
		if stored, err := os.ReadFile(path); err == nil && bytes.Equal(stored, data) {
			return nil
		}
		return f.write(path, data)
	})
	if err != nil {
		return err
	}
	// Also if all were there: whoever wrote them may have crashed before this.
	return syncDir(f.path(blobDir))
}

// write puts a whole, synced file in place. A crash leaves its debris in
// incomingDir, and not among the blobs.
func (f *folder) write(path string, data []byte) error {
	file, err := os.OpenFile(filepath.Join(f.path(incomingDir), rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // or sweep will
	}
	return err
}

// sweep removes the debris of crashes, if it can.
func (f *folder) sweep() {
	files, _ := os.ReadDir(f.path(incomingDir))
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(f.path(incomingDir), file.Name()))
		}
	}
}

func makeDir(path string) error {
	if err := os.Mkdir(path, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
