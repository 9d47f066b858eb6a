package gateway

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/gateway/caller"
)

func TestAGateThatIsStoppingIsNotReady(t *testing.T) {
	draining, drain := context.WithCancel(t.Context())
	defer drain()
	g := &Gateway{draining: draining, opts: Options{Callers: new(caller.Authenticator), Upstreams: []string{"https://registry.example"}}}
	g.ready.Store(true)
	for _, want := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		got := httptest.NewRecorder()
		g.serveProbe(got, routeReady)
		if got.Code != want {
			t.Errorf("got %d %s, want %d", got.Code, got.Body, want)
		}
		drain()
	}
}
