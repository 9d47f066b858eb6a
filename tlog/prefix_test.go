package tlog_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/tlog"
)

func TestAPrefixHasTheRootThatTheLogSigned(t *testing.T) {
	log := testlog.New(t)
	var prefix tlog.Prefix
	for size := range 260 {
		if got, want := prefix.Checkpoint(), log.Checkpoint(); got.Size != want.Size || !bytes.Equal(got.Root, want.Root) {
			t.Fatalf("got %d leaves under %x, want %d under %x", got.Size, got.Root, want.Size, want.Root)
		}
		leaf := fmt.Append(nil, size)
		log.Add(leaf)
		prefix = prefix.Append(leaf)
	}
}
