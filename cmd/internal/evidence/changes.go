package evidence

import (
	"cmp"
	"slices"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// An Outcome is what a policy makes of an entry.
type Outcome string

// The outcomes.
const (
	Allow Outcome = "allow"
	Deny  Outcome = "deny"
	// Unknown is a denial only for want of something, which the evidence may simply lack.
	Unknown Outcome = "unknown"
)

// A Change is an entry that another policy would treat otherwise.
type Change struct {
	Identifier string  `json:"identifier"`
	Type       string  `json:"type,omitempty"`
	Version    string  `json:"version,omitempty"`
	Source     string  `json:"source"`
	Before     Outcome `json:"before"`
	After      Outcome `json:"after"`
	// Rule, Exception and Failures are those under the other policy.
	Rule      string           `json:"rule,omitempty"`
	Exception string           `json:"exception,omitempty"`
	Failures  []policy.Failure `json:"failures,omitempty"`
	// Hides and Shows are the known tools that an entry which stays allowed would lose and gain.
	Hides []string `json:"hides,omitempty"`
	Shows []string `json:"shows,omitempty"`
	// ToolRules says that the rules on its tools change, which also bears on tools that are not known.
	ToolRules bool `json:"toolRules,omitzero"`
}

// A listing is one entry of one manifest.
type listing struct{ source, name, typ, version string }

func listingOf(r *gate.Report, e *gate.EntryReport) listing {
	return listing{r.Documents[*e.Document].Source, e.Name, e.Type, e.Version}
}

// Changes compares the reports of two policies on the same evidence. An entry that one
// of them lacks lies in a manifest which that policy leaves unopened, and so is denied.
func Changes(before, after *gate.Report) []Change {
	earlier := map[listing][]*gate.EntryReport{}
	for i := range before.Entries {
		key := listingOf(before, &before.Entries[i])
		earlier[key] = append(earlier[key], &before.Entries[i])
	}

	changes, absent := []Change{}, new(gate.EntryReport)
	for i := range after.Entries {
		key, old := listingOf(after, &after.Entries[i]), absent
		if len(earlier[key]) > 0 {
			old, earlier[key] = earlier[key][0], earlier[key][1:]
		}
		changes = appendChange(changes, key, old, &after.Entries[i])
	}
	for i := range before.Entries {
		if key := listingOf(before, &before.Entries[i]); slices.Contains(earlier[key], &before.Entries[i]) {
			changes = appendChange(changes, key, &before.Entries[i], absent)
		}
	}
	return changes
}

func appendChange(changes []Change, key listing, old, now *gate.EntryReport) []Change {
	if old.Nested != nil || now.Nested != nil {
		return changes // the entries of an opened manifest stand in its place
	}
	c := Change{
		Identifier: key.name, Type: key.typ, Version: key.version, Source: key.source,
		Before: outcomeOf(old), After: outcomeOf(now), Rule: now.Rule, Exception: now.Exception, Failures: now.Failures,
	}
	if isLinkToOpen(now) && !isLinkToOpen(old) {
		// Its entries are in neither report, and they do not depend on its own decision.
		c.Before, c.After, c.Failures = Deny, Unknown, nil
	}
	if c.Before == Allow && c.After == Allow {
		c.Hides, c.Shows = hiddenOnlyIn(now, old), hiddenOnlyIn(old, now)
		c.ToolRules = !now.ToolRules.DemandsAlike(old.ToolRules)
	}
	if c.Before == c.After && !c.ToolRules {
		return changes
	}
	return append(changes, c)
}

// isLinkToOpen reports whether e is a nested manifest that neither its verdict nor a deny keeps closed.
func isLinkToOpen(e *gate.EntryReport) bool {
	isDeny := func(f policy.Failure) bool { return f.Reason == policy.Denied }
	isLink := mediatype.Parse(e.Type) == mediatype.Catalog
	return isLink && e.Status != verify.Invalid && !slices.ContainsFunc(e.Failures, isDeny)
}

// Unread returns the sources that were down, of whose entries a report says nothing.
func Unread(r *gate.Report) []string {
	unread := []string{}
	for _, d := range r.Documents {
		if d.Snapshot.Reason == gate.ManifestUnavailable {
			unread = append(unread, d.Source)
		}
	}
	return unread
}

func outcomeOf(e *gate.EntryReport) Outcome {
	if e.Outage {
		return Unknown
	}
	return Outcome(cmp.Or(e.Decision, string(Deny)))
}

func hiddenOnlyIn(e, other *gate.EntryReport) []string {
	others := hidden(other)
	return slices.DeleteFunc(hidden(e), func(name string) bool { return slices.Contains(others, name) })
}

func hidden(e *gate.EntryReport) (names []string) {
	for _, effect := range e.Tools {
		if !effect.OnTrial {
			names = append(names, effect.Hides...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
