// Package watch keeps the verdicts of a gate current, for a relay that runs for
// days. Each source is decided again by itself, in the background.
//
//	the source says                       an allowed entry     a refused one
//	allowed                               is replaced          is allowed
//	refused, withdrawn, or not listed     is cut off           stays refused
//	nothing, or less, or something older  lasts for the grace  stays refused
//
// No grace outlasts an entry's expiry, a withdrawal, or a new policy's denial.
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// Options configure a [Watcher].
type Options struct {
	// Gate needs a Policy. If it has no State, it is given one in memory.
	Gate    gate.Options
	Sources []gate.Source
	// Refresh is the time between two decisions on a source. By default it is 5 minutes.
	Refresh time.Duration
	// Grace is how long an allowed entry outlasts the first refresh that cannot confirm it.
	Grace time.Duration
	// Only, if set, is the one identifier that is watched.
	Only string
	// Version, if set, is the one version that counts.
	Version string

	// Read, if set, reads a source again before each decision, as a file needs.
	Read func(context.Context, gate.Source) (gate.Source, error)
	// OnRefresh is called after each try of a source.
	OnRefresh func(Refresh)
	// OnChange is called, one call at a time, when a verdict changes. The old one
	// is nil at first. It must not call the Watcher.
	OnChange func(old, current *Verdict)
}

// A Refresh is one try of a source.
type Refresh struct {
	Source string
	// Err says why it gave no decision at all.
	Err error
	// Held counts the entries that it could not confirm, and that are in their grace.
	// Doubt says why, for one of them.
	Held     int
	Doubt    string
	Warnings []string
	Duration time.Duration
}

// A Watcher holds the verdict on each identifier. It is safe for concurrent use.
type Watcher struct {
	opts    Options
	sources []*source
	// homes holds the sources that are whole domains, by their site.
	homes map[string]*source
	ready chan struct{}

	// updating is held for every change, and guards these fields and the sources.
	updating sync.Mutex
	gates    *gates
	// listedBy holds the sources that say something about an identifier.
	listedBy map[string][]*source
	timer    *time.Timer
	stopped  bool
	// nextLapse is when the first published grant lapses, in Unix nanoseconds.
	nextLapse atomic.Int64

	// published guards what readers see, and is never held for long.
	published sync.RWMutex
	verdicts  map[string]*Verdict
	changed   chan struct{}
	// unlisted stands for every identifier that has no verdict.
	unlisted *Verdict
}

// gates is one policy and lock.
type gates struct {
	opts gate.Options
	gate *gate.Gate
	// local is the same without the log, so that it never waits for the network.
	local *gate.Gate
	// ctx ends when they are swapped.
	ctx    context.Context
	cancel context.CancelFunc
}

// New returns a Watcher, which refuses everything until [Watcher.Run] has decided.
func New(opts Options) (*Watcher, error) {
	opts.Refresh = cmp.Or(opts.Refresh, 5*time.Minute)
	w := &Watcher{
		opts:     opts,
		ready:    make(chan struct{}),
		homes:    map[string]*source{},
		listedBy: map[string][]*source{},
		verdicts: map[string]*Verdict{},
		changed:  make(chan struct{}),
	}
	var err error
	if w.gates, err = w.newGates(opts.Gate, new(gate.State)); err != nil {
		return nil, err
	}
	for _, src := range opts.Sources {
		s := newSource(src)
		w.sources = append(w.sources, s)
		if s.isDomain {
			w.homes[s.site] = s
		}
	}
	w.nextLapse.Store(never.UnixNano())
	w.publishUnlisted(false)
	return w, nil
}

