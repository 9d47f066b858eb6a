//go:build !windows

package logapi

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/verify"
)

// BenchmarkAdmit sends releases of ten entries and their ten artifacts over
// HTTP, and compares the rate at which they are acknowledged with that at which
// the same twelve blobs can be written and synced, by few or by many writers,
// whichever is faster. The clients and the publisher's server share the
// machine with the log.
func BenchmarkAdmit(b *testing.B) {
	const releases, clients = 2000, 256
	s := newService(b, 0, Options{ClientRate: -1, HostRate: -1})
	gatherer := evidence.NewGatherer(verify.Options{HTTPClient: s.sites.Client()})
	var ours, baseline time.Duration
	for round := range b.N {
		requests, blobs := make([]fetch.Request, releases), make([][][]byte, releases)
		for i := range releases {
			m, artifacts := testledger.Release(b, s.acme, round*releases+i, 10)
			contentType, form, err := encodeForm(m, artifacts)
			must(b, err)
			requests[i] = fetch.Request{URL: s.URL + "/add", Method: http.MethodPost, Header: http.Header{"Content-Type": {contentType}}, Body: form, Limit: limit.Proof, Typed: true}
			e, err := gatherer.Snapshot(b.Context(), m)
			must(b, err)
			signed, err1 := m.SignedBytes()
			stored, err2 := e.Marshal()
			must(b, errors.Join(err1, err2))
			blobs[i] = append(artifacts, signed, stored)
		}
		baseline += min(timeBlobs(b, blobs, 16), timeBlobs(b, blobs, clients))
		start := time.Now()
		must(b, parallel.Try(b.Context(), releases, clients, func(i int) error {
			_, _, err := fetch.Get(b.Context(), nil, requests[i])
			return err
		}))
		ours += time.Since(start)
	}
	if c, _ := testledger.Check(b, s.dir, s.Policy); c.Size != uint64(b.N*releases) {
		b.Fatalf("%d leaves", c.Size)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*releases)/ours.Seconds(), "releases/s")
	b.ReportMetric(float64(b.N*releases)/baseline.Seconds(), "blobs-alone/s")
	b.ReportMetric(baseline.Seconds()/ours.Seconds(), "of-baseline")
}

func timeBlobs(b *testing.B, releases [][][]byte, writers int) time.Duration {
	dir, start := b.TempDir(), time.Now()
	must(b, parallel.Try(b.Context(), len(releases), writers, func(i int) error { return writeAndSync(dir, releases[i]) }))
	return time.Since(start)
}

func writeAndSync(dir string, blobs [][]byte) error {
	for _, data := range blobs {
		f, err := os.Create(filepath.Join(dir, string(catalog.Sum(data))))
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
