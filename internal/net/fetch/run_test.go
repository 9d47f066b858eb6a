package fetch

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// These tests have no connections, so that they can run on a fake clock.

const acme = "https://acme.example/"

type fakeServer struct {
	*http.Client
	asked  atomic.Int64
	handle func(*http.Request) (*http.Response, error)
}

func serve(handle func(*http.Request) (*http.Response, error)) *fakeServer {
	s := &fakeServer{handle: handle}
	s.Client = &http.Client{Transport: s}
	return s
}

func (s *fakeServer) RoundTrip(req *http.Request) (*http.Response, error) {
	s.asked.Add(1)
	resp, err := s.handle(req)
	if resp != nil {
		resp.Request = req
	}
	return resp, err
}

func (s *fakeServer) wantAsked(t *testing.T, want int64) {
	t.Helper()
	if got := s.asked.Load(); got != want {
		t.Errorf("%d requests, want %d", got, want)
	}
}

func reply(status int, body io.Reader, header ...string) (*http.Response, error) {
	resp := &http.Response{StatusCode: status, Body: io.NopCloser(body), Header: http.Header{}, ContentLength: -1}
	for i := 0; i < len(header); i += 2 {
		resp.Header.Set(header[i], header[i+1])
	}
	return resp, nil
}

func serveText(status int, body string, header ...string) *fakeServer {
	return serve(func(*http.Request) (*http.Response, error) { return reply(status, strings.NewReader(body), header...) })
}

func begin(ctx context.Context) context.Context {
	ctx, _ = Begin(ctx)
	return ctx
}

// newSource returns the context of another source of the run of ctx.
func newSource(ctx context.Context) context.Context {
	ctx, _ = runOf(ctx).Source(ctx)
	return ctx
}

func runOf(ctx context.Context) *Run {
	_, run := Begin(ctx)
	return run
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func upTo(n int64) limit.Size { return limit.Size{Name: "test size", Max: n} }

// want gets r, and compares the body or, if there is an error, looks in its text.
func want(ctx context.Context, t *testing.T, s *fakeServer, r Request, outcome string) {
	t.Helper()
	if r.URL == "" {
		r.URL = acme
	}
	if r.Limit.Max == 0 {
		r.Limit = limit.Manifest
	}
	body, _, err := Get(ctx, s.Client, r)
	if err == nil && string(body) != outcome || err != nil && (len(outcome) < 8 || !strings.Contains(err.Error(), outcome)) {
		t.Errorf("got %.40q and %v, want %.40q", body, err, outcome)
	}
	clear(body) // which no other caller may notice
}

func compressed(data string) string {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, _ = io.WriteString(z, data)
	_ = z.Close()
	return out.String()
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

// A hanging body sends nothing until its request ends.
type hanging struct{ *http.Request }

func (h hanging) Read([]byte) (int, error) {
	<-h.Context().Done()
	return 0, h.Context().Err()
}

func TestAURLIsFetchedOnce(t *testing.T) {
	for outcome, s := range map[string]*fakeServer{
		"hello":         serveText(200, "hello"),
		"packed":        serveText(200, compressed("packed"), "Content-Encoding", "gzip"),
		"status 503":    serveText(503, ""),
		"no such host":  serve(func(*http.Request) (*http.Response, error) { return nil, errors.New("no such host") }),
		"timeout limit": serve(func(r *http.Request) (*http.Response, error) { return reply(200, hanging{r}) }),
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := begin(t.Context())
			var wg sync.WaitGroup
			for i := range 20 {
				wg.Go(func() { want(newSource(begin(ctx)), t, s, Request{URL: fmt.Sprint(acme, "#", i)}, outcome) })
			}
			wg.Wait()
			var streamed strings.Builder
			if _, err := Do(ctx, s.Client, Request{URL: acme, Limit: limit.Page}, &streamed); err == nil && streamed.String() != outcome {
				t.Errorf("streamed %q", streamed.String())
			}
			s.wantAsked(t, 1)
		})
	}
}

