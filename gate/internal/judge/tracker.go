package judge

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
)

// Tracking says what a [Tracker] follows. Package gate describes its fields.
type Tracking struct {
	Identifier, Version string
	Refresh             time.Duration
}

// A Tracker keeps the latest evidence of each source, and the earlier evidence
// that may stand in for it. It is safe for concurrent use.
type Tracker struct {
	Tracking
	// homes holds the sites that are sources as domains, and domains their records.
	homes   map[string]bool
	domains map[string][]*record

	startedAt  time.Time
	firstVisit visit

	mu      sync.Mutex
	judge   *Judge
	records []*record
	byName  map[string]*record
	// memories holds the last verdict on each identifier. changed holds those that Update has yet to return.
	memories map[string]*memory
	changed  map[string]Verdict
	// readsNeighbours says that the one entry's server may name another URL for its
	// messages, which must not be another entry's endpoint.
	readsNeighbours bool
}

// errNotRead is the Err of a source before its first refresh.
var errNotRead = errors.New("has not been read yet")

// NewTracker returns a Tracker, which allows nothing until a source is refreshed.
func NewTracker(rules Rules, tracking Tracking, sources []Source) (*Tracker, error) {
	scope, err := rules.Vars.scopeOf(tracking.Identifier, sources)
	if err != nil {
		return nil, err
	}
	t := &Tracker{
		Tracking: tracking, homes: homesOf(sources), judge: &Judge{releases: new(releaseIndex), varScope: scope},
		byName: map[string]*record{}, memories: map[string]*memory{}, changed: map[string]Verdict{}, startedAt: calendar(),
	}
	if err := t.Swap(rules); err != nil {
		return nil, err
	}
	for _, src := range sources {
		src := src.hidingQuery()
		if t.byName[src.address()] != nil {
			continue
		}
		rec := &record{
			Evidence: t.judge.newEvidence(src), position: len(t.records),
			earlier: map[string][]*allowance{}, answeredHomes: map[string]bool{}, unlisted: map[string]bool{},
		}
		rec.fail(problem.Unavailable.Errorf("%s %w", src.Name, errNotRead))
		rec.completeness = rec.whyFailed()
		t.records, t.byName[src.address()] = append(t.records, rec), rec
	}
	t.domains = domainsBySite(t.records)
	t.judge.State.Sweep(shelfLife + rules.Grace + tracking.Refresh)
	return t, nil
}

// Swap puts other rules in force, and decides again on the evidence at hand.
// What is known of the log stays, and so does the state unless rules name one.
func (t *Tracker) Swap(rules Rules) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Without a state, an older manifest could bring back what a newer one removed.
	rules.State = cmp.Or(rules.State, t.judge.State, new(state.State))
	if t.Identifier != "" {
		rules.Keep = func(e *catalog.Entry) bool { return e.Identifier() == t.Identifier }
	}
	j, err := New(rules)
	if err != nil {
		return err
	}
	j.releases, j.relays, j.skipsToolNames = t.judge.releases, true, t.Identifier == ""
	j.varScope = t.judge.varScope
	t.judge = j
	t.decide(maps.Keys(t.memories))
	return nil
}

// calendar returns the time without its monotonic reading. Timers stand still
// while a laptop sleeps, but the grace goes on.
func calendar() time.Time { return time.Now().Round(0) }

// Wants reports whether a source can bear on the verdicts, and whether they must wait for it.
func (t *Tracker) Wants(name string) (isWanted, isAwaited bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rec := t.byName[name]
	// A mirror may have a newer snapshot than the publisher's site, and that may withdraw the entry.
	isMirror := rec.Domain == "" && !discover.IsWellKnown(rec.Name)
	isAwaited = t.mayAllow(rec)
	return isAwaited || isMirror, isAwaited
}

// mayAllow reports whether a source could allow a tracked entry. For one
// identifier, its publisher's own site mostly leaves nothing to the others.
func (t *Tracker) mayAllow(rec *record) bool {
	site := origin.Site(publisherOf(t.Identifier))
	if site == "" || rec.site == site || rec.Manifest != nil {
		return true
	}
	for _, own := range t.records {
		if own.site != site {
			continue
		}
		isHome := own.Domain != ""
		if own.knows(t.Identifier) || errors.Is(own.Err, errNotRead) || isHome && (own.hasAnswered || rec.Domain != "") {
			return false
		}
	}
	return true
}

// accept makes ev the latest evidence of a source. It adds to touched the
// identifiers that this bears on: the source's, and all of the publishers that spoke in it.
func (t *Tracker) accept(rec *record, ev *Evidence, started time.Time, touched map[string]bool) {
	rec.addIdentifiers(touched)
	rec.accept(ev, started, t.Tracking.Refresh)
	for identifier := range ev.byIdentifier {
		touched[identifier] = true
		t.register(rec, identifier)
	}

	sites := map[string]bool{ev.site: true}
	for _, doc := range ev.documents {
		sites[origin.Site(doc.claimedSigner())] = true
	}
	for _, home := range ev.homes {
		sites[home.site] = true
	}
	for site := range sites {
		for _, other := range t.records {
			for _, identifier := range other.bySite[site] {
				touched[identifier] = true
			}
		}
	}
}

// register notes that a source knows an identifier.
func (t *Tracker) register(rec *record, identifier string) {
	m := t.memories[identifier]
	if m == nil {
		m = new(memory)
		t.memories[strings.Clone(identifier)] = m
	}
	byPosition := func(other *record, position int) int { return cmp.Compare(other.position, position) }
	if i, found := slices.BinarySearchFunc(m.records, rec.position, byPosition); !found {
		m.records = slices.Insert(m.records, i, rec)
	}
}

// expire decides again on whatever has lapsed, and returns when the next thing will, or zero.
func (t *Tracker) expire() (next time.Time) {
	// The rules' clock may have been set to another time than the calendar's.
	now := calendar()
	offset := now.Sub(t.judge.Verify.Now())
	lapsed := map[string]bool{}
	for _, rec := range t.records {
		if rec.Err == nil && hasLapsed(rec.overdue, now) {
			silence := t.judge.newEvidence(rec.Source)
			silence.fail(problem.Unavailable.Errorf("%s has not answered", rec.Name))
			t.accept(rec, silence, rec.due, lapsed)
			rec.completeness = rec.whyFailed()
		}
		if hasLapsed(rec.nextLapse, now) {
			rec.findLapsed(lapsed, now, offset)
		}
		next = lapse.Earliest(next, rec.nextLapse)
	}
	if len(lapsed) == 0 {
		return next
	}
	t.decide(maps.Keys(lapsed))
	return now // the new verdicts have ends of their own
}
