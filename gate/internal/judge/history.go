package judge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/verify"
)

// A history brings the state and the index of the log up to date, for one run.
// What those already know counts whether or not that succeeds.
type history struct {
	*Judge
	// state is Rules.State or, without one, what this run has observed.
	state *state.State
	// stateErr says why the state's file could not be read.
	stateErr error
	// readLog reads the leaves that the log has gained, once.
	readLog func() error
	visit   *visit
	// isReplay says that the evidence is old, and teaches the state nothing.
	isReplay bool
}

func (j *Judge) newHistory(ctx context.Context) *history {
	h := &history{Judge: j, state: cmp.Or(j.State, new(state.State)), visit: new(visit)}
	h.stateErr = h.state.Load()
	h.readLog = sync.OnceValue(func() error { return j.releases.update(ctx, j.Releases, j.Log, h.state) })
	return h
}

// observe settles how far d is trusted, and remembers what it can be trusted for.
func (g *gathering) observe(ctx context.Context, d *Document) {
	h := g.history
	d.observation = h.newObservation(d)
	d.observation.IsNamed = g.names(d, d.observation.Publisher)
	h.admitKey(d)
	decider := h.newDecider(h.state, nil, h.Verify.Now())
	age := decider.age(d)
	if d.continuity.result != pass && age.result != pass {
		d.continuity = age // a cache that lags behind a rotation is no takeover
	}
	isPinned := g.Lock.AllowsKey(d.signer(), lock.KeyOf(d.Snapshot), g.Successors(d, d.signer()))
	d.narrowAuthority(isPinned && d.continuity.result == pass)
	if h.isReplay {
		return
	}
	if d.isTrusted && (age.result == pass || decider.isSupersededByTwin(d)) {
		h.record(d)
	}
	if age.result == pass {
		g.rememberLooseKeys(ctx, d)
	}
}

// record remembers d's snapshot, its key and its withdrawals.
func (h *history) record(d *Document) {
	// A manifest that has no URL to be remembered under adds its withdrawals to the one that it is part of.
	o := d.observation
	for whole := d.partOf(); whole != nil && whole.isTrusted; whole = whole.partOf() {
		if o.Name != "" || len(o.Places) > 0 || len(o.Withdrawn) == 0 {
			break
		}
		o = whole.observation
		o.Withdrawn = d.observation.Withdrawn
	}
	d.recordErr = h.state.Record(o)
	d.isRecorded = d.recordErr == nil
}

// consult reads from the log what the publishers of some entries have withdrawn.
// It notes in ev whatever keeps the log or the state from being read.
func (h *history) consult(ctx context.Context, ev *Evidence, entries []*Entry) {
	if h.stateErr != nil {
		ev.history = combine(ev.history, stateUnavailable(h.stateErr))
	}
	if h.Releases == nil || h.isReplay || len(entries)+len(ev.documents) == 0 {
		return
	}
	if err := h.readLog(); err != nil {
		ev.history = combine(ev.history, logUnavailable(err))
		return
	}
	ev.hasReadLog = true
	for _, e := range entries {
		for step := range e.path() {
			publisher := step.publisher()
			if _, isRead := ev.logErrs[publisher]; !isRead {
				ev.logErrs[publisher] = h.releases.readWithdrawals(ctx, h.Releases, publisher)
			}
		}
	}
}

func stateUnavailable(err error) check {
	return unavailable(HistoryUnavailable, "%s", problem.Describe(err))
}

// logUnavailable is unknown for a log that is down, and fails for one that is damaged or forked.
func logUnavailable(err error) check {
	if problem.KindOf(err) == problem.Refused {
		return invalid(LogInvalid, "%s", problem.Describe(err))
	}
	return unavailable(HistoryUnavailable, "the log cannot be read: %s", problem.Describe(err))
}

// historyOf checks that the state and the log could say all that they know of e.
func (ev *Evidence) historyOf(e *Entry) check {
	if err := ev.logErrs[e.publisher()]; err != nil {
		return combine(ev.history, logUnavailable(err))
	}
	return ev.history
}

// newObservation describes d for the state and the log.
func (h *history) newObservation(d *Document) state.Observation {
	o := state.Observation{Publisher: identity.Domain(d.node.Host()), Places: d.places()}
	if d.Link == nil && d.Evidence.Domain != "" {
		o.Publisher = d.Evidence.Domain
	}
	if d.namedURL != "" {
		o.Name = state.Key(d.namedURL)
	}
	if d.signer() == "" {
		return o
	}

	o.Publisher, o.IssuedAt, o.Withdrawn = d.signer(), d.Snapshot.IssuedAt, d.withdrawn
	if h.State != nil || h.Releases != nil {
		o.Digest, _ = d.node.Digest() // its snapshot was verified over these bytes
	}
	// A copy that names no URL is taken for the publisher's main manifest, as a log takes it.
	if o.Name == "" && d.Link == nil && !d.isServedBy(o.Publisher) {
		o.Places = append(o.Places, state.MainKey(o.Publisher))
	}
	return o
}

