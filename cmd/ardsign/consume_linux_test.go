package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// newLoggedSite returns a log whose first leaf is the release that acme.example serves with its proof.
func newLoggedSite(tb testing.TB, leaves int) *watched {
	const url = "https://acme.example/.well-known/ard.json"
	w := newWatched(tb)
	acme := w.server.Publisher("acme.example")
	entry := testpub.Entry("urn:air:acme.example:a", "", "{}")
	manifest := acme.Snapshot(testpub.Manifest(acme.Sign(catalog.AICatalog, entry)))
	w.log.Append(w.log.Leaf(manifest, time.Now(), tlog.Evidence{}, acme))
	proof, err := w.log.Reader().Proof(tb.Context(), w.log.Checkpoint(), 0)
	testpub.WantError(tb, err, "")
	w.server.Put(url, string(manifest))
	w.server.Put(url+claims.ProofSuffix, string(proof))
	w.logStrangers(leaves - 1)
	return w
}

// logStrangers logs one release each of n other hosts.
func (w *watched) logStrangers(n int) {
	leaves := make([][]byte, n)
	for i := range leaves {
		host := fmt.Sprintf("host%d.example", i)
		digest := catalog.Sum([]byte(host))
		leaf := tlog.Leaf{
			V: 1, Kind: tlog.Release, Host: host, URL: "https://" + host + "/.well-known/ard.json",
			Signer: "did:web:" + host, Manifest: digest, Evidence: digest, Time: time.Now(),
		}
		var err error
		leaves[i], err = leaf.Marshal()
		testpub.WantError(w, err, "")
	}
	w.log.Add(leaves...)
	w.log.Save(w.dir)
}

// BenchmarkConsumerLog counts the requests of --log at 10,000 leaves: those to the log, and all.
// verify runs as a process with the default state. The relay is the Tracker that connect and ardgate refresh.
func BenchmarkConsumerLog(b *testing.B) {
	b.Run("verify", func(b *testing.B) {
		countLogRequests(b, func(w *watched) func() {
			b.Setenv("XDG_CONFIG_HOME", b.TempDir())
			return func() { w.measure("1 of 1 entry verified", append([]string{"verify", "acme.example"}, w.flags...)...) }
		})
	})
	b.Run("relay", func(b *testing.B) {
		countLogRequests(b, func(w *watched) func() {
			state, err := gate.OpenState(w.state)
			testpub.WantError(b, err, "")
			rules, err := policy.Parse([]byte("{version: 1, rules: [{}]}"))
			testpub.WantError(b, err, "")
			client := w.server.Client()
			tracker, err := gate.NewTracker(gate.Options{
				Verify: verify.Options{HTTPClient: client}, Policy: rules, State: state,
				Log: w.log.Policy(), Releases: tlog.Open("https://log.example", client),
			}, gate.Tracking{}, gate.Source{Name: "acme.example"})
			testpub.WantError(b, err, "")
			return func() {
				if refresh, _ := tracker.Refresh(b.Context(), "acme.example"); refresh.Err != nil || refresh.Transient != nil {
					b.Fatalf("%+v", refresh)
				}
			}
		})
	})
}

func countLogRequests(b *testing.B, start func(*watched) (run func())) {
	steps := []struct {
		name  string
		added int
	}{{"first", 0}, {"unchanged", 0}, {"grown", 5}, {"next-tile", 256}}
	for b.Loop() {
		w := newLoggedSite(b, 10_000)
		run := start(w)
		for _, step := range steps {
			w.logStrangers(step.added)
			before, began := len(w.server.Requests()), time.Now()
			run()
			b.ReportMetric(time.Since(began).Seconds()*1000, step.name+"-ms")
			all := w.server.Requests()[before:]
			b.ReportMetric(float64(len(all)), step.name+"-all")
			toLog := slices.DeleteFunc(all, func(url string) bool { return !strings.HasPrefix(url, "https://log.example/") })
			b.ReportMetric(float64(len(toLog)), step.name+"-log")
		}
	}
}
