//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

func TestASessionDoesNotFollowAMove(t *testing.T) {
	const (
		initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`
		ping       = `{"jsonrpc":"2.0","id":2,"method":"ping"}`
	)
	w := newWorld(t, allowAll)
	w.serveMCP("https://old.example/mcp", testmcp.Sessions)
	w.serveMCP("https://new.example/mcp", testmcp.Sessions)
	w.publish(mcpEntry(weather, "https://old.example/mcp"))
	g := w.start("acme.example")
	session := g.do("/mcp/"+weather, initialize).header.Get(wire.HeaderSession)
	g.do("/mcp/"+weather, ping, wire.HeaderSession, session).want(t, "200")

	w.publish(mcpEntry(weather, "https://new.example/mcp"))
	eventually(t, "the move is known", func() bool { return strings.Contains(g.do("/agents", "").body, "new.example") })
	for _, replica := range []*process{g, w.start("acme.example")} {
		replica.do("/mcp/"+weather, ping, wire.HeaderSession, session).want(t, "404 session_ended")
		replica.do("/mcp/"+weather, "", wire.HeaderSession, session).want(t, "404 session_ended")
	}
	if n := w.Count("https://new.example/mcp"); n > 0 {
		t.Errorf("the new server was sent the old session %d times", n)
	}

	// The new server would refuse the old id, if it were sent.
	session = g.do("/mcp/"+weather, initialize, wire.HeaderSession, session).want(t, "200").header.Get(wire.HeaderSession)
	g.do("/mcp/"+weather, ping, wire.HeaderSession, session).want(t, "200")
}
