//go:build !windows

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func tryLock(path string) (release func(), err error) {
	// A killed process leaves its lock file, and none may stay in .well-known.
	folder := filepath.Dir(path)
	if _, isWellKnown := aboveWellKnown(folder); isWellKnown {
		f, err := flock(folder, os.O_RDONLY)
		if err != nil {
			return nil, err
		}
		return func() { _ = f.Close() }, nil
	}

	name := lockFile(path)
	f, err := flock(name, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW)
	if errors.Is(err, fs.ErrPermission) {
		// Another user's lock file can be locked for reading too, except over NFS.
		f, err = flock(name, os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW)
	}
	if err != nil {
		return nil, err
	}

	return func() {
		_ = os.Remove(name)
		_ = f.Close()
	}, nil
}

// flock opens name and locks it, until it is closed.
func flock(name string, flag int) (*os.File, error) {
	f, err := os.OpenFile(name, flag, 0o666)
	if err != nil {
		return nil, err
	}
	if err := lockOpen(f); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func lockOpen(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
		return errHeld
	}
	if err != nil {
		return err
	}

	// The last holder may have removed the file, or exchanged the folder, after
	// we opened it. Then we have locked something that nobody else will see.
	locked, lockedErr := f.Stat()
	named, namedErr := os.Stat(f.Name())
	if lockedErr != nil || namedErr != nil || !os.SameFile(locked, named) {
		return errHeld
	}
	return nil
}
