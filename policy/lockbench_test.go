package policy_test

import (
	"fmt"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

// BenchmarkLockVersions pins one identifier with many versions over an older
// lock, writes and reads the file, and decides on each version.
func BenchmarkLockVersions(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			w := newWorld(b)
			var entries []value
			for i := range n {
				entries = append(entries, versioned(testpub.Entry(id, "", card), fmt.Sprint("1.0.", i)))
			}
			older := w.listing("acme.example", testpub.Manifest(entries[:n/2]...))
			listing := w.listing("acme.example", testpub.Manifest(entries...))
			p, err := policy.Parse([]byte(anyEntry))
			testpub.WantError(b, err, "")

			for b.Loop() {
				w.base.Lock = nil
				w.record(noOptions, older)
				testpub.WantError(b, w.record(noOptions, listing).Err, "")
				for _, c := range listing.Candidates {
					in := w.base
					in.Entry, in.Artifact = c.Entry, (*policy.Artifact)(c.Artifact)
					if d := p.Decide(in); !d.Allow {
						b.Fatal(d.Message)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/version")
		})
	}
}
