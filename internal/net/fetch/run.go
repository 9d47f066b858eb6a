package fetch

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// A Run is one command, or one refresh of a service, as one of its sources uses
// it. The requests, bytes and memory of a run are bounded together, however
// calls nest. A plain GET is made once: later callers get the same answer, or
// the same failure.
type Run struct {
	budget *budget
	source *source
	memo   *memo
}

// A budget is what the sources of a run share.
type budget struct {
	// inFlight holds a token for each request that does not use its source's own.
	inFlight chan struct{}
	// parsing bounds the memory of the large bodies that are being parsed. It is
	// never held across a request, so a slow host cannot keep others waiting.
	parsing *semaphore.Weighted

	mu   sync.Mutex
	used usage
}

// A source is one domain, file or publisher of a run.
type source struct {
	// inFlight has room for one request, so that the source gets on while the others hang.
	inFlight chan struct{}
	used     usage // guarded by budget.mu
	// cancel is set for a source from [Run.SmallSource].
	cancel context.CancelCauseFunc
}

// A resource is one thing that a budget counts.
type resource int

const (
	requests resource = iota
	fetchedBytes
	// heldBytes are those of [Run.Hold].
	heldBytes
	// manifestBytes are those of [Run.HoldManifest], and the bodies that [Use] is receiving.
	manifestBytes
	// memoBytes are the bodies that are kept for the memo while they are streamed.
	memoBytes
	resourceCount
)

type usage [resourceCount]int64

// assuredMemory is what a source of ordinary size stays within.
const assuredMemory = 512 << 10

// quotas bounds each resource. A source always gets the assured amount, so that
// an ordinary source never fails because another is greedy.
var quotas = [resourceCount]struct {
	assured           int64
	perSource, perRun interface{ Check(n int64) error }
}{
	requests:      {10_000, &limit.SourceRequests, &limit.RunRequests},
	fetchedBytes:  {1 << 30, &limit.SourceBytes, &limit.RunBytes},
	heldBytes:     {assured: assuredMemory, perRun: &limit.Retained},
	manifestBytes: {assured: assuredMemory, perRun: &limit.HeldManifests},
	memoBytes:     {perRun: &limit.Remembered},
}

type runKey struct{}

// Begin returns the run that ctx belongs to, or begins one. Requests made under
// the returned context count against it. A service begins one for each round of
// its work, and never one for its whole life.
func Begin(ctx context.Context) (context.Context, *Run) {
	if r, ok := ctx.Value(runKey{}).(*Run); ok {
		return ctx, r
	}
	b := &budget{
		inFlight: make(chan struct{}, limit.InFlight.Max),
		parsing:  semaphore.NewWeighted(parsingMemory),
	}
	return (&Run{budget: b, memo: new(memo)}).Source(ctx)
}

// HasBudget reports whether ctx belongs to a run.
func HasBudget(ctx context.Context) bool { return ctx.Value(runKey{}) != nil }

// Source returns the context and the run for one of several sources. The
// sources share their answers, and none can use up what the others need.
func (r *Run) Source(ctx context.Context) (context.Context, *Run) {
	s := &source{inFlight: make(chan struct{}, 1)}
	return (&Run{r.budget, s, r.memo}).bind(ctx)
}

// ErrLarge is the cause with which the context of [Run.SmallSource] ends.
var ErrLarge = errors.New("the source needs more memory than a small one gets")

// SmallSource is [Run.Source] for a source that gets no more memory than every
// source is assured of. Once it asks for more, its context ends with [ErrLarge].
// Calling finish ends the context too, and releases all that [Run.Hold] counted.
func (r *Run) SmallSource(ctx context.Context) (_ context.Context, small *Run, finish func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	ctx, small = r.Source(ctx)
	small.source.cancel = cancel
	return ctx, small, func() {
		cancel(nil)
		r.budget.mu.Lock()
		defer r.budget.mu.Unlock()
		r.budget.used[heldBytes] -= small.source.used[heldBytes]
		small.source.used[heldBytes] = 0
	}
}

