package limit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

var tiny = Size{"tiny size", 4}

func TestAFilePastItsLimitIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(path, []byte("12345"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := tiny.ReadFile(path); !tiny.Met(err) || !strings.HasPrefix(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsKnownToBeTooLargeIsNotRead(t *testing.T) {
	if _, err := tiny.read(iotest.ErrReader(errors.New("it was read")), 5); !tiny.Met(err) {
		t.Errorf("got %v", err)
	}
}