func TestWhatIsNotShared(t *testing.T) {
	for name, r := range map[string]Request{
		"fresh":       {Fresh: true},
		"credentials": {Header: http.Header{"Authorization": {"Bearer x"}}},
		"cookie":      {Header: http.Header{"Cookie": {"a=b"}}},
		"post":        {Method: http.MethodPost},
		"accept":      {Accept: "text/html"},
		"typed":       {Typed: true},
		"spelling":    {URL: acme + "a/../"},
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx := serveText(200, "ok"), begin(t.Context())
			want(ctx, t, s, Request{}, "ok")
			want(ctx, t, s, r, "ok")
			s.wantAsked(t, 2)
		})
	}
	s, other, ctx := serveText(200, "ok"), serveText(200, "other"), begin(t.Context())
	want(ctx, t, s, Request{Header: http.Header{"Authorization": {"Bearer x"}}}, "ok")
	want(ctx, t, s, Request{}, "ok")
	want(ctx, t, other, Request{}, "other")
	want(t.Context(), t, s, Request{}, "ok")
	s.wantAsked(t, 3)
	afresh, _ := runOf(ctx).Afresh(ctx)
	want(afresh, t, s, Request{}, "ok")
	want(afresh, t, s, Request{}, "ok")
	s.wantAsked(t, 4)
}

func TestASharedAnswerMeetsEachCallersBounds(t *testing.T) {
	s, ctx := serveText(200, "0123456789"), begin(t.Context())
	want(ctx, t, s, Request{Limit: upTo(4)}, "limit of 4 bytes")
	want(ctx, t, s, Request{Limit: upTo(3)}, "limit of 3 bytes")
	s.wantAsked(t, 1)
	want(ctx, t, s, Request{Limit: upTo(6), Truncate: true}, "012345")
	want(ctx, t, s, Request{Limit: upTo(10)}, "0123456789")
	s.wantAsked(t, 3)
	want(ctx, t, s, Request{Limit: upTo(9)}, "limit of 9 bytes")
	want(ctx, t, s, Request{Limit: upTo(2), Truncate: true}, "01")
	want(ctx, t, s, Request{LocalOnly: true}, "not mapped")
	s.wantAsked(t, 3)

	s = serveText(404, "gone")
	want(ctx, t, s, Request{}, "status 404")
	want(ctx, t, s, Request{AnyStatus: true}, "gone")
	want(ctx, t, s, Request{}, "status 404")
	s.wantAsked(t, 2)
}

func TestASharedAnswerMeetsSameOrigin(t *testing.T) {
	// It leaves its origin and comes back, so the last URL alone would not tell.
	s := serve(func(r *http.Request) (*http.Response, error) {
		switch r.URL.String() {
		case acme:
			return reply(302, http.NoBody, "Location", "https://cdn.example/")
		case "https://cdn.example/":
			return reply(302, http.NoBody, "Location", acme+"back")
		}
		return reply(200, strings.NewReader("ok"))
	})
	ctx := begin(t.Context())
	want(ctx, t, s, Request{SameOrigin: true}, "off its origin")
	want(ctx, t, s, Request{}, "ok")
	want(ctx, t, s, Request{SameOrigin: true}, "off its origin")
	s.wantAsked(t, 1+3)
}

func TestOriginsAreThoseThatAreDialled(t *testing.T) {
	for to, outcome := range map[string]string{
		"https://TINY.example:443/x": "ok", "https://t%C4%B0ny.example/x": "off its origin", "https://tiny.example:444/x": "off its origin",
	} {
		s := serve(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/" {
				return reply(302, http.NoBody, "Location", to)
			}
			return reply(200, strings.NewReader("ok"))
		})
		want(t.Context(), t, s, Request{URL: "https://tiny.example/", SameOrigin: true}, outcome)
	}
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, errors.New("the disk is full") }

func TestACallerThatGivesUpFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(func(r *http.Request) (*http.Response, error) {
			if err := sleep(r.Context(), 10*time.Second); err != nil {
				return nil, err
			}
			return reply(200, strings.NewReader("ok"))
		})
		ctx := begin(t.Context())
		hasty, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		go want(hasty, t, s, Request{}, "deadline exceeded")
		synctest.Wait()
		want(ctx, t, s, Request{}, "ok")

		if _, err := Do(ctx, s.Client, Request{URL: acme + "b", Limit: limit.Page}, failingWriter{}); err == nil {
			t.Error("the writer's error is lost")
		}
		want(ctx, t, s, Request{URL: acme + "b"}, "ok")
	})
}

