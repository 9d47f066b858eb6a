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
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

func TestMessagesPassAsTheyAre(t *testing.T) {
	eachWay(t, approved, pins, func(t *testing.T, w *world) {
		const odd = `"x-new": [9007199254740993, 1.50, "\u00e9 \ud83d"]`
		const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1},` + odd + `}`
		const result = `{ "result":{` + odd + `}, "id":ID, "jsonrpc":"2.0", ` + odd + `}`
		w.answer(wire.CallTool, progress, result)
		c := w.greeted()
		m := c.Request(wire.CallTool, `{"name":"alerts","_meta":{"progressToken":1},`+odd+`}`)
		sent := m.JSON.Set("x-new", "1e2")
		c.Write(string(sent))

		want(t, string(c.Packet("anything", func(wire.Message) bool { return true }).Messages[0].JSON), progress)
		want(t, string(c.Response(m.ID).JSON), strings.Replace(result, "ID", string(m.ID), 1))
		want(t, w.server.Requests(wire.CallTool)[0].JSON, sent)
	})
}

func TestAResultOnSeveralLinesBecomesOne(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	w.server.On(wire.Ping, func(rw http.ResponseWriter, _ *http.Request, _ wire.Message) {
		testmcp.JSON(rw, "{\r\n\"jsonrpc\":\"2.0\",\n\"id\":1,\"result\":{}\n}\n")
	})
	want(t, w.connect().Ask(wire.Ping, "{}").Result, "{}")
}

func TestTheServerMayWaitForTheClient(t *testing.T) {
	for _, overHTTP := range []bool{false, true} {
		withFakeClock(t, testmcp.Sessions, nil, func(t *testing.T, w *world) {
			w.overHTTP, w.opts.CallTimeout = overHTTP, 30*time.Second
			w.server.On(wire.CallTool, func(rw http.ResponseWriter, _ *http.Request, m wire.Message) {
				testmcp.Events(rw, `{"jsonrpc":"2.0","id":"q","method":"elicitation/create"}`)
				w.awaitRequests("", 1)
				testmcp.Events(rw, string(wire.Result(m.ID, w.server.Requests("")[0].Result).JSON))
			})
			c := w.greeted()
			id := c.Send(wire.CallTool, `{"name":"alerts"}`)
			question := c.Await("elicitation/create")
			time.Sleep(w.opts.CallTimeout * 3 / 2) // a person takes longer than a server may
			c.Write(string(wire.Result(question.ID, `{"action":"accept"}`).JSON))
			want(t, c.Response(id).Result, `{"action":"accept"}`)
		})
	}
}

func TestCancellation(t *testing.T) {
	eachWay(t, approved, nil, func(t *testing.T, w *world) {
		hungUp := make(chan struct{})
		w.server.On(wire.CallTool, func(_ http.ResponseWriter, r *http.Request, _ wire.Message) {
			<-r.Context().Done()
			close(hungUp)
		})
		c := w.greeted()
		id := c.Send(wire.CallTool, `{"name":"alerts"}`)
		w.awaitRequests(wire.CallTool, 1)
		c.Write(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + string(id) + `}}`)
		<-hungUp
		want(t, len(w.server.Requests(wire.Cancelled)) == 1, w.era != testmcp.Stateless)
		c.Ask(wire.Ping, "{}")
		want(t, c.Unread(), "")
	})
}

func TestARefusedServerIsNeverContacted(t *testing.T) {
	eachWay(t, approved, nil, func(t *testing.T, w *world) {
		w.refuse("denied")
		c := w.connect()
		wantIn(t, c.Greet().Error, `"code":403,"message":"ardsign: it is denied","data":{"reason":"denied"}`)
		want(t, c.Call("alerts"), "403 denied")
		w.set(relay.Allowance{Refusal: &relay.Refusal{Reason: "manifest_unavailable", Outage: true}})
		want(t, c.Call("alerts"), "503 manifest_unavailable")
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			status, _ := request(t, method, w.front(), "")
			want(t, status, http.StatusServiceUnavailable)
		}
		want(t, w.hits.Load(), 0)
	})
}

func TestACutOffEndsWhatIsOpen(t *testing.T) {
	eachWay(t, approved, pins, func(t *testing.T, w *world) {
		c := w.listening()
		w.server.On(wire.CallTool, testmcp.Hang)
		id := c.Send(wire.CallTool, `{"name":"alerts"}`)
		w.awaitRequests(wire.CallTool, 1)
		w.refuse("withdrawn")
		want(t, testmcp.Summary(c.Response(id)), "403 withdrawn")
		testmcp.Eventually(t, "no stream is open", func() bool { return w.server.Streams() == 0 })

		w.server.On(wire.CallTool, nil)
		w.allow("/mcp", nil)
		want(t, c.Call("alerts"), "called alerts")
	})
}

func TestNewPinsAreAnnouncedAndLeaveCallsAlone(t *testing.T) {
	eachWay(t, poisoned, pins, func(t *testing.T, w *world) {
		c := w.listening()
		want(t, c.Call("forecast"), "403 tool_changed")
		w.server.On(wire.Ping, testmcp.Hang)
		id := c.Send(wire.Ping, "{}")
		w.awaitRequests(wire.Ping, 1)

		w.allow("/mcp", pinned(t, poisoned))
		c.Await(wire.ToolsChanged)
		c.Await(wire.PromptsChanged)
		want(t, c.Call("forecast"), "called forecast")
		w.server.Broadcast(string(wire.Result(id, "{}").JSON))
		want(t, c.Response(id).Result, "{}")
	})
}

func TestAMoveNeedsNoRestart(t *testing.T) {
	eachWay(t, approved, nil, func(t *testing.T, w *world) {
		c := w.listening()
		moved := testmcp.New(w.era, `{"tools":[{"name":"moved"}]}`)
		w.mux.Handle("/v2", moved)
		w.allow("/v2", nil)
		c.Await(wire.ToolsChanged)
		want(t, c.Names("tools"), "moved")
		testmcp.Eventually(t, "the old endpoint has no stream", func() bool { return w.server.Streams() == 0 })
		if !w.overHTTP {
			testmcp.Eventually(t, "the new one has", func() bool { return moved.Streams() == 1 })
		}
	})
}

func TestARestartedServerIsGreetedAgain(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, approved, pinned(t, approved))
	c := w.greeted()
	want(t, c.Call("forecast"), "called forecast")
	w.server.Forget()
	w.server.SetList(poisoned)
	want(t, c.Call("forecast"), "403 tool_changed")
	want(t, c.Call("alerts"), "called alerts")
	greetings := w.server.Requests(wire.Initialize)
	if len(greetings) != 2 || greetings[0].Params != greetings[1].Params {
		t.Errorf("the greetings were %v", greetings)
	}
}

func TestReplicasShareNothing(t *testing.T) {
	for _, era := range []testmcp.Era{testmcp.Sessions, testmcp.Stateless} {
		w := newWorld(t, era, poisoned, pinned(t, approved))
		replicas := []*relay.Relay{w.newRelay(w.opts), w.newRelay(w.opts)}
		var turn atomic.Int64
		c := w.connectTo(serve(t, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			w.handler(replicas[turn.Add(1)%2])(rw, r)
		})))
		c.Greet()
		for _, step := range [][2]string{{"alerts", "called alerts"}, {"forecast", "403 tool_changed"}} {
			for range 3 {
				want(t, c.Call(step[0]), step[1])
			}
		}
		want(t, len(w.server.Requests(wire.Initialize)) <= 1, true)
	}
}

func TestABadServerGivesAnError(t *testing.T) {
	forever := func(event string) testmcp.Hook {
		return func(rw http.ResponseWriter, r *http.Request, _ wire.Message) {
			testmcp.Events(rw)
			for block := strings.Repeat(event, 1+4096/len(event)); r.Context().Err() == nil; {
				_, _ = io.WriteString(rw, block)
			}
		}
	}
	body := func(status int, text string) testmcp.Hook {
		return func(rw http.ResponseWriter, _ *http.Request, _ wire.Message) {
			rw.WriteHeader(status)
			_, _ = io.WriteString(rw, text)
		}
	}
	for name, c := range map[string]struct {
		hook            testmcp.Hook
		summary, reason string
	}{
		"hangs":             {testmcp.Hang, "503 timeout", "without progress"},
		"dies":              {func(http.ResponseWriter, *http.Request, wire.Message) { panic(http.ErrAbortHandler) }, "503 unavailable", ""},
		"hangs up":          {func(rw http.ResponseWriter, _ *http.Request, _ wire.Message) { testmcp.Events(rw) }, "503 unavailable", "without an answer"},
		"only accepts":      {body(202, ""), "503 unavailable", "without an answer"},
		"answers another":   {body(200, `{"jsonrpc":"2.0","id":99,"result":{}}`), "503 unavailable", "without an answer"},
		"sends a page":      {body(200, "<html>"), "503 unavailable", "not JSON"},
		"fails":             {body(500, "oops\x1b[2J"), "503 unavailable", `oops\\x1b`},
		"wants a key":       {body(401, "bad key POISON"), "401 unauthorized", "option Header"},
		"is too busy":       {body(429, "slow down"), "503 unavailable", "429"},
		"refuses":           {body(400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32022}}`), "-32022", ""},
		"sends too much":    {body(200, strings.Repeat(" ", int(limit.Message.Max)+1)), "503 limit_exceeded", "message size"},
		"never ends a line": {forever("x"), "503 limit_exceeded", "message size"},
		"floods":            {forever(":\n"), "503 limit_exceeded", "messages per answer"},
	} {
		for _, overHTTP := range []bool{false, true} {
			test := func(t *testing.T, w *world) {
				w.server.On(wire.CallTool, c.hook)
				var answer jsondoc.Value
				if overHTTP {
					text := w.post(stateless(wire.CallTool, `"name":"alerts",`))
					answer = jsondoc.Value(strings.TrimSpace(text[strings.LastIndex(text, `{"jsonrpc"`):]))
					answer = jsondoc.Value(strings.TrimSuffix(string(answer), "]"))
				} else {
					client := w.connect()
					answer = client.Ask(wire.CallTool, `{"name":"alerts"}`).JSON
					want(t, client.Ask(wire.Ping, "{}").Result, "{}")
				}
				want(t, testmcp.Summary(wire.Message{Error: answer.Get("error")}), c.summary)
				want(t, answer.Get("id"), "1")
				wantIn(t, answer, c.reason)
				wantClean(t, answer)
			}
			t.Run(fmt.Sprint(name, " ", overHTTP), func(t *testing.T) {
				if c.summary != "503 timeout" {
					test(t, newWorld(t, testmcp.Stateless, approved, nil))
					return
				}
				withFakeClock(t, testmcp.Stateless, nil, func(t *testing.T, w *world) {
					w.opts.CallTimeout = 30 * time.Second
					test(t, w)
				})
			})
		}
	}
}

