package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/cli/source"
)

// The values of --output.
const (
	outputManifest = "manifest"
	outputMCP      = "mcp"
)

// A filter holds what filter and search share.
type filter struct {
	consumer
	output string
}

func filterCommand(a *app) *cobra.Command {
	f := &filter{consumer: consumer{app: a}}
	cmd := &cobra.Command{
		Use:   "filter SOURCE... --policy FILE",
		Short: "Keep only the entries that a policy allows",
		Long: `Print a manifest of the entries that a policy allows, and on standard error
the rule and reason for each. Nothing is requested from a denied entry's url.
The status is 1 if nothing is allowed.

` + source.Help,
		Example: `  ardsign filter acme.example --policy policy.yaml > allowed.json
  ardsign filter acme.example tiny.example --policy policy.yaml --lock ard.lock --output mcp`,
		Args: someSources,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), func(ctx context.Context, g *gate.Gate) (*gate.Result, error) {
				sources, err := f.readSources(ctx, args)
				if err != nil {
					return nil, err
				}
				return g.Decide(ctx, sources...)
			})
		},
	}
	f.addFlags(cmd)
	f.addProofFlag(cmd)
	return cmd
}

func (f *filter) addFlags(cmd *cobra.Command) {
	f.trust.RegisterPolicy(cmd.Flags())
	cmd.Flags().StringVar(&f.output, "output", outputManifest, "print a `manifest|mcp` configuration")
	f.consumer.addFlags(cmd)
	require(cmd, "policy")
}

func (f *filter) run(ctx context.Context, decide func(context.Context, *gate.Gate) (*gate.Result, error)) error {
	if f.output != outputMCP && f.output != outputManifest {
		return problem.BadInput.Errorf("--output %s is not known", f.output).WithHint("choose manifest or mcp")
	}
	opts, err := f.options()
	if err != nil {
		return err
	}
	bar := f.progress("verifying")
	opts.Progress = bar.set
	opts.Keep = func(*catalog.Entry) bool { return false }
	g, err := gate.New(opts)
	if err != nil {
		return err
	}
	result, err := decide(ctx, g)
	bar.stop()
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return f.print(result)
}

func (f *filter) print(result *gate.Result) (err error) {
	f.presentReport(result.Report)
	if f.json {
		err = result.Report.WriteJSON(f.stdout)
	} else if err = f.printDecisions(result); err != nil {
		return err
	} else if f.output == outputMCP {
		err = f.printJSON(f.mcpConfig(result.Newest()))
	} else {
		err = result.WriteManifest(f.stdout)
	}
	if err == nil && len(result.Allowed) == 0 {
		return exitStatus(problem.Refused)
	}
	return err
}
