package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/judge"
	"github.com/ardsign/ardsign/verify"
)

func consumeCommands(a *app) []*cobra.Command {
	return []*cobra.Command{verifyCommand(a), filterCommand(a), searchCommand(a), pinCommand(a)}
}

// A consumer holds what verify, filter, search and pin share.
type consumer struct {
	*app
	config judge.Config
	// asked holds the flags that go into config.Verify.
	asked verify.Options
	dns   string
	proof string
}

func (c *consumer) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&c.asked.AllowUnpinned, "allow-unpinned", false, "accept an entry without a digest if its url is signed")
	netflags.DurationVar(flags, &c.asked.ValidFor, "valid-for", 0, "fail a signature that lapses within this `TIME`, such as 14d")
	flags.IntVar(&c.asked.MaxSigners, "max-signers", limit.Signers.Max, "resolve at most `N` DIDs for one manifest")
	addDNSFlag(cmd, &c.dns)
	if cmd.Name() != "search" {
		flags.StringVar(&c.proof, "proof", "", "read the log proof from `FILE` (default SOURCE.tlog-proof)")
	}
	c.addCommonFlags(cmd)
}

// newJudge reads the flags. The caller stops the progress bar.
func (c *consumer) newJudge() (*judge.Judge, *progress, error) {
	env, err := c.net.Open()
	if err != nil {
		return nil, nil, err
	}
	if c.proof != "" && env.Log == nil {
		return nil, nil, problem.BadInput.Errorf("--proof names no log to trust").WithHint("add --log-vkey or --log-policy")
	}
	bar := c.progress("verifying")
	opts := env.Verify
	opts.AllowUnpinned, opts.ValidFor, opts.MaxSigners = c.asked.AllowUnpinned, c.asked.ValidFor, c.asked.MaxSigners
	c.config.Verify, c.config.Log, c.config.Discover, c.config.Progress = opts, env.Log, c.dnsOptions(c.dns), bar.set
	j, err := judge.New(c.config)
	return j, bar, err
}

// judgeSource judges the manifest that a SOURCE argument names.
func (c *consumer) judgeSource(ctx context.Context, arg string) (*judge.Report, *catalog.Manifest, error) {
	j, bar, err := c.newJudge()
	if err != nil {
		return nil, nil, err
	}
	defer bar.stop()
	s, err := c.readSource(ctx, arg)
	if err != nil {
		return nil, nil, err
	}
	src := judge.Source{Name: s.name, Manifest: s.manifest}
	switch {
	case s.domain != "":
		src, err = j.FindDomain(ctx, s.domain)
	case s.url != "":
		src, err = j.FindURL(ctx, s.url)
	case s.file:
		src.Proof = proofFile(s.name + judge.ProofSuffix)
	default:
		src.Proof = func(context.Context) ([]byte, error) {
			return nil, problem.Unavailable.Errorf("standard input has no proof beside it").WithHint("name one with --proof")
		}
	}
	if err != nil {
		return nil, nil, err
	}
	if c.proof != "" {
		src.Proof = proofFile(c.proof)
	}
	report := j.Manifest(ctx, src)
	return report, src.Manifest, ctx.Err()
}

func proofFile(path string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return limit.Proof.ReadFile(path) }
}

// readFile reads and parses a file, and names it in errors.
func readFile[T any](path string, bound limit.Size, parse func([]byte) (T, error)) (parsed T, err error) {
	data, err := bound.ReadFile(path)
	if err != nil {
		return parsed, err
	}
	if parsed, err = parse(data); err != nil {
		return parsed, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}