func TestAnSSEServerThatDiesGivesAnError(t *testing.T) {
	w := newWorld(t, testmcp.SSE, approved, nil)
	die := make(chan struct{})
	w.mux.HandleFunc("GET /dying", func(rw http.ResponseWriter, _ *http.Request) {
		testmcp.Events(rw, "/dying\nevent: endpoint")
		<-die
	})
	w.mux.HandleFunc("POST /dying", func(http.ResponseWriter, *http.Request) { close(die) })
	w.allow("/dying", nil)
	want(t, testmcp.Summary(w.connect().Ask(wire.Initialize, "{}")), "503 unavailable")
}

func TestRequestsStayAtTheEndpoint(t *testing.T) {
	var strays atomic.Int64
	stray := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) })
	elsewhere := serve(t, stray)

	for _, target := range []string{elsewhere + "/start", "/sibling", "/start/../sibling", "/start?to=sibling"} {
		w := newWorld(t, testmcp.Stateless, approved, nil)
		w.mux.Handle("/sibling", stray)
		w.mux.Handle("/start", http.RedirectHandler(target, http.StatusTemporaryRedirect))
		w.allow("/start", nil)
		wantIn(t, w.connect().Ask(wire.Ping, "{}").Error, "which is not the endpoint")
	}
	for target, message := range map[string]string{
		elsewhere + "/messages":                          "off the endpoint's origin",
		strings.TrimPrefix(elsewhere, "http:") + "/post": "off the endpoint's origin",
		"/sibling": "the endpoint of another entry, urn:sibling",
	} {
		w := newWorld(t, testmcp.SSE, approved, nil)
		w.mux.Handle("/sibling", stray)
		w.mux.HandleFunc("/start", func(rw http.ResponseWriter, _ *http.Request) { testmcp.Events(rw, target+"\nevent: endpoint") })
		owners := map[string]string{w.url + "/sibling": "urn:sibling"}
		w.set(relay.Allowance{Endpoint: w.era.Endpoint(w.url + "/start"), Owner: func(url string) string { return owners[url] }})
		wantIn(t, w.connect().Ask(wire.Initialize, "{}").Error, message)
	}
	want(t, strays.Load(), 0)
}

