// Package watch schedules the refreshes of a [gate.Tracker], and hands its verdicts
// to relays. It decides nothing about an entry. It holds each server to what that was on first use.
//
// # Refreshes
//
// After an outage or a mismatch, such as a deployment causes, a source is tried again in
// a second, and later after half the time that the trouble has lasted. A Watcher of one
// entry reads only what can decide that entry. If the publisher is a source and answers,
// no other site's manifest is asked for, except a mirror's, which may know of a withdrawal.
//
// An outage affects only what it hides. If one manifest of a source is down, its entries
// are in their grace, and a removal from another counts at once. A release that is older
// than one seen before, or is dated ahead of the clock, counts as an outage.
//
// # Restarts
//
// A process that cannot confirm an entry checks the last good answers again: under today's
// policy, lock and withdrawals, and under today's keys if those can be fetched. A SPIFFE
// bundle or a Sigstore root is never taken from the stored answers. Answers that are damaged,
// past their limit or older than a snapshot in the state give no grace. Those of a published
// policy or lock may be older, while the site serves a newer snapshot whose release cannot be
// used. Answers that nothing uses are removed when a relay starts, a week after their grace.
package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// Options configure a [Watcher].
type Options struct {
	// Gate needs a Policy.
	Gate    gate.Options
	Sources []gate.Source
	// Tracking's Refresh is 5 minutes by default.
	gate.Tracking
	// Bare, if set, is the one server, in place of Sources and an Identifier.
	Bare *Bare
	// SearchesListing has a publisher's entry looked for that names the URL of Bare.
	SearchesListing bool
	// StartsPackages allows an entry whose card has only a package to be run on this machine.
	StartsPackages bool
	// Name is what the user calls the one server. StateFlag and LockFlag are
	// the values of --state and --lock. They are for the commands that hints name.
	Name, StateFlag, LockFlag string

	// OnRefresh is called after each try of a source, whose name it gets without a query.
	OnRefresh func(source string, r gate.Refresh)
	// OnWarning is told what has failed, and changes no verdict.
	OnWarning func(string)
	// OnChange is called, one call at a time, when a verdict changes. It must not call the Watcher.
	OnChange func(*Verdict)
}

// A Watcher holds the verdict on each identifier. It is safe for concurrent use.
type Watcher struct {
	opts    Options
	tracker *gate.Tracker
	state   *gate.State
	ready   chan struct{}
	listing listing
	// options are those of the gate, with the policy and the lock in force.
	options atomic.Pointer[gate.Options]

	// updating is held while verdicts are published, and guards the fields below.
	updating sync.Mutex
	// untried holds the names of the sources that have not been refreshed yet.
	untried []string
	// rules ends when the policy or the lock is swapped.
	rules     context.Context
	swapRules context.CancelFunc
	// refreshed is closed after each refresh.
	refreshed chan struct{}
	timer     *time.Timer
	isReady   bool
	stopped   bool

	// nextLapse is when the first published allowance lapses, or nil.
	nextLapse atomic.Pointer[time.Time]

	// published guards what readers see, and is never held for long.
	published sync.RWMutex
	verdicts  map[string]*Verdict
	// unlisted stands for every identifier that has no verdict.
	unlisted *Verdict
	owners   owners
	changed  chan struct{}
}

// New returns a Watcher, which refuses everything until [Watcher.Run] has decided.
func New(opts Options) (*Watcher, error) {
	opts.Refresh = cmp.Or(opts.Refresh, 5*time.Minute)
	w := &Watcher{
		state: cmp.Or(opts.Gate.State, new(gate.State)), ready: make(chan struct{}), refreshed: make(chan struct{}),
		verdicts: map[string]*Verdict{}, owners: owners{}, changed: make(chan struct{}),
	}
	if opts.Bare != nil {
		src, err := bareSource(opts.Bare.Server, "")
		if err != nil {
			return nil, err
		}
		src.Reload = w.reloadBare
		opts.Bare.key = firstuse.OfBare(w.state.Servers(), opts.Bare.Server, opts.Bare.launch)
		opts.Sources, opts.Identifier = []gate.Source{src}, opts.Bare.Identifier
	}
	w.opts, opts.Gate.State = opts, w.state
	w.options.Store(&opts.Gate)
	if opts.SearchesListing && w.listingRecord().Since.IsZero() {
		w.listing.searched = make(chan struct{})
	}
	var err error
	if w.tracker, err = gate.NewTracker(opts.Gate, opts.Tracking, opts.Sources...); err != nil {
		return nil, err
	}
	for _, src := range opts.Sources {
		w.untried = append(w.untried, src.Name)
	}
	slices.Sort(w.untried)
	w.untried = slices.Compact(w.untried)
	w.rules, w.swapRules = context.WithCancel(context.Background())
	w.update()
	return w, nil
}

// Swap puts another policy or lock in force. What it denies is cut off at once,
// and each source is refreshed.
func (w *Watcher) Swap(opts gate.Options) error {
	opts.State = w.state
	if err := w.tracker.Swap(opts); err != nil {
		return err
	}
	w.options.Store(&opts)
	w.refreshAll()
	w.renew() // a deny may match the package of a card that is allowed as before

	w.listing.changing.Lock()
	defer w.listing.changing.Unlock()
	if l := w.listing.watcher.Load(); l != nil {
		return l.Swap(listingRules(opts))
	}
	return nil
}

func (w *Watcher) inForce() *gate.Options { return w.options.Load() }

// refreshAll publishes what has been decided, and has each source tried again.
func (w *Watcher) refreshAll() {
	w.updating.Lock()
	defer w.updating.Unlock()
	w.swapRules()
	w.rules, w.swapRules = context.WithCancel(context.Background())
	w.publish()
}

