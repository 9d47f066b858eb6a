package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/heap"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/audit"
)

// ardsign-status is ardsign, and then prints its own /proc status.
func init() {
	scriptPrograms["ardsign-status"] = func() {
		heap.Pace(heapHeadroom)
		code := newApp(nil, os.Stdout, os.Stderr).run(context.Background(), os.Args[1:])
		status, _ := os.ReadFile("/proc/self/status")
		_, _ = os.Stderr.Write(status)
		os.Exit(code)
	}
}

// A watched is some publishers and a log, all on one loopback server.
type watched struct {
	testing.TB
	server     *testpub.Server
	log        *testlog.Log
	signers    map[string]*testpub.Signer
	dir, state string
	flags      []string
}

func newWatched(tb testing.TB) *watched {
	w := &watched{
		TB: tb, server: testpub.NewServer(tb), log: testlog.New(tb), signers: map[string]*testpub.Signer{},
		dir: tb.TempDir(), state: filepath.Join(tb.TempDir(), "state.json"),
	}
	w.server.Handle("https://log.example/*", http.FileServer(http.Dir(w.dir)).ServeHTTP)
	w.flags = append(w.server.Flags(), "--log", "https://log.example", "--log-vkey", w.log.VKey)
	return w
}

// release logs and deploys one entry of a domain, with a card that has a number.
func (w *watched) release(domain, version string, number int) {
	if w.signers[domain] == nil {
		w.signers[domain] = w.server.Publisher(domain)
	}
	signer, cardURL := w.signers[domain], "https://"+domain+"/card.json"
	card := fmt.Sprintf(`{"number":%d,"remotes":[{"url":"https://%s/mcp"}]}`, number, domain)
	entry := testpub.Entry("urn:air:"+domain+":mcp:a", cardURL, jsondoc.Value(card)).SetText("version", version)
	m := signer.Snapshot(testpub.Manifest(signer.Sign(catalog.AICatalog, entry)))
	w.log.Put([]byte(card))
	w.log.Append(w.log.Leaf(m, time.Now(), tlog.Evidence{}, signer))
	w.log.Save(w.dir)
	w.server.Put(cardURL, card)
	w.server.Put("https://"+domain+"/.well-known/ard.json", string(m))
}

func (w *watched) monitor(domains ...string) []string {
	return slices.Concat([]string{"monitor", "--state", w.state}, domains, w.flags)
}

// A processCost is what one run of the command took.
type processCost struct {
	requests     int
	seconds, mib float64
}

// measure runs the command as a process, which must print want.
func (w *watched) measure(want string, args ...string) processCost {
	before, start := len(w.server.Requests()), time.Now()
	out, _ := exec.CommandContext(w.Context(), "ardsign-status", args...).CombinedOutput()
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(out)
	if peak == nil || !bytes.Contains(out, []byte(want)) {
		w.Fatalf("want %q in\n%.3000s", want, out)
	}
	kib, _ := strconv.ParseFloat(string(peak[1]), 64)
	return processCost{len(w.server.Requests()) - before, time.Since(start).Seconds(), kib / 1024}
}

// BenchmarkMonitorNewRelease counts all requests, to the log and to the site,
// for one more release and for the first manifest of a long history.
func BenchmarkMonitorNewRelease(b *testing.B) {
	for _, length := range []int{10, 1000, 5000} {
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			w := newWatched(b)
			for n := range length {
				w.release("acme.example", fmt.Sprint(n), n)
			}
			w.measure(" 0 alerts", w.monitor("acme.example")...)
			var monitor, show processCost
			for n := length; b.Loop(); n++ {
				w.release("acme.example", fmt.Sprint(n), n)
				monitor = w.measure("1 new record, 0 alerts", w.monitor("acme.example")...)
				show = w.measure("release 0 of", append([]string{"history", "acme.example", "--show", "0"}, w.flags...)...)
			}
			b.ReportMetric(monitor.seconds*1e9, "ns/op")
			b.ReportMetric(float64(monitor.requests), "monitor-requests")
			b.ReportMetric(float64(show.requests), "show-requests")
		})
	}
}

// BenchmarkMonitorQuiet is a pass over 1,000 domains of which none has changed.
func BenchmarkMonitorQuiet(b *testing.B) {
	w := newWatched(b)
	domains := make([]string, 1000)
	for i := range domains {
		domains[i] = fmt.Sprintf("vendor%d.example", i)
		w.release(domains[i], "1", 0)
	}
	w.measure("1000 new records, 0 alerts", w.monitor(domains...)...)
	var cost processCost
	for b.Loop() {
		cost = w.measure("0 new records, 0 alerts", w.monitor(domains...)...)
	}
	b.ReportMetric(float64(cost.requests), "requests")
	b.ReportMetric(cost.mib, "MiB")
}