func (w *Watcher) newGates(opts gate.Options, state *gate.State) (*gates, error) {
	// Without a State, an older manifest could bring back what a newer one removed.
	opts.State = cmp.Or(opts.State, state)
	if opts.Verify.Now == nil {
		opts.Verify.Now = time.Now
	}
	if w.opts.Only != "" {
		opts.Keep = func(e *catalog.Entry) bool { return e.Identifier() == w.opts.Only }
	}
	g := &gates{opts: opts}
	var err error
	if g.gate, err = gate.New(opts); err != nil {
		return nil, err
	}
	opts.Releases = nil
	if g.local, err = gate.New(opts); err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

// Swap puts another policy or lock in force. What it denies is cut off at once,
// and each source is decided again. Without a State, opts takes over the old one.
func (w *Watcher) Swap(opts gate.Options) error {
	w.updating.Lock()
	defer w.updating.Unlock()
	g, err := w.newGates(opts, w.gates.opts.State)
	if err != nil {
		return err
	}
	w.gates.cancel()
	w.gates = g
	var identifiers []string
	for _, s := range w.sources {
		identifiers = append(identifiers, w.reconsider(s, s.identifiers())...)
	}
	w.publish(identifiers)
	return nil
}

// Ready is closed once every source has been tried. With option Only, it is enough
// that the entry's publisher has allowed or refused it, since no copy overrides that.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Run keeps the verdicts current until ctx ends. Call it once.
func (w *Watcher) Run(ctx context.Context) {
	var running, firstTries sync.WaitGroup
	firstTries.Add(len(w.sources))
	becomeReady := sync.OnceFunc(func() { close(w.ready) })
	for _, s := range w.sources {
		tried := sync.OnceFunc(func() {
			if w.hasSettledOnly(s) {
				becomeReady()
			}
			firstTries.Done()
		})
		running.Go(func() { w.follow(ctx, s, tried) })
	}
	firstTries.Wait()
	becomeReady()
	running.Wait()

	// A verdict that is asked for later still lapses on time, without the timer.
	w.updating.Lock()
	defer w.updating.Unlock()
	w.stopped = true
	w.publish(nil)
}

// hasSettledOnly reports whether s is the publisher of the one identifier that is
// watched, and has said something of it other than an outage.
func (w *Watcher) hasSettledOnly(s *source) bool {
	if w.opts.Only == "" || s != w.homes[origin.Site(publisherOf(w.opts.Only))] {
		return false
	}
	w.updating.Lock()
	defer w.updating.Unlock()
	l := s.listings[w.opts.Only]
	return l != nil && (len(l.grants) > 0 || !l.refusal.Outage)
}

// Decide tries every source once, for a command that needs only one verdict.
func (w *Watcher) Decide(ctx context.Context) {
	var running sync.WaitGroup
	for _, s := range w.sources {
		running.Go(func() { w.refresh(ctx, s, w.currentGates()) })
	}
	running.Wait()
}

func (w *Watcher) currentGates() *gates {
	w.updating.Lock()
	defer w.updating.Unlock()
	return w.gates
}

// firstRetry is the wait after a first failure. It doubles, up to Refresh.
const firstRetry = time.Second

func (w *Watcher) follow(ctx context.Context, s *source, tried func()) {
	defer tried()
	retry := firstRetry
	for ctx.Err() == nil {
		g := w.currentGates()
		applied, answered := w.refresh(ctx, s, g)
		if !applied {
			continue
		}
		tried()
		wait := w.opts.Refresh
		if answered {
			retry = firstRetry
		} else {
			wait = min(retry, wait)
			retry = 2 * wait
		}
		sleepUntil(ctx, g.ctx, now().Add(wait))
	}
}

// longestSleep bounds each timer. Timers stand still while a laptop sleeps, but
// expiry and the grace go by the calendar.
const longestSleep = 5 * time.Second

// now returns the calendar's time, without the reading that timers go by.
func now() time.Time { return time.Now().Round(0) }

func sleepUntil(ctx, swapped context.Context, end time.Time) {
	// A clock that is set back must not put off the refresh.
	elapsed := time.NewTimer(end.Sub(now()))
	defer elapsed.Stop()
	for now().Before(end) {
		select {
		case <-time.After(longestSleep):
		case <-elapsed.C:
			return
		case <-ctx.Done():
			return
		case <-swapped.Done():
			return
		}
	}
}

// timeoutsPerDecision bounds a decision, as a multiple of one request's timeout,
// unless Refresh is longer.
const timeoutsPerDecision = 20

// refresh decides on one source. Nothing is applied if ctx ends or the gates are
// swapped meanwhile. It has not answered if a try soon after might say more.
func (w *Watcher) refresh(ctx context.Context, s *source, g *gates) (applied, answered bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()

	started := now()
	result, err := w.ask(ctx, s, g)
	a := w.newAnswer(result, err, started)
	// An entry that the source no longer lists may be withdrawn, and only the log may say so.
	a.allowedAgain, a.refusedAgain = reconsider(ctx, g.gate, w.unconfirmed(s, a))

	w.updating.Lock()
	if ctx.Err() != nil || w.gates != g {
		w.updating.Unlock()
		return false, false
	}
	held, doubt := w.apply(s, a)
	w.updating.Unlock()

	if w.opts.OnRefresh != nil {
		w.opts.OnRefresh(Refresh{
			Source: s.Name, Err: err, Held: held, Doubt: doubt, Warnings: a.warnings, Duration: now().Sub(started),
		})
	}
	return true, err == nil && held == 0 && (w.opts.Only == "" || !w.Verdict(w.opts.Only).isOutage())
}

func (w *Watcher) ask(ctx context.Context, s *source, g *gates) (*gate.Result, error) {
	bound := max(w.opts.Refresh, timeoutsPerDecision*fetch.Timeout(g.opts.Verify.HTTPClient))
	ctx, cancel := context.WithTimeout(ctx, bound)
	defer cancel()
	src := s.Source
	if w.opts.Read != nil {
		var err error
		if src, err = w.opts.Read(ctx, src); err != nil {
			return nil, err
		}
	}
	result, err := g.gate.Decide(ctx, src)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("no decision within %v", bound)
	}
	return result, err
}
