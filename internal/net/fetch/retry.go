package fetch

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
)

type retryKey struct{}

// Retrying returns a context under which every request has [Request.Retry] set,
// including those that other packages make.
func Retrying(ctx context.Context) context.Context { return context.WithValue(ctx, retryKey{}, true) }

// nextAttempt says whether to ask again after a, and how long to wait first.
func (c *call) nextAttempt(a *answer, attempt int) (wait time.Duration, again bool) {
	partlyWritten := c.stream != nil && c.hasher == nil && a.size > 0
	if !c.Retry || !a.isTransient() || partlyWritten {
		return 0, false
	}
	if c.hasher != nil {
		c.hasher = c.hasher.Digest().Hasher()
		c.stream = c.hasher
	}
	return Backoff(c.client, a.Header, attempt)
}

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

// Backoff returns how long to wait after an attempt, counted from 0, that was
// answered with header. It reports false if the attempts are used up, or if the
// server asks for more than twice the client's timeout.
func Backoff(client *http.Client, header http.Header, attempt int) (wait time.Duration, again bool) {
	timeout := Timeout(client)
	wait, ok := retryAfter(header)
	if !ok {
		wait = min(time.Second/2, timeout/4) << attempt
	}
	return wait, attempt < limit.Retries.Max && wait <= 2*timeout
}

// retryAfter reads seconds or a date (RFC 9110). A date counts from the server's
// own clock where it gives that.
func retryAfter(header http.Header) (time.Duration, bool) {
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

// Sleep waits for d, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
