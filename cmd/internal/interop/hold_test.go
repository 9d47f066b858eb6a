package interop

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpeer"
)

// server-everything adds tools after the handshake, by the client's capabilities.
func TestAHeldListHidesNothingFromLaterClients(t *testing.T) {
	endpoint := testmcp.Sessions.Endpoint(testpeer.Everything(t, testmcp.Sessions))
	client := fetch.NewClient(fetch.Config{AllowPrivate: []string{"127.0.0.1"}})

	var allowance atomic.Pointer[relay.Allowance]
	var allow func(held []byte, list *toollist.List)
	allow = func(held []byte, list *toollist.List) {
		store := func(_ context.Context, seen jsondoc.Value) error {
			more := must(toollist.Hold(held, seen))
			allow(more, must(toollist.Parse(more)))
			return nil
		}
		hold := &relay.Hold{List: list, Unseen: toollist.Unseen(held), Store: store}
		allowance.Store(&relay.Allowance{Endpoint: endpoint, Filter: &relay.Filter{Hold: hold}})
	}
	allow(nil, new(toollist.List))
	r := relay.New(relay.Options{
		Current: allowance.Load,
		Client:  func(string) *http.Client { return client },
		OnNotice: func(n relay.Notice) {
			if !strings.Contains(n.Message, "are held too") {
				t.Error(n)
			}
		},
	})
	defer r.Close()
	front := httptest.NewServer(handlerOf(r))
	defer front.Close()
	through := card.Endpoint{URL: front.URL}

	bare := upstream.New(client, through)
	session, _, err := bare.Initialize(t.Context(),
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bare","version":"1"}}`)
	first := must(toolfetch.Pages(t.Context(), bare, must(session, err), toollist.Tool))
	direct, later := must(toolfetch.List(t.Context(), client, endpoint)), must(toolfetch.List(t.Context(), client, through))
	if changes := toollist.Diff(direct, later); len(changes) > 0 || len(later.Tools) <= len(first) {
		t.Errorf("the first client got %d tools, and later ones %d: %v", len(first), len(later.Tools), changes)
	}
}
