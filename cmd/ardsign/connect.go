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

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
)

// A connection is one run of connect.
type connection struct {
	connector
	refresh, callTimeout time.Duration
	audit                string
	// bare is the server, unless it has an entry.
	bare        *watch.Bare
	lastVerdict string

	mu sync.Mutex
	// warned holds the warnings that have been printed, and inGrace each source that is down.
	warned, inGrace map[string]bool
	// everAllowed decides the exit status.
	everAllowed atomic.Bool
	// awaitsRules says that an outage keeps a published policy or lock away.
	awaitsRules atomic.Bool
}

func connectCommand(a *app) *cobra.Command {
	c := &connection{warned: map[string]bool{}, inGrace: map[string]bool{}}
	c.app = a
	cmd := &cobra.Command{
		Use:   "connect ID | URL | -- COMMAND [ARG...]",
		Short: "Relay an MCP client to a server, for as long as it is allowed",
		Long: `Be an MCP server on standard input and output, and relay to a publisher's entry,
a URL or a local command, for as long as that is allowed. An MCP client launches
this command, and ardsign protect sets that up.

With no --policy, whatever is signed or approved is allowed. With no --lock, a URL
or a command is approved on first use, and held to its tools and its npx version.
A tool that has changed is hidden and refused, until ardsign review approves it.

An entry is decided again every --refresh. If it is withdrawn, removed, expired
or denied, the server is cut off.`,
		Example: `  ardsign connect urn:air:acme.example:weather --policy policy.yaml
  ardsign connect https://acme.example/mcp --header X-Api-Key=WEATHER_KEY
  ardsign connect --name docs -- npx -y @acme/docs@latest`,
		Args: oneServer,
		RunE: c.run,
	}
	c.addServerFlags(cmd)
	netflags.DurationVar(cmd.Flags(), &c.refresh, "refresh", 5*time.Minute, "decide again after this `DURATION`")
	netflags.DurationVar(cmd.Flags(), &c.callTimeout, "call-timeout", 0,
		"end a call after this `DURATION` without progress (default 4 times --timeout; 1h for a URL or a command)")
	netflags.NonEmptyVar(cmd.Flags(), &c.audit, "audit", "append the call log to `FILE`, a line of JSON for each call")
	c.addProofFlag(cmd)
	c.addFlags(cmd, netflags.None) // with its clock stopped by --at, a relay would see nothing expire
	help.Essential(cmd, "policy", "lock", "name", "var", "header", "header-origin", "oauth-client", "oauth-issuer",
		"oauth-scope", "oauth-resource", "oauth-redirect", "audit", "config")
	return cmd
}

func (c *connection) run(cmd *cobra.Command, args []string) error {
	if c.refresh <= 0 {
		return problem.BadInput.Errorf("--refresh must be more than 0")
	}
	if isTerminal(c.stdout) {
		c.notef("this command speaks MCP on standard input and output, so an MCP client should launch it")
	}
	edits, stateEdits := c.trust.WatchEdits(c.refresh), c.trust.WatchState()
	opts, err := c.watchOptions(cmd, args)
	if err != nil {
		return err
	}
	identifier := opts.Identifier
	c.bare, opts.SearchesListing = opts.Bare, opts.Bare != nil && opts.Bare.Command == nil
	opts.Refresh, opts.OnRefresh, opts.OnWarning = c.refresh, c.reportRefresh, c.warnOnce
	opts.OnChange = func(v *watch.Verdict) {
		if v.Identifier != identifier || v.MCP().Endpoint.URL == "" {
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

	reload := func() { c.reloadPolicy(edits, watcher, opts.Gate) }
	if edits.HasNews() {
		reload()
	}

	ctx, cancel := context.WithCancel(cmd.Context())
	var background sync.WaitGroup
	defer background.Wait() // a refresh may be saving the state file
	defer cancel()
	background.Go(func() { watcher.Run(ctx) })
	background.Go(func() { edits.Follow(ctx, nil, reload) })
	select {
	case <-watcher.Ready():
	case <-ctx.Done():
		return nil
	}
	watcher.AwaitFirstSearch(ctx)
	first := watcher.Verdict(identifier)
	c.reportVerdict(first)
	background.Go(func() { c.followVerdict(ctx, watcher, first) })
	background.Go(func() { stateEdits.Follow(ctx, nil, func() { watcher.Recall(ctx) }) })
	return c.serve(cmd, watcher, opts)
}

// serve relays for the client until that leaves, or a local server exits.
func (c *connection) serve(cmd *cobra.Command, watcher *watch.Watcher, opts watch.Options) error {
	identifier, exited := opts.Identifier, make(chan struct{})
	record, closeAudit, err := c.openAudit(identifier)
	if err != nil {
		return err
	}
	defer closeAudit()
	local := &localServer{stderr: c.stderr, onExit: sync.OnceFunc(func() { close(exited) })}
	owner := func() secret.Owner { return watcher.Verdict(identifier).Owner() }
	relayOpts := relay.Options{
		Current:     func() *relay.Allowance { return watcher.Verdict(identifier).MCP() },
		Client:      func(endpoint string) *http.Client { return c.credentials.clientFor(endpoint, owner) },
		Start:       local.start,
		Done:        exited,
		Timeout:     fetch.Timeout(opts.Gate.Verify.HTTPClient),
		CallTimeout: c.callTimeout,
		Recheck:     c.refresh,
		Policy:      watcher.PolicyDigest,
		OnCall:      record,
		OnNotice:    c.reportNotice,
		Redact:      c.redact,
	}
	entry := watcher.Verdict(identifier).MCPEntry()
	isLocal := c.bare != nil && c.bare.Command != nil || entry != nil && entry.Command != nil
	if isLocal {
		relayOpts.Timeout = c.startTimeout(cmd)
	}
	if (isLocal || c.bare != nil) && !cmd.Flags().Changed("timeout") {
		relayOpts.CallTimeout = cmp.Or(c.callTimeout, callPatience)
	}
	r := relay.New(relayOpts)
	err = r.Serve(cmd.Context(), c.stdin, c.stdout)
	r.Close()
	status, startErr := local.end()
	if startErr != nil {
		return startErr
	}
	// A signal is one of the ways in which a client stops its servers.
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	if status != 0 {
		return exitStatus(status)
	}
	return c.exitStatus(watcher.Verdict(identifier))
}

// exitStatus tells a script whether the server was ever allowed.
func (c *connection) exitStatus(last *watch.Verdict) error {
	refusal := last.MCP().Refusal
	if c.everAllowed.Load() || refusal == nil {
		return nil
	}
	if c.awaitsRules.Load() {
		return exitStatus(problem.Unavailable)
	}
	return exitStatus(kindOfRefusal(refusal))
}

func kindOfRefusal(r *relay.Refusal) problem.Kind {
	if r.Outage {
		return problem.Unavailable
	}
	return problem.Refused
}

// reloadPolicy puts an edited or newly published policy or lock in force.
func (c *connection) reloadPolicy(edits *trustflags.Edits, watcher *watch.Watcher, opts gate.Options) {
	var err error
	opts.Policy, opts.Lock, err = edits.Read()
	if opts.Policy != nil {
		err = cmp.Or(watcher.Swap(opts), err)
	}
	c.awaitsRules.Store(errors.Is(err, watch.ErrNoRules) && problem.KindOf(err) == problem.Unavailable)
	if opts.Policy != nil && err == nil {
		c.notef("the policy %s is in force", opts.Policy.Digest())
	}
	if err != nil {
		c.warnOnce(problem.Describe(err))
	}
}
