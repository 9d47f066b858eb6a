//go:build unix

package gate_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// cpuTime returns what a function costs the process, with the collection of its garbage.
func cpuTime(work func()) time.Duration {
	used := func() time.Duration {
		runtime.GC()
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	work()
	return used() - before
}

// BenchmarkRefresh compares a refresh of 5,000 unchanged entries with a tracker's first pass over them.
// The entries are signed as a release signs them, and the state is a file. The times include the server's.
func BenchmarkRefresh(b *testing.B) {
	for _, cards := range []string{"inline", "linked"} {
		b.Run(cards, func(b *testing.B) { benchmarkRefresh(b, cards == "linked") })
	}
}

func benchmarkRefresh(b *testing.B, isLinked bool) {
	const count = 5000
	w := newPinWorld(b)
	acme := w.server.Publisher("acme.example")
	entries := make([]jsondoc.Value, count)
	for i := range entries {
		card := fmt.Sprintf(`{"remotes": [{"type": "streamable-http", "url": "https://acme.example/mcp/%d"}]}`, i)
		url := ""
		if isLinked {
			url = fmt.Sprintf("https://acme.example/cards/%d.json", i)
			w.server.Put(url, card)
		}
		entry := testpub.Entry(fmt.Sprintf("urn:air:acme.example:tool%d", i), url, jsondoc.Value(card))
		entries[i] = acme.Sign(catalog.ARD, acme.Sign(catalog.AICatalog, entry))
	}
	w.server.Put(wellKnown("acme.example"), string(acme.Snapshot(testpub.Manifest(entries...)).Indent()))

	var first, later time.Duration
	var resent int64
	for b.Loop() {
		var err error
		w.opts.State, err = gate.OpenState(filepath.Join(b.TempDir(), "state.json"))
		testpub.WantError(b, err, "")
		w.opts.Grace = time.Hour
		tracker, err := gate.NewTracker(w.opts, gate.Tracking{Refresh: time.Hour}, namedSources("acme.example")...)
		testpub.WantError(b, err, "")
		refresh := func() {
			tracker.Refresh(b.Context(), "acme.example")
			if verdicts := tracker.Update().Verdicts; len(verdicts) != count || len(verdicts[0].Allowed) != 1 {
				b.Fatalf("%d verdicts", len(verdicts))
			}
		}
		first += cpuTime(refresh)
		w.server.Sent.Store(0)
		later += cpuTime(refresh)
		resent += w.server.Sent.Load()
	}
	b.ReportMetric(first.Seconds()*1000/float64(b.N), "first-cpu-ms")
	b.ReportMetric(later.Seconds()*1000/float64(b.N), "refresh-cpu-ms")
	b.ReportMetric(later.Seconds()/first.Seconds(), "ratio")
	b.ReportMetric(float64(resent)/float64(b.N), "body-bytes")
}
