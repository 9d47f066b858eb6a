package main

import (
	"bufio"
	"cmp"
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/judge"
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

func entryName(e *judge.Entry) string { return strings.TrimSpace(e.Name() + " " + e.Version) }

// printVerdicts prints the table of verify.
func (a *app) printVerdicts(r *judge.Report) error {
	t := table{a, bufio.NewWriter(a.stdout), len(verify.Inconclusive) + 2}
	t.document(r.Documents[0])
	good := 0
	for _, e := range r.Entries {
		if e.Status == verify.Verified {
			good++
			t.row(green, string(e.Status), entryName(e), verifiedRemark(e))
		} else {
			t.row(colourOf(e.Status), string(e.Status), entryName(e), "")
			t.detail(explain(e.Verdict))
		}
		t.claims(e)
		if e.Nested != nil {
			t.document(r.Documents[*e.Nested])
		}
	}
	summary := fmt.Sprintf("%d of %s verified", good, text.Count(len(r.Entries), "entry", "entries"))
	if good > 0 && good == len(r.Entries) && r.Outcome() != 0 {
		summary += ", but a snapshot or log proof above is not"
	}
	t.line(summary)
	return t.out.Flush()
}

func verifiedRemark(e *judge.Entry) string {
	remark := "by " + e.Signer
	if e.Covers == verify.CoversRelease {
		remark += ", release only: url and text are unsigned"
	}
	if e.Unpinned {
		remark += ", artifact not pinned"
	}
	if e.Logged != nil && !*e.Logged {
		remark += ", not logged under its publisher"
	}
	return remark
}

func (t table) document(d *judge.Document) {
	name := d.Source
	if d.Route != "" {
		name += " (route " + string(d.Route) + ")"
	}
	t.line(name)
	switch s := d.Snapshot; s.Status {
	case verify.Verified:
		t.row(green, string(s.Status), "snapshot", "by "+s.Signer)
	case verify.Unsigned:
	default:
		t.row(colourOf(s.Status), string(s.Status), "snapshot", "")
		t.detail(explain(s.Verdict))
	}
	if p := d.Log; p != nil && p.Status == verify.Verified {
		t.row(green, string(p.Status), "log proof", fmt.Sprintf("index %d of %s, at %s", *p.Index, p.Origin, text.Time(p.Time)))
	} else if p != nil {
		t.row(colourOf(p.Status), string(p.Status), "log proof", "")
		t.detail(explain(p.Verdict))
	}
}

// claims prints what the entry's row does not already say.
func (t table) claims(e *judge.Entry) {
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
		if a.Status == verify.AttestationUnavailable || a.Status == verify.AttestationMismatched {
			line += ": " + a.Message
		}
		t.detail(line)
	}
}

// printDecisions prints the table of filter and search. It goes to standard
// error, since their result is the manifest.
func (a *app) printDecisions(r *judge.Report) error {
	t := table{&app{stdout: a.stderr}, bufio.NewWriter(a.stderr), len("allow") + 2}
	total := 0
	for _, e := range r.Entries {
		switch {
		case e.Nested != nil:
			t.row(yellow, "open", entryName(e), "its entries take its place")
			continue
		case e.Allowed():
			t.row(green, e.Decision, entryName(e), "rule "+e.Rule)
			if e.Logged != nil && !*e.Logged {
				t.detail("it is not logged under its publisher; `logged: true` would deny it")
			}
			for _, a := range e.Attestations {
				if a.Issuer != "" && a.SelfAsserted {
					t.detail("attestation " + a.Type + " is self-asserted")
				}
			}
		default:
			t.row(red, e.Decision, entryName(e), "rule "+e.Rule)
			t.detail(denialOf(e))
		}
		for _, line := range e.Diff {
			t.detail("  " + line)
		}
		total++
	}
	t.line(fmt.Sprintf("%d of %s allowed", len(r.Allowed()), text.Count(total, "entry", "entries")))
	return t.out.Flush()
}

// denialOf prefers the verdict's reason, where that is what denied the entry.
func denialOf(e *judge.Entry) string {
	if e.Status != verify.Verified && strings.HasSuffix(e.Denial, e.Message) {
		return explain(e.Verdict)
	}
	return string(e.DenialReason) + ": " + e.Denial
}
