package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// replace stands in for renameio, which is empty on Windows.
func replace(path, tempDir string, fill content, check func() error) error {
	f, err := os.CreateTemp(tempDir, "."+filepath.Base(path)+strings.Repeat("0", leftoverDigits))
	if err != nil {
		return err
	}
	err = errors.Join(fill.writeTo(f), f.Close())
	if err == nil {
		err = check()
	}
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

func copyOwner(string, fs.FileInfo) error { return errors.ErrUnsupported }
