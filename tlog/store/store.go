// Package store writes a transparency log of manifest releases in a local
// folder, and serves it over HTTP. Package tlog reads what it writes.
//
// The folder is a C2SP tlog-tiles log that any static host can serve. Its
// ".state" subfolder is no secret and need not be served, but must be kept with
// the rest. Several processes may append at once, each through one [Log].
//
// The tiles are written by Tessera, which reports through k8s.io/klog. Windows
// lacks the file locks that Tessera needs, so there [Init] and [Open] fail.
package store

import (
	"context"
	"net/http"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/log/logapi"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// Options configure a [Log].
type Options struct {
	// Key is the log's private key, as golang.org/x/mod/sumdb/note.GenerateKey
	// returns it. Its name is the log's origin. Never keep it in the log's folder.
	Key string
	// Witnesses, if set, names the witnesses that must cosign each checkpoint
	// before it is published. Its log lines are not used. A log whose checkpoint
	// is cosigned does not open without it.
	Witnesses *tlog.Policy
	// Verify says how to find and judge a release's signer. Its Now dates the
	// leaves, and its HTTPClient also reaches the witnesses. With no Resolver, a
	// DID is resolved anew for each release.
	Verify verify.Options
}

// A Log is a log that is open for appending. It is safe for concurrent use.
type Log struct{ log *ledger.Log }

// Init starts an empty log in dir, which it creates if need be. It refuses a
// folder that holds any part of a log. The key is as in [Options].
func Init(ctx context.Context, dir, key string) error {
	folder, parsed, err := open(dir, key)
	if err != nil {
		return err
	}
	return ledger.Init(ctx, folder, parsed)
}

// Open opens the log in dir. It refuses, and leaves the folder as it was, if the
// key did not sign the checkpoint, or if ".state" is lost or stale: appending
// would then fork the log. The command ardsign log repair rebuilds ".state".
func Open(ctx context.Context, dir string, opts Options) (*Log, error) {
	folder, key, err := open(dir, opts.Key)
	if err != nil {
		return nil, err
	}
	log, err := ledger.Open(ctx, folder, ledger.Options{Key: key, Witnesses: opts.Witnesses, Verify: opts.Verify})
	if err != nil {
		return nil, err
	}
	return &Log{log}, nil
}

func open(dir, key string) (ledger.Backend, *logkey.Key, error) {
	folder, err := ledger.Folder(dir)
	if err != nil {
		return nil, nil, err
	}
	parsed, err := logkey.Parse(key)
	return folder, parsed, err
}

// A Receipt shows that a release is in the log. It embeds a [tlog.Inclusion], and
// its Proof is the file to publish beside the manifest. Added is false if the
// release was logged already, and Superseded is true if a later one is logged too.
type Receipt = ledger.Receipt

// Append logs m as a release, and returns once it is durable and under a
// published checkpoint. It refuses m unless its snapshot signature verifies, and
// if a release of the same host and URL that was signed later is logged. One
// that is logged already keeps its leaf, so after any error it is safe to retry.
// No URL stands for the host's /.well-known/ard.json, and the www host for the host.
//
// Of artifacts, the log keeps those of up to 1 MiB that m pins by SHA-256.
func (l *Log) Append(ctx context.Context, m *catalog.Manifest, artifacts [][]byte) (Receipt, error) {
	return l.log.Append(ctx, ledger.Submission{Manifest: m, Artifacts: artifacts})
}

// Close lets the appends that are being committed finish, and stops the log.
func (l *Log) Close() error { return l.log.Close() }

// HandlerOptions configure [Log.Handler]. Accept, MaxBody, ClientRate, HostRate
// and ClientHeader are the flags of ardlog by those names, and Logger is told of
// each release and refusal. The zero value accepts no release.
type HandlerOptions = logapi.Options

// Handler serves the checkpoint, the tiles that it covers, the blobs, /healthz,
// /readyz and POST /add.
func (l *Log) Handler(opts HandlerOptions) (http.Handler, error) {
	return logapi.NewHandler(l.log, opts)
}
