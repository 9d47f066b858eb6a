package atomicfile

import (
	"strings"
	"testing"
)

func TestOnlyARegularFileIsReplaced(t *testing.T) {
	err := ReplaceIf(t.TempDir(), []byte("new"), func() bool { return true })
	if err == nil || !strings.Contains(err.Error(), "is not a regular file") {
		t.Errorf("got %v", err)
	}
}