func TestSumRemembersALargeBody(t *testing.T) {
	body := strings.Repeat("x", int(limit.RememberedBody.Max)+smallBody)
	s, ctx := serveText(200, body), begin(t.Context())
	sha512 := catalog.Digest("sha512:")
	for _, like := range []catalog.Digest{"", "", sha512} {
		got, err := Sum(ctx, s.Client, Request{URL: acme, Limit: limit.Artifact}, like, nil)
		if err != nil || !got.Matches([]byte(body)) || !strings.HasPrefix(string(got), string(like)) {
			t.Errorf("got %s, %v", got, err)
		}
	}
	if _, err := Sum(ctx, s.Client, Request{URL: acme, Limit: upTo(5)}, sha512, nil); !limit.Is(err) {
		t.Errorf("got %v", err)
	}
	s.wantAsked(t, 2)

	s = serveText(200, "small")
	want(ctx, t, s, Request{}, "small")
	if got, _ := Sum(ctx, s.Client, Request{URL: acme, Limit: limit.Artifact}, sha512, nil); !got.Matches([]byte("small")) {
		t.Errorf("got %s", got)
	}
	s.wantAsked(t, 1)
}

func TestRememberedAnswersAreBounded(t *testing.T) {
	body := strings.Repeat("x", 1<<20)
	s, ctx := serveText(200, body), begin(t.Context())
	for i := range 40 {
		want(ctx, t, s, Request{URL: fmt.Sprint(acme, i)}, body)
		want(ctx, t, s, Request{}, body) // which stays, being in use
	}
	s.wantAsked(t, 41)
	want(ctx, t, s, Request{URL: acme + "0"}, body)
	s.wantAsked(t, 42)
}

func TestHangingSourcesLeaveRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/" {
				return reply(200, strings.NewReader("ok"))
			}
			return reply(200, hanging{r})
		})
		ctx, cancel := context.WithCancel(begin(t.Context()))
		defer cancel()
		for i := range 10 {
			source := newSource(ctx)
			for j := range 100 {
				go want(source, t, s, Request{URL: fmt.Sprint(acme, i, "/", j)}, "canceled")
			}
		}
		synctest.Wait()
		start := time.Now()
		want(newSource(ctx), t, s, Request{}, "ok")
		if time.Since(start) > 0 {
			t.Error("an honest source had to wait")
		}
		s.wantAsked(t, 1+10+int64(limit.InFlight.Max))
	})
}

func TestRequestsAndBytesAreBounded(t *testing.T) {
	s := serveText(200, "ok")
	for name, spent := range map[string]usage{
		limit.SourceRequests.Name: {requests: int64(limit.SourceRequests.Max)},
		limit.SourceBytes.Name:    {fetchedBytes: limit.SourceBytes.Max},
	} {
		run := begin(t.Context())
		greedy := newSource(run)
		_ = runOf(greedy).spend(requests, spent[requests])
		_ = runOf(greedy).spend(fetchedBytes, spent[fetchedBytes])
		want(greedy, t, s, Request{}, name)
		want(newSource(run), t, s, Request{}, "ok")
	}
	for name, spent := range map[string]usage{
		limit.RunRequests.Name: {requests: int64(limit.RunRequests.Max) / 16},
		limit.RunBytes.Name:    {fetchedBytes: limit.RunBytes.Max / 16},
	} {
		run := begin(t.Context())
		var greedy context.Context
		for range 16 {
			greedy = newSource(run)
			_ = runOf(greedy).spend(requests, spent[requests])
			_ = runOf(greedy).spend(fetchedBytes, spent[fetchedBytes])
		}
		want(greedy, t, s, Request{}, name)
		want(newSource(run), t, s, Request{}, "ok")
	}
}

