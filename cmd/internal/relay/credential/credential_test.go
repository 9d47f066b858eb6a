package credential

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/oauth2"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestParseHeader(t *testing.T) {
	env := map[string]string{"KEY": "s3cret\n", "TWO": "s3cret\nHost: x"}
	lookup := func(name string) (string, bool) { return env[name], env[name] != "" }
	for spec, want := range map[string]string{
		"x-api-key=KEY":                "",
		"X-Api-Key=OTHER":              "the variable OTHER for the header X-Api-Key is not set",
		"Authorization=Bearer s3cret":  "the variable for the header Authorization is not set",
		"Authorization: Bearer s3cret": "NAME=VARIABLE",
		"X-Api-Key=TWO":                "line break",
		"mcp-name=KEY":                 "belongs to the protocol",
	} {
		name, value, err := ParseHeader(spec, lookup)
		testpub.WantError(t, err, want)
		if err == nil && name+value != "X-Api-Keys3cret" || strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Errorf("%s: %q, %q, %v", spec, name, value, err)
		}
	}
}

const (
	endpoint    = "https://acme.example/mcp"
	resourceURL = "https://acme.example/resource"
	metadataURL = "https://id.example/.well-known/oauth-authorization-server"
	registerURL = "https://id.example/register"
	tokenURL    = "https://id.example/token"
)

// A world is an MCP server, and the authorization server that it names.
type world struct {
	*testpub.Server
	t      *testing.T
	client *http.Client
	folder string

	mu sync.Mutex
	// issuer, page and tokenURL are what the metadata say, if not the usual.
	issuer, page, tokenURL string
	more                   string // members that the metadata have as well
	resource               string // that a token request must name
	scope                  string // that the MCP server demands
	access, refresh        string // the tokens that hold
	asked                  url.Values
	registered             jsondoc.Value
	grants                 []string
	pages                  int
}

func newWorld(t *testing.T) *world {
	w := &world{Server: testpub.NewServer(t), t: t, folder: filepath.Join(t.TempDir(), "tokens"), issuer: "https://id.example", resource: endpoint}
	config := w.Config()
	config.ConnectTo = map[string]string{}
	for _, host := range []string{"acme.example", "login.acme.example", "id.example", "other.example"} {
		config.ConnectTo[host] = w.Addr
		w.Handle("https://"+host+"/*", w.serve)
	}
	w.client = fetch.NewClient(config)
	return w
}

func (w *world) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
}

