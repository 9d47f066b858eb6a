package lock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
)

// Replace writes next to the file that old was read from, unless the two are
// equal. The caller holds the file's [atomicfile.Lock].
func Replace(path string, old, next *Lock) error {
	if Equal(old, next) {
		return nil
	}
	data, err := next.Marshal()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	// An editor takes no file lock, so the file may have changed even now.
	return atomicfile.ReplaceIf(path, data, func() bool { return old.IsAt(path) })
}

// IsAt reports whether a file still has the bytes that l was read from, or is absent if l was not
// read. Holding the old bytes to compare with would take as much memory again as the lock.
func (l *Lock) IsAt(path string) bool {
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
