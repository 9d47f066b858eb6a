//go:build !windows

package logapi

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

var must = testledger.Must

// A service is a log of some leaves behind a handler, and a publisher that it accepts.
type service struct {
	*handler
	tb    testing.TB
	dir   string
	key   *logkey.Key
	sites *testpub.Server
	acme  *testpub.Signer
	Client
}

func newService(tb testing.TB, leaves int, opts Options) *service {
	s := &service{tb: tb, dir: tb.TempDir(), key: testledger.NewKey(tb), sites: testpub.NewServer(tb)}
	s.acme = s.sites.Publisher(testledger.Host)
	folder, err := ledger.Folder(s.dir)
	must(tb, err)
	if must(tb, ledger.Init(tb.Context(), folder, s.key)); leaves > 0 {
		testledger.Grow(tb, s.dir, s.key, leaves)
	}
	log, err := ledger.Open(tb.Context(), folder, ledger.Options{Key: s.key, Verify: verify.Options{HTTPClient: s.sites.Client()}})
	must(tb, err)
	tb.Cleanup(func() { must(tb, log.Close()) })
	opts.Accept = append(opts.Accept, testledger.Host)
	h, err := NewHandler(log, opts)
	must(tb, err)
	s.handler = h.(*handler)
	server := httptest.NewServer(s.handler)
	tb.Cleanup(server.Close)
	s.Client = Client{URL: server.URL, Policy: testledger.Policy(tb, s.key, ""), Note: func(string) {}}
	return s
}

func (s *service) release(n int) *catalog.Manifest {
	m, _ := testledger.Release(s.tb, s.acme, n, 1)
	return m
}

// want makes a request, and checks the status and a part of the body.
func (s *service) want(r *http.Request, status int, part string) *httptest.ResponseRecorder {
	s.tb.Helper()
	w := httptest.NewRecorder()
	if s.ServeHTTP(w, r); w.Code != status || !strings.Contains(w.Body.String(), part) {
		s.tb.Errorf("%s %s: %d %.300q, want %d with %q", r.Method, r.URL, w.Code, w.Body, status, part)
	}
	return w
}

func get(path string) *http.Request { return httptest.NewRequest(http.MethodGet, path, nil) }

func post(body string) *http.Request {
	return httptest.NewRequest(http.MethodPost, "/add", strings.NewReader(body))
}

func TestAppendOverHTTP(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{})
	skipped := s.release(9)
	m, artifacts := testledger.Release(t, s.acme, 0, 2)
	s.acme.IssuedAt = s.acme.IssuedAt.Add(time.Second)
	newer := s.release(1)
	for i, step := range []struct {
		m                 *catalog.Manifest
		index             uint64
		added, superseded bool
	}{{m, 0, true, false}, {m, 0, false, false}, {newer, 1, true, false}, {m, 0, false, true}} {
		r, err := s.Append(t.Context(), step.m, artifacts)
		if err != nil || r.Index != step.index || r.Added != step.added || r.Superseded != step.superseded {
			t.Fatalf("step %d: %+v, error %v", i, r, err)
		}
	}
	s.want(get("/"+tlog.BlobPath(catalog.Sum(artifacts[1]))), http.StatusOK, string(artifacts[1]))
	s.want(post(newer.Text()), http.StatusOK, "c2sp.org/tlog-proof@v1")
	s.want(post(skipped.Text()), http.StatusConflict, "sign --force")
	_, err := s.Append(t.Context(), skipped, nil)
	if problem.KindOf(err) != problem.Refused || !strings.Contains(problem.HintOf(err), "sign --force") {
		t.Errorf("the client says %v", err)
	}
	testledger.Check(t, s.URL, s.Policy)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{Accept: []string{"gone.example"}, MaxBody: 2 << 20})
	by := func(domain string) string { return string(testpub.NewSigner(t, domain).Snapshot(testpub.Manifest())) }
	s.want(post(by("sub.acme.example")), http.StatusForbidden, "does not accept releases of sub.acme.example")
	if asked := s.sites.Requests(); len(asked) > 0 {
		t.Errorf("a host that is not accepted made the log ask for %q", asked)
	}
	s.want(post(by("gone.example")), http.StatusBadGateway, "did.json")
	s.want(post(by(testledger.Host)), http.StatusUnprocessableEntity, "signature_invalid")
	s.want(post(`{"entries":[]}`), http.StatusUnprocessableEntity, "no root signature")
	s.want(post(`{"entries":`), http.StatusBadRequest, "the manifest")
	s.want(get("/add"), http.StatusMethodNotAllowed, "use POST")
	s.want(httptest.NewRequest(http.MethodPut, "/checkpoint", nil), http.StatusMethodNotAllowed, "use GET")

	declared, endless := post(""), httptest.NewRequest(http.MethodPost, "/add", spaces{})
	declared.ContentLength = 2<<20 + 1
	s.want(declared, http.StatusRequestEntityTooLarge, "log request size limit of 2 MiB")
	s.want(endless, http.StatusRequestEntityTooLarge, "log request size limit of 2 MiB")

	part := func(name, content string) string {
		return "--b\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n" + content + "\r\n"
	}
	manifest := part(manifestPart, s.release(0).Text())
	for form, want := range map[string]string{
		"--b--":                       "has no part named",
		manifest + manifest + "--b--": "has one part named",
		manifest + part("x", ""):      "has one part named",
		manifest:                      "EOF",
		manifest + part(artifactPart, strings.Repeat("x", 1<<20+1)) + "--b--": "logged artifact size limit",
	} {
		r := post(form)
		r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
		s.want(r, http.StatusBadRequest, want)
	}
	if c, _ := testledger.Check(t, s.dir, s.Policy); c.Size != 0 || !s.memory.TryAcquire(minBudget) {
		t.Errorf("%d leaves, or not all bytes were refunded", c.Size)
	}
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte(" "), len(p))), nil }

