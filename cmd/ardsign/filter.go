package main

import (
	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/cli/netflags"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/judge"
	"github.com/ardsign/ardsign/policy"
)

// The values of --output.
const (
	outputManifest = "manifest"
	outputMCP      = "mcp"
)

// A filter holds what filter and search share.
type filter struct {
	consumer
	policy, lock, output string
}

func filterCommand(a *app) *cobra.Command {
	f := &filter{consumer: consumer{app: a}}
	cmd := &cobra.Command{
		Use:   "filter SOURCE --policy FILE",
		Short: "Keep only the entries that a policy allows",
		Long: `Print a manifest of the entries that a policy allows, and on standard error
the rule and reason for each. Nothing is requested from a denied entry's url.
The status is 1 if nothing is allowed.

` + sourceHelp,
		Example: `  ardsign filter acme.example --policy policy.yaml > allowed.json
  ardsign filter acme.example --policy policy.yaml --lock ard.lock --output mcp`,
		Args: exactArgs("SOURCE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.load(); err != nil {
				return err
			}
			report, manifest, err := f.judgeSource(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return f.print(report, manifest)
		},
	}
	f.addFlags(cmd)
	return cmd
}

func (f *filter) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.policy, "policy", "", "the policy `FILE`")
	netflags.NonEmptyVar(cmd.Flags(), &f.lock, "lock", "hold entries and keys to what ardsign pin approved in `FILE`")
	cmd.Flags().StringVar(&f.output, "output", outputManifest, "print a `manifest|mcp` configuration")
	f.consumer.addFlags(cmd)
	require(cmd, "policy")
}

func (f *filter) load() (err error) {
	if f.output == outputMCP {
		f.config.Keep = func(e *catalog.Entry) bool { return e.HasType(card.MCP) }
	} else if f.output != outputManifest {
		return problem.BadInput.Errorf("--output %s is not known", f.output).WithHint("choose manifest or mcp")
	}
	if f.config.Policy, err = readFile(f.policy, limit.Policy, policy.Parse); err == nil && f.lock != "" {
		f.config.Lock, err = readFile(f.lock, limit.Lock, policy.ParseLock)
	}
	return err
}

func (f *filter) print(report *judge.Report, source *catalog.Manifest) (err error) {
	for _, warning := range report.Warnings {
		f.warnf("%s", warning)
	}
	if f.json {
		err = report.WriteJSON(f.stdout)
	} else if err = f.printDecisions(report); err != nil {
		return err
	} else if f.output == outputMCP {
		err = f.printJSON(f.mcpConfig(report.Allowed()))
	} else {
		err = report.WriteFiltered(f.stdout, source)
	}
	if err == nil && len(report.Allowed()) == 0 {
		return exitStatus(problem.Refused)
	}
	return err
}
