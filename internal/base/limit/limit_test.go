package limit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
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
	unreadable, err := os.OpenFile(filepath.Join(t.TempDir(), "large"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer unreadable.Close()
	if _, err := unreadable.WriteString("12345"); err != nil {
		t.Fatal(err)
	}
	if _, err := tiny.ReadAll(unreadable); !tiny.Met(err) {
		t.Errorf("got %v", err)
	}
}
