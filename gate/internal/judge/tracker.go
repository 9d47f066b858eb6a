package judge

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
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
	homes map[string]bool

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
	t := &Tracker{
		Tracking: tracking, homes: homesOf(sources), judge: &Judge{releases: new(releaseIndex)},
		byName: map[string]*record{}, memories: map[string]*memory{}, changed: map[string]Verdict{},
	}
	if err := t.Swap(rules); err != nil {
		return nil, err
	}
	for _, src := range sources {
		if t.byName[src.Name] != nil {
			continue
		}
		rec := &record{
			Evidence: t.judge.newEvidence(src),
			earlier:  map[string][]*allowance{}, answeredHomes: map[string]bool{}, hasListed: map[string]bool{},
		}
		rec.fail(problem.Unavailable.Errorf("%s %w", src.Name, errNotRead))
		t.records, t.byName[src.Name] = append(t.records, rec), rec
	}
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
	j.releases, j.relays = t.judge.releases, true
	t.judge = j
	t.decide(func(string) bool { return true })
	return nil
}

// calendar returns the time without its monotonic reading. Timers stand still
// while a laptop sleeps, but the grace goes on.
func calendar() time.Time { return time.Now().Round(0) }

// Wants reports whether a source can bear on the verdicts. For one identifier,
// its publisher's own site comes first, and mostly leaves nothing to the others.
func (t *Tracker) Wants(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.wants(t.byName[name])
}

func (t *Tracker) wants(rec *record) bool {
	site := origin.Site(publisherOf(t.Identifier))
	if site == "" || rec.site == site || rec.Manifest != nil {
		return true
	}
	for _, own := range t.records {
		if own.site != site {
			continue
		}
		isHome := own.Domain != ""
		lists := len(own.byIdentifier[t.Identifier])+len(own.earlier[t.Identifier]) > 0
		if lists || errors.Is(own.Err, errNotRead) || isHome && (own.hasAnswered || rec.Domain != "") {
			return false
		}
	}
	return true
}

