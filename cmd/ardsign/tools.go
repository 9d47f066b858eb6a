package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/secret"
)

func toolsCommand(a *app) *cobra.Command {
	c := new(connector)
	c.app = a
	cmd := &cobra.Command{
		Use:   "tools ID | URL | -- COMMAND [ARG...]",
		Short: "Print a live MCP server's tool list",
		Long: `Print the instructions, tools and prompts of a live MCP server, as JSON. A
publisher signs this list with attest, as type MCP-Tools.

The server is contacted or started only if connect would allow it. Its list is
printed whole, and what differs from the signed, approved or held one is reported.`,
		Example: `  ardsign tools https://acme.example/mcp > tools.json
  ardsign tools urn:air:acme.example:weather --policy policy.yaml
  ardsign tools -- npx -y @acme/docs@latest`,
		Args: oneServer,
		RunE: c.printTools,
	}
	c.addServerFlags(cmd)
	c.addProofFlag(cmd)
	c.addFlags(cmd, netflags.At)
	config.Skip(cmd, "at") // a file's time is for simulations, and must not lead to a real visit to a server
	help.Essential(cmd, "policy", "lock", "name", "version", "header", "oauth-client", "config")
	return cmd
}

func (c *connector) printTools(cmd *cobra.Command, args []string) error {
	opts, err := c.watchOptions(cmd, args)
	if err != nil {
		return err
	}
	verdict, err := decideOnce(cmd.Context(), opts)
	if err != nil {
		return err
	}
	allowance := verdict.MCP()
	if refusal := allowance.Refusal; refusal != nil {
		return kindOfRefusal(refusal).Errorf("%s", refusal.Message)
	}
	var list *toollist.List
	if allowance.Command != nil {
		list, err = c.listLocal(cmd, verdict.Identifier, allowance.Command)
	} else {
		list, err = c.credentials.listRemote(cmd.Context(), allowance.Endpoint, verdict.Owner())
	}
	if err != nil {
		return err
	}
	if allowance.Filter != nil {
		c.reportDrift(allowance.Filter.Pins, list)
	}
	_, err = c.stdout.Write(list.JSON())
	return err
}

// decideOnce returns the verdict that connect would start with.
func decideOnce(ctx context.Context, opts watch.Options) (*watch.Verdict, error) {
	watcher, err := watch.New(opts)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-watcher.Ready():
		case <-ctx.Done():
		}
		cancel()
	}()
	watcher.Run(ctx)
	return watcher.Verdict(opts.Identifier), nil
}

// listLocal starts a command, asks it for its list, and sees it end.
func (a *app) listLocal(cmd *cobra.Command, identifier string, command []string) (*toollist.List, error) {
	local := &localServer{stderr: a.stderr}
	open := func() *upstream.Server { return local.start(command) }
	d, err := toolfetch.Ask(cmd.Context(), identifier, open, a.startTimeout(cmd))
	_, startErr := local.end()
	return d.List, cmp.Or(startErr, err)
}

// listRemote asks the server at an endpoint for its list, with the credentials that belong there.
func (f *credentialFlags) listRemote(
	ctx context.Context, endpoint card.Endpoint, owner secret.Owner,
) (*toollist.List, error) {
	if err := f.secrets.Check(endpoint.URL, owner); err != nil {
		f.app.warnOf(err)
	}
	return toolfetch.List(ctx, f.clientFor(endpoint.URL, func() secret.Owner { return owner }), endpoint)
}

func (c *connector) reportDrift(pins []*toollist.List, live *toollist.List) {
	for _, pin := range pins {
		if drift := toollist.Drift(pin, live); len(drift) > 0 {
			c.warnf("the server differs from its approved tool list, so connect would hide these:")
			c.printDiff(drift)
		}
	}
}
