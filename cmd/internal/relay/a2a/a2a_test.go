package a2a

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	gateURL  = "https://gate.example/a2a/x/"
	testCard = `{"name": "Agent", "signatures": [{"signature": "x"}],
		"url": "https://agent.example/grpc", "preferredTransport": "GRPC",
		"additionalInterfaces": [{"url": "https://agent.example/old?agent=7", "transport": "JSONRPC"}],
		"supportedInterfaces": [
			{"url": "https://agent.example/rpc", "protocolBinding": "JSONRPC"},
			{"url": "https://agent.example/rest/", "protocolBinding": "HTTP+JSON", "tenant": "ours"},
			{"url": "https://agent.example/grpc", "protocolBinding": "GRPC"},
			{"url": "https://inside.example/rpc", "protocolBinding": "JSONRPC"}]}`
)

// A world is an agent behind the relay.
type world struct {
	*Agent
	upstream *testpub.Server
	cutOff   context.CancelCauseFunc
	drain    context.CancelFunc
	call     relay.Call
}

func newWorld(t *testing.T) *world {
	w := &world{upstream: testpub.NewServer(t)}
	w.upstream.Handle("https://agent.example/*", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Method, " ", r.RequestURI)
	})
	read, err := card.Read(mediatype.A2ACard, []byte(testCard), "")
	if err != nil {
		t.Fatal(err)
	}
	var endpoints []card.Endpoint
	for _, e := range read.Endpoints {
		if !strings.Contains(e.URL, "inside") { // which the gate left out
			endpoints = append(endpoints, e)
		}
	}
	client := w.upstream.Client()
	allowed, cutOff := context.WithCancelCause(t.Context())
	draining, drain := context.WithCancel(t.Context())
	w.cutOff, w.drain = cutOff, drain
	w.Agent = &Agent{
		Admit:       func() *relay.Refusal { return nil },
		BeginStream: func() {},
		Card:        []byte(testCard), Endpoints: endpoints, URL: gateURL, Timeout: time.Minute, Draining: draining,
		Owner:  func(string) string { return "" },
		Client: func(string) *http.Client { return client },
		Hold: func(context.Context) (context.Context, context.CancelFunc) {
			return context.WithCancel(allowed)
		},
	}
	return w
}

// do makes a request for a path and query, exactly as they are written.
func (w *world) do(method, target, body string, header ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "/", strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	target, r.URL.RawQuery, _ = strings.Cut(target, "?")
	recorder := httptest.NewRecorder()
	w.call, _ = w.Serve(recorder, r, target)
	return recorder
}

func wantRefusal(t *testing.T, got *httptest.ResponseRecorder, status int, reason string) {
	t.Helper()
	if got.Code != status || !strings.Contains(got.Body.String(), `"data":{"reason":"`+reason+`"}`) {
		t.Errorf("got %d %s, want %d %s", got.Code, got.Body, status, reason)
	}
}