// Refresh reads a source again, and decides again on all that it bears on. The
// evidence is dropped, and applied is false, if ctx is cancelled or the rules are swapped meanwhile.
func (t *Tracker) Refresh(ctx context.Context, name string) (_ Refresh, applied bool) {
	started := calendar()
	j, q := t.newQuery(name)
	ctx, _ = fetch.Begin(ctx)
	if q.Reload != nil {
		var m *catalog.Manifest
		m, q.err = q.Reload(ctx)
		q.Manifest = cmp.Or(m, q.Manifest)
	}
	h := j.newHistory(ctx)
	ev := j.gather(ctx, h, q)
	if t.startsReadingNeighbours(ev) {
		ev = j.gather(ctx, h, t.selecting(q))
	}
	stateErr := h.stateErr
	if stateErr == nil {
		stateErr = h.save(ctx)
	}
	if stateErr != nil {
		ev.history = combine(ev.history, stateUnavailable(stateErr))
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(ctx.Err(), context.Canceled) || t.judge != j {
		return Refresh{}, false
	}
	rec := t.byName[name]
	touched := t.accept(rec, ev, started)
	d, rulings := t.decide(func(identifier string) bool { return touched[identifier] })
	refresh := t.summarize(rec, d, rulings)
	refresh.Err = cmp.Or(ev.Err, stateErr)
	return refresh, true
}

func (t *Tracker) newQuery(name string) (*Judge, query) {
	t.mu.Lock()
	j, rec := t.judge, t.byName[name]
	q := query{Source: rec.Source, homes: t.homes}
	for _, list := range rec.earlier {
		for _, a := range list {
			q.earlier = append(q.earlier, a.found)
			if a.listing != nil && !t.homes[a.listing.Document.Evidence.site] {
				q.earlier = append(q.earlier, a.listing)
			}
		}
	}
	t.mu.Unlock()
	return j, t.selecting(q)
}

// selecting narrows a query to the entries that are tracked.
func (t *Tracker) selecting(q query) query {
	t.mu.Lock()
	readsOthers := t.Identifier == "" || t.readsNeighbours
	t.mu.Unlock()
	q.selects = func(_ *Document, e *catalog.Entry) bool {
		if e.Identifier() != t.Identifier {
			return readsOthers
		}
		return t.Version == "" || e.Version() == t.Version
	}
	return q
}

// startsReadingNeighbours reports whether ev is the first to show that the one entry speaks SSE.
func (t *Tracker) startsReadingNeighbours(ev *Evidence) bool {
	speaksSSE := func(e *Entry) bool {
		endpoint, _ := card.Preferred(e.card.Endpoints)
		return endpoint.Transport == card.SSE
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Identifier == "" || t.readsNeighbours {
		return false
	}
	t.readsNeighbours = slices.ContainsFunc(ev.byIdentifier[t.Identifier], speaksSSE)
	return t.readsNeighbours
}

// shortestOverdue is how late a refresh may be, whatever the grace, since
// gathering takes time even when all is well.
const shortestOverdue = 2 * time.Second

// accept makes ev the latest evidence of a source. It returns the identifiers that this bears on.
func (t *Tracker) accept(rec *record, ev *Evidence, started time.Time) map[string]bool {
	// The grace runs from the first refresh that fails to confirm an entry.
	for _, list := range rec.earlier {
		for _, a := range list {
			if !a.inGrace {
				a.inGrace, a.graceEnd = true, earliest(rec.due, started).Add(t.judge.Grace)
			}
		}
	}
	touched := map[string]bool{}
	for identifier := range rec.identifiers() {
		touched[identifier] = true
	}
	t.noteSharedWithFiles(rec)

	ended := calendar()
	rec.Evidence, rec.due = ev, ended.Add(t.Tracking.Refresh)
	// A refresh that hangs has failed too, though it has not said so yet.
	rec.overdue = rec.due.Add(max(t.judge.Grace, shortestOverdue, 4*ended.Sub(started)))
	rec.hasAnswered = rec.hasAnswered || ev.Err == nil
	for site, home := range ev.homes {
		rec.answeredHomes[site] = rec.answeredHomes[site] || home.Err == nil
	}
	rec.indexSites()

	for identifier := range rec.identifiers() {
		touched[identifier] = true
	}
	for identifier, m := range t.memories {
		if m.source == rec {
			touched[identifier] = true
		}
	}
	for site := range ev.speakingSites() {
		for _, other := range t.records {
			for _, identifier := range other.bySite[site] {
				touched[identifier] = true
			}
		}
	}
	return touched
}

// noteSharedWithFiles remembers which entries of a domain a file has too, so
// that the file does not take over when the domain removes one.
func (t *Tracker) noteSharedWithFiles(home *record) {
	for _, file := range t.records {
		if file.Manifest == nil {
			continue
		}
		for _, identifier := range file.bySite[home.site] {
			if len(home.byIdentifier[identifier]) > 0 {
				home.hasListed[identifier] = true
			}
		}
	}
}

// identifiers yields each identifier of the latest or of earlier evidence, once.
func (rec *record) identifiers() iter.Seq[string] {
	return func(yield func(string) bool) {
		for identifier := range rec.byIdentifier {
			if !yield(identifier) {
				return
			}
		}
		for identifier := range rec.earlier {
			if rec.byIdentifier[identifier] == nil && !yield(identifier) {
				return
			}
		}
	}
}

// indexSites sets rec.bySite.
func (rec *record) indexSites() {
	rec.bySite = map[string][]string{}
	add := func(e *Entry) {
		for step := range e.path() {
			site := origin.Site(step.publisher())
			rec.bySite[site] = append(rec.bySite[site], e.Identifier)
		}
	}
	for e := range rec.entries() {
		add(e)
	}
	for _, list := range rec.earlier {
		for _, a := range list {
			add(a.found)
		}
	}
	delete(rec.bySite, "")
}

// speakingSites returns the sites whose word ev may have changed: its own, and those of its snapshots.
func (ev *Evidence) speakingSites() map[string]bool {
	sites := map[string]bool{ev.site: true}
	for _, doc := range ev.documents {
		sites[origin.Site(doc.claimedSigner())] = true
	}
	for site := range ev.homes {
		sites[site] = true
	}
	return sites
}

// expire decides again on whatever has lapsed, and returns when the next thing will, or zero.
func (t *Tracker) expire() (next time.Time) {
	// The rules' clock may have been set to another time than the calendar's.
	now, offset := calendar(), calendar().Sub(t.judge.Verify.Now().Round(0))
	lapsed := map[string]bool{}
	hasEnded := func(end time.Time) bool {
		if hasLapsed(end, now) {
			return true
		}
		next = earliest(next, end)
		return false
	}
	for _, rec := range t.records {
		if rec.Err == nil && hasEnded(rec.overdue) {
			silence := t.judge.newEvidence(rec.Source)
			silence.fail(problem.Unavailable.Errorf("%s has not answered", rec.Name))
			maps.Copy(lapsed, t.accept(rec, silence, rec.due))
		}
		for identifier, list := range rec.earlier {
			for _, a := range list {
				if a.refused != nil {
					continue
				}
				a.isLapsed = a.inGrace && hasEnded(a.graceEnd)
				if a.isLapsed || !a.until.IsZero() && hasEnded(a.until.Add(offset)) {
					lapsed[identifier] = true
				}
			}
		}
	}
	if len(lapsed) == 0 {
		return next
	}
	t.decide(func(identifier string) bool { return lapsed[identifier] })
	return now // the new verdicts have ends of their own
}
