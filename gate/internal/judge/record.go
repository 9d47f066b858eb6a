package judge

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A record is all that is known of one source. In a single run, that is its evidence alone.
type record struct {
	// Evidence is the latest.
	*Evidence
	// earlier holds, by identifier, what has been allowed on this or earlier evidence.
	earlier map[string][]*allowance
	// unlisted holds identifiers that earlier evidence had, and the latest lacks.
	unlisted map[string]bool
	// hasAnswered says that this process has read a manifest of the source.
	// answeredHomes says the same of the publishers that were looked up for its copies.
	hasAnswered   bool
	answeredHomes map[string]bool

	// answers are what the next refresh revalidates.
	answers lastAnswers

	// isRefreshed says that a refresh has been applied, whatever it found.
	isRefreshed bool
	// completeness is that of the latest evidence, when it was accepted.
	completeness check
	// position is its place among the sources.
	position int
	// bySite holds the identifiers that each publisher's word bears on: its own, and those below its links.
	bySite map[string][]string
	// due is when the next refresh should confirm the latest evidence, and overdue
	// when that evidence stops counting if none has. Nothing else lapses before nextLapse.
	due, overdue, nextLapse time.Time
}

// maxUnlisted bounds the identifiers that a source no longer lists, and whose
// refusals are kept so that a client is told why.
const maxUnlisted = 20_000

// shortestOverdue is how late a refresh may be, whatever the grace, since
// gathering takes time even when all is well.
const shortestOverdue = 2 * time.Second

// accept makes ev the latest evidence. Gathering it began at started, and is due again after refresh.
func (rec *record) accept(ev *Evidence, started time.Time, refresh time.Duration) {
	grace := ev.judge.Grace
	// The grace runs from the first refresh that fails to confirm an entry.
	for _, a := range rec.allowances() {
		if a.graceEnd.IsZero() {
			a.graceEnd = lapse.Earliest(rec.due, started).Add(grace)
		}
	}
	rec.dropOldest()
	maps.DeleteFunc(rec.unlisted, func(identifier string, _ bool) bool { return ev.byIdentifier[identifier] != nil })
	for identifier := range rec.byIdentifier {
		if ev.byIdentifier[identifier] == nil && len(rec.unlisted) < maxUnlisted {
			rec.unlisted[strings.Clone(identifier)] = true
		}
	}

	ended := calendar()
	rec.Evidence, rec.due, rec.nextLapse = ev, ended.Add(refresh), started
	// A refresh that hangs has failed too, though it has not said so yet.
	rec.overdue = rec.due.Add(max(grace, shortestOverdue, 4*ended.Sub(started)))
	rec.noteAnswers(ev)
}

func (rec *record) noteAnswers(ev *Evidence) {
	rec.hasAnswered = rec.hasAnswered || ev.Err == nil
	for publisher, home := range ev.homes {
		if home.Err == nil {
			rec.answeredHomes[strings.Clone(publisher)] = true
		}
	}
}

// indexSites sets rec.bySite. Call it once the allowances that are confirmed have
// been replaced, or it would keep the text of their manifest in memory.
func (rec *record) indexSites() {
	entries := slices.Collect(rec.entries())
	for _, a := range rec.allowances() {
		if a.found.Document.Evidence != rec.Evidence {
			entries = append(entries, a.found)
		}
	}
	rec.bySite = map[string][]string{}
	for _, e := range entries {
		for step := range e.path() {
			if site := origin.Site(step.publisher()); site != "" {
				rec.bySite[site] = append(rec.bySite[site], e.Identifier)
			}
		}
	}
}

// maxEarlier bounds the earlier refreshes whose evidence is kept for one source.
const maxEarlier = 16

// dropOldest keeps a source from filling the memory, by leaving new entries in doubt at each refresh.
func (rec *record) dropOldest() {
	var ends []time.Time // the allowances of one refresh share theirs
	for _, a := range rec.allowances() {
		ends = append(ends, a.graceEnd)
	}
	slices.SortFunc(ends, time.Time.Compare)
	ends = slices.CompactFunc(ends, time.Time.Equal)
	if len(ends) <= maxEarlier {
		return
	}
	isOld := func(a *allowance) bool { return a.graceEnd.Before(ends[len(ends)-maxEarlier]) }
	for identifier, list := range rec.earlier {
		rec.earlier[identifier] = slices.DeleteFunc(list, isOld)
	}
}

func (rec *record) allowances() []*allowance {
	return slices.Concat(slices.Collect(maps.Values(rec.earlier))...)
}

// knows reports whether the source lists an identifier, or is remembered to have.
func (rec *record) knows(identifier string) bool {
	return rec.byIdentifier[identifier] != nil || rec.earlier[identifier] != nil || rec.unlisted[identifier]
}

// addIdentifiers adds those that rec knows to a set.
func (rec *record) addIdentifiers(set map[string]bool) {
	maps.Copy(set, rec.unlisted)
	for identifier := range rec.byIdentifier {
		set[identifier] = true
	}
	for identifier := range rec.earlier {
		set[identifier] = true
	}
}

// findLapsed adds to a set the identifiers whose grace or allowance has ended, and
// sets nextLapse. The rules' clock is behind the calendar by offset.
func (rec *record) findLapsed(set map[string]bool, now time.Time, offset time.Duration) {
	rec.nextLapse = time.Time{}
	if rec.Err == nil {
		rec.nextLapse = rec.overdue
	}
	for _, a := range rec.allowances() {
		if a.refused != nil {
			continue
		}
		end := a.graceEnd
		if !a.until.IsZero() {
			end = lapse.Earliest(end, a.until.Add(offset))
		}
		a.isLapsed = hasLapsed(a.graceEnd, now)
		if hasLapsed(end, now) {
			set[a.found.Identifier] = true
		}
		rec.nextLapse = lapse.Earliest(rec.nextLapse, end)
	}
}
