package judge

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/policy"
)

// A Verdict joins the rulings on one identifier. Package gate describes its fields.
type Verdict struct {
	Identifier string
	Allowed    []Allowed
	Refused    []Refusal
	Located    []string
}

// A memory is what the next verdict on an identifier needs of the last. It allows nothing.
type memory struct {
	// records are the sources that know the identifier, in their order.
	records []*record
	version string
	// refusal is nil if some version was allowed.
	refusal   *Refusal
	endpoints []string
}

// Update returns the verdicts that have been made since the last call, and the
// refusal of an identifier that has none. Call it again at next, unless that is zero.
func (t *Tracker) Update() (verdicts []Verdict, unlisted Refusal, next time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next = t.expire()
	verdicts = slices.Collect(maps.Values(t.changed))
	t.changed = map[string]Verdict{}
	return verdicts, t.whyUnlisted(), next
}

func (t *Tracker) newDecider() *decider {
	d := t.judge.newDecider(t.judge.State, t.records, t.judge.Verify.Now())
	d.homes = t.domains
	return d
}

// decide makes new verdicts on some identifiers.
func (t *Tracker) decide(identifiers iter.Seq[string]) (*decider, []*Ruling) {
	d, now := t.newDecider(), calendar()
	var all []*Ruling
	for identifier := range identifiers {
		m := t.memories[identifier]
		if m == nil {
			continue
		}
		rulings := d.decide(identifier, m.records)
		all = append(all, rulings...)
		for _, rec := range m.records {
			delete(rec.earlier, identifier)
			rec.nextLapse = now
		}
		for _, r := range rulings {
			r.keepEvidence()
		}
		m.records = slices.DeleteFunc(m.records, func(rec *record) bool { return !rec.knows(identifier) })

		// The entries of an opened manifest stand in its place.
		served := slices.DeleteFunc(slices.Clone(rulings), func(r *Ruling) bool {
			return r.Nested != nil || r.Claimed().IsNested() && r.outcome().result == pass
		})
		v := Verdict{Identifier: strings.Clone(identifier)}
		switch {
		case len(served) > 0:
			m.join(&v, served)
		case len(m.records) == 0:
			delete(t.memories, identifier)
		case len(rulings) == 0:
			m.remove(&v, d)
		}
		t.changed[v.Identifier] = v
	}
	return d, all
}

// keepEvidence keeps r's evidence for later decisions, if it is allowed or still in doubt.
func (r *Ruling) keepEvidence() {
	allowed, isAllowed := r.Allowed()
	a := r.earlier
	switch {
	case a == nil && isAllowed:
		a = &allowance{Allowed: allowed}
	case a == nil || r.doubt == nil:
		return
	case isAllowed:
		a.Allowed = allowed
	case a.refused == nil:
		a.refused = r.whyRefused()
	}
	r.record.earlier[r.Identifier] = append(r.record.earlier[r.Identifier], a)
}

// join makes the verdict on an identifier that has rulings.
func (m *memory) join(v *Verdict, rulings []*Ruling) {
	slices.SortStableFunc(rulings, newestFirst)
	v.Allowed = distinct(rulings)

	var refused []*Ruling
	for _, r := range rulings {
		for _, endpoint := range r.basis().card.Endpoints {
			v.Located = append(v.Located, strings.Clone(endpoint.URL))
		}
		if r.outcome().result != pass {
			refused = append(refused, r)
		}
	}
	// The card of a refused entry is not fetched, and it is likely to be where it was.
	if slices.ContainsFunc(refused, func(r *Ruling) bool { return len(r.card.Endpoints) == 0 }) {
		v.Located = append(v.Located, m.endpoints...)
	}
	slices.Sort(v.Located)
	v.Located = slices.Compact(v.Located)

	slices.SortStableFunc(refused, mostTellingFirst)
	for _, r := range refused {
		refusal := r.Refusal()
		// A refusal may be kept for long, and must not keep its manifest's text in memory.
		refusal.Identifier, refusal.Type, refusal.Version = v.Identifier, strings.Clone(r.Type), strings.Clone(r.Version)
		v.Refused = append(v.Refused, refusal)
	}
	m.version, m.endpoints = strings.Clone(rulings[0].Version), v.Located
	if len(v.Allowed) > 0 {
		m.refusal = nil
		return
	}
	// An outage does not blur an answer on the same version.
	if isAnswer(m.refusal) && !isAnswer(&v.Refused[0]) && m.refusal.Version == v.Refused[0].Version {
		v.Refused = slices.Insert(v.Refused, 0, *m.refusal)
	}
	m.refusal = &v.Refused[0]
}