func TestARedirectMayAddASlash(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, approved, nil)
	w.mux.Handle("/python", http.RedirectHandler("/python/", http.StatusTemporaryRedirect))
	w.mux.Handle("/python/", w.server)
	w.allow("/python", nil)
	want(t, w.greeted().Call("alerts"), "called alerts")
	wantIn(t, w.read(&w.notices), "at the path /python/")
}

func TestStdioBoundsWhatAClientSends(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	c := w.connect()
	filler := `"params":{"x":"` + strings.Repeat("x", int(limit.Message.Max)) + `"}`
	c.Write(`{"jsonrpc":"2.0","id":"first","method":"ping",` + filler + `}`)
	c.Write(`{"method":"ping",` + filler + `,"jsonrpc":"2.0","id":"last"}`)
	c.Write("\r\nnot JSON")
	c.Write(`[]`)
	wantIn(t, c.Response(`"first"`).Error, "message size limit of 16 MiB")
	wantIn(t, c.Response(`"last"`).Error, "message size limit of 16 MiB")
	want(t, testmcp.Summary(c.Response(jsondoc.Absent)), "-32700 bad_message")
	want(t, testmcp.Summary(c.Response(jsondoc.Absent)), "-32600 bad_message")
	status, _ := post(t, w.front(), `{`+filler+`}`)
	want(t, status, http.StatusRequestEntityTooLarge)
	want(t, w.hits.Load(), 0)

	w.server.On(wire.CallTool, testmcp.Hang)
	first := c.Request(wire.CallTool, `{"name":"alerts"}`)
	c.Write(string(first.JSON))
	c.Write(string(first.JSON))
	wantIn(t, c.Response(first.ID).Error, "still in flight")
	for range limit.ClientRequests.Max - 1 {
		c.Send(wire.CallTool, `{"name":"alerts"}`)
	}
	wantIn(t, c.Ask(wire.Ping, "{}").Error, "requests in flight per client limit of 256")
	c.Write(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + string(first.ID) + `}}`)
	testmcp.Eventually(t, "a place is free", func() bool { return c.Ask(wire.Ping, "{}").Result == "{}" })
}

