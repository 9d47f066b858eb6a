package judge

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A Report is the result of a run.
type Report struct {
	Time      time.Time
	Sources   []*Evidence
	Documents []*Document
	// Rulings are in document order, each nested manifest's after its own entry.
	Rulings  []*Ruling
	Warnings []string

	decider *decider
	byEntry map[*Entry]*Ruling
	// snapshots has the verdict on the snapshot of each of Documents.
	snapshots map[*Document]verify.Verdict
}

// newReport returns a report that has yet to list the documents of its sources.
func (d *decider) newReport(records []*record, rulings []*Ruling) *Report {
	r := &Report{Time: d.now, decider: d, byEntry: make(map[*Entry]*Ruling, len(rulings))}
	r.snapshots = map[*Document]verify.Verdict{}
	if d.Policy != nil {
		r.Warnings = d.Policy.Warnings()
	}
	for _, rec := range records {
		r.Sources = append(r.Sources, rec.Evidence)
		r.Warnings = append(r.Warnings, rec.missedRoutes...)
		r.Warnings = append(r.Warnings, rec.warnings...)
		for _, publisher := range slices.Sorted(maps.Keys(rec.homes)) {
			r.Warnings = append(r.Warnings, rec.homes[publisher].warnings...)
		}
	}
	for _, ruling := range rulings {
		if ruling.earlier == nil {
			r.byEntry[ruling.Entry] = ruling
		}
	}
	return r
}

func (r *Report) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// list appends the documents of a source, and the rulings that keep picks.
func (r *Report) list(ev *Evidence, keep func(*Ruling) bool) {
	for _, root := range ev.Roots {
		r.listDocument(root, keep)
	}
	r.warnIfNothingSigned(ev)
}

func (r *Report) listDocument(d *Document, keep func(*Ruling) bool) {
	r.Documents = append(r.Documents, d)
	r.snapshots[d] = r.decider.snapshotVerdict(d)
	r.warnOfSpecVersion(d)
	for _, e := range d.Entries {
		if ruling := r.byEntry[e]; keep(ruling) {
			r.Rulings = append(r.Rulings, ruling)
			for _, warning := range ruling.Warnings() {
				r.warnf("%s: %s", e.Name(), warning)
			}
		}
		if e.Nested != nil {
			r.listDocument(e.Nested, keep)
		}
	}
}

// knownMajor is the newest major version that gets no warning. AI Catalog's drafts
// called themselves 1.0, so most sites do, and they hold nothing that is not read here.
const knownMajor = 1

func (r *Report) warnOfSpecVersion(d *Document) {
	if d.node == nil {
		return
	}
	version := d.node.SpecVersion()
	major, _, _ := strings.Cut(version, ".")
	if n, err := strconv.Atoi(major); err == nil && n > knownMajor {
		r.warnf("%s has specVersion %q, and is read as %s: what is new in it is not checked",
			d.Name, version, catalog.SpecVersion)
	}
}

// warnIfNothingSigned tells of a domain whose manifest holds only others'
// signatures, which anyone who can edit it could have put there. Where entries
// are decided one by one, that matters only if one of those is allowed.
func (r *Report) warnIfNothingSigned(ev *Evidence) {
	isSigned := func(root *Document) bool { return root.Snapshot.Status != verify.Unsigned }
	if ev.Domain == "" || ev.search != nil || slices.ContainsFunc(ev.Roots, isSigned) {
		return
	}
	matters := r.decider.Policy == nil && r.decider.Pin == nil
	for e := range ev.entries() {
		isOwn := e.isOfSite(ev.Domain)
		if isOwn && e.Verified.Verdict().Status != verify.Unsigned {
			return
		}
		_, isAllowed := r.byEntry[e].Allowed()
		matters = matters || !isOwn && isAllowed
	}
	if matters {
		r.warnf("%s signed nothing, so it vouches for none of the entries that it serves", ev.Domain)
	}
}

// SnapshotOf returns the verdict on a listed document's snapshot: on its signature, its key, and its age.
func (r *Report) SnapshotOf(d *Document) verify.Verdict { return r.snapshots[d] }

// Allowed returns the entries that one may connect to, each once.
func (r *Report) Allowed() []Allowed { return distinct(r.Rulings) }

// IsIncomplete reports whether a source may offer an entry that the report lacks:
// some manifest could not be read, or is not known to be the newest.
func (r *Report) IsIncomplete(ev *Evidence) bool {
	isInDoubt := func(doc *Document) bool { return r.decider.age(doc).result != pass }
	isRead := r.decider.completeness(ev).result == pass && ev.history.result == pass
	return !isRead || slices.ContainsFunc(ev.documents, isInDoubt)
}

// Decision returns the decision on the entry, or nil without a policy.
func (r *Ruling) Decision() *policy.Decision {
	outcome := r.outcome()
	switch {
	case r.judge.Policy == nil:
		return nil
	case outcome.result == pass:
		decision := *r.basis().decision
		decision.Until = outcome.until
		return &decision
	}
	return new(outcome.asDenial())
}

// Warnings returns remarks on the entry, which affect no decision.
func (r *Ruling) Warnings() []string {
	if r.decision == nil {
		return r.warnings
	}
	return slices.Concat(r.basis().decision.Warnings, r.trialWarnings(), r.warnings)
}

// Digest returns what the artifact is pinned to: by the entry, or by the lock that approved it.
func (r *Ruling) Digest() catalog.Digest {
	if a, isAllowed := r.Allowed(); isAllowed {
		return a.Digest()
	}
	if r.Claimed() == nil || r.Claimed().Err() != nil {
		return ""
	}
	return r.Claimed().Digest()
}

// ReportedCard returns the card of a verified or approved entry, for a record.
// It is no leave to connect: the entry may be denied.
func (r *Ruling) ReportedCard() card.Card {
	if r.IsRejected() {
		return card.Card{}
	}
	return r.basis().card
}