func TestHold(t *testing.T) {
	ctx := begin(t.Context())
	greedy, modest := runOf(newSource(ctx)), runOf(newSource(ctx))
	if greedy.Hold(limit.Retained.Max) != nil || modest.Hold(assuredMemory) != nil {
		t.Fatal("what is within the limit is refused")
	}
	if !limit.Retained.Met(greedy.Hold(1)) || !limit.Retained.Met(modest.Hold(1)) {
		t.Error("more than the limit is held")
	}
	greedy.Release(limit.Retained.Max)
	if err := modest.Hold(limit.Retained.Max - assuredMemory); err != nil {
		t.Error(err)
	}
}

func TestHoldManifest(t *testing.T) {
	ctx := begin(t.Context())
	hold := func(size int64, entries int, wantHeld bool) (release func()) {
		t.Helper()
		release, err := runOf(newSource(ctx)).HoldManifest(int(size), entries)
		if (err == nil) != wantHeld || err != nil && !limit.HeldManifests.Met(err) {
			t.Fatalf("%d bytes and %d entries: %v", size, entries, err)
		}
		return release
	}
	release := hold(limit.Manifest.Max, limit.Entries.Max, true)
	hold(limit.Manifest.Max, 0, true) // the heaviest manifest leaves room for another source's
	hold(1<<20, 0, false)
	hold(0, 1<<10, false)
	hold(assuredMemory, 0, true)()
	release()
	release()
	hold(limit.Manifest.Max, limit.Entries.Max, true)
	hold(1<<20, 0, false)
}

func TestASmallSourceEndsWhenItGrows(t *testing.T) {
	s := serveText(200, strings.Repeat("x", 1<<20))
	request := Request{URL: acme, Limit: limit.Manifest}
	for name, grow := range map[string]func(context.Context, *Run) error{
		"held bytes": func(_ context.Context, small *Run) error { return small.Hold(1) },
		"a body":     func(ctx context.Context, _ *Run) error { return Use(ctx, s.Client, request, ignore) },
	} {
		ctx, run := Begin(t.Context())
		ctx, small, finish := run.SmallSource(ctx)
		_, err := Sum(ctx, s.Client, Request{URL: acme + "streamed", Limit: limit.Artifact}, "", nil)
		if err != nil || small.Hold(assuredMemory) != nil || ctx.Err() != nil {
			t.Fatalf("%s: a small source is refused: %v", name, err)
		}
		if err := grow(ctx, small); !errors.Is(err, ErrLarge) || !errors.Is(context.Cause(ctx), ErrLarge) {
			t.Errorf("%s: got %v and %v", name, err, context.Cause(ctx))
		}
		finish()
		if err := run.Hold(limit.Retained.Max); err != nil {
			t.Errorf("%s: not all was released: %v", name, err)
		}
	}
}

func ignore([]byte, *Response) error { return nil }

func TestArrivingBodiesAreBounded(t *testing.T) {
	defer func(was limit.Size) { limit.HeldManifests = was }(limit.HeldManifests)
	limit.HeldManifests.Max = 8 << 20
	synctest.Test(t, func(t *testing.T) {
		s := serve(func(r *http.Request) (*http.Response, error) {
			switch r.URL.Path {
			case "/slow":
				return reply(200, io.MultiReader(io.LimitReader(zeros{}, 4<<20), hanging{r}))
			case "/small":
				return reply(200, io.LimitReader(zeros{}, assuredMemory))
			}
			return reply(200, io.LimitReader(zeros{}, 2<<20))
		})
		ctx := begin(t.Context())
		use := func(path string) error {
			return Use(newSource(ctx), s.Client, Request{URL: acme + path, Limit: limit.Manifest}, ignore)
		}
		var slow sync.WaitGroup
		start := time.Now()
		slow.Go(func() { _ = use("slow?1") })
		synctest.Wait()
		if err := use("large?1"); err != nil {
			t.Errorf("one slow host fails a large body: %v", err)
		}
		slow.Go(func() { _ = use("slow?2") })
		synctest.Wait()
		if err := use("large?2"); !limit.HeldManifests.Met(err) {
			t.Errorf("a body past the limit gives %v", err)
		}
		if err := use("small"); err != nil || time.Since(start) > 0 {
			t.Errorf("a small body gives %v after %v", err, time.Since(start))
		}
		slow.Wait()
		if err := use("large?2"); err != nil {
			t.Errorf("the room of a body that broke off is lost: %v", err)
		}
	})
}

