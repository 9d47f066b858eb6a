//go:build !windows

package logapi

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestHangingPublisherHoldsUpNobody(t *testing.T) {
	t.Parallel()
	const slow = "slow.example"
	s := newService(t, 0, Options{Accept: []string{slow}, ClientRate: -1})
	unblock := make(chan struct{})
	s.sites.Handle("https://slow.example/.well-known/did.json", func(http.ResponseWriter, *http.Request) { <-unblock })
	small := string(testpub.NewSigner(t, slow).Snapshot(testpub.Manifest()))
	padding := strings.Repeat(" ", heavyBytes)

	var hanging sync.WaitGroup
	var waiting int64
	send := func(body string) {
		hanging.Go(func() { s.ServeHTTP(httptest.NewRecorder(), post(body)) })
		waiting += waitingCharge + int64(len(body))
		for s.waitingBytes(slow) < waiting && t.Context().Err() == nil {
			runtime.Gosched()
		}
	}
	// One large manifest, and more small ones than the budget has room to work on.
	send(small + padding)
	for range minBudget/requestCharge + 1 {
		send(small)
	}
	s.want(post(s.release(0).Text()), http.StatusOK, "tlog-proof")
	s.want(post(s.release(1).Text()+padding), http.StatusOK, "tlog-proof")
	s.want(post(small+strings.Repeat(padding, 8)), http.StatusServiceUnavailable, "releases of slow.example are waiting")

	close(unblock)
	hanging.Wait()
	if !s.memory.TryAcquire(minBudget) || len(s.waiting.bytes) != 0 {
		t.Errorf("not all bytes were refunded, or %v wait", s.waiting.bytes)
	}
}

func (s *service) waitingBytes(host string) int64 {
	s.waiting.mu.Lock()
	defer s.waiting.mu.Unlock()
	return s.waiting.bytes[host]
}

func TestReadiness(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{})
	s.want(get("/readyz"), http.StatusOK, "ok")

	// A file in the place of this folder fails every write, even root's.
	incoming := filepath.Join(s.dir, ".state", "incoming")
	must(t, os.RemoveAll(incoming))
	must(t, os.WriteFile(incoming, nil, 0o600))
	s.want(post(s.release(0).Text()), http.StatusInternalServerError, "storage failed")
	s.want(get("/healthz"), http.StatusOK, "ok")
	if w := s.want(get("/readyz"), http.StatusServiceUnavailable, "storage failed"); strings.Contains(w.Body.String(), s.dir) {
		t.Errorf("a client is told %s", w.Body)
	}

	must(t, os.Remove(incoming))
	s.want(get("/readyz"), http.StatusOK, "ok")
	must(t, s.log.Close())
	s.want(get("/readyz"), http.StatusServiceUnavailable, "shutting down")
}

func TestProxyAnswers(t *testing.T) {
	t.Parallel()
	m, _ := testledger.Release(t, testpub.NewSigner(t, testledger.Host), 0, 1)
	for status, want := range map[int]struct {
		kind problem.Kind
		hint string
	}{
		http.StatusRequestEntityTooLarge: {problem.Refused, "size limit"},
		http.StatusTooManyRequests:       {problem.Unavailable, "rate of requests"},
		http.StatusBadGateway:            {problem.Unavailable, "the log is down"},
		http.StatusMethodNotAllowed:      {problem.Unavailable, "static copy"},
	} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "0")
			http.Error(w, "<html>", status)
		}))
		_, err := Client{URL: proxy.URL, Note: func(string) {}}.Append(t.Context(), m, nil)
		proxy.Close()
		if problem.KindOf(err) != want.kind || !strings.Contains(problem.HintOf(err), want.hint) {
			t.Errorf("status %d: %s", status, problem.Describe(err))
		}
	}
}
