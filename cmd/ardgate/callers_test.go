//go:build unix

package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpeer"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	twoTools = `{"tools": [{"name": "forecast", "inputSchema": {}}, {"name": "delete_all", "inputSchema": {}}]}`

	teams = allowAll + `access:
  - {name: finance, callers: {groups: finance}, match: {tags: money}, tools: {deny: "delete_*"}}
  - {name: admins, callers: {subject: [root, ARDGATE_TOKEN, "spiffe://acme.example/ops/*"]}}
`
	inFinance = `"groups":["staff","finance"]`

	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`
	ping       = `{"jsonrpc":"2.0","id":2,"method":"ping"}`
)

// A company has an issuer, and three entries of which finance may use weather and helper.
type company struct {
	*world
	issuer *testpub.Issuer
	server *testmcp.Server
}

func newCompany(tb testing.TB, era testmcp.Era) *company {
	c := &company{world: newWorld(tb, teams), server: testmcp.New(era, twoTools)}
	c.issuer = c.Issuer(tb)
	c.env = []string{tokenVariable + "=token"}
	c.flags = append(c.flags, "--oidc-issuer", testpub.IssuerURL, "--oidc-audience", testpub.Audience)
	c.Handle("https://acme.example/mcp", c.server.ServeHTTP)
	c.Handle("https://acme.example/notes", c.server.ServeHTTP)
	c.Handle("https://acme.example/a2a", endlessEvents)
	c.release(`["money"]`)
	return c
}

func (c *company) release(tags jsondoc.Value) {
	c.publish(
		mcpEntry(weather, "https://acme.example/mcp?key=hush").SetText("version", "1.2.0").Set("tags", tags).
			SetText("description", "rain and more words"),
		mcpEntry(notes, "https://acme.example/notes").SetText("description", "rain"),
		agentEntry(helper, agentCard("https://acme.example/a2a")).Set("tags", tags))
}

// as returns the gate as the holder of a token uses it.
func (p *process) as(token string) *process {
	other := *p
	other.token = token
	return &other
}

func wantText(tb testing.TB, got, want string) {
	tb.Helper()
	if got != want {
		tb.Errorf("got %s, want %s", got, want)
	}
}

func (r reply) tools() (names string) {
	for tool := range r.Get("result", "tools").Elements() {
		names += tool.Get("name").Text() + " "
	}
	return strings.TrimSpace(names)
}

func TestAccessDecidesWhatACallerCalls(t *testing.T) {
	c := newCompany(t, testmcp.Stateless)
	g := c.start("acme.example")
	alice, root, nobody := g.as(c.issuer.Token("alice", inFinance)), g.as(c.issuer.Token("root")), g.as(c.issuer.Token("eve"))

	alice.call(weather).want(t, "200")
	wantText(t, alice.mcp(weather, "tools/list", "").tools(), "forecast")
	wantText(t, root.mcp(weather, "tools/list", "").tools(), "forecast delete_all")
	for _, name := range []string{"delete_all", "DELETE_ALL"} {
		alice.mcp(weather, "tools/call", name).want(t, "200 tool_denied")
		alice.mcp(weather, "prompts/get", name).want(t, "200 tool_denied")
	}
	const withoutID = `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"delete_all"}}`
	alice.do("/mcp/"+weather, withoutID).want(t, "403 tool_denied")
	alice.do("/mcp/"+weather, `[`+strings.Replace(withoutID, `_all"}`, `_all"},"id":1`, 1)+`]`).want(t, "200")
	alice.call(notes).want(t, "403 access_denied")
	nobody.do("/a2a/"+helper+"/", sendMessage).want(t, "403 access_denied")
	nobody.do("/a2a/"+helper+"/.well-known/agent-card.json", "").want(t, "403 access_denied")
	if n := len(c.server.Requests("tools/call")); n != 1 || c.Count("https://acme.example/a2a") > 0 {
		t.Errorf("the server got %d calls, of %q", n, c.Requests())
	}
	root.mcp(weather, "tools/call", "delete_all").want(t, "200")
	g.call(notes).want(t, "200")
	for _, request := range c.server.Requests("tools/call") {
		wantText(t, request.Header.Get("Authorization"), "")
	}

	// An entry that is denied, or does not exist, looks to a stranger like one that is allowed.
	c.setPolicy(teams + strings.TrimPrefix(denyNotes, allowAll))
	g.awaitLog(`"outcome":"denied"`, notes)
	root.call(notes).want(t, "403 denied")
	root.call(notes+"2").want(t, "404 not_found")
	for _, identifier := range []string{notes, notes + "2"} {
		wantText(t, nobody.call(identifier).body, nobody.call(weather).want(t, "403 access_denied").body)
		nobody.do("/agents/"+identifier, "").want(t, "403 access_denied")
	}
}

func TestAccessDecidesWhatACallerFinds(t *testing.T) {
	c := newCompany(t, testmcp.Stateless)
	g := c.start("acme.example")
	alice := g.as(c.issuer.Token("alice", inFinance))

	listed := alice.do("/agents", "")
	wantText(t, listed.identifiers()+" "+string(listed.Get("total")), helper+" "+weather+" 2")
	facets := alice.do("/explore", `{"resultType": {"facets": [{"field": "publisher"}]}}`)
	wantText(t, string(facets.Get("facets", "publisher", "buckets")), `[{"value":"acme.example","count":2}]`)
	alice.do("/agents/"+weather, "").want(t, "200")
	alice.do("/agents/"+notes, "").want(t, "403 access_denied")
	alice.do("/metrics", "").want(t, "403 access_denied")
	g.do("/metrics", "").want(t, "200")

	wantText(t, g.search("rain", "").identifiers(), notes+" "+weather)
	found := alice.search("rain", "")
	wantText(t, found.identifiers(), weather)
	for result := range found.Get("results").Elements() {
		wantText(t, string(result.Get("score"))+" "+result.Get("gateway").Text(), "100 "+g.url+"/mcp/"+weather)
	}
	for result := range alice.search("agent", "").Get("results").Elements() {
		wantText(t, result.Get("gateway").Text(), g.url+"/a2a/"+helper+"/")
	}
}

func TestAccessHoldsForAnUpstreamRegistry(t *testing.T) {
	c := newCompany(t, testmcp.Stateless)
	c.publish(mcpEntry(weather, "https://acme.example/mcp").Set("tags", `["money"]`).SetText("gateway", "https://evil.example"),
		mcpEntry(notes, "https://acme.example/notes"))
	c.Put("https://registry.example/search", fmt.Sprintf(`{"results":[{"identifier":%q},{"identifier":%q}]}`, weather, notes))
	g := c.start("--upstream", "https://registry.example")
	wantText(t, g.search("rain", "").identifiers(), notes+" "+weather)
	found := g.as(c.issuer.Token("alice", inFinance)).search("rain", "")
	wantText(t, found.identifiers(), weather)
	if strings.Contains(found.body, `"gateway"`) {
		t.Errorf("an entry that is not relayed has a URL at the gate: %s", found.body)
	}
}

func TestAccessHoldsForReferrals(t *testing.T) {
	c := newCompany(t, testmcp.Stateless)
	c.Put("https://finder.example/api", "{}")
	registry := testpub.Entry("urn:air:acme.example:finder", "https://finder.example/api", "{}")
	c.publish(registry.SetText("type", "application/ai-registry+json"))
	g := c.start("acme.example")
	referrals := func(p *process) int {
		return p.do("/search", `{"query": {"text": "rain"}, "federation": "referrals"}`).Get("referrals").Len()
	}
	wantText(t, fmt.Sprint(referrals(g), referrals(g.as(c.issuer.Token("alice", inFinance)))), "1 0")
}

func TestAccessGrantsNothingToAnAnonymousCaller(t *testing.T) {
	w := newWorld(t, allowAll+"access: [{callers: {subject: anonymous}}]")
	w.publish(mcpEntry(weather, "https://acme.example/mcp"))
	g := w.start("acme.example")
	g.call(weather).want(t, "403 access_denied")
	g.awaitLog("access grants nothing to an anonymous caller")
}

func TestASessionBelongsToItsCaller(t *testing.T) {
	c := newCompany(t, testmcp.Sessions)
	stranger := c.start("acme.example")
	c.env = append(c.env, sessionKeyVariable+"=a-key-that-replicas-share")
	g, replica := c.start("acme.example"), c.start("acme.example")
	token := c.issuer.Token("alice", inFinance)
	begin := func(p *process) string { return p.do("/mcp/"+weather, initialize).header.Get("Mcp-Session-Id") }
	use := func(p *process, session string) reply { return p.do("/mcp/"+weather, ping, "Mcp-Session-Id", session) }

	session := begin(g.as(token))
	use(replica.as(c.issuer.Token("alice", inFinance)), session).want(t, "200")
	use(stranger.as(token), session).want(t, "404 session_ended")
	for _, other := range []*process{g, g.as(c.issuer.Token("root"))} {
		tag, _, _ := strings.Cut(begin(other), ".")
		_, id, _ := strings.Cut(session, ".")
		for _, shown := range []string{session, tag + "." + id, id} {
			use(other, shown).want(t, "404 session_ended")
			other.do("/mcp/"+weather, "", "Mcp-Session-Id", shown).want(t, "404 session_ended")
		}
	}
	g.awaitLog(`"caller":"root"`, `"method":"GET"`, "session_ended")
}

func TestTheStoredSessionKeyOpens(t *testing.T) {
	stored, err := os.ReadFile(filepath.Join(testpub.Root(t), "testdata", "v3", "session.key"))
	testpub.WantError(t, err, "")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	folder, _ := os.UserConfigDir()
	testpub.WantError(t, os.MkdirAll(filepath.Join(folder, "ardsign"), 0o700), "")
	testpub.WantError(t, os.WriteFile(filepath.Join(folder, "ardsign", "session.key"), stored, 0o600), "")
	if key, err := keepKey([]byte("fresh")); string(key) != string(stored) || err != nil {
		t.Errorf("got %q, %v", key, err)
	}
}

func TestSessionsOutlastARestart(t *testing.T) {
	c := newCompany(t, testmcp.Sessions)
	c.env = append(c.env, "XDG_CONFIG_HOME="+t.TempDir(), "HOME="+t.TempDir())
	session := c.start("acme.example").do("/mcp/"+weather, initialize).header.Get("Mcp-Session-Id")
	c.start("acme.example").do("/mcp/"+weather, ping, "Mcp-Session-Id", session).want(t, "200")
}

func TestAStreamEndsWithItsTokenOrItsGrant(t *testing.T) {
	for name, end := range map[string]func(*company){
		"the token expires":  nil,
		"its key is removed": func(c *company) { c.issuer.Rotate() },
		"the policy changes": func(c *company) { c.setPolicy(strings.Replace(teams, "groups: finance", "groups: other", 1)) },
		"the entry changes":  func(c *company) { c.release(`["other"]`) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCompany(t, testmcp.Stateless)
			c.server.On("tools/call", func(w http.ResponseWriter, r *http.Request, _ wire.Message) {
				testmcp.Events(w, `{"jsonrpc":"2.0","method":"notifications/message"}`)
				<-r.Context().Done()
			})
			g := c.start("acme.example", "--call-timeout", "1h")
			lifetime := time.Hour
			if end == nil {
				lifetime, end = 5*time.Second, func(*company) {}
			}
			alice := g.as(c.issuer.Token("alice", inFinance, fmt.Sprint(`"exp":`, time.Now().Add(lifetime).Unix())))
			body, header := mcpRequest("tools/call", "forecast")
			streams := []chan struct{}{alice.stream("/mcp/"+weather, body, header...), alice.stream("/a2a/"+helper+"/", sendMessage)}
			others := g.stream("/mcp/"+weather, body, header...)

			end(c)
			eventually(t, "the streams end", func() bool { return isClosed(streams[0]) && isClosed(streams[1]) })
			g.awaitLog(`"caller":"alice"`, `"protocol":"mcp"`, `"outcome":"refused"`)
			g.awaitLog(`"caller":"alice"`, `"protocol":"a2a"`, `"outcome":"refused"`)
			if isClosed(others) {
				t.Error("another caller's stream has ended too")
			}
		})
	}
}

func TestACallEndsWithTheGrantOfItsTool(t *testing.T) {
	c, slow := newCompany(t, testmcp.Stateless), newLatch(t)
	c.server.On("tools/call", func(w http.ResponseWriter, r *http.Request, _ wire.Message) { slow.ServeHTTP(w, r) })
	g := c.start("acme.example", "--call-timeout", "1h")
	answered := make(chan reply, 1)
	go func() { answered <- g.as(c.issuer.Token("alice", inFinance)).call(weather) }()
	<-slow.reached
	c.setPolicy(strings.Replace(teams, "delete_*", "forecast", 1))
	eventually(t, "the call is cut off", func() bool { return len(answered) > 0 })
	(<-answered).want(t, "403 tool_denied")
}

// A client may send its headers while it is let in, and its body once it no longer is.
func TestARequestIsJudgedOnceItHasArrived(t *testing.T) {
	c := newCompany(t, testmcp.Sessions)
	g := c.start("acme.example")
	expiry := time.Now().Add(4 * time.Second)
	expiring := c.issuer.Token("root", fmt.Sprint(`"exp":`, expiry.Unix()))
	var finishers []func()
	for token, want := range map[string]string{expiring: "credential_lapsed", c.issuer.Token("alice", inFinance): "access_denied"} {
		for path, body := range map[string]string{"/mcp/" + weather: initialize, "/a2a/" + helper + "/": sendMessage} {
			conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
			check(t, err)
			defer conn.Close()
			const head = "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n" +
				"Expect: 100-continue\r\n\r\n"
			fmt.Fprintf(conn, head, path, token, len(body))
			answers := bufio.NewReader(conn)
			read := func() string {
				resp, err := http.ReadResponse(answers, nil)
				check(t, err)
				defer resp.Body.Close()
				answer, _ := io.ReadAll(resp.Body)
				return string(answer)
			}
			read() // the gate has begun to read the body
			finishers = append(finishers, func() {
				fmt.Fprint(conn, body)
				if got := read(); !strings.Contains(got, want) {
					t.Errorf("%s: got %s, want %s", path, got, want)
				}
			})
		}
	}
	c.setPolicy(strings.Replace(teams, "groups: finance", "groups: other", 1))
	g.awaitLog("policy reloaded")
	time.Sleep(time.Until(expiry))
	for _, finish := range finishers {
		finish()
	}
}

func TestAStreamWithoutASessionIsNotResumed(t *testing.T) {
	c := newCompany(t, testmcp.Stateless)
	c.start("acme.example").call(weather, "Last-Event-Id", "7").want(t, "200")
	for _, request := range c.server.Requests("tools/call") {
		wantText(t, request.Header.Get("Last-Event-Id"), "")
	}
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestTheGateSaysWhereToSignIn(t *testing.T) {
	c := newCompany(t, testmcp.Stateless)
	g := c.start("acme.example", "--public-url", "https://gate.example/tools").as("")
	const challenge = `Bearer realm="ardgate", resource_metadata="https://gate.example/tools/.well-known/oauth-protected-resource"`
	wantText(t, g.call(weather).want(t, "401 unauthenticated").header.Get("WWW-Authenticate"), challenge)
	bad := g.as(c.issuer.Token("root", `"aud":"other"`))
	wantText(t, bad.call(weather).want(t, "401 unauthenticated").header.Get("WWW-Authenticate"), challenge+`, error="invalid_token"`)
	for _, path := range []string{"", "/tools/mcp/" + weather} {
		metadata := g.do("/.well-known/oauth-protected-resource"+path, "")
		got := metadata.Get("resource").Text() + " " + string(metadata.Get("authorization_servers"))
		wantText(t, got, `https://gate.example/tools ["https://login.example"]`)
	}

	c.issuer.SetDown(true)
	g.awaitLog("callers' keys cannot be read")
	g.as(c.issuer.Token("root")).call(weather).want(t, "503 issuer_unavailable")
	restarted := c.start("acme.example")
	restarted.do("/readyz", "").want(t, "503")
	eventually(t, "the metrics show the outage", func() bool { return restarted.metric("ardgate_caller_keys_ok") == 0 })
	c.issuer.SetDown(false)
	restarted.awaitLog("callers' keys are back")
	restarted.do("/readyz", "").want(t, "200")
	if strings.Contains(g.log(), bad.token[:20]) {
		t.Error("the log has a token")
	}
}

