package card

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const base = "https://acme.example/.well-known/card.json"

func read(t *testing.T, typ mediatype.Type, artifact string) Card {
	t.Helper()
	c, err := Read(typ, []byte(artifact), base)
	if err != nil {
		t.Fatalf("%s: %v", artifact, err)
	}
	return c
}

// describe lists each endpoint's transport and URL.
func describe(c Card) string {
	var parts []string
	for _, e := range c.Endpoints {
		parts = append(parts, string(e.Transport)+" "+e.URL)
	}
	return strings.Join(parts, ", ")
}

const streamable = "streamable-http https://acme.example/mcp"

var mcpShapes = map[string]string{
	`{"remotes":[{"type":"streamable-http","url":"https://acme.example/mcp"}]}`:                                streamable,
	`{"remotes":[{"url":"https://acme.example/mcp"},{"type":"http","url":"/mcp"}]}`:                            streamable,
	`{"remotes":[{"type":"ws","url":"/ws"},{"transport_type":"Streamable_HTTP","url":"/mcp"}]}`:                streamable,
	`{"remotes":[{"url":"/mcp"}],"transport":{"endpoint":"/other"},"url":"/other"}`:                            streamable,
	`{"remotes":[],"transport":{"type":"http","endpoint":"/mcp","url":"/other"},"url":"/x"}`:                   streamable,
	`{"transport":{"url":"../mcp","protocol":"JSON-RPC 2.0"}}`:                                                 streamable,
	`{"transport":[{"type":"stdio"},{"type":"http","url":"//acme.example/mcp"}]}`:                              streamable,
	`{"transports":[{"type":"streamableHttp","endpoint":"/mcp"}]}`:                                             streamable,
	`{"endpoint":"/mcp","serverUrl":"/other","url":"/other"}`:                                                  streamable,
	`{"serverUrl":"/mcp","url":"/other","transport":"http"}`:                                                   streamable,
	"\uFEFF" + `{"url":" https://acme.example/mcp ","websiteUrl":"https://acme.example"}`:                      streamable,
	`{"remotes":[{"url":"{at}/{p}","variables":{"at":{"value":"https://acme.example"},"p":{"value":"mcp"}}}]}`: streamable,

	`{"url":"/sse","transport":{"type":"SSE"}}`:                "sse https://acme.example/sse",
	`{"url":"/sse","transport":["stdio","http+sse"]}`:          "sse https://acme.example/sse",
	`{"transport":{"endpoint":"/sse","protocol":"sse"}}`:       "sse https://acme.example/sse",
	`{"remotes":[{"type":"sse","url":"/sse"},{"url":"/mcp"}]}`: "sse https://acme.example/sse, " + streamable,
	`{"url":"https://mcp.acme.example"}`:                       "streamable-http https://mcp.acme.example",
	`{"url":"https://acme.example/","transport":"http"}`:       "streamable-http https://acme.example/",
	`{"endpoint":"http://localhost:3000/mcp"}`:                 "streamable-http http://localhost:3000/mcp",
}

func TestMCPShapes(t *testing.T) {
	for artifact, want := range mcpShapes {
		c := read(t, mediatype.MCPCard, artifact)
		if got := describe(c); got != want || c.Problem != "" || c.Endpoints[0].Protocol != ProtocolMCP {
			t.Errorf("%s: got %q (%s), want %q", artifact, got, c.Problem, want)
		}
	}
}

