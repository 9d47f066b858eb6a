package toolfetch_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const sample = `{"instructions": "Ask for a city.", "tools": [
	{"name": "forecast", "inputSchema": {"maximum": 9007199254740993}, "x-unknown": 1.50},
	{"name": "alerts", "description": "Storms \u202e"},
	{"name": "tides"}
], "prompts": [{"name": "plan"}]}`

func parse(t *testing.T, text string) *toollist.List {
	t.Helper()
	list, err := toollist.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

const endpoint = "https://acme.example/mcp"

func fetchFrom(t *testing.T, handler http.Handler, e card.Endpoint) (*toollist.List, error) {
	site := testpub.NewServer(t)
	site.Handle(endpoint, handler.ServeHTTP)
	return toolfetch.List(t.Context(), site.Client(), e)
}

func TestFetch(t *testing.T) {
	for _, era := range testmcp.Eras {
		// A bare URL does not say which transport it speaks.
		for _, e := range []card.Endpoint{era.Endpoint(endpoint), {URL: endpoint}} {
			server := testmcp.New(era, strings.NewReplacer("\n", "").Replace(sample))
			server.PageSize = 2
			list, err := fetchFrom(t, server, e)
			if err != nil {
				t.Fatalf("%s: %v", era, err)
			}
			file := string(list.JSON())
			if changes := toollist.Diff(parse(t, sample), parse(t, file)); len(changes) > 0 {
				t.Errorf("%s: %v", era, changes)
			}
			if !strings.Contains(file, "9007199254740993") || !strings.Contains(file, "1.50") {
				t.Errorf("%s: a number was respelled:\n%s", era, file)
			}
		}
	}
}

func TestFetchWithoutPrompts(t *testing.T) {
	list, err := fetchFrom(t, testmcp.New(testmcp.Sessions, `{"tools":[]}`), card.Endpoint{URL: endpoint})
	if err != nil || string(list.JSON()) != "{\n  \"tools\": []\n}\n" {
		t.Errorf("%v, %v", list, err)
	}
}

func TestFetchNeverGivesPartOfAList(t *testing.T) {
	answer := func(body string) testmcp.Hook {
		return func(w http.ResponseWriter, _ *http.Request, m wire.Message) {
			testmcp.JSON(w, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, m.ID, strings.ReplaceAll(body, "ID", string(m.ID))))
		}
	}
	for want, hook := range map[string]testmcp.Hook{
		"pages per tool list": answer(`"result":{"tools":[],"nextCursor":ID}`),
		"busy":                answer(`"error":{"code":-32603,"message":"busy"}`),
		"duplicate member":    answer(`"result":{"tools":[{"name":"a","name":"b"}]}`),
		"could be read as":    answer(`"result":{"tools":[],"Tools":[{"name":"a"}]}`),
		"holds no list":       answer(`"result":{"tools":{"0":{"name":"a"}}}`),
		"without an answer":   func(w http.ResponseWriter, _ *http.Request, _ wire.Message) { testmcp.Events(w) },
	} {
		server := testmcp.New(testmcp.Stateless, `{}`)
		server.On(wire.ListTools, hook)
		_, err := fetchFrom(t, server, card.Endpoint{URL: endpoint})
		testpub.WantError(t, err, want)
		if problem.KindOf(err) != problem.Unavailable {
			t.Errorf("%v is no outage", err)
		}
	}
}

func TestFetchTimesOut(t *testing.T) {
	server := testmcp.New(testmcp.Stateless, `{}`)
	server.On(wire.Discover, testmcp.Hang)
	site := testpub.NewServer(t)
	site.Handle(endpoint, server.ServeHTTP)
	config := site.Config()
	config.Timeout = 20 * time.Millisecond
	_, err := toolfetch.List(t.Context(), fetch.NewClient(config), card.Endpoint{URL: endpoint})
	testpub.WantError(t, err, "timeout limit of 20ms")
}

func TestSSEIsFoundHoweverAPostIsAnswered(t *testing.T) {
	for _, status := range []int{200, 400, 403, 405, 500} {
		server := testmcp.New(testmcp.SSE, `{"tools":[{"name":"a"}]}`)
		list, err := fetchFrom(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodGet || r.URL.RawQuery != "":
			case status == http.StatusOK:
				r.Method = http.MethodGet
			default:
				http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No"}}`, status)
				return
			}
			server.ServeHTTP(w, r)
		}), card.Endpoint{URL: endpoint})
		if err != nil || len(list.Tools) != 1 {
			t.Errorf("%d: %v", status, err)
		}
	}
}
