//go:build !windows

package store_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/tlog/store"
)

// Anything that a domain serves can be observed, but only what it has signed is a release.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "log")
	check(err)
	defer os.RemoveAll(dir)
	key, _, err := note.GenerateKey(rand.Reader, "log.acme.example")
	check(err)

	check(store.Init(ctx, dir, key))
	l, err := store.Open(ctx, dir, store.Options{Key: key})
	check(err)
	defer l.Close()

	m, err := catalog.Parse([]byte(`{"entries": []}`))
	check(err)
	_, err = l.Append(ctx, m, nil)
	fmt.Println(err)
	for range 2 {
		index, added, err := l.Observe(ctx, "acme.example", "https://acme.example/.well-known/ard.json", m)
		check(err)
		fmt.Println("index", index, "added", added)
	}
	// Output:
	// the manifest has no root signature, so it is no release
	// index 0 added true
	// index 0 added false
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