// BenchmarkMonitorBombs has domains answer every request with a few kilobytes
// that expand past the size limit, or to a manifest just within it, which
// monitor then records.
func BenchmarkMonitorBombs(b *testing.B) {
	fill := func(head, item, tail string) string {
		return head + strings.Repeat(item, (int(limit.Manifest.Max)-len(head+tail))/len(item)) + tail
	}
	for name, body := range map[string]func() string{
		"oversize": func() string { return fill("", " ", "") + " " },
		"text":     func() string { return fill(`{"entries":[],"x":"`, "x", `"}`) },
		"numbers":  func() string { return fill(`{"entries":[],"x":[`, "0,", "0]}") },
		"objects":  func() string { return fill(`{"entries":[],"x":[`, `{"b":0,"a":0},`, "0]}") },
		"entries":  func() string { return `{"entries":[` + strings.Repeat("{},", limit.Entries.Max-1) + "{}]}" },
	} {
		for _, count := range []int{8, 32} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				var cost processCost
				for b.Loop() {
					w := newWatched(b)
					w.record()
					cost = w.measure("new record", w.monitor(w.serveBomb(body(), count)...)...)
				}
				b.ReportMetric(cost.mib, "MiB")
			})
		}
	}
}

// record turns to a new log in a folder, and has monitor add to it.
func (w *watched) record() {
	key := filepath.Join(w.TempDir(), "log.key")
	vkey, err := exec.CommandContext(w.Context(), "ardsign", "log", "init", w.dir, "--origin", "log", "--log-key", key).Output()
	testpub.WantError(w, err, "")
	w.flags = append(w.server.Flags(), "--log", w.dir, "--log-vkey", string(vkey), "--record", "--log-key", key)
}

func (w *watched) serveBomb(body string, count int) (domains []string) {
	var compressed bytes.Buffer
	z := gzip.NewWriter(&compressed)
	_, _ = z.Write([]byte(body)) // to memory
	_ = z.Close()
	for i := range count {
		domains = append(domains, fmt.Sprintf("bomb%d.example", i))
		w.server.Handle("https://"+domains[i]+"/*", func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Content-Encoding", "gzip")
			_, _ = out.Write(compressed.Bytes())
		})
	}
	return domains
}

// TestMonitorKilled kills monitor at random points, for as many rounds as
// ARDSIGN_TEST_KILLS says. Each round has a swap, whose alert must be printed
// by some run, and leaves a state file that must open.
func TestMonitorKilled(t *testing.T) {
	rounds, _ := strconv.Atoi(os.Getenv("ARDSIGN_TEST_KILLS"))
	if rounds == 0 {
		t.Skip("set ARDSIGN_TEST_KILLS to a number of rounds")
	}
	w := newWatched(t)
	w.release("acme.example", "1", 0)
	wait := time.Duration(w.measure("0 alerts", w.monitor("acme.example")...).seconds * float64(time.Second))
	random := rand.New(rand.NewPCG(1, 2))
	var printed bytes.Buffer
	swaps := 0
	for kills := 0; kills < rounds; {
		swaps++
		w.release("acme.example", "1", swaps)
		cmd := exec.CommandContext(t.Context(), "ardsign", w.monitor("acme.example")...)
		cmd.Stdout = &printed
		testpub.WantError(t, cmd.Start(), "")
		time.Sleep(wait/2 + time.Duration(random.Int64N(int64(wait))))
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
		// The wait settles where runs end, which is where the state is written.
		if cmd.ProcessState.Exited() {
			wait -= wait / 10
		} else {
			wait += wait / 20
			kills++
		}
		if err := new(audit.Auditor).Load(w.state); err != nil {
			t.Fatalf("after swap %d: %v", swaps, err)
		}
	}
	last, _ := exec.CommandContext(t.Context(), "ardsign", w.monitor("acme.example")...).Output()
	printed.Write(last)

	for index := 1; index <= swaps; index++ {
		alert := regexp.MustCompile(fmt.Sprintf(`(?m)^#%d .*\n( .*\n)* +ALERT artifact_changed`, index))
		if !alert.Match(printed.Bytes()) {
			t.Errorf("the alert of leaf %d was lost", index)
		}
	}
	w.measure("0 new records, 0 alerts", w.monitor("acme.example")...)
	t.Logf("%d kills in %d runs", rounds, swaps)
}
