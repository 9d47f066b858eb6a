package fetch_test

import (
	"archive/zip"
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAnArchiveAnswersAsTheServerDid(t *testing.T) {
	server, folder := testpub.NewServer(t), t.TempDir()
	large := strings.Repeat("0123456789", 300_000)
	server.Put("https://a.example/small", "small")
	server.Put("https://a.example/large", large)
	server.Put("https://a.example/later", "later")
	server.Handle("https://a.example/moved", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/later", http.StatusFound)
	})
	get := func(ctx context.Context, path string, isFresh bool) string {
		request := fetch.Request{URL: "https://a.example/" + path, Limit: limit.Manifest, Fresh: isFresh}
		body, _, err := fetch.Get(ctx, server.Client(), request)
		if err != nil {
			return err.Error()
		}
		return string(body)
	}

	archive := fetch.NewArchive(folder)
	ctx, _ := fetch.Begin(archive.Recording(t.Context()))
	paths, want := []string{"small?token=s3cret", "large", "moved", "missing"}, map[string]string{}
	for _, path := range paths {
		want[path] = get(ctx, path, false)
	}
	var file bytes.Buffer
	testpub.WantError(t, archive.Write(&file), "")
	archive.Close()
	if left, _ := os.ReadDir(folder); len(left) > 0 || bytes.Contains(file.Bytes(), []byte("s3cret")) {
		t.Errorf("the archive holds a query, or leaves %v", left)
	}

	server.Put("https://a.example/later", "changed")
	stored, err := zip.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
	testpub.WantError(t, err, "")
	ctx = (&fetch.Replay{Open: func(name string) (io.ReadCloser, error) { return stored.Open(name) }}).Begin(ctx)
	for _, path := range paths {
		if got := get(ctx, path, false); got != want[path] || want["large"] != large {
			t.Errorf("%s: got %.80q, want %.80q", path, got, want[path])
		}
	}
	if got := get(ctx, "small", false); !strings.Contains(got, "not in the evidence") {
		t.Errorf("a request that was not recorded gives %q", got)
	}
	if got := get(ctx, "later", true); got != "changed" {
		t.Errorf("a fresh request gives %q", got)
	}
}

func TestAnArchivePastItsLimitFailsNoRequest(t *testing.T) {
	defer func(was limit.Size) { limit.Evidence = was }(limit.Evidence)
	limit.Evidence.Max = 100
	server, archive := testpub.NewServer(t), fetch.NewArchive(t.TempDir())
	server.Put("https://a.example/", strings.Repeat("x", 200))
	ctx, _ := fetch.Begin(archive.Recording(t.Context()))
	_, _, err := fetch.Get(ctx, server.Client(), fetch.Request{URL: "https://a.example/", Limit: limit.Manifest})
	testpub.WantError(t, err, "")
	testpub.WantError(t, archive.Write(io.Discard), "evidence per source limit")
}
