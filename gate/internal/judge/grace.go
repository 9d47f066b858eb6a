package judge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// Grace only reuses earlier evidence. An entry that was allowed stands in while
// the latest evidence neither confirms nor contradicts it. It must pass the same
// checks as any other, but for those that ask whether it is current.

// An allowance is an entry that was allowed on some evidence.
type allowance struct {
	Allowed
	// graceEnd is when it stops standing in, by the calendar. It is zero until a refresh fails to confirm it.
	graceEnd time.Time
	// isLapsed says that graceEnd has passed.
	isLapsed bool
	// refused, if set, is why it stopped standing in. Only new evidence allows the entry again.
	refused *check
}

// ruleOnEarlier rules on the allowances of an identifier that the latest
// evidence leaves in doubt, and on those that were withdrawn.
func (d *decider) ruleOnEarlier(rec *record, identifier string, latest []*Ruling, word *publishersWord) []*Ruling {
	var rulings []*Ruling
	earlier := rec.earlier[identifier]
	if len(earlier) == 0 {
		return nil
	}
	answer := d.newAnswer(rec.Evidence, latest, earlier)
	for _, a := range earlier {
		doubt := d.doubt(a.found, answer)
		if d.Settings[identifier] != nil && (len(latest) > 0 || !rec.hasNewestSnapshot()) {
			doubt = d.doubtOfSetting(rec, identifier)
		}
		if doubt == nil {
			if withdrawal := d.withdrawalOnPath(a.found); withdrawal.result == fail {
				rulings = append(rulings, &Ruling{Entry: a.found, judge: d.Judge, record: rec, standing: withdrawal, earlier: a})
			}
			continue
		}
		r := d.ruleAgain(a.found, a.decision, rec)
		r.earlier, r.doubt = a, doubt
		word.hold(r)
		if doubt.result == fail && doubt.reason.Reason != RolledBack {
			r.standing = combine(r.standing, *doubt) // its manifest is spoiled, which earns no grace
		} else if a.isLapsed {
			r.standing = combine(r.standing, d.afterGrace(*doubt))
		}
		if a.refused != nil {
			r.policy = combine(r.policy, *a.refused)
		}
		rulings = append(rulings, r)
	}
	return rulings
}

func (d *decider) afterGrace(doubt check) check {
	message := fmt.Sprintf("%s; the grace of %s is over", doubt.message(), text.Duration(d.Grace))
	doubt.denial = new(doubt.asDenial())
	doubt.denial.Message = message
	return doubt
}

// ruleAgain rules on an entry of earlier evidence. rec is what is now known of its source.
func (d *decider) ruleAgain(e *Entry, last *policy.Decision, rec *record) *Ruling {
	r := &Ruling{Entry: e, judge: d.Judge, record: rec, standing: d.withdrawalOnPath(e)}
	for step := range e.path() {
		if revoked, isRevoked := rec.revoked[step]; isRevoked {
			r.standing = combine(r.standing, revoked)
		}
	}
	if history := rec.historyOf(e); history.result == fail {
		r.standing = combine(r.standing, history)
	}

	r.decision = new(d.reassess(e))
	// The same rules need no bytes twice, and new rules wait for the refresh that they start.
	if isPending(*r.decision) && (e.Document.Evidence.judge == d.Judge || rec.judge != d.Judge) {
		r.decision = last
	}
	r.policy = d.policyCheck(e, r.decision)
	return r
}

// An answer is what the latest evidence of a source says of one identifier.
// What an outdated manifest lists is no part of it.
type answer struct {
	evidence  *Evidence
	byRelease map[release][]*Ruling
	// allows holds each type of which some release is allowed. successors holds, by
	// type, the newest release that was never allowed, and may be once it can be checked.
	allows     map[mediatype.Type]bool
	successors map[mediatype.Type]*Ruling
}

func (d *decider) newAnswer(ev *Evidence, latest []*Ruling, earlier []*allowance) answer {
	wasAllowed := map[release]bool{}
	for _, a := range earlier {
		wasAllowed[a.found.release()] = true
	}
	a := answer{
		evidence: ev, byRelease: map[release][]*Ruling{},
		allows: map[mediatype.Type]bool{}, successors: map[mediatype.Type]*Ruling{},
	}
	for _, r := range latest {
		if d.isOutdated(r.Document) {
			continue
		}
		a.byRelease[r.release()] = append(a.byRelease[r.release()], r)
		a.allows[r.readAs] = a.allows[r.readAs] || r.outcome().result == pass
		// An outage of the log or the state must not put off a replacement.
		isPending := r.outcome().result == unknown && r.Verdict().Reason != HistoryUnavailable
		if !isPending || wasAllowed[r.release()] || !r.isPublishersWord() {
			continue
		}
		if other := a.successors[r.readAs]; other == nil || r.order().After(other.order()) {
			a.successors[r.readAs] = r
		}
	}
	return a
}

