package fetch_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const site = "https://acme.example"

var small = limit.Size{Name: "test size", Max: 1 << 20}

func get(t *testing.T, client *http.Client, r fetch.Request) (string, error) {
	t.Helper()
	r.Limit = small
	body, _, err := fetch.Get(t.Context(), client, r)
	return string(body), err
}

func redirect(to string) http.HandlerFunc {
	return http.RedirectHandler(to, http.StatusFound).ServeHTTP
}

func TestBounds(t *testing.T) {
	server := testpub.NewServer(t)
	config := server.Config()
	config.ConnectTo = map[string]string{"acme.example": server.Addr, "cdn.example": server.Addr}
	server.Put(site+"/0", "ok")
	for i := range 4 {
		server.Handle(fmt.Sprint(site, "/", i+1), redirect(fmt.Sprint("/", i)))
	}
	server.Handle(site+"/downgrade", redirect("http://acme.example/0"))
	server.Handle(site+"/private", redirect("https://"+server.Addr+"/0"))
	server.Handle(site+"/endless", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; _, err = w.Write(make([]byte, 1<<16)) {
		}
	})
	server.Handle(site+"/bomb", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = z.Write(make([]byte, 8<<20))
		_ = z.Close()
	})
	server.Handle(site+"/declared", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9999999999") })
	for url, want := range map[string]string{
		site + "/3":                    "",
		site + "/4":                    "redirects limit of 3",
		site + "/downgrade":            "only https",
		site + "/private":              "option AllowPrivate",
		site + "/endless":              "test size limit of 1 MiB",
		site + "/bomb":                 "test size limit of 1 MiB",
		site + "/declared":             "test size limit of 1 MiB",
		site + "/missing":              "status 404",
		"http://acme.example/0":        "only https",
		"file:///0":                    "only https",
		"https://user@acme.example/0":  "user name",
		"https://" + server.Addr + "/": "private, loopback or reserved address",
	} {
		_, err := get(t, fetch.NewClient(config), fetch.Request{URL: url})
		testpub.WantError(t, err, want)
	}
	if body, err := get(t, server.Client(), fetch.Request{URL: site + "/endless", Truncate: true}); len(body) != 1<<20 {
		t.Errorf("a truncated body has %d bytes: %v", len(body), err)
	}
	server.Handle(site+"/away", redirect("https://cdn.example/"))
	_, err := get(t, server.Client(), fetch.Request{URL: site + "/away", Header: http.Header{"Authorization": {"Bearer x"}}})
	testpub.WantError(t, err, "off its origin")
}

func TestARedirectShowsNoQuery(t *testing.T) {
	server := testpub.NewServer(t)
	server.Handle(site+"/*", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Query().Get("to"))
		w.WriteHeader(http.StatusFound)
	})
	server.Handle("https://cdn.example/", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Referer()) })
	if referer, err := get(t, server.Client(), fetch.Request{URL: site + "/a?to=https://cdn.example/"}); referer != "" || err != nil {
		t.Errorf("got the Referer %q: %v", referer, err)
	}
	_, err := get(t, server.Client(), fetch.Request{URL: site + "/a?to=https://cdn.example:x/?hunter2"})
	testpub.WantError(t, err, `"https://cdn.example:x/?…": invalid port`)
}

func TestTypedLoopback(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			redirect(other.URL)(w, r)
		}
	}))
	defer server.Close()
	client := fetch.NewClient(fetch.Config{Offline: true})
	for want, r := range map[string]fetch.Request{
		"":               {URL: server.URL, Typed: true},
		"only https":     {URL: server.URL},
		"https URLs":     {URL: "http://acme.example/", Typed: true},
		"off its origin": {URL: server.URL + "/away", Typed: true},
		"offline":        {URL: site, Typed: true},
	} {
		_, err := get(t, client, r)
		testpub.WantError(t, err, want)
	}
}

func TestMaps(t *testing.T) {
	server, dir := testpub.NewServer(t), t.TempDir()
	server.Put(site+"/live", "network")
	for name, content := range map[string]string{"site/a b.json": "a", "site/docs/index.html": "index", "secret": "secret", "other": "other"} {
		path := filepath.Join(dir, name)
		testpub.WantError(t, os.MkdirAll(filepath.Dir(path), 0o700), "")
		testpub.WantError(t, os.WriteFile(path, []byte(content), 0o600), "")
	}
	_ = os.Symlink("../secret", filepath.Join(dir, "site", "link")) // where links are not allowed, the file is missing
	folder, _ := fetch.NewMap(site, filepath.Join(dir, "site"))
	file, _ := fetch.NewMap(site+"/docs/?v=1", filepath.Join(dir, "other"))
	config := server.Config()
	config.Maps = []fetch.Map{folder, file}
	for path, want := range map[string]string{
		"/a%20b.json": "a", ":443/docs/": "index", "/docs/?v=1": "other",
		"/live": "", "/../secret": "", "/%2e%2e/secret": "", "/link": "", ".evil.example/a%20b.json": "",
	} {
		if got, err := get(t, fetch.NewClient(config), fetch.Request{URL: site + path}); got != want {
			t.Errorf("%s is %q, %v", path, got, err)
		}
	}
	config.Maps[0].Partial = true
	for path, local := range map[string]bool{"/live": false, "/docs": true} {
		_, resp, err := fetch.Get(t.Context(), fetch.NewClient(config), fetch.Request{URL: site + path, Limit: small})
		_, onlyErr := get(t, fetch.NewClient(config), fetch.Request{URL: site + path, LocalOnly: true})
		if err != nil || resp.Local != local || (onlyErr == nil) != local {
			t.Errorf("%s: %+v, %v, %v", path, resp, err, onlyErr)
		}
	}
}

func TestProxyIsHonoured(t *testing.T) {
	server := testpub.NewServer(t)
	server.Put(site+"/", "ok")
	var asked atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Addr)
		conn, _, hijackErr := http.NewResponseController(w).Hijack()
		if err != nil || hijackErr != nil {
			t.Error(err, hijackErr)
			return
		}
		go func() { _, _ = io.Copy(upstream, conn) }()
		_, _ = io.Copy(conn, io.MultiReader(bytes.NewBufferString("HTTP/1.1 200 OK\r\n\r\n"), upstream))
	}))
	defer proxy.Close()
	t.Setenv("HTTPS_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "none.example")
	client := fetch.NewClient(fetch.Config{RootCAs: server.Config().RootCAs, AllowPrivate: []string{"acme.example"}})
	if body, err := get(t, client, fetch.Request{URL: site + "/"}); body != "ok" || asked.Load() != 1 {
		t.Errorf("the proxy was asked %d times: %q, %v", asked.Load(), body, err)
	}
}
