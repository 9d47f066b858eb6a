// Ardgate is a gateway and an ARD registry that serve only what is verified. It
// judges its sources by a policy, lists the allowed entries, and relays MCP and
// A2A to those alone.
package main

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/credflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/version"
	"github.com/ardsign/ardsign/cmd/internal/gateway"
	"github.com/ardsign/ardsign/cmd/internal/heap"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A service is the command line, and the environment that it runs in.
type service struct {
	lookupEnv func(string) (string, bool)

	gateway         gateway.Options
	tlsCert, tlsKey string
	callers         callerFlags
	credentials     credflags.Flags
	trust           trustflags.Flags
	net             netflags.Flags
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal drains the service, and a second ends the process.
	context.AfterFunc(ctx, stop)
	heap.Pace(48 << 20) // a refresh holds two copies of a large catalog, which decides what a pod needs
	os.Exit(run(ctx, os.Args[1:], os.LookupEnv, os.Stdout, os.Stderr))
}

// run runs one command line until ctx ends, and returns its exit status.
func run(ctx context.Context, args []string, lookupEnv func(string) (string, bool), stdout, stderr io.Writer) int {
	logger := slog.New(slog.NewJSONHandler(safeWriter{stderr}, nil))
	cmd := command(&service{lookupEnv: lookupEnv, gateway: gateway.Options{Logger: logger}})
	cmd.SetArgs(args)
	cmd.SetOut(stdout)
	if err := cmd.ExecuteContext(ctx); err != nil {
		hint := cmp.Or(problem.HintOf(err), "see ardgate --help")
		logger.Error("ardgate cannot run", "error", err.Error(), "hint", hint)
		return int(problem.KindOf(err))
	}
	return 0
}

// A safeWriter escapes what JSON lets through, but a terminal would act on.
type safeWriter struct{ io.Writer }

func (w safeWriter) Write(line []byte) (int, error) {
	_, err := w.Writer.Write(text.SafeJSON(line))
	return len(line), err
}

func command(s *service) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ardgate SOURCE... --policy FILE --listen ADDR",
		Short: "Serve only the MCP servers and agents that a policy allows",
		Long: `Serve only the MCP servers and agents that a policy allows.

SOURCE is a domain, the https URL of a manifest, or a file. Each allowed entry is
relayed at /mcp/IDENTIFIER or /a2a/IDENTIFIER/, and listed by ARD's registry API:
POST /search, POST /explore and GET /agents.

A caller shows a JWT of --oidc-issuer, an X.509-SVID under --caller-bundle, or
` + tokenVariable + ` as a bearer token. The policy's access says what each may use. With
none of the three, ardgate serves loopback only.

A credential for a server needs ID= in front, and an OAuth client needs its secret.
ardgate reloads an edited policy or lock, and logs JSON lines to standard error.`,
		Example: `  ardgate acme.example tiny.example --policy policy.yaml --listen 127.0.0.1:8080
  ardgate --upstream https://registry.example --policy policy.yaml
  ardgate --config ardgate.yaml`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		Args:          cobra.ArbitraryArgs,
		RunE:          func(cmd *cobra.Command, sources []string) error { return s.serve(cmd.Context(), sources) },
	}
	s.addFlags(cmd)
	config.Enable(cmd)
	help.Enable(cmd)
	return cmd
}

func (s *service) addFlags(cmd *cobra.Command) {
	fs, g := cmd.Flags(), &s.gateway
	fs.SortFlags = false
	s.trust.RegisterPolicy(fs)
	fs.StringVar(&g.Listen, "listen", "127.0.0.1:8080", "listen on this `ADDR`")
	fs.StringVar(&g.PublicURL, "public-url", "", "the `URL` at which clients reach the gate")
	fs.StringArrayVar(&g.Hosts, "allow-host", nil, "also answer to this `HOST`")
	netflags.NonEmptyVar(fs, &s.tlsCert, "tls-cert", "serve https with the PEM certificates in `FILE`")
	netflags.NonEmptyVar(fs, &s.tlsKey, "tls-key", "the PEM key of --tls-cert, in `FILE`")
	s.callers.register(fs)
	netflags.DurationVar(fs, &g.Refresh, "refresh", 5*time.Minute, "decide again after this `DURATION`")
	fs.StringArrayVar(&g.Upstreams, "upstream", nil, "also search the registry at this `URL`, and verify its results")
	s.credentials.Register(fs)
	s.credentials.RegisterClient(fs)
	config.Alias(fs, "credential-origin", "header-origin")
	netflags.DurationVar(fs, &g.CallTimeout, "call-timeout", 0,
		"end a call after this `DURATION` without progress (default 4 times --timeout)")
	fs.IntVar(&g.MaxConnections, "max-connections", limit.Connections.Max, "keep at most `N` connections open")
	fs.IntVar(&g.MaxRequests, "max-requests", limit.Requests.Max, "serve at most `N` requests at once")
	s.trust.Register(fs)
	s.net.Register(fs, netflags.Signers|netflags.Log)
	help.Essential(cmd, "policy", "lock", "listen", "public-url", "tls-cert", "tls-key", "oidc-issuer", "oidc-audience",
		"header", "upstream", "state", "refresh", "config")
	cobra.CheckErr(cmd.MarkFlagRequired("policy"))
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsRequiredTogether("oidc-issuer", "oidc-audience")
}
