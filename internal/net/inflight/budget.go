// Package inflight bounds the memory of the messages that a service holds at once.
//
// A message is charged as it arrives, so a slow sender holds only what it has
// sent. Readers that each had a part could wait for one another for ever. So when
// the budget is spent, one of them at a time may overdraw it to finish.
package inflight

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// A Budget is safe for concurrent use.
type Budget struct {
	patience time.Duration
	waiting  atomic.Int64

	mu   sync.Mutex
	free int64
	// overdrawn is the lease that is past the budget, or nil.
	overdrawn *Lease
	// released is closed, and replaced, whenever a lease ends.
	released chan struct{}
}

// New returns a budget of [limit.BytesInFlight], in which a reader waits for patience at most.
func New(patience time.Duration) *Budget {
	return &Budget{patience: patience, free: limit.BytesInFlight.Max, released: make(chan struct{})}
}

// A Lease is one message's share of a budget.
type Lease struct {
	budget  *Budget
	charged int64
}

// charge adds n bytes to the lease, and waits for room if need be.
func (l *Lease) charge(ctx context.Context, n int64) error {
	released := l.tryCharge(n)
	if released == nil {
		return nil
	}
	l.budget.waiting.Add(1)
	defer l.budget.waiting.Add(-1)
	impatient := time.NewTimer(l.budget.patience)
	defer impatient.Stop()
	for ; released != nil; released = l.tryCharge(n) {
		select {
		case <-released:
		case <-impatient.C:
			return limit.BytesInFlight.Exceeded()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// tryCharge returns nil if it succeeds, and otherwise a channel that says when to try again.
func (l *Lease) tryCharge(n int64) <-chan struct{} {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.overdrawn == l:
	case n <= b.free:
		b.free -= n
		l.charged += n
	case b.overdrawn == nil:
		b.overdrawn = l
	default:
		return b.released
	}
	return nil
}

// Release gives the bytes back, once the message has been passed on. l may be nil, or released already.
func (l *Lease) Release() {
	if l == nil {
		return
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free += l.charged
	l.charged = 0
	if b.overdrawn == l {
		b.overdrawn = nil
	}
	close(b.released)
	b.released = make(chan struct{})
}

// awaitCrowd reports whether some message waits for room before done is closed.
func (b *Budget) awaitCrowd(done <-chan struct{}) bool {
	ticker := time.NewTicker(max(b.patience/16, time.Millisecond))
	defer ticker.Stop()
	for b.waiting.Load() == 0 {
		select {
		case <-ticker.C:
		case <-done:
			return false
		}
	}
	return true
}
