package atomicfile

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/paths"
)

// errHeld means that another process or goroutine holds the lock.
var errHeld = errors.New("the lock is held")

// Lock waits until no other process or goroutine holds the lock of path, or ctx
// ends. The file need not exist, but its folder must. The lock outlasts any
// [Replace], and ends with unlock or with the process.
//
// The files of a folder in .well-known may share one lock, so hold only one of
// them at a time.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	target := paths.Real(path)
	for {
		release, err := tryLock(target)
		if err == nil {
			return sync.OnceFunc(release), nil
		}
		if !errors.Is(err, errHeld) {
			return nil, pathError("lock", path, err)
		}
		// A call that blocks in the kernel could not be interrupted.
		select {
		case <-ctx.Done():
			return nil, pathError("lock", path, context.Cause(ctx))
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// lockFile returns the file that stands for path while it is locked. The file
// itself will not do, since each write replaces it.
func lockFile(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".lock")
}
