package audit

import (
	"context"
	"sync"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A Summary describes a log in which nothing is wrong.
type Summary struct {
	Checkpoint             tlog.Checkpoint
	Releases, Observations uint64
	// Unknown counts the leaves of a later kind, which were proven and skipped.
	Unknown uint64
}

// Check reads the whole log, in bounded memory: the checkpoint, every tile and
// leaf, each leaf's manifest and evidence, each release's snapshot signature,
// and the pinned artifacts that the log has. Its error names the first thing
// that is wrong.
func (a *Auditor) Check(ctx context.Context) (Summary, error) {
	const batchSize = 256
	p, err := a.begin(ctx)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Checkpoint: p.checkpoint}
	var batch []indexedLeaf
	var seen digestSet
	flush := func() error {
		leaves := batch
		batch = nil
		return parallel.Try(ctx, len(leaves), blobWorkers, func(i int) error { return a.checkLeaf(ctx, leaves[i], &seen) })
	}
	err = p.leaves(ctx, 0, func(index uint64, data []byte) error {
		l, err := parseLeaf(index, data)
		if err != nil {
			return err
		}
		if !l.Leaf.Kind.Known() {
			summary.Unknown++
			return nil
		}
		if l.Leaf.Kind == tlog.Release {
			summary.Releases++
		} else {
			summary.Observations++
		}
		if batch = append(batch, l); len(batch) == batchSize {
			return flush()
		}
		return nil
	})
	// What waits in the batch comes before whatever stopped the reading.
	if earlier := flush(); earlier != nil {
		err = earlier
	}
	if err != nil {
		return Summary{}, err
	}
	p.commit()
	return summary, nil
}

func (a *Auditor) checkLeaf(ctx context.Context, l indexedLeaf, seen *digestSet) error {
	r, err := a.load(ctx, l, nil)
	if err != nil {
		return err
	}
	if l.Leaf.Kind == tlog.Release {
		if s := r.verifier.Snapshot(ctx, r.manifest, r.source()); s.Status != verify.Verified {
			return problem.Refused.Errorf("leaf %d: the release does not verify from its evidence: %s", l.Index, s.Message)
		}
	}
	for e := range allEntries(r.manifest, 0) {
		if e.URL() == "" || !seen.add(e.Digest()) {
			continue
		}
		if _, err := a.artifact(ctx, e); err != nil {
			return r.fail(problem.KindOf(err), err)
		}
	}
	return nil
}

// A digestSet spares reading an artifact once for each release that pins it.
// It forgets when it is full.
type digestSet struct {
	mu  sync.Mutex
	set map[catalog.Digest]bool
}

func (s *digestSet) add(d catalog.Digest) (added bool) {
	const capacity = 1 << 16
	if tlog.BlobPath(d) == "" {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.set == nil || len(s.set) == capacity {
		s.set = map[catalog.Digest]bool{}
	}
	added, s.set[d] = !s.set[d], true
	return added
}
