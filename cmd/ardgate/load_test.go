//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

// filler is no variable, since the commands under test run from this binary, and its heap sets their pace.
func filler(size int) string { return strings.Repeat("A", size) }

// startHeavy starts a gate whose server answers each call with a text, as a body or as a stream.
func startHeavy(tb testing.TB, era testmcp.Era, text string, isStream bool, flags ...string) *process {
	w := newWorld(tb, allowAll)
	server := testmcp.New(era, toolList)
	server.Forgetful = true
	result := `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + text + `"}]}}`
	server.On("tools/call", func(w http.ResponseWriter, _ *http.Request, _ wire.Message) {
		if isStream {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: ")
		}
		_, _ = io.WriteString(w, result)
		_, _ = io.WriteString(w, "\n\n")
	})
	// HTTP/2 buffers what the gate has not read yet.
	listening := httptest.NewUnstartedServer(server)
	listening.EnableHTTP2, listening.TLS = true, w.loopbackTLS()
	listening.StartTLS()
	tb.Cleanup(listening.Close)
	w.publish(mcpEntry(weather, w.reach(listening.URL)))
	return w.start(append([]string{"acme.example", "--refresh", "1h"}, flags...)...)
}

// callAtOnce returns how many of n calls with an argument got an answer of at least some size.
func (p *process) callAtOnce(n int, argument string, size int) int64 {
	body, header := mcpRequest("tools/call", "forecast")
	body = strings.Replace(body, "Secretville", argument, 1)
	var whole atomic.Int64
	var clients sync.WaitGroup
	for range n {
		clients.Go(func() {
			resp, err := p.open(p.tb.Context(), "/mcp/"+weather, body, header...)
			if err != nil {
				return
			}
			defer resp.Body.Close()
			if got, _ := io.Copy(io.Discard, resp.Body); resp.StatusCode == http.StatusOK && got >= int64(size) {
				whole.Add(1)
			}
		})
	}
	clients.Wait()
	return whole.Load()
}

// The calls hold more than the budget and its overdraft, so one that kept its share would stop the rest.
func TestLargeMessagesTakeTurns(t *testing.T) {
	for _, isStream := range []bool{false, true} {
		g := startHeavy(t, testmcp.Stateless, filler(8e6), isStream, "--timeout", "5m")
		wantText(t, fmt.Sprint(g.callAtOnce(8, filler(8e6), 8e6)), "8")
	}
}

// Three such answers use up the budget and its overdraft.
func TestClientsThatDoNotReadAreCutOff(t *testing.T) {
	g := startHeavy(t, testmcp.Stateless, filler(16e6), false, "--timeout", "3s")
	body, header := mcpRequest("tools/call", "forecast")
	for range 3 {
		resp, err := g.open(t.Context(), "/mcp/"+weather, body, header...)
		check(t, err)
		defer resp.Body.Close()
	}
	g.mcp(weather, "tools/list", "").want(t, "200")
	eventually(t, "there is room again", func() bool { return g.callAtOnce(1, "", 16e6) == 1 })
}

func TestALargeRequestIsRefusedIfNoRoomComesFree(t *testing.T) {
	w, slow := newWorld(t, allowAll), newLatch(t)
	w.Handle("https://acme.example/*", slow.ServeHTTP)
	w.publish(mcpEntry(weather, "https://acme.example/mcp"))
	g := w.start("acme.example", "--timeout", "2s", "--call-timeout", "1h", "--refresh", "1h")
	go g.callAtOnce(4, filler(16e6), 0)
	g.awaitLog(`"protocol":"mcp"`, `"outcome":"refused"`, "limit_exceeded")
	slow.open()
}

// BenchmarkLargeMessages makes a hundred calls at once, each with 8 MB in its result, its argument or both.
func BenchmarkLargeMessages(b *testing.B) {
	for _, c := range []struct {
		name, argument, result string
		isStream               bool
	}{
		{"results", "", filler(8e6), false},
		{"streamed", "", filler(8e6), true},
		{"arguments", filler(8e6), "", false},
		{"both", filler(8e6), filler(8e6), true},
	} {
		b.Run(c.name, func(b *testing.B) {
			g := startHeavy(b, testmcp.Stateless, c.result, c.isStream)
			var whole int64
			for b.Loop() {
				whole += g.callAtOnce(100, c.argument, len(c.result))
			}
			b.ReportMetric(float64(whole)/float64(b.N), "whole")
			b.ReportMetric(g.peakMiB(), "peak-MiB")
		})
	}
}
