package provenance

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/internal/test/testsigstore"
)

const mirrorURL = "https://tuf.example"

var farFuture = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// A mirror is a TUF repository on loopback, with one key for every role.
type mirror struct {
	*testpub.Server
	t           *testing.T
	signer      signature.Signer
	initialRoot []byte
	version     int64
	targetURL   string
	instance    *testsigstore.Instance
	now         time.Time
}

func newMirror(t *testing.T) *mirror {
	m := &mirror{Server: testpub.NewServer(t), t: t, now: time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC)}
	public, private, err := ed25519.GenerateKey(nil)
	m.check(err)
	m.signer, err = signature.LoadSigner(private, crypto.Hash(0))
	m.check(err)
	key, err := metadata.KeyFromPublicKey(public)
	m.check(err)

	tufRoot := metadata.Root(farFuture)
	for _, role := range metadata.TOP_LEVEL_ROLE_NAMES {
		m.check(tufRoot.Signed.AddKey(key, role))
	}
	m.initialRoot = []byte(signed(m, tufRoot))
	m.publish(farFuture)
	return m
}

func (m *mirror) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func signed[T metadata.Roles](m *mirror, role *metadata.Metadata[T]) string {
	_, err := role.Sign(m.signer)
	m.check(err)
	data, err := role.ToBytes(false)
	m.check(err)
	return string(data)
}

// publish serves the trusted root of a new instance, in place of the last.
func (m *mirror) publish(expires time.Time) {
	m.version++
	m.instance = testsigstore.New()
	trustedRoot := m.instance.TrustedRoot()
	target, err := metadata.TargetFile().FromBytes("trusted_root.json", trustedRoot, "sha256")
	m.check(err)
	m.targetURL = fmt.Sprintf("%s/targets/%s.trusted_root.json", mirrorURL, target.Hashes["sha256"])
	m.Put(m.targetURL, string(trustedRoot))

	targets := metadata.Targets(farFuture)
	targets.Signed.Version = m.version
	targets.Signed.Targets["trusted_root.json"] = target
	m.Put(fmt.Sprintf("%s/%d.targets.json", mirrorURL, m.version), signed(m, targets))

	snapshot := metadata.Snapshot(farFuture)
	snapshot.Signed.Version = m.version
	snapshot.Signed.Meta["targets.json"] = metadata.MetaFile(m.version)
	m.Put(fmt.Sprintf("%s/%d.snapshot.json", mirrorURL, m.version), signed(m, snapshot))

	timestamp := metadata.Timestamp(expires)
	timestamp.Signed.Version = m.version
	timestamp.Signed.Meta["snapshot.json"] = metadata.MetaFile(m.version)
	m.Put(mirrorURL+"/timestamp.json", signed(m, timestamp))
}

// verifier returns what [New] does, but for this mirror and its clock.
func (m *mirror) verifier(client *http.Client, cacheDir string) *Verifier {
	source := newTUFSource(client, cacheDir, func() time.Time { return m.now })
	source.mirror, source.initialRoot = mirrorURL, m.initialRoot
	return &Verifier{trustedRoots: source.trustedRoots}
}

func verifyFrom(ctx context.Context, v *Verifier, instance *testsigstore.Instance) error {
	subject := catalog.Sum(nil)
	bundle := instance.Attest(testsigstore.Workflow("https://github.com/acme/weather", "refs/tags/v1"), subject)
	_, err := v.Verify(ctx, bundle, []catalog.Digest{subject})
	return err
}

func wantOutage(t *testing.T, err error, want string) {
	t.Helper()
	testpub.WantError(t, err, want)
	if problem.KindOf(err) != problem.Unavailable {
		t.Errorf("%v is no outage", err)
	}
}

