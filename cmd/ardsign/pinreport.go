package main

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A pinReport is the document of pin --json.
type pinReport struct {
	Entries    []pinnedEntry            `json:"entries"`
	Publishers []policy.PublisherChange `json:"publishers"`
	Skipped    []pinProblem             `json:"skipped"`
	Errors     []pinProblem             `json:"errors"`
	Warnings   []string                 `json:"warnings"`
}

type pinnedEntry struct {
	policy.EntryChange
	Source string `json:"source"`
	// isDropped says that Source is no longer one of the configuration's.
	isDropped bool
}

type pinProblem struct {
	Source     string `json:"source"`
	Identifier string `json:"identifier,omitempty"`
	Message    string `json:"message"`
	kind       problem.Kind
}

func (p *pinner) newReport(result *gate.PinResult) *pinReport {
	r := &pinReport{Warnings: result.Warnings}
	for _, s := range result.Sources {
		fail := func(identifier string, err error) {
			r.Errors = append(r.Errors, pinProblem{s.Name, identifier, problem.Describe(err), problem.KindOf(err)})
		}
		if isDown(s) {
			fail("", s.Err)
		}
		for _, e := range s.Entries {
			if e.Err != nil {
				fail(e.Identifier, e.Err)
			}
			// A check shows all that differs, also where pin would refuse it.
			if s.Err == nil || p.Check && e.Kind != "" {
				r.Entries = append(r.Entries, pinnedEntry{e, s.Name, s.Dropped})
			}
		}
		if s.Err == nil || p.Check {
			r.Publishers = append(r.Publishers, s.Publishers...)
		}
		for _, skipped := range s.Skipped {
			message := skipped.Message
			r.Skipped = append(r.Skipped, pinProblem{Source: s.Name, Identifier: skipped.Identifier, Message: message})
		}
		for _, err := range s.Unread {
			if p.needsWholeSources() {
				fail("", err)
			} else {
				r.Warnings = append(r.Warnings, err.Error())
			}
		}
	}
	return r
}

// isDown reports whether a source had no manifest.
func isDown(s gate.PinnedSource) bool { return s.Err != nil && len(s.Entries) == 0 }

// needsWholeSources reports whether the run was asked about what is gone, which a part of a source cannot show.
func (p *pinner) needsWholeSources() bool { return p.Check || p.Prune }

func (r *pinReport) differences() int {
	n := len(r.Publishers)
	for _, e := range r.Entries {
		if e.Kind != policy.PinUnchanged {
			n++
		}
	}
	return n
}

func (p *pinner) printChanges(r *pinReport) {
	for _, e := range r.Entries {
		whyGone := "no longer listed by " + e.Source
		if e.isDropped {
			whyGone = e.Source + " is no longer a source"
		}
		switch {
		case e.Kind == policy.PinUnlisted:
			p.printf("gone     %s  %s; --prune drops its approval", e.Identifier, whyGone)
		case e.Kind == policy.PinRemoved:
			p.printf("removed  %s  %s", withVersion(e), whyGone)
		case e.Kind == policy.PinUnapproved:
			p.printf("denied   %s  its publisher is new to %s; --entry approves it", withVersion(e), e.Source)
		case p.Check && e.Kind == policy.PinUnchanged:
		case p.Check:
			p.printf("%-7s  %s", e.Kind, withVersion(e))
		default:
			p.printf("pinned  %s  %s", e.Identifier, describePin(e.EntryChange))
		}
		p.printDiff(e.Diff)
	}
	for _, publisher := range r.Publishers {
		if p.Check {
			p.printf("changed  publisher %s", publisher.Publisher)
		} else {
			p.printf("pinned  publisher %s", publisher.Publisher)
		}
		p.printDiff(publisher.Diff)
	}
}

func (p *pinner) printDiff(lines []string) {
	for _, line := range lines {
		p.printf("          %s", line)
	}
}

func withVersion(e pinnedEntry) string { return strings.TrimSpace(e.Identifier + " " + e.Version) }

func describePin(e policy.EntryChange) string {
	var s string
	switch {
	case e.Status == verify.Verified && e.Exact:
		s = "to the key of " + e.Signer + ", and to this release"
	case e.Status == verify.Verified:
		s = "to the key of " + e.Signer
	case e.Unpinned:
		s = "unsigned, and without its artifact"
	default:
		s = "unsigned, as it is now"
	}
	if e.Tools {
		s += ", with its tools"
	}
	if e.Kind == policy.PinUnchanged {
		s += " (unchanged)"
	}
	return s
}

// printRemarks prints all that was not approved, and why.
func (p *pinner) printRemarks(result *gate.PinResult) {
	// These name each source that is down.
	for _, warning := range result.Warnings {
		p.warnf("%s", warning)
	}
	for _, s := range result.Sources {
		for _, skipped := range s.Skipped {
			p.notef("skipped %s: %s", skipped.Identifier, skipped.Message)
		}
		for _, err := range s.Unread {
			p.warnf("%s", err)
		}
		if len(s.Unread) > 0 && p.Prune {
			p.notef("nothing of %s is pruned, since it was not read whole", s.Name)
		}
		if s.Err == nil || isDown(s) {
			continue
		}
		p.report(s.Err)
		if p.Check {
			continue
		}
		if onlyDocumentsFailed(s) {
			p.notef("%s is unchanged for %s; its cards are in order, and --cards approves those alone", p.Path, s.Name)
		} else {
			p.notef("%s is unchanged for %s; --entry approves some entries only", p.Path, s.Name)
		}
	}
}

// onlyDocumentsFailed reports whether a source has cards, and none of them is why it failed.
func onlyDocumentsFailed(s gate.PinnedSource) bool {
	isCard := func(e policy.EntryChange) bool { return mediatype.Parse(e.Type).IsCard() }
	isFailedCard := func(e policy.EntryChange) bool { return isCard(e) && e.Err != nil }
	return slices.ContainsFunc(s.Entries, isCard) && !slices.ContainsFunc(s.Entries, isFailedCard)
}

func (p *pinner) printSummary(r *pinReport) {
	command := "ardsign pin"
	needsTools := func(e pinnedEntry) bool { return e.Tools && e.Status == verify.Verified && e.Kind == policy.PinChanged }
	if slices.ContainsFunc(r.Entries, needsTools) {
		command += " --tools"
	}
	if slices.ContainsFunc(r.Entries, func(e pinnedEntry) bool { return e.Kind == policy.PinUnlisted }) {
		command += " --prune"
	}
	switch n := r.differences(); {
	case !p.Check:
	case n > 0:
		p.notef("%s from %s; review, then approve with %s", text.Count(n, "difference", "differences"), p.Path, command)
	case len(r.Errors) == 0:
		p.notef("nothing differs from %s", p.Path)
	}
}