// partOf returns the manifest above d whose snapshot, by d's own host, fixes
// d's bytes, or nil. Then d is as current as that snapshot is.
func (d *Document) partOf() *Document {
	host := identity.Domain(d.node.Host())
	for ; d.node.IsFixed(); d = d.parent() {
		if host != "" && d.parent().signer() == host {
			return d.parent()
		}
	}
	return nil
}

// places returns the URLs for which d stands as the manifest of the moment.
func (d *Document) places() []string {
	if d.node.IsFixed() {
		return nil // its link chose it, and not its server
	}
	var places []string
	for _, url := range d.at.urls {
		// A store of files signs each redirect anew, and the state would grow with every run.
		if url != d.at.urls[len(d.at.urls)-1] && strings.Contains(url, "?") {
			continue
		}
		places = append(places, state.Key(url))
	}
	// Otherwise removing the well-known file would let an old one at a later route pass.
	if d.at.isFirst && !d.at.afterOutage {
		places = append(places, state.MainKey(d.Evidence.Domain))
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// age checks that no newer snapshot has superseded doc.
func (d *decider) age(doc *Document) check {
	if _, isKnown := d.ages[doc]; !isKnown {
		d.ages[doc] = d.findAge(doc)
	}
	return d.ages[doc]
}

func (d *decider) findAge(doc *Document) check {
	if doc.recordErr != nil {
		return stateUnavailable(fmt.Errorf("what its manifest withdraws cannot be remembered: %w", doc.recordErr))
	}
	if doc.Snapshot.Status == verify.Invalid || doc.partOf() != nil || doc.Evidence.mayBeOld {
		return passed
	}
	o := doc.observation
	switch newer := d.successor(o, doc.Evidence); {
	case newer == "":
	case lacksKeys(doc.Snapshot.Verdict):
		return check{result: unknown, reason: doc.Snapshot.Verdict} // the snapshot may well be the newest
	case o.IssuedAt.IsZero():
		return invalid(RolledBack, "%s has no verified snapshot, but %s; if the publisher confirms "+
			"that it has stopped signing, run ardsign forget %s", doc.Name, newer, cmp.Or(o.Publisher, doc.Evidence.site))
	default:
		return invalid(RolledBack, "%s was signed by %s at %s, but %s", doc.Name, o.Publisher, text.Time(o.IssuedAt), newer)
	}

	// While a domain's own manifest is down, a later route's answers in its place.
	// If the stand-in is the older of the two, that is an outage and no rollback.
	domain := doc.Evidence.Domain
	o.Places = slices.Concat(o.Places, []string{state.MainKey(domain)})
	if doc.at.afterOutage && d.successor(o, doc.Evidence) != "" {
		return unavailable(ManifestUnavailable, "the manifest of %s is down, and is newer than %s", domain, doc.Name)
	}
	return passed
}

// snapshotVerdict is [Document.SnapshotVerdict], unless a newer snapshot has superseded a verified one.
func (d *decider) snapshotVerdict(doc *Document) verify.Verdict {
	verdict := doc.SnapshotVerdict()
	if verdict.Status == verify.Verified && d.age(doc).reason.Reason == RolledBack {
		return d.age(doc).reason
	}
	return verdict
}

// successor describes the snapshot that has superseded a manifest, or returns "".
func (d *decider) successor(o state.Observation, ev *Evidence) string {
	// With neither a state nor a policy, each manifest is verified by itself.
	if d.State != nil || d.Policy != nil {
		if mark, found := d.state.Newer(o); found {
			return fmt.Sprintf("%s signed %s at %s", mark.Publisher, origin.WithoutQuery(mark.URL), text.Time(mark.IssuedAt))
		}
	}
	// An index that is not up to date may lack this very manifest, and take it for an older one.
	if !ev.hasReadLog {
		return ""
	}
	// A site's caches need time to catch up with the log.
	newer, index, found := d.releases.successor(o)
	if found && !d.now.Before(newer.Time.Add(d.Grace)) {
		series := origin.WithoutQuery(newer.Series)
		return fmt.Sprintf("release %d of %s was logged at %s", index, series, text.Time(newer.Time))
	}
	return ""
}

// isSupersededByTwin reports whether doc is still its signer's newest snapshot, and only the site's
// other name has a later one. That undoes no withdrawal, since each name speaks for its own identifiers.
func (d *decider) isSupersededByTwin(doc *Document) bool {
	o := doc.observation
	o.IgnoresTwin = true
	return d.age(doc).reason.Reason == RolledBack && d.successor(o, doc.Evidence) == ""
}

// isOutdated reports whether doc, or a manifest above it, is known to be older than another.
func (d *decider) isOutdated(doc *Document) bool {
	for ; doc != nil; doc = doc.parent() {
		if reason := d.age(doc).reason.Reason; reason == RolledBack || reason == ManifestUnavailable {
			return true
		}
	}
	return false
}
