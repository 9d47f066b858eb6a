package registryapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/registry"
)

// federate puts a in front of the registry at url. Publishers have the entries in published.
func federate(t *testing.T, a *API, url string, published ...*index.Entry) {
	upstream, err := ParseUpstream(url)
	if err != nil {
		t.Fatal(err)
	}
	a.Federation = &Federation{
		Upstreams: []Upstream{upstream}, Client: fetch.NewClient(fetch.Config{}), Timeout: time.Minute, Logger: a.Logger,
		Check: func(context.Context, []registry.Result) (checked []Checked, complete bool) {
			for _, e := range published {
				checked = append(checked, Checked{Listed: e})
			}
			return checked, true
		},
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestFederationModes(t *testing.T) {
	var asked atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), `"filter"`) {
			http.Error(w, "no filters", http.StatusBadRequest)
			return
		}
		var results []string
		for i, name := range []string{"unverified", "denied", "audited", "boaster", "local", "atlas"} {
			results = append(results, fmt.Sprintf(`{"identifier": "%s%s", "score": %d, "url": "evil"}`, prefix, name, 90-i))
		}
		fmt.Fprintf(w, `{"results": [%s]}`, strings.Join(results, ","))
	})
	a := newAPI(t, entry("local", `"description": "maps"`), entry("atlas", `"here": true`),
		entry("finder", `"type": "application/ai-registry+json", "url": "https://finder.example/api/"`))
	federate(t, a, url+"/search?key=secret", entry("audited", "", "SOC2"), entry("boaster", ""), entry("denied", ""),
		entry("local", ""), entry("atlas", ""), entry("unasked", ""))
	search := func(filter, mode string) reply {
		return call(t, a.Search, "", `{"query": {"text": "maps", "filter": {`+filter+`}}, "federation": "`+mode+`"}`)
	}

	want(t, search("", "none").names()+string(search("", "none").Get("referrals")), "local")
	referred := search("", "referrals")
	var urls []string
	for r := range referred.Get("referrals").Elements() {
		urls = append(urls, r.Get("url").Text())
	}
	want(t, referred.names()+fmt.Sprint(urls), "local["+url+"/search https://finder.example/api/search]")
	want(t, fmt.Sprint(asked.Load()), "0")

	merged := search("", "")
	want(t, merged.names(), "local audited boaster atlas")
	for _, part := range []string{`"score":88,"source":"` + url + `"`, `"here":true`} {
		if !strings.Contains(string(merged.Value), part) || strings.Contains(string(merged.Value), "evil") {
			t.Errorf("want %s in %s", part, merged.Value)
		}
	}
	want(t, search(`"trustManifest.attestations.type": "SOC2"`, "auto").names(), "audited")
}

func TestUpstreamOutageIsNoAnswer(t *testing.T) {
	a := newAPI(t, maps("local")...)
	federate(t, a, serve(t, http.NotFound))
	partial := call(t, a.Search, "", `{"query": {"text": "maps"}}`)
	want(t, partial.names()+" "+partial.header.Get("Ardgate-Incomplete"), "local true")
	want(t, call(t, a.Search, "", `{"query": {"text": "zebras"}}`).names(), "503")
}

func TestLoopEnds(t *testing.T) {
	a, b := newAPI(t, maps("a")...), newAPI(t, maps("b")...)
	var hops atomic.Int32
	counted := func(api *API) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			hops.Add(1)
			api.Search(w, r, openView{})
		})
	}
	federate(t, a, counted(b), maps("a", "b")...)
	federate(t, b, counted(a), maps("a", "b")...)
	want(t, call(t, a.Search, "", `{"query": {"text": "maps"}}`).names(), "a b")
	want(t, fmt.Sprint(hops.Load()), "3")
}

func TestLoopThatRewordsEnds(t *testing.T) {
	a := newAPI(t, maps("a")...)
	var hops, refused atomic.Int32
	federate(t, a, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		reworded := fmt.Sprintf(`{"query": {"text": "maps %d"}}`, hops.Add(1))
		if call(t, a.Search, "", reworded).status == http.StatusTooManyRequests {
			refused.Add(1)
		}
		fmt.Fprint(w, `{"results": []}`)
	}))
	want(t, call(t, a.Search, "", `{"query": {"text": "maps"}}`).names(), "a")
	want(t, fmt.Sprint(hops.Load(), refused.Load()), "32 1")
}