// Afresh returns the same source, with none of the answers that r has so far.
func (r *Run) Afresh(ctx context.Context) (context.Context, *Run) {
	return (&Run{r.budget, r.source, new(memo)}).bind(ctx)
}

func (r *Run) bind(ctx context.Context) (context.Context, *Run) {
	return context.WithValue(ctx, runKey{}, r), r
}

// Hold counts n bytes that the caller keeps in memory, until [Run.Release] or
// the end of the run. It never waits, and counts nothing if it fails.
func (r *Run) Hold(n int64) error { return r.spend(heldBytes, n) }

// Release gives back bytes that [Run.Hold] counted.
func (r *Run) Release(n int64) { r.refund(heldBytes, n) }

// HoldManifest is [Run.Hold] for a source's own manifest, once it is parsed.
// These have a limit of their own, so that artifacts crowd out no manifest.
func (r *Run) HoldManifest(size, entries int) (release func(), err error) {
	// The cap lets any manifest fit alone, and leaves room for another source's.
	weight := min(int64(size+valueWeight*entries), limit.HeldManifests.Max-limit.Manifest.Max)
	if err := r.spend(manifestBytes, weight); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { r.refund(manifestBytes, weight) }), nil
}

// spend counts n of a resource, or fails by the name of the limit that it would pass.
func (r *Run) spend(what resource, n int64) error {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	bySource, byRun := r.source.used[what]+n, r.budget.used[what]+n
	if err := r.check(what, bySource, byRun); err != nil {
		return err
	}
	r.source.used[what], r.budget.used[what] = bySource, byRun
	return nil
}

func (r *Run) check(what resource, bySource, byRun int64) error {
	quota := quotas[what]
	if bySource <= quota.assured {
		return nil
	}
	if r.source.cancel != nil && (what == heldBytes || what == manifestBytes) {
		r.source.cancel(ErrLarge)
		return ErrLarge
	}
	if quota.perSource != nil {
		if err := quota.perSource.Check(bySource); err != nil {
			return err
		}
	}
	return quota.perRun.Check(byRun)
}

func (r *Run) refund(what resource, n int64) {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.source.used[what] -= n
	r.budget.used[what] -= n
}

// admit counts a request, and waits until it may be in flight.
func (r *Run) admit(ctx context.Context) (leave func(), err error) {
	if err := r.spend(requests, 1); err != nil {
		return nil, err
	}
	select {
	case r.source.inFlight <- struct{}{}:
		return func() { <-r.source.inFlight }, nil
	case r.budget.inFlight <- struct{}{}:
		return func() { <-r.budget.inFlight }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

const (
	// parsingMemory is the weight of the bodies that are parsed at once. A
	// heavier body is parsed alone.
	parsingMemory = 32 << 20
	// valueWeight is roughly the most memory that a JSON value takes once it is
	// parsed, beside its text: that of a manifest's entry, with its verdict.
	valueWeight = 1 << 10
	// A body within smallBody and fewValues never waits to be parsed.
	smallBody = 256 << 10
	fewValues = 4096
)

// admitParsing waits until there is memory to decompress and parse a body.
func (r *Run) admitParsing(ctx context.Context, size, values int64) (leave func(), err error) {
	if size <= smallBody && values <= fewValues {
		return func() {}, nil
	}
	weight := min(size+valueWeight*values, parsingMemory)
	if r.budget.parsing.Acquire(ctx, weight) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { r.budget.parsing.Release(weight) }, nil
}

// IsOverBudget reports whether err says that a run, or a source's share of it, is used up.
func IsOverBudget(err error) bool {
	return limit.SourceRequests.Met(err) || limit.RunRequests.Met(err) ||
		limit.SourceBytes.Met(err) || limit.RunBytes.Met(err) || limit.HeldManifests.Met(err)
}
