package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A connector holds what connect and tools share: which server to reach, and with
// what credentials.
type connector struct {
	consumer
	sources       []string
	name, version string
	credentials   credentialFlags
}

func (c *connector) addServerFlags(cmd *cobra.Command) {
	c.trust.RegisterPolicy(cmd.Flags())
	c.trust.HasDefaultPolicy = true
	addNameFlag(cmd, &c.name)
	cmd.Flags().StringArrayVar(&c.sources, "source", nil, "look for the entry in this `SOURCE` (default its publisher)")
	netflags.NonEmptyVar(cmd.Flags(), &c.version, "version", "use this `VERSION` (default the newest that is allowed)")
	c.credentials.registerSignIn(cmd.Flags())
}

func addNameFlag(cmd *cobra.Command, name *string) {
	netflags.NonEmptyVar(cmd.Flags(), name, "name", "call the server by this `NAME`; each name has its own OAuth tokens")
}

// oneServer is the check of the arguments ID, URL or -- COMMAND.
func oneServer(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return problem.BadInput.Errorf("the ID, the URL or the command of a server is missing")
	case cmd.ArgsLenAtDash() > 0, cmd.ArgsLenAtDash() < 0 && len(args) > 1:
		return problem.BadInput.Errorf("%s takes one server: an ID, a URL, or -- and then a command", cmd.Name())
	}
	return nil
}

// isCommand reports whether the arguments are a command. An entry's identifier may follow "--" too.
func isCommand(cmd *cobra.Command, args []string) bool {
	isName := len(args) == 1 && (identity.IsURN(args[0]) || bare.IsURL(args[0]))
	return cmd.ArgsLenAtDash() == 0 && len(args) > 0 && !isName
}

// readBare returns the server that a URL or a command names. A URL's host may then be private, since the user typed it.
func (a *app) readBare(cmd *cobra.Command, args []string, name string) (*watch.Bare, error) {
	if isCommand(cmd, args) {
		s := bare.FromCommand(args)
		s.Name = name
		return watch.Locate(s)
	}
	s, err := bare.FromURL(args[0], os.LookupEnv)
	if err != nil {
		return nil, err
	}
	// A shorter part is more likely a word, which a message may need.
	const shortestSecret = 10
	var hidden []string
	for _, secret := range s.Secrets {
		if len(secret) >= shortestSecret && secret != name && !strings.Contains(s.Identifier, secret) {
			hidden = append(hidden, secret, "…")
		}
	}
	s.Name, a.secrets = name, strings.NewReplacer(hidden...)
	if bare.IsExposed(s.Identifier) && !slices.Contains(a.net.AllowPrivate, s.Host) {
		return nil, problem.BadInput.Errorf("%s is plain http, which anyone on the way can read", s.Identifier).
			WithHint("use https; or, if the host is on your own network, name it with --allow-private")
	}
	if fetch.MayExempt(s.Host) {
		a.net.AllowPrivate = append(a.net.AllowPrivate, s.Host)
	}
	return watch.Locate(s)
}

// watchOptions reads the flags, for a watcher of the one server that the arguments name.
func (c *connector) watchOptions(cmd *cobra.Command, args []string) (watch.Options, error) {
	opts := watch.Options{Name: c.name, StartsPackages: true}
	var err error
	// An entry's identifier may be a URL, but then a source must be named for it.
	isBare := isCommand(cmd, args) || bare.IsURL(args[0]) && len(c.sources) == 0
	switch {
	case !isBare:
		opts.Identifier, opts.Version = args[0], c.version
		opts.Sources, err = c.readEntrySources(cmd, args[0])
	case c.version != "" || len(c.sources) > 0:
		err = problem.BadInput.Errorf("--version and --source are for an entry, and this server has none")
	default:
		opts.Bare, err = c.readBare(cmd, args, c.name)
	}
	if err != nil {
		return opts, err
	}
	if opts.Gate, err = c.options(cmd.Context()); err != nil {
		return opts, err
	}
	opts.StateFlag, opts.LockFlag = absolute(c.trust.State), absolute(c.trust.Lock)
	if !isBare {
		return opts, c.credentials.open(c.app, opts.Gate.Verify.HTTPClient, opts.Identifier)
	}
	opts.Identifier, c.credentials.signIn.Name = opts.Bare.Identifier, c.name
	if opts.Bare.Command != nil {
		return opts, nil
	}
	return opts, c.credentials.open(c.app, opts.Gate.Verify.HTTPClient, opts.Identifier)
}

// absolute returns a path for a command that the user runs in another folder, or "" for none. An identifier stays.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil && path != "" && !identity.IsURN(path) {
		return whole
	}
	return path
}

func (c *connector) readEntrySources(cmd *cobra.Command, identifier string) ([]gate.Source, error) {
	names := c.sources
	if len(names) == 0 {
		names = config.Sources(cmd)
	}
	publisher, err := catalog.Publisher(identifier)
	if err != nil && len(names) == 0 {
		return nil, problem.BadInput.Errorf("%s names no publisher to ask: %w", identifier, err).
			WithHint("an ID looks like urn:air:acme.example:weather; a URL starts with https://, and a command follows --")
	}
	if len(names) == 0 {
		return []gate.Source{{Name: publisher}}, nil
	}
	var sources []gate.Source
	for _, name := range names {
		src, err := c.readSource(cmd.Context(), name, nil) // standard input is the client's
		if err != nil {
			return nil, err
		}
		sources = append(sources, src)
	}
	return sources, nil
}

// patience is how long a server may be silent, if its user ran it with no such limit before,
// unless a flag says otherwise. A runner may first have to download it, and a tool may build for long.
const (
	startPatience = 5 * time.Minute
	callPatience  = time.Hour
)

// startTimeout returns how long a local server may be silent over a handshake or a list.
func (a *app) startTimeout(cmd *cobra.Command) time.Duration {
	if cmd.Flags().Changed("timeout") {
		return a.net.Timeout
	}
	return startPatience
}
