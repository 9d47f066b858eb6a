package audit_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
)

const (
	host       = "acme.example"
	ardURL     = "https://acme.example/.well-known/ard.json"
	betaURL    = "https://acme.example/beta.json"
	bundleURL  = "https://acme.example/bundle.json"
	catalogURL = "https://acme.example/.well-known/ai-catalog.json"
	weather    = "urn:air:acme.example:mcp:weather"
	cardURL    = "https://acme.example/weather.json"
	cardA      = `{"remotes":[{"url":"https://a.acme.example/mcp"}]}`
	cardB      = `{"remotes":[{"url":"https://a.acme.example/v2"}]}`
	cardMoved  = `{"remotes":[{"url":"https://other.example/mcp"}]}`
)

// A world is a publisher, an assessor and a log, at a time long past.
type world struct {
	testing.TB
	log            *testlog.Log
	acme, assessor *testpub.Signer
	ca             *testpub.CA
	now            time.Time
	state          audit.State
	// reader, if set, takes the place of the log's own.
	reader *tlog.Reader
}

func newWorld(tb testing.TB) *world {
	w := &world{
		TB: tb, log: testlog.New(tb), acme: testpub.NewSigner(tb, host), assessor: testpub.NewSigner(tb, "assessor.example"),
		ca: testpub.NewCA(tb), now: time.Date(2020, 3, 1, 0, 0, 0, 0, time.UTC),
	}
	w.wait(0)
	return w
}

// wait moves the clock, and with it the dates of new signatures.
func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	for _, s := range []*testpub.Signer{w.acme, w.assessor} {
		s.IssuedAt, s.ExpiresAt = w.now, w.now.Add(90*24*time.Hour)
	}
}

// card returns the weather entry, unsigned, and stores its artifact.
func (w *world) card(version string, artifact jsondoc.Value) jsondoc.Value {
	w.log.Put([]byte(artifact))
	return testpub.Entry(weather, cardURL, artifact).SetText("version", version)
}

func (w *world) signed(entry jsondoc.Value, attestations ...jsondoc.Value) jsondoc.Value {
	return w.acme.Sign(catalog.ARD, w.acme.Sign(catalog.AICatalog, entry, attestations...), attestations...)
}

func (w *world) manifest(url string, entries ...jsondoc.Value) jsondoc.Value {
	m := testpub.Manifest(entries...).Set("host", `{"identifier":"did:web:acme.example"}`)
	if url != "" {
		m = m.Set("extensions", jsondoc.Absent.Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", url)))
	}
	return w.acme.Snapshot(m)
}

func (w *world) leaf(m jsondoc.Value) tlog.Leaf {
	return w.log.Leaf(m, w.now, tlog.Evidence{SPIFFERoots: map[string][][]byte{host: {w.ca.Root.Raw}}}, w.acme, w.assessor)
}

// release logs a manifest of entries, and lets a minute pass.
func (w *world) release(url string, entries ...jsondoc.Value) jsondoc.Value {
	m := w.manifest(url, entries...)
	w.log.Append(w.leaf(m))
	w.wait(time.Minute)
	return m
}

// publish releases one version of the weather entry in the ordinary way.
func (w *world) publish(version string, artifact jsondoc.Value) jsondoc.Value {
	return w.release(ardURL, w.signed(w.card(version, artifact)))
}

func (w *world) observe(url string, m jsondoc.Value) {
	leaf := w.leaf(m)
	leaf.Kind, leaf.Host, leaf.URL, leaf.Signer = tlog.Observation, host, url, ""
	w.log.Append(leaf)
}

func (w *world) auditor() *audit.Auditor {
	return &audit.Auditor{Log: cmp.Or(w.reader, w.log.Reader()), Policy: w.log.Policy(), State: &w.state}
}

func (w *world) history() []audit.Release {
	w.Helper()
	h, err := w.auditor().History(w.Context(), host)
	if err != nil {
		w.Fatal(err)
	}
	return h.Releases
}

// codes lists the distinct codes of alerts in order, as "a b".
func codes(alerts []audit.Alert) string {
	var list []string
	for _, a := range alerts {
		list = append(list, string(a.Code))
	}
	slices.Sort(list)
	return strings.Join(slices.Compact(list), " ")
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(tb testing.TB, err error, want string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		tb.Errorf("error = %v, want one with %q", err, want)
	}
}
