package upstream_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAResetStreamIsNotSentAgain(t *testing.T) {
	var calls atomic.Int64
	site := httptest.NewUnstartedServer(nil)
	site.EnableHTTP2 = true
	site.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			framer := http2.NewFramer(conn, conn)
			_ = framer.WriteSettings()
			for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
				if data, ok := frame.(*http2.DataFrame); !ok || !data.StreamEnded() {
					continue
				}
				code := http2.ErrCodeProtocol // which net/http takes as leave to try again
				if calls.Add(1) > 1 {
					code = http2.ErrCodeInternal
				}
				_ = framer.WriteRSTStream(frame.Header().StreamID, code)
			}
		},
	}
	site.StartTLS()
	defer site.Close()
	defer site.CloseClientConnections()

	server := upstream.New(site.Client(), card.Endpoint{URL: site.URL})
	_, err := server.Call(t.Context(), upstream.Session{}, wire.CallTool, "{}")
	testpub.WantError(t, err, "it may have run")
	if calls.Load() != 1 {
		t.Errorf("the call was sent %d times", calls.Load())
	}
}

func TestAnIdempotencyKeyIsNoLeaveToSendAgain(t *testing.T) {
	var requests atomic.Int64
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusAccepted)
	}))
	defer site.Close()

	server := upstream.New(site.Client(), card.Endpoint{URL: site.URL})
	for range 2 { // only a connection that has been used is tried again
		request := upstream.Session{}.NewRequest(wire.CallTool, "{}")
		request.Header.Set("Idempotency-Key", "1")
		if reply, err := server.Send(t.Context(), request); err == nil {
			reply.Close()
		}
	}
	if requests.Load() != 2 {
		t.Errorf("two calls made %d requests", requests.Load())
	}
}
