package gate

import (
	"context"
	"slices"
	"time"

	"github.com/ardsign/ardsign/gate/internal/judge"
)

// A Tracker is a [Gate] for a service that runs for days. It keeps the last good
// evidence of each source, so that an allowed entry outlasts an outage by
// [Options.Grace]. No grace outlasts anything that is known against the entry.
//
// A refresh makes conditional requests, and reuses the signature checks of unchanged bytes and
// keys. It downloads everything once an hour, and after a new outage or mismatch.
//
// A Tracker has no timers. Its caller refreshes each source that it wants, and
// calls [Tracker.Update] after each refresh and each swap. It is safe for concurrent use.
type Tracker struct{ tracker *judge.Tracker }

// Tracking says what a [Tracker] follows.
type Tracking struct {
	// Identifier, if set, is the one entry that is wanted, and Version its one version.
	Identifier, Version string
	// Refresh is how often the caller refreshes each source. Evidence that is older
	// than that and the grace together no longer counts.
	Refresh time.Duration
}

// NewTracker returns a Tracker, which allows nothing until a source is refreshed.
// Without [Options.State] it remembers in memory. A source is known by its name.
func NewTracker(opts Options, tracking Tracking, sources ...Source) (*Tracker, error) {
	rules, err := opts.rulesWithPolicy()
	if err != nil {
		return nil, err
	}
	tracker, err := judge.NewTracker(rules, judge.Tracking(tracking), distinctSources(sources))
	if err != nil {
		return nil, err
	}
	return &Tracker{tracker}, nil
}

// Swap puts another policy or lock in force. What it denies is refused at once.
// Refresh each source next, for whatever more it asks for.
func (t *Tracker) Swap(opts Options) error {
	rules, err := opts.rulesWithPolicy()
	if err != nil {
		return err
	}
	return t.tracker.Swap(rules)
}

// Wants reports whether the source with this name can bear on a verdict now, and
// whether it can allow an entry, so that a first verdict should wait for it.
func (t *Tracker) Wants(source string) (isWanted, isAwaited bool) { return t.tracker.Wants(source) }

// A Refresh is what became of one try of a source.
type Refresh struct {
	// Err says why the source has no readable manifest, or why the state cannot be used.
	Err error
	// Held counts the entries that could not be confirmed, and are in their grace.
	// Doubt says why, for one of them.
	Held  int
	Doubt string
	// Transient names each outage and each mismatch. A refresh soon after may end them.
	Transient []string
	Warnings  []string
}

// Refresh reads the source with this name again. Nothing is applied if ctx is
// cancelled, or the options are swapped meanwhile.
func (t *Tracker) Refresh(ctx context.Context, source string) (_ Refresh, applied bool) {
	refresh, applied := t.tracker.Refresh(ctx, source)
	return Refresh(refresh), applied
}

// A Verdict is the decision on one identifier. One with no entry and no refusal
// says that the identifier is forgotten.
type Verdict struct {
	Identifier string
	// Allowed holds every allowed version and type, newest first.
	Allowed []Entry
	// Refused holds the others, the most telling first.
	Refused []Refusal
	// Located holds the URLs at which any version is or last was served, allowed or
	// not. A relay must not be led to another entry's.
	Located []string
}

// An Update is what has been decided since the last.
type Update struct {
	Verdicts []Verdict
	// Unlisted refuses each identifier that has no verdict.
	Unlisted Refusal
	// Next is when an allowance lapses, and Update must be called again, or zero.
	Next time.Time
}

// Update ends the allowances that have lapsed, and returns the new verdicts. It makes no request.
func (t *Tracker) Update() Update {
	verdicts, unlisted, next := t.tracker.Update()
	var allowed []judge.Allowed
	for _, v := range verdicts {
		allowed = append(allowed, v.Allowed...)
	}
	entries := newEntries(allowed)

	update := Update{Verdicts: make([]Verdict, len(verdicts)), Unlisted: Refusal(unlisted), Next: next}
	for i, v := range verdicts {
		// Each verdict gets a copy, so that one which lasts does not keep the others in memory.
		verdict := Verdict{Identifier: v.Identifier, Allowed: slices.Clone(entries[:len(v.Allowed)]), Located: v.Located}
		entries = entries[len(v.Allowed):]
		for _, refusal := range v.Refused {
			verdict.Refused = append(verdict.Refused, Refusal(refusal))
		}
		update.Verdicts[i] = verdict
	}
	return update
}

// Reconsider decides again on entries that a gate has allowed, without asking
// their sources. g's policy and lock apply to them, and so do the withdrawals that
// its State and its log know of. It does not show that a source still offers an
// entry: a [Tracker] does that.
//
// An entry is refused as an outage if the policy needs something that was not
// fetched for it. One that no gate returned is left out.
func (g *Gate) Reconsider(ctx context.Context, entries ...Entry) (allowed []Entry, refused []Refusal) {
	var earlier []judge.Allowed
	for _, e := range entries {
		if !e.allowed.IsZero() {
			earlier = append(earlier, e.allowed)
		}
	}
	for _, ruling := range g.judge.Again(ctx, earlier) {
		if a, isAllowed := ruling.Allowed(); isAllowed {
			allowed = append(allowed, newEntry(a))
		} else {
			refused = append(refused, Refusal(ruling.Refusal()))
		}
	}
	return allowed, refused
}
