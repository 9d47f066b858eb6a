package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/evidence"
	"github.com/ardsign/ardsign/cmd/internal/historypage"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

type historyRun struct {
	auditRun
	html, show, url string
	// at is the moment of --at, or nil.
	at *time.Time
}

func historyCommand(a *app) *cobra.Command {
	r := &historyRun{auditRun: auditRun{app: a}}
	cmd := &cobra.Command{
		Use:   "history DOMAIN [--log DIR|URL]",
		Short: "List a host's releases, and what each changed",
		Long: `List every release and observation of a host, with its changes and alerts. Each
is verified again from the keys that the log stored, as of the time it was logged.

With --at, print a table of what the host had released at that time, judged as of
then. A logged release is no proof that the site served it.

Without --log, it reads the log that the domain's manifest names, and its former
logs. A key that is learned there proves only that the log agrees with itself;
--state remembers it, and takes a new log only on the known signing key's word.

Exit status: 1 if the log is wrong or a release does not verify, 3 if the log
cannot be reached. Past alerts are listed and do not fail it: monitor does that.`,
		Example: `  ardsign history acme.example --state acme.json
  ardsign history acme.example --log log --log-vkey log.vkey
  ardsign history acme.example --log log --log-vkey log.vkey --at 2026-03-03
  ardsign history acme.example --log log --log-vkey log.vkey --show 2026-03-31
  ardsign history acme.example --log log --log-vkey log.vkey --html history.html`,
		Args: exactArgs("DOMAIN"),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args[0]) },
	}
	r.addFlags(cmd, netflags.None)
	cmd.Flags().StringVar(&r.html, "html", "", "also write the history as one self-contained page to `FILE`")
	cmd.Flags().StringVar(&r.show, "show", "", "print the manifest as of `TIME|INDEX`; a date means its end, in UTC")
	cmd.Flags().StringVar(&r.url, "url", "", "keep to the manifest that is released under this `URL`")
	a.addEvidenceFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("html", "url")
	cmd.MarkFlagsMutuallyExclusive("show", "evidence")
	help.Essential(cmd, "log", "log-vkey", "state", "at", "show", "html", "url", "evidence", "json", "config")
	cmd.Flags().Lookup("at").Usage = "show what had been released at this `TIME`; a date means its end, in UTC"
	return cmd
}

func (r *historyRun) run(ctx context.Context, arg string) error {
	host, err := domainArg(arg)
	if err != nil {
		return err
	}
	query, err := parseShow(r.show)
	if err != nil {
		return err
	}
	query.URL = r.url
	ctx, done, err := r.beginEvidence(ctx, evidence.History)
	if err != nil {
		return err
	}
	defer done()
	if err := r.begin(ctx, host); err != nil {
		return err
	}

	var printed audit.History
	if r.show == "" || r.html != "" {
		printed, err = r.tell(ctx, host)
	}
	if r.show != "" && err == nil {
		printed = audit.History{}
		printed.Releases, err = r.printManifest(ctx, host, query)
	}
	if err != nil {
		return err
	}
	if err := r.save(); err != nil {
		return err
	}
	return printed.Err()
}

// begin makes the auditor, and finds its log.
func (r *historyRun) begin(ctx context.Context, host string) error {
	if err := r.parseAt(); err != nil {
		return err
	}
	if err := r.open(); err != nil {
		return err
	}
	r.auditor.Now = r.stopClock(time.Now) // the grace and the state go by the real clock, whatever --at asks about
	return r.findLog(ctx, host)
}

func (r *historyRun) parseAt() error {
	if r.net.At == "" {
		return nil
	}
	if r.show != "" {
		return problem.BadInput.Errorf("--show cannot be used with --at").
			WithHint("--show takes a time too, and prints the manifest in place of the table")
	}
	at, err := parseMoment(r.net.At)
	if err != nil {
		return problem.BadInput.Errorf("--at %s: neither a date nor a time", r.net.At).
			WithHint("write 2026-03-31 or 2026-03-31T12:00:00Z")
	}
	r.at = &at
	return nil
}

// parseMoment reads a time, or a date for its end in UTC.
func parseMoment(s string) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, s); err == nil {
		return audit.EndOfDay(day), nil
	}
	return claims.ParseTime(s)
}