func (w *world) serve(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch r.URL.Path {
	case "/mcp":
		w.serveMCP(rw, r)
	case "/echo":
		fmt.Fprint(rw, r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"))
	case "/resource":
		testmcp.JSON(rw, fmt.Sprintf(`{"resource":%q,"authorization_servers":[%q]}`, endpoint, w.issuer))
	case "/.well-known/oauth-authorization-server":
		testmcp.JSON(rw, fmt.Sprintf(`{"issuer":%q,"authorization_endpoint":%q,"token_endpoint":%q,`+
			`"registration_endpoint":"https://id.example/register","code_challenge_methods_supported":["S256"]%s}`,
			w.issuer, cmp.Or(w.page, w.issuer+"/authorize"), cmp.Or(w.tokenURL, w.issuer+"/token"), w.more))
	case "/register":
		body, _ := io.ReadAll(r.Body)
		w.registered = jsondoc.Value(body)
		testmcp.JSON(rw, `{"client_id":"dynamic","token_endpoint_auth_method":"none"}`)
	case "/token":
		w.serveToken(rw, r)
	default:
		http.NotFound(rw, r)
	}
}

func (w *world) serveMCP(rw http.ResponseWriter, r *http.Request) {
	const challenge = `Bearer resource_metadata="https://acme.example/resource", scope=`
	switch {
	case w.access == "" || r.Header.Get("Authorization") != "Bearer "+w.access:
		rw.Header().Set("WWW-Authenticate", challenge+`"read"`)
		rw.WriteHeader(http.StatusUnauthorized)
	case !strings.Contains(w.asked.Get("scope"), w.scope):
		rw.Header().Set("WWW-Authenticate", challenge+`"`+w.scope+`", error="insufficient_scope"`)
		rw.WriteHeader(http.StatusForbidden)
	default:
		_, _ = io.Copy(rw, r.Body)
	}
}

func (w *world) serveToken(rw http.ResponseWriter, r *http.Request) {
	grant := r.FormValue("grant_type")
	_, password, _ := r.BasicAuth()
	valid := map[string]bool{
		"authorization_code": oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == w.asked.Get("code_challenge"),
		"refresh_token":      r.FormValue("refresh_token") == w.refresh,
		"client_credentials": password+r.FormValue("client_secret") == "s3cret",
	}
	if !valid[grant] || r.FormValue("resource") != w.resource {
		rw.Header().Set("Content-Type", "application/json")
		rw.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(rw, `{"error":"invalid_grant","error_description":%q}`, password+r.Form.Encode())
		return
	}
	w.grants = append(w.grants, grant)
	w.access, w.refresh = fmt.Sprint("access", len(w.grants)), fmt.Sprint("refresh", len(w.grants))
	testmcp.JSON(rw, fmt.Sprintf(`{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","expires_in":3600}`, w.access, w.refresh))
}

// browse is a person who consents, after some other page has tried the port.
func (w *world) browse(page string) {
	u, _ := url.Parse(page)
	w.change(func() { w.asked, w.pages = u.Query(), w.pages+1 })
	for _, query := range []string{"?error=forged&state=guess", "?code=c0de&state=" + u.Query().Get("state")} {
		resp, err := http.Get(u.Query().Get("redirect_uri") + query)
		if err != nil {
			w.t.Error(err)
			return
		}
		resp.Body.Close()
	}
}

func acme() secret.Owner { return secret.Owner{Identifier: "urn:air:acme.example:mcp:a"} }

func (w *world) clientWith(s Secrets, signIn *SignIn) *http.Client {
	if s.Warn == nil {
		s.Warn = func(err error) {
			if refusalOf(err) == nil { // of a refresh
				w.t.Error(err)
			}
		}
	}
	return s.HTTPClient(w.client, endpoint, acme, signIn)
}

func (w *world) person() *SignIn {
	return &SignIn{Folder: w.folder, Open: w.browse, Waiting: func(string) {}}
}

func (w *world) signedIn() *http.Client { return w.clientWith(Secrets{}, w.person()) }

func send(ctx context.Context, client *http.Client, address string) (string, error) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader("body"))
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func (w *world) wantAccess(client *http.Client, grants ...string) {
	w.t.Helper()
	var requests sync.WaitGroup
	for range 4 {
		requests.Go(func() {
			if body, err := send(w.t.Context(), client, endpoint); body != "body" {
				w.t.Errorf("got %q, %v", body, err)
			}
		})
	}
	requests.Wait()
	w.change(func() {
		if len(w.grants) < len(grants) || !slices.Equal(w.grants[len(w.grants)-len(grants):], grants) {
			w.t.Errorf("the grants were %v, want them to end in %v", w.grants, grants)
		}
	})
}

func TestSignIn(t *testing.T) {
	w := newWorld(t)
	first := w.signedIn()
	w.wantAccess(first, code)
	path := fileFor(w.folder, endpoint, "").path
	if err := os.Chmod(path, 0o644); err != nil {
		t.Fatal(err)
	}

	// A later run needs no person, and shares a refresh with the first.
	second := w.signedIn()
	w.wantAccess(second, code)
	w.change(func() { w.access = "" })
	w.wantAccess(second, code, refresh)
	w.wantAccess(first, code, refresh)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the file: %v, %v", info, err)
	}

	w.change(func() { w.scope = "write" })
	w.wantAccess(second, refresh, code)
	if got := w.asked.Get("scope"); got != "read write" && got != "write read" || w.pages != 2 {
		t.Errorf("%d pages, the last for the scopes %q", w.pages, got)
	}

	w.change(func() { w.access, w.refresh = "", "revoked" })
	_, err := send(upstream.Unattended(t.Context()), w.signedIn(), endpoint)
	testpub.WantError(t, err, "it takes a new sign-in")
	w.wantAccess(w.signedIn(), code, code)
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	w := newWorld(t)
	client := w.clientWith(Secrets{Header: http.Header{"X-Api-Key": {"key"}}}, w.person())
	w.wantAccess(client)
	w.Handle("https://acme.example/away", http.RedirectHandler("https://other.example/echo", http.StatusTemporaryRedirect).ServeHTTP)
	for address, want := range map[string]string{
		"https://acme.example/echo":  "Bearer access1key",
		"https://other.example/echo": "",
		"https://acme.example/away":  "",
	} {
		if got, err := send(t.Context(), client, address); got != want || err != nil {
			t.Errorf("%s was sent %q, %v", address, got, err)
		}
	}
	if stored, err := fileFor(w.folder, endpoint+"/other", "").read(); stored.AccessToken != "" || err != nil {
		t.Errorf("another endpoint has tokens, or %v", err)
	}
}