func TestStreamsAreKeptForTheMemoOnlyWhileThereIsRoom(t *testing.T) {
	s, ctx := serveText(200, strings.Repeat("x", 1<<20)), begin(t.Context())
	stream := func() {
		t.Helper()
		if _, err := Do(ctx, s.Client, Request{URL: acme, Limit: limit.Artifact}, io.Discard); err != nil {
			t.Error(err)
		}
	}
	_ = runOf(ctx).spend(memoBytes, limit.Remembered.Max)
	stream()
	runOf(ctx).refund(memoBytes, limit.Remembered.Max)
	stream()
	stream()
	s.wantAsked(t, 2)
}

func TestLargeBodiesAreParsedInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/small" {
				return reply(200, strings.NewReader("ok"))
			}
			return reply(200, io.LimitReader(zeros{}, parsingMemory/2+1))
		})
		ctx := begin(t.Context())
		start := time.Now()
		var wg sync.WaitGroup
		for i := range 3 {
			wg.Go(func() {
				err := Use(ctx, s.Client, Request{URL: fmt.Sprint(acme, i), Limit: limit.Manifest}, func([]byte, *Response) error {
					return sleep(ctx, 2*DefaultTimeout) // for which no other's timeout runs
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		want(ctx, t, s, Request{URL: acme + "small"}, "ok")
		if time.Since(start) > 0 {
			t.Error("a small body had to wait")
		}
		wg.Wait()
		if time.Since(start) != 6*DefaultTimeout {
			t.Errorf("three were parsed in %v", time.Since(start))
		}
		s.wantAsked(t, 3+1)
	})
}

// A dripping body sends size bytes each second.
type dripping struct {
	*http.Request
	size int
}

func (d dripping) Read(p []byte) (int, error) {
	return min(d.size, len(p)), sleep(d.Context(), time.Second)
}

func TestSlowServers(t *testing.T) {
	for outcome, handle := range map[string]func(*http.Request) (*http.Response, error){
		"15s without progress":      func(r *http.Request) (*http.Response, error) { return nil, sleep(r.Context(), time.Hour) },
		"without progress":          func(r *http.Request) (*http.Response, error) { return reply(200, dripping{r, 1}) },
		"10m0s for a whole request": func(r *http.Request) (*http.Response, error) { return reply(200, dripping{r, 4 << 10}) },
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := Do(t.Context(), serve(handle).Client, Request{URL: acme, Limit: limit.Artifact}, io.Discard)
			if !stall.Is(err) || !strings.Contains(err.Error(), outcome) {
				t.Errorf("got %v, want %s", err, outcome)
			}
		})
	}
}

func TestABodyOfManyValuesTakesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := serveText(200, strings.Repeat("0,", parsingMemory/valueWeight)), begin(t.Context())
		start := time.Now()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				_ = Use(ctx, s.Client, Request{URL: acme, Limit: limit.Page}, func([]byte, *Response) error { return sleep(ctx, time.Second) })
			})
		}
		wg.Wait()
		if time.Since(start) != 3*time.Second {
			t.Errorf("three uses of a second took %v", time.Since(start))
		}
	})
}

func TestAPaddedStreamEnds(t *testing.T) {
	s := serveText(200, strings.Repeat(compressed(""), 10_000), "Content-Encoding", "gzip")
	want(t.Context(), t, s, Request{Limit: upTo(1 << 10)}, "limit of 1 KiB")
}

