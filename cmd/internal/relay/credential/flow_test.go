package credential

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/secret"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const code, refresh = "authorization_code", "refresh_token"

func answer(status int, body string) http.HandlerFunc {
	return func(rw http.ResponseWriter, _ *http.Request) {
		rw.WriteHeader(status)
		fmt.Fprint(rw, body)
	}
}

// metadata is that of id.example, with some members.
func metadata(members string) http.HandlerFunc {
	return answer(200, `{"authorization_endpoint":"https://id.example/authorize","token_endpoint":"`+tokenURL+`",`+members+`}`)
}

// refuseIf has a URL refuse the requests whose body holds a text.
func (w *world) refuseIf(address, text string, refusal http.HandlerFunc) {
	w.Handle(address, func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if strings.Contains(string(body), text) {
			refusal(rw, r)
		} else {
			w.serve(rw, r)
		}
	})
}

// answering is a browser that comes back with a query.
func (w *world) answering(query string) func(string) {
	return func(page string) {
		u, _ := url.Parse(page)
		w.change(func() { w.asked, w.pages = u.Query(), w.pages+1 })
		resp, err := http.Get(u.Query().Get("redirect_uri") + "?" + query + "&state=" + u.Query().Get("state"))
		if err != nil {
			w.t.Error(err)
			return
		}
		resp.Body.Close()
	}
}

// wantFailure wants a request to fail with a message or hint, as status 401 or as an outage.
func (w *world) wantFailure(client *http.Client, status int, want string) {
	w.t.Helper()
	_, err := send(w.t.Context(), client, endpoint)
	if err == nil {
		w.t.Fatalf("no error, want %q", want)
	}
	got := http.StatusServiceUnavailable
	if refusal, ok := errors.AsType[*upstream.StatusError](err); ok {
		got = refusal.Status
	}
	if got != status || !strings.Contains(problem.Describe(err), want) {
		w.t.Errorf("%d %s\nwant %d %s", got, problem.Describe(err), status, want)
	}
}

func (w *world) wantPages(n int) {
	w.t.Helper()
	w.change(func() {
		if w.pages != n {
			w.t.Errorf("%d pages, want %d", w.pages, n)
		}
	})
}

func TestCovers(t *testing.T) {
	for resource, want := range map[string]bool{
		"https://acme.example": true, "https://ACME.example:443/": true, "https://acme.example/a/": true, "https://acme.example/a/mcp": true,
		"https://acme.example/a/m": false, "https://acme.example/a/mcp/b": false, "https://acme.example/b": false, "https://acme.example/a/../b": false,
		"http://acme.example": false, "https://acme.example:8443": false, "https://acme": false, "https:": false, "urn:acme": false,
	} {
		if covers(resource, "https://acme.example/a/mcp/?key=1") != want {
			t.Errorf("%s: want %v", resource, want)
		}
	}
}

