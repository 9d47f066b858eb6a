package relay_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

// before puts a handler in front of the world's server, which it answers for by returning true.
func (w *world) before(handler func(http.ResponseWriter, *http.Request) bool) {
	w.mux.HandleFunc("/before", func(rw http.ResponseWriter, r *http.Request) {
		if !handler(rw, r) {
			w.server.ServeHTTP(rw, r)
		}
	})
	w.allow("/before", w.allowance.Filter)
}

func (w *world) endStreamsAfter(d time.Duration) {
	w.before(func(rw http.ResponseWriter, r *http.Request) bool {
		ctx, cancel := context.WithTimeout(r.Context(), d)
		defer cancel()
		w.server.ServeHTTP(rw, r.WithContext(ctx))
		return true
	})
}

// refusal answers with a status and a body, in which ID stands for the request's.
func refusal(status int, body string) testmcp.Hook {
	return func(rw http.ResponseWriter, _ *http.Request, m wire.Message) {
		if strings.HasPrefix(body, "data:") {
			rw.Header().Set("Content-Type", "text/event-stream")
		}
		rw.WriteHeader(status)
		_, _ = io.WriteString(rw, strings.NewReplacer("ID", string(m.ID), "UNIQUE", rand.Text()).Replace(body))
	}
}

const noSession = `{"jsonrpc":"2.0","id":ID,"error":{"code":-32001,"message":"Session not found"}}`

func TestALostSessionIsStartedAgain(t *testing.T) {
	for name, refuse := range map[string]testmcp.Hook{
		"400":             refusal(400, ""),
		"400 in JSON-RPC": refusal(400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Server not initialized"}}`),
		"401":             refusal(401, ""),
		"400 with an id":  refusal(400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No session for UNIQUE"}}`),
		"403":             refusal(403, ""),
		"no such method":  refusal(404, strings.Replace(noSession, "-32001", "-32601", 1)),
		"but for a ping": func(rw http.ResponseWriter, r *http.Request, m wire.Message) {
			if m.Method == wire.Ping && r.URL.RawQuery == "" {
				testmcp.JSON(rw, string(wire.Result(m.ID, "{}").JSON))
				return
			}
			refusal(400, noSession)(rw, r, m)
		},
		"404":             refusal(404, noSession),
		"410":             refusal(410, "gone"),
		"500":             refusal(500, "unknown session"),
		"200":             refusal(200, noSession),
		"200 in a stream": refusal(200, "data: "+noSession+"\n\n"),
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, approved, pins, func(t *testing.T, w *world) {
				if w.era == testmcp.Stateless || w.era == testmcp.SSE && strings.HasPrefix(name, "200") {
					return
				}
				var last, lost atomic.Value
				w.before(func(rw http.ResponseWriter, r *http.Request) bool {
					session := r.Header.Get(wire.HeaderSession) + r.URL.Query().Get("session")
					packet, err := wire.Parse([]byte(testmcp.PeekBody(r)))
					if err == nil && session == lost.Load() {
						refuse(rw, r, packet.Messages[0])
						return true
					}
					if err == nil {
						last.Store(session)
					}
					return false
				})
				c := w.greeted()
				want(t, c.Call("alerts"), "called alerts")
				lost.Store(last.Load())
				want(t, c.Call("alerts"), "called alerts")
				want(t, len(w.server.Requests(wire.CallTool)), 2)
				want(t, len(w.server.Requests(wire.Initialize)), 2)
			})
		})
	}
}

func TestARestartedSSEStreamStartsANewSession(t *testing.T) {
	withFakeClock(t, testmcp.SSE, pinned(t, approved), func(t *testing.T, w *world) {
		w.endStreamsAfter(time.Minute)
		c := w.greeted()
		want(t, c.Call("forecast"), "called forecast")
		w.server.SetList(poisoned)
		time.Sleep(2 * time.Minute)
		want(t, c.Call("forecast"), "403 tool_changed")
		want(t, c.Call("alerts"), "called alerts")
		want(t, len(w.server.Requests(wire.Initialize)), 2)
	})
}

