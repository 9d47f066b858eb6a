package judge

import (
	"context"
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

// Rules say what to trust, and what evidence is wanted.
type Rules struct {
	Verify   verify.Options
	Discover discover.Options
	// Log, if set, demands a proof for each manifest.
	Log *tlog.Policy
	// Releases, if set, is the log that shows which releases were replaced more than Grace ago.
	Releases *tlog.Reader
	Grace    time.Duration
	// State, if set, remembers the newest snapshots and their keys from one run to the next.
	State *state.State
	// Policy decides on each entry. Without one, every check is made and nothing is allowed.
	Policy *policy.Policy
	Lock   *policy.Lock
	// Vars fill the variables of cards. Named is the identifier of the one entry that the user named, or "".
	Vars  Vars
	Named string
	// Provenance verifies a Sigstore bundle that is about one of subjects.
	Provenance func(ctx context.Context, bundle []byte, subjects []catalog.Digest) (policy.Build, error)
	// Pin picks the entries that are about to be approved. Without a Policy,
	// only they are completed, and their artifacts are read even if unsigned.
	Pin func(*Entry) bool
	// ForceKeys takes any key as one that a reviewer is pinning.
	ForceKeys bool
	// Keep picks the entries whose artifact and tool lists are wanted if they are allowed.
	Keep func(*catalog.Entry) bool
	// Settings, if set, are the only entries that a [Tracker] follows.
	Settings Settings
	// AllAttestations checks every attestation of an allowed entry that could count.
	AllAttestations bool
	// Progress counts entries or, among many sources, those. Several goroutines call it.
	Progress func(done, total int)
}

// A Judge is safe for concurrent use.
type Judge struct {
	Rules
	verifier *verify.Verifier
	releases *releaseIndex
	varScope varScope
	// relays says that tool lists will be enforced, so an entry needs all that its publisher signed.
	relays bool
	// skipsToolNames spares a service for many entries the parsing of every tool list at each refresh.
	skipsToolNames bool
}

// New returns a Judge.
func New(rules Rules) (*Judge, error) {
	if rules.Verify.Now == nil {
		rules.Verify.Now = time.Now
	}
	verifier, err := verify.New(rules.Verify)
	if err != nil {
		return nil, err
	}
	return &Judge{Rules: rules, verifier: verifier, releases: new(releaseIndex)}, nil
}

func (j *Judge) keeps(e *Entry) bool { return j.Keep != nil && j.Keep(e.Claimed()) }

// Run judges sources, all at once and under one budget. A source that has no
// readable manifest is no error here: see [Evidence.Err].
func (j *Judge) Run(ctx context.Context, sources ...Source) (*Report, error) {
	j, err := j.withScope(sources)
	if err != nil {
		return nil, err
	}
	homes := homesOf(sources)
	queries := make([]query, len(sources))
	for i, src := range sources {
		queries[i] = query{Source: src.hidingQuery(), homes: homes}
	}
	r, err := j.judge(ctx, queries)
	if err != nil {
		return nil, err
	}
	for _, ev := range r.Sources {
		if ev.Err != nil {
			r.warnf("%s is left out: %s", ev.Name, ev.Roots[0].Snapshot.Message)
		}
		r.list(ev, func(*Ruling) bool { return true })
	}
	r.warnOfUnknownTools()
	return r, nil
}

// judge gathers and decides. The report that it returns has yet to list the documents.
func (j *Judge) judge(ctx context.Context, queries []query) (*Report, error) {
	ctx, run := fetch.Begin(ctx)
	now := j.Verify.Now()
	h := j.newHistory(ctx)
	if h.stateErr != nil {
		return nil, h.stateErr
	}
	before, err := h.beginExcerpt(ctx)
	if err != nil {
		return nil, err
	}

	records := make([]*record, len(queries))
	var done atomic.Int64
	parallel.Each(len(queries), parallel.Network, func(i int) {
		q := queries[i]
		if len(queries) == 1 && q.search == nil {
			q.progress = j.Progress
			records[i] = &record{Evidence: j.gather(ctx, h, q)}
			return
		}
		ctx, _ := run.Source(ctx)
		records[i] = &record{Evidence: j.gather(ctx, h, q)}
		if j.Progress != nil {
			j.Progress(int(done.Add(1)), len(queries))
		}
	})
	if err := h.state.Save(ctx); err != nil {
		return nil, err
	}

	if before != nil {
		if err := recordExcerpt(ctx, before, records); err != nil {
			return nil, err
		}
	}
	d := j.newDecider(h.state, records, now)
	return d.newReport(records, d.decideAll()), nil
}
