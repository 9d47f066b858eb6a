package lock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
)

// Read returns the lock in a file, or an empty one if there is no file.
func Read(path string) (*Lock, error) {
	l, err := limit.ParseFile(limit.Lock, path, Parse)
	if errors.Is(err, fs.ErrNotExist) {
		return &Lock{}, nil
	}
	return l, err
}

// Edit replaces a file with what propose makes of it, under the file's lock. old is what
// was read earlier, and is read again if the file has changed. So no writer waits for another's network.
func Edit(ctx context.Context, path string, old *Lock, propose func(*Lock) (*Lock, error)) error {
	unlock, err := atomicfile.Lock(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	if !old.isAt(path) {
		if old, err = Read(path); err != nil {
			return err
		}
	}
	next, err := propose(old)
	if err != nil || Equal(old, next) {
		return err
	}
	data, err := next.Marshal()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	// An editor takes no file lock, so the file may have changed even now.
	return atomicfile.ReplaceIf(path, data, func() bool { return old.isAt(path) })
}

// isAt reports whether a file still has the bytes that l was read from, or is absent if l was not
// read. Holding the old bytes to compare with would take as much memory again as the lock.
func (l *Lock) isAt(path string) bool {
	digest := l.Digest()
	f, err := os.Open(path)
	if err != nil {
		return digest == "" && errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	hasher := digest.Hasher()
	_, err = limit.Lock.Copy(hasher, f)
	return err == nil && hasher.Digest() == digest
}
