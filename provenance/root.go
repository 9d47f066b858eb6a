package provenance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/theupdateframework/go-tuf/v2/metadata"
	"golang.org/x/sync/semaphore"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// parseRoots reads one trusted root, or several in a row. It returns at least one.
func parseRoots(data []byte) ([]*root.TrustedRoot, error) {
	if err := limit.SigstoreRoot.Check(int64(len(data))); err != nil {
		return nil, err
	}
	data, err := text.Decode(data)
	if err != nil {
		return nil, err
	}
	var roots []*root.TrustedRoot
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for {
		rest := bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n")
		if len(rest) == 0 && len(roots) > 0 {
			return roots, nil
		}
		linesAbove := func() int { return bytes.Count(data[:len(data)-len(rest)], []byte("\n")) }
		value, err := decoder.ReadValue()
		if err != nil {
			// jsondoc has the plainer words, and the blank lines keep its positions true.
			_, cause := jsondoc.ParseUTF8(append(bytes.Repeat([]byte("\n"), linesAbove()), rest...))
			return nil, fmt.Errorf("the root on line %d: %w", linesAbove()+1, cmp.Or(cause, err))
		}
		trusted, err := root.NewTrustedRootFromJSON(value)
		if err != nil {
			return nil, fmt.Errorf("the root on line %d: %w", linesAbove()+1, err)
		}
		roots = append(roots, trusted)
	}
}

const (
	// cacheDays is how long the cache on disk is used without asking the mirror.
	cacheDays = 1
	// rereadAfter is how long a root is used before the cache is consulted again.
	rereadAfter = time.Hour
	// retryAfter is how long a failure is remembered, so that an outage costs
	// a run one timeout and not one for each entry.
	retryAfter = time.Minute
)

// A tufSource keeps the trusted root of a TUF repository current.
type tufSource struct {
	mirror      string
	initialRoot []byte // TUF's own root.json, from which all later ones are verified
	client      *http.Client
	cacheDir    string
	now         func() time.Time

	lock    *semaphore.Weighted // a mutex that a cancelled caller stops waiting for
	trusted []*root.TrustedRoot
	err     error
	until   time.Time // when trusted or err goes out of date
}

func newTUFSource(client *http.Client, cacheDir string, now func() time.Time) *tufSource {
	return &tufSource{
		mirror:      tuf.DefaultMirror,
		initialRoot: tuf.DefaultRoot(),
		client:      client,
		cacheDir:    cacheDir,
		now:         now,
		lock:        semaphore.NewWeighted(1),
	}
}

// trustedRoots returns the current root. An old one never stands in for it,
// since the root is also how Sigstore retires a key.
func (s *tufSource) trustedRoots(ctx context.Context) ([]*root.TrustedRoot, error) {
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.lock.Release(1)
	if s.now().Before(s.until) {
		return s.trusted, s.err
	}

	trusted, err := s.load(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err() // which says nothing of the mirror
	}
	s.trusted, s.err = trusted, err
	s.until = s.now().Add(rereadAfter)
	if err != nil {
		s.until = s.now().Add(retryAfter)
	}
	return trusted, err
}

func (s *tufSource) load(ctx context.Context) ([]*root.TrustedRoot, error) {
	data, err := fetch.Kept(ctx, "sigstore-root", limit.SigstoreRoot, func() ([]byte, error) { return s.download(ctx) })
	if err != nil {
		return nil, err
	}
	return parseRoots(data)
}

// download returns the trusted root as TUF has verified it, from the cache or the mirror.
func (s *tufSource) download(ctx context.Context) ([]byte, error) {
	cacheDir, cacheErr := writableCache(s.cacheDir)
	client, err := tuf.New(&tuf.Options{
		RepositoryBaseURL: s.mirror,
		Root:              s.initialRoot,
		Fetcher:           fetcher{ctx: ctx, client: s.client},
		CachePath:         cacheDir,
		CacheValidity:     cacheDays,
		DisableLocalCache: cacheErr != nil, // as in a container with no writable folder
	})
	if err != nil {
		return nil, withoutPrefixes(err)
	}
	data, err := client.GetTarget("trusted_root.json")
	return data, withoutPrefixes(err)
}

// writableCache creates dir, or the default if dir is empty, and tries it.
func writableCache(dir string) (string, error) {
	if dir == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(userCache, "ardsign", "sigstore")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	probe, err := os.MkdirTemp(dir, "probe")
	if err != nil {
		return "", err
	}
	return dir, os.Remove(probe)
}

// A fetcher makes TUF's requests through our client. It holds a context because
// go-tuf passes none.
type fetcher struct {
	ctx    context.Context
	client *http.Client
}

// A downloadError is a request of TUF's that failed.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }

// DownloadFile implements go-tuf's Fetcher.
func (f fetcher) DownloadFile(url string, maxLength int64, _ time.Duration) ([]byte, error) {
	body, _, err := fetch.Get(f.ctx, f.client, fetch.Request{
		URL:   url,
		Limit: limit.Size{Name: "TUF file size", Max: maxLength},
		Fresh: true, // a root of trust never comes from kept evidence
	})
	if fetch.IsNotFound(err) {
		// This is how go-tuf learns that there is no newer root.json.
		return nil, &metadata.ErrDownloadHTTP{StatusCode: http.StatusNotFound, URL: url}
	}
	if err != nil {
		return nil, downloadError{err}
	}
	return body, nil
}

// withoutPrefixes returns the failed request in err, if that is its cause,
// without the "failed to" of each layer above it.
func withoutPrefixes(err error) error {
	if download, ok := errors.AsType[downloadError](err); ok {
		return download.error
	}
	return err
}
