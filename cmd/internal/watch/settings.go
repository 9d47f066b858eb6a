package watch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/policy"
)

// ErrNoRules is wrapped by the error that comes with a policy which only stands for the lack of one.
var ErrNoRules = errors.New("everything is denied")

// Settings follows the policy and the lock, or one of them, at their publisher.
type Settings struct {
	watcher   *Watcher
	publisher string
	// doubt says why the last refresh has not confirmed them, if they are in their grace.
	doubt atomic.Value
	// warnings are those of the last refresh.
	warnings []string
}

// signedSettings asks for a snapshot, since nothing else shows a rollback.
const signedSettings = `{version: 1, rules: [{require: {covers: release, snapshot: true}}]}`

// NewSettings returns the [gate.Options.Settings] of one publisher. Of the options
// that are set for the vendors, it keeps those that say how to reach and to verify any site, and the lock.
func NewSettings(vendors gate.Options, publisher string, refresh time.Duration, warn func(string)) (*Settings, error) {
	opts := gate.Options{
		Settings: vendors.Settings, Verify: vendors.Verify, State: vendors.State, Grace: vendors.Grace,
		DNS: vendors.DNS, DNSServer: vendors.DNSServer, Lock: vendors.Lock,
	}
	opts.Policy, _ = policy.Parse([]byte(signedSettings)) // a test has it parsed
	opts.Verify.AllowUnpinned, opts.Verify.ValidFor = false, 0
	// A vendor's log could prove nothing of this publisher.
	if vendors.Log != nil && vendors.Log.HasLogOf(publisher) {
		opts.Log, opts.Releases = vendors.Log, vendors.Releases
	}

	s := &Settings{publisher: publisher}
	onRefresh := func(_ string, r gate.Refresh) {
		s.doubt.Store(r.Doubt)
		for _, warning := range r.Warnings {
			if !slices.Contains(s.warnings, warning) {
				warn(warning)
			}
		}
		s.warnings = r.Warnings
	}
	var err error
	s.watcher, err = New(Options{
		Gate: opts, Sources: []gate.Source{{Name: publisher}}, Tracking: gate.Tracking{Refresh: refresh},
		OnRefresh: onRefresh,
	})
	return s, err
}

// LookUp asks the publisher once, before [Settings.Run] or in its place.
func (s *Settings) LookUp(ctx context.Context) {
	if s.watcher.opts.Gate.Grace == 0 {
		s.refresh(ctx)
		return
	}
	// A site that hangs must not delay the start, if the last good evidence can stand in.
	brief, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	s.refresh(brief)
	if brief.Err() != nil && !s.watcher.AllowsAny() {
		s.refresh(ctx)
	}
}

func (s *Settings) refresh(ctx context.Context) {
	if r, applied := s.watcher.tracker.Refresh(ctx, s.publisher); applied {
		s.watcher.update()
		s.watcher.opts.OnRefresh(s.publisher, r)
	}
}

// UseLock holds the publisher to an edited lock.
func (s *Settings) UseLock(lock *policy.Lock) error {
	opts := *s.watcher.inForce()
	if opts.Lock.Digest() == lock.Digest() {
		return nil
	}
	opts.Lock = lock
	return s.watcher.Swap(opts)
}

// Run keeps the settings current until ctx ends.
func (s *Settings) Run(ctx context.Context) { s.watcher.Run(ctx) }

// Doubt says why the settings are in their grace, or returns "".
func (s *Settings) Doubt() string {
	doubt, _ := s.doubt.Load().(string)
	return doubt
}

// Current returns the entry of each setting, all of one refresh, or says why one of them has none.
func (s *Settings) Current() ([]*gate.Entry, error) {
	w := s.watcher
	w.updateIfDue()
	w.updating.Lock()
	defer w.updating.Unlock()
	var entries []*gate.Entry
	for _, identifier := range slices.Sorted(maps.Keys(w.opts.Gate.Settings)) {
		v := w.verdicts[identifier]
		if v != nil && v.Entry != nil {
			entries = append(entries, v.Entry)
			continue
		}
		refusal := w.unlisted.Refusal
		message := identifier + strings.TrimPrefix(refusal.Message, "the entry")
		if v != nil {
			refusal, message = v.Refusal, v.Refusal.Message
		}
		if refusal.Outage {
			return nil, problem.Unavailable.Errorf("%s", message)
		}
		return nil, problem.Refused.Errorf("%s", message)
	}
	return entries, nil
}