// Each refusal names an option, and that option is a way on.
func TestRefusalsAndTheirRemedies(t *testing.T) {
	const id, pkce = "https://id.example", `"code_challenge_methods_supported":["S256"],"registration_endpoint":"` + registerURL + `"`
	name := func(issuer string) func(*world, *Secrets, *SignIn) {
		return func(_ *world, s *Secrets, _ *SignIn) { s.Issuers = []string{issuer} }
	}
	listing := func(w *world, issuer string) {
		w.Handle(resourceURL, answer(200, `{"resource":"`+endpoint+`","authorization_servers":["`+issuer+`"]}`))
	}
	for title, c := range map[string]struct {
		fault  func(*world)
		want   string
		remedy func(*world, *Secrets, *SignIn)
	}{
		"a tenant":          {func(w *world) { listing(w, id+"/tenant") }, fmt.Sprint(option.OAuthIssuer, " ", id, "/tenant"), name(id + "/tenant")},
		"a tenant's issuer": {func(w *world) { listing(w, id+"/tenant") }, `names the issuer "` + id, name(id)},
		"a copy of the metadata": {func(w *world) {
			listing(w, "https://acme.example")
			w.Handle("https://acme.example/.well-known/oauth-authorization-server", answer(200, `{"issuer":"`+id+`","token_endpoint":"`+id+`/not-used"}`))
		}, fmt.Sprint(option.OAuthIssuer, " ", id), name(id)},
		"an issuer below a named origin": {func(w *world) {
			listing(w, id+"/tenant")
			w.Handle(metadataURL+"/tenant", metadata(`"issuer":"`+id+`/tenant","registration_endpoint":"`+registerURL+`"`))
		}, "does not list PKCE", name(id)},
		"an issuer that a shell would run": {func(w *world) { listing(w, id+"/$(x)") }, fmt.Sprint(option.OAuthIssuer, " URL"), name(id)},
		"no PKCE": {func(w *world) {
			w.Handle(metadataURL, metadata(`"issuer":"`+id+`","registration_endpoint":"`+registerURL+`"`))
		}, "does not list PKCE", name(id)},
		"no metadata": {func(w *world) {
			for _, path := range []string{"/resource", "/.well-known/oauth-authorization-server", "/register"} {
				w.Handle("https://acme.example"+path, answer(200, "<html>home</html>"))
			}
		}, fmt.Sprint("give it a key with ", option.Header), name(id)},
		"another's resource": {func(w *world) {
			w.resource = "api://shop"
			w.Handle(resourceURL, answer(200, `{"resource":"https://other.example/mcp","authorization_servers":["`+id+`"]}`))
		}, fmt.Sprint("that resource, name it with ", option.OAuthResource), func(_ *world, _ *Secrets, s *SignIn) { s.Resource = "api://shop" }},
		"no resource": {func(w *world) {
			w.resource = ""
			w.refuseIf(tokenURL, "resource", answer(400, `{"error":"invalid_target","error_description":"Not here"}`))
		}, fmt.Sprint(`"invalid_target: Not here"; leave the resource out with `, option.OAuthResource), func(_ *world, _ *Secrets, s *SignIn) { s.Resource = NoResource }},
		"no IP address": {func(w *world) { w.refuseIf(registerURL, "127.0.0.1", answer(403, "Forbidden")) },
			fmt.Sprint(`"Forbidden"; try `, option.OAuthRedirect), func(_ *world, _ *Secrets, s *SignIn) { s.Redirect = "http://localhost" }},
		"no registration": {func(w *world) {
			w.Handle(metadataURL, metadata(`"issuer":"`+id+`","code_challenge_methods_supported":["S256"]`))
		}, fmt.Sprint(option.OAuthClient), func(_ *world, s *Secrets, _ *SignIn) { s.Client.ID = "ours" }},
		"no client ID": {func(w *world) {
			w.Handle(metadataURL, metadata(`"issuer":"`+id+`",`+pkce))
			w.Handle(registerURL, answer(201, "{}"))
		}, "no client ID", func(_ *world, s *Secrets, _ *SignIn) { s.Client.ID = "ours" }},
	} {
		t.Run(title, func(t *testing.T) {
			w := newWorld(t)
			c.fault(w)
			w.wantFailure(w.signedIn(), 401, c.want)
			secrets, person := Secrets{}, w.person()
			c.remedy(w, &secrets, person)
			w.wantAccess(w.clientWith(secrets, person), code)
		})
	}
}

func TestAClientIsShownToNoOtherTenant(t *testing.T) {
	w := newWorld(t)
	w.issuer = "https://id.example/tenant"
	secrets := Secrets{Client: Client{"me", "s3cret"}, Issuers: []string{"https://id.example"}}
	w.wantFailure(w.clientWith(secrets, w.person()), 401, "does not match")
}

func TestWhatTheBrowserBrings(t *testing.T) {
	const promise = `,"authorization_response_iss_parameter_supported":true`
	for _, c := range []struct {
		more, query string
		status      int
		want        string
	}{
		{"", "code=c&iss=https://other.example", 401, `names the issuer "https://other.example"`},
		{"", "code=c&iss=https://id.example/", 401, "names the issuer"},
		{promise, "code=c", 401, `names the issuer ""`},
		{promise, "error=invalid_scope&error_description=No%1Bsuch", 401, fmt.Sprint(`"invalid_scope: No\x1bsuch"; choose the scopes with `, option.OAuthScope)},
		{"", "error=temporarily_unavailable", 503, "provider is unavailable"},
	} {
		w := newWorld(t)
		w.more = c.more
		client := w.clientWith(Secrets{Issuers: []string{w.issuer}}, &SignIn{Open: w.answering(c.query)})
		w.wantFailure(client, c.status, c.want)
		w.wantFailure(client, c.status, c.want)
		w.wantPages(1)
		if w.Count(tokenURL) > 0 {
			t.Errorf("%s: a code was redeemed", c.query)
		}
	}
}

func TestAnOutageDuringASignIn(t *testing.T) {
	for _, address := range []string{resourceURL, metadataURL, registerURL, tokenURL} {
		w := newWorld(t)
		client := w.signedIn()
		w.Handle(address, answer(503, `{"message":"back soon"}`))
		for range 2 {
			w.wantFailure(client, 503, address+` answered with status 503: "back soon"`)
		}
		if address != tokenURL {
			w.wantPages(0)
		}
		w.Handle(address, nil)
		w.wantAccess(client, code)
		w.wantPages(1)
	}
}

