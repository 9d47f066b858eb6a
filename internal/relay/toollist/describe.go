package toollist

import (
	"cmp"
	"context"
	"net/http"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/relay/upstream"
)

// A Description is what it takes to write a live server's card.
type Description struct {
	List *List
	// Info is the server's word on its name, title and version. It may be absent.
	Info      jsondoc.Value
	Transport card.Transport
}

// Describe is [Fetch], and also asks the server who it is.
func Describe(ctx context.Context, client *http.Client, endpoint card.Endpoint) (Description, error) {
	list, err := Fetch(ctx, client, endpoint)
	if err != nil {
		return Description{}, err
	}

	ctx, watchdog := upstream.Watch(ctx, fetch.Timeout(upstream.Unwrap(client)))
	defer watchdog.Cancel(nil)
	server := upstream.New(client, endpoint)
	defer server.Close()
	session, greeting, err := greet(ctx, server)
	if err != nil {
		return Description{}, problem.Unavailable.Errorf("%s: %w", endpoint.URL, err)
	}
	defer server.End(ctx, session)

	d := Description{List: list, Transport: card.StreamableHTTP}
	d.Info = cmp.Or(greeting.Get("serverInfo"), greeting.Get("_meta", "io.modelcontextprotocol/serverInfo"))
	if session.IsBridged() {
		d.Transport = card.SSE
	}
	return d, nil
}