func TestClientRate(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{ClientRate: 1})
	from := func(addr, forwarded string) *http.Request {
		r := post("")
		r.RemoteAddr = addr
		r.Header.Set("X-Forwarded-For", forwarded)
		return r
	}
	s.want(from("192.0.2.1:1", ""), http.StatusBadRequest, "")
	if w := s.want(from("192.0.2.1:2", "192.0.2.9"), http.StatusTooManyRequests, "this client"); w.Header().Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	s.want(from("[2001:db8::1]:1", ""), http.StatusBadRequest, "")
	s.want(from("[2001:db8::2]:1", ""), http.StatusTooManyRequests, "")
	s.ClientHeader = "X-Forwarded-For"
	s.want(from("192.0.2.1:3", "192.0.2.7, 192.0.2.9"), http.StatusBadRequest, "")
	s.want(from("192.0.2.1:4", "192.0.2.8, 192.0.2.9"), http.StatusTooManyRequests, "")
}

func TestOnlyAHostSpendsItsRate(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{HostRate: 2, Accept: []string{"*"}})
	first := s.release(0).Text()
	for range 3 {
		s.want(post(first), http.StatusOK, "index 0")
		s.want(post(string(jsondoc.Value(first).Set("n", "7"))), http.StatusUnprocessableEntity, "")
	}
	s.want(post(s.release(1).Text()), http.StatusOK, "index 1")
	s.want(post(s.release(2).Text()), http.StatusTooManyRequests, "acme.example has logged too many")
	s.want(post(string(s.sites.Publisher("other.example").Snapshot(testpub.Manifest()))), http.StatusOK, "index 2")
}

func TestLimiterRefillsAndForgets(t *testing.T) {
	l, now := newLimiter(1), time.Now()
	must(t, l.allow("a", "", now))
	if _, wait := statusOf(l.allow("a", "", now.Add(20*time.Second))); wait.Round(time.Second) != 40*time.Second {
		t.Errorf("told to wait %v", wait)
	}
	must(t, l.allow("a", "", now.Add(time.Minute)))
	if must(t, l.allow("b", "", now.Add(time.Hour))); len(l.buckets) != 1 {
		t.Errorf("%d buckets", len(l.buckets))
	}
}

func TestLargeManifestsTakeTurns(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{})
	small := s.release(0).Text()
	large := small + strings.Repeat(" ", heavyBytes)
	s.heavy.Lock()
	s.want(post(large), http.StatusServiceUnavailable, "busy")
	s.want(post(small), http.StatusOK, "tlog-proof")
	s.heavy.Unlock()
	s.want(post(large), http.StatusOK, "tlog-proof")
}

