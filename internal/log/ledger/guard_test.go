//go:build !windows

package ledger

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transparency-dev/formats/log"
	"github.com/transparency-dev/tessera"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

// fork returns a copy of w's log that goes its own way.
func (w *world) fork() *world {
	other := *w
	other.dir = filepath.Join(w.t.TempDir(), "fork")
	must(w.t, os.CopyFS(other.dir, os.DirFS(w.dir)))
	return &other
}

func TestOpenRefusesWhatCouldFork(t *testing.T) {
	base := newWorld(t)
	base.run(0)
	stale, other := base.read(treeFile), base.fork()
	other.run(8, 9)
	base.run(1)
	for name, c := range map[string]struct {
		damage     func(w *world)
		kind       problem.Kind
		want       string
		repairable bool
	}{
		"lost state":       {func(w *world) { must(t, os.RemoveAll(w.path(stateDir))) }, problem.Refused, "is lost", true},
		"stale state":      {func(w *world) { w.write(treeFile, stale) }, problem.Refused, "is stale, with 1 leaves where the checkpoint has 2", true},
		"unreadable state": {func(w *world) { w.write(treeFile, "") }, problem.Refused, "log repair", true},
		"a fork's state": {func(w *world) {
			for _, name := range []string{treeFile, "tile/0/000.p/3", "tile/entries/000.p/3"} {
				w.write(name, other.read(name))
			}
		}, problem.Refused, "does not continue the checkpoint", true},
		"no checkpoint": {func(w *world) { must(t, os.Remove(w.path("checkpoint"))) }, problem.Refused, "has leaves but no checkpoint", false},
		"only tiles": {func(w *world) {
			must(t, errors.Join(os.Remove(w.path("checkpoint")), os.RemoveAll(w.path(stateDir))))
		}, problem.Refused, "has leaves but no checkpoint", false},
		"wrong key":    {func(w *world) { w.opts.Key = testledger.NewKey(t) }, problem.BadInput, "is not signed by the key", false},
		"missing tile": {func(w *world) { must(t, os.RemoveAll(w.path("tile/0"))) }, problem.Refused, "damaged", false},
		"edited leaf": {func(w *world) {
			w.write("tile/entries/000.p/2", strings.Replace(w.read("tile/entries/000.p/2"), "acme", "acne", 1))
		}, problem.Refused, "damaged", false},
	} {
		t.Run(name, func(t *testing.T) {
			w := base.fork()
			w.t = t
			c.damage(w)
			before := testledger.Files(t, w.dir)
			_, err := Open(t.Context(), w.folder(), w.opts)
			wantError(t, err, c.kind, c.want)
			wantError(t, Init(t.Context(), w.folder(), w.opts.Key), problem.BadInput, "already holds a log")
			if !c.repairable {
				_, err := Repair(t.Context(), w.dir, w.opts.Key)
				wantError(t, err, c.kind, c.want)
			}
			if !maps.Equal(before, testledger.Files(t, w.dir)) {
				t.Fatal("the folder changed")
			}
			if c.repairable {
				_, err := Repair(t.Context(), w.dir, w.opts.Key)
				must(t, err)
				wantReceipt(t, w.run(1), 1, false)
				wantReceipt(t, w.run(2), 2, true)
				w.check(3)
			}
		})
	}
}

func TestOpenStartsNoLog(t *testing.T) {
	w := newWorld(t)
	w.dir += "-absent"
	_, err := Open(t.Context(), w.folder(), w.opts)
	if _, statErr := os.Stat(w.dir); !errors.Is(err, ErrNoLog) || statErr == nil {
		t.Errorf("Open: %v; the folder: %v", err, statErr)
	}
}

func TestRepairKeepsUnpublishedLeaves(t *testing.T) {
	w := newWorld(t)
	empty := w.read("checkpoint")
	w.run(0)
	w.write("checkpoint", empty)
	_, err := Repair(t.Context(), w.dir, w.opts.Key)
	must(t, err)
	wantReceipt(t, w.run(0), 0, false)
}

func TestRepairRefusesAnOutgrownCheckpoint(t *testing.T) {
	w := newWorld(t)
	w.run(0)
	old := w.read("checkpoint")
	testledger.Grow(t, w.dir, w.opts.Key, 256)
	w.run(1)
	w.write("checkpoint", old)
	must(t, os.RemoveAll(w.path(stateDir)))
	_, err := Repair(t.Context(), w.dir, w.opts.Key)
	wantError(t, err, problem.Refused, "is not the newest")
}

func TestStateThatGoesBackUnderAnOpenLog(t *testing.T) {
	w := newWorld(t)
	stale := w.read(treeFile)
	l := w.open()
	w.append(l, 0)
	w.write(treeFile, stale)
	_, err := w.try(l, w.release(1))
	wantError(t, err, problem.Refused, "went back from 1 leaves to 0")
	_, _, err = l.Sizes(t.Context())
	wantError(t, err, problem.Refused, "went back")
	w.check(1)
}

