package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/clientconfig"
	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/source"
	"github.com/ardsign/ardsign/cmd/internal/evidence"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// The values of --output.
const (
	outputManifest  = "manifest"
	outputMCP       = "mcp"
	outputVSCode    = "vscode"
	outputAllowlist = "allowlist"
	outputCards     = "cards"
	outputConnect   = "connect"
)

var outputs = []string{outputManifest, outputMCP, outputVSCode, outputAllowlist, outputCards, outputConnect}

// A filter holds what filter and search share.
type filter struct {
	consumer
	output string
	// The flags of cmd, and sources, are what --output connect repeats.
	cmd        *cobra.Command
	sources    []gate.Source
	readsStdin bool
}

func filterCommand(a *app) *cobra.Command {
	f := &filter{consumer: consumer{app: a}}
	cmd := &cobra.Command{
		Use:   "filter SOURCE... --policy FILE",
		Short: "Keep only the entries that a policy allows",
		Long: `Print the entries that a policy allows, and on standard error the rule and
reason for each. Nothing is requested from a denied entry's url.

--output chooses what is printed:
  manifest   a manifest of the allowed entries
  connect    mcpServers that run ardsign connect, which keeps the verdict current
  allowlist  settings that keep a managed client to those lines, and to URLs
  mcp        mcpServers with URLs, for Claude Code, Cursor and others
  vscode     the same under servers, for VS Code
  cards      each identifier's verified card, for an SDK

A server whose tools the policy restricts gets no URL and no card: use connect.
The status is 1 if the output is empty, and 3 if an outage left any but a
manifest incomplete.

` + source.Help,
		Example: `  ardsign filter acme.example --policy policy.yaml > allowed.json
  ardsign filter acme.example tiny.example --policy policy.yaml --lock ard.lock --output mcp`,
		Args: someSources,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.readsStdin = slices.Contains(args, "-")
			return f.run(cmd.Context(), func(ctx context.Context, g *gate.Gate) (*gate.Result, error) {
				var err error
				f.sources, err = f.readSources(ctx, args)
				if err != nil {
					return nil, err
				}
				return g.Decide(ctx, f.sources...)
			})
		},
	}
	f.addFlags(cmd)
	f.addProofFlag(cmd)
	f.addEvidenceFlag(cmd)
	help.Essential(cmd, "policy", "lock", "output", "var", "json", "state", "evidence", "at", "offline", "map",
		"config")
	return cmd
}

func (f *filter) addFlags(cmd *cobra.Command) {
	f.cmd = cmd
	f.trust.RegisterPolicy(cmd.Flags())
	cmd.Flags().StringVar(&f.output, "output", outputManifest,
		"print this `KIND`: manifest, connect, mcp, vscode, allowlist or cards")
	config.Choices(cmd, "output", outputs...)
	f.addJSONFlag(cmd)
	f.consumer.addFlags(cmd, netflags.At)
	require(cmd, "policy")
}

func (f *filter) run(ctx context.Context, decide func(context.Context, *gate.Gate) (*gate.Result, error)) error {
	if !slices.Contains(outputs, f.output) {
		return problem.BadInput.Errorf("--output %s is not known", f.output).
			WithHint("choose connect, vscode, allowlist, cards, manifest or mcp")
	}
	if err := f.checkRepeatable(); err != nil && f.output == outputConnect {
		return err
	}
	ctx, done, err := f.beginEvidence(ctx, evidence.Filter)
	if err != nil {
		return err
	}
	defer done()
	if f.recorder != nil {
		f.recorder.Output = f.output
	}
	opts, err := f.options(f.cmd.Context()) // the evidence holds a published policy, and not its lookup
	if err != nil {
		return err
	}
	opts.Keep = keeps(f.output, opts.Policy)
	bar := f.progress("verifying")
	opts.Progress = bar.set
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
	if err := f.print(result, opts); err != nil {
		return err
	}
	if len(result.Allowed) == 0 {
		return exitStatus(problem.Refused)
	}
	return nil
}

// checkRepeatable refuses a run that connect cannot repeat.
func (f *filter) checkRepeatable() error {
	if f.readsStdin {
		return problem.BadInput.Errorf("--output connect cannot repeat standard input").
			WithHint("name a domain, a URL or a file")
	}
	if f.net.At != "" {
		return problem.BadInput.Errorf("--output connect cannot repeat --at, since connect judges as of now").
			WithHint("remove --at, or choose another output")
	}
	return nil
}

// keeps picks the entries whose artifacts an output needs.
func keeps(output string, rules *policy.Policy) func(*catalog.Entry) bool {
	return func(e *catalog.Entry) bool { return output == outputCards && mediatype.Parse(rules.TypeOf(e)).IsCard() }
}

func (f *filter) print(result *gate.Result, opts gate.Options) error {
	f.presentReport(result.Report)
	if err := f.saveReport(result.Report, opts, f.sources); err != nil {
		return err
	}
	if f.json {
		return result.Report.WriteJSON(f.stdout)
	}
	// The table goes to standard error, since the result is the manifest.
	if err := f.printDecisions(result, f.stderr); err != nil {
		return err
	}
	// Most sites sign nothing, so this is the first refusal that a new user meets.
	if len(result.Allowed) == 0 && slices.ContainsFunc(result.Report.Entries, needsPin) {
		f.say("hint", pinHint)
	}
	if f.output == outputManifest {
		return result.WriteManifest(f.stdout)
	}

	config, err := f.clientConfig(result, opts)
	if err != nil {
		return err
	}
	for _, warning := range config.Warnings {
		f.warnf("%s", warning)
	}
	if err := f.printJSON(config.Document); err != nil {
		return err
	}
	if clientconfig.IsIncomplete(result, f.output == outputCards) {
		return problem.Unavailable.Errorf("the configuration is incomplete: something that it may need could not be read").
			WithHint("keep the one that you have, and try again later")
	}
	if config.Size == 0 && len(result.Allowed) > 0 {
		return emptyConfigError(result)
	}
	return nil
}

// needsPin reports whether an entry was denied for being unsigned, and not by a rule or the lock.
func needsPin(e gate.EntryReport) bool {
	return e.Reason == verify.NotSigned && e.DenialReason == policy.NotVerified
}

func (f *filter) clientConfig(result *gate.Result, opts gate.Options) (clientconfig.Config, error) {
	switch f.output {
	case outputMCP:
		return clientconfig.MCP(result), nil
	case outputVSCode:
		return clientconfig.VSCode(result), nil
	case outputCards:
		return clientconfig.Cards(result, opts.Verify.HTTPClient), nil
	}
	launcher, err := newLauncher(f.cmd, f.sources)
	if err != nil {
		return clientconfig.Config{}, err
	}
	launcher.Unrepeatable = f.checkRepeatable()
	if f.output == outputAllowlist {
		return clientconfig.Allowlist(result, launcher), nil
	}
	return clientconfig.Connect(result, launcher)
}

func emptyConfigError(result *gate.Result) error {
	err := problem.Refused.Errorf("the configuration is empty: no allowed entry gives what it needs")
	for _, e := range result.Allowed {
		if mediatype.Type(e.ReadAs) == mediatype.JSON {
			return err.WithHint("%s is typed %s; if it is a card, say so with readAs in the policy", e.Identifier, e.ReadAs)
		}
	}
	return err
}
