//go:build !windows

package ledger

import (
	"bytes"
	"context"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"

	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/tlog"
)

// TestTesseraFiles fails when Tessera, run by itself, no longer does what
// folder_tessera.go says of it.
func TestTesseraFiles(t *testing.T) {
	dir, key := t.TempDir(), testledger.NewKey(t)
	testledger.Grow(t, dir, key, 3)
	f, err := newFolder(dir)
	testledger.Must(t, err)
	c, err := tlog.Open(dir, nil).Checkpoint(t.Context(), testledger.Policy(t, key, ""))
	testledger.Must(t, err)

	// A new file may be state that Repair would have to rebuild.
	files := testledger.Files(t, f.path(stateDir))
	want := []string{"publish.lock", "treeState", "treeState.lock", "version"}
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, want) || files["version"] != "1" {
		t.Errorf("Tessera keeps %v, in version %s", got, files["version"])
	}
	_, err = os.Stat(f.path(treeLock))
	testledger.Must(t, err)

	tree, err := f.Tree(t.Context())
	if err != nil || tree.Size != 3 || !bytes.Equal(tree.Root, c.Root) {
		t.Fatalf("the tree reads as %+v, %v", tree, err)
	}
	testledger.Must(t, os.Remove(f.path(treeFile)))
	testledger.Must(t, f.setTree(tree))
	if got := testledger.Files(t, f.path(stateDir))["treeState"]; got != files["treeState"] {
		t.Errorf("Tessera wrote %s, and we write %s", files["treeState"], got)
	}

	// A checkpoint from the future would hold up the next one for a day.
	testledger.Must(t, os.Chtimes(f.path("checkpoint"), time.Time{}, time.Now().Add(24*time.Hour)))
	testledger.Must(t, f.prepareTessera())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	driver, err := posix.New(ctx, posix.Config{Path: dir})
	testledger.Must(t, err)
	opts := tessera.NewAppendOptions().WithCheckpointSigner(key).WithCheckpointInterval(100 * time.Millisecond)
	appender, _, reader, err := tessera.NewAppender(ctx, driver, opts.WithBatching(1, time.Millisecond))
	testledger.Must(t, err)
	awaiter := tessera.NewPublicationAwaiter(ctx, reader.ReadCheckpoint, time.Millisecond)
	added, _, err := awaiter.Await(ctx, appender.Add(ctx, tessera.NewEntry([]byte("leaf"))))
	if err != nil || added.Index != 3 {
		t.Errorf("the next leaf is at %d: %v", added.Index, err)
	}
}
