//go:build unix

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testmcp"
)

func TestToken(t *testing.T) {
	w := newWorld(t, allowAll)
	w.env = []string{tokenVariable + "=s3cret-token\n"}
	server := testmcp.New(testmcp.Stateless, toolList)
	// Both servers would set a cookie, and both tell on any credential that they see.
	nosy := func(rw http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), "s3cret") {
			t.Errorf("%s was sent %v", r.URL, r.Header)
		}
		rw.Header().Set("Set-Cookie", "session=1")
		server.ServeHTTP(rw, r)
	}
	w.Handle("https://acme.example/mcp", nosy)
	w.Handle("https://acme.example/a2a", nosy)
	w.publish(mcpEntry(weather, "https://acme.example/mcp"), agentEntry(helper, agentCard("https://acme.example/a2a")))
	g := w.start("acme.example")

	for _, authorization := range []string{"", "Bearer", "Bearer s3cret", "Bearer s3cret-token2", "Basic s3cret-token"} {
		for _, path := range []string{
			"/mcp/" + weather, "/mcp/unknown", "/a2a/" + helper + "/.well-known/agent-card.json",
			"/search", "/explore", "/agents", "/agents/" + weather, "/metrics", "/", "/healthz/../agents",
		} {
			got := g.do(path, "", "Authorization", authorization).want(t, "401 unauthenticated")
			if !strings.HasPrefix(got.header.Get("WWW-Authenticate"), "Bearer") {
				t.Errorf("%s: no challenge", path)
			}
		}
	}
	g.do("/healthz", "", "Authorization", "").want(t, "200")
	g.do("/readyz", "", "Authorization", "", "Host", "balancer.example").want(t, "200")

	header := []string{"Cookie", "a=s3cret", "Proxy-Authorization", "s3cret", "Authorization", "bearer s3cret-token"}
	for _, got := range []reply{g.call(weather, header...), g.do("/a2a/"+helper+"/", sendMessage, header...)} {
		if got.header.Get("Set-Cookie") != "" {
			t.Errorf("the client was sent %v", got.header)
		}
	}
	if w.Count("https://acme.example/mcp") == 0 || w.Count("https://acme.example/a2a") == 0 {
		t.Errorf("only %q were asked", w.Requests())
	}
	if strings.Contains(g.log(), "s3cret") {
		t.Error("the log has the token")
	}
}

func TestHostAndOrigin(t *testing.T) {
	w := newWorld(t, allowAll)
	w.publish(agentEntry(helper, agentCard("https://acme.example/a2a")))
	local := w.start("acme.example")
	w.env = []string{tokenVariable + "=token"}
	public := w.start("acme.example", "--public-url", "https://gate.example/tools/", "--allow-host", "ardgate")

	const badHost, badOrigin = "403 host_not_allowed", "403 origin_not_allowed"
	for _, c := range []struct{ name, value, local, public string }{
		{"Host", "localhost:8080", "200", "200"},
		{"Host", "[::1]:8080", "200", "200"},
		{"Host", "10.1.2.3", badHost, "200"},
		{"Host", "Gate.Example", badHost, "200"},
		{"Host", "ardgate:80", badHost, "200"},
		{"Host", "evil.example", badHost, badHost},
		{"Host", "localhost.evil.example", badHost, badHost},
		{"Origin", local.url, "200", badOrigin},
		{"Origin", "https://gate.example", badOrigin, "200"},
		{"Origin", "https://evil.example", badOrigin, badOrigin},
		{"Origin", "null", badOrigin, badOrigin},
		{"Sec-Fetch-Site", "cross-site", badOrigin, badOrigin},
	} {
		t.Run(c.name+" "+c.value, func(t *testing.T) {
			local.do("/agents", "", c.name, c.value).want(t, c.local)
			public.do("/agents", "", c.name, c.value).want(t, c.public)
		})
	}

	for g, base := range map[*process]string{local: local.url, public: "https://gate.example/tools"} {
		card := g.do("/a2a/"+helper+"/.well-known/agent-card.json", "", "X-Forwarded-Host", "evil.example")
		if !strings.Contains(card.body, `"`+base+"/a2a/"+helper+`/"`) {
			t.Errorf("got %s, want it below %s", card.body, base)
		}
	}
}

func TestLimits(t *testing.T) {
	w := newWorld(t, allowAll)
	w.Handle("https://acme.example/a2a", endlessEvents)
	w.publish(agentEntry(helper, agentCard("https://acme.example/a2a")))

	g := w.start("acme.example", "--max-requests", "1")
	g.stream("/a2a/"+helper+"/", sendMessage)
	got := g.do("/agents", "").want(t, "429 limit_exceeded")
	if !strings.Contains(got.body, "requests in flight limit of 1") || got.header.Get("Retry-After") == "" {
		t.Error(got.header, got.body)
	}
	g.do("/healthz", "").want(t, "200")

	g = w.start("acme.example", "--max-connections", "1")
	g.stream("/a2a/"+helper+"/", sendMessage)
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
	check(t, err)
	defer conn.Close()
	_, _ = io.Copy(io.Discard, conn) // until the gate closes it
	g.awaitLog("connections limit of 1")
}

