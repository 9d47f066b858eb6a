package main

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/historypage"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

// printStanding prints the table of history --at.
func (r *historyRun) printStanding(h audit.History) error {
	t := table{app: r.app, out: bufio.NewWriter(r.stdout), width: len(verify.Inconclusive) + 2}
	if len(h.Documents) == 0 {
		h.Host = cmp.Or(r.url, h.Host) // the host may have other manifests
		t.line(historypage.NothingYet(h))
		return t.out.Flush()
	}
	good := 0
	for i, d := range h.Documents {
		t.standingDocument(d)
		for _, e := range h.Entries {
			if e.Document != i {
				continue
			}
			t.standingEntry(e, d)
			if e.Status == verify.Verified {
				good++
			}
		}
		for _, release := range h.Releases {
			if release.Leaf == d.Leaf {
				t.alerts(release.Alerts)
			}
		}
		t.line("")
	}
	summary := fmt.Sprintf("%s at %s: %d of %s verified",
		h.Host, historypage.Moment(h), good, text.Count(len(h.Entries), "entry", "entries"))
	if slices.ContainsFunc(h.Documents, func(d audit.Document) bool { return d.Snapshot.Status == verify.Invalid }) {
		summary += ", and a snapshot above is invalid"
	}
	if alerts := countAlerts(h); alerts > 0 {
		summary += fmt.Sprintf("; %s by then, which history lists without --at", text.Count(alerts, "alert", "alerts"))
	}
	t.line(summary)
	t.line(historypage.NoProofOfDeployment)
	return t.out.Flush()
}

func (t table) standingDocument(d audit.Document) {
	t.line(fmt.Sprintf("%s  %s #%d%s, logged %s",
		cmp.Or(d.URL, d.Host), d.Kind, d.Index, inLog(d.Leaf), text.Time(d.Time)))
	if d.Kind != tlog.Release {
		t.line("no release by then: this is what a monitor saw, and not the publisher's word")
	}
	t.verdict(d.Snapshot.Verdict, "snapshot", "by "+d.Snapshot.Signer)
	for _, k := range d.Keys {
		t.detail("key of " + k.Signer + localMark(d.Local, k.Signer) + ": " + cmp.Or(k.Thumbprint, "an SVID"))
	}
	for _, w := range d.Withdrawn {
		t.detail(describeWithdrawal(w))
	}
}

func (t table) alerts(alerts []audit.Alert) {
	for _, alert := range alerts {
		t.row(red, "ALERT", string(alert.Code)+": "+alert.Message, "")
	}
}

func (t table) standingEntry(e audit.Entry, d audit.Document) {
	remark := signedRemark(e.Signer, e.Covers, e.Unpinned)
	t.verdict(e.Verdict, strings.TrimSpace(e.Identifier+" "+e.Version), remark)
	if e.In != "" {
		t.detail("listed in " + e.In)
	}
	if e.Unopened != "" {
		t.detail("its entries are not known: " + e.Unopened)
	}
	for _, endpoint := range e.Endpoints {
		t.detail(fmt.Sprintf("endpoint %s (%s, %s)", endpoint.URL, endpoint.Protocol, endpoint.Transport))
	}
	if e.NoEndpoint != "" {
		t.detail("no endpoint: " + e.NoEndpoint)
	}
	for _, s := range historypage.Contributors(e) {
		t.detail(fmt.Sprintf("contributor %s%s: %s", s.Signer, localMark(d.Local, s.Signer), statusAndReason(s.Verdict)))
	}
	for _, a := range e.Attestations {
		line := "attestation " + a.Type + ", " + historypage.Origin(a) + localMark(d.Local, a.Issuer)
		if !a.ValidUntil.IsZero() {
			line += ", valid until " + text.Time(a.ValidUntil)
		}
		t.detail(strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", line, a.Status, a.Message), ": "))
	}
}

// localMark marks a signer whose DID document the log read from a file.
func localMark(local []string, signer string) string {
	if slices.Contains(local, signer) {
		return " (local)"
	}
	return ""
}

func statusAndReason(v verify.Verdict) string {
	if v.Status == verify.Verified {
		return string(v.Status)
	}
	return string(v.Status) + ": " + explain(v)
}

// noteLimits says what the table of --at may lack.
func (r *historyRun) noteLimits(h audit.History) {
	if h.At.After(time.Now()) {
		r.notef("%s is still to come, so this supposes that nothing more is released by then", historypage.Moment(h))
	}
	for _, url := range h.UnreadLogs {
		r.warnf("the former log at %s was not read; leave out --log to read it too, or name it and its key", url)
	}
}
