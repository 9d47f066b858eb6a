package fetch_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const fileURL = "https://a.example/file"

// A refresher makes one run after another, each of which revalidates the last.
type refresher struct {
	*testing.T
	server  *testpub.Server
	folder  string
	request fetch.Request
	last    *fetch.Archive
}

func newRefresher(t *testing.T) *refresher {
	r := &refresher{T: t, server: testpub.NewServer(t), request: fetch.Request{URL: fileURL, Limit: limit.Manifest}}
	t.Cleanup(func() { r.last.Close() })
	return r
}

func (r *refresher) want(want string) {
	r.Helper()
	archive := fetch.NewArchive(r.folder)
	archive.Revalidate(r.last)
	ctx, _ := fetch.Begin(archive.Recording(r.Context()))
	body, _, err := fetch.Get(ctx, r.server.Client(), r.request)
	r.last.Close()
	r.last = archive
	if err != nil && !strings.Contains(err.Error(), want) || err == nil && string(body) != want {
		r.Errorf("got %.40q and %v, want %.40q", body, err, want)
	}
}

// serveFile serves a body as a file server does, and counts it as sent unless it answers 304.
func (r *refresher) serveFile(body, etag string, modified time.Time) {
	r.server.Handle(fileURL, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("ETag", etag)
		w.Header().Set("Date", serverTime.Format(http.TimeFormat))
		since, _ := http.ParseTime(req.Header.Get("If-Modified-Since"))
		w.Header().Set("Last-Modified", modified.Format(http.TimeFormat))
		if etag != "" && req.Header.Get("If-None-Match") == etag || !since.Before(modified) {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		r.server.Sent.Add(1)
		_, _ = io.WriteString(w, body)
	})
}

var serverTime = time.Date(2026, time.May, 1, 12, 0, 0, 0, time.UTC)

func TestAnUnchangedBodyIsSentOnce(t *testing.T) {
	large := strings.Repeat("0123456789", 300_000)
	for _, folder := range []string{"", t.TempDir()} {
		r := newRefresher(t)
		r.folder = folder
		r.server.Put(fileURL, large)
		for range 3 {
			r.want(large)
		}
		if sent, asked := r.server.Sent.Load(), r.server.Count(fileURL); sent != int64(len(large)) || asked != 3 {
			t.Errorf("%d bytes were sent, for %d requests", sent, asked)
		}
		if left, _ := os.ReadDir(folder); len(left) > 0 {
			t.Errorf("a kill would leave %v", left)
		}
		r.request.Limit = limit.Size{Name: "small size", Max: 100}
		r.want("small size")
		r.request.Limit = limit.Manifest
		r.server.Put(fileURL, "changed")
		r.want("changed")
		r.server.Handle(fileURL, nil)
		r.want("404")
	}
}

func TestABodyThatCannotBeKeptIsSentAgain(t *testing.T) {
	large := strings.Repeat("0123456789", 300_000)
	r := newRefresher(t)
	r.folder = filepath.Join(t.TempDir(), "missing")
	r.server.Put(fileURL, large)
	for range 3 {
		r.want(large)
	}
}

func TestACompressedBodyIsRevalidated(t *testing.T) {
	r := newRefresher(t)
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(w, "text")
	testpub.WantError(t, w.Close(), "")
	r.server.Handle(fileURL, func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("If-None-Match") == `W/"1"` {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("ETag", `W/"1"`)
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = compressed.WriteTo(w) // which empties it
	})
	for range 3 {
		r.want("text")
	}
}

func TestAFilesTimeStandsForItsBytes(t *testing.T) {
	r := newRefresher(t)
	r.serveFile("first", "", serverTime.Add(-time.Hour))
	for range 3 {
		r.want("first")
	}
	if sent := r.server.Sent.Load(); sent != 1 {
		t.Errorf("the body was sent %d times", sent)
	}
	r.serveFile("newer", "", serverTime.Add(-time.Minute))
	r.want("newer")
	r.serveFile("older", "", serverTime.Add(-2*time.Hour))
	r.want("older")
}

func TestAValidatorThatOtherBytesMayShareIsNotUsed(t *testing.T) {
	for _, modified := range []time.Time{serverTime, time.Unix(1, 0).UTC()} {
		for _, etag := range []string{"", `"time-and-size"`} {
			r := newRefresher(t)
			r.serveFile("first", etag, modified)
			r.want("first")
			r.serveFile("other", etag, modified)
			r.want("other")
		}
	}
}

func TestAPageIsNotRevalidated(t *testing.T) {
	r := newRefresher(t)
	r.request.Truncate = true
	r.serveFile("first", `"1"`, serverTime.Add(-time.Hour))
	r.want("first")
	r.serveFile("other", `"1"`, serverTime.Add(-time.Hour))
	r.want("other")
}

func TestAFreshRequestIsNotRevalidated(t *testing.T) {
	r := newRefresher(t)
	r.serveFile("first", `"1"`, serverTime.Add(-time.Hour))
	r.want("first")
	r.request.Fresh = true
	r.serveFile("other", `"1"`, serverTime.Add(-time.Hour))
	r.want("other")
}

func TestABodyThatBrokeOffIsNotRevalidated(t *testing.T) {
	r := newRefresher(t)
	r.server.Handle(fileURL, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"1"`)
		w.Header().Set("Content-Length", "5")
		_, _ = io.WriteString(w, "who")
	})
	r.want("EOF")
	r.serveFile("whole", `"1"`, serverTime.Add(-time.Hour))
	r.want("whole")
}

func TestNotModifiedIsNoAnswerToAPlainRequest(t *testing.T) {
	r := newRefresher(t)
	r.server.Handle(fileURL, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "first") })
	r.want("first")
	r.server.Handle(fileURL, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotModified) })
	r.want("304")
}
