package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/tlog"
)

// catchUp makes the index cover every leaf that has been given a place, under a
// checkpoint or not, so that a retry never adds a leaf twice. It needs the lock.
func (l *Log) catchUp(ctx context.Context) error {
	t, err := l.integratedTree(ctx)
	if err != nil {
		return err
	}
	next, err := l.trimIndex(ctx, t.Size)
	if err != nil {
		return err
	}
	if next < t.Size {
		if err := l.extendIndex(ctx, t, next); err != nil {
			return err
		}
	}
	l.indexed.Store(t.Size)
	return nil
}

// extendIndex writes the records of t's leaves, from next on.
func (l *Log) extendIndex(ctx context.Context, t tlog.Checkpoint, next uint64) error {
	records := l.index.writer(next)
	err := l.guard.reader.Leaves(ctx, t, next, func(at uint64, leaf []byte) error {
		if l.opts.Progress != nil && (at+1-next)%scanRecords == 0 {
			l.opts.Progress(int(at), int(t.Size))
		}
		r := recordOfRaw(leaf)
		_, err := records.Write(r[:])
		return err
	})
	if err != nil {
		return err
	}
	return records.Flush()
}

// integratedTree waits for the leaves that have a place but are not yet in the
// tiles. It refuses a tree that has gone back since the log was opened.
func (l *Log) integratedTree(ctx context.Context) (t tlog.Checkpoint, err error) {
	c, err := l.guard.lastPublished(ctx)
	if err != nil {
		return t, err
	}
	placed, err := l.tessera.NextIndex(ctx)
	if err != nil {
		return t, err
	}
	if least := max(c.Size, l.indexed.Load()); placed < least {
		return t, l.guard.wouldFork("went back from %d leaves to %d", least, placed)
	}
	err = poll(ctx, 20*pollInterval, func() (bool, error) {
		t, err = l.backend.Tree(ctx)
		return t.Size >= placed, err
	})
	return t, err
}

// trimIndex cuts from the index what cannot be trusted, and returns what is left.
func (l *Log) trimIndex(ctx context.Context, size uint64) (uint64, error) {
	stored, err := l.index.count()
	known := l.indexed.Load()
	if err != nil || stored == known {
		return stored, err
	}
	if stored < known {
		known = 0
	}
	good, err := l.index.firstHole(known, min(stored, size))
	if err != nil {
		return 0, err
	}
	if good > known {
		last, err := l.index.at(good - 1)
		if err != nil {
			return 0, err
		}
		leaf, err := l.rawLeaf(ctx, good-1, size)
		if err != nil {
			return 0, err
		}
		if last != recordOfRaw(leaf) {
			good = 0
		}
	}
	if good < stored {
		err = l.index.truncate(good)
	}
	return good, err
}

// recordOfRaw gives a leaf that we cannot read a record that matches nothing.
func recordOfRaw(data []byte) record {
	leaf, err := tlog.ParseLeaf(data)
	if err != nil || !leaf.Kind.Known() {
		return sha256.Sum256(data)
	}
	return recordOf(leaf)
}

// rawLeaf reads a leaf of a tree of a size, without proof.
func (l *Log) rawLeaf(ctx context.Context, at, size uint64) ([]byte, error) {
	upToLeaf := tile{entries: true, index: at / layout.TileWidth, width: at%layout.TileWidth + 1}
	data, err := readTile(ctx, l.backend, upToLeaf, size)
	if err != nil {
		return nil, err
	}
	var bundle api.EntryBundle
	if err := bundle.UnmarshalText(data); err != nil {
		return nil, err
	}
	return bundle.Entries[at%layout.TileWidth], nil
}

// A lookup is what the first leaves of the log say about one that is sought.
type lookup struct {
	match
	leaves uint64
	// logged is the leaf at same.
	logged tlog.Leaf
	// newestIssuedAt is when the release at newest was signed. It is unused
	// if the leaf that is sought is logged already.
	newestIssuedAt time.Time
}

