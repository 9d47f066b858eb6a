package audit

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A Summary describes a log in which nothing is wrong.
type Summary struct {
	Checkpoint   tlog.Checkpoint `json:"log"`
	Releases     uint64          `json:"releases"`
	Observations uint64          `json:"observations"`
	// Unknown counts the leaves of a later kind, which were proven and skipped.
	Unknown uint64 `json:"unknown,omitzero"`
}

// Check reads the whole log: the checkpoint, every tile and leaf, each leaf's
// manifest and evidence, each release's snapshot signature, and the artifacts
// that the log has. No release may be there twice, or follow one of the same
// URL that was signed later. Its error names the first thing that is wrong.
// It keeps some 50 bytes for each release, and nothing else that grows.
func (a *Auditor) Check(ctx context.Context) (Summary, error) {
	const batchSize = 256
	p, err := a.begin(ctx)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Checkpoint: p.checkpoint}
	c := &checker{Auditor: a, logged: map[shortHash]uint64{}, newest: map[shortHash]signedLeaf{}}
	err = p.leaves(ctx, 0, func(index uint64, data []byte) error {
		l, err := parseLeaf(index, data)
		if err != nil {
			return err
		}
		switch l.Leaf.Kind {
		case tlog.Release:
			summary.Releases++
		case tlog.Observation:
			summary.Observations++
		default:
			summary.Unknown++
			return nil
		}
		c.batch = append(c.batch, l)
		if len(c.batch) < batchSize {
			return nil
		}
		return c.flush(ctx)
	})
	// What waits in the batch comes before whatever stopped the reading.
	if earlier := c.flush(ctx); earlier != nil {
		err = earlier
	}
	if err != nil {
		return Summary{}, err
	}
	p.commit()
	return summary, nil
}

type checker struct {
	*Auditor
	batch     []indexedLeaf
	artifacts digestSet
	// logged holds the index of each release, and newest the last of each host and URL.
	logged map[shortHash]uint64
	newest map[shortHash]signedLeaf
}

type shortHash [16]byte

func hashOf(s string) shortHash {
	sum := sha256.Sum256([]byte(s))
	return shortHash(sum[:])
}

type signedLeaf struct {
	index    uint64
	issuedAt time.Time
}

// flush checks the leaves of the batch at once, and then their order.
func (c *checker) flush(ctx context.Context) error {
	leaves := c.batch
	c.batch = nil
	issuedAt := make([]time.Time, len(leaves))
	errs := make([]error, len(leaves))
	stopped := parallel.Try(ctx, len(leaves), blobWorkers, func(i int) error {
		issuedAt[i], errs[i] = c.checkLeaf(ctx, leaves[i])
		return errs[i]
	})
	for i, l := range leaves {
		if errs[i] != nil {
			break
		}
		if issuedAt[i].IsZero() {
			continue // an observation, or not reached
		}
		if err := c.checkOrder(l, issuedAt[i]); err != nil {
			return err
		}
	}
	return stopped
}

// checkLeaf returns when a release was signed.
func (c *checker) checkLeaf(ctx context.Context, l indexedLeaf) (time.Time, error) {
	r, err := c.load(ctx, l, nil)
	if err != nil {
		return time.Time{}, err
	}
	var snapshot verify.Signature
	if l.isRelease() {
		snapshot = r.verifier.Snapshot(ctx, r.manifest, l.source())
		if snapshot.Status != verify.Verified {
			return time.Time{}, problem.Refused.
				Errorf("leaf %d: the release does not verify from its evidence: %s", l.Index, snapshot.Message)
		}
	}
	v, _, err := r.open(ctx)
	if err != nil {
		return time.Time{}, err
	}
	for _, e := range v.entries {
		if e.Nested != nil || !c.artifacts.add(r.blobOf(e.Entry.Entry)) {
			continue
		}
		if _, err := r.artifact(ctx, e.Entry.Entry); err != nil {
			return time.Time{}, r.fail(problem.KindOf(err), err)
		}
	}
	return snapshot.IssuedAt, nil
}

// checkOrder refuses what a log must not admit. Either would let an old release
// pass for the newest.
func (c *checker) checkOrder(l indexedLeaf, issuedAt time.Time) error {
	release := hashOf(string(l.Leaf.Manifest))
	if first, twice := c.logged[release]; twice {
		return problem.Refused.Errorf("leaf %d: the release is a duplicate of leaf %d", l.Index, first)
	}
	c.logged[release] = l.Index

	// By exact URL, and not by series: that is how the first release admitted them.
	url := hashOf(l.Leaf.Host + " " + l.Leaf.URL)
	if last := c.newest[url]; issuedAt.Before(last.issuedAt) {
		return problem.Refused.Errorf("leaf %d: the release is out of order: it was signed at %s, and leaf %d at %s",
			l.Index, text.Time(issuedAt), last.index, text.Time(last.issuedAt))
	}
	c.newest[url] = signedLeaf{l.Index, issuedAt}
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
	added = !s.set[d]
	s.set[d] = true
	return added
}
