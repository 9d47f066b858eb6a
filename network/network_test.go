package network_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/network"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

func TestWrongOptions(t *testing.T) {
	for want, opts := range map[string]network.Options{
		"not an https URL":          {Maps: map[string]string{"http://acme.example/": "testdata"}},
		"option Maps":               {Maps: map[string]string{"https://acme.example/": "absent"}},
		"not HOST=ADDR:PORT":        {ConnectTo: map[string]string{"acme.example": "127.0.0.1"}},
		"neither a host nor a CIDR": {AllowPrivate: []string{"10.0.0.0/33"}},
		"negative":                  {Timeout: -1},
	} {
		_, err := network.NewClient(opts)
		testpub.WantError(t, err, want)
	}
}

func TestErrorsAreSorted(t *testing.T) {
	server := testpub.NewServer(t)
	server.Handle("https://down.example/*", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusBadGateway)
	})
	server.Handle("https://moved.example/*", http.RedirectHandler("https://down.example/", http.StatusFound).ServeHTTP)
	server.Put("https://empty.example/.well-known/ard.json", `{"entries":[]}`)
	server.Put("https://broken.example/.well-known/ard.json", `{"entries":`)
	server.Put("https://log.example/checkpoint", "not signed")
	client, err := network.NewClient(network.Options{ConnectTo: server.Config().ConnectTo, RootCAs: server.Config().RootCAs})
	testpub.WantError(t, err, "")
	guarded, err := network.NewClient(network.Options{})
	testpub.WantError(t, err, "")
	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangsUp.Close()
	local, err := network.NewClient(network.Options{AllowPrivate: []string{"*"}})
	testpub.WantError(t, err, "")

	rules, err := policy.Parse([]byte("version: 1\nrules: [{name: all}]"))
	testpub.WantError(t, err, "")
	g, err := gate.New(gate.Options{Policy: rules, Verify: verify.Options{HTTPClient: client}})
	testpub.WantError(t, err, "")
	nothing, err := g.Resolve(t.Context(), "empty.example")
	if err != nil {
		t.Fatal(err)
	}
	_, vkey, err := note.GenerateKey(nil, "log.example")
	testpub.WantError(t, err, "")
	logPolicy, err := tlog.NewPolicy(vkey)
	testpub.WantError(t, err, "")

	get := func(client *http.Client, url string) error {
		resp, err := client.Get(url)
		if err == nil {
			resp.Body.Close()
		}
		return err
	}
	errOf := func(_ any, err error) error { return err }
	resolver := &didweb.Resolver{HTTPClient: client}
	const neither, outage, refusal = "neither", "outage", "refusal"
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"a private address":      {get(guarded, hangsUp.URL), refusal},
		"a broken connection":    {get(local, hangsUp.URL), outage},
		"gate: a site is down":   {errOf(g.Resolve(t.Context(), "down.example")), outage},
		"gate: a bad manifest":   {errOf(g.Resolve(t.Context(), "broken.example")), neither},
		"gate: not an endpoint":  {get(&http.Client{Transport: nothing.Transport()}, "https://empty.example/"), refusal},
		"didweb: a site is down": {errOf(resolver.Resolve(t.Context(), "did:web:down.example")), outage},
		"didweb: a redirect":     {errOf(resolver.Resolve(t.Context(), "did:web:moved.example")), refusal},
		"didweb: no DID":         {errOf(resolver.Resolve(t.Context(), "acme.example")), neither},
		"tlog: a log is down":    {errOf(tlog.Open("https://down.example", client).Checkpoint(t.Context(), logPolicy)), outage},
		"tlog: not signed":       {errOf(tlog.Open("https://log.example", client).Checkpoint(t.Context(), logPolicy)), refusal},
	} {
		refused, unavailable := errors.Is(c.err, network.ErrRefused), errors.Is(c.err, network.ErrUnavailable)
		if c.err == nil || refused != (c.want == refusal) || unavailable != (c.want == outage) {
			t.Errorf("%s: want %s, but refused is %v and unavailable %v: %v", name, c.want, refused, unavailable, c.err)
		}
	}
}
