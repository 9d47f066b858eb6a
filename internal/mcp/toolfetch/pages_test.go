package toolfetch_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestOddLists(t *testing.T) {
	page := func(name, cursor string) jsondoc.Value {
		return jsondoc.Value(`{"tools":[{"name":"` + name + `"}],"nextCursor":` + cursor + `}`)
	}
	type pages = map[jsondoc.Value]jsondoc.Value // by cursor; any other is refused
	for name, c := range map[string]struct {
		pages pages
		want  string
	}{
		"repeats":         {pages{"": page("a", `"x"`), `"x"`: page("a", `"x"`)}, "a"},
		"cycles":          {pages{"": page("a", `"x"`), `"x"`: page("b", `"y"`), `"y"`: page("a", `"x"`)}, "ab"},
		"null":            {pages{"": page("a", "null")}, "a"},
		"false":           {pages{"": page("a", "false")}, "a"},
		"empty, for none": {pages{"": page("a", `""`)}, "a"},
		"empty, for more": {pages{"": page("a", `""`), `""`: page("b", "null")}, "ab"},
		"numbers":         {pages{"": page("a", "1"), "1": page("b", "2"), "2": page("c", "0")}, "abc"},
		"an object":       {pages{"": `{"tools":{}}`}, ""},
		"no member":       {pages{"": `{}`}, ""},
		"a refused page":  {pages{"": page("a", "1")}, "no such page"},
	} {
		t.Run(name, func(t *testing.T) {
			server := testmcp.New(testmcp.Stateless, `{}`)
			server.On(wire.ListTools, func(w http.ResponseWriter, _ *http.Request, m wire.Message) {
				answer := wire.Error(m.ID, wire.ErrorObject(-32602, "", "no such page"))
				if result, ok := c.pages[m.Params.Get("cursor")]; ok {
					answer = wire.Result(m.ID, result)
				}
				testmcp.JSON(w, string(answer.JSON))
			})
			list, err := fetchFrom(t, server, card.Endpoint{URL: endpoint})
			if err != nil {
				testpub.WantError(t, err, "an error: "+c.want)
				return
			}
			got := ""
			for _, d := range list.Tools {
				got += d.Name
			}
			if requests := len(server.Requests(wire.ListTools)); got != c.want || requests > 8 {
				t.Errorf("got %q in %d requests, want %q", got, requests, c.want)
			}
		})
	}
}

// byClient sends each request to one of two servers, by whether its client has MCP Apps.
func byClient(plain, apps http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(testmcp.PeekBody(r), toollist.AppsExtension) {
			apps.ServeHTTP(w, r)
		} else {
			plain.ServeHTTP(w, r)
		}
	}
}

func TestBothVariantsAreListed(t *testing.T) {
	const apps = `{"instructions":"Views","tools":[{"name":"a","title":"View"},{"name":"b"},{"name":"c"}]}`
	plain := testmcp.New(testmcp.Stateless, `{"tools":[{"name":"a"},{"name":"b"}]}`)
	list, err := fetchFrom(t, byClient(plain, testmcp.New(testmcp.Stateless, apps)), card.Endpoint{URL: endpoint})
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"tools":[{"name":"a"},{"name":"b"},{"name":"c"}],` +
		`"variants":{"instructions":"Views","tools":[{"name":"a","title":"View"}]}}`
	if got := strings.Join(strings.Fields(string(list.JSON())), ""); got != want {
		t.Errorf("got %s", got)
	}

	// A server may turn such clients away, but must not give them half a list.
	list, err = fetchFrom(t, byClient(plain, http.NotFoundHandler()), card.Endpoint{URL: endpoint})
	if err != nil || len(list.Tools) != 2 {
		t.Errorf("%v, %v", list, err)
	}
	broken := testmcp.New(testmcp.Stateless, apps)
	broken.On(wire.ListTools, func(w http.ResponseWriter, _ *http.Request, _ wire.Message) {
		w.WriteHeader(http.StatusInternalServerError)
	})
	_, err = fetchFrom(t, byClient(plain, broken), card.Endpoint{URL: endpoint})
	testpub.WantError(t, err, "status 500")
}

func TestASlashRedirectStaysOnHTTPS(t *testing.T) {
	for location, isFollowed := range map[string]bool{
		"http://acme.example/mcp/":      true,
		"http://ACME.example:80/mcp/":   true,
		"http://acme.example:443/mcp/":  true,
		"http://acme.example/mcp":       false,
		"http://acme.example:8000/mcp/": false,
		"http://acme.example/other/":    false,
		"http://acme.example/mcp/?a":    false,
		"http://me@acme.example/mcp/":   false,
		"http://other.example/mcp/":     false,
	} {
		site := testpub.NewServer(t)
		site.Handle(endpoint, http.RedirectHandler(location, http.StatusTemporaryRedirect).ServeHTTP)
		site.Handle(endpoint+"/", testmcp.New(testmcp.Sessions, `{"tools":[]}`).ServeHTTP)
		_, err := toolfetch.List(t.Context(), site.Client(), card.Endpoint{URL: endpoint})
		if !isFollowed {
			testpub.WantError(t, err, "which is not the endpoint")
		} else if err != nil {
			t.Errorf("%s: %v", location, err)
		}
	}
}
