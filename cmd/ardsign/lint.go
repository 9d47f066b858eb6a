package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/source"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/lint"
)

func lintCommand(a *app) *cobra.Command {
	var dns trustflags.DNS
	cmd := &cobra.Command{
		Use:   "lint SOURCE",
		Short: "List what keeps a manifest from being found and verified",
		Long: `List what keeps a manifest from being found and verified, each with a fix.

` + source.Help + `

A file is held to the rules of ARD and AI Catalog, and its DIDs, signatures
and log proof are checked. A URL or a domain also has its headers checked, and
every card, artifact and attestation fetched.

An error is exit status 1; warnings alone are 0.`,
		Example: `  ardsign lint site/.well-known/ard.json --offline --map https://acme.example/=site
  ardsign lint acme.example`,
		Args: exactArgs("SOURCE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := a.lint(cmd.Context(), args[0], dns)
			if err != nil {
				return err
			}
			if err := a.printFindings(report); err != nil {
				return err
			}
			if report.Errors > 0 {
				return exitStatus(problem.Refused)
			}
			return nil
		},
	}
	dns.Register(cmd.Flags())
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.Signers|netflags.At)
	help.Essential(cmd, "json", "offline", "map", "did-doc", "dns")
	return cmd
}

func (a *app) lint(ctx context.Context, arg string, dns trustflags.DNS) (*lint.Report, error) {
	env, err := a.net.Open()
	if err != nil {
		return nil, err
	}
	discovery := dns.Options(a.net.Offline)
	opts := lint.Options{Verify: env.Verify, DNS: discovery.DNS, DNSServer: discovery.DNSServer}
	src, err := source.Read(ctx, arg, a.stdin)
	switch {
	case err != nil:
		return nil, err
	case src.Manifest == nil && strings.Contains(src.Name, "://"):
		return lint.URL(ctx, src.Name, opts)
	case src.Manifest == nil:
		return lint.Domain(ctx, src.Name, opts)
	case arg != "-":
		opts.Proof, err = src.Proof(ctx)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return lint.File(ctx, src.Name, src.Manifest, opts)
}

func (a *app) printFindings(r *lint.Report) error {
	if a.json {
		return a.printJSON(r)
	}

	colours := map[lint.Severity]string{lint.Error: red, lint.Warning: yellow}
	for _, f := range r.Findings {
		fmt.Fprint(a.stdout, a.paint(colours[f.Severity], string(f.Severity)))
		a.printf(" %s at %s", f.Code, f.Location)
		a.printf("  %s", f.Message)
		a.printf("  mend: %s", f.Fix) // by its name in the JSON report
	}
	a.printf("%s: %s, %s", r.Source, text.Count(r.Errors, "error", "errors"),
		text.Count(r.Warnings, "warning", "warnings"))
	return nil
}