// A stuckBody keeps a request in flight without a connection.
type stuckBody struct {
	reading *sync.WaitGroup
	release chan struct{}
}

func (b stuckBody) Read([]byte) (int, error) {
	b.reading.Done()
	<-b.release
	return 0, io.EOF
}

func TestACallIsRecordedWhenTheRelayIsStopped(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	ctx, stop := context.WithCancel(t.Context())
	w.server.On(wire.CallTool, func(rw http.ResponseWriter, r *http.Request, m wire.Message) {
		stop()
		testmcp.Hang(rw, r, m)
	})
	in, client := io.Pipe()
	defer client.Close()
	go fmt.Fprintln(client, stateless(wire.CallTool, `"name":"forecast",`))
	var recorded atomic.Bool
	opts := w.opts
	opts.OnCall = func(relay.Call) {
		time.Sleep(20 * time.Millisecond) // as a slow disk would
		recorded.Store(true)
	}
	_ = w.newRelay(opts).Serve(ctx, in, io.Discard)
	want(t, recorded.Load(), true)
}

func TestHTTPBoundsRequestsInFlight(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	r := w.newRelay(w.opts)
	body := stuckBody{new(sync.WaitGroup), make(chan struct{})}
	var serving sync.WaitGroup
	for range limit.EntryRequests.Max {
		body.reading.Add(1)
		serving.Go(func() {
			w.handler(r)(httptest.NewRecorder(), &http.Request{Method: http.MethodPost, Body: io.NopCloser(body)})
		})
	}
	body.reading.Wait()
	front := serve(t, w.handler(r))
	_, answer := post(t, front, stateless(wire.Ping, ""))
	wantIn(t, answer, "requests in flight per entry limit")
	close(body.release)
	serving.Wait()
	_, answer = post(t, front, stateless(wire.Ping, ""))
	wantIn(t, answer, `"result":{}`)
}

