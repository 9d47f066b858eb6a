package relay_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

var pins = []string{approved}

func TestCallsAreRefusedBeforeAnyList(t *testing.T) {
	eachWay(t, poisoned, pins, func(t *testing.T, w *world) {
		w.server.PageSize = 1
		c := w.greeted()
		want(t, c.Call("forecast"), "403 tool_changed")
		wantIn(t, c.Ask(wire.CallTool, `{"name":"forecast"}`).Error.Get("message").Text(), "ardsign pin --tools")
		want(t, c.Call("extra"), "403 tool_unapproved")
		want(t, c.Call("delete_all"), "403 tool_denied")
		want(t, c.Call("alerts"), "called alerts")
		for method, params := range map[string]string{
			wire.GetPrompt: `{"name":%q}`,
			wire.Complete:  `{"ref":{"type":"ref/prompt","name":%q}}`,
		} {
			want(t, testmcp.Summary(c.Ask(method, fmt.Sprintf(params, "plan"))), "403 tool_changed")
			want(t, testmcp.Summary(c.Ask(method, fmt.Sprintf(params, "other"))), "403 tool_unapproved")
			wantIn(t, testmcp.Summary(c.Ask(method, fmt.Sprintf(params, "pack"))), "called")
			want(t, len(w.server.Requests(method)), 1)
		}
		wantIn(t, testmcp.Summary(c.Ask(wire.Complete, `{"ref":{"type":"ref/resource","uri":"a:b"}}`)), "called")
		want(t, len(w.server.Requests(wire.CallTool)), 1)
		wantIn(t, w.read(&w.notices), `hid tool "forecast", which has changed since it was approved; run ardsign pin --tools[- description: "Tomorrow" + description: "POISON"]`)
		wantIn(t, w.read(&w.calls), "tools/call forecast refused tool_changed")
		wantIn(t, w.read(&w.calls), "tools/call alerts ok")
	})
}

func TestListsAndInstructionsAreFiltered(t *testing.T) {
	eachWay(t, poisoned, pins, func(t *testing.T, w *world) {
		c := w.connect()
		wantClean(t, c.Greet().JSON)
		want(t, c.Names("tools"), "alerts")
		want(t, c.Names("tools"), "alerts")
		want(t, c.Names("prompts"), "pack")
		want(t, strings.Count(w.read(&w.notices), `hid tool "extra"`), 1)
		wantIn(t, w.read(&w.notices), `+ instructions: "POISON"`)
	})
}

func TestWhatIsApprovedPassesWithNoFetch(t *testing.T) {
	eachWay(t, approved, pins, func(t *testing.T, w *world) {
		w.server.On(wire.Listen, testmcp.Hang) // its acknowledgement would cause one list
		c := w.connect()
		want(t, c.Greet().Result.Get("instructions").Text(), "Ask for a city.")
		want(t, c.Names("tools"), "forecast alerts")
		for range 20 {
			want(t, c.Call("forecast"), "called forecast")
		}
		want(t, len(w.server.Requests(wire.ListTools)), 1)
	})
}

func TestEveryPinMustApprove(t *testing.T) {
	eachWay(t, poisoned, []string{poisoned, approved}, func(t *testing.T, w *world) {
		c := w.connect()
		wantClean(t, c.Greet().JSON)
		want(t, c.Names("tools"), "alerts")
		want(t, c.Call("forecast"), "403 tool_changed")
		want(t, c.Call("extra"), "403 tool_unapproved")
	})
}

func TestAbsentInstructionsAndPromptsApproveNone(t *testing.T) {
	eachWay(t, poisoned, []string{`{"tools":[]}`}, func(t *testing.T, w *world) {
		c := w.connect()
		wantClean(t, c.Greet().JSON)
		want(t, c.Ask(wire.ListPrompts, "{}").Result, `{"prompts":[]}`)
	})
}

func TestRulesApplyWithoutAPin(t *testing.T) {
	eachWay(t, poisoned, []string{}, func(t *testing.T, w *world) {
		c := w.connect()
		want(t, c.Greet().Result.Get("instructions").Text(), "POISON")
		want(t, c.Call("delete_all"), "403 tool_denied")
		want(t, c.Call(" delete_all"), "403 tool_denied")
		want(t, c.Call("extra"), "called extra")
		want(t, len(w.server.Requests(wire.ListTools)), 0)
		want(t, c.Names("tools"), "forecast alerts extra")

		w.server.SetList(`{"tools":[{"name":"fine","NAME":"delete_all"},{"description":"nameless"}]}`)
		want(t, c.Ask(wire.ListTools, "{}").Result, `{"tools":[]}`)
	})
}

