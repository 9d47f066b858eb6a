package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/source"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/version"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

const pinHint = "to use an unsigned site, approve it with ardsign pin DOMAIN --lock FILE, and add that --lock here" +
	", or release the lock if it is published"

// A consumer holds what the commands that judge entries share.
type consumer struct {
	*app
	trust trustflags.Flags
	proof string
}

// addFlags adds the flags of trust and of the network.
func (c *consumer) addFlags(cmd *cobra.Command, extras netflags.Extras) {
	c.trust.Register(cmd.Flags())
	c.net.Register(cmd.Flags(), extras|netflags.Signers|netflags.Log)
}

// addProofFlag adds --proof, for a command that takes a SOURCE.
func (c *consumer) addProofFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.proof, "proof", "", "read the log proof from `FILE` (default SOURCE.tlog-proof)")
}

// options reads what the flags name.
func (c *consumer) options(ctx context.Context) (gate.Options, error) {
	opts, err := c.trust.Options(ctx, &c.net, func(message string) { c.warnf("%s", message) })
	if err == nil && c.proof != "" && opts.Log == nil {
		err = problem.BadInput.Errorf("--proof names no log to trust").WithHint("add --log-vkey or --log-policy")
	}
	if err == nil && c.recorder != nil {
		opts.Verify.Now = c.stopClock(opts.Verify.Now)
		opts.Verify.SPIFFEBundles = keptBundles(opts.Verify.SPIFFEBundles)
	}
	return opts, err
}

// someSources is the check of the arguments SOURCE....
func someSources(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return problem.BadInput.Errorf("SOURCE is missing")
	}
	return nil
}

// readSources reads those of the arguments that are local.
func (c *consumer) readSources(ctx context.Context, args []string) ([]gate.Source, error) {
	if c.proof != "" && len(args) > 1 {
		return nil, problem.BadInput.Errorf("--proof is of one manifest, and there are %d sources", len(args)).
			WithHint("put each proof beside its manifest")
	}
	sources := make([]gate.Source, len(args))
	for i, arg := range args {
		src, err := c.readSource(ctx, arg, c.stdin)
		if err != nil {
			return nil, err
		}
		if src.Proof != nil {
			src.Proof = keptProof(i, src.Proof)
		}
		sources[i] = src
	}
	return sources, nil
}

// readSource is [source.Read], with the file of --proof.
func (c *consumer) readSource(ctx context.Context, arg string, stdin io.Reader) (gate.Source, error) {
	src, err := source.Read(ctx, arg, stdin)
	if c.proof != "" {
		src.Proof = source.ProofFile(c.proof)
	}
	return src, err
}

// ownReport sets what only the command knows of a report.
func (a *app) ownReport(r *gate.Report) { r.Tool, r.Simulated = version.String(), a.net.At != "" }

// presentReport makes a report the command's own, and prints its warnings.
func (a *app) presentReport(r *gate.Report) {
	a.ownReport(r)
	if r.Simulated {
		a.notef("this is a simulation: what is served now, judged as of %s; for what stood then, "+
			"use ardsign replay or ardsign history --at", text.Time(r.Time))
	}
	for _, warning := range r.Warnings {
		a.warnf("%s", warning)
	}
}
