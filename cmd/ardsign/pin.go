package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/source"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
)

type pinner struct {
	consumer
	gate.PinOptions
	credentials pinCredentials
	name        string
}

func pinCommand(a *app) *cobra.Command {
	p := &pinner{consumer: consumer{app: a}}
	cmd := &cobra.Command{
		Use:   "pin SOURCE... --lock FILE [-- COMMAND [ARG...]]",
		Short: "Approve unsigned entries, and publishers' keys, as they are now",
		Long: `Record in a lock file each unsigned entry with its artifact and its server's
tools, and the keys of each publisher that signs. With --lock, the other commands
then let such an unsigned entry stand in for a verified one, and deny any change
until it is approved again. A new key passes only if the approved log vouches for it.

Each source is approved whole or not at all. A domain speaks only for its own
identifiers: another publisher's needs --entry, and is denied until then.

A server that has no entry is approved by its URL, or by its command after --,
with its tools and the version of its npx package.

` + source.Help,
		Example: `  ardsign pin acme.example tiny.example --lock ard.lock
  ardsign pin acme.example --lock ard.lock --entry urn:air:acme.example:weather --tools
  ardsign pin acme.example tiny.example --lock ard.lock --check
  ardsign pin --lock ard.lock --name docs -- npx -y @acme/docs@latest`,
		Args: someSources,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := trustflags.CheckLockIsFile(p.Path); err != nil {
				return err
			}
			p.AllSources = cmd.Flags().NArg() == 0 // the arguments are then the configuration's
			if p.namesServer(cmd, args) {
				return p.pinServer(cmd, args)
			}
			return p.run(cmd.Context(), args)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&p.Path, "lock", "", "the lock `FILE`, which is made if it does not exist")
	flags.BoolVar(&p.Check, "check", false, "write nothing, print what differs from the lock, and fail if anything does")
	flags.StringArrayVar(&p.Entries, "entry", nil, "approve only the entry with this `ID`")
	flags.BoolVar(&p.Cards, "cards", false, "approve only MCP and A2A cards, and what --entry names")
	flags.BoolVar(&p.Exact, "exact", false,
		"approve signed entries as they are too, so that each release needs approval")
	flags.BoolVar(&p.Tools, "tools", false, "approve signed servers' tools too, and fail if a server cannot be asked")
	addNameFlag(cmd, &p.name)
	p.credentials.flags.register(flags)
	flags.BoolVar(&p.Prune, "prune", false, "drop the approvals of what a source, or --config, no longer lists")
	flags.StringVar(&p.Note, "note", "", "keep this `TEXT` with the approval")
	flags.BoolVar(&p.Force, "force", false,
		"approve what weakens an approval, such as an unsigned entry in place of keys")
	p.addProofFlag(cmd)
	p.trust.RegisterVars(flags)
	p.addJSONFlag(cmd)
	p.addFlags(cmd, netflags.At)
	config.Skip(cmd, "at") // a file's time is for simulations, and must not lead to a real approval
	help.Essential(cmd, "lock", "check", "entry", "cards", "exact", "tools", "name", "header", "prune", "note",
		"force", "json", "config")
	require(cmd, "lock")
	return cmd
}

func (p *pinner) run(ctx context.Context, args []string) error {
	opts, err := p.options(ctx)
	if err != nil {
		return err
	}
	sources, err := p.readSources(ctx, args)
	if err != nil {
		return err
	}
	if err := p.credentials.open(p.app, opts.Verify.HTTPClient, &p.PinOptions); err != nil {
		return err
	}
	// Fifty vendors must not open fifty browser windows.
	ctx = upstream.Unattended(ctx)
	bar := p.progress("verifying")
	opts.Progress = bar.set
	result, err := gate.Pin(ctx, opts, p.PinOptions, sources...)
	bar.stop()
	if err != nil {
		return err
	}

	return p.present(result)
}

func (p *pinner) present(result *gate.PinResult) error {
	r := p.newReport(result)
	if len(r.Entries) == 0 && len(r.Errors) == 0 && !p.Check && !p.Prune {
		p.printRemarks(result)
		return problem.Refused.Errorf("there are no entries to approve")
	}
	if p.json {
		if err := p.printJSON(r); err != nil {
			return err
		}
	} else {
		p.printChanges(r)
	}
	p.printRemarks(result)
	p.printSummary(r)
	return p.status(r)
}

// status ends the command with the worst that it met. A refusal or a difference is worse than an outage.
func (p *pinner) status(r *pinReport) error {
	if p.Check && r.differences() > 0 {
		return exitStatus(problem.Refused)
	}
	if len(r.Errors) == 0 {
		return nil
	}
	worst := problem.Unavailable
	for _, e := range r.Errors {
		worst = min(worst, e.kind)
	}
	return exitStatus(worst)
}