// findLog asks the site for the log, unless --log names it.
func (r *historyRun) findLog(ctx context.Context, host string) error {
	if r.log != "" {
		return nil
	}
	url, err := r.auditor.FindLog(ctx, r.env.Client, host)
	if err != nil {
		return r.finished(err)
	}
	r.notef("reading the log at %s", url)
	if r.env.Log != nil {
		return nil
	}
	r.warnf("the log's key comes from %s itself, so this proves only that the log agrees with itself", host)
	if r.stateFile() == "" {
		r.say("hint", "give --log-vkey with a key that you trust, or --state to refuse a changed key from now on")
	}
	return nil
}

// parseShow reads the value of --show.
func parseShow(s string) (audit.Query, error) {
	if s == "" {
		return audit.Query{}, nil
	}
	if index, err := strconv.ParseUint(s, 10, 64); err == nil {
		return audit.Query{Index: &index}, nil
	}
	at, err := parseMoment(s)
	if err != nil {
		return audit.Query{}, problem.BadInput.Errorf("--show %s: neither an index nor a time", s).
			WithHint("write 41, 2026-03-31 or 2026-03-31T12:00:00Z")
	}
	return audit.Query{Until: &at}, nil
}

// printManifest prints one record's manifest, and returns that record.
func (r *historyRun) printManifest(ctx context.Context, host string, query audit.Query) ([]audit.Release, error) {
	record, err := r.auditor.Find(ctx, host, query)
	err = r.finished(err)
	if errors.Is(err, audit.ErrNoRecord) {
		return nil, problem.Refused.Errorf("%w at %s", err, r.show).WithHint("list what it holds by leaving out --show")
	}
	if err != nil {
		return nil, err
	}
	picked := record.Release
	r.notef("%s %d%s of %s, %s", picked.Kind, picked.Index, inLog(picked.Leaf), text.Time(picked.Time), picked.Status)
	if record.URLs > 1 {
		r.notef("%s had %d manifests by then, and this is %s; pick another with --url", host, record.URLs, picked.URL)
	}
	_, err = r.stdout.Write(text.SafeJSON(jsondoc.Of(record.Manifest).Indent()))
	return []audit.Release{picked}, err
}

// readHistory returns what --json prints. Without at, it is the whole history and has no table.
func readHistory(ctx context.Context, a *audit.Auditor, host string, at *time.Time, url string) (audit.History, error) {
	if at != nil {
		return a.HistoryAt(ctx, host, at, url)
	}
	h, err := a.History(ctx, host)
	if url != "" {
		h.Releases = slices.DeleteFunc(h.Releases, func(release audit.Release) bool { return release.URL != url })
	}
	return h, err
}

// tell prints the history, unless --show has the output, and writes its page.
func (r *historyRun) tell(ctx context.Context, host string) (h audit.History, err error) {
	if r.html == "" {
		h, err = readHistory(ctx, r.auditor, host, r.at, r.url)
	} else {
		h, err = r.auditor.HistoryAt(ctx, host, r.at, r.url) // a page always has the table
	}
	if err := r.finished(err); err != nil {
		return h, err
	}
	printed := h
	if r.at == nil {
		printed.Standing = nil
	}
	if err := r.saveHistory(printed); err != nil {
		return h, err
	}
	if r.show == "" {
		if err := r.printHistory(printed); err != nil {
			return h, err
		}
	}
	return h, r.writePage(h)
}

func countAlerts(h audit.History) (n int) {
	for _, release := range h.Releases {
		n += len(release.Alerts)
	}
	return n
}

func (r *historyRun) printHistory(h audit.History) error {
	switch {
	case r.at != nil:
		r.noteLimits(h)
	case len(h.Releases) == 0:
		r.notef("%s holds nothing of %s", h.Checkpoint.Origin, h.Host)
	}
	r.noteUnknown(h.Unknown)
	if r.json {
		return r.printJSON(h)
	}
	if r.at != nil {
		return r.printStanding(h)
	}
	for _, release := range h.Releases {
		r.printRelease(release)
	}
	if len(h.Releases) > 0 {
		r.printf("%s", historypage.NoProofOfDeployment)
	}
	var logs []string
	for _, c := range slices.Concat(h.Former, []tlog.Checkpoint{h.Checkpoint}) {
		logs = append(logs, text.Count(c.Size, "leaf", "leaves")+" of "+text.Safe(c.Origin))
	}
	_, err := fmt.Fprintf(r.stdout, "%s: %s and %s, in %s\n", h.Host,
		text.Count(len(h.Releases), "record", "records"), text.Count(countAlerts(h), "alert", "alerts"),
		strings.Join(logs, ", "))
	return err
}

