package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/cli/flagname"
	"github.com/ardsign/ardsign/internal/judge"
	"github.com/ardsign/ardsign/lint"
)

func lintCommand(a *app) *cobra.Command {
	var dns string
	cmd := &cobra.Command{
		Use:   "lint SOURCE",
		Short: "List what keeps a manifest from being found and trusted",
		Long: `List what keeps a manifest from being found and trusted, each with a fix.

` + sourceHelp + `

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
	addDNSFlag(cmd, &dns)
	a.addCommonFlags(cmd)
	return cmd
}

func (a *app) lint(ctx context.Context, arg, dns string) (*lint.Report, error) {
	env, err := a.net.Open()
	if err != nil {
		return nil, err
	}
	discovery := a.dnsOptions(dns)
	opts := lint.Options{Verify: env.Verify, DNS: discovery.DNS, DNSServer: discovery.DNSServer}
	s, err := a.readSource(ctx, arg)
	switch {
	case err != nil:
		return nil, err
	case s.domain != "":
		return lint.Domain(ctx, s.domain, opts)
	case s.url != "":
		return lint.URL(ctx, s.url, opts)
	case s.file:
		opts.Proof, err = limit.Proof.ReadFile(s.name + judge.ProofSuffix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return lint.File(ctx, s.name, s.manifest, opts)
}

func (a *app) printFindings(r *lint.Report) error {
	for i, f := range r.Findings {
		r.Findings[i].Message = flagname.In(f.Message)
		r.Findings[i].Fix = flagname.In(f.Fix)
	}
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
