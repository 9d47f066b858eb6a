package watch_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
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

const (
	partner     = "partner.example"
	partnerRoot = "https://partner.example/.well-known/ard.json"
	nestedURL   = "https://acme.example/more.json"
	oneTool     = `{"tools":[{"name":"a"}]}`
)

// startAt watches some sources, and not acme.example unless that is among them.
func (w *web) startAt(opts watch.Options, sources ...string) {
	opts.Refresh = refresh
	if opts.Gate.Policy == nil {
		opts.Gate = w.gate(allowAll)
	}
	for _, name := range sources {
		opts.Sources = append(opts.Sources, gate.Source{Name: name})
	}
	var err error
	w.Watcher, err = watch.New(opts)
	testpub.WantError(w.t, err, "")
	go w.Run(w.t.Context())
	w.pass(0)
}

func (w *web) wantMessage(identifier, want string) {
	w.t.Helper()
	if r := w.Verdict(identifier).Refusal; r == nil || !strings.Contains(r.Message, want) {
		w.t.Errorf("got %v, want %q", r, want)
	}
}

// sharing returns a version of the weather entry whose server is that of version 1.
func (w *web) sharing(version string, attestations ...value) value {
	card := fmt.Sprintf(`{"remotes":[{"type":"streamable-http","url":%q}]}`, endpoint(weather, "1"))
	w.put(cardURL(weather, version), card)
	entry := testpub.Entry(weather, cardURL(weather, version), value(card)).SetText("version", version)
	return w.signer.Sign(catalog.AICatalog, entry, attestations...)
}

func (w *web) nested(entries ...value) value {
	w.put(nestedURL, string(testpub.Manifest(entries...)))
	link := testpub.Entry("urn:air:acme.example:catalog:more", nestedURL, "{}")
	return link.SetText("type", "application/ai-catalog+json").Without("digest")
}

func (w *web) revokeKey() { w.put(didURL, `{"id":"did:web:acme.example"}`) }

func linkTo(url string) value {
	link := testpub.Entry("urn:air:partner.example:catalog:more", url, "{}")
	return link.SetText("type", "application/ai-catalog+json").Without("digest")
}

// reviewed adds the partner's attestation to an entry.
func (w *web) reviewed(entry value) value {
	return w.publisher(partner).SignRelease(catalog.AICatalog, entry, testpub.Attestation("Review", "data:,good", "good"))
}