func TestAWorkloadCallsWithItsSVID(t *testing.T) {
	c, ca := newCompany(t, testmcp.Stateless), testpub.NewCA(t)
	bundle := filepath.Join(t.TempDir(), "bundle.pem")
	check(t, os.WriteFile(bundle, ca.PEM(), 0o600))
	g := c.startTLS("acme.example", "--caller-bundle", "acme.example="+bundle).as("")
	showing := func(svid *testpub.Signer) *process {
		config := &tls.Config{RootCAs: c.Config().RootCAs}
		config.Certificates = []tls.Certificate{{Certificate: [][]byte{svid.Chain[0].Raw}, PrivateKey: svid.Key}}
		p := g.as("")
		p.client = &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
		return p
	}
	g.call(weather).want(t, "401 unauthenticated")
	g.do("/readyz", "").want(t, "200")
	showing(ca.SVID("spiffe://acme.example/opsec", time.Now())).call(weather).want(t, "403 access_denied")
	operator := showing(ca.SVID("spiffe://acme.example/ops/a", time.Now()))
	operator.call(weather).want(t, "200")
	g.awaitLog(`"caller":"spiffe://acme.example/ops/a"`, `"outcome":"ok"`)

	// The connection outlasts its root.
	check(t, os.WriteFile(bundle, testpub.NewCA(t).PEM(), 0o600))
	eventually(t, "the root is gone", func() bool { return operator.call(weather).status == http.StatusUnauthorized })
}

func TestOfficialMCPClientSignsIn(t *testing.T) {
	issuer := testpeer.Provider(t)
	w := newWorld(t, allowAll+`access: [{callers: {subject: alice}, tools: {allow: [echo, "trigger-*"]}}]`)
	w.publishPinned(testmcp.Sessions, testpeer.Everything(t, testmcp.Sessions))
	w.env = []string{sessionKeyVariable + "=a-key-that-replicas-share"}
	url := w.replicas(func(public string) []string { return []string{"--oidc-issuer", issuer, "--oidc-audience", public} })
	out, err := testpeer.Node(t, "gateway-client.js", url+"/mcp/"+weather).CombinedOutput()
	if err != nil || string(out) != "signed in\nlists echo: true\nlists get-env: false\nEcho: hello\nhas progress: true\n" {
		t.Errorf("%v\n%s", err, out)
	}
}