// expire has the stored access token end by its own clock.
func (w *world) expire() {
	file := fileFor(w.folder, endpoint, "")
	stored, _ := file.read()
	stored.Issued, stored.Expires = time.Now(), time.Now().Add(-time.Second)
	testpub.WantError(w.t, file.write(stored), "")
}

func TestAnOutageCostsNoTokens(t *testing.T) {
	for title, outage := range map[string]http.HandlerFunc{
		"down": answer(502, ""), "busy": answer(429, `{"error":"slow_down"}`), "its own word": answer(400, `{"error":"server_error"}`),
		"maintenance": answer(200, "<html>"), "firewall": answer(403, "<html>"),
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(title, func(t *testing.T) {
			w := newWorld(t)
			running := w.signedIn()
			w.wantAccess(running, code)
			w.Handle(tokenURL, outage)
			w.expire()
			w.wantAccess(w.signedIn(), code) // the server still takes the token
			w.change(func() { w.access = "" })
			w.wantFailure(running, 503, "provider is unavailable")
			w.wantFailure(w.signedIn(), 503, "provider is unavailable")
			w.Handle(tokenURL, nil)
			w.wantAccess(running, code, refresh)
			w.wantPages(1)
		})
	}
}

func TestARefreshLeavesOutARefusedResource(t *testing.T) {
	for _, refusal := range []string{`"invalid_target"`, `"invalid_request"`, `"invalid_grant","error_description":"The resource is off"`} {
		w := newWorld(t)
		client := w.signedIn()
		w.wantAccess(client, code)
		w.refuseIf(tokenURL, "resource", answer(400, `{"error":`+refusal+`}`))
		for range 2 {
			w.change(func() { w.access, w.resource = "", "" })
			w.wantAccess(client, refresh)
		}
		if n := w.Count(tokenURL); n != 4 {
			t.Errorf("%s: %d requests for a sign-in, a refusal and two refreshes", refusal, n)
		}
	}
}

func TestARefreshThatNeedsItsScopes(t *testing.T) {
	w := newWorld(t)
	client := w.signedIn()
	w.wantAccess(client, code)
	w.change(func() { w.access, w.resource = "", "" })
	w.Handle(tokenURL, func(rw http.ResponseWriter, r *http.Request) {
		if r.FormValue("scope") != "read" {
			answer(400, `{"error":"invalid_request"}`)(rw, r)
			return
		}
		w.serve(rw, r)
	})
	w.wantAccess(client, code, refresh)
}

func TestASignInFollowsAtOnceWhenTheLastOneWorked(t *testing.T) {
	w := newWorld(t)
	client := w.signedIn()
	w.wantAccess(client, code)
	w.refuseIf(tokenURL, "grant_type=refresh_token", answer(401, `{"error":"invalid_client"}`))
	w.change(func() { w.access = "" })
	w.wantAccess(client, code, code)
	if n := w.Count(registerURL); n != 2 {
		t.Errorf("%d registrations, though the provider forgot the first", n)
	}
}

