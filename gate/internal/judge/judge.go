// Package judge takes the steps of a consumer's decision, in this order:
//
//	source.go     find each source's manifests
//	walk.go       open what is nested, and check signatures, level by level
//	proof.go      check each manifest's log proof
//	authority.go  see what nesting lets a document speak for
//	history.go    bar what is rolled back or withdrawn
//	task.go       let the policy decide, and fetch only what it asks for
//	home.go       put a publisher's own word before another source's copy
//
// Package gate is its public face.
package judge

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// Config says what to trust and what to do.
type Config struct {
	Verify   verify.Options
	Discover discover.Options
	// Log, if set, demands a proof for each manifest.
	Log *tlog.Policy
	// Releases, if set, is the log that shows which releases were replaced more than Grace ago.
	Releases *tlog.Reader
	Grace    time.Duration
	// State, if set, remembers the newest snapshots from one run to the next.
	State *state.State
	// Policy decides on each entry. Without one, every check is made and nothing is allowed.
	Policy *policy.Policy
	Lock   *policy.Lock
	// Provenance verifies a Sigstore bundle that is about one of subjects.
	Provenance func(ctx context.Context, bundle []byte, subjects []catalog.Digest) (policy.Build, error)
	// Pin picks the entries that are about to be approved. Without a Policy,
	// only they are completed, and their artifacts are read even if unsigned.
	Pin func(*Entry) bool
	// Keep picks the entries whose artifact and tool lists are wanted if they are allowed.
	Keep func(*catalog.Entry) bool
	// AllAttestations checks every attestation of an allowed entry that could count.
	AllAttestations bool
	// Progress counts entries or, among many sources, those. Several goroutines call it.
	Progress func(done, total int)
}

// A Judge is safe for concurrent use.
type Judge struct {
	Config
	verifier *verify.Verifier
	releases releaseIndex
}

// New returns a Judge.
func New(c Config) (*Judge, error) {
	if c.Verify.Now == nil {
		c.Verify.Now = time.Now
	}
	verifier, err := verify.New(c.Verify)
	if err != nil {
		return nil, err
	}
	return &Judge{Config: c, verifier: verifier}, nil
}

// Run judges sources, all at once and under one budget. A source that has no
// readable manifest is no error here: see [Outcome.Err].
func (j *Judge) Run(ctx context.Context, sources ...Source) (*Report, error) {
	outcomes := make([]*Outcome, len(sources))
	for i, src := range sources {
		outcomes[i] = &Outcome{Source: src}
	}
	ctx, _ = fetch.Begin(ctx)
	r, err := j.run(ctx, outcomes)
	if err != nil {
		return nil, err
	}
	for _, o := range outcomes {
		if o.Err != nil {
			r.warnf("%s is left out: %s", o.Name, o.Roots[0].Snapshot.Message)
		}
		for _, root := range o.Roots {
			r.add(root, func(*Entry) bool { return true })
		}
		r.warnIfNothingSigned(o, j.Policy != nil || j.Pin != nil)
	}
	return r, nil
}

// run fills in the outcomes, and returns a report that has yet to list their documents.
func (j *Judge) run(ctx context.Context, outcomes []*Outcome) (*Report, error) {
	r := &Report{Time: j.Verify.Now(), Outcomes: outcomes}
	if j.Policy != nil {
		r.Warnings = append(r.Warnings, j.Policy.Warnings()...)
	}
	h, err := j.newHistory(ctx)
	if err != nil {
		return nil, err
	}

	var done atomic.Int64
	parallel.Each(len(outcomes), parallel.Network, func(i int) {
		if len(outcomes) == 1 && outcomes[i].search == nil {
			j.judgeSource(ctx, outcomes[i], h, j.Progress)
			return
		}
		_, run := fetch.Begin(ctx)
		ctx, _ := run.Source(ctx)
		j.judgeSource(ctx, outcomes[i], h, nil)
		if j.Progress != nil {
			j.Progress(int(done.Add(1)), len(outcomes))
		}
	})

	// No source waits for another, so one may have been settled before the
	// next showed it to be withdrawn or replaced.
	for _, o := range outcomes {
		r.Warnings = append(r.Warnings, o.warnings...)
		if len(outcomes) > 1 || len(o.Roots) > 1 {
			j.reconsider(ctx, o, h)
		}
	}
	if j.Policy != nil && len(outcomes) > 1 {
		refuseStrayCopies(outcomes)
	}
	// What was seen is kept even if time has run out for the rest.
	if err := h.save(ctx); err != nil {
		return nil, fmt.Errorf("the state was not saved: %w", err)
	}
	return r, nil
}

func (j *Judge) judgeSource(ctx context.Context, o *Outcome, h *history, progress func(done, total int)) {
	if o.search != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, publisherTimeouts*fetch.Timeout(j.Verify.HTTPClient))
		defer cancel()
	}
	found, err := j.find(ctx, o)
	if err != nil {
		o.fail(err)
		return
	}
	for _, root := range found {
		w := &walk{Judge: j, outcome: o, history: h, progress: progress}
		o.Roots = append(o.Roots, w.run(ctx, root))
	}
}