func TestTLS(t *testing.T) {
	w := newWorld(t, allowAll)
	w.publish(agentEntry(helper, agentCard("https://acme.example/a2a")))
	g := w.startTLS("acme.example")
	if card := g.do("/a2a/"+helper+"/.well-known/agent-card.json", ""); !strings.Contains(card.body, g.url+"/a2a/") {
		t.Error(card.body)
	}
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	w := newWorld(t, allowAll)
	w.env = []string{"KEY=k3y"}
	home := w.serveMCP("https://acme.example/mcp", testmcp.Stateless)
	other := w.serveMCP("https://acme.example/notes", testmcp.Stateless)
	moved := w.serveMCP("https://moved.example/mcp", testmcp.Stateless)
	w.Handle("https://acme.example/a2a", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["X-Key"]) })
	w.publish(mcpEntry(weather, "https://acme.example/mcp"), mcpEntry(notes, "https://acme.example/notes"),
		agentEntry(helper, agentCard("https://acme.example/a2a")))
	args := []string{"acme.example", "--header", weather + "=X-Key=KEY", "--header", helper + "=X-Key=KEY"}
	g, idle := w.start(args...), w.start(args...)

	g.call(weather).want(t, "200")
	g.call(notes).want(t, "200")
	key := func(s *testmcp.Server) (keys string) {
		for _, r := range s.Requests("tools/call") {
			keys += "[" + r.Header.Get("X-Key") + "]"
		}
		return keys
	}
	if got := key(home) + key(other) + g.do("/a2a/"+helper+"/", sendMessage).body; got != "[k3y][][k3y]" {
		t.Errorf("the keys were %s", got)
	}

	// No client has used the idle gate, and the last two are started after the move.
	w.publish(mcpEntry(weather, "https://moved.example/mcp"))
	narrowed := w.start(append(args, "--credential-origin", weather+"=https://acme.example")...)
	for _, g := range []*process{g, idle, w.start(args...), narrowed} {
		g.awaitLog("credentials are withheld", weather)
		g.call(weather).want(t, "200")
		if strings.Contains(g.log(), "k3y") {
			t.Error("the log has the key")
		}
	}
	for _, flag := range []string{"--header-origin", "--credential-origin"} {
		w.start(append(args, flag, weather+"=https://moved.example")...).call(weather).want(t, "200")
	}
	if got := key(moved); got != "[][][][][k3y][k3y]" {
		t.Errorf("the new origin was sent %s", got)
	}
}

func TestOAuthClient(t *testing.T) {
	w := newWorld(t, allowAll)
	w.env = []string{"SECRET=hush"}
	server := testmcp.New(testmcp.Stateless, toolList)
	for _, path := range []string{"/mcp", "/a2a"} {
		metadata := "https://acme.example/.well-known/oauth-protected-resource" + path
		w.Handle(metadata, func(w http.ResponseWriter, _ *http.Request) {
			testmcp.JSON(w, `{"resource": "https://acme.example`+path+`", "authorization_servers": ["https://login.example"]}`)
		})
		w.Handle("https://acme.example"+path, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Authorization") != "Bearer granted":
				w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+metadata+`"`)
				w.WriteHeader(http.StatusUnauthorized)
			case path == "/mcp":
				server.ServeHTTP(w, r)
			}
		})
	}
	w.Handle("https://login.example/.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		testmcp.JSON(w, `{"issuer": "https://login.example", "token_endpoint": "https://login.example/token",
			"authorization_endpoint": "https://login.example/authorize", "code_challenge_methods_supported": ["S256"],
			"token_endpoint_auth_methods_supported": ["client_secret_basic"]}`)
	})
	w.Handle("https://login.example/token", func(w http.ResponseWriter, r *http.Request) {
		if client, secret, _ := r.BasicAuth(); client == "gate" && secret == "hush" {
			testmcp.JSON(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`)
		}
	})
	w.publish(mcpEntry(weather, "https://acme.example/mcp"), agentEntry(helper, agentCard("https://acme.example/a2a")))

	g := w.start("acme.example", "--oauth-client", weather+"=gate=SECRET", "--oauth-client", helper+"=gate=SECRET",
		"--oauth-issuer", weather+"=https://login.example", "--oauth-issuer", helper+"=https://login.example")
	for range 3 {
		g.call(weather).want(t, "200")
		g.do("/a2a/"+helper+"/", sendMessage).want(t, "200")
	}
	g = w.start("acme.example", "--oauth-client", weather+"=gate=SECRET", "--oauth-issuer", weather+"=https://other.example")
	if got := g.call(weather); got.status == http.StatusOK {
		t.Errorf("another issuer was used: %s", got.body)
	}
	g = w.start("acme.example", "--oauth-client", weather+"=gate=SECRET")
	g.call(weather)
	g.awaitLog("credentials are withheld", "--oauth-issuer "+weather+"=URL")
	if n := w.Count("https://login.example/token"); n != 2 {
		t.Errorf("%d tokens were fetched for two entries", n)
	}
}
