//go:build !windows

package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

func TestALockOnAFileThatWasReplacedIsNoLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	lock := flock.New(path)
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Remove(path), os.WriteFile(path, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := hold(lock); !errors.Is(err, errHeld) {
		t.Errorf("got %v", err)
	}
}
