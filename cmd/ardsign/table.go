package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A table has a coloured word in its first column, a name in the second, and
// details on lines of their own. It escapes all that it is given.
type table struct {
	*app
	out   *bufio.Writer
	width int // of the first column
}

func (t table) row(colour, word, name, remark string) {
	fmt.Fprintf(t.out, "%s%s", t.paint(colour, word), strings.Repeat(" ", max(t.width-len(word), 1)))
	t.line(strings.TrimSuffix(name+"  "+remark, "  "))
}

func (t table) detail(s string) { t.line(strings.Repeat(" ", t.width+2) + s) }
func (t table) line(s string)   { fmt.Fprintln(t.out, text.Safe(s)) }

// verdict prints a row that has the remark if v is verified, and else why it is not.
func (t table) verdict(v verify.Verdict, name, remark string) {
	if v.Status == verify.Verified {
		t.row(green, string(v.Status), name, remark)
		return
	}
	t.row(colourOf(v.Status), string(v.Status), name, "")
	t.detail(explain(v))
}

func colourOf(status verify.Status) string {
	switch status {
	case verify.Verified:
		return green
	case verify.Invalid:
		return red
	default:
		return yellow
	}
}

func explain(v verify.Verdict) string { return string(v.Reason) + ": " + v.Message }

func entryName(e *gate.EntryReport) string { return strings.TrimSpace(e.Name + " " + e.Version) }

// printVerdicts prints the table of verify.
func (a *app) printVerdicts(r *gate.Report) error {
	t := table{a, bufio.NewWriter(a.stdout), len(verify.Inconclusive) + 2}
	// The documents stand in the order of their entries, and some have none.
	shown := 0
	showUpTo := func(index int) {
		for ; shown <= index; shown++ {
			t.document(r.Documents[shown])
		}
	}
	good := 0
	for i := range r.Entries {
		e := &r.Entries[i]
		showUpTo(*e.Document)
		if e.Status == verify.Verified {
			good++
		}
		t.verdict(e.Verdict, entryName(e), verifiedRemark(e))
		t.claims(e)
		if e.Nested != nil {
			showUpTo(*e.Nested)
		}
	}
	showUpTo(len(r.Documents) - 1)
	summary := fmt.Sprintf("%d of %s verified", good, text.Count(len(r.Entries), "entry", "entries"))
	if good > 0 && good == len(r.Entries) && r.Status() != verify.Verified {
		summary += ", but a snapshot or log proof above is not"
	}
	t.line(summary)
	return t.out.Flush()
}

// signedRemark says who signed an entry, and what that leaves out.
func signedRemark(signer string, covers verify.Coverage, isUnpinned bool) string {
	remark := "by " + signer
	if covers == verify.CoversRelease {
		remark += ", release only: url and text are unsigned"
	}
	if isUnpinned {
		remark += ", artifact not pinned"
	}
	return remark
}

func verifiedRemark(e *gate.EntryReport) string {
	remark := signedRemark(e.Signer, e.Covers, e.Unpinned)
	if e.Logged != nil && !*e.Logged {
		remark += ", not logged under its publisher"
	}
	return remark
}

func (t table) document(d gate.DocumentReport) {
	name := d.Source
	if d.Route != "" {
		name += " (route " + d.Route + ")"
	}
	t.line(name)
	if s := d.Snapshot; s.Status != verify.Unsigned {
		t.verdict(s.Verdict, "snapshot", "by "+s.Signer)
	}
	if p := d.Log; p != nil {
		place := ""
		if p.Index != nil {
			place = fmt.Sprintf("index %d of %s, at %s", *p.Index, p.Origin, text.Time(p.Time))
		}
		t.verdict(p.Verdict, "log proof", place)
	}
}

