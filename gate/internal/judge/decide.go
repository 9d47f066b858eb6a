package judge

import (
	"slices"
	"time"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A Ruling is the decision on one entry.
type Ruling struct {
	*Entry
	// Score is a registry's, in a search.
	Score *float64

	judge  *Judge
	record *record
	// standing combines the checks of whether the entry counts, whatever it is
	// signed with. policy is the check of the policy and the lock.
	standing, policy check
	decision         *policy.Decision
	// listing is the publisher's own ruling on the release of a copy, if there is one.
	listing *Ruling
	// earlier is set if the entry is of earlier evidence, and doubt then says why
	// the latest does not confirm it.
	earlier *allowance
	doubt   *check
}

// outcome combines all of r's checks. Without a policy, it fails.
func (r *Ruling) outcome() check { return combine(r.standing, r.policy) }

// whyRefused returns the outcome of an entry that is not allowed, as a check that stands by itself.
func (r *Ruling) whyRefused() *check {
	outcome := r.outcome()
	return &check{result: outcome.result, reason: r.Verdict(), denial: new(outcome.asDenial())}
}

// IsRejected reports whether the entry does not count, whatever its signatures
// show: it is withdrawn, rolled back, under a new key or not where its publisher put it, or may be.
func (r *Ruling) IsRejected() bool { return r.standing.result != pass }

// Verdict returns that of the entry's signatures and artifact, unless it is
// rejected. An outage does not hide what is known to be invalid.
func (r *Ruling) Verdict() verify.Verdict {
	if r.policy.reason.Reason != "" && r.outcome().reason == r.policy.reason {
		return r.policy.reason
	}
	if !r.IsRejected() || r.standing.reason.Status != verify.Invalid && r.verdict.Status == verify.Invalid {
		return r.verdict
	}
	return r.standing.reason
}

// A decider decides as of one moment, with no I/O. It is not safe for concurrent use.
type decider struct {
	*Judge
	state   *state.State
	now     time.Time
	records []*record
	// homes holds the sources that are domains, by site. Only decide needs it.
	homes map[string][]*record
	// unrecorded holds, by publisher, the manifests on its own site whose
	// withdrawals the state did not take in.
	unrecorded map[string][]*Document

	// Each of these is computed once.
	ages       map[*Document]check
	links      map[*Entry]check
	remembered map[string]withdrawals
	missing    map[*Evidence]check
	settings   map[string]check
}

func (j *Judge) newDecider(st *state.State, records []*record, now time.Time) *decider {
	d := &decider{
		Judge: j, state: st, now: now, records: records,
		unrecorded: map[string][]*Document{},
		ages:       map[*Document]check{}, links: map[*Entry]check{},
		remembered: map[string]withdrawals{}, missing: map[*Evidence]check{},
	}
	for _, rec := range records {
		d.noteUnrecorded(rec.Evidence)
		for _, home := range rec.homes {
			d.noteUnrecorded(home)
		}
	}
	return d
}

func domainsBySite(records []*record) map[string][]*record {
	homes := map[string][]*record{}
	for _, rec := range records {
		if rec.Domain != "" {
			homes[rec.site] = append(homes[rec.site], rec)
		}
	}
	return homes
}

// decideAll returns a ruling on each entry that some source lists.
func (d *decider) decideAll() []*Ruling {
	d.homes = domainsBySite(d.records)
	var rulings []*Ruling
	listedBy := map[string][]*record{}
	for _, rec := range d.records {
		if d.Policy == nil {
			// Nothing is allowed, so no entry is held to another.
			for e := range rec.entries() {
				rulings = append(rulings, &Ruling{Entry: e, judge: d.Judge, standing: d.standing(e)})
			}
		}
		for identifier := range rec.byIdentifier {
			listedBy[identifier] = append(listedBy[identifier], rec)
		}
	}
	for identifier, records := range listedBy {
		rulings = append(rulings, d.decide(identifier, records)...)
	}
	return rulings
}

// decide rules on the publisher's own sources first, since each copy is held to them.
func (d *decider) decide(identifier string, records []*record) []*Ruling {
	publisher := publisherOf(identifier)
	site := origin.Site(publisher)
	isOwn := func(rec *record) bool { return site != "" && rec.site == site }
	var own []*Ruling
	for _, rec := range records {
		if isOwn(rec) {
			own = append(own, d.ruleOnSource(rec, identifier, nil)...)
		}
	}
	protectEndpoints(own, own)

	var copies, lookedUp []*Ruling
	for _, rec := range records {
		if !isOwn(rec) {
			word := d.wordOfPublisher(rec, publisher, identifier, own)
			copies = append(copies, d.ruleOnSource(rec, identifier, word)...)
			lookedUp = append(lookedUp, word.rulings[len(own):]...)
		}
	}
	// The versions on offer are those of the publisher's site, if that lists any.
	offered := slices.Concat(own, lookedUp)
	if len(offered) == 0 {
		offered = copies
	}
	protectEndpoints(copies, offered)
	return append(own, copies...)
}

// ruleOnSource rules on what one source lists under an identifier, and on what
// it listed earlier. word is nil if the source is the publisher's own.
func (d *decider) ruleOnSource(rec *record, identifier string, word *publishersWord) []*Ruling {
	var latest []*Ruling
	for _, e := range rec.byIdentifier[identifier] {
		r := d.ruleOn(rec, e)
		if r.standing.result != fail {
			r.policy = combine(r.policy, d.settingCheck(rec, e))
			word.hold(r)
		}
		latest = append(latest, r)
	}
	return append(latest, d.ruleOnEarlier(rec, identifier, latest, word)...)
}

// ruleOn rules on an entry of the latest evidence, taken by itself.
func (d *decider) ruleOn(rec *record, e *Entry) *Ruling {
	r := &Ruling{Entry: e, judge: d.Judge, record: rec, standing: d.standing(e)}
	if r.standing.result != fail {
		r.decision = d.assessment(e)
		r.policy = d.policyCheck(e, r.decision)
	}
	return r
}

// standing combines the checks of whether e counts at all, whatever the policy says.
func (d *decider) standing(e *Entry) check {
	if d.Policy != nil && e.isSignedCopy() {
		return d.placeStanding(e) // its key matters only if its publisher does not list it
	}
	return combine(d.placeStanding(e), d.looseKeyCheck(e))
}

// placeStanding is [decider.standing], apart from the entry's own keys.
func (d *decider) placeStanding(e *Entry) check {
	doc := e.Document
	return combine(
		doc.Evidence.historyOf(e), d.withdrawal(e), d.linkStanding(doc.Link), d.age(doc), doc.continuity, doc.admits(e))
}

func (d *decider) linkStanding(link *Entry) check {
	if link == nil {
		return passed
	}
	if _, isKnown := d.links[link]; !isKnown {
		d.links[link] = d.standing(link)
	}
	return d.links[link]
}

// completeness passes if ev shows all that its source offers. Otherwise it says what may hide an entry.
func (d *decider) completeness(ev *Evidence) check {
	if _, isKnown := d.missing[ev]; !isKnown {
		d.missing[ev] = d.findMissing(ev)
	}
	return d.missing[ev]
}

func (d *decider) findMissing(ev *Evidence) check {
	if ev.Err != nil {
		return ev.whyFailed()
	}
	if len(ev.missedRoutes) > 0 {
		return unavailable(ManifestUnavailable, "%s", ev.missedRoutes[0])
	}
	for _, doc := range ev.documents {
		if d.isOutdated(doc) {
			return unavailable(ManifestUnavailable, "%s", d.age(doc).message())
		}
		if doc.continuity.result == unknown {
			return doc.continuity
		}
	}
	for e := range ev.entries() {
		if e.isUnread {
			return e.whyUnread()
		}
	}
	return passed
}

func (ev *Evidence) whyFailed() check {
	return check{result: unknown, reason: ev.Roots[0].Snapshot.Verdict}
}

func (e *Entry) whyUnread() check {
	return unavailable(ManifestUnavailable, "%s: %s", e.Name(), e.unopened.Message)
}