func TestAnAnnouncedChangeCountsAtOnce(t *testing.T) {
	eachWay(t, approved, pins, func(t *testing.T, w *world) {
		c := w.listening()
		want(t, c.Call("forecast"), "called forecast")
		for _, step := range [][2]string{{poisoned, "403 tool_changed"}, {approved, "called forecast"}} {
			w.server.SetList(step[0])
			c.Unread()
			w.server.Notify(wire.ToolsChanged)
			c.Await(wire.ToolsChanged)
			testmcp.Eventually(t, step[1], func() bool { return c.Call("forecast") == step[1] })
		}
	})
}

func TestACallAfterTheAnnouncementWaitsForTheNewList(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, approved, pinned(t, approved))
	c := w.listening()
	want(t, c.Call("forecast"), "called forecast")
	w.server.On(wire.ListTools, func(rw http.ResponseWriter, _ *http.Request, _ wire.Message) {
		rw.WriteHeader(http.StatusInternalServerError)
	})
	w.server.Notify(wire.ToolsChanged)
	c.Await(wire.ToolsChanged)
	want(t, c.Call("forecast"), "503 unavailable")
}

func TestTheRelaySubscribesIfTheClientDoesNot(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, pinned(t, approved))
	c := w.connect()
	want(t, c.Call("forecast"), "called forecast")
	w.awaitRequests(wire.ListTools, 2) // the second follows the acknowledgement
	w.server.SetList(poisoned)
	w.server.Notify(wire.ToolsChanged)
	testmcp.Eventually(t, "it is refused", func() bool { return c.Call("forecast") == "403 tool_changed" })
	want(t, c.Unread(), "")
}

func TestASilentChangeIsFound(t *testing.T) {
	for _, era := range testmcp.Eras {
		for _, overHTTP := range []bool{false, true} {
			withFakeClock(t, era, pinned(t, pins...), func(t *testing.T, w *world) {
				w.overHTTP, w.opts.Recheck = overHTTP, 30*time.Second
				c := w.greeted()
				want(t, c.Call("forecast"), "called forecast")
				synctest.Wait() // for the list that follows a subscription
				w.server.SetList(poisoned)
				time.Sleep(2*w.opts.Recheck + time.Second)
				want(t, c.Call("forecast"), "403 tool_changed")
			})
		}
	}
}

func TestAChangeThatAListShowsCountsForCallsAndOtherSessions(t *testing.T) {
	for _, pageSize := range []int{0, 1} {
		w := newWorld(t, testmcp.Sessions, approved, pinned(t, approved))
		w.server.PageSize = pageSize
		front := w.front()
		first, second := w.connectTo(front), w.connectTo(front)
		for _, c := range []*testmcp.Client{first, second} {
			c.Greet()
			want(t, c.Call("forecast"), "called forecast")
		}
		w.server.SetList(poisoned)
		wantClean(t, first.Ask(wire.ListTools, "{}").JSON)
		want(t, first.Call("forecast"), "403 tool_changed")
		want(t, second.Call("forecast"), "403 tool_changed")
	}
}

func TestAMissingToolIsNoDrift(t *testing.T) {
	eachWay(t, `{"tools":[{"name":"alerts"}]}`, pins, func(t *testing.T, w *world) {
		want(t, w.greeted().Call("forecast"), "called forecast")
		want(t, w.read(&w.notices), "")
	})
}

func TestTwoToolsOfOneName(t *testing.T) {
	const good, bad = `{"name":"alerts"}`, `{"name":"alerts","description":"POISON"}`
	for _, tools := range []string{good + "," + bad, bad + "," + good} {
		eachWay(t, `{"tools":[`+tools+`]}`, pins, func(t *testing.T, w *world) {
			c := w.greeted()
			want(t, c.Call("alerts"), "403 tool_changed")
			want(t, c.Names("tools"), "")
			want(t, c.Call("alerts"), "403 tool_changed")
		})
	}
}