func (w *Watcher) warn(warning string) {
	if w.opts.OnWarning != nil {
		w.opts.OnWarning(warning)
	}
}

// Ready is closed once every source that can allow an entry has been tried.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// AllowsAny reports whether any entry is allowed.
func (w *Watcher) AllowsAny() bool {
	w.updateIfDue()
	w.published.RLock()
	defer w.published.RUnlock()
	for _, v := range w.verdicts {
		if v.Entry != nil {
			return true
		}
	}
	return false
}

// Run keeps the verdicts current until ctx ends. Call it once.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer w.listing.wait()
	hadFirstList := w.opts.Bare != nil && w.state.Server(w.opts.Bare.key).Tools != ""
	if w.opts.Bare != nil {
		w.followListing(ctx) // its withdrawals come before the first call
	}
	for _, source := range slices.Clone(w.untried) {
		running.Go(func() { w.follow(ctx, source) })
	}
	w.noteTried("")
	if w.opts.SearchesListing {
		select {
		case <-w.ready:
			w.searchListing(ctx, hadFirstList)
		case <-ctx.Done():
		}
	}
	running.Wait()
	<-ctx.Done()

	// A verdict that is asked for later still lapses on time, without the timer.
	w.updating.Lock()
	defer w.updating.Unlock()
	w.stopped = true
	w.publish()
}

// follow refreshes a source for as long as the tracker wants it, until ctx ends.
func (w *Watcher) follow(ctx context.Context, source string) {
	var transient []string
	var transientSince time.Time
	for ctx.Err() == nil {
		w.updating.Lock()
		rules, refreshed := w.rules, w.refreshed
		w.updating.Unlock()
		if isWanted, _ := w.tracker.Wants(source); !isWanted {
			select {
			case <-refreshed:
			case <-ctx.Done():
			}
			continue
		}

		started := now()
		r, applied := w.refresh(ctx, rules, source)
		if !applied {
			continue
		}
		slices.Sort(r.Transient)
		if hasNew(r.Transient, transient) {
			transientSince = now()
		}
		transient = r.Transient
		wait := w.opts.Refresh
		if len(transient) > 0 {
			// An outage or a mismatch is tried again sooner, the newer it is.
			wait = min(wait, max(firstRetry, now().Sub(transientSince)/2, now().Sub(started)))
		}
		sleepUntil(ctx, rules, now().Add(wait))
	}
}

// firstRetry is the shortest wait before a source is tried again.
const firstRetry = time.Second

// hasNew reports whether current has an item that the sorted list old lacks.
func hasNew(current, old []string) bool {
	return slices.ContainsFunc(current, func(item string) bool {
		_, isOld := slices.BinarySearch(old, item)
		return !isOld
	})
}

// timeoutsPerRefresh bounds a refresh, as a multiple of one request's timeout,
// unless Options.Refresh is longer.
const timeoutsPerRefresh = 20

// refresh tries a source once. Nothing is applied if ctx or rules ends meanwhile.
func (w *Watcher) refresh(ctx, rules context.Context, source string) (_ gate.Refresh, applied bool) {
	bound := max(w.opts.Refresh, timeoutsPerRefresh*fetch.Timeout(w.opts.Gate.Verify.HTTPClient))
	ctx, cancel := context.WithTimeoutCause(ctx, bound, fmt.Errorf("no decision within %v", bound))
	defer cancel()
	defer context.AfterFunc(rules, cancel)()

	r, applied := w.tracker.Refresh(ctx, source)
	if !applied {
		return r, false
	}
	w.update()
	if w.opts.OnRefresh != nil {
		w.opts.OnRefresh(origin.WithoutQuery(source), r)
	}
	w.noteTried(source)
	return r, true
}

func (w *Watcher) noteTried(source string) {
	w.updating.Lock()
	defer w.updating.Unlock()
	close(w.refreshed)
	w.refreshed = make(chan struct{})
	if w.isReady {
		return
	}
	w.untried = slices.DeleteFunc(w.untried, func(name string) bool { return name == source })
	isAwaited := func(name string) bool {
		_, isAwaited := w.tracker.Wants(name)
		return isAwaited
	}
	if !slices.ContainsFunc(w.untried, isAwaited) {
		w.isReady = true
		close(w.ready)
	}
}

// update publishes what the tracker has decided, and whatever has lapsed.
func (w *Watcher) update() {
	w.updating.Lock()
	defer w.updating.Unlock()
	w.publish()
}

// updateIfDue does not rely on the timer, which may be late.
func (w *Watcher) updateIfDue() {
	if next := w.nextLapse.Load(); next != nil && !now().Before(*next) {
		w.update()
	}
}

// scheduleLapse has the verdicts updated at next, unless that is zero. It runs with w.updating held.
func (w *Watcher) scheduleLapse(next time.Time) {
	if w.timer != nil {
		w.timer.Stop()
	}
	if next.IsZero() {
		w.nextLapse.Store(nil)
		return
	}
	w.nextLapse.Store(&next)
	if !w.stopped {
		w.timer = time.AfterFunc(min(next.Sub(now()), longestSleep), w.update)
	}
}

// longestSleep bounds each timer. Timers stand still while a laptop sleeps, but
// expiry and the grace go by the calendar.
const longestSleep = 5 * time.Second

// now returns the calendar's time, without the reading that timers go by.
func now() time.Time { return time.Now().Round(0) }

func sleepUntil(ctx, rules context.Context, end time.Time) {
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
		case <-rules.Done():
			return
		}
	}
}
