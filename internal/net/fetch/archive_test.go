package fetch_test

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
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
	testpub.WantError(t, archive.Write(io.Discard), "evidence per source limit of 100 bytes; the largest share is that of a.example")
}

// replayOf closes a whole archive, and returns its replay.
func replayOf(tb testing.TB, archive *fetch.Archive) *fetch.Replay {
	var file bytes.Buffer
	testpub.WantError(tb, archive.Write(&file), "")
	archive.Close()
	stored, err := zip.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
	testpub.WantError(tb, err, "")
	return &fetch.Replay{Open: func(name string) (io.ReadCloser, error) { return stored.Open(name) }, IsWhole: true}
}

// answerRaw answers with what follows the version in a status line.
func answerRaw(head string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 "+head+"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
		_ = conn.Close()
	}
}

func TestAStatusOfZeroIsNoAnswer(t *testing.T) {
	server := testpub.NewServer(t)
	server.Handle("https://a.example/", answerRaw("000 None"))
	_, _, err := fetch.Get(t.Context(), server.Client(), fetch.Request{URL: "https://a.example/", Limit: limit.Manifest})
	testpub.WantError(t, err, "the status 000 is none of HTTP's")
}

func TestAWholeArchiveHoldsTheDigestOfALargeBody(t *testing.T) {
	server, large := testpub.NewServer(t), strings.Repeat("x", 3<<20)
	server.Put("https://a.example/*", large)
	server.Put("https://a.example/page", "<!doctype html>"+large)
	run := func(ctx context.Context) (outcomes []string) {
		ctx, _ = fetch.Begin(ctx)
		client := server.Client()
		sum := func(path string, most int64, w io.Writer) {
			request := fetch.Request{URL: "https://a.example/" + path, Limit: limit.Size{Name: "test", Max: most}, RefuseHTML: true}
			digest, err := fetch.Sum(ctx, client, request, "", w)
			outcomes = append(outcomes, fmt.Sprint(digest, err, request.Limit.Met(err), errors.Is(err, fetch.ErrHTML)))
		}
		sum("summed", 4<<20, nil)
		sum("summed", 4<<20, nil)
		sum("over", 2<<20, nil)
		sum("page", 4<<20, nil)
		sum("wanted", 4<<20, nil)
		var content strings.Builder
		sum("wanted", 4<<20, &content)
		return append(outcomes, fmt.Sprint(content.String() == large))
	}
	archive := fetch.NewWholeArchive(t.TempDir())
	want := run(archive.Recording(t.Context()))
	var file bytes.Buffer
	if err := archive.Write(&file); err != nil || file.Len() > len(large)+4096 {
		t.Errorf("it has %d bytes: %v", file.Len(), err)
	}
	if got := run(replayOf(t, archive).Begin(t.Context())); !slices.Equal(got, want) || want[len(want)-1] != "true" {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestAWholeArchiveFailsAsTheRunDid(t *testing.T) {
	server := testpub.NewServer(t)
	server.Put("https://a.example/fresh", "fresh")
	server.Put("https://a.example/large", strings.Repeat("x", 1<<20))
	server.Handle("https://a.example/broken", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "50")
		_, _ = io.WriteString(w, "half")
	})
	server.Handle("https://a.example/gone", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	server.Handle("https://a.example/moved", http.RedirectHandler("/fresh?token=s3cret", http.StatusFound).ServeHTTP)
	server.Handle("https://a.example/user", http.RedirectHandler("https://me:s3cret@a.example/", http.StatusFound).ServeHTTP)
	server.Put("https://a.example/caf\xe9", "found")
	server.Handle("https://a.example/latin", answerRaw("302 Found\r\nLocation: /caf\xe9"))
	server.Handle("https://a.example/zero", answerRaw("000 None"))
	run := func(ctx context.Context) (outcomes []string) {
		note := func(data []byte, err error) {
			outcomes = append(outcomes, fmt.Sprint(string(data), err, problem.KindOf(err), limit.Is(err), errors.Is(err, fs.ErrNotExist)))
		}
		for _, path := range []string{"fresh", "large", "broken", "gone", "moved", "missing", "user", "latin", "zero"} {
			request := fetch.Request{URL: "https://a.example/" + path, Limit: limit.Size{Name: "test", Max: 100}, Fresh: true}
			body, _, err := fetch.Get(ctx, server.Client(), request)
			note(body, err)
		}
		note(fetch.Kept(ctx, "file", limit.Manifest, func() ([]byte, error) { return nil, fs.ErrNotExist }))
		note(fetch.Kept(ctx, "count", limit.Manifest, func() ([]byte, error) { return fmt.Append(nil, len(server.Requests())), nil }))
		return outcomes
	}

	archive := fetch.NewWholeArchive(t.TempDir())
	want := run(archive.Recording(t.Context()))
	if place, found := archive.Find("s3cret"); found {
		t.Errorf("%s holds a query", place)
	}
	replay, requests := replayOf(t, archive), len(server.Requests())
	if got := run(replay.Begin(t.Context())); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if len(server.Requests()) > requests || replay.HasMissed() {
		t.Error("the replay made a request, or lacked an answer")
	}
}

func TestAReplayBoundsTheHeadOfAnAnswer(t *testing.T) {
	member := strings.Repeat(" ", int(limit.EvidenceHead.Max)) + "{}\n"
	open := func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(member)), nil }
	_, err := fetch.Kept((&fetch.Replay{Open: open, IsWhole: true}).Begin(t.Context()), "file", limit.Manifest, nil)
	testpub.WantError(t, err, limit.EvidenceHead.Name)
}

func FuzzReplayedAnswer(f *testing.F) {
	f.Add([]byte(`{"status":200,"header":{"Content-Encoding":["gzip"]},"partial":true,"length":-1}` + "\nbody"))
	f.Add([]byte(`{"status":302,"header":{"Location":["/next"]},"local":true}` + "\n"))
	f.Add([]byte(`{"failure":{"message":"reset","kind":3,"causes":["timeout"]}}` + "\n"))
	f.Add([]byte(`{"status":200,"partial":true,"summary":{"size":50,"digest":"sha256:00"}}` + "\n"))
	f.Add([]byte(`{"failure":{"kind":0}}` + "\n"))
	client := fetch.NewClient(fetch.Config{Offline: true})
	f.Fuzz(func(t *testing.T, member []byte) {
		open := func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(member)), nil }
		ctx := (&fetch.Replay{Open: open, IsWhole: true}).Begin(t.Context())
		body, _, err := fetch.Get(ctx, client, fetch.Request{URL: "https://a.example/", Limit: limit.Size{Name: "test", Max: 100}})
		_, _ = fetch.Sum(ctx, client, fetch.Request{URL: "https://a.example/sum", Limit: limit.Manifest}, "", nil)
		_, keptErr := fetch.Kept(ctx, "file", limit.Manifest, nil)
		if len(body) > 100 || problem.KindOf(keptErr) < problem.Refused {
			t.Errorf("got %d bytes, %v and %v", len(body), err, keptErr)
		}
	})
}
