package interop

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpeer"
)

// A protected server takes the JWTs that a real provider issued for it.
type protected struct {
	endpoint, issuer string
	keys             jose.JSONWebKeySet
	mcp              http.Handler

	mu      sync.Mutex
	scope   string // that it demands
	last    accessClaims
	revoked []string // by jti
	pages   int
}

type accessClaims struct {
	jwt.Claims
	Scope  string   `json:"scope"`
	Groups []string `json:"groups"`
}

func get(client *http.Client, address string) (status int, body []byte) {
	resp, err := client.Get(address)
	must(0, err)
	defer resp.Body.Close()
	return resp.StatusCode, must(io.ReadAll(resp.Body))
}

func newProtected(t *testing.T, clients ...string) *protected {
	p := &protected{issuer: testpeer.Provider(t, clients...), scope: "read"}
	_, keys := get(http.DefaultClient, p.issuer+"/jwks")
	must(0, json.Unmarshal(keys, &p.keys))
	p.mcp = testmcp.New(testmcp.Sessions, `{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}`)
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.endpoint = server.URL + "/mcp"
	return p
}

func (p *protected) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
}

func (p *protected) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/mcp" {
		testmcp.JSON(w, fmt.Sprintf(`{"resource":%q,"authorization_servers":[%q],"scopes_supported":["read"]}`, p.endpoint, p.issuer))
	} else if p.admits(w, r) {
		p.mcp.ServeHTTP(w, r)
	}
}

func (p *protected) admits(w http.ResponseWriter, r *http.Request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	var claims accessClaims
	token, err := jwt.ParseSigned(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), []jose.SignatureAlgorithm{jose.RS256})
	if err == nil {
		err = token.Claims(p.keys, &claims)
	}
	switch {
	case err != nil, claims.Validate(jwt.Expected{Issuer: p.issuer, AnyAudience: []string{p.endpoint}}) != nil, slices.Contains(p.revoked, claims.ID):
		w.WriteHeader(http.StatusUnauthorized)
	case !slices.Contains(strings.Fields(claims.Scope), p.scope):
		w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="`+p.scope+`"`)
		w.WriteHeader(http.StatusForbidden)
	default:
		p.last = claims
		return true
	}
	return false
}

// launch starts ardsign for a person who visits each page that it prints.
func (p *protected) launch(t *testing.T, home string, cmd *exec.Cmd) {
	cmd.Dir = home
	cmd.Env = []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "BROWSER=" + home + "/no-browser"}
	stderr, writer, err := os.Pipe()
	must(0, err)
	defer writer.Close()
	cmd.Stderr = writer
	var person sync.WaitGroup
	t.Cleanup(person.Wait)
	testpeer.Start(t, cmd)
	person.Go(func() {
		defer stderr.Close()
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			t.Log(lines.Text())
			if _, page, found := strings.Cut(lines.Text(), "sign in at "); found {
				p.change(func() { p.pages++ })
				if status, body := get(&http.Client{Jar: must(cookiejar.New(nil))}, page); status != http.StatusOK {
					t.Errorf("the browser stops at status %d: %s", status, body)
				}
			}
		}
	})
}

func TestSignInAtARealProvider(t *testing.T) {
	p := newProtected(t, `{"client_id":"ours","token_endpoint_auth_method":"none","application_type":"native",`+
		`"grant_types":["authorization_code","refresh_token"],"response_types":["code"],"redirect_uris":["http://localhost/back"]}`)
	ardsign, home := testpeer.Build(t, ardsignPackage), t.TempDir()
	args := publishLive(t, ardsign, testmcp.Sessions.Endpoint(p.endpoint), false)
	var clients []*testmcp.Client
	connect := func(args ...string) {
		cmd := exec.Command(ardsign, args...)
		in, out := must(cmd.StdoutPipe()), must(cmd.StdinPipe())
		p.launch(t, home, cmd)
		clients = append(clients, testmcp.NewClient(t, testmcp.Sessions, in, out))
	}
	// Each step ends the token in use, so the next takes a refresh. A rotated refresh token works only once.
	step := func(what string, do func(*testmcp.Client), pages int, scope string) {
		t.Helper()
		var calls sync.WaitGroup
		for _, client := range clients {
			calls.Go(func() {
				do(client)
				if got := client.Call("echo"); got != "called echo" {
					t.Errorf("%s: %s", what, got)
				}
			})
		}
		calls.Wait()
		p.change(func() {
			if p.pages != pages || p.last.Scope != scope || p.last.Subject != "alice" {
				t.Errorf("%s: %d pages, and the token %+v", what, p.pages, p.last)
			}
			p.revoked = append(p.revoked, p.last.ID)
		})
	}
	greet, nothing := func(c *testmcp.Client) { c.Greet() }, func(*testmcp.Client) {}

	connect(args...)
	connect(args...)
	step("one sign-in for two processes", greet, 1, "read")
	step("a refresh", nothing, 1, "read")
	step("another refresh", nothing, 1, "read")
	p.change(func() { p.scope = "write" })
	step("more scopes", nothing, 2, "read write")

	clients = nil
	connect(append(args, "--oauth-client", "ours", "--oauth-redirect", "http://localhost/back", "--oauth-issuer", p.issuer,
		"--oauth-scope", "write", "--oauth-scope", "offline_access", "--oauth-resource", p.endpoint, "--header-origin", p.endpoint)...)
	step("a registered client, with fewer scopes", greet, 3, "write")
	step("its refresh", nothing, 3, "write")
}

func TestAServiceAtARealProvider(t *testing.T) {
	p := newProtected(t, `{"client_id":"gate","client_secret":"s3 cret+","claims":{"groups":["finance"]}}`)
	secrets := credential.Secrets{Client: credential.Client{ID: "gate", Secret: "s3 cret+"}, Issuers: []string{p.issuer}}
	base := fetch.NewClient(fetch.Config{AllowPrivate: []string{"127.0.0.1"}})
	owner := func() secret.Owner { return secret.Owner{Approved: []string{p.endpoint}} }
	status, _ := get(secrets.HTTPClient(base, p.endpoint, owner, nil), p.endpoint)
	p.change(func() {
		if p.last.Subject != "gate" || !slices.Equal(p.last.Groups, []string{"finance"}) {
			t.Errorf("status %d, and the token %+v", status, p.last)
		}
	})
}