func TestRoutes(t *testing.T) {
	w := newWorld(t)
	for target, want := range map[string]string{
		"":                                     "/rpc",
		"message:send":                         "/rest/message:send",
		"/message%3Astream":                    "/rest/message:stream",
		"v1/tasks/a%20b.1:cancel":              "/rest/v1/tasks/a%20b.1:cancel",
		"ours/message:send/":                   "/rest/ours/message:send",
		"~3/?agent=8&AGENT=9&A2A-Version=%23y": "/old?agent=7&A2A-Version=%23y",
	} {
		if got := w.do(http.MethodPost, target, "{}").Body.String(); got != "POST "+want {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
	wantRefusal(t, w.do(http.MethodPost, "~0", "{}"), http.StatusNotFound, "no_endpoint") // gRPC
	wantRefusal(t, w.do(http.MethodPost, "~4", "{}"), http.StatusNotFound, "no_endpoint")

	w.do(http.MethodPost, "tasks/secret:cancel?pageToken=secret", "")
	if w.call.Method != "POST /tasks/*:cancel" || w.call.Outcome != "ok" {
		t.Errorf("logged as %+v", w.call)
	}
}

var climbingPaths = []string{
	"..", "../admin", "tasks/../../admin", ".", "./x", "...", "%2e%2e/admin", ".%2E/admin", "..%2fadmin", "a%2F..%2F..",
	"%252e%252e/admin", "..%252fadmin", `..\admin`, "..%5cadmin", "..;/admin", "..%3b/admin", "x;y", "..%00/admin",
	"..%20/admin", "%20../admin", "..+/admin", ".%09./admin", "%c0%ae%c0%ae/admin", "%ef%bc%8e%ef%bc%8e/admin",
	"a%ef%bc%8f..", ".%e2%80%8b./admin", "%u002e%u002e/admin", "//evil.example/", "a//b", "..%3f/x", "..%23/x", "%", "~3/../x",
}

func TestPathCannotClimb(t *testing.T) {
	w := newWorld(t)
	for _, target := range climbingPaths {
		t.Run(target, func(t *testing.T) {
			wantRefusal(t, w.do(http.MethodGet, target, ""), http.StatusBadRequest, "bad_path")
		})
	}
	if requests := w.upstream.Requests(); len(requests) > 0 {
		t.Errorf("the agent was asked for %q", requests)
	}
}

func FuzzPath(f *testing.F) {
	for _, target := range append(climbingPaths, "tasks/1:cancel") {
		f.Add(target, "pageSize=1")
	}
	f.Fuzz(func(t *testing.T, escaped, query string) {
		segments, err := splitPath(escaped)
		if err != nil {
			return
		}
		const endpoint = "https://agent.example/a/b?k=v"
		target, err := below(endpoint, segments, query)
		if err != nil {
			return
		}
		sent, err := url.Parse(target.String())
		if err != nil || sent.Host != "agent.example" || !slices.Equal(sent.Query()["k"], []string{"v"}) {
			t.Fatalf("%s: %v", target, err)
		}
		// This is how the most careless server would read it.
		again, err := url.PathUnescape(sent.Path)
		if err != nil || !strings.HasPrefix(path.Clean(strings.ReplaceAll(again, `\`, "/"))+"/", "/a/b/") {
			t.Fatalf("%s: %v", target, err)
		}
	})
}

func TestRedirects(t *testing.T) {
	w := newWorld(t)
	redirect := func(status int, location string) *httptest.ResponseRecorder {
		w.upstream.Handle("https://agent.example/rpc", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", location)
			w.WriteHeader(status)
		})
		return w.do(http.MethodPost, "", "{}")
	}
	for _, location := range []string{
		"https://other.example/rpc/", "http://agent.example/rpc/", "/admin", "/rpc2", "/rpc/%2e%2e/admin", "/rpc", "",
		"/rpc/evil", "/rpc/?agent=evil",
	} {
		got := redirect(http.StatusTemporaryRedirect, location)
		wantRefusal(t, got, http.StatusBadGateway, "redirect")
		if got.Header().Get("Location") != "" {
			t.Errorf("the client is sent to %s", location)
		}
	}
	wantRefusal(t, redirect(http.StatusFound, "/rpc/"), http.StatusBadGateway, "redirect")
	if n := len(w.upstream.Requests()); n != w.upstream.Count("https://agent.example/rpc") {
		t.Errorf("asked for %q", w.upstream.Requests())
	}
	if got := redirect(http.StatusTemporaryRedirect, "/rpc/").Body.String(); got != "POST /rpc/" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyA2AHeadersPass(t *testing.T) {
	w := newWorld(t)
	w.upstream.Handle("https://agent.example/rpc", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "secret=1")
		w.Header().Set("Link", "<https://secret.example>")
		w.Header().Set("A2A-Extensions", "back")
		_ = r.Header.Write(w)
	})
	got := w.do(http.MethodPost, "", "{}", "Authorization", "Bearer secret", "Cookie", "secret=1",
		"X-Original-URL", "/secret", "A2A-Version", "1.0")
	all := fmt.Sprint(got.Header(), got.Body)
	if strings.Contains(all, "secret") || !strings.Contains(all, "A2a-Version: 1.0") || !strings.Contains(all, "back") {
		t.Error(all)
	}
}

// Express reads "+AHQ-enant" as "tenant" under charset=utf-7, and a form's reader finds "&tenant=" in a string.
func TestTheAgentReadsABodyAsTheGateDid(t *testing.T) {
	w := newWorld(t)
	w.upstream.Handle("https://agent.example/rpc", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Values("Content-Type"))
	})
	for claimed, want := range map[string]string{
		"application/json; charset=utf-7":     "[application/json]",
		"Application/A2A+JSON; charset=utf-7": "[application/a2a+json]",
		"application/x-www-form-urlencoded":   "[application/json]",
		"":                                    "[application/json]",
	} {
		if got := w.do(http.MethodPost, "", "{}", "Content-Type", claimed).Body.String(); got != want {
			t.Errorf("%s: got %s, want %s", claimed, got, want)
		}
	}
}

func TestBadRequests(t *testing.T) {
	w := newWorld(t)
	wantRefusal(t, w.do(http.MethodTrace, "", ""), http.StatusMethodNotAllowed, "bad_method")
	wantRefusal(t, w.do(http.MethodPost, "", `[{"method": "GetExtendedAgentCard"}]`), http.StatusBadRequest, "bad_message")
	wantRefusal(t, w.do(http.MethodPost, "", `{"method": "a", "method": "b"}`), http.StatusBadRequest, "bad_message")
	wantRefusal(t, w.do(http.MethodPost, "~3?x=1;agent=8", ""), http.StatusBadRequest, "bad_query")
	wantRefusal(t, w.do(http.MethodPost, "", strings.Repeat(" ", 16<<20+1)), http.StatusRequestEntityTooLarge, "limit_exceeded")
	wantRefusal(t, w.do(http.MethodPost, "", `{"Method": "tools/call"}`), http.StatusForbidden, "not_a2a")
	w.cutOff(&relay.Refusal{Reason: "withdrawn"})
	got := w.do(http.MethodPost, "", `{"jsonrpc": "2.0", "id": 7, "method": "SendMessage"}`)
	wantRefusal(t, got, http.StatusForbidden, "withdrawn")
	if !strings.HasPrefix(got.Body.String(), `{"jsonrpc":"2.0","id":7,"error":{"code":403`) {
		t.Error(got.Body)
	}
	if requests := w.upstream.Requests(); len(requests) > 0 {
		t.Errorf("the agent was asked for %q", requests)
	}
}

func TestAgentFails(t *testing.T) {
	w := newWorld(t)
	answer := func(h http.HandlerFunc) *httptest.ResponseRecorder {
		w.upstream.Handle("https://agent.example/rpc", h)
		return w.do(http.MethodPost, "", "")
	}
	wantRefusal(t, answer(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
		http.StatusBadGateway, "unavailable")
	wantRefusal(t, answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }),
		http.StatusBadGateway, "unauthorized")
}

// silence is a transport that never answers.
type silence struct{}

func (silence) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestASilentAgentTimesOut(t *testing.T) {
	w := newWorld(t)
	w.Client = func(string) *http.Client { return &http.Client{Transport: silence{}} }
	w.Hold = context.WithCancel
	synctest.Test(t, func(t *testing.T) {
		wantRefusal(t, w.do(http.MethodPost, "", ""), http.StatusGatewayTimeout, "timeout")
		if w.call.Duration != w.Timeout {
			t.Errorf("the call took %v", w.call.Duration)
		}
	})
}

func TestCard(t *testing.T) {
	w := newWorld(t)
	want := `{"name":"Agent","additionalInterfaces":[{"url":"` + gateURL + `~3","transport":"JSONRPC"}],` +
		`"supportedInterfaces":[{"url":"` + gateURL + `","protocolBinding":"JSONRPC"},` +
		`{"url":"` + gateURL + `","protocolBinding":"HTTP+JSON","tenant":"ours"}],"url":"` + gateURL + `~3","preferredTransport":"JSONRPC"}`
	for _, target := range []string{".well-known/agent-card.json", "~3/.well-known/Agent.json/"} {
		got := jsondoc.Value(w.do(http.MethodGet, target, "").Body.String())
		if !jsondoc.Equal(got, jsondoc.Value(want)) {
			t.Errorf("%s: got %s", target, got)
		}
	}
	w.Card = nil
	wantRefusal(t, w.do(http.MethodGet, ".well-known/agent-card.json", ""), http.StatusNotFound, "no_card")
	if requests := w.upstream.Requests(); len(requests) > 0 {
		t.Errorf("the agent was asked for %q", requests)
	}
}

func TestExtendedCardLeadsToTheGate(t *testing.T) {
	w := newWorld(t)
	moved := `{"url": "https://inside.example/", "supported_interfaces": [{"url": "https://inside.example/"}]}`
	for _, live := range []jsondoc.Value{testCard, jsondoc.Value(moved)} {
		live = live.SetText("description", "extended")
		w.upstream.Put("https://agent.example/*", string(live))
		w.upstream.Put("https://agent.example/rpc", `{"jsonrpc": "2.0", "id": 1, "result": `+string(live)+`}`)
		for _, got := range []*httptest.ResponseRecorder{
			w.do(http.MethodPost, "", `{"id": 1, "method": "GetExtendedAgentCard"}`),
			w.do(http.MethodPost, "", `{"id": 1, "method": "agent\/getAuthenticatedExtendedCar\u0064"}`),
			w.do(http.MethodGet, "extendedAgentCard", ""),
			w.do(http.MethodGet, "ours/%65xtendedAgentCar%64/", ""),
			w.do(http.MethodGet, "v1/card", ""),
		} {
			body := got.Body.String()
			others := strings.ReplaceAll(body, gateURL, "")
			if others == body || strings.Contains(others, "https:") || strings.Contains(body, "signature") ||
				!strings.Contains(body, "extended") {
				t.Errorf("got %d %s", got.Code, body)
			}
		}
	}
	w.upstream.Put("https://agent.example/*", "data: "+testCard)
	wantRefusal(t, w.do(http.MethodGet, "v1/card", ""), http.StatusBadGateway, "bad_card")
}

func TestStreamIsCut(t *testing.T) {
	for name, end := range map[string]func(*world){
		"withdrawn": func(w *world) { w.cutOff(&relay.Refusal{Reason: "withdrawn"}) },
		"stopping":  func(w *world) { w.drain() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			upstreamEnded := make(chan struct{})
			w.upstream.Handle("https://agent.example/rpc", func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
				fmt.Fprint(w, "data: first\n\n")
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
				close(upstreamEnded)
			})
			calls := make(chan relay.Call, 1)
			front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				call, broken := w.Serve(rw, r, "")
				calls <- call
				if broken {
					panic(http.ErrAbortHandler)
				}
			}))
			defer front.Close()
			resp, err := front.Client().Post(front.URL, "application/json", nil)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()

			// The event arrives while the agent still holds the stream open.
			events := bufio.NewReader(resp.Body)
			if line, err := events.ReadString('\n'); line != "data: first\n" {
				t.Fatal(line, err)
			}
			end(w)
			if _, err := io.ReadAll(events); err == nil {
				t.Error("the cut looks like the stream's end")
			}
			<-upstreamEnded
			if call := <-calls; call.Reason != name {
				t.Errorf("logged as %+v", call)
			}
		})
	}
}