func TestOAuthURLsAreGuarded(t *testing.T) {
	var hits atomic.Int64
	private := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) }))
	defer private.Close()
	for name, edit := range map[string]func(*world){
		"issuer":     func(w *world) { w.issuer = private.URL },
		"token":      func(w *world) { w.tokenURL = private.URL },
		"page":       func(w *world) { w.page = private.URL },
		"scheme":     func(w *world) { w.page = "ms-settings://id.example/authorize" },
		"plain http": func(w *world) { w.tokenURL = "http://id.example/token" },
		"metadata moved": func(w *world) {
			w.Handle(metadataURL, http.RedirectHandler(private.URL, http.StatusFound).ServeHTTP)
		},
		"redirect": func(w *world) {
			w.Handle("https://id.example/token", http.RedirectHandler("https://other.example/token", http.StatusTemporaryRedirect).ServeHTTP)
		},
	} {
		w := newWorld(t)
		edit(w)
		client := w.signedIn()
		for range 3 {
			_, err := send(t.Context(), client, endpoint)
			testpub.WantError(t, err, "OAuth gave no token")
		}
		if hits.Load() > 0 || w.pages > 1 || w.pages == 1 && !strings.HasSuffix(name, "redirect") {
			t.Errorf("%s: %d requests to the private server, and %d pages", name, hits.Load(), w.pages)
		}
	}
}

func TestARefreshIsGuardedToo(t *testing.T) {
	w := newWorld(t)
	stored := tokens{TokenURL: "http://id.example/token", AccessToken: "old", RefreshToken: "r"}
	testpub.WantError(t, fileFor(w.folder, endpoint, "").write(stored), "")
	_, err := send(t.Context(), w.signedIn(), endpoint)
	testpub.WantError(t, err, "it is plain http")
}

func TestClientCredentials(t *testing.T) {
	const grant = "client_credentials"
	w := newWorld(t)
	issuers := []string{"https://id.example"}
	client := w.clientWith(Secrets{Client: Client{"gate", "s3cret"}, Issuers: issuers}, nil)
	w.wantAccess(client, grant)
	w.change(func() { w.access = "" })
	w.wantAccess(client, grant, grant)

	_, err := send(t.Context(), w.clientWith(Secrets{Client: Client{"gate", "mistyped"}, Issuers: issuers}, nil), endpoint)
	testpub.WantError(t, err, "invalid_grant")
	if strings.Contains(fmt.Sprint(err), "mistyped") {
		t.Errorf("the error holds the secret: %v", err)
	}
}

func TestTheStoredFormatOpens(t *testing.T) {
	file := tokenFile{path: filepath.Join(testpub.Root(t), "testdata", "v2", "tokens.json"), endpoint: endpoint}
	stored, err := file.read()
	if err != nil || !stored.expired() {
		t.Fatalf("%+v, %v", stored, err)
	}
	w := newWorld(t)
	w.refresh = stored.RefreshToken
	if err := fileFor(w.folder, endpoint, "").write(stored); err != nil {
		t.Fatal(err)
	}
	w.wantAccess(w.signedIn(), "refresh_token")

	file.endpoint = "https://other.example/mcp"
	_, err = file.read()
	testpub.WantError(t, err, "for another endpoint")
}

func TestBrowserCommand(t *testing.T) {
	const page = "https://id.example/?a=$(b) c"
	for choice, want := range map[string][]string{
		"my-browser --new":      {"my-browser", "--new", page},
		"my-browser --url=%s x": {"my-browser", "--url=" + page, "x"},
	} {
		if got := browserCommand(choice, page); !slices.Equal(got, want) {
			t.Errorf("%s: %q", choice, got)
		}
	}
}

func FuzzParseTokens(f *testing.F) {
	f.Add([]byte(`{"version":1,"accessToken":"s3cret","issued":"2026-01-01T00:00:00Z"}`))
	f.Add([]byte(`{"version":1,"issued":"s3cret"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := parseTokens(data); strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Errorf("the error quotes the file: %v", err)
		}
	})
}
