package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestReplaceIf(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := ReplaceIf(path, []byte("first"), func() bool { return true }); err != nil {
		t.Fatal(err)
	}
	err := ReplaceIf(path, []byte("second"), func() bool { return false })
	if data, _ := os.ReadFile(path); !errors.Is(err, ErrChanged) || string(data) != "first" {
		t.Errorf("the file holds %q: %v", data, err)
	}
}