// doubt says why an answer leaves an earlier entry in doubt. It returns nil if
// the answer confirms the release, refuses it, or shows it to be gone.
func (d *decider) doubt(old *Entry, a answer) *check {
	// Of several listings of the release, the one in the same manifest counts.
	var same *Ruling
	for _, r := range a.byRelease[old.release()] {
		if r.outcome().result == pass {
			return nil
		}
		if same == nil && r.isPublishersWord() || r.Document.Name == old.Document.Name {
			same = r
		}
	}
	switch successor := a.successors[old.readAs]; {
	case same != nil && same.outcome().result == fail:
		return nil
	case same != nil:
		return same.whyRefused()
	case successor != nil && !a.allows[old.readAs] && !old.order().After(successor.order()):
		return successor.whyRefused()
	}
	return d.hiding(old, a.evidence)
}

// hiding says what in ev may hide an entry that it does not list, or returns nil.
// Only the manifests that led to the entry count: another that is down, perhaps
// a partner's, must not put off a removal.
func (d *decider) hiding(old *Entry, ev *Evidence) *check {
	for step := range old.path() {
		i := slices.IndexFunc(ev.documents, func(doc *Document) bool { return doc.Name == step.Document.Name })
		if i < 0 {
			continue
		}
		doc := ev.documents[i]
		if d.isOutdated(doc) {
			return new(d.age(doc))
		}
		if doc.continuity.result != pass {
			return &doc.continuity
		}
		if step == old {
			return nil
		}
		return doc.whyClosed(step)
	}
	if complete := d.completeness(ev); complete.result != pass {
		return &complete
	}
	return nil
}

// whyClosed says why d no longer leads to the manifest of an earlier link, or
// returns nil if the link is gone, refused, or opened.
func (d *Document) whyClosed(earlier *Entry) *check {
	for _, link := range d.links {
		isSame := link.Identifier == earlier.Identifier || link.Claimed().URL() == earlier.Claimed().URL()
		switch artifact := link.Artifact; {
		case !isSame || link.Nested != nil:
		case link.isUnread:
			return new(link.whyUnread())
		case artifact != nil && artifact.Err != nil:
			return new(invalid(verify.ArtifactMismatch, "%s: %v", link.Name(), artifact.Err))
		case link.verdict.Status == verify.Invalid:
			return new(invalid(link.verdict.Reason, "%s: %s", link.Name(), link.verdict.Message))
		}
	}
	return nil
}

// mayStillOffer reports whether a lookup leaves in doubt what the publisher said when a copy was allowed.
func (w *publishersWord) mayStillOffer(a *allowance) bool {
	if a.listing == nil {
		return len(w.rulings) == 0
	}
	return w.doubt(a.listing, w.lookup) != nil
}

// earlierListing is [publishersWord.offers] by the listing on which an earlier copy was allowed.
func (w *publishersWord) earlierListing(copied *Ruling) (check, *Ruling) {
	a := copied.earlier
	if a.listing == nil {
		return passed, nil
	}
	own := w.ruleAgain(a.listing, a.decision, copied.record)
	if a.basis != a.listing {
		own.policy = check{} // the copy was allowed on its own evidence
		return own.standing, own
	}
	return own.outcome(), own
}

// Again rules once more on entries that were allowed, without asking their
// sources. It applies j's policy and lock, and the withdrawals that j's state and
// log know of, as far as those can be read.
func (j *Judge) Again(ctx context.Context, allowed []Allowed) []*Ruling {
	ctx, _ = fetch.Begin(ctx)
	h := j.newHistory(ctx)
	rec := &record{Evidence: j.newEvidence(Source{})}
	var entries []*Entry
	for _, a := range allowed {
		entries = append(entries, a.found, a.basis)
	}
	h.consult(ctx, rec.Evidence, entries)

	d := j.newDecider(h.state, nil, j.Verify.Now())
	rulings := make([]*Ruling, len(allowed))
	for i, a := range allowed {
		r := d.ruleAgain(a.found, a.decision, rec)
		if a.basis != a.found {
			r.listing = d.ruleAgain(a.basis, a.decision, rec)
			r.policy = combine(r.policy, r.listing.outcome())
		}
		rulings[i] = r
	}
	return rulings
}
