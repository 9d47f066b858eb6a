package source_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/cli/source"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// Once the file is gone, its name spells a domain, which somebody else may own.
func TestAFileThatIsGoneDoesNotBecomeADomain(t *testing.T) {
	t.Chdir(t.TempDir())
	testpub.WantError(t, os.WriteFile("gone.example", []byte(testpub.Manifest()), 0o600), "")
	src, err := source.Read(t.Context(), "gone.example", nil)
	testpub.WantError(t, err, "")
	testpub.WantError(t, os.Remove("gone.example"), "")
	if _, err := src.Reload(t.Context()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