func TestGuardSignsNoFork(t *testing.T) {
	w := newWorld(t)
	policy := testledger.Policy(t, w.opts.Key, "")
	empty := w.read("checkpoint")
	zero, _ := testledger.Check(t, w.dir, policy)
	other := w.fork()
	w.run(0)
	one, _ := testledger.Check(t, w.dir, policy)
	other.run(1)
	forked, _ := testledger.Check(t, other.dir, policy)

	g, err := newGuard(w.folder(), w.opts.Key)
	must(t, err)
	sign := func(c tlog.Checkpoint) error {
		_, err := g.Sign(log.Checkpoint{Origin: c.Origin, Size: c.Size, Hash: c.Root}.Marshal())
		return err
	}
	wantError(t, sign(zero), problem.Refused, "shrank")
	wantError(t, sign(forked), problem.Refused, "forked")
	wantError(t, g.lastRefusal(), problem.Refused, "forked")
	must(t, sign(one))

	// What was signed binds, though it was never published.
	w.write("checkpoint", empty)
	w.write("tile/0/000.p/1", other.read("tile/0/000.p/1"))
	wantError(t, sign(forked), problem.Refused, "forked")
	must(t, os.RemoveAll(w.dir))
	if err := sign(zero); !errors.Is(err, ErrNoLog) {
		t.Errorf("with the folder gone: %v", err)
	}
}

func TestSizeAloneIsNoAcknowledgement(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	w.append(l, 0)
	l.add = func(context.Context, *tessera.Entry) tessera.IndexFuture {
		return func() (tessera.Index, error) { return tessera.Index{Index: 0}, nil }
	}
	_, err := w.try(l, w.release(1))
	wantError(t, err, problem.Refused, "the log is damaged")
	_, _, err = l.Observe(t.Context(), testledger.Host, "", testpub.Parse(t, testpub.Manifest()), nil)
	wantError(t, err, problem.Refused, "leaf 0 is not the one that was added")
}

func TestCheckpointFromTheFutureDoesNotStall(t *testing.T) {
	w := newWorld(t)
	must(t, os.Chtimes(w.path("checkpoint"), time.Time{}, time.Now().Add(time.Hour)))
	wantReceipt(t, w.append(w.open(), 0), 0, true)
}

func TestFolderBehindALink(t *testing.T) {
	w := newWorld(t)
	must(t, os.Symlink(w.dir, w.dir+"-link"))
	w.dir += "-link"
	wantReceipt(t, w.run(0), 0, true)
}

func TestIndexIsOnlyACache(t *testing.T) {
	base := newWorld(t)
	other := base.fork()
	other.run(7, 8, 9)
	base.run(0, 1, 2)
	good, zeros := base.read(indexFile), strings.Repeat("\x00", recordSize)
	first, second, third := good[:recordSize], good[recordSize:2*recordSize], good[2*recordSize:]
	for name, index := range map[string]string{
		"empty":         "",
		"torn":          good[:recordSize+5],
		"with a hole":   first + zeros + third,
		"too long":      good + first,
		"another log's": other.read(indexFile),
		"shuffled":      second + first + third,
	} {
		t.Run(name, func(t *testing.T) {
			w := base.fork()
			w.t = t
			w.write(indexFile, index)
			wantReceipt(t, w.run(1), 1, false)
			if w.read(indexFile) != good {
				t.Error("the index was not mended")
			}
		})
	}
}

func TestPartialTilesGoOnceTheirTileIsFull(t *testing.T) {
	w := newWorld(t)
	testledger.Grow(t, w.dir, w.opts.Key, 256*256-3)
	for n := range 5 {
		w.run(n)
	}
	partial := slices.DeleteFunc(slices.Sorted(maps.Keys(testledger.Files(t, w.path("tile")))), func(name string) bool { return !strings.Contains(name, ".p/") })
	if want := []string{"0/256.p/1", "0/256.p/2", "2/000.p/1", "entries/256.p/1", "entries/256.p/2"}; !slices.Equal(partial, want) {
		t.Errorf("partial tiles: %q", partial)
	}
	wantReceipt(t, w.run(0), 256*256-3, false)
}

type failingBlobs struct{ Backend }

func (failingBlobs) PutBlobs(context.Context, map[catalog.Digest][]byte) error {
	return os.ErrPermission
}

func TestNoLeafBeforeItsBlobs(t *testing.T) {
	w := newWorld(t)
	l, err := Open(t.Context(), failingBlobs{w.folder()}, w.opts)
	must(t, err)
	_, err = w.try(l, w.release(0))
	wantError(t, err, problem.Unavailable, "cannot be written", "permission denied")
	must(t, l.Close())
	wantReceipt(t, w.run(1), 0, true)
}
