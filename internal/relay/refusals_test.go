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
	"github.com/ardsign/ardsign/internal/relay/wire"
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
			w.newRelay(w.opts).ServeHTTP(got, req)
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
	w := newWorld(t, testmcp.Stateless, approved, nil)
	w.opts.CallTimeout = 30 * time.Millisecond
	w.server.On(wire.CallTool, func(_ http.ResponseWriter, r *http.Request, _ wire.Message) { <-r.Context().Done() })
	_, body := post(t, w.front(), stateless(wire.CallTool, `"name":"alerts",`))
	wantIn(t, body, "the server is over the timeout limit")
	wantIn(t, w.greeted().Ask(wire.CallTool, `{"name":"alerts"}`).JSON, "if it needs longer")
}
