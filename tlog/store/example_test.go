//go:build !windows

package store_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/tlog/store"
)

// A log takes only signed releases, and serves itself over HTTP.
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

	handler, err := l.Handler(store.HandlerOptions{Accept: []string{"acme.example"}})
	check(err)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/checkpoint", nil))
	fmt.Println(strings.Fields(response.Body.String())[:2])
	// Output:
	// the manifest has no root signature, so it is no release
	// [log.acme.example 0]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
