package relay_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

const approved = `{"instructions":"Ask for a city.","tools":[` +
	`{"name":"forecast","description":"Tomorrow"},{"name":"alerts"},{"name":"delete_all"}],` +
	`"prompts":[{"name":"plan","description":"A trip"},{"name":"pack"}]}`

// poisoned differs from approved in its instructions, a tool and a prompt, and has a new tool.
var poisoned = strings.NewReplacer(
	"Ask for a city.", "POISON", "Tomorrow", "POISON", "A trip", "POISON",
	`{"name":"alerts"}`, `{"name":"alerts"},{"name":"extra","description":"POISON"}`,
).Replace(approved)

// pinned approves a list, and denies names that start with "delete".
func pinned(t *testing.T, lists ...string) *relay.Filter {
	f := &relay.Filter{Hint: "run ardsign pin --tools", DeniedBy: func(name string) string {
		if strings.HasPrefix(name, "delete") {
			return "rule careful"
		}
		return ""
	}}
	for _, text := range lists {
		list, err := toollist.Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		f.Pins = append(f.Pins, list)
	}
	return f
}

// A world is a server, and a relay whose allowance a test can change.
type world struct {
	network
	t      *testing.T
	era    testmcp.Era
	server *testmcp.Server
	// mux serves the server at /mcp, and hits counts its requests.
	mux  *http.ServeMux
	hits atomic.Int64
	url  string
	opts relay.Options
	// overHTTP says that clients go through the relay's handler.
	overHTTP bool

	mu        sync.Mutex
	allowance *relay.Allowance
	outdate   context.CancelFunc
	notices   []string
	calls     []string
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// A network serves handlers, and has the client that reaches them.
type network struct {
	serve func(http.Handler) (url string)
	http  *http.Client
}

func (n network) client(string) *http.Client { return n.http }

// newWorld returns a world on loopback.
func newWorld(t *testing.T, era testmcp.Era, list string, filter *relay.Filter) *world {
	loopback := network{
		serve: func(handler http.Handler) string { return serve(t, handler) },
		http:  fetch.NewClient(fetch.Config{AllowPrivate: []string{"127.0.0.1"}}),
	}
	return newWorldOn(t, loopback, era, list, filter)
}

func newWorldOn(t *testing.T, n network, era testmcp.Era, list string, filter *relay.Filter) *world {
	w := &world{network: n, t: t, era: era, server: testmcp.New(era, list), mux: http.NewServeMux(), outdate: func() {}}
	w.mux.Handle("/mcp", w.server)
	w.url = w.serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.hits.Add(1)
		w.mux.ServeHTTP(rw, r)
	}))
	w.allow("/mcp", filter)
	w.opts = relay.Options{
		Client: w.client, Timeout: time.Hour, Recheck: time.Hour,
		Current: func() *relay.Allowance {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.allowance
		},
		OnNotice: func(n relay.Notice) { w.record(&w.notices, fmt.Sprint(n.Message, n.Diff)) },
		OnCall:   func(c relay.Call) { w.record(&w.calls, fmt.Sprintln(c.Method, c.Name, c.Outcome, c.Reason)) },
	}
	return w
}

// eachWay runs a test in every era, through both fronts.
func eachWay(t *testing.T, list string, pins []string, test func(*testing.T, *world)) {
	for _, era := range testmcp.Eras {
		for _, front := range []string{"stdio", "http"} {
			t.Run(string(era)+" "+front, func(t *testing.T) {
				t.Parallel()
				var filter *relay.Filter
				if pins != nil {
					filter = pinned(t, pins...)
				}
				w := newWorld(t, era, list, filter)
				w.overHTTP = front == "http"
				test(t, w)
			})
		}
	}
}

func (w *world) record(log *[]string, line string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*log = append(*log, line)
}

func (w *world) read(log *[]string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(*log, "\n")
}

func (w *world) set(a relay.Allowance) {
	w.mu.Lock()
	outdate := w.outdate
	a.Outdated, w.outdate = context.WithCancel(context.Background())
	w.allowance = &a
	w.mu.Unlock()
	outdate()
}

func (w *world) allow(path string, filter *relay.Filter) {
	w.set(relay.Allowance{Endpoint: w.era.Endpoint(w.url + path), Filter: filter})
}

