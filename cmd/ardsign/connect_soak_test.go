package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

// A flakyServer is an MCP server on one loopback port, which can be restarted.
type flakyServer struct {
	*testmcp.Server
	t    *testing.T
	addr string
	http *http.Server
}

func (s *flakyServer) start() {
	listener, err := net.Listen("tcp", s.addr)
	if err != nil {
		s.t.Fatal(err)
	}
	s.addr, s.http = listener.Addr().String(), &http.Server{Handler: s.Server}
	go s.http.Serve(listener) //nolint:errcheck // it ends with an error when it is closed
}

// misbehave has the server or its site go wrong in one way, for a while.
func (s *flakyServer) misbehave(site *relayedSite, fault int, during time.Duration) {
	const manifest = "https://acme.example/.well-known/ard.json"
	endpoint := "http://" + s.addr + "/mcp"
	switch fault {
	case 0:
		s.On(wire.CallTool, testmcp.Hang)
	case 1:
		s.On(wire.CallTool, func(w http.ResponseWriter, _ *http.Request, _ wire.Message) { w.WriteHeader(http.StatusBadGateway) })
	case 2:
		s.On(wire.CallTool, func(w http.ResponseWriter, _ *http.Request, _ wire.Message) { testmcp.Events(w, `{"half`) })
	case 3:
		s.http.Close()
		s.Forget()
		defer s.start()
	case 4:
		s.SetList(strings.Replace(relayedTools, "Tomorrow", "Changed", 1))
		s.Notify(wire.ToolsChanged)
	case 5:
		site.Handle(manifest, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	case 6:
		site.release("0.1.0", endpoint+"/moved", relayedTools)
	}
	time.Sleep(during)
	s.On(wire.CallTool, nil)
	s.SetList(relayedTools)
	s.Notify(wire.ToolsChanged)
	site.release("1.0.0", endpoint, relayedTools)
}

// A soakTally counts the outcomes of calls.
type soakTally struct {
	mu       sync.Mutex
	outcomes map[string]int
}

// TestConnectSoak runs connect under load, in each era, while its servers fail,
// hang and restart. ARDSIGN_SOAK_MINUTES turns it on. Memory and goroutines are
// those of the whole process, with the servers and the clients.
func TestConnectSoak(t *testing.T) {
	minutes, _ := strconv.Atoi(os.Getenv("ARDSIGN_SOAK_MINUTES"))
	if minutes == 0 {
		t.Skip("set ARDSIGN_SOAK_MINUTES to run it")
	}
	var rounds []func()
	tally := &soakTally{outcomes: map[string]int{}}
	for i, era := range testmcp.Eras {
		rounds = append(rounds, soakRound(t, era, rand.New(rand.NewPCG(1, uint64(i))), tally))
	}

	var firstHeap uint64
	var firstGoroutines int
	for minute := 1; minute <= minutes && !t.Failed(); minute++ {
		var running sync.WaitGroup
		for _, round := range rounds {
			running.Go(round)
		}
		running.Wait()

		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		heap, goroutines := memory.HeapAlloc>>10, runtime.NumGoroutine()
		fmt.Printf("minute %2d: heap %d KiB, %d goroutines, %v\n", minute, heap, goroutines, tally.outcomes)
		if minute == 1 {
			firstHeap, firstGoroutines = heap, goroutines
		}
		if heap > firstHeap+4<<10 || goroutines > firstGoroutines+60 {
			t.Errorf("minute %d: memory or goroutines have grown", minute)
		}
	}
}

// soakRound starts a server and a connect, and returns a function that puts them
// through about a minute of load and faults.
func soakRound(t *testing.T, era testmcp.Era, random *rand.Rand, tally *soakTally) func() {
	server := &flakyServer{Server: testmcp.New(era, relayedTools), t: t, addr: "127.0.0.1:0"}
	server.Forgetful = true
	server.start()
	t.Cleanup(func() { server.http.Close() })
	site := newRelayedSite(t)
	site.signer.IssuedAt = site.signer.IssuedAt.Add(-24 * time.Hour)
	site.release("1.0.0", "http://"+server.addr+"/mcp", relayedTools)
	r := site.connect(era, "--refresh", "1s", "--grace", "2s", "--timeout", "2s", "--call-timeout", "1s",
		"--allow-private", "127.0.0.1", "--connect-to", server.addr+"="+server.addr)
	r.Greet()
	wantCall(t, r, "forecast", "called forecast")

	return func() {
		end := time.Now().Add(time.Minute)
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				for ; time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
					outcome := r.Call("forecast") // it fails the test if no answer comes
					tally.mu.Lock()
					tally.outcomes[outcome]++
					tally.mu.Unlock()
				}
			})
		}
		for time.Until(end) > 10*time.Second {
			server.misbehave(site, random.IntN(7), 4*time.Second)
			time.Sleep(4 * time.Second)
		}
		clients.Wait()
		testmcp.Eventually(t, string(era)+" has recovered", func() bool { return r.Call("forecast") == "called forecast" })
		r.Unread()
	}
}