//nolint:bodyclose // the responses are those that the server sends
func TestRetry(t *testing.T) {
	status := func(code int, header ...string) func() (*http.Response, error) {
		return func() (*http.Response, error) { return reply(code, http.NoBody, header...) }
	}
	cutShort := func() (*http.Response, error) {
		return reply(200, io.MultiReader(strings.NewReader("part"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	}
	reset := func() (*http.Response, error) { return nil, &net.OpError{Op: "read", Err: errors.New("reset")} }
	const date = "Fri, 25 Dec 2026 10:00:00 GMT"
	for name, c := range map[string]struct {
		failures int64
		fail     func() (*http.Response, error)
		outcome  string
		wait     time.Duration
	}{
		"5xx":            {3, status(502), "ok", 3500 * time.Millisecond},
		"too often":      {4, status(500), "status 500", 3500 * time.Millisecond},
		"seconds":        {1, status(429, "Retry-After", "7"), "ok", 7 * time.Second},
		"date":           {1, status(503, "Date", date, "Retry-After", "Fri, 25 Dec 2026 10:00:09 GMT"), "ok", 9 * time.Second},
		"past date":      {1, status(503, "Date", date, "Retry-After", "Fri, 25 Dec 2026 09:00:00 GMT"), "ok", 0},
		"negative":       {1, status(503, "Retry-After", "-1"), "ok", time.Second / 2},
		"too long":       {1, status(429, "Retry-After", "3600"), "status 429", 0},
		"an answer":      {1, status(403), "status 403", 0},
		"reset":          {1, reset, "ok", time.Second / 2},
		"body cut short": {1, cutShort, "ok", time.Second / 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			var s *fakeServer
			s = serve(func(*http.Request) (*http.Response, error) {
				if s.asked.Load() <= c.failures {
					return c.fail()
				}
				return reply(200, strings.NewReader("ok"))
			})
			start := time.Now()
			want(Retrying(t.Context()), t, s, Request{}, c.outcome)
			if time.Since(start) != c.wait {
				t.Errorf("%s: waited %v", name, time.Since(start))
			}
			s.asked.Store(0)
			r := Request{URL: acme, Limit: limit.Page, Retry: true}
			if got, _ := Sum(t.Context(), s.Client, r, "", nil); got.Matches([]byte("ok")) != (c.outcome == "ok") {
				t.Errorf("%s: the digest is %s", name, got)
			}
			s.asked.Store(0)
			var streamed strings.Builder
			if _, err := Do(t.Context(), s.Client, r, &streamed); err == nil && streamed.String() != "ok" {
				t.Errorf("%s: streamed %q", name, streamed.String())
			}
		})
	}

	synctest.Test(t, func(t *testing.T) {
		s, ctx := serveText(500, ""), begin(t.Context())
		for _, retry := range []bool{false, true, true} {
			want(ctx, t, s, Request{Retry: retry}, "status 500")
		}
		s.wantAsked(t, 1+4)
	})
}

func TestHTML(t *testing.T) {
	for _, c := range []struct {
		body, contentType string
		isHTML            bool
	}{
		{"\ufeff\n<!DOCTYPE html>", "application/json", true},
		{"<meta charset=utf-8>", "text/html; charset=utf-8", true},
		{"{}", "text/html", false},
		{"<?xml version='1.0'?>", "text/xml", false},
	} {
		s := serveText(200, c.body, "Content-Type", c.contentType)
		r := Request{URL: acme, Limit: limit.Page, RefuseHTML: true}
		_, _, err := Get(t.Context(), s.Client, r)
		_, otherErr := Sum(t.Context(), s.Client, r, catalog.Sum(nil), nil)
		_, pinnedErr := Sum(t.Context(), s.Client, r, catalog.Sum([]byte(c.body)), nil)
		if errors.Is(err, ErrHTML) != c.isHTML || errors.Is(otherErr, ErrHTML) != c.isHTML || pinnedErr != nil {
			t.Errorf("%q: %v, %v, %v", c.body, err, otherErr, pinnedErr)
		}
		if c.isHTML && !errors.Is(err, problem.ErrUnavailable) {
			t.Errorf("%v is no outage", err)
		}
	}
}

func TestAcceptStaysOneHeader(t *testing.T) {
	s := serve(func(r *http.Request) (*http.Response, error) {
		return reply(200, strings.NewReader(r.Header.Get("Accept")))
	})
	want(t.Context(), t, s, Request{Accept: "a/b"}, "a/b")
	want(t.Context(), t, s, Request{Accept: "a/b\r\nCookie: x"}, "")
}
