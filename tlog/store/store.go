// Package store writes a transparency log of manifest releases in a local
// folder, and serves it over HTTP. Package tlog reads what it writes.
//
// The folder is a C2SP tlog-tiles log that any static host can serve. Its
// ".state" subfolder is no secret and need not be served, but must be kept with
// the rest. Several processes may append at once, each through one [Log].
//
// The tiles are written by Tessera, which reports through k8s.io/klog. Windows
// lacks the file locks that it needs, so there [Init], [Open] and [Repair] fail.
package store

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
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
	// Policy, if set, is what the caller's own readers believe. Open refuses a
	// key that is none of its logs, since they would refuse every proof.
	Policy *tlog.Policy
	// Verify says how to find and judge a release's signer. Its Now dates the
	// leaves, and its HTTPClient also reaches the witnesses. With no Resolver, a
	// DID is resolved anew for each release.
	Verify verify.Options
	// Progress, if set, is called while a lost index is rebuilt from the leaves.
	Progress func(done, total int)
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
// would then fork the log.
func Open(ctx context.Context, dir string, opts Options) (*Log, error) {
	folder, key, err := open(dir, opts.Key)
	if err != nil {
		return nil, err
	}
	if err := checkPolicy(ctx, dir, key, opts.Policy); err != nil {
		return nil, err
	}
	log, err := ledger.Open(ctx, folder, ledger.Options{
		Key: key, Witnesses: opts.Witnesses, Verify: opts.Verify, Progress: opts.Progress,
	})
	if err != nil {
		return nil, err
	}
	return &Log{log}, nil
}

// checkPolicy refuses a key whose checkpoint the policy would not believe.
func checkPolicy(ctx context.Context, dir string, key *logkey.Key, policy *tlog.Policy) error {
	if policy == nil {
		return nil
	}
	own, err := tlog.NewPolicy(key.VKey)
	if err != nil {
		return err
	}
	// If the key cannot open the checkpoint, the ledger says why.
	if c, err := tlog.Open(dir, nil).Checkpoint(ctx, own); err == nil {
		if _, err := policy.WithoutWitnesses().Open(c.Signed); err != nil {
			return problem.BadInput.Errorf("%s is not the public key of this log", option.Log).
				WithHint("that is %s", key.VKey)
		}
	}
	return nil
}

// VKey returns the public key of the log in dir, once it has seen that the key
// signed the checkpoint there. That shows only that the folder agrees with
// itself. If the key is not stored, the error wraps [io/fs.ErrNotExist]: [Open]
// stores it in a log that was started without it.
func VKey(ctx context.Context, dir string) (string, error) {
	vkey, err := ledger.VKey(ctx, dir)
	if err != nil {
		return "", err
	}
	return vkey, nil
}

// Repair rebuilds ".state" from the checkpoint in dir, after checking every
// leaf against it, and returns their number. The caller must know that no newer
// checkpoint was ever published or shown to a witness, or the log will fork.
func Repair(ctx context.Context, dir, key string) (size uint64, err error) {
	_, parsed, err := open(dir, key)
	if err != nil {
		return 0, err
	}
	return ledger.Repair(ctx, dir, parsed)
}

func open(dir, key string) (ledger.Backend, *logkey.Key, error) {
	folder, err := ledger.Folder(dir)
	if err != nil {
		return nil, nil, err
	}
	parsed, err := logkey.Parse(key)
	return folder, parsed, err
}

// A Receipt shows that a release is in the log.
type Receipt struct {
	// Inclusion is what Proof shows.
	tlog.Inclusion
	// Proof is the C2SP tlog-proof file to publish beside the manifest.
	Proof []byte
	// Added is false if the release was in the log already.
	Added bool
	// Superseded says that a later release of the same host and URL is logged.
	Superseded bool
}

// ProvenBy reports whether an earlier proof of m shows the same leaf under a
// policy. Publish that one rather than r.Proof: its cosignatures are the
// earlier, and may be what vouches for an SVID that has expired since.
func (r Receipt) ProvenBy(earlier []byte, policy *tlog.Policy, m *catalog.Manifest) bool {
	old, err := policy.VerifyProof(earlier, m)
	return err == nil && old.Origin == r.Origin && old.Index == r.Index && old.Leaf.Time.Equal(r.Leaf.Time)
}

// Append logs m as a release, and returns once it is durable and under a
// published checkpoint. It refuses m unless its snapshot signature verifies, and
// if a release of the same host and URL that was signed later is logged. One
// that is logged already keeps its leaf, so after any error it is safe to retry.
// No URL stands for the host's /.well-known/ard.json, and the www host for the host.
//
// Of artifacts, the log keeps those of up to 1 MiB that m pins by SHA-256.
func (l *Log) Append(ctx context.Context, m *catalog.Manifest, artifacts [][]byte) (Receipt, error) {
	receipt, err := l.log.Append(ctx, ledger.Submission{Manifest: m, Artifacts: artifacts})
	return Receipt(receipt), err
}

// Observe records that host served m at url, signed or not, and returns the
// leaf's index. It adds nothing if the last observation of that host and url is
// of the same manifest. An observation never counts as logged.
func (l *Log) Observe(
	ctx context.Context, host, url string, m *catalog.Manifest,
) (index uint64, added bool, err error) {
	return l.log.Observe(ctx, host, url, m, nil)
}

// ObserveWith is [Log.Observe] that also keeps what was fetched, by URL, of m's
// artifacts, up to 1 MiB each, and the digest of a larger one that is not pinned.
// One that has changed makes a new observation.
func (l *Log) ObserveWith(
	ctx context.Context, host, url string, m *catalog.Manifest, fetched map[string][]byte,
) (index uint64, added bool, err error) {
	return l.log.Observe(ctx, host, url, m, fetched)
}

// Close lets the appends that are being committed finish, and stops the log.
func (l *Log) Close() error { return l.log.Close() }

// HandlerOptions configure [Log.Handler]. The zero value accepts no release.
type HandlerOptions struct {
	// Accept lists the domains whose releases are taken; "*" stands for all.
	Accept []string
	// MaxBody bounds a manifest with its artifacts, in bytes. Zero is 16 MiB.
	MaxBody int64
	// ClientRate bounds the submissions of one address in a minute. Zero is 120,
	// and a negative rate is no bound.
	ClientRate int
	// HostRate likewise bounds the new releases of one domain. Zero is 30.
	HostRate int
	// ClientHeader names a header, such as X-Forwarded-For, to which a trusted
	// proxy appends the client's address.
	ClientHeader string
	// Logger, if set, is told of each release and refusal.
	Logger *slog.Logger
}

// Handler serves the checkpoint, the tiles that it covers, the blobs, /healthz,
// /readyz and POST /add. It takes no observations.
func (l *Log) Handler(opts HandlerOptions) (http.Handler, error) {
	return logapi.NewHandler(l.log, logapi.Options(opts))
}
