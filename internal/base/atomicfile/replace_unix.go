//go:build !windows

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

func replace(path, tempDir string, fill content, check func() error) error {
	pending, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(tempDir), renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()

	if err := fill.writeTo(pending.File); err != nil {
		return err
	}
	if err := check(); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}

	// Callers order their writes, and this keeps that order through a power
	// cut. Some file systems cannot sync a folder, which is no reason to fail.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	return nil
}

func copyOwner(path string, like fs.FileInfo) error {
	owner, ok := like.Sys().(*syscall.Stat_t)
	if !ok {
		return errors.ErrUnsupported
	}
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}