// inLog names the log of a release, where a history has several.
func inLog(leaf audit.Leaf) string {
	if leaf.Log == "" {
		return ""
	}
	return " in " + leaf.Log
}

func (r *historyRun) writePage(h audit.History) error {
	if r.html == "" {
		return nil
	}
	page, err := historypage.Render(h, time.Now())
	if err != nil {
		return err
	}
	return atomicfile.Write(r.html, page)
}

func (r *auditRun) printRelease(release audit.Release) {
	_, _ = fmt.Fprintf(r.stdout, "#%d%s  %s  %s  %s  %s\n",
		release.Index, text.Safe(inLog(release.Leaf)), text.Time(release.Time), release.Kind,
		r.paint(colourOf(release.Status), string(release.Status)), text.Safe(cmp.Or(release.URL, release.Host)))
	if release.Status != verify.Verified {
		r.printf("    %s", release.Message)
	}
	r.printSigners(release)
	for _, did := range release.Local {
		r.printf("    local: the log read the document of %s from a file", did)
	}
	for _, name := range release.NotCompared {
		r.printf("    not compared: the entries of %s, which cannot be opened from the log", name)
	}
	for _, w := range release.Withdrawn {
		r.printf("    %s", describeWithdrawal(w))
	}
	for _, w := range release.Restored {
		r.printf("    restored %s, %s: its withdrawal is undone", w.Identifier, cmp.Or(w.Version, "every version"))
	}
	if len(release.Changes) == 0 && release.Reason != verify.Reason(audit.RecordUnreadable) {
		r.printf("    no member changed")
	}
	for _, c := range release.Changes {
		r.printChange(c)
	}
	for _, alert := range release.Alerts {
		r.printAlert("    ", alert)
	}
	r.printf("")
}

func (r *auditRun) printSigners(release audit.Release) {
	for _, k := range release.Keys {
		// An index may hold the entries of hundreds of other publishers.
		if origin.SameSite(identity.Domain(k.Signer), release.Host) {
			r.printf("    signed by %s", k)
		}
	}
	for _, c := range release.Contributors {
		what := "contributor "
		if c.Statement != "" {
			what = c.Statement + " statement of "
		}
		verdict := statusAndReason(c.Verdict)
		if c.Status == verify.Verified && c.Thumbprint != "" {
			verdict += " with the key " + c.Thumbprint
		}
		r.printf("    %s%s%s, on %s: %s", what, c.Signer, localMark(release.Local, c.Signer), c.Subject(), verdict)
	}
	for _, c := range release.KeyChanges {
		if c.Old.Signer == c.New.Signer {
			r.printf("    key of %s: %s -> %s", c.New.Signer, c.Old.Thumbprint, c.New.Thumbprint)
		} else {
			r.printf("    signer: %s -> %s", c.Old, c.New)
		}
	}
}

func describeWithdrawal(w audit.Withdrawal) string {
	return fmt.Sprintf("withdrawn %s, %s: %s",
		w.Identifier, cmp.Or(w.Version, "every version"), cmp.Or(w.Reason, "no reason"))
}

func (r *auditRun) printChange(c audit.Change) {
	switch {
	case c.Identifier == "":
		r.printf("    %s the manifest's root", c.Kind)
	case c.Version == "":
		r.printf("    %s %s", c.Kind, c.Identifier)
	default:
		r.printf("    %s %s %s", c.Kind, c.Identifier, c.Version)
	}
	if c.Kind != audit.Changed {
		return
	}
	line := func(m audit.Member) jsondoc.Change {
		return jsondoc.Change{Pointer: m.Path, Old: jsondoc.Value(m.Old), New: jsondoc.Value(m.New)}
	}
	for _, m := range c.Members {
		r.printf("        %s", line(m))
	}
	for _, m := range c.Artifact {
		r.printf("        artifact %s", line(m))
	}
	if c.Omitted > 0 {
		r.printf("        %s", jsondoc.Change{More: c.Omitted})
	}
}
