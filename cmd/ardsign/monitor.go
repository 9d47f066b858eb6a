package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/tlog/store"
	"github.com/ardsign/ardsign/verify"
)

type monitorRun struct {
	auditRun
	grace  time.Duration
	record bool
	logKey string

	key    *logkey.Key
	writer *store.Log // opened when there is something to record
}

func monitorCommand(a *app) *cobra.Command {
	r := &monitorRun{auditRun: auditRun{app: a}}
	cmd := &cobra.Command{
		Use:   "monitor DOMAIN... --log DIR|URL --state FILE",
		Short: "Compare what domains serve with the log, and raise alerts",
		Long: `Print the releases that are new since the last run, and compare what each domain
serves now with the log. The state is saved only after a complete pass has been
printed, so an alert may be repeated but is never lost.

Exit status: 1 on an alert or a log that is wrong, 3 if the log or a domain
cannot be reached.`,
		Example: `  ardsign monitor acme.example --log log --log-vkey log.vkey --state state.json
  ardsign monitor vendor.example --log log --log-vkey log.vkey --state state.json --record --log-key log.key`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return problem.BadInput.Errorf("DOMAIN is missing")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args) },
	}
	r.addFlags(cmd)
	netflags.DurationVar(cmd.Flags(), &r.grace, "grace", time.Hour, "let a replaced release be served for this `TIME`")
	cmd.Flags().BoolVar(&r.record, "record", false, "log an observation when what is served has changed")
	cmd.Flags().StringVar(&r.logKey, "log-key", "", "sign observations with the log's key in `FILE` or env://NAME")
	cmd.MarkFlagsRequiredTogether("record", "log-key")
	require(cmd, "state")
	a.addCommonFlags(cmd)
	return cmd
}

func (r *monitorRun) run(ctx context.Context, args []string) (err error) {
	domains := make([]string, len(args))
	for i, arg := range args {
		if domains[i], err = domainArg(arg); err != nil {
			return err
		}
	}
	if err := r.open(); err != nil {
		return err
	}
	opts := audit.MonitorOptions{HTTPClient: r.env.Client, Grace: r.grace, Now: r.env.Now}
	if opts.Verifier, err = verify.New(r.env.Verify); err != nil {
		return err
	}
	if r.record {
		if err := r.readKey(); err != nil {
			return err
		}
		opts.Record = r.observe
	}
	report, err := r.auditor.Monitor(ctx, domains, opts)
	if r.closeWriter(); err != nil || len(report.Unchecked) > 0 {
		r.keepSeen()
	}
	if err := r.finished(err); err != nil {
		return err
	}
	if err := r.printReport(report); err != nil {
		return err
	}
	return r.conclude(report)
}

func (r *monitorRun) readKey() (err error) {
	switch {
	case isRemoteLog(r.log):
		return problem.BadInput.Errorf("--record needs the log's folder").WithHint("only a log's owner adds observations; start your own with ardsign log init")
	case r.net.At != "":
		return problem.BadInput.Errorf("--record cannot be used with --at").WithHint("an observation is dated by the clock")
	}
	r.key, err = readLogKey(r.log, r.logKey)
	return err
}

func (r *monitorRun) observe(ctx context.Context, host, url string, m *catalog.Manifest) (err error) {
	if r.writer == nil {
		if r.writer, err = r.openLog(ctx, r.log, r.key, r.env); err != nil {
			return err
		}
	}
	_, _, err = r.writer.Observe(ctx, host, url, m)
	return err
}

func (r *monitorRun) closeWriter() {
	if r.writer == nil {
		return
	}
	if err := r.writer.Close(); err != nil {
		r.warnf("%v", err)
	}
}

func (r *monitorRun) printReport(report audit.Report) error {
	if r.json {
		return r.printJSON(struct {
			audit.Report
			Log checkpointReport `json:"log"`
		}{report, reportCheckpoint(report.Checkpoint)})
	}
	shown := 0
	for _, release := range report.Releases {
		r.printRelease(release)
		shown += len(release.Alerts)
	}
	for _, alert := range report.Alerts[shown:] {
		r.printAlert("", alert)
	}
	// If this line cannot be written, nor were the alerts, and the state must not move.
	_, err := fmt.Fprintf(r.stdout, "%s, %s\n", text.Count(len(report.Releases), "new record", "new records"), text.Count(len(report.Alerts), "alert", "alerts"))
	return err
}

// conclude saves the state of a complete pass, and picks the exit status.
func (r *monitorRun) conclude(report audit.Report) (err error) {
	for _, u := range report.Unchecked {
		r.say("error", u.Host+": "+u.Message)
	}
	if len(report.Unchecked) > 0 {
		r.notef("the pass is incomplete, so %s was left as it was", r.state)
		err = exitStatus(problem.Unavailable)
	} else if err = r.save(); err != nil && len(report.Alerts) > 0 {
		r.report(err)
	}
	if len(report.Alerts) > 0 {
		return exitStatus(problem.Refused)
	}
	return err
}
