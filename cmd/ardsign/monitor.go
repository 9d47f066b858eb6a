package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/tlog/audit"
	"github.com/ardsign/ardsign/verify"
)

type monitorRun struct {
	auditRun
	ignore []string
	record bool
	logKey string

	key *logkey.Key
	// openWriter opens writer, once there is something to record.
	openWriter func() (*ledger.Log, error)
	writer     *ledger.Log
}

func monitorCommand(a *app) *cobra.Command {
	r := &monitorRun{auditRun: auditRun{app: a}}
	cmd := &cobra.Command{
		Use:   "monitor DOMAIN... --log DIR|URL --state FILE",
		Short: "Compare what domains serve with the log, and raise alerts",
		Long: `Print the releases that are new since the last run, and compare what each domain
serves now with the log: its manifests, their artifacts and its DID document.
The state is saved only after the report is printed, and passes nothing that
could not be read, so an alert may be repeated but is never lost.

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
		RunE: func(cmd *cobra.Command, args []string) error {
			if r.stateFile() == "" {
				return problem.BadInput.Errorf("monitor cannot run with --state off: it reports what is new since its last run").
					WithHint("give --state FILE")
			}
			if r.record && r.logKey == "" {
				return problem.BadInput.Errorf("--record needs the log's private key").WithHint("name it with --log-key")
			}
			if r.logKey != "" && !cmd.Flags().Changed("record") && !config.IsFromFile(cmd, "log-key") {
				return problem.BadInput.Errorf("--log-key is used only with --record").
					WithHint("add --record, or give the log's public key with --log-vkey")
			}
			return r.run(cmd.Context(), args)
		},
	}
	r.addFlags(cmd, netflags.Signers)
	cmd.Flags().StringSliceVar(&r.ignore, "ignore", nil, "raise no alert with this `CODE`, such as key_added")
	cmd.Flags().BoolVar(&r.record, "record", false, "log an observation when what is served has changed")
	cmd.Flags().StringVar(&r.logKey, "log-key", "", "sign observations with the log's key in `FILE` or env://NAME")
	require(cmd, "log", "state")
	help.Essential(cmd, "log", "log-vkey", "log-policy", "state", "grace", "ignore", "record", "log-key", "json",
		"config")
	return cmd
}

func (r *monitorRun) run(ctx context.Context, args []string) error {
	domains := make([]string, len(args))
	for i, arg := range args {
		domain, err := domainArg(arg)
		if err != nil {
			return err
		}
		domains[i] = domain
	}
	if err := r.open(); err != nil {
		return err
	}
	opts, err := r.options(ctx)
	if err != nil {
		return err
	}
	report, err := r.auditor.Monitor(ctx, domains, opts)
	r.closeWriter()
	if err := r.finished(err); err != nil {
		return err
	}
	if err := r.printReport(report); err != nil {
		return err
	}
	return r.conclude(report)
}

func (r *monitorRun) options(ctx context.Context) (audit.MonitorOptions, error) {
	verifier, err := verify.New(r.env.Verify)
	if err != nil {
		return audit.MonitorOptions{}, err
	}
	opts := audit.MonitorOptions{HTTPClient: r.env.Client, Verifier: verifier}
	for _, code := range r.ignore {
		opts.Ignore = append(opts.Ignore, audit.Code(code))
	}
	if !r.record {
		return opts, nil
	}
	r.openWriter = sync.OnceValues(func() (*ledger.Log, error) {
		var err error
		r.writer, err = r.openLog(ctx, r.log, r.key, r.env)
		return r.writer, err
	})
	opts.Record = r.observe
	return opts, r.readKey()
}

func (r *monitorRun) readKey() (err error) {
	switch {
	case isRemoteLog(r.log):
		return problem.BadInput.Errorf("--record needs the log's folder").
			WithHint("only a log's owner adds observations; start your own with ardsign log init")
	case r.net.At != "":
		return problem.BadInput.Errorf("--record cannot be used with --at").
			WithHint("an observation is dated by the clock")
	}
	r.key, err = readLogKey(r.log, r.logKey)
	return err
}

func (r *monitorRun) observe(
	ctx context.Context, host, url string, m *catalog.Manifest, fetched map[string][]byte,
) error {
	writer, err := r.openWriter()
	if err != nil {
		return err
	}
	_, _, err = writer.Observe(ctx, host, url, m, fetched)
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
	r.noteUnknown(report.Unknown)
	if r.json {
		return r.printJSON(report)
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
	_, err := fmt.Fprintf(r.stdout, "%s, %s\n",
		text.Count(len(report.Releases), "new record", "new records"), text.Count(len(report.Alerts), "alert", "alerts"))
	return err
}

// conclude saves the state, and picks the exit status.
func (r *monitorRun) conclude(report audit.Report) error {
	for _, u := range report.Unchecked {
		r.say("error", u.Host+": "+u.Message)
	}
	err := r.save()
	if len(report.Alerts) == 0 && len(report.Unchecked) == 0 {
		return err
	}
	if err != nil {
		r.report(err)
	}
	if len(report.Unchecked) > 0 {
		r.notef("the pass is incomplete; the next takes up what this one could not read")
	}
	if len(report.Alerts) > 0 {
		return exitStatus(problem.Refused)
	}
	return exitStatus(problem.Unavailable)
}
