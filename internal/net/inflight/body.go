package inflight

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// A tab counts the bytes of one message. Its lease is nil while those are few.
type tab struct {
	budget *Budget
	read   int64
	lease  *Lease
	// reading is how long the sender has taken since the lease began.
	reading time.Duration
	// isKept says that the tab goes on from one message to the next.
	isKept bool
}

type tabKey struct{}

// With returns a context under which each message is charged to b, unless that is nil.
func With(ctx context.Context, b *Budget) context.Context {
	return context.WithValue(ctx, tabKey{}, &tab{budget: b})
}

// Keeping is [With] for messages that are read one after another, and all stay in memory until release.
func Keeping(ctx context.Context, b *Budget) (_ context.Context, release func()) {
	t := &tab{budget: b, isKept: true}
	return context.WithValue(ctx, tabKey{}, t), func() { t.lease.Release() }
}

// A Body charges what is read from it. One goroutine at a time may use it.
type Body struct {
	io.ReadCloser
	ctx context.Context
	tab *tab
	// isCutOff says that the body was closed, since it kept others waiting.
	isCutOff atomic.Bool
}

// Charge returns body under the budget of ctx, if that has one.
func Charge(ctx context.Context, body io.ReadCloser) *Body {
	t, _ := ctx.Value(tabKey{}).(*tab)
	switch {
	case t == nil:
		t = new(tab)
	case !t.isKept:
		t = &tab{budget: t.budget}
	}
	return &Body{ReadCloser: body, ctx: ctx, tab: t}
}

func (b *Body) Read(p []byte) (int, error) {
	t := b.tab
	n, err := b.readInTime(p)
	t.read += int64(n)
	if n == 0 || t.budget == nil || t.read <= limit.SmallMessage.Max {
		return n, err
	}
	if t.lease == nil {
		t.lease = &Lease{budget: t.budget}
	}
	if refusal := t.lease.charge(b.ctx, int64(n)); refusal != nil {
		return 0, refusal
	}
	return n, err
}

// readInTime cuts off a sender that has had half the budget's patience, once another message waits for room.
func (b *Body) readInTime(p []byte) (int, error) {
	t := b.tab
	if t.lease == nil {
		return b.ReadCloser.Read(p)
	}
	budget, started := t.budget, time.Now()
	done := make(chan struct{})
	overdue := time.AfterFunc(budget.patience/2-t.reading, func() {
		if budget.awaitCrowd(done) {
			b.isCutOff.Store(true)
			_ = b.Close() // which ends the read
		}
	})
	n, err := b.ReadCloser.Read(p)
	overdue.Stop()
	close(done)
	t.reading += time.Since(started)
	if b.isCutOff.Load() {
		return 0, limit.BytesInFlight.Exceeded()
	}
	return n, err
}

// EndMessage returns the lease, which may be nil, on what has been read since the last call.
func (b *Body) EndMessage() *Lease {
	if b.tab.isKept {
		return nil
	}
	lease := b.tab.lease
	*b.tab = tab{budget: b.tab.budget}
	return lease
}
