//go:build !windows

// Bareappend is the baseline for "ardsign log append": it adds one leaf to a
// log through Tessera alone, tuned for one append, and checks nothing.
//
//	bareappend DIR KEYFILE LEAF
//
// With no arguments it does nothing, which shows how long it takes to start.
package main

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"
)

func main() {
	if len(os.Args) == 1 {
		return
	}
	if len(os.Args) != 4 {
		log.Fatal("usage: bareappend DIR KEYFILE LEAF")
	}
	if err := add(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func add(ctx context.Context, dir, keyFile, leaf string) error {
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return err
	}
	signer, err := note.NewSigner(strings.TrimSpace(string(key)))
	if err != nil {
		return err
	}
	driver, err := posix.New(ctx, posix.Config{Path: dir})
	if err != nil {
		return err
	}
	appender, _, reader, err := tessera.NewAppender(ctx, driver, tessera.NewAppendOptions().
		WithCheckpointSigner(signer).WithBatching(1, time.Millisecond).WithCheckpointInterval(100*time.Millisecond))
	if err != nil {
		return err
	}
	awaiter := tessera.NewPublicationAwaiter(ctx, reader.ReadCheckpoint, 2*time.Millisecond)
	_, _, err = awaiter.Await(ctx, appender.Add(ctx, tessera.NewEntry([]byte(leaf))))
	return err
}
