package watch_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/tlog"
)

// logSwitch is no page. The log is down while it is.
const logSwitch = "the log"

// A releaseLog is a log that the consumer trusts and reads.
type releaseLog struct {
	web *web
	mu  sync.Mutex
	log *testlog.Log
}

func (w *web) trustLog(opts *gate.Options) *releaseLog {
	l := &releaseLog{web: w, log: testlog.New(w.t)}
	opts.Log = l.log.Policy()
	opts.Releases = tlog.NewReader(func(ctx context.Context, path string) ([]byte, error) {
		if w.get(logSwitch) == down {
			return nil, problem.Unavailable.Errorf("%s: status 503", path)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.log.Read(ctx, path)
	})
	return l
}

// add logs a manifest, and serves its proof.
func (l *releaseLog) add(url string, manifest value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log.Append(l.log.Leaf(manifest, time.Now(), tlog.Evidence{}))
	checkpoint := l.log.Checkpoint()
	proof, err := l.log.Reader().Proof(l.web.t.Context(), checkpoint, checkpoint.Size-1)
	testpub.WantError(l.web.t, err, "")
	l.web.put(url+claims.ProofSuffix, string(proof))
}

// publisher serves the keys of another domain than acme.example.
func (w *web) publisher(domain string) *testpub.Signer {
	signer := testpub.NewSigner(w.t, domain)
	w.put("https://"+domain+"/.well-known/did.json", signer.Document())
	return signer
}

// pin returns a lock of what a source serves now.
func (w *web) pin(opts gate.Options, source string) *policy.Lock {
	path := filepath.Join(w.t.TempDir(), "ard.lock")
	opts.Log, opts.Releases = nil, nil
	_, err := gate.Pin(w.t.Context(), opts, gate.PinOptions{Path: path}, gate.Source{Name: source})
	testpub.WantError(w.t, err, "")
	data, err := os.ReadFile(path)
	testpub.WantError(w.t, err, "")
	lock, err := policy.ParseLock(data)
	testpub.WantError(w.t, err, "")
	return lock
}
