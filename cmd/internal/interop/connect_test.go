package interop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpeer"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const ardsignPackage = "github.com/ardsign/ardsign/cmd/ardsign"

// publishLive publishes a live server as its publisher would, with a signed tool
// list if pinned is set. It returns the arguments with which ardsign connects.
func publishLive(
	tb testing.TB, ardsign string, endpoint card.Endpoint, pinned bool, others ...jsondoc.Value,
) []string {
	const id, toolsURL = "urn:air:acme.example:mcp:everything", "https://acme.example/tools.json"
	site := testpub.NewServer(tb)
	var attestations []jsondoc.Value
	if pinned {
		tools, err := exec.Command(ardsign, "tools", endpoint.URL).Output()
		if err != nil {
			tb.Fatalf("ardsign tools: %v", err)
		}
		site.Put(toolsURL, string(tools))
		attestations = append(attestations, testpub.Attestation(toollist.AttestationType, toolsURL, string(tools)))
	}
	serverCard := jsondoc.Value(fmt.Sprintf(`{"remotes":[{"type":%q,"url":%q}]}`, endpoint.Transport, endpoint.URL))
	site.Put("https://acme.example/card.json", string(serverCard))
	signer := site.Publisher("acme.example")
	entry := signer.Sign(catalog.AICatalog, testpub.Entry(id, "https://acme.example/card.json", serverCard), attestations...)
	entries := []jsondoc.Value{entry}
	for _, other := range others {
		entries = append(entries, signer.Sign(catalog.AICatalog, other))
	}
	site.Put("https://acme.example/.well-known/ard.json", string(signer.Snapshot(testpub.Manifest(entries...))))

	dir := tb.TempDir()
	rules, roots := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "ca.pem")
	must(0, os.WriteFile(rules, []byte("version: 1\nrules: [{name: all, tools: {deny: [get-env]}}]\n"), 0o600))
	must(0, os.WriteFile(roots, site.CA.PEM(), 0o600))
	return []string{
		"connect", id, "--policy", rules, "--token-dir", dir, "--state", filepath.Join(dir, "state.json"),
		"--connect-to", "acme.example=" + site.Addr, "--ca-cert", roots, "--allow-private", "127.0.0.1",
	}
}

// clientReport is what connect-client.js prints if all is well.
const clientReport = `instructions: true
echo: Echo: héllo
listed: echo
denied: 403 tool_denied
progress: true
cancelled: true
sampling: true
elicitation: true
prompt: true
resources: true
`

func TestOfficialClientThroughConnect(t *testing.T) {
	testpeer.Node(t, "") // so as to skip before the build
	ardsign := testpeer.Build(t, ardsignPackage)
	for _, era := range []testmcp.Era{testmcp.Sessions, testmcp.SSE} {
		t.Run(string(era), func(t *testing.T) {
			args := publishLive(t, ardsign, era.Endpoint(testpeer.Everything(t, era)), true)
			client := testpeer.Node(t, "connect-client.js", append([]string{ardsign}, args...)...)
			client.Stderr = t.Output()
			if got, err := client.Output(); err != nil || string(got) != clientReport {
				t.Errorf("error %v, and:\n%s", err, got)
			}
		})
	}
}

// rebinding is left to whoever mounts the relay's handler: ardgate checks Host
// and Origin, and connect opens no port.
const rebinding = "dns-rebinding-protection/"

// aboutHTTP are the checks of status codes, headers and streams. Over stdio there
// are none, so these would test only the stdioFront.
var aboutHTTP = []string{
	rebinding,
	"server-session-lifecycle/server-session-delete-accepted",
	"server-session-lifecycle/server-session-terminated-returns-404",
	"server-sse-multiple-streams/server-sse-streams-functional",
	"server-sse-polling/server-sse-retry-field",
	"http-header-validation/sep-2243-server-reject-",
	"http-custom-header-server-validation/sep-2243-server-reject-",
	"http-custom-header-server-validation/sep-2243-server-validate-param-match",
	"tasks-request-headers/tasks-headers-reject-mismatched-method",
	"server-stateless/sep-2575-http-server-",
	"server-stateless/sep-2575-missing-capability-http-400",
	// Without a header to say otherwise, a request that lacks its version is one of the older era.
	"server-stateless/sep-2575-request-meta-invalid-missing-",
}

func TestConformance(t *testing.T) {
	testpeer.Node(t, "")
	ardsign := testpeer.Build(t, ardsignPackage)
	for _, era := range []testmcp.Era{testmcp.Sessions, testmcp.Stateless} {
		t.Run(string(era), func(t *testing.T) {
			endpoint := era.Endpoint(testpeer.ConformanceServer(t, era))
			direct := testpeer.Conformance(t, era, endpoint.URL)
			through := func(t *testing.T, front http.Handler) testpeer.Checks {
				server := httptest.NewServer(front)
				defer server.Close()
				defer server.CloseClientConnections()
				return testpeer.Conformance(t, era, server.URL+"/mcp")
			}

			t.Run("http", func(t *testing.T) {
				testpeer.WantSame(t, direct, through(t, httpFront(t, endpoint, false)), rebinding)
			})
			t.Run("http, pinned", func(t *testing.T) {
				testpeer.WantSame(t, direct, through(t, httpFront(t, endpoint, true)), rebinding)
			})
			t.Run("stdio, pinned", func(t *testing.T) {
				front := newStdioFront(t, ardsign, publishLive(t, ardsign, endpoint, true))
				testpeer.WantSame(t, direct, through(t, front), aboutHTTP...)
			})
		})
	}
}

func httpFront(t *testing.T, endpoint card.Endpoint, pinned bool) http.Handler {
	client := fetch.NewClient(fetch.Config{AllowPrivate: []string{"127.0.0.1"}})
	allowance := &relay.Allowance{Endpoint: endpoint}
	if pinned {
		allowance.Filter = &relay.Filter{Pins: []*toollist.List{must(toolfetch.List(t.Context(), client, endpoint))}}
	}
	r := relay.New(relay.Options{
		Current: func() *relay.Allowance { return allowance },
		Client:  func(string) *http.Client { return client },
	})
	t.Cleanup(r.Close)
	return handlerOf(r)
}

func handlerOf(r *relay.Relay) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) { r.ServeCaller(w, req, relay.SoleCaller(nil)) }
}
