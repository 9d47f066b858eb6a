//go:build unix

package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

func TestTheLogAnswersAnAudit(t *testing.T) {
	c := newCompany(t, testmcp.Stateless)
	c.server.On("tools/call", func(w http.ResponseWriter, _ *http.Request, _ wire.Message) {
		testmcp.JSON(w, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"hush"}],"isError":true}}`)
	})
	c.Handle("https://acme.example/a2a", func(w http.ResponseWriter, _ *http.Request) {
		testmcp.JSON(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32001,"message":"hush"}}`)
	})
	g := c.start("acme.example")
	alice := g.as(c.issuer.Token("alice", inFinance))
	wantLine := func(found, want string, members ...string) {
		t.Helper()
		line := g.awaitLog(`"msg":"call"`, found)
		var got []string
		for _, name := range members {
			got = append(got, line.Get(name).Text())
		}
		wantText(t, strings.Join(got, " "), want)
	}

	alice.call(weather, "X-Forwarded-For", "192.0.2.7")
	wantLine(`"client":"127.0.0.1:`, "alice 192.0.2.7 forecast https://acme.example/mcp 1.2.0 everyone finance error tool_error",
		"caller", "forwardedFor", "tool", "endpoint", "version", "rule", "access", "outcome", "reason")
	wantLine("forecast", string(catalog.Sum([]byte(teams))), "policy")

	alice.do("/mcp/"+weather, `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"pg+db://a:hush@payroll#hush?hush"}}`)
	wantLine("resources/read", "pg+db://veiled@payroll", "resource")
	alice.do("/mcp/"+weather, `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"unanswered"}}`)
	wantLine("unanswered", "alice no_id", "caller", "reason")
	alice.mcp(notes, "tools/call", "steal")
	wantLine("steal", "tools/call access refused access_denied", "method", "rule", "outcome", "reason")
	alice.do("/a2a/"+helper+"/", sendMessage)
	wantLine("SendMessage", "https://acme.example/a2a finance error agent_error", "endpoint", "access", "outcome", "reason")

	// What a server may read otherwise than the log does is not relayed.
	alice.do("/a2a/"+helper+"/", `{"id":1,"method":"SendMessage","Method":"GetTask"}`).want(t, "400 bad_message")
	alice.do("/mcp/"+weather, `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"a","URI":"b"}}`).
		want(t, "200 bad_message")
	alice.do("/mcp/"+notes, `[{"method":"ping"},{"method":"tools/call","params":{"name":"batched"}}]`)
	wantLine("batched", "access_denied", "reason")

	edited := teams + strings.TrimPrefix(denyNotes, allowAll)
	c.setPolicy(edited)
	g.awaitLog("policy reloaded")
	g.mcp(notes, "tools/call", "late")
	wantLine(`"late"`, "ARDGATE_TOKEN no-notes denied "+string(catalog.Sum([]byte(edited))), "caller", "rule", "reason", "policy")
	if log := g.log(); strings.Contains(log, "hush") || strings.Contains(log, "Secretville") {
		t.Errorf("the log has an argument, a result or a key:\n%s", log)
	}
}

func TestTheLogFollowsAResumedCall(t *testing.T) {
	c := newCompany(t, testmcp.Sessions)
	c.Handle("https://acme.example/notes", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Mcp-Session-Id", "one")
		if r.Method == http.MethodPost {
			fmt.Fprint(w, "id: 1\ndata: \n\n")
		} else {
			fmt.Fprint(w, `data: {"jsonrpc":"2.0","id":7,"result":{"isError":true}}`+"\n\n")
		}
	})
	g := c.start("acme.example")
	session := g.do("/mcp/"+notes, initialize).header.Get("Mcp-Session-Id")
	g.do("/mcp/"+notes, `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"pay"}}`, "Mcp-Session-Id", session)
	g.awaitLog(`"tool":"pay"`, `"outcome":"detached"`)
	g.do("/mcp/"+notes, "", "Mcp-Session-Id", session, "Last-Event-Id", "1")
	g.awaitLog(`"tool":"pay"`, `"reason":"tool_error"`)
}
