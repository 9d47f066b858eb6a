package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/historypage"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

type historyRun struct {
	auditRun
	html, show, url string
}

func historyCommand(a *app) *cobra.Command {
	r := &historyRun{auditRun: auditRun{app: a}}
	cmd := &cobra.Command{
		Use:   "history DOMAIN --log DIR|URL",
		Short: "List a host's releases, and what each changed",
		Long: `List every release and observation of a host, with its changes and alerts. Each
is verified again from the keys that the log stored, as of the time it was logged.

Exit status: 1 if the log is wrong or a release does not verify, 3 if the log
cannot be reached. Past alerts are listed and do not fail it: monitor does that.`,
		Example: `  ardsign history acme.example --log log --log-vkey log.vkey
  ardsign history acme.example --log log --log-vkey log.vkey --show 2026-03-31
  ardsign history acme.example --log log --log-vkey log.vkey --html history.html`,
		Args: exactArgs("DOMAIN"),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args[0]) },
	}
	r.addFlags(cmd)
	cmd.Flags().StringVar(&r.html, "html", "", "also write the history as one self-contained page to `FILE`")
	cmd.Flags().StringVar(&r.show, "show", "", "print the manifest as of `INDEX|TIME`; a date means its end, in UTC")
	cmd.Flags().StringVar(&r.url, "url", "", "keep to the manifest that is released under this `URL`")
	cmd.MarkFlagsMutuallyExclusive("html", "url")
	a.addCommonFlags(cmd)
	return cmd
}

func (r *historyRun) run(ctx context.Context, arg string) error {
	host, err := domainArg(arg)
	if err != nil {
		return err
	}
	within, err := parseShow(r.show)
	if err != nil {
		return err
	}
	if err := r.open(); err != nil {
		return err
	}
	h, err := r.auditor.History(ctx, host)
	if err := r.finished(err); err != nil {
		return err
	}
	if r.url != "" {
		h.Releases = slices.DeleteFunc(h.Releases, func(release audit.Release) bool { return release.URL != r.url })
	}
	printed := h.Releases
	if within != nil {
		printed, err = r.printManifest(ctx, h, within)
	} else {
		err = r.printHistory(h)
	}
	if err != nil {
		return err
	}
	if err := r.writePage(h); err != nil {
		return err
	}
	if err := r.save(); err != nil {
		return err
	}
	for _, release := range printed {
		if release.Kind == tlog.Release && release.Status != verify.Verified || release.Reason == verify.Reason(audit.RecordUnreadable) {
			return problem.Refused.Errorf("%s %d is %s: %s", release.Kind, release.Index, release.Status, release.Message)
		}
	}
	return nil
}

// parseShow returns the test for the records that --show may pick from.
func parseShow(s string) (func(audit.Release) bool, error) {
	if s == "" {
		return nil, nil
	}
	if index, err := strconv.ParseUint(s, 10, 64); err == nil {
		return func(r audit.Release) bool { return r.Index == index }, nil
	}
	if day, err := time.Parse(time.DateOnly, s); err == nil {
		return func(r audit.Release) bool { return r.Time.Before(day.AddDate(0, 0, 1)) }, nil
	}
	at, err := claims.ParseTime(s)
	if err != nil {
		return nil, problem.BadInput.Errorf("--show %s: neither an index nor a time", s).WithHint("write 41, 2026-03-31 or 2026-03-31T12:00:00Z")
	}
	return func(r audit.Release) bool { return !r.Time.After(at) }, nil
}

// printManifest prints the last release that fits or, if none does, the last
// observation. It returns what it printed.
func (r *historyRun) printManifest(ctx context.Context, h audit.History, within func(audit.Release) bool) ([]audit.Release, error) {
	var picked audit.Release
	urls := map[string]bool{}
	for _, release := range h.Releases {
		if within(release) && (release.Kind == tlog.Release || picked.Kind != tlog.Release) {
			picked, urls[release.URL] = release, true
		}
	}
	if picked.Kind == "" {
		return nil, problem.Refused.Errorf("the log holds nothing of %s at %s", h.Host, r.show).WithHint("list what it holds by leaving out --show")
	}
	m, err := r.auditor.Manifest(ctx, picked)
	if err != nil {
		return nil, err
	}
	r.notef("%s %d of %s, %s", picked.Kind, picked.Index, text.Time(picked.Time), picked.Status)
	if len(urls) > 1 {
		r.notef("%s had %d manifests by then, and this is %s; pick another with --url", h.Host, len(urls), picked.URL)
	}
	_, err = r.stdout.Write(text.SafeJSON(jsondoc.Of(m).Indent()))
	return []audit.Release{picked}, err
}

func (r *historyRun) printHistory(h audit.History) error {
	if len(h.Releases) == 0 {
		r.notef("%s holds nothing of %s", h.Checkpoint.Origin, h.Host)
	}
	if r.json {
		return r.printJSON(struct {
			audit.History
			Log checkpointReport `json:"log"`
		}{h, reportCheckpoint(h.Checkpoint)})
	}
	alerts := 0
	for _, release := range h.Releases {
		r.printRelease(release)
		alerts += len(release.Alerts)
	}
	_, err := fmt.Fprintf(r.stdout, "%s: %s and %s, in %s of %s\n", h.Host, text.Count(len(h.Releases), "record", "records"),
		text.Count(alerts, "alert", "alerts"), text.Count(h.Checkpoint.Size, "leaf", "leaves"), text.Safe(h.Checkpoint.Origin))
	return err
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
	_, _ = fmt.Fprintf(r.stdout, "#%d  %s  %s  %s  %s\n", release.Index, text.Time(release.Time), release.Kind,
		r.paint(colourOf(release.Status), string(release.Status)), text.Safe(cmp.Or(release.URL, release.Host)))
	if release.Status == verify.Verified {
		r.printf("    signed by %s", release.Signer)
	} else {
		r.printf("    %s", release.Message)
	}
	for _, did := range release.Local {
		r.printf("    local: the log read the document of %s from a file", did)
	}
	for _, name := range release.NotCompared {
		r.printf("    not compared: the entries of %s, which cannot be opened from the log", name)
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
