package upstream_test

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const endpoint = "https://acme.example/mcp"

func newServer(t *testing.T, transport card.Transport, handler http.HandlerFunc) *upstream.Server {
	site := testpub.NewServer(t)
	site.Handle("https://acme.example/*", handler)
	server := upstream.New(site.Client(), card.Endpoint{Protocol: card.ProtocolMCP, Transport: transport, URL: endpoint})
	t.Cleanup(server.Close)
	return server
}

func events(stream string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, stream)
	}
}

func TestServersThatStartNoSession(t *testing.T) {
	for want, c := range map[string]struct {
		transport card.Transport
		handler   http.HandlerFunc
	}{
		"sent no endpoint event":      {card.SSE, events("event: other\ndata: x\n\n")},
		"endpoint event holds no URL": {card.SSE, events("event: endpoint\ndata: /%zz\n\n")},
		"redirects limit": {card.StreamableHTTP, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, endpoint, http.StatusTemporaryRedirect)
		}},
		// The length alone refuses it: none of the body ever comes.
		"message size limit": {card.StreamableHTTP, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Content-Length", strconv.FormatInt(limit.Message.Max+1, 10))
		}},
	} {
		_, _, err := newServer(t, c.transport, c.handler).Initialize(t.Context(), "{}")
		testpub.WantError(t, err, want)
	}
}

func TestAServerOnSSEIsSentNothingBeforeInitialize(t *testing.T) {
	server := newServer(t, card.SSE, func(http.ResponseWriter, *http.Request) { t.Error("the server was contacted") })
	_, err := server.Call(t.Context(), upstream.Session{}, "tools/list", "{}")
	testpub.WantError(t, err, "needs initialize first")
}

func TestAnAnswerIsBoundedInBytes(t *testing.T) {
	var tally upstream.Tally
	testpub.WantError(t, tally.Add(upstream.Part{Size: int(limit.Answer.Max)}), "")
	testpub.WantError(t, tally.Add(upstream.Part{Size: 1}), "bytes per answer limit")
}

func TestAStreamThatCannotBeResumedGaveNoAnswer(t *testing.T) {
	server := newServer(t, card.StreamableHTTP, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		events("id: 1\nretry: 1\ndata:\n\n")(w, r)
	})
	reply, err := server.Send(t.Context(), upstream.Request{Method: http.MethodPost, Header: http.Header{}})
	if err != nil {
		t.Fatal(err)
	}
	stream := server.Resumable(t.Context(), upstream.Session{}, reply)
	defer stream.Close()
	for err == nil {
		_, err = stream.Next()
	}
	if !errors.Is(err, upstream.ErrNoAnswer) {
		t.Errorf("got %v", err)
	}
}