func TestRootIsFetchedLazilyOnceAndCached(t *testing.T) {
	m, cacheDir := newMirror(t), t.TempDir()
	v := m.verifier(m.Client(), cacheDir)
	_, err := v.Verify(t.Context(), []byte("{}"), nil)
	testpub.WantError(t, err, "cannot be used")
	if requests := m.Requests(); len(requests) > 0 {
		t.Fatalf("requested %v before a bundle needed the root", requests)
	}

	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { testpub.WantError(t, verifyFrom(t.Context(), v, m.instance), "") })
	}
	group.Wait()
	// Another process reads the cache.
	testpub.WantError(t, verifyFrom(t.Context(), m.verifier(m.Client(), cacheDir), m.instance), "")
	if n := m.Count(mirrorURL + "/timestamp.json"); n != 1 {
		t.Errorf("asked the mirror %d times, want once", n)
	}
}

func TestRetiredKeysStopCounting(t *testing.T) {
	m := newMirror(t)
	notAFolder := filepath.Join(t.TempDir(), "file")
	m.check(os.WriteFile(notAFolder, nil, 0o600))
	v := m.verifier(m.Client(), notAFolder)
	old := m.instance
	testpub.WantError(t, verifyFrom(t.Context(), v, old), "")

	m.publish(farFuture)
	m.now = m.now.Add(rereadAfter)
	testpub.WantError(t, verifyFrom(t.Context(), v, old), "does not verify")
	testpub.WantError(t, verifyFrom(t.Context(), v, m.instance), "")
}

func TestMirrorCannotChooseTheRoot(t *testing.T) {
	forger := testsigstore.New()
	m := newMirror(t)
	m.Put(m.targetURL, string(forger.TrustedRoot()))
	wantOutage(t, verifyFrom(t.Context(), m.verifier(m.Client(), t.TempDir()), forger), "no trusted root")

	m = newMirror(t)
	m.initialRoot = newMirror(t).initialRoot
	wantOutage(t, verifyFrom(t.Context(), m.verifier(m.Client(), t.TempDir()), m.instance), "not enough signatures")

	m = newMirror(t)
	m.publish(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
	wantOutage(t, verifyFrom(t.Context(), m.verifier(m.Client(), t.TempDir()), m.instance), "expired")
}

func TestOfflineIsAnOutage(t *testing.T) {
	m := newMirror(t)
	config := m.Config()
	config.Offline = true
	err := verifyFrom(t.Context(), m.verifier(fetch.NewClient(config), t.TempDir()), m.instance)
	wantOutage(t, err, "option TrustedRoot")
	if requests := m.Requests(); len(requests) > 0 {
		t.Errorf("requested %v", requests)
	}
}

func TestOutageIsRememberedBriefly(t *testing.T) {
	m := newMirror(t)
	v := m.verifier(m.Client(), t.TempDir())
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantOutage(t, verifyFrom(cancelled, v, m.instance), "canceled")

	m.Handle(mirrorURL+"/timestamp.json", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	wantOutage(t, verifyFrom(t.Context(), v, m.instance), "status 503")
	m.publish(farFuture)
	wantOutage(t, verifyFrom(t.Context(), v, m.instance), "status 503")
	m.now = m.now.Add(retryAfter)
	testpub.WantError(t, verifyFrom(t.Context(), v, m.instance), "")
}

func TestEvidenceHoldsTheRoot(t *testing.T) {
	m, archive := newMirror(t), fetch.NewWholeArchive(t.TempDir())
	defer archive.Close()
	then, cacheDir := m.instance, t.TempDir()
	testpub.WantError(t, verifyFrom(t.Context(), m.verifier(m.Client(), cacheDir), then), "")
	testpub.WantError(t, verifyFrom(archive.Recording(t.Context()), m.verifier(m.Client(), cacheDir), then), "")
	var file bytes.Buffer
	m.check(archive.Write(&file))
	stored, err := zip.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
	m.check(err)

	m.publish(farFuture)
	replay := fetch.Replay{Open: func(name string) (io.ReadCloser, error) { return stored.Open(name) }, IsWhole: true}
	unused := filepath.Join(t.TempDir(), "cache")
	testpub.WantError(t, verifyFrom(replay.Begin(t.Context()), m.verifier(m.Client(), unused), then), "")
	if _, err := os.Stat(unused); err == nil {
		t.Error("the replay made a cache")
	}
}