func TestMCPWithoutEndpoint(t *testing.T) {
	for artifact, want := range map[string]string{
		`{}`: "names no endpoint",
		`{"websiteUrl":"https://acme.example/a","documentationUrl":"https://acme.example/b"}`:     "names no endpoint",
		`{"packages":[{"identifier":"a","transport":{"type":"sse","url":"https://a.example/"}}]}`: "only packages",
		`{"transport":"stdio"}`: "stdio",
		`{"transport":{"type":"stdio"},"url":"https://acme.example/mcp"}`:                                     "stdio",
		`{"transport":{"type":"webmcp"}}`:                                                                     `unknown transport "webmcp"`,
		`{"remotes":[{"type":"websocket","url":"/ws"}],"url":"/mcp"}`:                                         `unknown transport "websocket"`,
		`{"endpoint":"http://acme.example/mcp"}`:                                                              "plain http",
		`{"url":"https://www.acme.example"}`:                                                                  "link to a website",
		`{"url":"/.well-known/card.json"}`:                                                                    "link to a website",
		`{"serverUrl":"/docs","documentationUrl":"https://ACME.example/docs"}`:                                "link to a website",
		`{"url":"https://b.example","transport":"http","serverInfo":{"homepage":"https://b.example/"}}`:       "link to a website",
		`{"remotes":[{"url":"/{t}","variables":{"t":{"placeholder":"a"}}}]}`:                                  `"t" has no value`,
		`{"remotes":[{"url":"/{t}","variables":{"t":{"value":"{u}"}}}]}`:                                      "is a template",
		`{"remotes":[{"url":"/${T}","variables":{"T":{"value":"a"}}}]}`:                                       "from its environment",
		`{"remotes":[{"url":"/{t}{t}{t}","variables":{"t":{"value":"` + strings.Repeat("a", 4<<10) + `"}}}]}`: "URL size limit",
	} {
		if c := read(t, mediatype.MCPCard, artifact); len(c.Endpoints) > 0 || !strings.Contains(c.Problem, want) {
			t.Errorf("%.200s: got %q (%s), want %q", artifact, describe(c), c.Problem, want)
		}
	}
}

func TestOmittedBesideAnEndpoint(t *testing.T) {
	c := read(t, mediatype.MCPCard, `{"remotes":[{"url":"/mcp"},{"url":"http://other.example/"}]}`)
	if c.Problem != "" || len(c.Omitted) != 1 || c.Omitted[0].URL != "http://other.example/" || c.Omitted[0].Link {
		t.Errorf("got %+v", c)
	}
	c = read(t, mediatype.MCPCard, `{"transport":"stdio","url":"https://other.example/acme"}`)
	if len(c.Omitted) != 1 || !c.Omitted[0].Link {
		t.Errorf("got %+v, want a link", c)
	}
}

func TestRequiredHeaders(t *testing.T) {
	for members, want := range map[string]string{
		`"headers":[{"name":"X-Key","isRequired":true},{"name":"x-key","isRequired":true},{"name":"X-Trace"}]`: "X-Key",
		`"headers":[{"name":"Authorization","value":"Bearer {t}","variables":{"t":{"isRequired":true}}}]`:      "Authorization",
		`"headers":[{"name":"A: b\r\nC","isRequired":true}]`:                                                   "",
		`"authentication":{"required":true,"schemes":["bearer"]}`:                                              "Authorization",
		`"authentication":{"required":false,"schemes":["bearer"]}`:                                             "",
		`"authentication":{"required":true,"schemes":["bearer","oauth2"]}`:                                     "",
		`"auth":{"type":"apiKey","header":"X-API-Key"}`:                                                        "X-API-Key",
	} {
		c := read(t, mediatype.MCPCard, `{"endpoint":"/mcp",`+members+`}`)
		if got := strings.Join(c.Headers, " "); got != want {
			t.Errorf("%s: got %q, want %q", members, got, want)
		}
	}
}

func TestMCPVersion(t *testing.T) {
	for artifact, want := range map[string]string{
		`{"version":"2.0.0"}`:                                             "2.0.0",
		`{"version":"1.0","serverInfo":{"version":"2.0.0"}}`:              "2.0.0",
		`{"version":"2.0.0","remotes":[],"serverInfo":{"version":"0.1"}}`: "2.0.0",
	} {
		if got := read(t, mediatype.MCPCard, artifact).Version; got != want {
			t.Errorf("%s: got %q, want %q", artifact, got, want)
		}
	}
}

func TestPinnedPackages(t *testing.T) {
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	c := read(t, mediatype.MCPCard, `{"packages":[{"registryType":"mcpb","fileSha256":"`+strings.ToUpper(a)+`"},
		{"registryType":"mcpb","fileSha256":"abc"},{"registry_name":"pypi","file_sha256":"`+a+`"},
		{"registryType":"oci","identifier":"registry.example/acme@sha256:`+b+`"},
		{"registryType":"npm","identifier":"acme@sha256:`+a+`","fileSha256":"`+a+`"},
		{"registryType":"OCI","identifier":"registry.example/acme:latest","fileSha256":"`+a+`"}]}`)
	if want := []catalog.Digest{catalog.Digest("sha256:" + a), "", "", catalog.Digest("sha256:" + b), "", ""}; !slices.Equal(c.Packages, want) {
		t.Errorf("got %v, want %v", c.Packages, want)
	}
}