// lookUp seeks a leaf among at least all published leaves.
func (l *Log) lookUp(ctx context.Context, leaf tlog.Leaf) (lookup, error) {
	s := lookup{match: noMatch}
	c, err := l.guard.lastPublished(ctx)
	if err != nil {
		return s, err
	}
	if l.indexed.Load() >= c.Size {
		if err := l.advance(ctx, &s, leaf); !errors.Is(err, errStaleIndex) {
			return s, err
		}
	}
	err = l.locked(ctx, func() error {
		if err := l.catchUp(ctx); err != nil {
			return err
		}
		return l.advanceOrRebuild(ctx, &s, leaf)
	})
	return s, err
}

// advanceOrRebuild is advance, and rebuilds a stale index. It needs the lock.
func (l *Log) advanceOrRebuild(ctx context.Context, s *lookup, leaf tlog.Leaf) error {
	err := l.advance(ctx, s, leaf)
	if !errors.Is(err, errStaleIndex) {
		return err
	}
	if err := l.index.truncate(0); err != nil {
		return err
	}
	if err := l.catchUp(ctx); err != nil {
		return err
	}
	*s = lookup{match: noMatch}
	return l.advance(ctx, s, leaf)
}

// advance extends the lookup s to every indexed leaf. After an error s is unchanged.
func (l *Log) advance(ctx context.Context, s *lookup, leaf tlog.Leaf) (err error) {
	want, next := recordOf(leaf), *s
	next.leaves = l.indexed.Load()
	next.match, err = l.index.find(want, s.match, s.leaves, next.leaves)
	if err != nil {
		return err
	}
	if next.same != s.same {
		next.logged, err = l.confirm(ctx, next.same, next.leaves, want[:])
		if err != nil {
			return err
		}
	}
	if next.newest != s.newest && next.newest != next.same {
		next.newestIssuedAt, err = l.confirmNewest(ctx, next, leaf)
		if err != nil {
			return err
		}
	}
	*s = next
	return nil
}

// A dated release is a leaf, and when its manifest was signed.
type dated struct {
	at       uint64
	history  historyKey
	issuedAt time.Time
}

// confirmNewest checks s.newest and, if leaf has to follow it, returns when it was signed.
func (l *Log) confirmNewest(ctx context.Context, s lookup, leaf tlog.Leaf) (time.Time, error) {
	history := recordOf(leaf).history()
	if d := l.lastDated.Load(); d != nil && d.at == s.newest && d.history == history {
		return d.issuedAt, nil
	}
	newest, err := l.confirm(ctx, s.newest, s.leaves, history[:])
	if err != nil || s.same != none || leaf.Kind != tlog.Release {
		return time.Time{}, err
	}
	issuedAt, err := l.issuedAt(ctx, newest)
	if err == nil {
		l.lastDated.Store(&dated{s.newest, history, issuedAt})
	}
	return issuedAt, err
}

// confirm returns a leaf whose record the index says begins with prefix.
func (l *Log) confirm(ctx context.Context, at, size uint64, prefix []byte) (tlog.Leaf, error) {
	data, err := l.rawLeaf(ctx, at, size)
	if err != nil {
		return tlog.Leaf{}, err
	}
	leaf, err := tlog.ParseLeaf(data)
	r := recordOf(leaf)
	if err != nil || !bytes.HasPrefix(r[:], prefix) {
		return tlog.Leaf{}, errStaleIndex
	}
	return leaf, nil
}

func (l *Log) issuedAt(ctx context.Context, release tlog.Leaf) (time.Time, error) {
	signed, err := l.guard.reader.Blob(ctx, release.Manifest)
	if err != nil {
		return time.Time{}, fmt.Errorf("the newest release of %s: %w", release.Host, err)
	}
	doc, err := jsondoc.ParseUTF8(signed)
	if err != nil {
		return time.Time{}, fmt.Errorf("the newest release of %s: %w", release.Host, err)
	}
	return claims.ParseTime(doc.Root.Get("signature", "issuedAt").Text())
}
