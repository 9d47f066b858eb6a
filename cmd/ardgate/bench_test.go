//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/internal/test/testsearch"
)

// plainProxy is the baseline: an httputil.ReverseProxy to the URL in its
// argument, in a process of its own, that keeps as many connections as the gate.
func plainProxy() {
	// This binary links package heap, which changes Go's own pace before main starts.
	debug.SetGCPercent(100)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	target, err := url.Parse(os.Args[1])
	if err != nil {
		panic(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256}
	go func() { _ = http.Serve(listener, proxy) }()
	slog.New(slog.NewJSONHandler(os.Stderr, nil)).Info("listening", "addr", listener.Addr().String())
	<-ctx.Done()
}

// loopbackMCP starts a server that keeps no record, and returns its URL.
func (w *world) loopbackMCP() string {
	server := testmcp.New(testmcp.Stateless, toolList)
	server.Forgetful = true
	listening := httptest.NewServer(server)
	w.tb.Cleanup(listening.Close)
	return w.reach(listening.URL)
}

// timeCalls returns how long 64 clients take over n calls.
func timeCalls(b *testing.B, p *process, n int64) time.Duration {
	start := time.Now()
	var clients sync.WaitGroup
	var made atomic.Int64
	for range 64 {
		clients.Go(func() {
			for made.Add(1) <= n {
				if got := p.call(weather); !strings.Contains(got.body, "called forecast") {
					b.Error(got.status, got.body)
					return
				}
			}
		})
	}
	clients.Wait()
	return time.Since(start)
}

// BenchmarkRelay calls a pinned tool, with a JWT, access and the log on. The gate and
// the baseline take turns, so that a busy machine slows both.
func BenchmarkRelay(b *testing.B) {
	const callsPerTurn = 2000
	c := newCompany(b, testmcp.Stateless)
	endpoint := c.loopbackMCP()
	entry := mcpEntry(weather, endpoint).Set("tags", `["money"]`)
	c.publish(c.acme.Sign(catalog.AICatalog, entry, c.attest("MCP-Tools", toolList)))
	token := c.issuer.Token("alice", inFinance)
	gate := c.start("acme.example", "--refresh", "5m").as(token)
	proxy := launch(b, nil, "plainproxy", endpoint).as(token)
	timeCalls(b, gate, callsPerTurn)
	timeCalls(b, proxy, callsPerTurn)

	var gateTime, proxyTime time.Duration
	for b.Loop() {
		gateTime += timeCalls(b, gate, callsPerTurn)
		proxyTime += timeCalls(b, proxy, callsPerTurn)
	}
	calls := float64(b.N * callsPerTurn)
	b.ReportMetric(calls/gateTime.Seconds(), "calls/s")
	b.ReportMetric(calls/proxyTime.Seconds(), "proxy-calls/s")
	b.ReportMetric(proxyTime.Seconds()/gateTime.Seconds(), "of-proxy")
}

const manyEntries = 15_000

// signAll returns an entry for each tool, signed in both formats as ardsign does.
func (w *world) signAll(tools []jsondoc.Value, endpoint string) []jsondoc.Value {
	entries := make([]jsondoc.Value, len(tools))
	for i, tool := range tools {
		entry := mcpEntry(fmt.Sprint("urn:air:acme.example:mcp:n", i), endpoint)
		for name, value := range tool.Members() {
			entry = entry.Set(name, value)
		}
		entries[i] = w.acme.Sign(catalog.ARD, w.acme.Sign(catalog.AICatalog, entry))
	}
	return entries
}

// BenchmarkSearch sets a whole POST /search, over HTTP, against a bare query in this process.
func BenchmarkSearch(b *testing.B) {
	tools, queries := testsearch.Load(b)
	tools = testsearch.Grow(tools, manyEntries)
	w := newWorld(b, allowAll)
	w.publish(w.signAll(tools, "https://acme.example/mcp")...)
	gate := w.start("acme.example", "--refresh", "1h")
	bare := testsearch.Plain(b, tools)

	var gateTime, filteredTime, bareTime time.Duration
	timed := func(total *time.Duration, work func()) {
		start := time.Now()
		work()
		*total += time.Since(start)
	}
	for i := 0; b.Loop(); i++ {
		text := queries[i%len(queries)].Text
		timed(&gateTime, func() { gate.search(text, "").want(b, "200") })
		timed(&filteredTime, func() { gate.search(text, `"trustManifest.attestations.type": "SOC2-Type2"`).want(b, "200") })
		timed(&bareTime, func() { bare(text) })
	}
	b.ReportMetric(gateTime.Seconds()*1000/float64(b.N), "ms/search")
	b.ReportMetric(bareTime.Seconds()*1000/float64(b.N), "bare-ms/search")
	b.ReportMetric(gateTime.Seconds()/bareTime.Seconds(), "times-bare")
	// No entry passes that filter, so it is tried on every match.
	b.ReportMetric(filteredTime.Seconds()/bareTime.Seconds(), "filtered-times-bare")
}

const mebibyte = 1 << 20

// underLoad runs each request in a loop of its own, with a pause between two, until stop is called.
func underLoad(pause time.Duration, requests ...func(i int)) (stop func()) {
	var stopped atomic.Bool
	var clients sync.WaitGroup
	for _, request := range requests {
		clients.Go(func() {
			for i := 0; !stopped.Load(); i++ {
				request(i)
				time.Sleep(pause)
			}
		})
	}
	return func() {
		stopped.Store(true)
		clients.Wait()
	}
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// firstAndLast returns the medians of the second and the last quarter of some
// samples. The first quarter is the warm-up.
func firstAndLast(samples []float64) (first, last float64) {
	n := len(samples)
	return median(samples[n/4 : n/2+1]), median(samples[3*n/4:])
}

// peakMiB returns the most memory that the process ever had.
func (p *process) peakMiB() float64 {
	// On Linux a child's Maxrss starts at its parent's, so the kernel's own mark is read.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		p.tb.Skip("memory is measured on Linux")
	}
	_, mark, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(mark, &kibibytes)
	check(p.tb, err)
	return kibibytes / 1024
}

// BenchmarkRefreshMemory makes one refresh an iteration: run it with -benchtime 100x.
// The manifest changes each time, so each verifies every entry and builds a new index.
func BenchmarkRefreshMemory(b *testing.B) {
	tools, queries := testsearch.Load(b)
	w := newWorld(b, allowAll)
	endpoint := w.loopbackMCP()
	entries := w.signAll(testsearch.Grow(tools, manyEntries-1), endpoint)
	var manifests [2]string
	for i := range manifests {
		release := w.acme.Sign(catalog.AICatalog, mcpEntry(weather, endpoint).SetText("version", fmt.Sprint(i)))
		manifests[i] = string(testpub.Manifest(append(entries, release)...).Indent())
	}
	var fetched atomic.Int64
	w.Handle("https://acme.example/.well-known/ard.json", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, manifests[fetched.Add(1)%2])
	})
	gate := w.start("acme.example")

	var made, failed atomic.Int64
	count := func(ok bool) {
		made.Add(1)
		if !ok {
			failed.Add(1)
		}
	}
	call := func(int) { count(strings.Contains(gate.call(weather).body, "called forecast")) }
	stop := underLoad(5*time.Millisecond, call, call, call, call,
		func(i int) { count(gate.search(queries[i%len(queries)].Text, "").status == http.StatusOK) },
		func(int) { count(gate.do("/agents", "").Get("total") == jsondoc.Int(manyEntries)) })
	var resident []float64
	for b.Loop() {
		gate.awaitRefreshes("ok", 1)
		resident = append(resident, gate.metric("process_resident_memory_bytes")/mebibyte)
	}
	stop()

	first, last := firstAndLast(resident)
	b.ReportMetric(gate.peakMiB(), "peak-MiB")
	b.ReportMetric(first, "early-MiB")
	b.ReportMetric(last, "late-MiB")
	b.ReportMetric(float64(made.Load()), "requests")
	b.ReportMetric(float64(failed.Load()), "failed")
	b.ReportMetric(float64(len(manifests[0]))/mebibyte, "manifest-MiB")
}
