package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/tlog/audit"
)

func auditCommands(a *app) []*cobra.Command {
	return []*cobra.Command{historyCommand(a), monitorCommand(a)}
}

// An auditRun is what log check, history and monitor share.
type auditRun struct {
	*app
	log, stateFlag string
	grace          time.Duration

	env     *netflags.Env
	auditor *audit.Auditor
	bar     *progress
}

func (r *auditRun) addFlags(cmd *cobra.Command, extras netflags.Extras) {
	cmd.Flags().StringVar(&r.log, "log", "", "read the log at `DIR|URL`")
	netflags.NonEmptyVar(cmd.Flags(), &r.stateFlag, "state", trustflags.StateUsage+", to prove that the log only grows")
	trustflags.RegisterGrace(cmd.Flags(), &r.grace)
	r.addJSONFlag(cmd)
	r.net.Register(cmd.Flags(), extras|netflags.SPIFFEID|netflags.Log|netflags.At)
}

// stateFile returns the file in which the auditor remembers, or "". It is
// picked at each use, since a consumer may have begun the named one meanwhile.
func (r *auditRun) stateFile() string { return trustflags.StateFile(r.stateFlag, trustflags.Auditor) }

// open makes the auditor. Without --log, it has no log yet.
func (r *auditRun) open() (err error) {
	r.env, err = r.net.Open()
	if err != nil {
		return err
	}
	r.auditor = &audit.Auditor{
		Policy: r.env.Log, SPIFFEIDs: r.net.SPIFFEIDs, Grace: r.grace, Now: r.env.Now,
		Progress: func(done, total uint64) { r.bar.set(int(done), int(total)) },
	}
	if r.log != "" {
		if r.env.Log == nil {
			return problem.BadInput.Errorf("nothing says which log to trust").
				WithHint("give --log-vkey with the key that ardsign log init printed, or --log-policy")
		}
		if r.auditor.Log, err = netflags.OpenLog(r.log, r.env.Client); err != nil {
			return err
		}
	}
	r.bar = r.progress("reading the log")
	if path := r.stateFile(); path != "" {
		return r.auditor.Load(path)
	}
	return nil
}

// save comes after printing, so that a crash repeats a report and loses none.
func (r *auditRun) save() error {
	if path := r.stateFile(); path != "" {
		return r.auditor.Save(path)
	}
	return nil
}

// finished follows each call of the auditor. It reports a log that forked or
// shrank as an alert, and keeps the proof of it.
func (r *auditRun) finished(err error) error {
	r.bar.stop()
	if err == nil {
		return nil
	}
	path := r.stateFile()
	if path != "" {
		if err := r.auditor.SaveSeen(path); err != nil {
			r.warnf("%v", err)
		}
	}
	fork, ok := errors.AsType[*audit.InconsistencyError](err)
	if !ok {
		return err
	}
	alert := audit.Alert{Code: audit.LogInconsistent, Message: fork.Error()}
	if !r.json {
		r.printAlert("", alert)
	} else if err := r.printJSON(audit.Report{Alerts: []audit.Alert{alert}}); err != nil {
		return err
	}
	kept, err := fork.Save(path)
	if err != nil {
		return problem.Refused.Errorf("%w, and the proof was not kept: %w", fork, err)
	}
	return problem.Refused.Errorf("%w", fork).
		WithHint("both signed checkpoints are kept, in %s; show them to the log's owner", strings.Join(kept, " and "))
}

// noteUnknown tells of leaves that were skipped.
func (r *auditRun) noteUnknown(n int) {
	if n > 0 {
		r.notef("skipped %s of a kind that this version does not know; none is a release",
			text.Count(n, "leaf", "leaves"))
	}
}

func (r *auditRun) printAlert(indent string, alert audit.Alert) {
	label := r.paint(red, "ALERT "+string(alert.Code)+":")
	_, _ = fmt.Fprintf(r.stdout, "%s%s %s\n", indent, label, text.Safe(alert.Message))
}

// domainArg takes a domain in the spellings that SOURCE does, or its DID.
func domainArg(arg string) (string, error) {
	name := strings.TrimSuffix(arg, "/")
	for _, prefix := range []string{"https://", identity.DIDPrefix} {
		name = strings.TrimPrefix(name, prefix)
	}
	domain := identity.Domain(origin.Host(name))
	if domain == "" {
		return "", problem.BadInput.Errorf("%s is not a domain", origin.HideQueries(arg)).
			WithHint("write it as acme.example, with no port or path")
	}
	return domain, nil
}

func logCheckCommand(a *app) *cobra.Command {
	r := &auditRun{app: a}
	cmd := &cobra.Command{
		Use:   "check --log DIR|URL",
		Short: "Check every leaf and blob of a log",
		Long: `Verify the checkpoint, recompute its root from every leaf, and check every blob
and every release's signature, and that no release is a duplicate or out of order.
With --state, also prove that the log only grew since the last run.

Exit status: 1 if anything in the log is wrong, 3 if it cannot be reached.`,
		Example: "  ardsign log check --log log --log-vkey log.vkey --state state.json",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := r.open(); err != nil {
				return err
			}
			summary, err := r.auditor.Check(cmd.Context())
			if err := r.finished(err); err != nil {
				return err
			}
			if err := r.printSummary(summary); err != nil {
				return err
			}
			return r.save()
		},
	}
	r.addFlags(cmd, netflags.None)
	require(cmd, "log")
	help.Essential(cmd, "log", "log-vkey", "log-policy", "state", "grace", "json", "config")
	return cmd
}

func (r *auditRun) printSummary(s audit.Summary) error {
	if r.json {
		return r.printJSON(s)
	}
	c := s.Checkpoint
	witnessed := ""
	if !c.WitnessedAt.IsZero() {
		witnessed = ", witnessed at " + text.Time(c.WitnessedAt)
	}
	kinds := text.Count(s.Releases, "release", "releases") + ", " +
		text.Count(s.Observations, "observation", "observations")
	if s.Unknown > 0 {
		kinds += fmt.Sprintf(", %d of an unknown kind", s.Unknown)
	}
	_, err := fmt.Fprintf(r.stdout, "%s is sound: %s (%s)%s\n",
		text.Safe(c.Origin), text.Count(c.Size, "leaf", "leaves"), kinds, witnessed)
	return err
}
