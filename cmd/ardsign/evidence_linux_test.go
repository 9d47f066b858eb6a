package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

// BenchmarkEvidence runs filter on 1,000 vendors, in turn without evidence, with it, and as a replay.
// Each vendor has a signed snapshot and a card. Every run finds the state of the one before.
func BenchmarkEvidence(b *testing.B) {
	for _, delay := range []time.Duration{0, 50 * time.Millisecond} {
		b.Run(delay.String(), func(b *testing.B) {
			w, dir := newWatched(b), b.TempDir()
			policy, file := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "evidence.zip")
			testpub.WantError(b, os.WriteFile(policy, []byte("{version: 1, rules: [require: {endpoints: [publisher]}]}"), 0o600), "")
			filter := append([]string{"filter", "--policy", policy, "--state", w.state}, w.server.Flags()...)
			for i := range 1000 {
				filter = append(filter, fmt.Sprintf("vendor%d.example", i))
				w.release(filter[len(filter)-1], "1", i)
			}
			w.server.Delay = delay
			const allowed = "1000 of 1000 entries allowed"
			w.measure(allowed, filter...)

			costs := map[string][]processCost{}
			for b.Loop() {
				costs["filter"] = append(costs["filter"], w.measure(allowed, filter...))
				costs["evidence"] = append(costs["evidence"], w.measure(allowed, append(filter, "--evidence", file)...))
				costs["replay"] = append(costs["replay"], w.measure("the report is the same", "replay", file))
			}
			b.ReportMetric(0, "ns/op")
			for name, runs := range costs {
				var seconds, mib []float64
				for _, run := range runs {
					seconds, mib = append(seconds, run.seconds), append(mib, run.mib)
				}
				slices.Sort(seconds)
				b.ReportMetric(seconds[len(seconds)/2], name+"-s")
				b.ReportMetric(slices.Max(mib), name+"-MiB")
			}
			info, err := os.Stat(file)
			testpub.WantError(b, err, "")
			b.ReportMetric(float64(info.Size())/(1<<20), "file-MiB")
		})
	}
}