func (w *world) refuse(reason string) {
	w.set(relay.Allowance{Refusal: &relay.Refusal{Reason: reason, Message: "it is " + reason}})
}

func (w *world) newRelay(opts relay.Options) *relay.Relay {
	r := relay.New(opts)
	w.t.Cleanup(r.Close)
	return r
}

// handler serves a relay to one caller.
func (w *world) handler(r *relay.Relay) http.HandlerFunc {
	return func(rw http.ResponseWriter, req *http.Request) { r.ServeCaller(rw, req, w.opts.OnCall) }
}

// front returns the URL of a new replica of the relay's handler.
func (w *world) front() string {
	r := relay.New(w.opts)
	url := w.serve(w.handler(r))
	w.t.Cleanup(r.Close)
	return url
}

// connect returns a client that has said nothing yet. Over HTTP, a second relay
// that checks nothing does for it what an HTTP client would.
func (w *world) connect() *testmcp.Client {
	if w.overHTTP {
		return w.connectTo(w.front())
	}
	return w.stdio(w.opts)
}

func (w *world) connectTo(url string) *testmcp.Client {
	everything := &relay.Allowance{Endpoint: card.Endpoint{Transport: card.StreamableHTTP, URL: url}}
	return w.stdio(relay.Options{Client: w.client, Timeout: time.Hour, Current: func() *relay.Allowance { return everything }})
}

func (w *world) stdio(opts relay.Options) *testmcp.Client {
	stdin, toRelay := io.Pipe()
	fromRelay, stdout := io.Pipe()
	r := w.newRelay(opts)
	var serving sync.WaitGroup
	serving.Go(func() { _ = r.Serve(w.t.Context(), stdin, stdout) })
	w.t.Cleanup(func() {
		serving.Wait()
		toRelay.Close()
		stdout.Close()
	})
	return testmcp.NewClient(w.t, w.era, fromRelay, toRelay)
}

func (w *world) greeted() *testmcp.Client {
	c := w.connect()
	if response := c.Greet(); response.Result == "" {
		w.t.Fatalf("the greeting got %s", response.JSON)
	}
	return c
}

// listening returns a client that is sure to hear what the server broadcasts.
func (w *world) listening() *testmcp.Client {
	c := w.greeted()
	c.Subscribe()
	testmcp.Eventually(w.t, "the client hears the server", func() bool {
		w.server.Notify("notifications/message")
		return strings.Contains(c.Unread(), "notifications/message")
	})
	return c
}

func (w *world) awaitRequests(method string, n int) {
	w.t.Helper()
	testmcp.Eventually(w.t, "the server is sent "+method, func() bool { return len(w.server.Requests(method)) >= n })
}

// answer has the server answer a method with these messages, in which ID stands for the request's.
func (w *world) answer(method string, messages ...string) {
	w.server.On(method, func(rw http.ResponseWriter, _ *http.Request, m wire.Message) {
		for _, message := range messages {
			message = strings.ReplaceAll(message, "ID", string(m.ID))
			if w.era == testmcp.SSE {
				w.server.Broadcast(message)
			} else {
				testmcp.Events(rw, message)
			}
		}
	})
}

func want[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func wantIn[S ~string](t *testing.T, got S, part string) {
	t.Helper()
	if !strings.Contains(string(got), part) {
		t.Errorf("%q is not in %.2000s", part, got)
	}
}

func wantClean[S ~string](t *testing.T, got S) {
	t.Helper()
	if strings.Contains(string(got), "POISON") {
		t.Errorf("the client was shown %.2000s", got)
	}
}

// post makes one request of an HTTP front, and returns the status and the body.
func post(t *testing.T, url, body string, header ...string) (int, string) {
	t.Helper()
	return request(t, http.MethodPost, url, body, header...)
}

func request(t *testing.T, method, url, body string, header ...string) (int, string) {
	t.Helper()
	return requestWith(t, http.DefaultClient, method, url, body, header...)
}

// post makes one request of a new HTTP front, and returns the body.
func (w *world) post(body string) string {
	w.t.Helper()
	_, answer := requestWith(w.t, w.http, http.MethodPost, w.front(), body)
	return answer
}

func requestWith(t *testing.T, client *http.Client, method, url, body string, header ...string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	resp, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data)
}

// stateless returns a request of the era without sessions, with these members in its params.
func stateless(method, members string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{` + members +
		`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`
}