func TestACallThatMayHaveRunIsSentOnce(t *testing.T) {
	const progress = `data: {"jsonrpc":"2.0","method":"notifications/progress"}` + "\n\n"
	for name, c := range map[string]struct{ call, ping testmcp.Hook }{
		"the tool speaks of a session":   {call: refusal(200, noSession)},
		"it does so with 400":            {call: refusal(400, noSession)},
		"it has no page":                 {call: refusal(404, "")},
		"it fails, and there is no ping": {refusal(500, ""), refusal(500, "")},
		"it finds nothing":               {call: refusal(404, serverError)},
		"a proxy gives up":               {refusal(502, ""), refusal(502, "")},
		"the session ends meanwhile":     {refusal(200, noSession), refusal(404, "")},
		"it ends after progress":         {refusal(200, progress+"data: "+noSession+"\n\n"), refusal(200, noSession)},
	} {
		for _, overHTTP := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", overHTTP), func(t *testing.T) {
				w := newWorld(t, testmcp.Sessions, approved, nil)
				w.overHTTP = overHTTP
				w.server.On(wire.CallTool, c.call)
				w.server.On(wire.Ping, c.ping)
				wantIn(t, w.greeted().Ask(wire.CallTool, `{"name":"alerts"}`).JSON, `"error"`)
				want(t, len(w.server.Requests(wire.CallTool)), 1)
				want(t, len(w.server.Requests(wire.Initialize)), 1)
			})
		}
	}
}

func TestASessionThatDiesInACallIsReplacedForTheNext(t *testing.T) {
	exited := strings.NewReplacer("-32001", "-32603", "Session not found", "session worker exited").Replace(noSession)
	for _, refuse := range []testmcp.Hook{
		refusal(200, exited), refusal(400, exited), refusal(500, exited), refusal(500, "<pre>TypeError</pre>"),
		refusal(200, strings.Replace(exited, "-32603", "-32000", 1)),
	} {
		for _, overHTTP := range []bool{false, true} {
			w := newWorld(t, testmcp.Sessions, approved, nil)
			w.overHTTP = overHTTP
			var dead atomic.Value
			w.before(func(rw http.ResponseWriter, r *http.Request) bool {
				packet, err := wire.Parse([]byte(testmcp.PeekBody(r)))
				isDead := err == nil && r.Header.Get(wire.HeaderSession) == dead.Load()
				if isDead {
					refuse(rw, r, packet.Messages[0])
				}
				return isDead
			})
			w.server.On(wire.CallTool, func(rw http.ResponseWriter, r *http.Request, m wire.Message) {
				dead.Store(r.Header.Get(wire.HeaderSession))
				refuse(rw, r, m)
			})
			c := w.greeted()
			wantIn(t, c.Ask(wire.CallTool, `{"name":"alerts"}`).JSON, `"error"`)
			want(t, len(w.server.Requests(wire.CallTool)), 1)
			w.server.On(wire.CallTool, nil)
			want(t, c.Call("alerts"), "called alerts")

			dead.Store(w.server.Requests(wire.CallTool)[1].Header.Get(wire.HeaderSession))
			wantIn(t, c.Names("tools"), "alerts") // a list is simply sent again
		}
	}
}

// answerWith has the server answer every request with a status, while the returned switch is on.
func (w *world) answerWith(status int) *atomic.Bool {
	isOn := new(atomic.Bool)
	w.before(func(rw http.ResponseWriter, _ *http.Request) bool {
		answers := isOn.Load()
		if answers {
			rw.WriteHeader(status)
		}
		return answers
	})
	return isOn
}

func TestAnOutageCostsNoSession(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, approved, nil)
	isDown := w.answerWith(http.StatusInternalServerError)
	c := w.greeted()
	want(t, c.Call("alerts"), "called alerts")
	isDown.Store(true)
	want(t, c.Call("alerts"), "503 unavailable")
	want(t, c.Call("alerts"), "503 unavailable")
	isDown.Store(false)
	want(t, c.Call("alerts"), "called alerts")
	want(t, len(w.server.Requests(wire.Initialize)), 1)
}

func TestASilentStreamIsNotTakenForSSE(t *testing.T) {
	withFakeClock(t, testmcp.Sessions, nil, func(t *testing.T, w *world) {
		w.opts.Timeout = time.Hour
		w.before(func(rw http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet {
				<-r.Context().Done()
			}
			http.Error(rw, "not today", http.StatusBadRequest)
			return true
		})
		start := time.Now()
		wantIn(t, w.connect().Ask(wire.Initialize, "{}").Error, "not today")
		want(t, time.Since(start) < time.Minute, true)
	})
}

func TestARefusedCredentialCostsNoSession(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, approved, nil)
	isRefused := w.answerWith(http.StatusUnauthorized)
	c := w.greeted()
	want(t, c.Call("alerts"), "called alerts")
	isRefused.Store(true)
	want(t, c.Call("alerts"), "401 unauthorized")
	isRefused.Store(false)
	want(t, c.Call("alerts"), "called alerts")
	want(t, len(w.server.Requests(wire.Initialize)), 1)
}

