package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// Each function in this file runs with Watcher.updating held, unless it takes it.

// never is later than any lapse, and still fits in Unix nanoseconds.
var never = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)

// maxRemembered bounds the identifiers that a source no longer lists, and whose
// refusals are kept so that a client is told why.
const maxRemembered = 20_000

// apply takes in a source's answer. It returns how many grants it left in doubt,
// and why for one of them.
func (w *Watcher) apply(s *source, a *answer) (held int, doubt string) {
	old := s.listings
	s.listings = make(map[string]*listing, len(old))
	merge := func(identifier string) {
		if s.listings[identifier] == nil {
			s.listings[strings.Clone(identifier)] = w.merge(s, identifier, cmp.Or(old[identifier], new(listing)), a)
		}
	}
	for identifier := range a.allowed {
		merge(identifier)
	}
	for identifier := range a.refused {
		merge(identifier)
	}
	room := len(s.listings) + maxRemembered
	var touched []string
	for identifier, l := range old {
		if len(l.grants) > 0 || a.gap != "" || len(s.listings) < room {
			merge(identifier)
		}
		if s.listings[identifier] == nil {
			touched = append(touched, identifier)
		}
	}

	isFirstTry := !s.tried
	if isFirstTry || !s.readWhole && a.gap == "" {
		touched = append(touched, w.copiesOf(s)...)
	}
	s.gap, s.tried, s.readWhole = a.gap, true, s.readWhole || a.gap == ""
	w.updateOwners(s, a)
	for _, signer := range a.signers {
		s.signers[signer] = true
	}
	s.byPublisher = map[string][]string{}
	for identifier, l := range s.listings {
		touched = append(touched, identifier)
		if len(l.grants) > 0 {
			publisher := publisherOf(identifier)
			s.byPublisher[publisher] = append(s.byPublisher[publisher], identifier)
		}
		if !slices.Contains(w.listedBy[identifier], s) {
			w.listedBy[identifier] = append(w.listedBy[identifier], s)
		}
	}
	touched = append(touched, w.shareWithdrawals(s)...)
	w.dropLapsed(s)
	w.publish(touched)
	if isFirstTry && a.gap != "" {
		w.publishUnlisted(true) // its message can now say what went wrong
	}

	for _, l := range s.listings {
		for _, g := range l.grants {
			if g.doubt != nil {
				held, doubt = held+1, g.doubt.Message
			}
		}
	}
	return held, doubt
}

// copiesOf returns the identifiers of a site that other sources have granted.
func (w *Watcher) copiesOf(home *source) (identifiers []string) {
	for _, other := range w.sources {
		for publisher, granted := range other.byPublisher {
			if other != home && origin.Site(publisher) == home.site {
				identifiers = append(identifiers, granted...)
			}
		}
	}
	return identifiers
}

// shortestOverdue is how late a refresh may be, whatever the grace, since a
// decision takes time even when all is well.
const shortestOverdue = 2 * time.Second

// merge returns what a source says of an identifier, once an answer is taken in.
func (w *Watcher) merge(s *source, identifier string, old *listing, a *answer) *listing {
	l := new(listing)
	// A refresh that hangs has failed too, though it has not said so yet.
	due := a.ended.Add(w.opts.Refresh)
	overdue := due.Add(max(w.opts.Grace, shortestOverdue, 4*a.ended.Sub(a.started)))
	for _, e := range a.allowed[identifier] {
		l.grants = append(l.grants, grant{entry: e, manifest: a.manifests[keyOf(e)], due: due, overdue: overdue})
	}
	var answered *refusal
	for _, r := range a.refused[identifier] {
		answered = moreTelling(answered, r)
	}

	var cutOff *refusal
	isGone := a.gap == ""
	for _, g := range old.grants {
		if a.confirms(g.entry) {
			continue
		}
		doubt := a.doubt(g, old)
		isGone = isGone || doubt == nil
		entry, stillAllowed := a.allowedAgain[keyOf(g.entry)]
		again := a.refusedAgain[keyOf(g.entry)]
		switch {
		case doubt != nil && stillAllowed:
			l.grants = append(l.grants, w.hold(g, entry, doubt, a))
		case doubt != nil, again != nil && again.Reason == string(gate.Withdrawn) && answered == nil:
			cutOff = moreTelling(cutOff, cmp.Or(again, doubt))
		}
	}

	isSettled := answered != nil && !answered.passing || answered == nil && a.gap == ""
	switch {
	case len(l.grants) > 0:
	case cutOff != nil:
		l.refusal = cutOff
	case old.refusal != nil && !old.refusal.passing && (!isSettled || answered == nil):
		l.refusal = old.refusal // an outage does not blur an answer
	case answered != nil:
		l.refusal = answered
	case !isGone:
		l.refusal = unreachable(identifier, a.gap)
	default:
		l.refusal = removed(identifier, s)
	}
	return l
}

