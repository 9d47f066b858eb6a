//go:build !windows

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

func tryLock(path string) (release func(), err error) {
	// A killed process leaves its lock file, and none may stay in .well-known.
	folder := filepath.Dir(path)
	if _, isWellKnown := aboveWellKnown(folder); isWellKnown {
		return hold(flock.New(folder, flock.SetFlag(os.O_RDONLY)))
	}

	name := lockFile(path)
	holdFile := func(access int) (func(), error) {
		return hold(flock.New(name, flock.SetFlag(access|os.O_CREATE|syscall.O_NOFOLLOW), flock.SetPermissions(0o666)))
	}
	unlock, err := holdFile(os.O_RDWR)
	if errors.Is(err, fs.ErrPermission) {
		// Another user's lock file can be locked for reading too, except over NFS.
		unlock, err = holdFile(os.O_RDONLY)
	}
	if err != nil {
		return nil, err
	}
	return func() {
		_ = os.Remove(name)
		unlock()
	}, nil
}

// hold takes the lock, or returns errHeld.
func hold(lock *flock.Flock) (unlock func(), err error) {
	isLocked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = lock.Unlock() }

	// The last holder may have removed the file, or exchanged the folder, since it
	// was opened here. A lock on the old one would exclude nobody.
	locked, _ := lock.Stat()
	named, _ := os.Stat(lock.Path())
	if !isLocked || !os.SameFile(locked, named) {
		unlock()
		return nil, errHeld
	}
	return unlock, nil
}