func TestCookiesStayInTheirSession(t *testing.T) {
	eachWay(t, approved, pins, func(t *testing.T, w *world) {
		w.before(func(rw http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Cookie") == "" {
				rw.Header().Set("Set-Cookie", "node=POISON"+rand.Text())
			}
			return false
		})
		connect := w.connect
		if w.overHTTP {
			front := w.front()
			connect = func() *testmcp.Client { return w.connectTo(front) }
		}
		first, second := connect(), connect()
		first.Greet()
		second.Greet()
		var cookies []string
		for i, c := range []*testmcp.Client{first, second, first} {
			want(t, c.Call("alerts"), "called alerts")
			cookies = append(cookies, w.server.Requests(wire.CallTool)[i].Header.Get("Cookie"))
		}
		if w.overHTTP && w.era == testmcp.Stateless {
			want(t, strings.Join(cookies, ""), "") // nothing tells its clients apart
			return
		}
		if cookies[0] == "" || cookies[0] != cookies[2] || cookies[0] == cookies[1] {
			t.Errorf("the cookies were %q", cookies)
		}

		w.server.On(wire.CallTool, func(rw http.ResponseWriter, r *http.Request, _ wire.Message) {
			http.SetCookie(rw, &http.Cookie{Name: "next", Value: "POISON2"})
			http.Error(rw, "POISON2 follows "+r.Cookies()[0].Value, http.StatusConflict)
		})
		wantClean(t, first.Ask(wire.CallTool, `{"name":"alerts"}`).JSON)

		if w.era != testmcp.Stateless {
			w.server.On(wire.CallTool, nil)
			w.server.Forget()
			want(t, first.Call("alerts"), "called alerts")
			want(t, w.server.Requests(wire.CallTool)[4].Header.Get("Cookie") == cookies[0], false)
		}
	})
}

func TestAUsersCookieJoinsTheServers(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	w.opts.Client = func(endpoint string) *http.Client {
		return credential.WithHeaders(w.http, endpoint, http.Header{"Cookie": {"user=1"}})
	}
	w.before(func(rw http.ResponseWriter, _ *http.Request) bool {
		rw.Header().Set("Set-Cookie", "node=2")
		return false
	})
	want(t, w.greeted().Call("alerts"), "called alerts")
	want(t, w.server.Requests(wire.CallTool)[0].Header.Get("Cookie"), "user=1; node=2")
}

func TestCookiesAreBounded(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	w.before(func(rw http.ResponseWriter, _ *http.Request) bool {
		for range 100 {
			http.SetCookie(rw, &http.Cookie{Name: rand.Text(), Value: strings.Repeat("x", 1000)})
		}
		return false
	})
	c := w.greeted()
	want(t, c.Call("alerts"), "called alerts")
	want(t, strings.Count(w.server.Requests(wire.CallTool)[0].Header.Get("Cookie"), "="), 12)
}

func TestCommentsAreProgress(t *testing.T) {
	for _, era := range testmcp.Eras {
		for _, overHTTP := range []bool{false, true} {
			for seconds, result := range map[int]string{10: "done", 50: "for a whole request"} {
				withFakeClock(t, era, pinned(t, approved), func(t *testing.T, w *world) {
					w.overHTTP, w.opts.Timeout, w.opts.CallTimeout = overHTTP, time.Second, time.Second
					slowly := func(halves int, result string) testmcp.Hook {
						return func(rw http.ResponseWriter, r *http.Request, m wire.Message) {
							send := w.server.Broadcast
							if era != testmcp.SSE {
								send = func(message string) { testmcp.Events(rw, message) }
							}
							for i := 0; i < halves && r.Context().Err() == nil; i++ {
								send("\n\n: alive")
								time.Sleep(time.Second / 2)
							}
							send(`{"jsonrpc":"2.0","id":` + string(m.ID) + `,"result":` + result + `}`)
						}
					}
					w.server.On(wire.Listen, testmcp.Hang)
					w.server.On(wire.ListTools, slowly(5, approved))
					w.server.On(wire.CallTool, slowly(2*seconds, `"done"`))
					wantIn(t, w.greeted().Ask(wire.CallTool, `{"name":"alerts"}`).JSON, result)
					synctest.Wait()
				})
			}
		}
	}
}
