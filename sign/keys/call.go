package keys

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"
)

const (
	maxCalls    = 8
	maxAttempts = 9
)

// throttled recognizes each provider's way of saying "later". A plugin's error
// is only text, and the SDKs' types are not linked here.
const throttled = `(?i)throttl|too ?many ?requests|resource_?exhausted|rate.?(limit|exceeded)|\b(429|503)\b`

// A caller makes the calls to one KMS.
type caller struct {
	ctx     context.Context // crypto.Signer has no place for one
	timeout time.Duration
	slots   *semaphore.Weighted
}

func newCaller(ctx context.Context, timeout time.Duration) *caller {
	return &caller{ctx: ctx, timeout: timeout, slots: semaphore.NewWeighted(maxCalls)}
}

// call runs do when a slot is free, and again after a growing wait while the KMS throttles.
func call[T any](c *caller, do func(context.Context) (T, error)) (none T, err error) {
	if err := c.slots.Acquire(c.ctx, 1); err != nil {
		return none, err
	}
	defer c.slots.Release(1)

	try := func() (T, error) {
		result, err := attempt(c, do)
		if err != nil && !matches(throttled, err.Error()) {
			err = backoff.Permanent(err)
		}
		return result, err
	}
	// The waits add up to between 13 and 26 seconds.
	waits := &backoff.ExponentialBackOff{
		InitialInterval: 75 * time.Millisecond, RandomizationFactor: 1.0 / 3, Multiplier: 2, MaxInterval: time.Minute,
	}
	return backoff.Retry(c.ctx, try, backoff.WithBackOff(waits), backoff.WithMaxTries(maxAttempts))
}

// attempt stops waiting when the context ends, which Vault's client does not notice.
func attempt[T any](c *caller, do func(context.Context) (T, error)) (none T, err error) {
	late := fmt.Errorf("no answer within the timeout limit of %v", c.timeout)
	ctx, cancel := context.WithTimeoutCause(c.ctx, c.timeout, late)
	defer cancel()
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = do(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