func TestPushback(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{})
	m := s.release(0)
	s.memory.TryAcquire(minBudget - requestCharge) // room for a request, and not for its body
	s.want(post(m.Text()), http.StatusServiceUnavailable, "busy")
	s.memory.TryAcquire(1)
	if w := s.want(post(""), http.StatusServiceUnavailable, "busy"); w.Header().Get("Retry-After") != "1" {
		t.Errorf("header: %v", w.Header())
	}
	retries := 0
	s.Note = func(string) { retries++; s.memory.Release(minBudget - requestCharge + 1) }
	if _, err := s.Append(t.Context(), m, nil); err != nil || retries != 1 {
		t.Errorf("%d retries, error %v", retries, err)
	}
}

func TestTooLargeIsSentWithoutArtifacts(t *testing.T) {
	t.Parallel()
	s := newService(t, 0, Options{MaxBody: 16 << 10})
	var note string
	s.Note = func(message string) { note = message }
	if r, err := s.Append(t.Context(), s.release(0), [][]byte{make([]byte, 16<<10)}); err != nil || !r.Added || !strings.Contains(note, "without its artifacts") {
		t.Errorf("note %q, error %v", note, err)
	}
}

func TestServesOnlyThePublishedLog(t *testing.T) {
	t.Parallel()
	s := newService(t, 300, Options{})
	files := testledger.Files(t, s.dir)
	for _, debris := range []string{"tile/0/001", "tile/0/001.p/7", "tile/0/001.p/45", "tile/entries/001.p/7", "tile/entries/002", "notes.txt", "blob/sha256/x"} {
		path := filepath.Join(s.dir, debris)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, make([]byte, 8192), 0o600)))
	}
	var bundle api.EntryBundle
	must(t, bundle.UnmarshalText([]byte(files["tile/entries/001.p/44"])))
	for path, want := range map[string]string{
		"checkpoint":           files["checkpoint"],
		"tile/0/000":           files["tile/0/000"],
		"tile/0/000.p/3":       files["tile/0/000"][:3*32],
		"tile/0/001.p/7":       files["tile/0/001.p/44"][:7*32],
		"tile/1/000.p/1":       files["tile/1/000.p/1"],
		"tile/entries/001.p/7": files["tile/entries/001.p/44"][:2*7+len(bytes.Join(bundle.Entries[:7], nil))],
	} {
		w, cache := s.want(get("/"+path), http.StatusOK, ""), "public, max-age=31536000, immutable"
		if path == "checkpoint" {
			cache = "no-cache"
		}
		if w.Body.String() != want || w.Header().Get("Cache-Control") != cache || w.Header().Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: %d bytes, want %d; header %v", path, w.Body.Len(), len(want), w.Header())
		}
	}
	for _, path := range []string{
		"", "tile/", "tile/0/001", "tile/0/001.p/45", "tile/entries/002", "tile/1/000", "tile/8/000.p/1", "tile/0/0", "tile/0/x000/000", "tile/0/000.p/03",
		".state/treeState", "tile/../.state/index", "blob/sha256/../../notes.txt", "notes.txt", "blob/sha256/x", "blob/sha256/", tlog.BlobPath(catalog.Sum(nil)),
	} {
		if w := s.want(get("/"+path), http.StatusNotFound, ""); w.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("%s: header %v", path, w.Header())
		}
	}
}

