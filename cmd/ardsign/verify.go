package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/source"
	"github.com/ardsign/ardsign/cmd/internal/evidence"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

func verifyCommand(a *app) *cobra.Command {
	c := &consumer{app: a}
	cmd := &cobra.Command{
		Use:   "verify SOURCE...",
		Short: "Check that each entry is signed by its publisher",
		Long: `Check that each entry is signed by its publisher, and that its artifact and
attestations match. The status is 0 only if every entry is verified, and so is
the snapshot signature if there is one, and the log proof if one is asked for.

` + source.Help,
		Example: `  ardsign verify acme.example
  ardsign verify acme.example tiny.example
  ardsign verify acme.example --log-vkey log.vkey --valid-for 14d
  ardsign verify site/.well-known/ard.json --offline --map https://acme.example/=site`,
		Args: someSources,
		RunE: func(cmd *cobra.Command, args []string) error { return c.verify(cmd.Context(), args) },
	}
	c.addProofFlag(cmd)
	c.addEvidenceFlag(cmd)
	c.addJSONFlag(cmd)
	c.addFlags(cmd, netflags.At)
	help.Essential(cmd, "json", "valid-for", "allow-unpinned", "log-vkey", "state", "evidence", "offline", "map",
		"config")
	return cmd
}

func (c *consumer) verify(ctx context.Context, args []string) error {
	ctx, done, err := c.beginEvidence(ctx, evidence.Verify)
	if err != nil {
		return err
	}
	defer done()
	opts, err := c.options(ctx)
	if err != nil {
		return err
	}
	sources, err := c.readSources(ctx, args)
	if err != nil {
		return err
	}
	bar := c.progress("verifying")
	opts.Progress = bar.set
	report, err := gate.Verify(ctx, opts, sources...)
	bar.stop()
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	c.presentReport(report)
	if err := c.saveReport(report, opts, sources); err != nil {
		return err
	}
	if c.json {
		err = report.WriteJSON(c.stdout)
	} else {
		err = c.printVerdicts(report)
	}
	if err != nil {
		return err
	}
	if len(report.Entries) == 0 {
		var names []string
		for _, arg := range args {
			names = append(names, origin.WithoutQuery(arg))
		}
		c.say("error", strings.Join(names, ", ")+" has no entries")
	}
	switch report.Status() {
	case verify.Verified:
		return nil
	case verify.Inconclusive:
		return exitStatus(problem.Unavailable)
	}
	return exitStatus(problem.Refused)
}
