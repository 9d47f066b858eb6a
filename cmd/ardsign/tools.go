package main

import (
	"context"
	"net/netip"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
)

func toolsCommand(a *app) *cobra.Command {
	c := new(connector)
	c.app = a
	cmd := &cobra.Command{
		Use:   "tools ID|URL",
		Short: "Print a live MCP server's tool list",
		Long: `Print the instructions, tools and prompts of a live MCP server, as JSON. A
publisher signs this list with attest, as type MCP-Tools.

A URL is contacted as it is. An ID needs --policy, and is contacted only if it is
allowed. Its list is printed whole, and what differs from its pins is reported.`,
		Example: `  ardsign tools https://acme.example/mcp > tools.json
  ardsign tools urn:air:acme.example:mcp:weather --policy policy.yaml`,
		Args: exactArgs("ID|URL"),
		RunE: func(cmd *cobra.Command, args []string) error { return c.printTools(cmd, args[0]) },
	}
	c.addEntryFlags(cmd)
	c.addProofFlag(cmd)
	c.addFlags(cmd)
	return cmd
}

func (c *connector) printTools(cmd *cobra.Command, arg string) error {
	find := c.allowEntry
	if strings.Contains(arg, "://") {
		find = c.allowURL
	}
	allowance, owner, err := find(cmd, arg)
	if err != nil {
		return err
	}
	if err := c.credentials.secrets.Check(allowance.Endpoint.URL, owner); err != nil {
		c.warnOf(err)
	}
	client := c.credentials.clientFor(allowance.Endpoint.URL, func() secret.Owner { return owner })
	list, err := toolfetch.List(cmd.Context(), client, allowance.Endpoint)
	if err != nil {
		return err
	}
	if allowance.Filter != nil {
		c.reportDrift(allowance.Filter.Pins, list)
	}
	_, err = c.stdout.Write(list.JSON())
	return err
}

// allowURL takes the user's word for a server, which may then be on this machine.
func (c *connector) allowURL(_ *cobra.Command, address string) (*relay.Allowance, secret.Owner, error) {
	owner := secret.Owner{Approved: []string{address}}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil {
		return nil, owner, problem.BadInput.Errorf("the URL must have a host, and no user name or password").
			WithHint("give a credential with --header")
	}
	host := origin.Host(u.Hostname())
	if addr, err := netip.ParseAddr(host); host == "localhost" || err == nil && addr.IsLoopback() {
		c.net.AllowPrivate = append(c.net.AllowPrivate, host)
	}
	env, err := c.net.Open()
	if err != nil {
		return nil, owner, err
	}
	if err := fetch.CheckEndpoint(env.Client, address); err != nil {
		return nil, owner, problem.BadInput.Errorf("%s: %w", address, err)
	}
	endpoint := card.Endpoint{Protocol: card.ProtocolMCP, URL: address}
	return &relay.Allowance{Endpoint: endpoint}, owner, c.credentials.open(c.app, env.Client, "")
}

// allowEntry decides on an entry once, as connect would.
func (c *connector) allowEntry(cmd *cobra.Command, identifier string) (*relay.Allowance, secret.Owner, error) {
	owner := secret.Owner{Identifier: identifier}
	if c.trust.Policy == "" {
		return nil, owner, problem.BadInput.Errorf("an entry is contacted only if a policy allows it").
			WithHint("name one with --policy, or give the server's URL, such as https://acme.example/mcp")
	}
	opts, err := c.watchOptions(cmd, identifier)
	if err != nil {
		return nil, owner, err
	}
	watcher, err := watch.New(opts)
	if err != nil {
		return nil, owner, err
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	go func() {
		select {
		case <-watcher.Ready():
		case <-ctx.Done():
		}
		cancel()
	}()
	watcher.Run(ctx)
	verdict := watcher.Verdict(identifier)
	allowance := verdict.MCP()
	if refusal := allowance.Refusal; refusal != nil {
		return nil, owner, kindOfRefusal(refusal).Errorf("%s", refusal.Message)
	}
	return allowance, verdict.Owner(), nil
}

func (c *connector) reportDrift(pins []*toollist.List, live *toollist.List) {
	for _, pin := range pins {
		var drift []string
		for _, change := range toollist.Diff(pin, live) {
			if !change.Removed {
				drift = append(drift, change.Text)
			}
		}
		if len(drift) > 0 {
			c.warnf("the server differs from its approved tool list, so connect would hide these:")
			c.printDiff(drift)
		}
	}
}