func TestStorageFaultsStayInTheOperatorsLog(t *testing.T) {
	t.Parallel()
	var logged bytes.Buffer
	s := newService(t, 1, Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	s.want(get("/healthz"), http.StatusOK, "ok")
	must(t, os.Remove(filepath.Join(s.dir, ".state", "treeState")))
	for _, r := range []*http.Request{get("/healthz"), post(s.release(0).Text())} {
		if w := s.want(r, http.StatusInternalServerError, "storage failed"); strings.Contains(w.Body.String(), s.dir) {
			t.Errorf("the client is told %s", w.Body)
		}
	}
	if !strings.Contains(logged.String(), "treeState") {
		t.Errorf("the operator is told %s", &logged)
	}
}

func TestTesseraClientVerifiesTheLog(t *testing.T) {
	t.Parallel()
	s := newService(t, 510, Options{})
	before, err := tlog.Open(s.dir, nil).Checkpoint(t.Context(), s.Policy)
	must(t, err)
	var receipt ledger.Receipt
	for n := range 4 {
		receipt, err = s.Append(t.Context(), s.release(n), nil)
		must(t, err)
	}
	root, err := url.Parse(s.URL)
	must(t, err)
	remote, err := client.NewHTTPFetcher(root, nil)
	must(t, err)
	verifier, err := note.NewVerifier(s.key.VKey)
	must(t, err)
	leaf, err := receipt.Leaf.Marshal()
	must(t, err)
	hasher := rfc6962.DefaultHasher
	for _, f := range []fsck.Fetcher{remote, client.FileFetcher{Root: s.dir}} {
		c, _, _, err := client.FetchCheckpoint(t.Context(), f.ReadCheckpoint, verifier, testledger.Origin)
		must(t, err)
		builder, err := client.NewProofBuilder(t.Context(), c.Size, f.ReadTile)
		must(t, err)
		path, err := builder.InclusionProof(t.Context(), receipt.Index)
		must(t, errors.Join(err, proof.VerifyInclusion(hasher, receipt.Index, c.Size, hasher.HashLeaf(leaf), path, c.Hash)))
		path, err = builder.ConsistencyProof(t.Context(), before.Size, c.Size)
		must(t, errors.Join(err, proof.VerifyConsistency(hasher, before.Size, c.Size, path, before.Root, c.Hash)))
		must(t, fsck.New(testledger.Origin, verifier, f, leafHashes, fsck.Opts{N: 16}).Check(t.Context()))
	}
}

func leafHashes(data []byte) (hashes [][]byte, err error) {
	var bundle api.EntryBundle
	err = bundle.UnmarshalText(data)
	for _, leaf := range bundle.Entries {
		hashes = append(hashes, rfc6962.DefaultHasher.HashLeaf(leaf))
	}
	return hashes, err
}

func TestClientBelievesOnlyTheProof(t *testing.T) {
	t.Parallel()
	s, stranger := newService(t, 0, Options{}), newService(t, 0, Options{})
	m := s.release(0)
	stranger.sites.Put(testledger.DIDURL, s.acme.Document())
	ofAnother, err := s.Append(t.Context(), s.release(1), nil)
	must(t, err)
	byAnother, err := stranger.Append(t.Context(), m, nil)
	must(t, err)
	for name, c := range map[string]struct {
		status           int
		retryAfter, body string
		requests         int
		kind             problem.Kind
		want             string
	}{
		"another release": {200, "", string(ofAnother.Proof), 1, problem.Refused, "not of this manifest"},
		"another log":     {200, "", string(byAnother.Proof), 1, problem.Refused, "not signed by a trusted key"},
		"a page":          {200, "", "<html>", 1, problem.Refused, "malformed"},
		"a static host":   {405, "", "<html>", 1, problem.Unavailable, "static copy"},
		"always busy":     {503, "0", `{"detail":"busy"}`, maxAttempts, problem.Unavailable, "busy"},
		"a long wait":     {429, "86400", `{"detail":"slow down"}`, 1, problem.Unavailable, "slow down"},
		"a far date":      {429, "Fri, 01 Jan 2100 00:00:00 GMT", `{"detail":"slow down"}`, 1, problem.Unavailable, "slow down"},
	} {
		host := testpub.NewServer(t)
		host.Handle("https://log.example/add", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", c.retryAfter)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		s.URL, s.HTTPClient = "https://log.example/", host.Client()
		_, err := s.Append(t.Context(), m, nil)
		if err == nil || problem.KindOf(err) != c.kind || !strings.Contains(problem.Describe(err), c.want) || len(host.Requests()) != c.requests {
			t.Errorf("%s: %d requests, error %v", name, len(host.Requests()), err)
		}
	}
}

func FuzzReadSubmission(f *testing.F) {
	contentType, form, err := encodeForm(testpub.Parse(f, testpub.Manifest()), [][]byte{{1}})
	must(f, err)
	f.Add(contentType, form)
	f.Add("application/json", []byte(`{"entries":[]}`))
	f.Fuzz(func(t *testing.T, contentType string, body []byte) {
		s, err := readSubmission(contentType, bytes.NewReader(body))
		if err != nil {
			return
		}
		contentType, form, err := encodeForm(s.Manifest, s.Artifacts)
		must(t, err)
		if again, err := readSubmission(contentType, bytes.NewReader(form)); err != nil || again.Manifest.JSON() != s.Manifest.JSON() || len(again.Artifacts) != len(s.Artifacts) {
			t.Errorf("it does not survive a round trip: %v", err)
		}
	})
}
