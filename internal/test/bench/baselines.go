//go:build unix

package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/tlog"
)

// p256-verify N makes N verifications on all cores.
func verifyChild(args []string) {
	key, digest := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), sha256.Sum256(nil)
	signature := must(ecdsa.SignASN1(rand.Reader, key, digest[:]))
	parallel.Each(must(strconv.Atoi(args[0])), parallel.CPU(), func(int) {
		if !ecdsa.VerifyASN1(&key.PublicKey, digest[:], signature) {
			log.Panic("the signature does not verify")
		}
	})
}

// p256-sign N makes N signatures on all cores.
func signChild(args []string) {
	key, digest := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), sha256.Sum256(nil)
	parallel.Each(must(strconv.Atoi(args[0])), parallel.CPU(), func(int) {
		must(ecdsa.SignASN1(rand.Reader, key, digest[:]))
	})
}

// tessera DIR KEY N appends N leaves, of a thousand hosts, with nothing but
// Tessera, and waits for their checkpoint. One leaf is the baseline, with the
// settings that make a single append fastest; many fill a log.
func tesseraChild(args []string) {
	ctx, n := context.Background(), must(strconv.Atoi(args[2]))
	signer := must(note.NewSigner(strings.TrimSpace(string(must(os.ReadFile(args[1]))))))
	opts := tessera.NewAppendOptions().WithCheckpointSigner(signer).WithCheckpointInterval(100 * time.Millisecond)
	opts.WithBatching(1, time.Millisecond)
	if n > 1 {
		opts.WithBatching(4096, time.Second)
	}
	appender, _, reader, err := tessera.NewAppender(ctx, must(posix.New(ctx, posix.Config{Path: args[0]})), opts)
	check(err)
	var last tessera.IndexFuture
	for i := range n {
		host, digest := fmt.Sprintf("h%d.example", i%1000), catalog.Sum([]byte(rand.Text()))
		leaf := tlog.Leaf{
			V: 1, Kind: tlog.Release, Host: host, URL: "https://" + host + "/.well-known/ard.json", Signer: "did:web:" + host,
			Manifest: digest, Evidence: digest, Time: time.Now().UTC().Truncate(time.Second),
		}
		last = appender.Add(ctx, tessera.NewEntry(must(leaf.Marshal())))
	}
	_, _, err = tessera.NewPublicationAwaiter(ctx, reader.ReadCheckpoint, 2*time.Millisecond).Await(ctx, last)
	check(err)
}
