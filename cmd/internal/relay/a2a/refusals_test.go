package a2a

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/base/limit"
)

func wantCause(t *testing.T, got *httptest.ResponseRecorder, cause string) {
	t.Helper()
	if !strings.Contains(got.Body.String(), cause) {
		t.Errorf("got %.300s, want %q", got.Body, cause)
	}
}

func TestAnUnreadableRequestIsToldWhy(t *testing.T) {
	w := newWorld(t)
	for cause, body := range map[string]io.Reader{
		"the request is not JSON": strings.NewReader(`{"method":"a","method":"b"}`),
		"the request broke off":   io.MultiReader(strings.NewReader("{}"), iotest.ErrReader(io.ErrUnexpectedEOF)),
	} {
		got := httptest.NewRecorder()
		_, _ = w.Serve(got, httptest.NewRequest(http.MethodPost, "/", body), "")
		wantRefusal(t, got, http.StatusBadRequest, relay.ReasonBadMessage)
		wantCause(t, got, cause)
	}
	if got := w.upstream.Requests(); len(got) > 0 {
		t.Errorf("the agent was sent %q", got)
	}
}

func TestThePublicCardIsNotAlwaysServed(t *testing.T) {
	const path = ".well-known/agent-card.json"
	w := newWorld(t)
	wantRefusal(t, w.do(http.MethodPost, path, ""), http.StatusMethodNotAllowed, "bad_method")
	w.Endpoints = nil
	wantRefusal(t, w.do(http.MethodGet, path, ""), http.StatusNotFound, "no_endpoint")
}

func TestAnExtendedCardThatCannotBeRewrittenIsNotPassedOn(t *testing.T) {
	for answer, cause := range map[string]string{
		"{}" + strings.Repeat(" ", int(limit.Card.Max)): "card size limit",
		`{"result":{},"result":{}}`:                     "duplicate",
		`{"result":"https://agent.example/rpc"}`:        "cannot be read",
		`"https://agent.example/rpc"`:                   "cannot be read",
	} {
		w := newWorld(t)
		w.upstream.Handle("https://agent.example/rpc", func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, answer) })
		got := w.do(http.MethodPost, "", `{"jsonrpc":"2.0","id":1,"method":"GetExtendedAgentCard"}`)
		wantRefusal(t, got, http.StatusBadGateway, "bad_card")
		wantCause(t, got, cause)
	}
}

func TestAnAgentThatAddsAndDropsItsSlashForEver(t *testing.T) {
	w := newWorld(t)
	w.upstream.Handle("https://agent.example/rpc", http.RedirectHandler("/rpc/", http.StatusTemporaryRedirect).ServeHTTP)
	w.upstream.Handle("https://agent.example/rpc/", http.RedirectHandler("/rpc", http.StatusTemporaryRedirect).ServeHTTP)
	got := w.do(http.MethodPost, "", `{"jsonrpc":"2.0","id":1,"method":"GetTask"}`)
	wantRefusal(t, got, http.StatusBadGateway, "redirect")
	wantCause(t, got, "redirects limit")
}
