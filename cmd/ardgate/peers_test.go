//go:build unix

package main

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpeer"
)

// replicas starts two gates behind a balancer that sends them requests in turn,
// and returns its URL. The test fails unless both relay calls.
func (w *world) replicas(flagsFor ...func(url string) []string) string {
	balancer := httptest.NewUnstartedServer(nil)
	public := "http://" + balancer.Listener.Addr().String()
	var gates [2]*process
	args := []string{"acme.example", "--public-url", public, "--refresh", "1s"}
	for _, flags := range flagsFor {
		args = append(args, flags(public)...)
	}
	for i := range gates {
		gates[i] = w.start(args...)
	}
	var requests atomic.Int64
	balancer.Config.Handler = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			// A body that is still being read when a stream begins would break that stream.
			if r.Out.Body != nil {
				body, _ := io.ReadAll(r.Out.Body)
				r.Out.Body = io.NopCloser(bytes.NewReader(body))
			}
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(gates[requests.Add(1)%2].url, "http://")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	balancer.Start()
	w.tb.Cleanup(func() {
		balancer.CloseClientConnections()
		balancer.Close()
		for i, g := range gates {
			if !w.tb.Skipped() && !strings.Contains(g.log(), `"outcome":"ok"`) {
				w.tb.Errorf("replica %d relayed no call", i)
			}
		}
	})
	return public
}

// publishPinned publishes the MCP server at a URL, with the tools that it has now.
func (w *world) publishPinned(era testmcp.Era, endpoint string) {
	list, err := toolfetch.List(w.tb.Context(), fetch.NewClient(fetch.Config{AllowPrivate: []string{"127.0.0.1"}}),
		era.Endpoint(endpoint))
	check(w.tb, err)
	w.publish(w.acme.Sign(catalog.AICatalog, mcpEntry(weather, w.reach(endpoint)), w.attest("MCP-Tools", string(list.JSON()))))
}

func runClient(t *testing.T, script, url, want string) {
	cmd := testpeer.Node(t, script, url)
	cmd.Env = []string{tokenVariable + "=token"}
	out, err := cmd.CombinedOutput()
	if err != nil || string(out) != want {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestOfficialMCPClientThroughTwoReplicas(t *testing.T) {
	w := newWorld(t, allowAll)
	w.env = []string{tokenVariable + "=token"}
	w.publishPinned(testmcp.Sessions, testpeer.Everything(t, testmcp.Sessions))
	runClient(t, "gateway-client.js", w.replicas()+"/mcp/"+weather,
		"lists echo: true\nlists get-env: true\nEcho: hello\nhas progress: true\n")
}

func TestOfficialA2AClientThroughTwoReplicas(t *testing.T) {
	agent := testpeer.Node(t, "a2a-agent.js")
	stdout, err := agent.StdoutPipe()
	check(t, err)
	testpeer.Start(t, agent)
	card, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)

	w := newWorld(t, allowAll)
	w.env = []string{tokenVariable + "=token"}
	verified := jsondoc.Value(strings.TrimSpace(card))
	for offered := range verified.Get("supportedInterfaces").Elements() {
		w.reach(offered.Get("url").Text())
	}
	w.publish(agentEntry(helper, verified))
	runClient(t, "a2a-client.js", w.replicas()+"/a2a/"+helper+"/", "1.0 JSONRPC\n1.0 HTTP+JSON\n0.3 JSONRPC\n0.3 HTTP+JSON\n")
}

// This needs no Node. The Go SDK's client finds out the era by itself.
func TestGoClientThroughTwoReplicas(t *testing.T) {
	for _, era := range []testmcp.Era{testmcp.Sessions, testmcp.Stateless} {
		t.Run(string(era), func(t *testing.T) {
			server := httptest.NewServer(testmcp.New(era, toolList))
			t.Cleanup(server.Close)
			w := newWorld(t, allowAll)
			w.publishPinned(era, server.URL)

			client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
			transport := &mcp.StreamableClientTransport{Endpoint: w.replicas() + "/mcp/" + url.PathEscape(weather)}
			session, err := client.Connect(t.Context(), transport, nil)
			check(t, err)
			defer session.Close()
			if version := session.InitializeResult().ProtocolVersion; version != string(era) {
				t.Errorf("they speak %s", version)
			}
			for range 4 {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "forecast"})
				check(t, err)
				if text := result.Content[0].(*mcp.TextContent).Text; text != "called forecast" {
					t.Error(text)
				}
			}
		})
	}
}

func TestConformanceThroughTwoReplicas(t *testing.T) {
	testpeer.Node(t, "") // skips early
	for _, era := range []testmcp.Era{testmcp.Sessions, testmcp.Stateless} {
		t.Run(string(era), func(t *testing.T) {
			endpoint := testpeer.ConformanceServer(t, era)
			direct := testpeer.Conformance(t, era, endpoint)
			w := newWorld(t, allowAll)
			w.publish(mcpEntry(weather, w.reach(endpoint)))
			testpeer.WantSame(t, direct, testpeer.Conformance(t, era, w.replicas()+"/mcp/"+weather))
		})
	}
}
