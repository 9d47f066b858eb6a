package gate_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// watchMemory samples what the process holds, the test's servers included. stop reports the peak.
func watchMemory(b *testing.B) (stop func()) {
	debug.FreeOSMemory()
	done, peak := make(chan struct{}), make(chan uint64)
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		var most uint64
		for {
			metrics.Read(samples)
			most = max(most, samples[0].Value.Uint64()-samples[1].Value.Uint64())
			select {
			case <-done:
				peak <- most
				return
			case <-time.After(2 * time.Millisecond):
			}
		}
	}()
	return func() {
		close(done)
		b.ReportMetric(float64(<-peak)/(1<<20), "peak-MiB")
	}
}

// BenchmarkVendors decides on signed vendors that take 50 ms over each request:
// for the manifest, the DID document and the card. Every connection is new.
// "times-faster" compares the time per vendor with that of 20 taken one at a time.
func BenchmarkVendors(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			w := newPinWorld(b)
			var domains []string
			for i := range n {
				domain := fmt.Sprintf("v%d.example", i)
				vendor := w.server.Publisher(domain)
				entry := vendor.Sign(aic, w.mcpEntry("urn:air:"+domain+":mcp:a", domain))
				w.server.Put(wellKnown(domain), string(vendor.Snapshot(testpub.Manifest(entry))))
				domains = append(domains, domain)
			}
			w.server.Delay = 50 * time.Millisecond
			w.pin(pinAll, "", domains...)
			lock, err := policy.ParseLock([]byte(w.file()))
			testpub.WantError(b, err, "")
			decide := func(domains ...string) {
				// A new gate and client remember no DID document and no connection.
				client := w.server.Client()
				defer client.CloseIdleConnections()
				g, err := gate.New(gate.Options{Policy: w.opts.Policy, Lock: lock, Verify: verify.Options{HTTPClient: client}})
				testpub.WantError(b, err, "")
				result, err := g.Decide(b.Context(), namedSources(domains...)...)
				if err != nil || len(result.Allowed) != len(domains) {
					b.Fatalf("not all are allowed: %v", err)
				}
			}

			const sample = 20
			start := time.Now()
			for _, domain := range domains[:sample] {
				decide(domain)
			}
			alone := time.Since(start) / sample

			stop := watchMemory(b)
			for b.Loop() {
				decide(domains...)
			}
			stop()
			each := b.Elapsed() / time.Duration(b.N*n)
			b.ReportMetric(float64(each.Microseconds())/1000, "ms/vendor")
			b.ReportMetric(float64(alone)/float64(each), "times-faster")
		})
	}
}

// largeCard returns a card of 34 KB, most of it tools with their schemas.
func largeCard(name string) string {
	var card strings.Builder
	fmt.Fprintf(&card, `{"name":%q,"remotes":[{"type":"streamable-http","url":"https://tiny.example/mcp"}],"tools":[`, name)
	for i := 0; card.Len() < 34_000; i++ {
		fmt.Fprintf(&card, `{"name":"tool%d","description":"Finds a record.","inputSchema":{"type":"object",`+
			`"properties":{"query":{"type":"string"},"limit":{"type":"integer"}},"required":["query"]}},`, i)
	}
	return card.String() + `{"name":"last"}]}`
}

// BenchmarkLargeLock works with a lock of unsigned cards of 34 KB.
func BenchmarkLargeLock(b *testing.B) {
	for _, n := range []int{100, 1000} {
		w := newPinWorld(b)
		w.server.Handle("https://tiny.example/*", func(out http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(out, largeCard(r.URL.Path))
		})
		var entries []jsondoc.Value
		for i := range n {
			entries = append(entries, testpub.Entry(fmt.Sprint(tinyID, i), fmt.Sprint("https://tiny.example/", i), "").Without("digest"))
		}
		w.serve(wellKnown("tiny.example"), entries...)
		w.pin(pinAll, "", "tiny.example")

		run := func(name string, step func(w *pinWorld)) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				inner := *w
				inner.TB = b
				stop := watchMemory(b)
				for b.Loop() {
					step(&inner)
				}
				stop()
				info, err := os.Stat(w.path)
				testpub.WantError(b, err, "")
				b.ReportMetric(float64(info.Size())/(1<<20), "file-MiB")
			})
		}
		run("first-pin", func(w *pinWorld) {
			testpub.WantError(w, os.Remove(w.path), "")
			w.pin(pinAll, "", "tiny.example")
		})
		notes := 0
		run("next-pin", func(w *pinWorld) {
			var pin gate.PinOptions
			notes++
			pin.Note = fmt.Sprint(notes) // so that the file is written
			w.pin(pin, "", "tiny.example")
		})
		run("decide", func(w *pinWorld) {
			if allowed := len(w.decide("tiny.example").Allowed); allowed != n {
				w.Fatalf("%d of %d are allowed", allowed, n)
			}
		})
	}
}