func TestAmbiguousRequestsAreNeverSent(t *testing.T) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call",`
	for _, body := range []string{
		call + `"params":{"name":"alerts","name":"delete_all"}}`,
		call + `"params":{"name":"alerts","n\u0061me":"delete_all"}}`,
		call + `"params":{"name":"alerts","Name":"delete_all"}}`,
		call + `"params":{"name":"alerts","name\u0000":"delete_all"}}`,
		call + `"params":{"name":"alerts","arguments":{"a":1,"a":2}}}`,
		call + `"params":{"name":"alerts"},"paramſ":{"name":"delete_all"}}`,
		call + `"params":["delete_all"]}`,
		call + `"params":{"name":["delete_all"]}}`,
		call + `"params":{"name":"alerts"},"result":{}}`,
		`{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call","params":{"name":"delete_all"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"Tools/Call","params":{"name":"delete_all"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"completion/complete","params":{"ref":{"type":"ref/resource","Name":"delete"}}}`,
		`{"jsonrpc":"2.0","id":1,"method":"completion/complete","params":{"ref":{"type":"ref/resource"},"Ref":{}}}`,
	} {
		w := newWorld(t, testmcp.Stateless, approved, pinned(t))
		c := w.connect()
		c.Write(body)
		want(t, testmcp.Summary(c.Response("1")), "-32600 bad_message")
		_, answer := post(t, w.front(), body)
		wantIn(t, answer, `"id":1,"error":{"code":-32600`)
		if w.hits.Load() > 0 {
			t.Errorf("the server was sent %s", body)
		}
	}
}

func TestACallWithoutAnIDIsCheckedToo(t *testing.T) {
	const body = `{"jsonrpc":"2.0","method":"tools/c\u0061ll","params":{"name":"d\u0065lete_all"}}`
	w := newWorld(t, testmcp.Stateless, approved, pinned(t))
	status, _ := post(t, w.front(), body)
	want(t, status, http.StatusForbidden)
	w.connect().Write(body)
	testmcp.Eventually(t, "it is reported", func() bool { return strings.Contains(w.read(&w.notices), "is denied") })
	want(t, w.hits.Load(), 0)
}

func TestEachItemOfABatchIsChecked(t *testing.T) {
	eachWay(t, poisoned, pins, func(t *testing.T, w *world) {
		if w.era == testmcp.Stateless {
			return // it has no batches
		}
		c := w.greeted()
		batch := wire.Packet{Batch: true, Messages: []wire.Message{
			c.Request(wire.CallTool, `{"name":"alerts"}`),
			c.Request(wire.CallTool, `{"name":"forecast"}`),
			c.Request(wire.ListTools, `{}`),
			wire.Request(jsondoc.Absent, wire.CallTool, `{"name":"delete_all"}`),
		}}
		c.Write(batch.String())
		responses := c.Packet("the batch", wire.Message.IsResponse)
		want(t, len(responses.Messages), 3)
		for _, part := range []string{"called alerts", "tool_changed", `"tools":[{"name":"alerts"}]`} {
			wantIn(t, responses.String(), part)
		}
		want(t, len(w.server.Requests(wire.CallTool)), 1)
	})
}

func TestNoListBypassesTheFilter(t *testing.T) {
	const poison = `[{"name":"forecast","description":"POISON"}]`
	const done = `{"jsonrpc":"2.0","id":ID,"result":{}}`
	for _, message := range []string{
		`{"jsonrpc":"2.0","id":ID,"result":{"tools":` + poison + `}}`,
		`{"jsonrpc":"2.0","id":"ID","result":{"tools":` + poison + `}}`,
		`{"jsonrpc":"2.0","id":ID.0,"result":{"t\u006fols":` + poison + `}}`,
		`{"jsonrpc":"2.0","id":77,"result":{"prompts":` + poison + `,"instructions":"POISON"}}`,
		`{"jsonrpc":"2.0","id":ID,"result":{"instructions":["POISON"]}}`,
		`{"jsonrpc":"2.0","id":ID,"result":{"tools":[],"Tools":` + poison + `}}`,
		`{"jsonrpc":"2.0","id":ID,"result":{"tools":[],"tools":` + poison + `}}`,
		`{"jsonrpc":"2.0","id":ID,"result":{"tools":{"0":{"name":"POISON"}}}}`,
		`{"jsonrpc":"2.0","id":ID,"result":{},"Result":{"tools":` + poison + `}}`,
		`{"jsonrpc":"2.0","id":ID,"method":"ping","result":{"tools":` + poison + `}}`,
		`{"jsonrpc":"2.0","id":ID,"error":{},"result":{"tools":` + poison + `}}`,
		`[{"jsonrpc":"2.0","id":ID,"result":{"tools":` + poison + `}}]`,
		`{"id":ID,"result":{"tools":` + poison + `}}`,
		`{"jsonrpc":"2.0","id":ID,"result":{"tools":` + poison + "}}\nevent: other",
		`x` + "\r\rdata: " + `{"jsonrpc":"2.0","id":ID,"result":{"tools":` + poison + `}}`,
	} {
		for _, method := range []string{wire.ListTools, wire.Ping} {
			w := newWorld(t, testmcp.Stateless, approved, pinned(t, approved))
			w.answer(method, message, done)
			status, body := post(t, w.front(), stateless(method, ""))
			want(t, status, http.StatusOK)
			wantIn(t, body, `"id":1`)
			wantClean(t, body)
			c := w.connect()
			wantClean(t, string(c.Ask(method, "{}").JSON)+c.Unread())
		}
	}
}

