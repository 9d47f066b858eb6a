//go:build unix

package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestReplaceAll(t *testing.T) {
	root := t.TempDir()
	scratch, folder := Scratch(t.TempDir()), filepath.Join(root, ".well-known")
	in := func(name string) string { return filepath.Join(folder, name) }
	err := errors.Join(
		os.MkdirAll(in("below"), 0o750), Create(in("below/other"), []byte("other"), 0o644),
		Create(in("a"), []byte("old"), 0o640), os.Symlink("a", in("twin")),
		Create(filepath.Join(root, "far"), []byte("old"), 0o644), os.Symlink("../far", in("out")),
	)
	if err != nil {
		t.Fatal(err)
	}
	want := func(name, content string) {
		t.Helper()
		if data, err := os.ReadFile(in(name)); string(data) != content {
			t.Errorf("%s holds %q, want %q: %v", name, data, content, err)
		}
	}
	old, next := []byte("old"), []byte("new")

	// One file that has changed stops them all.
	err = scratch.ReplaceAll(folder, []File{{"b", nil, next}, {"a", []byte("older"), next}})
	if !errors.Is(err, ErrChanged) {
		t.Errorf("over a changed file: %v", err)
	}
	want("b", "")

	if err := scratch.ReplaceAll(folder, []File{{"b", nil, next}, {"twin", old, next}, {"a", old, next}}); err != nil {
		t.Fatal(err)
	}
	if err := scratch.ReplaceAll(folder, []File{{"out", old, next}}); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "b", "twin", "../far"} {
		want(name, "new")
	}
	want("below/other", "other")
	for name, mode := range map[string]string{"a": "-rw-r-----", "below": "drwxr-x---", "twin": "L", "out": "L"} {
		if info, _ := os.Lstat(in(name)); info.Mode().String()[:len(mode)] != mode {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
	if left, _ := os.ReadDir(string(scratch)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
