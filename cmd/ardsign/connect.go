package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
)

// A connector holds what connect and tools share: which entry to reach, and with
// what credentials.
type connector struct {
	consumer
	sources     []string
	version     string
	credentials credentialFlags
}

func (c *connector) addEntryFlags(cmd *cobra.Command) {
	c.trust.RegisterPolicy(cmd.Flags())
	cmd.Flags().StringArrayVar(&c.sources, "source", nil, "look for the entry in this `SOURCE` (default its publisher)")
	netflags.NonEmptyVar(cmd.Flags(), &c.version, "version", "use this `VERSION` (default the newest that is allowed)")
	c.credentials.register(cmd.Flags())
}

// watchOptions reads the flags, for a watcher of one identifier.
func (c *connector) watchOptions(cmd *cobra.Command, identifier string) (watch.Options, error) {
	publisher, err := catalog.Publisher(identifier)
	if err != nil && len(c.sourceNames(cmd)) == 0 {
		return watch.Options{}, problem.BadInput.Errorf("%s names no publisher to ask: %w", identifier, err).
			WithHint("an ID looks like urn:air:acme.example:mcp:weather; ardsign verify DOMAIN lists those of a site")
	}
	opts := watch.Options{Tracking: gate.Tracking{Identifier: identifier, Version: c.version}}
	if opts.Gate, err = c.options(); err != nil {
		return opts, err
	}
	for _, name := range c.sourceNames(cmd) {
		src, err := c.readSource(cmd.Context(), name, nil) // standard input is the client's
		if err != nil {
			return opts, err
		}
		opts.Sources = append(opts.Sources, src)
	}
	if len(opts.Sources) == 0 {
		opts.Sources = []gate.Source{{Name: publisher}}
	}
	return opts, c.credentials.open(c.app, opts.Gate.Verify.HTTPClient, identifier)
}

func (c *connector) sourceNames(cmd *cobra.Command) []string {
	if len(c.sources) > 0 {
		return c.sources
	}
	return config.Sources(cmd)
}

// A connection is one run of connect.
type connection struct {
	connector
	refresh, callTimeout time.Duration

	mu sync.Mutex
	// warned holds the warnings that have been printed, and inGrace each source that is down.
	warned, inGrace map[string]bool
	// everAllowed decides the exit status.
	everAllowed atomic.Bool
}

func connectCommand(a *app) *cobra.Command {
	c := &connection{warned: map[string]bool{}, inGrace: map[string]bool{}}
	c.app = a
	cmd := &cobra.Command{
		Use:   "connect ID --policy FILE",
		Short: "Relay an MCP client to a server, for as long as it is allowed",
		Long: `Be an MCP server on standard input and output, and relay to the entry ID for as
long as the policy allows it. An MCP client launches this command.

The entry is decided again every --refresh. If it is withdrawn, removed, expired
or denied, the server is cut off. If its publisher signed a tool list, or a lock
holds its tools, a tool that has changed is hidden and refused.

A header or a client secret goes only to the origins that you name or, if you name
none, to the publisher's domain and the endpoints that the lock approved.`,
		Example: `  ardsign connect urn:air:acme.example:mcp:weather --policy policy.yaml
  ardsign connect urn:air:acme.example:mcp:weather --policy policy.yaml --header X-Api-Key=WEATHER_KEY`,
		Args: exactArgs("ID"),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0]) },
	}
	c.addEntryFlags(cmd)
	netflags.DurationVar(cmd.Flags(), &c.refresh, "refresh", 5*time.Minute, "decide again after this `TIME`")
	netflags.DurationVar(cmd.Flags(), &c.callTimeout, "call-timeout", 0,
		"end a call after this `TIME` without progress (default 4 times --timeout)")
	c.addProofFlag(cmd)
	c.addFlags(cmd)
	cobra.CheckErr(cmd.Flags().MarkHidden("json")) // all of its output is
	cobra.CheckErr(cmd.Flags().MarkHidden("at"))
	require(cmd, "policy")
	return cmd
}

func (c *connection) run(cmd *cobra.Command, identifier string) error {
	if c.refresh <= 0 {
		return problem.BadInput.Errorf("--refresh must be more than 0")
	}
	if c.net.At != "" {
		return problem.BadInput.Errorf("--at cannot be used: with its clock stopped, a relay would see nothing expire").
			WithHint("to see what would be allowed then, use ardsign filter --at")
	}
	if isTerminal(c.stdout) {
		c.notef("this command speaks MCP on standard input and output, so an MCP client should launch it")
	}
	edits := c.trust.WatchEdits()
	opts, err := c.watchOptions(cmd, identifier)
	if err != nil {
		return err
	}
	opts.Refresh, opts.OnRefresh = c.refresh, c.reportRefresh
	opts.OnChange = func(v *watch.Verdict) {
		if v.Identifier != identifier || v.MCP().Refusal != nil {
			return
		}
		if err := c.credentials.secrets.Check(v.MCP().Endpoint.URL, v.Owner()); err != nil {
			c.warnOnce(problem.Describe(err))
		}
	}
	watcher, err := watch.New(opts)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(cmd.Context())
	var background sync.WaitGroup
	defer background.Wait() // a refresh may be saving the state file
	defer cancel()
	background.Go(func() { watcher.Run(ctx) })
	background.Go(func() { edits.Follow(ctx, nil, func() { c.reloadPolicy(edits, watcher, opts.Gate) }) })
	select {
	case <-watcher.Ready():
	case <-ctx.Done():
		return nil
	}
	first := watcher.Verdict(identifier)
	c.reportVerdict(first)
	background.Go(func() { c.followVerdict(ctx, watcher, first) })

	owner := func() secret.Owner { return watcher.Verdict(identifier).Owner() }
	r := relay.New(relay.Options{
		Current:     func() *relay.Allowance { return watcher.Verdict(identifier).MCP() },
		Client:      func(endpoint string) *http.Client { return c.credentials.clientFor(endpoint, owner) },
		Timeout:     fetch.Timeout(opts.Gate.Verify.HTTPClient),
		CallTimeout: c.callTimeout,
		Recheck:     c.refresh,
		OnNotice:    c.reportNotice,
	})
	defer r.Close()
	// A signal is one of the ways in which a client stops its servers.
	if err := r.Serve(ctx, c.stdin, c.stdout); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	return c.exitStatus(watcher.Verdict(identifier))
}

// exitStatus tells a script whether the server was ever allowed.
func (c *connection) exitStatus(last *watch.Verdict) error {
	refusal := last.MCP().Refusal
	if c.everAllowed.Load() || refusal == nil {
		return nil
	}
	return exitStatus(kindOfRefusal(refusal))
}

func kindOfRefusal(r *relay.Refusal) problem.Kind {
	if r.Outage {
		return problem.Unavailable
	}
	return problem.Refused
}

// reloadPolicy puts an edited policy or lock in force.
func (c *connection) reloadPolicy(edits *trustflags.Edits, watcher *watch.Watcher, opts gate.Options) {
	var err error
	opts.Policy, opts.Lock, err = edits.Read()
	if opts.Policy != nil {
		err = cmp.Or(watcher.Swap(opts), err)
	}
	if err != nil {
		c.warnOnce(problem.Describe(err))
	}
}