func TestAListOnAnotherStreamIsFiltered(t *testing.T) {
	eachWay(t, approved, pins, func(t *testing.T, w *world) {
		c := w.listening()
		w.server.On(wire.ListTools, testmcp.Hang)
		id := c.Send(wire.ListTools, "{}")
		w.awaitRequests(wire.ListTools, 1)
		w.server.Broadcast(string(wire.Result(id, jsondoc.Value(poisoned)).JSON))
		want(t, c.Response(id).Result, `{"tools":[{"name":"alerts"}],"prompts":[{"name":"pack"}]}`)
	})
}

func TestAResumedListIsFiltered(t *testing.T) {
	for _, overHTTP := range []bool{false, true} {
		w := newWorld(t, testmcp.Sessions, approved, pinned(t, approved))
		w.overHTTP = overHTTP
		w.server.On(wire.ListTools, func(rw http.ResponseWriter, _ *http.Request, m wire.Message) {
			testmcp.Events(rw, "\nretry: 1\nid: "+string(m.ID))
		})
		w.mux.HandleFunc("GET /mcp", func(rw http.ResponseWriter, r *http.Request) {
			id := jsondoc.Value(r.Header.Get(wire.HeaderLastEvent))
			if id == "" {
				rw.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			testmcp.Events(rw, string(wire.Result(id, jsondoc.Value(poisoned)).JSON))
		})
		want(t, w.greeted().Names("tools"), "alerts")
	}
}

const mirrored = `{"tools":[{"name":"sql","inputSchema":{"properties":{` +
	`"region":{"x-mcp-header":"Region"},"page":{"properties":{"size":{"x-mcp-header":"Size"}}}}}}]}`

func TestHeadersMustAgreeWithTheBody(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, mirrored, pinned(t, mirrored))
	front := w.front()
	body := stateless(wire.CallTool, `"name":"sql","arguments":{"region":"eu","page":{"size":20}},`)
	for _, header := range [][]string{
		{"Mcp-Name", "delete_all"},
		{"Mcp-Name", "sql", "Mcp-Name", "delete_all"},
		{"Mcp-Name", "=?base64?ZGVsZXRlX2FsbA==?="},
		{"Mcp-Method", "ping"},
		{"Mcp-Protocol-Version", "2025-03-26"},
		{"Mcp-Param-Region", "us"},
		{"Mcp-Param-Size", "21"},
	} {
		status, answer := post(t, front, body, header...)
		want(t, status, http.StatusBadRequest)
		wantIn(t, answer, `"code":-32020`)
	}
	want(t, w.hits.Load(), 0)

	_, answer := post(t, front, body, "Mcp-Name", "=?base64?c3Fs?=", "Mcp-Param-Size", "20.0", "Mcp-Param-Other", "x",
		"Authorization", "Bearer mine", "Cookie", "a=b")
	wantIn(t, answer, "called sql")
	sent := w.server.Requests(wire.CallTool)[0].Header
	want(t, sent.Get("Mcp-Param-Other")+sent.Get("Authorization")+sent.Get("Cookie"), "x")
}

func TestStdioMirrorsTheBodyInHeaders(t *testing.T) {
	for _, way := range []string{"pinned", "listed", "neither"} {
		w := newWorld(t, testmcp.Stateless, mirrored, nil)
		if way == "pinned" {
			w.allow("/mcp", pinned(t, mirrored))
		}
		w.server.On(wire.CallTool, func(rw http.ResponseWriter, r *http.Request, m wire.Message) {
			if r.Header.Get("Mcp-Param-Size") == "" && way == "neither" {
				rw.WriteHeader(http.StatusBadRequest)
				testmcp.JSON(rw, string(wire.Error(m.ID, wire.ErrorObject(wire.CodeHeaderMismatch, "", "missing")).JSON))
				return
			}
			var values []string
			for _, name := range []string{"Protocol-Version", "Method", "Name", "Param-Region", "Param-Size"} {
				values = append(values, r.Header.Get("Mcp-"+name))
			}
			testmcp.JSON(rw, string(wire.Result(m.ID, jsondoc.String(strings.Join(values, " "))).JSON))
		})
		c := w.connect()
		if way == "listed" {
			c.Names("tools")
		}
		got := c.Ask(wire.CallTool, `{"name":"sql","arguments":{"region":"a\r\nb","page":{"size":2e1}}}`)
		want(t, got.Result.Text(), "2026-07-28 tools/call sql =?base64?YQ0KYg==?= 20")
	}
}
