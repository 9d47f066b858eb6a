//go:build unix

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestWriteKeepsModeAndLink(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	if err := errors.Join(Create(target, []byte("old"), 0o640), os.Symlink("target", link), Write(link, []byte("new"))); err != nil {
		t.Fatal(err)
	}
	if err := Create(target, []byte("other"), 0o600); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Create over a file: %v", err)
	}
	data, _ := os.ReadFile(target)
	info, _ := os.Stat(target)
	if files, _ := os.ReadDir(dir); string(data) != "new" || info.Mode().Perm() != 0o640 || len(files) != 2 {
		t.Errorf("the target holds %q with mode %v, among %v", data, info.Mode(), files)
	}
	if Write(dir, nil) == nil {
		t.Error("a folder was replaced")
	}
}

// A kill leaves whatever is there at the last moment before the rename.
func TestNothingTemporaryIsInWellKnown(t *testing.T) {
	folder := filepath.Join(t.TempDir(), ".well-known")
	if err := os.Mkdir(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(folder, "ard.json")
	unlock, err := Lock(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	var files []os.DirEntry
	err = write(path, contentOf([]byte("{}")), func() (err error) {
		files, err = os.ReadDir(folder)
		return err
	})
	if err != nil || len(files) != 0 {
		t.Errorf("before the rename there is %v: %v", files, err)
	}
}
