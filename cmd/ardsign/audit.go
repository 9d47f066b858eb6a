package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
)

func auditCommands(a *app) []*cobra.Command {
	return []*cobra.Command{historyCommand(a), monitorCommand(a)}
}

// An auditRun is what log check, history and monitor share.
type auditRun struct {
	*app
	log, state string

	env     *netflags.Env
	auditor *audit.Auditor
	bar     *progress
}

func (r *auditRun) addFlags(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&r.log, "log", "", "read the log at `DIR|URL`")
	cmd.Flags().StringVar(&r.state, "state", "", "remember the log in `FILE`, and prove that it only grew since")
	require(cmd, "log")
}

func (r *auditRun) open() (err error) {
	if r.env, err = r.net.Open(); err != nil {
		return err
	}
	if r.env.Log == nil {
		return problem.BadInput.Errorf("nothing says which log to trust").
			WithHint("give --log-vkey with the key that ardsign log init printed, or --log-policy")
	}
	r.bar = r.progress("reading the log")
	r.auditor = &audit.Auditor{
		Log: tlog.Open(r.log, r.env.Client), Policy: r.env.Log, SPIFFEIDs: r.net.SPIFFEIDs,
		Progress: func(done, total uint64) { r.bar.set(int(done), int(total)) },
	}
	if r.state == "" {
		return nil
	}
	if r.auditor.Seen, err = limit.Proof.ReadFile(r.seenPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := limit.State.ReadFile(r.state)
	if errors.Is(err, fs.ErrNotExist) {
		r.auditor.State = new(audit.State)
		return nil
	} else if err != nil {
		return err
	}
	if r.auditor.State, err = audit.ParseState(data); err != nil {
		return problem.BadInput.Errorf("%s: %w", r.state, err).
			WithHint("restore it; without it the log is taken on trust again, and a fork goes unseen")
	}
	return nil
}

func (r *auditRun) seenPath() string { return r.state + ".seen" }

// keepSeen lets the next run catch a fork, although the state did not move.
func (r *auditRun) keepSeen() {
	if r.auditor.Seen == nil {
		return
	}
	if err := atomicfile.Write(r.seenPath(), r.auditor.Seen); err != nil {
		r.warnf("the checkpoint was not kept: %v", err)
	}
}

// save comes after printing, so that a crash repeats a report and loses none.
func (r *auditRun) save() error {
	if r.state == "" {
		return nil
	}
	data, err := r.auditor.State.Marshal()
	if err == nil {
		err = atomicfile.Write(r.state, data)
	}
	if err != nil {
		return fmt.Errorf("the state was not saved: %w", err)
	}
	if err := os.Remove(r.seenPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// finished follows each call of the auditor. It reports a log that forked or
// shrank as an alert, and keeps the proof of it.
func (r *auditRun) finished(err error) error {
	r.bar.stop()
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
	var kept []string
	for _, c := range []tlog.Checkpoint{fork.Older, fork.Newer} {
		path := fmt.Sprintf("%s.%d-%x.checkpoint", r.state, c.Size, c.Root[:8])
		if err := atomicfile.Create(path, c.Signed, 0o644); err != nil && !errors.Is(err, fs.ErrExist) {
			return problem.Refused.Errorf("%w, and the proof was not kept: %w", fork, err)
		}
		kept = append(kept, path)
	}
	return problem.Refused.Errorf("%w", fork).
		WithHint("both signed checkpoints are kept, in %s; show them to the log's owner", strings.Join(kept, " and "))
}

func (r *auditRun) printAlert(indent string, alert audit.Alert) {
	_, _ = fmt.Fprintf(r.stdout, "%s%s %s\n", indent, r.paint(red, "ALERT "+string(alert.Code)+":"), text.Safe(alert.Message))
}

// domainArg takes a domain in the spellings that SOURCE does, or its DID.
func domainArg(arg string) (string, error) {
	domain := identity.Domain(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(arg), "/"), "."))
	if domain == "" {
		return "", problem.BadInput.Errorf("%s is not a domain", arg).WithHint("write it as acme.example, with no port or path")
	}
	return domain, nil
}

func logCheckCommand(a *app) *cobra.Command {
	r := &auditRun{app: a}
	cmd := &cobra.Command{
		Use:   "check --log DIR|URL",
		Short: "Check every leaf and blob of a log",
		Long: `Verify the checkpoint, recompute its root from every leaf, and check every blob
and every release's signature. With --state, also prove that the log only grew
since the last run.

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
	r.addFlags(cmd)
	a.addCommonFlags(cmd)
	return cmd
}

type checkpointReport struct {
	Origin      string    `json:"origin"`
	Size        uint64    `json:"size"`
	Root        []byte    `json:"root"`
	WitnessedAt time.Time `json:"witnessedAt,omitzero"`
}

func reportCheckpoint(c tlog.Checkpoint) checkpointReport {
	return checkpointReport{c.Origin, c.Size, c.Root, c.WitnessedAt}
}

func (r *auditRun) printSummary(s audit.Summary) error {
	c := s.Checkpoint
	if r.json {
		return r.printJSON(struct {
			Log          checkpointReport `json:"log"`
			Releases     uint64           `json:"releases"`
			Observations uint64           `json:"observations"`
		}{reportCheckpoint(c), s.Releases, s.Observations})
	}
	witnessed := ""
	if !c.WitnessedAt.IsZero() {
		witnessed = ", witnessed at " + text.Time(c.WitnessedAt)
	}
	_, err := fmt.Fprintf(r.stdout, "%s is sound: %s (%s, %s)%s\n", text.Safe(c.Origin), text.Count(c.Size, "leaf", "leaves"),
		text.Count(s.Releases, "release", "releases"), text.Count(s.Observations, "observation", "observations"), witnessed)
	return err
}