func TestAServerThatRefusesEveryToken(t *testing.T) {
	for status, reason := range map[int]string{401: "invalid_token", 403: "insufficient_scope"} {
		w := newWorld(t)
		w.Handle(endpoint, func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error=%s resource_metadata=%q error_description="not %s"`,
				reason, resourceURL, r.Header.Get("Authorization")))
			rw.WriteHeader(status)
		})
		client := w.signedIn()
		for range 3 {
			w.wantFailure(client, 401, `refuses even a new one: "`+reason+`: not Bearer …"`)
		}
		w.wantPages(1)
	}
}

func TestScopes(t *testing.T) {
	w := newWorld(t)
	wantScopes := func(asked, registered, prompt string) {
		t.Helper()
		if w.asked.Get("scope") != asked || w.registered.Get("scope").Text() != registered || w.asked.Get("prompt") != prompt {
			t.Errorf("asked for %v, and registered %s", w.asked, w.registered)
		}
	}
	w.more = `,"scopes_supported":["offline_access"]`
	w.wantAccess(w.signedIn(), code)
	wantScopes("read offline_access", "read offline_access", "consent")

	// Named scopes replace stored tokens for others, and no challenge widens them.
	person := w.person()
	person.Scopes = []string{"notes"}
	w.refuseIf(registerURL, "scope", answer(400, `{"error":"invalid_client_metadata","error_description":"Unknown scope"}`))
	w.wantAccess(w.clientWith(Secrets{}, person), code, code)
	wantScopes("notes offline_access", "", "consent")
	w.change(func() { w.scope = "write" })
	w.wantFailure(w.clientWith(Secrets{}, person), 401, `it wants the scope "write"`)
	w.wantPages(2)

	person.Scopes = []string{"write"}
	person.Open = func(page string) {
		if strings.Contains(page, "prompt") {
			t.Error("a company's client insists on consent")
		}
		if strings.Contains(page, offlineAccess) {
			w.answering("error=invalid_scope")(page)
		} else {
			w.browse(page)
		}
	}
	w.wantAccess(w.clientWith(Secrets{Client: Client{ID: "ours"}}, person), code, code, code)
	wantScopes("write", "", "")
}

func TestAClientsMetadataDocument(t *testing.T) {
	const document = "https://other.example/client.json"
	for more, want := range map[string]string{`,"client_id_metadata_document_supported":true`: document, "": "dynamic"} {
		w := newWorld(t)
		w.more = more
		w.Handle(document, answer(200, `{"redirect_uris":["https://other.example/back","http://localhost/back"]}`))
		w.wantAccess(w.clientWith(Secrets{Client: Client{ID: document}, Warn: func(error) {}}, w.person()), code)
		back := w.asked.Get("redirect_uri")
		if w.asked.Get("client_id") != want || !strings.HasPrefix(back, "http://localhost:") || !strings.HasSuffix(back, "/back") {
			t.Errorf("asked for %v", w.asked)
		}
	}
}

func TestAProviderThatTakesNeitherDocumentsNorRegistrations(t *testing.T) {
	w := newWorld(t)
	w.Handle(metadataURL, metadata(`"issuer":"https://id.example","code_challenge_methods_supported":["S256"]`))
	secrets := Secrets{Client: Client{ID: "https://other.example/client.json"}}
	w.wantFailure(w.clientWith(secrets, w.person()), 401, "does not say that it reads")
	secrets.Issuers = []string{w.issuer}
	w.wantAccess(w.clientWith(secrets, w.person()), code)
}

func TestARequestThatGivesUpSpendsNoRefreshToken(t *testing.T) {
	w := newWorld(t)
	w.wantAccess(w.signedIn(), code)
	f := flow{endpoint: endpoint, guarded: w.client, checkAuthority: func(string) error { return nil }}
	u := newUser(f, *w.person())
	unlock, _ := u.file.lock(t.Context(), "") // as another process does while it refreshes
	defer unlock()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := u.refresh(ctx, u.current()); err == nil || w.Count(tokenURL) != 1 {
		t.Errorf("%d requests for tokens, and %v", w.Count(tokenURL), err)
	}
}

func TestASecretGoesWhereItIsTaken(t *testing.T) {
	w := newWorld(t)
	w.more = `,"token_endpoint_auth_methods_supported":["client_secret_post"]`
	w.refuseIf(tokenURL, "client_secret", answer(401, `{"error":"invalid_client"}`))
	w.wantAccess(w.clientWith(Secrets{Client: Client{"gate", "s3cret"}, Issuers: []string{w.issuer}}, nil), "client_credentials")
}

func TestOneSignInServesAllProcesses(t *testing.T) {
	w := newWorld(t)
	opened := make(chan string, 2)
	first, second := w.person(), w.person()
	first.Open = func(page string) { opened <- page }
	second.Waiting = w.browse // the person sees only what the second one prints
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.wantAccess(w.clientWith(Secrets{}, first))
	}()
	<-opened
	w.wantAccess(w.clientWith(Secrets{}, second), code)
	<-done
	w.wantPages(1)
	if files, _ := os.ReadDir(w.folder); len(files) != 1 || len(opened) > 0 {
		t.Errorf("%d more pages, and the files %v", len(opened), files)
	}
}

func TestATakenPort(t *testing.T) {
	w := newWorld(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testpub.WantError(t, err, "")
	person := w.person()
	person.Port = listener.Addr().(*net.TCPAddr).Port
	client := w.clientWith(Secrets{}, person)
	w.wantFailure(client, 401, fmt.Sprint(option.OAuthPort))
	listener.Close()
	w.wantAccess(client, code)
}

func TestTheEndpointsQueryStaysWithIt(t *testing.T) {
	const withKey = endpoint + "?key=s3cret"
	w := newWorld(t)
	w.Handle(resourceURL, answer(200, `{"resource":"`+withKey+`","authorization_servers":["https://id.example"]}`))
	client := Secrets{}.HTTPClient(w.client, withKey, acme, w.person())
	_, err := send(upstream.Unattended(t.Context()), client, withKey)
	if hint := problem.HintOf(err); !strings.Contains(hint, "ardsign tools URL") || strings.Contains(hint, "s3cret") {
		t.Errorf("the hint is %q", hint)
	}
	if body, err := send(t.Context(), client, withKey); body != "body" || w.asked.Get("resource") != endpoint {
		t.Errorf("%q, %v, after asking for %v", body, err, w.asked)
	}
}

func TestAnswersOfATokenEndpoint(t *testing.T) {
	for body, want := range map[string]string{
		`{"access_token":"a","expires_in":"60"}`:           "",
		"\ufeff" + `{"access_token":"a","expires_in":6e1}`: "",
		"access_token=a&expires_in=60":                     "",
		"error=bad_verification_code":                      "bad_verification_code",
		`{"access_token":"a\nb"}`:                          "no access token",
		`{"error":"long-s3cret","error_description":"bad long-s3cret-code, (long-s3c… or …ret-code)"}`: `"…: bad …, … or …"`,
		strings.Repeat(" ", int(limit.OAuthDocument.Max)+1):                                            "OAuth document size",
	} {
		w := newWorld(t)
		w.Handle(tokenURL, answer(200, body))
		f := flow{guarded: w.client, checkAuthority: func(string) error { return nil }}
		got, err := f.request(t.Context(), tokens{TokenURL: tokenURL}, url.Values{"code": {"long-s3cret-code"}})
		testpub.WantError(t, err, want)
		if err == nil && (got.AccessToken != "a" || got.Expires.Sub(got.Issued) != time.Minute) {
			t.Errorf("%s: %+v", body, got)
		}
	}
}

func FuzzChallenge(f *testing.F) {
	f.Add(`realm="a, scope=x" error=insufficient_scope,scope="a b"`)
	f.Fuzz(func(t *testing.T, more string) {
		header := http.Header{"Www-Authenticate": {`Bearer resource_metadata="` + resourceURL + `", ` + more}}
		if c, found := challengeOf(&http.Response{StatusCode: http.StatusUnauthorized, Header: header}); !found || c.metadataURL != resourceURL {
			t.Errorf("%+v", c)
		}
	})
}

func FuzzParseAnswer(f *testing.F) {
	f.Add([]byte("access_token=%ff&error="))
	f.Add([]byte(`{"error":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		doc := parseAnswer(formType, data)
		if _, err := jsondoc.Parse([]byte(doc)); err != nil && doc != jsondoc.Absent {
			t.Error(err)
		}
	})
}

func TestEachNameHasItsOwnTokens(t *testing.T) {
	w := newWorld(t)
	named := func(name string) *http.Client {
		person := w.person()
		person.Name = name
		return w.clientWith(Secrets{}, person)
	}
	w.wantAccess(named("work"), code)
	w.wantAccess(named("work"))
	w.wantPages(1)
	for name, hint := range map[string]string{"my own": endpoint + " --name 'my own',", "": endpoint + ","} {
		_, err := send(upstream.Unattended(t.Context()), named(name), endpoint)
		if !strings.Contains(problem.HintOf(err), hint) {
			t.Errorf("%q: %v, %s", name, err, problem.HintOf(err))
		}
	}
}

func TestAVariableInThePathIsNoPartOfTheResource(t *testing.T) {
	w := newWorld(t)
	w.resource = "https://acme.example"
	w.Handle(resourceURL, answer(200, `{"authorization_servers":["https://id.example"]}`))
	owner := func() secret.Owner { return secret.Owner{Approved: []string{"https://acme.example/m{KEY}"}} }
	w.wantAccess(Secrets{}.HTTPClient(w.client, endpoint, owner, w.person()), code)
}

func TestALostSessionIsNoReasonToSignIn(t *testing.T) {
	w := newWorld(t)
	client := w.signedIn()
	w.wantAccess(client, code)
	w.Handle(endpoint, answer(401, "Session not found"))
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, nil)
	req.Header.Set("Mcp-Session-Id", "1")
	resp, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); string(body) != "Session not found" {
		t.Errorf("got %q", body)
	}
	w.wantPages(1)
}

func TestAKnownProviderWithoutMetadataMayBeDown(t *testing.T) {
	w := newWorld(t)
	w.wantAccess(w.signedIn(), code)
	w.change(func() { w.access = "" })
	down := answer(404, "<html>down</html>")
	w.Handle("https://id.example/*", down)
	w.wantFailure(w.clientWith(Secrets{}, &SignIn{}), 401, "may be an outage")
	w.Handle("https://acme.example/*", down)
	w.Handle(endpoint, answer(401, ""))
	w.wantFailure(w.signedIn(), 401, "may be an outage")
}
