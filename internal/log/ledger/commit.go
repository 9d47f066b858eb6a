package ledger

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/transparency-dev/tessera"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/tlog"
)

const (
	maxBatch = 1024
	// commitTimeout bounds the wait for the lock, and the work under it.
	commitTimeout = time.Minute
)

// ErrOlder is wrapped by the error for a release that a newer one precedes.
var ErrOlder = errors.New("a newer release is already logged")

// A request is a leaf on its way into the log.
type request struct {
	leaf     tlog.Leaf
	issuedAt time.Time // of a release
	// since is, for an observation, the first leaf that it may repeat.
	since uint64
	lookup

	// The committer sets the rest, and then closes done.
	done       chan struct{}
	err        error
	added      bool
	at         uint64
	checkpoint tlog.Checkpoint
	reader     *tlog.Reader
}

// isLogged reports whether the leaf would say nothing new. A release is logged
// once, but what a domain serves may go back to what it served before.
func (r *request) isLogged() bool {
	if r.same == none {
		return false
	}
	return r.leaf.Kind == tlog.Release || r.same == r.newest && r.same >= r.since
}

// checkOrder keeps a replay of an old release from making it the newest.
func (r *request) checkOrder() error {
	if r.same != none || !r.issuedAt.Before(r.newestIssuedAt) {
		return nil
	}
	return problem.Refused.Errorf("%w: this one was signed at %s, and leaf %d at %s",
		ErrOlder, text.Time(r.issuedAt), r.newest, text.Time(r.newestIssuedAt)).
		WithHint("to roll back, sign this content again with ardsign sign --force")
}

// place gives r a place in the log, and a checkpoint that covers it.
func (l *Log) place(ctx context.Context, r *request) error {
	if r.isLogged() {
		r.at, r.reader = r.same, l.guard.reader
		r.checkpoint, r.err = l.await(ctx, r.at+1)
		return r.err
	}
	r.done = make(chan struct{})
	select {
	case l.queue <- r:
	case <-l.closing:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commitLoop adds whatever is waiting as one batch, so that the lock and the
// syncs are shared by more appends as the load grows.
func (l *Log) commitLoop(ctx context.Context) {
	for {
		var batch []*request
		select {
		case r := <-l.queue:
			batch = l.fill([]*request{r})
		case <-l.closing:
			return
		}
		bounded, cancel := context.WithTimeout(ctx, commitTimeout)
		err := l.locked(bounded, func() error { return l.commit(bounded, batch) })
		cancel()
		l.work.Go(func() { l.finish(ctx, batch, l.storageError(err)) })
	}
}

func (l *Log) fill(batch []*request) []*request {
	for len(batch) < maxBatch {
		select {
		case r := <-l.queue:
			batch = append(batch, r)
		default:
			return batch
		}
	}
	return batch
}

// commit adds those leaves of a batch that are still new and in order. It needs the lock.
func (l *Log) commit(ctx context.Context, batch []*request) error {
	if err := l.catchUp(ctx); err != nil {
		return err
	}
	for _, r := range batch {
		r.err = l.storageError(l.advanceOrRebuild(ctx, &r.lookup, r.leaf))
		if r.err == nil {
			r.err = r.checkOrder()
		}
	}
	// In this order, no release of the batch is older than one before it.
	slices.SortStableFunc(batch, func(a, b *request) int { return a.issuedAt.Compare(b.issuedAt) })
	futures := map[record]tessera.IndexFuture{}
	var waiting []*request
	for _, r := range batch {
		r.at = r.same
		if r.err != nil || r.isLogged() {
			continue
		}
		// Two requests for one release share its leaf.
		if key := recordOf(r.leaf); futures[key] == nil {
			data, err := r.leaf.Marshal()
			if err != nil {
				r.err = err
				continue
			}
			futures[key] = l.add(ctx, tessera.NewEntry(data))
			r.added = true
		}
		waiting = append(waiting, r)
	}
	for _, r := range waiting {
		index, err := futures[recordOf(r.leaf)]()
		r.at, r.err = index.Index, l.storageError(err)
	}
	// This spares the next lookup the lock. If it fails, that lookup says why.
	_ = l.catchUp(ctx)
	return nil
}

// finish waits for one checkpoint over a batch, and wakes those who sent it.
func (l *Log) finish(ctx context.Context, batch []*request, err error) {
	var size uint64
	for _, r := range batch {
		if err == nil && r.err == nil {
			size = max(size, r.at+1)
		}
	}
	var c tlog.Checkpoint
	if size > 0 {
		c, err = l.await(ctx, size)
	}
	reader := sharedReader(ctx, l.backend)
	for _, r := range batch {
		r.checkpoint, r.reader = c, reader
		if r.err == nil {
			r.err = err
		}
		close(r.done)
	}
}

// await returns a published checkpoint of at least a size, with its quorum.
func (l *Log) await(ctx context.Context, size uint64) (c tlog.Checkpoint, err error) {
	bounded, cancel := context.WithTimeout(ctx, l.awaitTimeout)
	defer cancel()
	err = poll(bounded, pollInterval, func() (bool, error) {
		c, err = l.guard.published(bounded)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return err == nil && c.Size >= size && l.policy.Satisfied(c.Signed), err
	})
	switch {
	case err == nil:
		l.backend.Prune(c.Size)
		return c, nil
	case ctx.Err() != nil:
		return c, ctx.Err()
	case bounded.Err() == nil:
		return c, l.storageError(err)
	}
	if err := l.guard.lastRefusal(); err != nil {
		return c, l.storageError(problem.Refused.Errorf("the next checkpoint is not signed: %w", err))
	}
	if err := l.witnesses.failure(); err != nil {
		l.witnesses.working.Store(false)
		return c, err
	}
	return c, l.storageError(errors.New("no checkpoint was stored within " + text.Duration(l.awaitTimeout)))
}
