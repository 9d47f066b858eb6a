package logapi

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	// maxBuckets bounds the parties that a limiter tells apart.
	maxBuckets = 100_000
	// minBudget bounds the bytes of all requests under way, each of which also
	// counts for requestCharge. That allows 512 small ones at once.
	minBudget     = 128 << 20
	requestCharge = 256 << 10
	// A manifest can take forty times its size to canonicalize, so those over
	// heavyBytes are admitted one at a time.
	heavyBytes = 1 << 20
)

var errBusy = &statusError{
	error:      errors.New("the log is busy"),
	status:     http.StatusServiceUnavailable,
	retryAfter: time.Second,
}

// A limiter gives each party a number of turns a minute, which it may take at once.
type limiter struct {
	perMinute int // negative for no limit

	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	swept   time.Time
}

func newLimiter(perMinute int) *limiter {
	return &limiter{perMinute: perMinute, buckets: map[string]*rate.Limiter{}}
}

func (l *limiter) allow(party, refusal string, now time.Time) error {
	if l.perMinute < 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.swept) > time.Minute {
		l.swept = now
		isFull := func(_ string, b *rate.Limiter) bool { return b.TokensAt(now) >= float64(l.perMinute) }
		maps.DeleteFunc(l.buckets, isFull)
	}
	bucket := l.buckets[party]
	if bucket == nil {
		if len(l.buckets) >= maxBuckets {
			return errBusy
		}
		bucket = rate.NewLimiter(rate.Limit(l.perMinute)/60, l.perMinute)
		l.buckets[party] = bucket
	}
	turn := bucket.ReserveN(now, 1)
	if wait := turn.DelayFrom(now); wait > 0 {
		turn.CancelAt(now)
		return &statusError{status: http.StatusTooManyRequests, retryAfter: wait, error: errors.New(refusal)}
	}
	return nil
}

// A chargedReader is a request's body, which pays out of the memory for requests.
// It pays for the bytes that were sent, so that declaring a large body and
// sending none blocks nobody.
type chargedReader struct {
	r      io.Reader
	memory *semaphore.Weighted
	paid   int64
}

func (c *chargedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if !c.pay(int64(n)) {
		return 0, errBusy
	}
	return n, err
}

// pay reports whether there were n bytes left to take.
func (c *chargedReader) pay(n int64) bool {
	if !c.memory.TryAcquire(n) {
		return false
	}
	c.paid += n
	return true
}

func (c *chargedReader) refund(n int64) {
	c.memory.Release(n)
	c.paid -= n
}
