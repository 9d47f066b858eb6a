package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// progressBytes is the least that counts as progress, so that a server
	// cannot hold a request open with a byte now and then.
	progressBytes = 4 << 10
	// windows bounds a whole request, as a multiple of the timeout.
	windows = 40
)

type stall string

func (s stall) Error() string { return string(s) }

// IsStall reports whether a request was ended for taking too long.
func IsStall(err error) bool {
	_, ok := errors.AsType[stall](err)
	return ok
}

// A watchdog ends a request that makes no progress.
type watchdog struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timeout  time.Duration
	deadline time.Time
	timer    *time.Timer
	body     io.Reader
	unseen   int
}

func watch(ctx context.Context, timeout time.Duration) (context.Context, *watchdog) {
	w := &watchdog{timeout: timeout, deadline: time.Now().Add(windows * timeout)}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(timeout, func() {
		w.cancel(stall(fmt.Sprintf("over the timeout limit of %v without progress", timeout)))
	})
	return w.ctx, w
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

func (w *watchdog) reader(body io.Reader) io.Reader {
	w.body = body
	w.timer.Reset(w.timeout)
	return w
}

func (w *watchdog) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.unseen += n
	if w.unseen >= progressBytes {
		w.unseen = 0
		w.timer.Reset(w.timeout)
		if time.Now().After(w.deadline) {
			w.cancel(stall(fmt.Sprintf("over the timeout limit of %v for a whole request", windows*w.timeout)))
		}
	}
	if w.ctx.Err() != nil {
		// A server that ends its answer as we hang up has not sent all of it.
		return n, w.ctx.Err()
	}
	return n, err
}

// explain replaces the error of a cancelled request by the reason for it.
func (w *watchdog) explain(err error) error {
	if cause := context.Cause(w.ctx); cause != nil {
		return cause
	}
	return err
}
