//go:build !windows

package ledger

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/tlog"
)

const (
	blobDir = "blob/sha256"
	// blobWriters each have a group of up to blobGroup files open.
	blobWriters = 16
	blobGroup   = 16
)

// A file is some data, and the path where it belongs.
type file struct {
	path string
	data []byte
}

func (f *folder) PutBlobs(ctx context.Context, blobs map[catalog.Digest][]byte) error {
	for _, dir := range []string{incomingDir, filepath.Dir(blobDir), blobDir} {
		if err := makeDir(f.path(dir)); err != nil {
			return err
		}
	}
	var missing []file
	for digest, data := range blobs {
		path := f.path(tlog.BlobPath(digest))
		if stored, err := os.ReadFile(path); err != nil || !bytes.Equal(stored, data) {
			missing = append(missing, file{path, data})
		}
	}
	groups := slices.Collect(slices.Chunk(missing, blobGroup))
	err := parallel.Try(ctx, len(groups), blobWriters, func(i int) error {
		f.writers <- struct{}{}
		defer func() { <-f.writers }()
		return f.write(groups[i]...)
	})
	if err != nil {
		return err
	}
	// Also if all were there: whoever wrote them may have crashed before this.
	return syncDir(f.path(blobDir))
}

// replace writes one file of the folder, whole and durably.
func (f *folder) replace(name string, data []byte) error {
	if err := makeDir(f.path(incomingDir)); err != nil {
		return err
	}
	if err := f.write(file{f.path(name), data}); err != nil {
		return err
	}
	return syncDir(filepath.Dir(f.path(name)))
}

// write puts whole, synced files in place. A crash leaves its debris in
// incomingDir, and not among the blobs. Each step is taken for all files before
// the next, so that their syncs share the writes of the folder.
func (f *folder) write(files ...file) (err error) {
	var staged []*os.File
	defer func() {
		if err != nil {
			for _, temp := range staged {
				_ = temp.Close()
				_ = os.Remove(temp.Name()) // or sweep will
			}
		}
	}()
	for _, file := range files {
		name := filepath.Join(f.path(incomingDir), rand.Text())
		temp, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		staged = append(staged, temp)
		if _, err := temp.Write(file.data); err != nil {
			return err
		}
	}
	for _, temp := range staged {
		if err := errors.Join(temp.Sync(), temp.Close()); err != nil {
			return err
		}
	}
	for i, temp := range staged {
		if err := os.Rename(temp.Name(), files[i].path); err != nil {
			return err
		}
	}
	return nil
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
	err := os.Mkdir(path, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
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
