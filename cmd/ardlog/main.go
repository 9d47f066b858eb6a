// Ardlog runs a transparency log of ARD manifests as a service. It keeps the
// log in a local folder or, for several machines, in S3 and MySQL.
package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/version"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/logapi"
)

// A service is what the command line asks for.
type service struct {
	dir    string
	s3     s3Config
	keyRef string
	init   bool
	origin string

	listen          string
	tlsCert, tlsKey string
	api             logapi.Options
	net             netflags.Flags
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal stops the service gracefully; a second ends the process.
	context.AfterFunc(ctx, stop)
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	klog.SetSlogLogger(logger.With("component", "tessera"))
	os.Exit(run(ctx, os.Args[1:], os.Stdout, logger))
}

// run runs one command line until ctx ends, and returns its exit status.
func run(ctx context.Context, args []string, stdout io.Writer, logger *slog.Logger) int {
	cmd := command(stdout, logger)
	cmd.SetArgs(args)
	if err := cmd.ExecuteContext(ctx); err != nil {
		logger.Error("ardlog cannot run", "error", err.Error(), "hint", problem.HintOf(err))
		return int(problem.KindOf(err))
	}
	return 0
}

func command(stdout io.Writer, logger *slog.Logger) *cobra.Command {
	c := &service{api: logapi.Options{Logger: logger}}
	cmd := &cobra.Command{
		Use:   "ardlog --dir DIR --log-key FILE --listen ADDR --accept DOMAIN...",
		Short: "Run a transparency log of ARD manifests",
		Long: `Run a transparency log of ARD manifests.

It serves the checkpoint, tiles and blobs, takes releases from "ardsign log
append", and has /healthz, /readyz and /metrics. It logs JSON lines to standard
error.`,
		Example: `  ardlog --dir log --log-key log.key --listen 127.0.0.1:8080 --accept acme.example
  ardlog --s3-bucket acme-log --mysql-dsn env://DSN --log-key env://LOG_KEY --listen :8080 --accept '*'`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		Args:          cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && len(c.api.Accept) == 0 {
				return problem.BadInput.Errorf("ardlog has no command %q", args[0]).WithHint("see ardlog --help")
			}
			c.api.Accept = append(c.api.Accept, args...)
			return c.serve(cmd.Context(), stdout)
		},
	}
	c.register(cmd)
	config.Enable(cmd)
	help.Enable(cmd)
	cmd.SetOut(stdout)
	return cmd
}

func (c *service) register(cmd *cobra.Command) {
	fs := cmd.Flags()
	fs.SortFlags = false
	fs.StringVar(&c.dir, "dir", "", "keep the log in this `DIR`")
	fs.StringVar(&c.keyRef, "log-key", "", "the log's private key: a `FILE` outside its folder, or env://NAME")
	fs.StringVar(&c.listen, "listen", "127.0.0.1:8080", "listen on this `ADDR`")
	fs.StringSliceVar(&c.api.Accept, "accept", nil, "take the releases of each `DOMAIN`; '*' for a public log")
	fs.BoolVar(&c.init, "init", false, "if the storage is empty, start a log there and print its vkey")
	fs.StringVar(&c.origin, "origin", "", "with --init, the log's `NAME`; a key is made if there is none")
	fs.StringVar(&c.s3.bucket, "s3-bucket", "", "keep the log in this S3 `BUCKET`, with --mysql-dsn")
	fs.StringVar(&c.s3.prefix, "s3-prefix", "", "keep it below this `PREFIX` of the bucket")
	fs.StringVar(&c.s3.endpoint, "s3-endpoint", "", "the `URL` of an S3 service other than Amazon's")
	fs.StringVar(&c.s3.dsn, "mysql-dsn", "", "the database that orders the leaves: a `DSN`, or env://NAME")
	fs.StringVar(&c.tlsCert, "tls-cert", "", "serve https with the PEM certificates in `FILE`")
	fs.StringVar(&c.tlsKey, "tls-key", "", "the PEM key of --tls-cert, in `FILE`")
	fs.Int64Var(&c.api.MaxBody, "max-body", limit.LogRequest.Max, "the most `BYTES` of a manifest with its artifacts")
	fs.IntVar(&c.api.ClientRate, "client-rate", logapi.DefaultClientRate,
		"`N` submissions a minute from one address; -1 for any number")
	fs.IntVar(&c.api.HostRate, "host-rate", logapi.DefaultHostRate,
		"`N` new releases a minute of one domain; -1 for any number")
	fs.StringVar(&c.api.ClientHeader, "client-header", "", "the `HEADER` to which your proxy appends the client's address")
	c.net.Register(fs, netflags.Signers|netflags.LogPolicy)
	help.Essential(cmd, "dir", "log-key", "listen", "accept", "init", "origin", "s3-bucket", "mysql-dsn", "tls-cert",
		"tls-key", "log-policy", "config")
	cobra.CheckErr(cmd.MarkFlagRequired("log-key"))
	cmd.MarkFlagsOneRequired("dir", "s3-bucket")
	cmd.MarkFlagsMutuallyExclusive("dir", "s3-bucket")
	cmd.MarkFlagsRequiredTogether("s3-bucket", "mysql-dsn")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}
