package fetch

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// What a source may use whatever the others of its run have used, so that an
// ordinary source never fails because another is greedy.
const (
	assuredRequests = 10_000
	assuredBytes    = 1 << 30
	assuredMemory   = 512 << 10
)

// A budget bounds all the requests of one run.
type budget struct {
	// Every request takes one of inFlight. A source's requests beyond its first
	// also take one of further, of which there are half as many. So sources
	// whose requests hang leave room for the others.
	inFlight, further slots

	// arriving bounds the bytes of large bodies that are being received. A body
	// that finds no room there is asked for again, once it has the turn oversize.
	arriving *semaphore.Weighted
	oversize slots
	// expanding is the turn to decompress and parse a large body. It is never
	// held across a request, so no host can draw it out.
	expanding slots
	expanded  int64 // bytes since the last collection; guarded by that turn

	answers cache

	mu   sync.Mutex
	used usage
	// released is closed, and replaced, whenever a manifest is released. It is
	// nil once a wait for that has been in vain.
	released chan struct{}
}

// A usage is what a source or a run has used.
type usage struct{ requests, bytes, retained, manifests int64 }

// A share is the part of a budget that one source uses.
type share struct {
	*budget
	first slots
	own   usage // guarded by budget.mu
}

type shareKey struct{}

// WithBudget returns the context of a run, or ctx if it already is one. Under
// it, requests, bytes and memory are bounded together however calls nest, and a
// plain GET is made once: later callers get the same answer, or the same failure.
//
// A service makes one for each round of its work, and never one for its whole life.
func WithBudget(ctx context.Context) context.Context {
	if HasBudget(ctx) {
		return ctx
	}
	return context.WithValue(ctx, shareKey{}, newShare(newBudget()))
}

// HasBudget reports whether ctx is that of a run.
func HasBudget(ctx context.Context) bool { return ctx.Value(shareKey{}) != nil }

// Share returns the context for one of a run's several sources. The sources
// share their answers, and none can use up what the others need.
func Share(ctx context.Context) context.Context {
	return context.WithValue(ctx, shareKey{}, newShare(shareOf(ctx).budget))
}

func newBudget() *budget {
	return &budget{
		inFlight:  make(slots, limit.InFlight.Max),
		further:   make(slots, limit.InFlight.Max/2),
		arriving:  semaphore.NewWeighted(limit.Manifest.Max),
		oversize:  make(slots, 1),
		expanding: make(slots, 1),
		released:  make(chan struct{}),
	}
}

func newShare(b *budget) *share { return &share{budget: b, first: make(slots, 1)} }

// shareOf returns the share of ctx. Outside a run, each call is a run of its own.
func shareOf(ctx context.Context) *share {
	if s, ok := ctx.Value(shareKey{}).(*share); ok {
		return s
	}
	return newShare(newBudget())
}

// slots admits as many at once as its capacity, in the order in which they came.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s slots) leave() { <-s }

// awaitExpanding takes the turn for a body of size bytes. Parsing leaves garbage of
// several times a body's size, and left to itself the collector would let a
// row of bombs double the heap. No single manifest sets a collection off.
func (b *budget) awaitExpanding(ctx context.Context, size int64) error {
	if err := b.expanding.take(ctx); err != nil {
		return err
	}
	if b.expanded > 0 && b.expanded+size > limit.Manifest.Max {
		runtime.GC()
		b.expanded = 0
	}
	b.expanded += size
	return nil
}

// admit counts a request, and waits until it may be in flight.
func (s *share) admit(ctx context.Context) (leave func(), err error) {
	if err := s.spend(1, 0); err != nil {
		return nil, err
	}
	var taken slots
	select {
	case s.first <- struct{}{}:
		taken = s.first
	case s.further <- struct{}{}:
		taken = s.further
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := s.inFlight.take(ctx); err != nil {
		taken.leave()
		return nil, err
	}
	return func() {
		s.inFlight.leave()
		taken.leave()
	}, nil
}

// spend counts requests and bytes, and fails once either is used up.
func (s *share) spend(requests, bytes int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own.requests += requests
	s.used.requests += requests
	s.own.bytes += bytes
	s.used.bytes += bytes
	switch {
	case s.own.requests > int64(limit.SourceRequests.Max):
		return limit.SourceRequests.Exceeded()
	case s.own.bytes > limit.SourceBytes.Max:
		return limit.SourceBytes.Exceeded()
	case s.own.requests > assuredRequests && s.used.requests > int64(limit.RunRequests.Max):
		return limit.RunRequests.Exceeded()
	case s.own.bytes > assuredBytes && s.used.bytes > limit.RunBytes.Max:
		return limit.RunBytes.Exceeded()
	}
	return nil
}

// Retain counts n bytes that the caller keeps in memory, until it calls
// [Release] under the same share or the run ends. It counts nothing if it fails.
func Retain(ctx context.Context, n int64) error {
	s := shareOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own.retained+n > assuredMemory && s.used.retained+n > limit.Retained.Max {
		return limit.Retained.Exceeded()
	}
	s.own.retained += n
	s.used.retained += n
	return nil
}

// Release gives back bytes that [Retain] counted.
func Release(ctx context.Context, n int64) {
	s := shareOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own.retained -= n
	s.used.retained -= n
}

// HoldManifest counts the n bytes of a source's own manifest, until release is
// called or the run ends. If there is no room it waits for others to release
// theirs, and fails once none has done so for the time patience.
func HoldManifest(ctx context.Context, n int64, patience time.Duration) (release func(), err error) {
	s := shareOf(ctx)
	for {
		held, released := s.tryHold(n)
		if held {
			return sync.OnceFunc(func() { s.releaseManifest(n) }), nil
		}
		if released == nil {
			return nil, limit.HeldManifests.Exceeded()
		}
		select {
		case <-released:
		case <-time.After(patience):
			s.stopWaiting(released)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *share) tryHold(n int64) (held bool, released chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n > assuredMemory && s.used.manifests+n > limit.HeldManifests.Max {
		return false, s.released
	}
	s.used.manifests += n
	return true, nil
}

func (s *share) releaseManifest(n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used.manifests -= n
	if n <= assuredMemory {
		return // too little to be worth waking anyone, or to renew their patience
	}
	if s.released != nil {
		close(s.released)
	}
	s.released = make(chan struct{})
}

// stopWaiting spares later manifests a wait that has been in vain once.
func (s *share) stopWaiting(released chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released == released {
		close(released)
		s.released = nil
	}
}

// A Run is the budget of one run, as one of its sources uses it.
type Run struct{ ctx context.Context }

// Begin returns the run that ctx belongs to, or begins one. Requests made
// under the returned context count against it.
func Begin(ctx context.Context) (context.Context, *Run) {
	ctx = WithBudget(ctx)
	return ctx, &Run{ctx}
}

// Source returns the context and the run for one of several sources.
func (r *Run) Source(ctx context.Context) (context.Context, *Run) {
	ctx = Share(ctx)
	return ctx, &Run{ctx}
}

// Hold counts n bytes that the caller keeps in memory, until Release or the
// end of the run. It never waits, and counts nothing if it fails.
func (r *Run) Hold(n int64) error { return Retain(r.ctx, n) }

// Release gives back bytes that Hold counted.
func (r *Run) Release(n int64) { Release(r.ctx, n) }
