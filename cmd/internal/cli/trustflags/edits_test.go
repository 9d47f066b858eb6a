package trustflags

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestEditIsLoadedOnceItIsStill(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	w := (&Flags{Policy: path}).WatchEdits(time.Hour)
	var polls []bool
	for i, content := range []string{"", "half", "half and whole", "", ""} {
		if content != "" {
			testpub.WantError(t, os.WriteFile(path, []byte(content), 0o600), "")
			testpub.WantError(t, os.Chtimes(path, time.Time{}, time.Unix(int64(i), 0)), "")
		}
		polls = append(polls, w.poll())
	}
	if want := []bool{false, false, false, true, false}; !slices.Equal(polls, want) {
		t.Errorf("got %v, want %v", polls, want)
	}
}