func TestCloseEndsStreamsAndLetsCallsFinish(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	r := w.newRelay(w.opts)
	c := w.connectTo(serve(t, w.handler(r)))
	c.Subscribe()
	release := make(chan struct{})
	w.server.On(wire.CallTool, func(rw http.ResponseWriter, _ *http.Request, m wire.Message) {
		<-release
		testmcp.JSON(rw, string(wire.Result(m.ID, "{}").JSON))
	})
	id := c.Send(wire.CallTool, `{"name":"alerts"}`)
	w.awaitRequests(wire.CallTool, 1)
	r.Close()
	wantIn(t, c.Response("1").Error, "shutting down")
	close(release)
	want(t, c.Response(id).Result, "{}")
}

func TestAPipeGetsItsAnswersInOneGo(t *testing.T) {
	for _, era := range []testmcp.Era{testmcp.Sessions, testmcp.SSE} {
		w := newWorld(t, era, approved, pinned(t, approved))
		in := "\uFEFF" + `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}` + "\r\n" +
			`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\r\n" +
			`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"alerts"}}`
		var out strings.Builder
		if err := w.newRelay(w.opts).Serve(t.Context(), strings.NewReader(in), &out); err != nil {
			t.Fatal(err)
		}
		wantIn(t, out.String(), `"tools":{"listChanged":true}`)
		wantIn(t, out.String(), "called alerts")
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAnotherRequestsCancellationIsAnError(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	w.opts.Client = func(string) *http.Client {
		return &http.Client{Transport: roundTripper(func(*http.Request) (*http.Response, error) { return nil, context.Canceled })}
	}
	want(t, w.connect().Call("alerts"), "503 unavailable")
}

func TestAStreamOpenedForANotificationHoldsUpNothing(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, approved, nil)
	w.server.On(wire.Initialized, func(rw http.ResponseWriter, r *http.Request, _ wire.Message) {
		rw.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(rw).Flush()
		<-r.Context().Done()
	})
	wantIn(t, w.greeted().Ask(wire.Ping, "{}").JSON, `"result"`)
}

func TestASessionFromBeforeAMoveToSSEIsLost(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, approved, nil)
	front := w.front()
	greeting := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`)
	resp, err := http.Post(front, "application/json", greeting)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()

	// The URL stays, so the session's id is still taken for this server's.
	w.set(relay.Allowance{Endpoint: testmcp.SSE.Endpoint(w.url + "/mcp")})
	session := resp.Header.Get(wire.HeaderSession)
	status, body := post(t, front, `{"jsonrpc":"2.0","id":1,"method":"ping"}`, wire.HeaderSession, session)
	wantIn(t, body, "the session has ended")
	want(t, status, http.StatusNotFound)
}
