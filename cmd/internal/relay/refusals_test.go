package relay_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

func TestABodyThatIsNotReadWholeIsNotRelayed(t *testing.T) {
	message := stateless("tools/list", "")
	for name, c := range map[string]struct {
		rest   io.Reader
		length int64
		want   string
	}{
		"it breaks off":             {iotest.ErrReader(io.ErrUnexpectedEOF), -1, "unexpected EOF"},
		"it announces too much":     {strings.NewReader(""), limit.Message.Max + 1, "message size limit"},
		"it goes on past the limit": {strings.NewReader(strings.Repeat(" ", int(limit.Message.Max))), -1, "message size limit"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, testmcp.Stateless, approved, nil)
			req := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(message), c.rest))
			req.ContentLength = c.length
			got := httptest.NewRecorder()
			w.handler(w.newRelay(w.opts))(got, req)
			wantIn(t, got.Body.String(), c.want)
			want(t, w.hits.Load(), 0)
		})
	}
}

func TestAnErrorWithoutAnIDAnswersTheOnlyRequest(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	w.server.On("resources/list", func(rw http.ResponseWriter, _ *http.Request, _ wire.Message) {
		testmcp.Events(rw, `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"not today"}}`)
	})
	_, body := post(t, w.front(), stateless("resources/list", ""))
	wantIn(t, body, `"id":1,"error":{"code":-32600,"message":"not today"}`)
}

func TestACallThatTimesOutNamesItsOption(t *testing.T) {
	withFakeClock(t, testmcp.Stateless, nil, func(t *testing.T, w *world) {
		w.opts.CallTimeout = 30 * time.Second
		w.server.On(wire.CallTool, testmcp.Hang)
		wantIn(t, w.post(stateless(wire.CallTool, `"name":"alerts",`)), "the server is over the timeout limit")
		wantIn(t, w.greeted().Ask(wire.CallTool, `{"name":"alerts"}`).JSON, "if it needs longer")
	})
}

func TestAMethodThatMCPDoesNotUseIsNotRelayed(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	status, _ := request(t, http.MethodPut, w.front(), stateless(wire.CallTool, `"name":"alerts",`))
	want(t, status, http.StatusMethodNotAllowed)
	want(t, w.hits.Load(), 0)
}

func TestAnAnswerToOneServerIsNotSentToTheNext(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, approved, nil)
	c := w.listening()
	w.mux.Handle("/v2", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the next server was contacted") }))
	w.allow("/v2", nil)
	c.Await(wire.ToolsChanged)
	c.Write(`{"jsonrpc":"2.0","id":1,"result":{}}`)
	testmcp.Eventually(t, "it is dropped", func() bool { return strings.Contains(w.read(&w.notices), "its session has ended") })
}

func TestADeletedSessionOnSSEHasEnded(t *testing.T) {
	w := newWorld(t, testmcp.SSE, approved, nil)
	front := w.front()
	resp, err := http.Post(front, "application/json", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`))
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	session := resp.Header.Get(wire.HeaderSession)
	status, _ := request(t, http.MethodDelete, front, "", wire.HeaderSession, session)
	want(t, status, http.StatusOK)
	testmcp.Eventually(t, "the session is forgotten", func() bool {
		status, _ := post(t, front, `{"jsonrpc":"2.0","id":2,"method":"ping"}`, wire.HeaderSession, session)
		return status == http.StatusNotFound
	})
}