func TestUnreadableCards(t *testing.T) {
	many := strings.Repeat(`{"url":"/a"},`, limit.Endpoints.Max) + `{"url":"/b"}`
	for artifact, want := range map[string]string{
		`<!doctype html>`:         "this is HTML",
		`[]`:                      "an array, not a JSON object",
		`{"url":"/a","url":"/b"}`: "duplicate member",
		`{}` + strings.Repeat(" ", int(limit.Card.Max)):                   "card size limit",
		`{"remotes":[` + many + `],"supportedInterfaces":[` + many + `]}`: "endpoints per card limit",
	} {
		for _, typ := range []mediatype.Type{mediatype.MCPCard, mediatype.A2ACard} {
			_, err := Read(typ, []byte(artifact), base)
			testpub.WantError(t, err, want)
		}
	}
	if c := read(t, mediatype.JSON, `{"url":"/mcp"}`); len(c.Endpoints) > 0 {
		t.Errorf("read plain JSON as a card: %+v", c)
	}
}

func TestLive(t *testing.T) {
	for typ, want := range map[mediatype.Type]string{
		mediatype.MCPCard: streamable,
		mediatype.A2ACard: "jsonrpc https://acme.example/mcp",
		mediatype.JSON:    "",
	} {
		if got := describe(Live(typ, "https://acme.example/mcp")); got != want {
			t.Errorf("%s: got %q, want %q", typ, got, want)
		}
	}
	if c := Live(mediatype.MCPCard, "https://acme.example/${KEY}"); len(c.Endpoints) > 0 || c.Problem == "" {
		t.Errorf("got %+v", c)
	}
}

func TestPreferred(t *testing.T) {
	sse, http := Endpoint{Transport: SSE}, Endpoint{Transport: StreamableHTTP}
	if got, _ := Preferred([]Endpoint{sse, http}); got != http {
		t.Errorf("got %v", got)
	}
	if _, found := Preferred([]Endpoint{{Transport: JSONRPC}}); found {
		t.Error("gave an MCP client an A2A endpoint")
	}
}

func TestRealCards(t *testing.T) {
	for _, test := range []struct {
		path string
		typ  mediatype.Type
		want string
	}{
		{"clima/.well-known/mcp/server-card.json", mediatype.MCPCard, "streamable-http https://climachivilcoy.netlify.app/api/current"},
		{"importvide/.well-known/mcp/server-card.json", mediatype.MCPCard, "streamable-http https://importvide.com/mcp"},
		{"exportbiz/.well-known/mcp-server-card.json", mediatype.MCPCard, ""},
		{"exportbiz/.well-known/agent-card.json", mediatype.A2ACard, "jsonrpc https://exportbiz.in/"},
	} {
		artifact, err := os.ReadFile(filepath.Join(testpub.Shared(t, "sites"), test.path))
		if err != nil {
			t.Fatal(err)
		}
		if got := describe(read(t, test.typ, string(artifact))); got != test.want {
			t.Errorf("%s: got %q, want %q", test.path, got, test.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for artifact := range mcpShapes {
		f.Add([]byte(artifact))
	}
	for artifact := range a2aShapes {
		f.Add([]byte(artifact))
	}
	f.Fuzz(func(t *testing.T, artifact []byte) {
		for _, typ := range []mediatype.Type{mediatype.MCPCard, mediatype.A2ACard} {
			c, err := Read(typ, artifact, base)
			if err == nil && (len(c.Endpoints) == 0) == (c.Problem == "") {
				t.Errorf("%+v must have either endpoints or a problem", c)
			}
			for _, endpoint := range c.Endpoints {
				if again, err := URL(endpoint.URL, ""); again != endpoint.URL {
					t.Errorf("%q is read again as %q, %v", endpoint.URL, again, err)
				}
			}
		}

		const moved = "https://gate.example/"
		rewritten, err := Rewrite(artifact, base, func(Interface) string { return moved })
		if err != nil {
			return
		}
		c, err := Read(mediatype.A2ACard, rewritten, base)
		stayed := slices.ContainsFunc(c.Endpoints, func(e Endpoint) bool { return e.URL != moved })
		if err != nil && !limit.Is(err) || stayed || len(c.Omitted) > 0 {
			t.Errorf("%s is read as %+v, %v", rewritten, c, err)
		}
	})
}
