// Package stall ends a request whose server has fallen silent.
package stall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// An Error says that a server took too long.
type Error struct {
	Limit time.Duration
	// Whole says that the server kept sending, but never the answer.
	Whole bool
}

func (e *Error) Error() string {
	if e.Whole {
		return fmt.Sprintf("over the timeout limit of %v for a whole request", e.Limit)
	}
	return fmt.Sprintf("over the timeout limit of %v without progress", e.Limit)
}

// Is reports whether err says that a request was ended for taking too long.
func Is(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// timeoutsPerRequest bounds a whole request, as a multiple of its timeout.
const timeoutsPerRequest = 40

// longestTimeout keeps that multiple from overflowing.
const longestTimeout = 365 * 24 * time.Hour

// A Watchdog ends a request whose server has fallen silent.
type Watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	parent *Watchdog

	mu       sync.Mutex
	timer    *time.Timer
	timeout  time.Duration
	deadline time.Time
	pauses   int
	excused  func() bool
	stopped  bool
}

type watchdogKey struct{}

// Watch returns a context that ends after timeout without progress. Call
// [Watchdog.Cancel] when the request is over.
func Watch(ctx context.Context, timeout time.Duration) (context.Context, *Watchdog) {
	timeout = min(timeout, longestTimeout)
	w := &Watchdog{timeout: timeout, deadline: time.Now().Add(timeoutsPerRequest * timeout)}
	w.parent, _ = ctx.Value(watchdogKey{}).(*Watchdog)
	w.ctx, w.cancel = context.WithCancelCause(context.WithValue(ctx, watchdogKey{}, w))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(timeout, w.expire)
	return w.ctx, w
}

func (w *Watchdog) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.stopped:
	case w.pauses > 0 || w.excused != nil && w.excused():
		w.deadline = w.deadline.Add(w.timeout)
		w.timer.Reset(w.timeout)
	default:
		w.cancel(&Error{Limit: w.timeout})
	}
}

// Progress starts the timeout afresh.
func (w *Watchdog) Progress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.stopped:
	case time.Now().After(w.deadline):
		w.cancel(&Error{Limit: timeoutsPerRequest * w.timeout, Whole: true})
	default:
		w.timer.Reset(w.timeout)
	}
}

// Progress starts afresh the timeout of the request that ctx belongs to, if it has one.
func Progress(ctx context.Context) {
	if w, ok := ctx.Value(watchdogKey{}).(*Watchdog); ok {
		w.Progress()
	}
}

// Excuse lets the server stay silent for as long as excused returns true.
func (w *Watchdog) Excuse(excused func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.excused = excused
}

// EndIn ends the request after d, whatever its progress.
func (w *Watchdog) EndIn(d time.Duration) {
	w.Disarm()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(d, func() { w.cancel(context.Canceled) })
}

// Disarm lets the request last for ever, as a stream of notifications may.
func (w *Watchdog) Disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
}

// Cancel ends the request for a cause, or because it is over.
func (w *Watchdog) Cancel(cause error) {
	w.Disarm()
	w.cancel(cause)
}

// Pause stops the clocks of the request that ctx belongs to, while it waits for
// a person and not for the server.
func Pause(ctx context.Context) (resume func()) {
	innermost, _ := ctx.Value(watchdogKey{}).(*Watchdog)
	addPauses := func(n int) {
		for w := innermost; w != nil; w = w.parent {
			w.mu.Lock()
			w.pauses += n
			w.mu.Unlock()
			w.Progress()
		}
	}
	addPauses(1)
	return func() { addPauses(-1) }
}

// Reader returns body, whose bytes count as progress. It takes 4 KiB each
// time, so that a server cannot hold a request open with a byte now and then.
func (w *Watchdog) Reader(body io.Reader) io.Reader { return &reader{watchdog: w, body: body} }

type reader struct {
	watchdog *Watchdog
	body     io.Reader
	unseen   int
}

func (r *reader) Read(p []byte) (int, error) {
	const progressBytes = 4 << 10
	n, err := r.body.Read(p)
	r.unseen += n
	if r.unseen >= progressBytes {
		r.unseen = 0
		r.watchdog.Progress()
	}
	if cause := context.Cause(r.watchdog.ctx); cause != nil {
		// A server that ends its answer as we hang up has not sent all of it.
		return n, cause
	}
	return n, err
}
