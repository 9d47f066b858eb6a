//go:build !windows

package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/log/logapi"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testledger"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

// A load is clients that send release after release, and send again what was
// not acknowledged.
type load struct {
	*fleet
	next    atomic.Int64
	pending [24]*catalog.Manifest

	mu           sync.Mutex
	acknowledged map[uint64]catalog.Digest
}

func (l *load) send(ctx context.Context, worker int, client logapi.Client, added *atomic.Bool) {
	for ctx.Err() == nil {
		if l.pending[worker] == nil {
			l.pending[worker], _ = testledger.Release(l.t, l.acme, int(l.next.Add(1)), 1)
		}
		r, err := client.Append(ctx, l.pending[worker], nil)
		if err != nil {
			return
		}
		l.mu.Lock()
		if l.acknowledged[r.Index] != "" {
			l.t.Errorf("index %d was given twice", r.Index)
		}
		l.acknowledged[r.Index], l.pending[worker] = r.Leaf.Manifest, nil
		l.mu.Unlock()
		if r.Added {
			added.Store(true)
		}
	}
}

// killDuring runs the load against processes, and kills them some time after it has begun to succeed.
func (l *load) killDuring(after time.Duration, processes ...*testledger.Process) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	var added atomic.Bool
	for worker := range l.pending {
		client := l.client(processes[worker%len(processes)])
		wg.Go(func() { l.send(ctx, worker, client, &added) })
	}
	processes[0].Until("a new release", added.Load)
	time.Sleep(after)
	for _, p := range processes {
		p.Stop()
	}
}

// check verifies the log, that it continues an earlier checkpoint, and that it lost nothing.
func (l *load) check(location string, before tlog.Checkpoint) tlog.Checkpoint {
	c, leaves := testledger.Check(l.t, location, testledger.Policy(l.t, l.key, ""))
	if before.Size > 0 {
		must(l.t, tlog.Open(location, nil).Consistent(l.t.Context(), before, c))
	}
	for index, digest := range l.acknowledged {
		if index >= c.Size || leaves[index].Manifest != digest {
			l.t.Fatalf("the release acknowledged at index %d is lost", index)
		}
	}
	return c
}

func TestKillLosesNoAcknowledgedRelease(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	l := &load{fleet: newFleet(t, "--dir", dir, "--init"), acknowledged: map[uint64]catalog.Digest{}}
	rounds, random := 50, rand.New(rand.NewPCG(1, 2))
	if testing.Short() {
		rounds = 5
	}
	var c tlog.Checkpoint
	for range rounds {
		// The product favours the first moments, in which the next batch is written.
		after := time.Duration(random.Float64() * random.Float64() * float64(120*time.Millisecond))
		l.killDuring(after, l.launch(), l.launch())
		c = l.check(dir, c)
	}
	t.Logf("%d releases acknowledged, %d logged", len(l.acknowledged), c.Size)
}

func TestStopFinishesWhatIsUnderWay(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "--dir", t.TempDir(), "--init")
	asked, answer := make(chan struct{}), make(chan struct{})
	f.sites.Handle(testledger.DIDURL, func(w http.ResponseWriter, r *http.Request) {
		close(asked)
		select {
		case <-answer:
			_, _ = io.WriteString(w, f.acme.Document())
		case <-r.Context().Done():
		}
	})
	p := f.launch()
	client, result := f.client(p), make(chan error, 1)
	m, _ := testledger.Release(t, f.acme, 0, 1)
	go func() {
		_, err := client.Append(t.Context(), m, nil)
		result <- err
	}()
	select {
	case <-asked:
	case err := <-result:
		t.Fatal(err)
	}
	must(t, p.Signal(syscall.SIGTERM))
	p.Await(`"stopping"`)
	close(answer)
	must(t, errors.Join(<-result, p.Wait()))
}

func TestWitnessDownIsNamedToTheClient(t *testing.T) {
	t.Parallel()
	witness, policy := testledger.NewWitness(t, "w1"), filepath.Join(t.TempDir(), "policy")
	must(t, os.WriteFile(policy, []byte(witness.Line+"quorum w1\n"), 0o600))
	witness.Status.Store(http.StatusBadGateway)
	f := newFleet(t, "--dir", t.TempDir(), "--init", "--log-policy", policy, "--timeout=6s")
	client := f.client(f.launch())
	client.Policy = testledger.Policy(t, f.key, witness.Line+"quorum w1")
	m, _ := testledger.Release(t, f.acme, 0, 1)
	if _, err := client.Append(t.Context(), m, nil); err == nil || !strings.Contains(err.Error(), "witness w1 answered with status 502") {
		t.Errorf("got %v", err)
	}
	witness.Status.Store(0)
	if r, err := client.Append(t.Context(), m, nil); err != nil || r.Added || r.WitnessedAt.IsZero() {
		t.Errorf("%+v, error %v", r, err)
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	f, key := newFleet(t, "--dir", t.TempDir(), "--init"), testpub.NewKey(t)
	cert := f.sites.CA.Issue(key.Public(), &x509.Certificate{DNSNames: []string{testledger.Origin}, NotAfter: time.Now().Add(time.Hour)})
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	both := filepath.Join(t.TempDir(), "tls.pem")
	must(t, os.WriteFile(both, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...), 0o600))
	client, network := f.client(f.launch("--tls-cert", both, "--tls-key", both)), f.sites.Config()
	network.ConnectTo["*"] = strings.TrimPrefix(client.URL, "http://")
	client.URL, client.HTTPClient = "https://"+testledger.Origin, fetch.NewClient(network)
	m, _ := testledger.Release(t, f.acme, 0, 1)
	_, err = client.Append(t.Context(), m, nil)
	must(t, err)
}
