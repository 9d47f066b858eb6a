//go:build !windows

package ledger

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// shortPatience is for tests that wait for a checkpoint which must not come.
const shortPatience = 1500 * time.Millisecond

var must = testledger.Must

// A world is an empty log in a folder, and a publisher.
type world struct {
	t       *testing.T
	dir     string
	opts    Options
	server  *testpub.Server
	acme    *testpub.Signer
	written map[int]*catalog.Manifest
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newWorldIn(t, filepath.Join(t.TempDir(), "log"))
}

func newWorldIn(t *testing.T, dir string) *world {
	w := &world{t: t, dir: dir, server: testpub.NewServer(t), written: map[int]*catalog.Manifest{}}
	w.acme = w.server.Publisher(testledger.Host)
	w.opts = Options{Key: testledger.NewKey(t), Verify: verify.Options{HTTPClient: w.server.Client()}}
	must(t, Init(t.Context(), w.folder(), w.opts.Key))
	return w
}

func (w *world) folder() *folder {
	f, err := newFolder(w.dir)
	must(w.t, err)
	return f
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name, content string) {
	must(w.t, os.MkdirAll(filepath.Dir(w.path(name)), 0o755))
	must(w.t, os.WriteFile(w.path(name), []byte(content), 0o644))
}

func (w *world) read(name string) string {
	data, err := os.ReadFile(w.path(name))
	must(w.t, err)
	return string(data)
}

func (w *world) open() *Log {
	w.t.Helper()
	l, err := Open(w.t.Context(), w.folder(), w.opts)
	must(w.t, err)
	w.t.Cleanup(func() { must(w.t, l.Close()) })
	return l
}

// release returns the same manifest each time that it is asked for a number.
func (w *world) release(n int) *catalog.Manifest {
	if w.written[n] == nil {
		w.written[n], _ = testledger.Release(w.t, w.acme, n, 1)
	}
	return w.written[n]
}

func (w *world) try(l *Log, m *catalog.Manifest) (Receipt, error) {
	return l.Append(w.t.Context(), Submission{Manifest: m})
}

func (w *world) append(l *Log, n int) Receipt {
	w.t.Helper()
	receipt, err := w.try(l, w.release(n))
	must(w.t, err)
	return receipt
}

// run appends as one run of the command does, and returns the last receipt.
func (w *world) run(numbers ...int) (receipt Receipt) {
	w.t.Helper()
	l := w.open()
	for _, n := range numbers {
		l.backend.ExpireCheckpoint()
		receipt = w.append(l, n)
	}
	must(w.t, l.Close())
	return receipt
}

// check verifies the whole log, and that it has a size.
func (w *world) check(size int) []tlog.Leaf {
	w.t.Helper()
	_, leaves := testledger.Check(w.t, w.dir, testledger.Policy(w.t, w.opts.Key, ""))
	if len(leaves) != size {
		w.t.Fatalf("the log has %d leaves, want %d", len(leaves), size)
	}
	return leaves
}

func wantError(t *testing.T, err error, kind problem.Kind, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", parts)
	}
	for _, part := range parts {
		if problem.KindOf(err) != kind || !strings.Contains(problem.Describe(err), part) {
			t.Fatalf("got kind %d: %s\nwant kind %d with %q", problem.KindOf(err), problem.Describe(err), kind, part)
		}
	}
}

func wantReceipt(t *testing.T, r Receipt, index uint64, added bool) {
	t.Helper()
	if r.Index != index || r.Added != added {
		t.Fatalf("index %d, added %t; want %d, %t", r.Index, r.Added, index, added)
	}
}
