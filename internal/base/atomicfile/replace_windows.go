package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// replace stands in for renameio, which is empty on Windows.
func replace(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".ardsign-*")
	if err != nil {
		return err
	}
	if err = fill(f, data); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
