package ledger

import (
	"context"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/tlog"
)

// Observe records that host served m at url, with the artifacts that were
// fetched by URL, unless that is the last thing recorded of the two. It returns
// the leaf's index and whether it is new. An observation never counts as logged.
func (l *Log) Observe(
	ctx context.Context, host, url string, m *catalog.Manifest, fetched map[string][]byte,
) (index uint64, added bool, err error) {
	if l.closed() {
		return 0, false, ErrClosed
	}
	if !identity.IsDomain(host) {
		return 0, false, problem.BadInput.Errorf("%q is not a lower-case domain", host)
	}
	leaf, err := newLeaf(tlog.Observation, host, url)
	if err != nil {
		return 0, false, err
	}
	signed, err := signedBytes(m)
	if err != nil {
		return 0, false, err
	}
	leaf.Manifest = catalog.Sum(signed)

	artifacts := evidence.Observed(m, fetched)
	r, err := l.lookUpObservation(ctx, leaf, artifacts)
	if err != nil {
		return 0, false, l.storageError(err)
	}
	if !r.isLogged() {
		if err := l.storeObservation(ctx, m, &r.leaf, signed, artifacts); err != nil {
			return 0, false, err
		}
	}
	if err := l.place(ctx, r); err != nil {
		return 0, false, err
	}
	return r.at, r.added, l.storageError(r.checkIncluded(ctx))
}

// lookUpObservation finds the observation that leaf would repeat. One no longer
// counts once a release has followed it, or if its artifacts have changed.
func (l *Log) lookUpObservation(ctx context.Context, leaf tlog.Leaf, artifacts evidence.Artifacts) (*request, error) {
	observations, err := l.lookUp(ctx, leaf)
	if err != nil {
		return nil, err
	}
	r := &request{leaf: leaf, lookup: observations}

	leaf.Kind = tlog.Release
	releases, err := l.lookUp(ctx, leaf)
	if err != nil {
		return nil, err
	}
	if releases.newest != none {
		r.since = releases.newest
	}

	if r.isLogged() && !artifacts.IsEmpty() && !l.lists(ctx, r.logged, artifacts) {
		r.since = r.same + 1
	}
	return r, nil
}

// lists reports whether a leaf's evidence can be read, and names these artifacts.
func (l *Log) lists(ctx context.Context, leaf tlog.Leaf, artifacts evidence.Artifacts) bool {
	data, err := l.guard.reader.Blob(ctx, leaf.Evidence)
	if err != nil {
		return false
	}
	e, err := tlog.ParseEvidence(data)
	return err == nil && artifacts.ListedIn(e)
}

func (l *Log) storeObservation(
	ctx context.Context, m *catalog.Manifest, leaf *tlog.Leaf, signed []byte, artifacts evidence.Artifacts,
) error {
	// What was served is recorded whether or not its signers can be found.
	e, _ := l.gatherer.Snapshot(ctx, m)
	l.gatherer.Others(ctx, artifacts.OtherSigners(e), &e)
	leaf.Time = l.now()
	if err := l.verifySnapshot(ctx, m, e, *leaf, time.Time{}); err == nil {
		leaf.Signer = claims.Snapshot(m).Signer
	}
	blobs, err := attach(leaf, signed, e, artifacts)
	if err != nil {
		return err
	}
	return l.storageError(l.backend.PutBlobs(ctx, blobs))
}

// checkIncluded checks that the checkpoint covers an observation's leaf, as the proof does for a release.
func (r *request) checkIncluded(ctx context.Context) error {
	leaf, err := r.reader.Leaf(ctx, r.checkpoint, r.at)
	if err == nil && recordOfRaw(leaf) != recordOf(r.leaf) {
		return problem.Refused.Errorf("the log is damaged: leaf %d is not the one that was added", r.at)
	}
	return err
}
