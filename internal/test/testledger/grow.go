//go:build !windows

package testledger

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
	"k8s.io/klog/v2"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/tlog"
)

func init() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }

// Grow adds n releases of other hosts to the log in dir, through Tessera alone
// and with no blobs.
func Grow(tb testing.TB, dir string, key *logkey.Key, n int) {
	ctx, cancel := context.WithCancel(tb.Context())
	defer cancel()
	driver, err := posix.New(ctx, posix.Config{Path: dir})
	Must(tb, err)
	appender, _, reader, err := tessera.NewAppender(ctx, driver, tessera.NewAppendOptions().
		WithCheckpointSigner(key).WithBatching(uint(min(n, 10_000)), 50*time.Millisecond).
		WithCheckpointInterval(100*time.Millisecond))
	Must(tb, err)
	var last tessera.IndexFuture
	for i := range n {
		host, digest := fmt.Sprintf("host%d.example", i%1000), catalog.Sum(fmt.Append(nil, i))
		leaf, err := tlog.Leaf{
			V: 1, Kind: tlog.Release, Host: host, URL: "https://" + host + "/.well-known/ard.json", Signer: "did:web:" + host,
			Manifest: digest, Evidence: digest, Time: time.Now(),
		}.Marshal()
		Must(tb, err)
		last = appender.Add(ctx, tessera.NewEntry(leaf))
	}
	_, _, err = tessera.NewPublicationAwaiter(ctx, reader.ReadCheckpoint, 2*time.Millisecond).Await(ctx, last)
	Must(tb, err)
}