// hold returns a grant in its grace, which runs from the first try that failed.
func (w *Watcher) hold(g grant, entry gate.Entry, doubt *refusal, a *answer) grant {
	if g.doubt == nil {
		g.overdue = earlier(g.due, a.started).Add(w.opts.Grace)
	}
	g.entry, g.doubt = entry, doubt
	return g
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// shareWithdrawals lets the withdrawals that one source has shown reach the copies
// that another has granted, without waiting for that one's refresh.
func (w *Watcher) shareWithdrawals(s *source) (touched []string) {
	for _, other := range w.sources {
		if other == s {
			continue
		}
		for publisher := range s.signers {
			touched = append(touched, w.reconsider(other, other.byPublisher[publisher])...)
		}
		// The other may have learned of a withdrawal while s was being decided.
		for publisher := range other.signers {
			touched = append(touched, w.reconsider(s, s.byPublisher[publisher])...)
		}
	}
	return touched
}

// reconsider holds the grants of some identifiers to the policy, the lock and the
// state of this moment. It returns the identifiers.
func (w *Watcher) reconsider(s *source, identifiers []string) []string {
	if len(identifiers) == 0 {
		return nil
	}
	var entries []gate.Entry
	for _, identifier := range identifiers {
		for _, g := range s.listings[identifier].grants {
			entries = append(entries, g.entry)
		}
	}
	allowed, refused := reconsider(context.Background(), w.gates.local, entries)
	for _, identifier := range identifiers {
		l := s.listings[identifier]
		var kept []grant
		for _, g := range l.grants {
			// Where the policy needs more, the refresh that follows a swap will say.
			if r := refused[keyOf(g.entry)]; r != nil && !r.passing {
				l.refusal = moreTelling(l.refusal, r)
				continue
			}
			if entry, ok := allowed[keyOf(g.entry)]; ok {
				g.entry = entry
			}
			kept = append(kept, g)
		}
		l.grants = kept
	}
	s.nextLapse = time.Time{} // a new policy may end a grant sooner
	return identifiers
}

// dropLapsed ends a source's grants whose time is up, and returns their identifiers.
func (w *Watcher) dropLapsed(s *source) (touched []string) {
	// The gate's clock may have been set to another time than the calendar's.
	moment, gateMoment := now(), w.gates.opts.Verify.Now()
	// The policy knows which requirement is no longer met, as when an exception ends.
	_, denials := reconsider(context.Background(), w.gates.local, s.expiredAt(gateMoment))
	s.nextLapse = never
	for identifier, l := range s.listings {
		before := len(l.grants)
		l.grants = slices.DeleteFunc(l.grants, func(g grant) bool {
			expiry := never
			if !g.entry.Until.IsZero() {
				expiry = moment.Add(g.entry.Until.Sub(gateMoment))
			}
			lapse := earlier(expiry, g.overdue)
			if moment.Before(lapse) {
				s.nextLapse = earlier(s.nextLapse, lapse)
				return false
			}
			why := denials[keyOf(g.entry)]
			if why == nil || why.passing {
				why = w.whyLapsed(g, lapse.Equal(expiry))
			}
			l.refusal = moreTelling(l.refusal, why)
			return true
		})
		if len(l.grants) < before {
			touched = append(touched, identifier)
		}
	}
	return touched
}

// expiredAt returns the granted entries whose allowance has ended by a moment.
func (s *source) expiredAt(moment time.Time) (entries []gate.Entry) {
	for _, l := range s.listings {
		for _, g := range l.grants {
			if !g.entry.Until.IsZero() && !moment.Before(g.entry.Until) {
				entries = append(entries, g.entry)
			}
		}
	}
	return entries
}

func (w *Watcher) whyLapsed(g grant, expired bool) *refusal {
	identifier := g.entry.Identifier
	if expired {
		return newRefusal(identifier, string(verify.Expired), "its allowance expired at "+text.Time(g.entry.Until), false)
	}
	r := *cmp.Or(g.doubt, unreachable(identifier, "its source has not answered"))
	r.Refusal = new(*r.Refusal)
	r.Message += fmt.Sprintf("; the grace of %s is over", text.Duration(w.opts.Grace))
	return &r
}

// expire cuts off whatever has lapsed.
func (w *Watcher) expire() {
	w.updating.Lock()
	defer w.updating.Unlock()
	w.publish(nil)
}

// dropAllLapsed ends the grants whose time is up, and sets the timer for the next.
func (w *Watcher) dropAllLapsed() (touched []string, next time.Time) {
	moment, next := now(), never
	for _, s := range w.sources {
		if !moment.Before(s.nextLapse) {
			touched = append(touched, w.dropLapsed(s)...)
		}
		next = earlier(next, s.nextLapse)
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	if next.Before(never) && !w.stopped {
		w.timer = time.AfterFunc(min(next.Sub(moment), longestSleep), w.expire)
	}
	return touched, next
}