// claims prints what the entry's row does not already say.
func (t table) claims(e *gate.EntryReport) {
	for _, s := range e.Manifests {
		switch {
		case s.Status == verify.Unsigned || s.Reason != "" && s.Reason == e.Reason:
		case s.Status != verify.Verified:
			t.detail(fmt.Sprintf("%s signature by %s: %s", s.Format, cmp.Or(s.Signer, "nobody"), explain(s.Verdict)))
		case s.Role == verify.Contributor:
			t.detail("contributor " + s.Signer + ": verified")
		}
	}
	for _, a := range e.Attestations {
		from := "self-asserted"
		if a.Issuer == "" {
			from = "from no verified issuer"
		} else if !a.SelfAsserted {
			from = "from " + a.Issuer
		}
		line := fmt.Sprintf("attestation %s, %s: %s", a.Type, from, a.Status)
		switch a.Status {
		case verify.AttestationUnavailable, verify.AttestationMismatched, verify.AttestationExpired:
			line += ": " + a.Message
		case verify.AttestationUnsigned:
			if a.AttachedBy != "" {
				line += ": " + a.Message // a statement has no line of its own above
			}
		default:
			if !a.ValidUntil.IsZero() {
				line += ", valid until " + text.Time(a.ValidUntil)
			}
		}
		t.detail(line)
	}
}

// printDecisions prints the table of filter and search to w.
func (a *app) printDecisions(result *gate.Result, w io.Writer) error {
	t := table{newApp(a.stdin, w, a.stderr), bufio.NewWriter(w), len("allow") + 2}
	total := 0
	for i := range result.Report.Entries {
		e := &result.Report.Entries[i]
		switch {
		case e.Nested != nil:
			t.row(yellow, "open", entryName(e), "its entries take its place")
			continue
		case e.Decision == "allow":
			t.allowance(e)
		default:
			t.denial(e)
		}
		for _, line := range e.Diff {
			t.detail("  " + line)
		}
		total++
	}
	t.line(fmt.Sprintf("%d of %s allowed", len(result.Allowed), text.Count(total, "entry", "entries")))
	return t.out.Flush()
}

func (t table) allowance(e *gate.EntryReport) {
	t.row(green, e.Decision, entryName(e), "rule "+e.Rule)
	if e.Exception != "" {
		t.detail(allowedByException(e.Exception))
	}
	if e.Logged != nil && !*e.Logged {
		t.detail("it is not logged under its publisher; `logged: true` would deny it")
	}
	for _, a := range e.Attestations {
		switch {
		case a.Status == policy.Reviewed:
			t.detail(strings.TrimSuffix("our review of its "+a.Type+" counts: "+a.Message, ": "))
		case a.Issuer != "" && a.SelfAsserted:
			t.detail("attestation " + a.Type + " is self-asserted")
		}
	}
	for _, effect := range e.Tools {
		if !effect.OnTrial {
			t.detail("rule " + effect.Rule + " hides " + cmp.Or(strings.Join(effect.Hides, ", "), "none of its tools"))
		}
	}
}

func allowedByException(names string) string { return "it is allowed by an exception: " + names }

// denial prints every failure, under the name of its rule.
func (t table) denial(e *gate.EntryReport) {
	t.row(red, e.Decision, entryName(e), "rule "+e.Rule)
	for i, f := range e.Failures {
		startsRule := i == 0 || f.Rule != e.Failures[i-1].Rule
		switch {
		case i > 0 && startsRule:
			t.detail(strings.TrimSuffix("and rule "+f.Rule+": "+f.Description, ": "))
		case i == 0 && f.Description != "":
			t.detail(f.Description)
		}
		if i == 0 {
			t.detail(denialOf(e))
		} else {
			t.detail(string(f.Reason) + ": " + f.Message)
		}
	}
}

// denialOf prefers the verdict's reason, where that is what denied the entry.
func denialOf(e *gate.EntryReport) string {
	if e.Status != verify.Verified && strings.HasSuffix(e.Denial, e.Message) {
		return explain(e.Verdict)
	}
	return string(e.DenialReason) + ": " + e.Denial
}
