package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ardsign/ardsign/verify"
)

// A Report is the result of a run.
type Report struct {
	Time      time.Time
	Outcomes  []*Outcome
	Documents []*Document
	// Entries are in document order, each nested manifest's after its own entry.
	Entries  []*Entry
	Warnings []string
}

func (r *Report) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// add appends a document, the entries that keep picks, and all nested in it.
func (r *Report) add(d *Document, keep func(*Entry) bool) {
	d.Index = len(r.Documents)
	r.Documents = append(r.Documents, d)
	r.warnOfSpecVersion(d)
	for _, e := range d.Entries {
		if keep(e) {
			r.Entries = append(r.Entries, e)
			for _, warning := range e.Warnings {
				r.warnf("%s: %s", e.Name(), warning)
			}
		}
		if e.Nested != nil {
			r.add(e.Nested, keep)
		}
	}
}

// knownMajor is the newest major version of the specification that is read here.
const knownMajor = 1

func (r *Report) warnOfSpecVersion(d *Document) {
	if d.node == nil {
		return
	}
	version := d.node.SpecVersion()
	major, _, _ := strings.Cut(version, ".")
	if n, err := strconv.Atoi(major); err == nil && n > knownMajor {
		r.warnf("%s has specVersion %q, and is read as %d.0: what is new in it is not checked", d.Name, version, knownMajor)
	}
}

// warnIfNothingSigned tells of a domain whose manifest holds only others'
// signatures, which anyone who can edit it could have put there. Where entries
// are decided one by one, that matters only if one of those is allowed.
func (r *Report) warnIfNothingSigned(o *Outcome, onlyIfAllowed bool) {
	if o.Domain == "" || o.Err != nil {
		return
	}
	allowsOthers := false
	for _, root := range o.Roots {
		if root.Snapshot.Status != verify.Unsigned {
			return
		}
		for e := range root.all() {
			isOwn := e.IsOfSite(o.Domain)
			if isOwn && e.Input.Entry.Verdict().Status != verify.Unsigned {
				return
			}
			allowsOthers = allowsOthers || !isOwn && e.Allowed()
		}
	}
	if allowsOthers || !onlyIfAllowed {
		r.warnf("%s signed nothing, so it vouches for none of the entries that it serves", o.Domain)
	}
}

// Allowed returns the entries that one may connect to. One that several
// manifests list appears once, as its publisher's own source has it if that
// is among them.
func (r *Report) Allowed() []*Entry {
	var allowed []*Entry
	place := make(map[offer]int, len(r.Entries))
	for _, e := range r.Entries {
		if !e.Allowed() {
			continue
		}
		key := e.offer()
		i, seen := place[key]
		if !seen {
			place[key] = len(allowed)
			allowed = append(allowed, e)
		} else if e.nearness() > allowed[i].nearness() {
			allowed[i] = e
		}
	}
	return allowed
}

// Incomplete reports whether that is true of any source.
func (r *Report) Incomplete() bool { return slices.ContainsFunc(r.Outcomes, (*Outcome).Incomplete) }

// Name returns the identifier or, for an entry without one, its place.
func (e *Entry) Name() string {
	if e.Claimed() == nil {
		return e.Identifier
	}
	return cmp.Or(e.Identifier, e.Claimed().Pointer())
}
