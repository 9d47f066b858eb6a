package fetch

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ardsign/ardsign/internal/base/limit"
)

type retryKey struct{}

// Retrying returns a context under which every request has [Request.Retry] set,
// including those that other packages make.
func Retrying(ctx context.Context) context.Context { return context.WithValue(ctx, retryKey{}, true) }

// isTransient reports whether the same request might succeed in a moment. A
// timeout does not count, since it has had its time.
func (a *answer) isTransient() bool {
	if a.Status == http.StatusTooManyRequests || a.Status >= http.StatusInternalServerError {
		return a.Status != http.StatusNotImplemented
	}
	if a.err == nil {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](a.err); ok {
		return op.Op == "read" || op.Op == "write"
	}
	if errors.Is(a.err, io.EOF) || errors.Is(a.err, io.ErrUnexpectedEOF) {
		return true
	}
	// net/http exports no type for a stream or connection that HTTP/2 ends.
	message := a.err.Error()
	return strings.HasPrefix(message, "stream error:") || strings.HasPrefix(message, "http2: server sent GOAWAY")
}

// A Backoff says when a request is made again.
type Backoff struct {
	Attempts uint
	// FirstWait doubles with each attempt. A Retry-After header takes its place.
	FirstWait time.Duration
	// LongestWait is the most that Retry-After may ask for.
	LongestWait time.Duration
	// Total, if set, bounds the time of all attempts and waits together.
	Total time.Duration
	// Jitter is the fraction by which a wait may differ, so that a crowd does not return at once.
	Jitter float64
	// Notify, if set, is called before each wait.
	Notify func(wait time.Duration)
}

// DefaultBackoff returns the backoff of [Request.Retry].
func DefaultBackoff(client *http.Client) Backoff {
	timeout := Timeout(client)
	return Backoff{
		Attempts:    uint(1 + limit.Retries.Max),
		FirstWait:   min(time.Second/2, timeout/4),
		LongestWait: 2 * timeout,
	}
}

var errAgain = errors.New("the request is to be made again")

// Do calls attempt until that asks for no other, or b is used up. attempt
// returns the header of its answer, if there was one. Do fails only if ctx ends.
func (b Backoff) Do(ctx context.Context, attempt func() (header http.Header, again bool)) error {
	operation := func() (any, error) {
		header, again := attempt()
		wait, isNamed := RetryAfter(header)
		switch {
		case !again || wait > b.LongestWait:
			return nil, nil
		case isNamed:
			jitter := time.Duration(rand.Float64() * b.Jitter * float64(wait))
			return nil, &backoff.RetryAfterError{Duration: wait + jitter}
		}
		return nil, errAgain
	}
	waits := &backoff.ExponentialBackOff{
		InitialInterval: b.FirstWait, Multiplier: 2, MaxInterval: b.LongestWait, RandomizationFactor: b.Jitter,
	}
	notify := func(_ error, wait time.Duration) {
		if b.Notify != nil {
			b.Notify(wait)
		}
	}
	_, err := backoff.Retry(ctx, operation, backoff.WithBackOff(waits), backoff.WithNotify(notify),
		backoff.WithMaxTries(b.Attempts), backoff.WithMaxElapsedTime(b.Total))
	if err != nil {
		return context.Cause(ctx)
	}
	return nil
}

// RetryAfter returns the wait that a server asks for, in seconds or as a date
// (RFC 9110). A date counts from the server's own clock where it gives that.
func RetryAfter(header http.Header) (time.Duration, bool) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(at.Sub(now).Round(time.Second), 0), true
}