// remove makes the verdict on an identifier that no source lists any more.
func (m *memory) remove(v *Verdict, d *decider) {
	source := m.records[0]
	why := d.withdrawalOf(v.Identifier, m.version)
	isComplete := d.completeness(source.Evidence).result == pass
	switch {
	case why.result == fail:
		m.refusal = refusalOf(v.Identifier, m.version, why)
	case m.refusal == nil || isComplete && m.refusal.Cause != Withdrawn:
		m.refusal = refusalOf(v.Identifier, m.version, notPublished("%s no longer lists it", source.Name))
	}
	if isComplete {
		m.endpoints = nil
	}
	v.Refused, v.Located = []Refusal{*m.refusal}, m.endpoints
}

// whyUnlisted refuses an identifier that no source has listed.
func (t *Tracker) whyUnlisted() Refusal {
	why := passed
	if t.Identifier != "" {
		if withdrawal := t.newDecider().withdrawalOf(t.Identifier, t.Version); withdrawal.result == fail {
			why = withdrawal
		}
	}
	for _, rec := range t.records {
		if why.result == pass && rec.completeness.result != pass && t.mayAllow(rec) {
			why = rec.completeness
		}
	}
	if why.result == pass {
		subject, object := "no source lists", "it"
		if len(t.records) == 1 {
			subject = t.records[0].Name + " does not list"
		}
		if t.Version != "" {
			object = "its version " + t.Version
		}
		why = notPublished("%s %s; ardsign verify shows what is listed", subject, object)
	}
	return *refusalOf(t.Identifier, t.Version, why)
}

// withdrawalOf checks that a version of an identifier is not withdrawn, or that none is if version is "".
func (d *decider) withdrawalOf(identifier, version string) check {
	covers := func(w claims.Withdrawal) bool { return version == "" || w.Covers(identifier, version) }
	return d.findWithdrawal(publisherOf(identifier), identifier, covers, nil)
}

// refusalOf refuses an entry that is not listed.
func refusalOf(identifier, version string, why check) *Refusal {
	return &Refusal{
		Identifier: identifier, Version: version, Status: why.reason.Status, Cause: why.reason.Reason,
		Reason: policy.NotVerified, Message: why.message(), Outage: why.result == unknown,
		Failures: denial(policy.NotVerified, why.message(), false).Failures(),
	}
}

// isAnswer reports whether r is neither an outage nor about an older manifest. r may be nil.
func isAnswer(r *Refusal) bool { return r != nil && !r.Outage && r.Cause != RolledBack }

func newestFirst(a, b *Ruling) int { return b.order().Compare(a.order()) }

// mostTellingFirst puts first what has cut off an entry that was allowed. Among
// the rest, the publisher's own word comes first, then the newest version, then an answer.
func mostTellingFirst(a, b *Ruling) int {
	answers := func(r *Ruling) bool { return isAnswer(new(r.Refusal())) }
	prefer := func(is func(*Ruling) bool) int {
		switch {
		case is(a) == is(b):
			return 0
		case is(a):
			return -1
		}
		return 1
	}
	return cmp.Or(
		prefer(func(r *Ruling) bool { return r.earlier != nil && answers(r) }),
		prefer(func(r *Ruling) bool { return r.isOfSite(r.record.site) }),
		newestFirst(a, b),
		prefer(answers),
		prefer(func(r *Ruling) bool { return r.earlier != nil }),
	)
}
