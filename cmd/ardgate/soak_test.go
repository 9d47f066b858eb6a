//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const soakVariable = "ARDSIGN_SOAK_MINUTES"

// The ways in which a flaky server behaves.
const (
	healthy = iota
	failing
	hanging
	dropping
	behaviours
)

// A flaky handler behaves as it was last told to.
type flaky struct {
	http.Handler
	behaviour atomic.Int32
}

func (f *flaky) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch f.behaviour.Load() {
	case healthy:
		f.Handler.ServeHTTP(w, r)
	case failing:
		w.WriteHeader(http.StatusInternalServerError)
	case hanging:
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	case dropping:
		panic(http.ErrAbortHandler)
	}
}

// TestSoak keeps a gate under load while its sources and servers fail, hang and
// restart. Its memory and goroutines must stay flat, no request may hang, and a
// healthy server must never be affected.
func TestSoak(t *testing.T) {
	minutes, _ := strconv.ParseFloat(os.Getenv(soakVariable), 64)
	if minutes <= 0 {
		t.Skipf("set %s, and a -timeout to match", soakVariable)
	}
	server := testmcp.New(testmcp.Stateless, toolList)
	server.Forgetful = true
	mux := http.NewServeMux()
	mux.Handle("/mcp", server)
	mux.HandleFunc("/a2a", func(w http.ResponseWriter, _ *http.Request) { testmcp.JSON(w, `{"result":{}}`) })
	mux.HandleFunc("/a2a/message:stream", endlessEvents)
	mux.HandleFunc("/search", func(w http.ResponseWriter, _ *http.Request) {
		testmcp.JSON(w, `{"results": [{"identifier": "urn:air:far.example:mcp:maps", "score": 50}]}`)
	})
	servers := &flaky{Handler: mux}
	listening := httptest.NewServer(servers)
	t.Cleanup(listening.Close)

	bothBindings := restCard(listening.URL+"/a2a").
		Set("supportedInterfaces", agentCard(listening.URL+"/a2a").Get("supportedInterfaces"))
	const steady = "urn:air:steady.example:mcp:weather"
	w := newWorld(t, allowAll)
	for domain, entry := range map[string]jsondoc.Value{
		"steady.example": mcpEntry(steady, w.loopbackMCP()),
		"far.example":    mcpEntry("urn:air:far.example:mcp:maps", "https://far.example/mcp"),
	} {
		signed := w.Publisher(domain).Sign(catalog.AICatalog, entry)
		w.Put("https://"+domain+"/.well-known/ard.json", string(testpub.Manifest(signed)))
	}
	// Each answer is a new release, with an entry that the next has no more.
	tools := w.attest("MCP-Tools", toolList)
	var releases atomic.Int64
	source := &flaky{Handler: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		version := fmt.Sprint(releases.Add(1))
		fmt.Fprint(rw, testpub.Manifest(
			w.acme.Sign(catalog.AICatalog, mcpEntry(weather, listening.URL+"/mcp").SetText("version", version), tools),
			w.acme.Sign(catalog.AICatalog, agentEntry(helper, bothBindings)),
			w.acme.Sign(catalog.AICatalog, described(version))))
	})}
	w.Handle("https://acme.example/.well-known/ard.json", source.ServeHTTP)
	gate := w.start("acme.example", "steady.example", "--upstream", w.reach(listening.URL),
		"--refresh", "1s", "--grace", "8s", "--timeout", "3s", "--call-timeout", "3s")
	gate.client.Timeout = time.Minute

	var mu sync.Mutex
	outcomes := map[string]int{}
	note := func(kind string, r reply) {
		if r.status == 0 && strings.Contains(r.body, "Timeout") || kind == "steady" && r.status != http.StatusOK {
			t.Errorf("%s: %d %s", kind, r.status, r.body)
		}
		mu.Lock()
		defer mu.Unlock()
		outcomes[fmt.Sprint(kind, ":", r.status)]++
	}
	listen := func(path, body string, header ...string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if resp, err := gate.open(ctx, path, body, header...); err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
	}
	subscription, header := mcpRequest(wire.Listen, "")
	stop := underLoad(50*time.Millisecond,
		func(int) { note("steady", gate.call(steady)) },
		func(int) { note("mcp", gate.call(weather)) },
		func(int) { note("mcp", gate.mcp(weather, "tools/list", "")) },
		func(int) { note("a2a", gate.do("/a2a/"+helper+"/", sendMessage)) },
		func(i int) { note("search", gate.search(fmt.Sprint("weather maps ", i), "")) },
		func(int) { listen("/mcp/"+weather, subscription, header...) },
		func(int) { listen("/a2a/"+helper+"/message:stream", "{}") })

	random := rand.New(rand.NewPCG(1, 2))
	var resident, goroutines []float64
	for end := time.Now().Add(time.Duration(minutes * float64(time.Minute))); time.Now().Before(end); {
		for _, f := range []*flaky{servers, source} {
			f.behaviour.Store(max(healthy, random.Int32N(2*behaviours)-behaviours))
		}
		switch random.IntN(10) {
		case 0: // a restart
			listening.CloseClientConnections()
			server.Forget()
		case 1:
			w.setPolicy(fmt.Sprintf("%s# %d\n", allowAll, len(resident)))
		}
		time.Sleep(5 * time.Second)
		resident = append(resident, gate.metric("process_resident_memory_bytes")/mebibyte)
		goroutines = append(goroutines, gate.metric("go_goroutines"))
	}
	servers.behaviour.Store(healthy)
	source.behaviour.Store(healthy)
	eventually(t, "the gate recovers", func() bool { return strings.Contains(gate.call(weather).body, "called forecast") })
	stop()

	earlyMiB, lateMiB := firstAndLast(resident)
	earlyGoroutines, lateGoroutines := firstAndLast(goroutines)
	t.Logf("memory: %.1f MiB early, %.1f late, %.1f at its peak", earlyMiB, lateMiB, gate.peakMiB())
	t.Logf("goroutines: %v early, %v late", earlyGoroutines, lateGoroutines)
	t.Logf("%d releases, and answers by status: %v", releases.Load(), outcomes)
	if lateMiB > 1.25*earlyMiB || lateGoroutines > earlyGoroutines+25 {
		t.Error("they are not flat")
	}
}
