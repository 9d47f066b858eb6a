package atomicfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestReplaceRemovesWhatAKilledProcessLeft(t *testing.T) {
	t.Chdir(t.TempDir())
	stays := map[string]bool{
		".mcp.json4611686018427387904":   false,
		".mcp.json20261231120000":        true,
		".mcp.json4611686018427387904.1": true,
		".other.json4611686018427387904": true,
	}
	for name := range stays {
		if err := Write(name, nil); err != nil {
			t.Fatal(err)
		}
	}
	if err := Replace("mcp.json", nil, []byte("new")); err != nil {
		t.Fatal(err)
	}
	for name, want := range stays {
		if _, err := os.Stat(name); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnEditOutlastsTheRemovalOfItsTemporaryFile(t *testing.T) {
	t.Chdir(t.TempDir())
	// The temporary files of state2 look like those of state.
	editNeighbour := sync.OnceValue(func() bool { return Replace("state", nil, []byte("other")) == nil })
	if err := ReplaceIf("state2", []byte("new"), editNeighbour); err != nil {
		t.Fatal(err)
	}
	if data, err := os.ReadFile("state2"); string(data) != "new" {
		t.Errorf("got %q and %v", data, err)
	}
}

func TestReplaceRefusesAChangedFile(t *testing.T) {
	for name, c := range map[string]struct {
		now, old []byte
		want     error
	}{
		"the same":      {[]byte("a"), []byte("a"), nil},
		"still absent":  {nil, nil, nil},
		"still empty":   {[]byte{}, []byte{}, nil},
		"edited":        {[]byte("b"), []byte("a"), ErrChanged},
		"grown":         {[]byte("ab"), []byte("a"), ErrChanged},
		"cut":           {[]byte("a"), []byte("ab"), ErrChanged},
		"deleted":       {nil, []byte("a"), ErrChanged},
		"made":          {[]byte("a"), nil, ErrChanged},
		"made as empty": {[]byte{}, nil, ErrChanged},
	} {
		path := filepath.Join(t.TempDir(), "file")
		if c.now != nil {
			if err := Write(path, c.now); err != nil {
				t.Fatal(err)
			}
		}
		if err := Replace(path, c.old, []byte("new")); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		want := string(c.now)
		if c.want == nil {
			want = "new"
		}
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s: the file holds %q, want %q", name, got, want)
		}
	}
}

func TestLockLosesNoChange(t *testing.T) {
	for _, name := range []string{"plain", ".well-known"} {
		folder := filepath.Join(t.TempDir(), name)
		if err := os.Mkdir(folder, 0o755); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(folder, "file")
		var writers sync.WaitGroup
		for range 8 {
			writers.Go(func() {
				unlock, err := Lock(t.Context(), path)
				if err != nil {
					t.Error(err)
					return
				}
				defer unlock()
				for range 2 {
					old, _ := os.ReadFile(path)
					if err := Replace(path, old, []byte(string(old)+"x")); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		data, _ := os.ReadFile(path)
		files, _ := os.ReadDir(folder)
		if len(data) != 16 || len(files) != 1 {
			t.Errorf("%s: %d of 16 changes, among %v", name, len(data), files)
		}
	}
}

func TestLockEndsWithItsContext(t *testing.T) {
	folder := t.TempDir()
	unlock, err := Lock(t.Context(), filepath.Join(folder, "a"))
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Lock(ended, filepath.Join(folder, "a")); !errors.Is(err, context.Canceled) {
		t.Errorf("a second lock: %v", err)
	}
	unlockOther, err := Lock(ended, filepath.Join(folder, "b"))
	if err != nil {
		t.Fatalf("another file's lock: %v", err)
	}
	unlockOther()
}
