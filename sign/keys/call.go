package keys

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	maxCalls = 8
	// The waits between attempts add up to between 13 and 26 seconds.
	maxAttempts = 9
	firstWait   = 50 * time.Millisecond
)

// throttled recognizes each provider's way of saying "later". A plugin's error
// is only text, and the SDKs' types are not linked here.
const throttled = `(?i)throttl|too ?many ?requests|resource_?exhausted|rate.?(limit|exceeded)|\b(429|503)\b`

// A caller makes the calls to one KMS.
type caller struct {
	ctx     context.Context // crypto.Signer has no place for one
	timeout time.Duration
	slots   chan struct{}
}

func newCaller(ctx context.Context, timeout time.Duration) *caller {
	return &caller{ctx: ctx, timeout: timeout, slots: make(chan struct{}, maxCalls)}
}

// call runs do when a slot is free, and again after a growing wait while it is throttled.
func call[T any](c *caller, do func(context.Context) (T, error)) (result T, err error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-c.ctx.Done():
		return result, c.ctx.Err()
	}
	for n, wait := 1, firstWait; ; n, wait = n+1, 2*wait {
		result, err = attempt(c, do)
		if err == nil || n == maxAttempts || !matches(throttled, err.Error()) {
			return result, err
		}
		select {
		case <-time.After(wait + rand.N(wait)):
		case <-c.ctx.Done():
			return result, c.ctx.Err()
		}
	}
}

// attempt stops waiting when the context ends, which Vault's client does not notice.
func attempt[T any](c *caller, do func(context.Context) (T, error)) (none T, err error) {
	if err := c.ctx.Err(); err != nil {
		return none, err
	}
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
