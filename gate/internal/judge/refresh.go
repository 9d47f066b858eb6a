package judge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A Refresh is what became of one try of a source. Package gate describes its fields.
type Refresh struct {
	Err       error
	Held      int
	Doubt     string
	Transient []string
	Warnings  []string
}

// startingFor is how soon after a Tracker is made its first refreshes begin.
const startingFor = 10 * time.Second

// Refresh reads a source again, and decides again on all that it bears on. The
// evidence is dropped, and applied is false, if ctx is cancelled or the rules are swapped meanwhile.
func (t *Tracker) Refresh(ctx context.Context, name string) (_ Refresh, applied bool) {
	started := calendar()
	j, q := t.newQuery(name)
	ctx, _ = fetch.Begin(ctx)
	if q.Reload != nil {
		var m *catalog.Manifest
		m, q.err = q.Reload(tree.Knowing(ctx, q.precedent.manifests))
		q.Manifest = cmp.Or(m, q.Manifest)
	}
	h := j.newHistory(ctx)
	// The sources that a relay starts with are one visit, as they are in a single run.
	if started.Before(t.startedAt.Add(startingFor)) && q.shelving.isFirst {
		h.visit = &t.firstVisit
	}
	s := q.shelving
	q.started = started
	last := t.takeAnswers(name)
	defer last.archive.Close()
	answers := last.next(s.archive, started)
	ctx = s.archive.Recording(ctx)
	ev := j.gather(ctx, h, q)
	if t.startsReadingNeighbours(ev) {
		ev = j.gather(ctx, h, t.selecting(q))
	}
	stateErr := h.stateErr
	if stateErr == nil {
		stateErr = h.state.Save(ctx)
	}
	if stateErr != nil {
		ev.history = combine(ev.history, stateUnavailable(stateErr))
	}
	s.name(ev)

	refresh, batches, applied := t.apply(ctx, q, ev)
	if !applied {
		s.archive.Close()
		return Refresh{}, false
	}
	refresh.Err = cmp.Or(ev.Err, stateErr)
	refresh.Warnings = append(refresh.Warnings, s.finish(ctx, ev, batches)...)
	t.keepAnswers(name, answers.after(last, refresh))
	return refresh, true
}

// apply makes ev the latest evidence of its source. It also returns what is then allowed on that source's word.
func (t *Tracker) apply(ctx context.Context, q query, ev *Evidence) (_ Refresh, _ []state.Batch, applied bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(ctx.Err(), context.Canceled) || t.judge != ev.judge {
		return Refresh{}, nil, false
	}
	rec := t.byName[q.address()]
	rec.isRefreshed = true
	for _, a := range q.shelving.restored {
		rec.earlier[a.found.Identifier] = append(rec.earlier[a.found.Identifier], a)
		rec.noteAnswers(a.found.Document.Evidence)
		t.register(rec, a.found.Identifier)
	}
	touched := map[string]bool{}
	t.accept(rec, ev, q.started, touched)
	d, rulings := t.decide(maps.Keys(touched))
	rec.indexSites()
	rec.completeness = d.completeness(ev)
	return t.summarize(rec, d, rulings), rec.batches(t.judge.Grace), true
}

func (t *Tracker) newQuery(name string) (*Judge, query) {
	t.mu.Lock()
	j, rec := t.judge, t.byName[name]
	q := query{Source: rec.Source, homes: t.homes, earlier: evidenceOf(rec.allowances(), t.homes)}
	q.precedent = precedentOf(rec.Evidence)
	isFirst := !rec.isRefreshed
	t.mu.Unlock()
	key := append([]string{name, t.Identifier, t.Version}, j.Settings.identifiers()...)
	shelf := j.State.Shelf(origin.SiteOf(q.Name), key...)
	if j.Settings != nil && j.Grace == 0 {
		shelf = state.Shelf{} // a command that runs once must not clear what a relay has shelved
	}
	q.shelving = newShelving(shelf, isFirst)
	return j, t.selecting(q)
}

// evidenceOf returns the entries that some allowances rest on, but for the listings of sites that are sources.
func evidenceOf(allowances []*allowance, homes map[string]bool) (entries []*Entry) {
	for _, a := range allowances {
		entries = append(entries, a.found)
		if a.listing != nil && !homes[a.listing.Document.Evidence.site] {
			entries = append(entries, a.listing)
		}
	}
	return entries
}

// selecting narrows a query to the entries that are tracked.
func (t *Tracker) selecting(q query) query {
	t.mu.Lock()
	readsOthers := t.Identifier == "" || t.readsNeighbours
	settings := t.judge.Settings
	t.mu.Unlock()
	q.selects = func(d *Document, e *catalog.Entry) bool {
		if settings != nil {
			return settings[e.Identifier()] != nil
		}
		if e.Identifier() != t.Identifier {
			return readsOthers
		}
		isWanted := t.Version == "" || e.Version() == t.Version
		d.hasOtherVersion = d.hasOtherVersion || !isWanted
		return isWanted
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

func (t *Tracker) summarize(rec *record, d *decider, rulings []*Ruling) Refresh {
	var refresh Refresh
	report := d.newReport([]*record{rec}, rulings)
	report.list(rec.Evidence, func(*Ruling) bool { return true })
	report.warnOfUnknownTools()
	refresh.Warnings = report.Warnings
	if rec.completeness.result != pass {
		refresh.Transient = append(refresh.Transient, rec.Name)
	}
	for _, r := range rulings {
		isTracked := t.Identifier == "" || r.Identifier == t.Identifier || r.Claimed().IsNested()
		switch {
		case r.record != rec || !isTracked:
		case r.earlier != nil && r.outcome().result == pass:
			refresh.Held++
			// The rulings come in no order, and the same doubts should read the same.
			refresh.Doubt = max(refresh.Doubt, r.Identifier+" cannot be checked: "+r.doubt.message())
		case r.earlier == nil && r.mayMend():
			refresh.Transient = append(refresh.Transient, r.Identifier+" "+r.Version+" "+string(r.Verdict().Reason))
		}
	}
	return refresh
}

// mayMend reports whether an entry is refused for an outage, or because files that
// are deployed together do not match. Either often ends within seconds.
func (r *Ruling) mayMend() bool {
	outcome := r.outcome()
	if outcome.result != fail {
		return outcome.result == unknown
	}
	mismatches := []verify.Reason{
		verify.ArtifactMismatch, verify.AttestationMismatch, verify.KeyNotAuthorized, verify.SignatureInvalid, KeyChanged,
	}
	if slices.Contains(mismatches, r.Verdict().Reason) || slices.Contains(mismatches, r.Document.Snapshot.Reason) {
		return true
	}
	artifact, reason := r.Artifact, outcome.asDenial().Reason
	return r.Document.LacksProof() || artifact != nil && (artifact.Err != nil || reason == policy.LockChanged)
}
