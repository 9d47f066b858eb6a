package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	acme     = "acme.example"
	serverID = "spiffe://acme.example/server"
	endpoint = "https://bundles.example/acme"
)

func bundleOf(t *testing.T, sequence uint64, authorities ...*testpub.CA) string {
	bundle := spiffebundle.New(spiffeid.RequireTrustDomainFromString(acme))
	bundle.SetSequenceNumber(sequence)
	for _, ca := range authorities {
		bundle.AddX509Authority(ca.Root)
	}
	data, err := bundle.Marshal()
	testpub.WantError(t, err, "")
	if len(authorities) == 0 {
		return `{"keys":[],"spiffe_sequence":99}`
	}
	return string(data)
}

// A world is a federation with a clock of its own, and an https_spiffe server.
type world struct {
	*federation
	t           *testing.T
	clock       time.Time
	certificate atomic.Pointer[tls.Certificate]
	body        atomic.Value
}

func newWorld(t *testing.T) *world {
	w := &world{t: t}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(out, w.body.Load().(string))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return w.certificate.Load(), nil }}
	server.StartTLS()
	t.Cleanup(server.Close)
	client, err := NewClient(Options{ConnectTo: map[string]string{"*": server.Listener.Addr().String()}})
	testpub.WantError(t, err, "")
	w.federation = &federation{client: client, sources: map[string][]*source{}, now: func() time.Time { return w.clock }}
	return w
}

// serve has the server show an SVID and a bundle, and lets the last answer lapse.
func (w *world) serve(ca *testpub.CA, id, bundle string) {
	svid := ca.SVID(id, time.Now().Add(-time.Minute))
	w.certificate.Store(&tls.Certificate{Certificate: [][]byte{svid.Chain[0].Raw}, PrivateKey: svid.Key})
	w.body.Store(bundle)
	w.clock = w.clock.Add(bundleTTL)
}

func (w *world) wantRoots(authorities ...*testpub.CA) {
	w.t.Helper()
	roots, err := w.roots(w.t.Context(), acme)
	same := func(root *x509.Certificate, ca *testpub.CA) bool { return root.Equal(ca.Root) }
	if err != nil || roots == nil || !slices.EqualFunc(roots, authorities, same) {
		w.t.Errorf("got %d roots and %v, want %d", len(roots), err, len(authorities))
	}
}

func (w *world) wantOutage(cause string) {
	w.t.Helper()
	roots, err := w.roots(w.t.Context(), acme)
	testpub.WantError(w.t, err, cause)
	if roots != nil || !errors.Is(err, ErrUnavailable) {
		w.t.Errorf("got %d roots and %v", len(roots), err)
	}
}

func TestASelfServingEndpoint(t *testing.T) {
	first, second, stranger := testpub.NewCA(t), testpub.NewCA(t), testpub.NewCA(t)
	w := newWorld(t)
	testpub.WantError(t, w.add(SPIFFEBundle{Domain: acme, URL: endpoint, EndpointID: serverID, Bootstrap: first.PEM()}), "")

	w.serve(stranger, serverID, bundleOf(t, 1, stranger))
	w.wantOutage("unknown authority")
	w.serve(first, "spiffe://acme.example/other", bundleOf(t, 1, stranger))
	w.wantOutage("unexpected ID")

	w.serve(first, serverID, bundleOf(t, 2, second))
	w.wantRoots(second) // and not the bootstrap's
	w.serve(first, serverID, bundleOf(t, 3, first))
	w.wantOutage("unknown authority") // the first root has been removed
	w.serve(second, serverID, bundleOf(t, 1, first))
	w.wantRoots(second) // the older bundle is not taken
	w.serve(second, serverID, " ")
	w.wantOutage("blank")
	w.serve(second, serverID, "<html>")
	w.wantOutage("a bundle is PEM")

	w.serve(second, serverID, bundleOf(t, 99))
	w.wantRoots()
	w.serve(second, serverID, bundleOf(t, 100, second))
	w.wantRoots()
}

func TestAnEndpointOfAnotherDomain(t *testing.T) {
	own, host := testpub.NewCA(t), testpub.NewCA(t)
	const hostID = "spiffe://host.example/server"
	w := newWorld(t)
	testpub.WantError(t, w.add(
		SPIFFEBundle{Domain: acme, URL: endpoint, EndpointID: hostID},
		SPIFFEBundle{Domain: "host.example", Data: host.PEM()},
	), "")
	w.serve(host, hostID, bundleOf(t, 1, own))
	w.wantRoots(own)
	w.serve(own, hostID, bundleOf(t, 2, own))
	w.wantOutage("unknown authority")
}

func TestNeitherProfileFallsBackToTheOther(t *testing.T) {
	web := testpub.NewServer(t)
	web.Put(endpoint, string(web.CA.PEM()))
	for id, want := range map[string]string{"": "", serverID: "no URI SAN"} {
		bundle := SPIFFEBundle{Domain: acme, URL: endpoint, EndpointID: id}
		if id != "" {
			bundle.Bootstrap = web.CA.PEM()
		}
		roots, err := SPIFFEBundles(web.Client(), bundle)
		testpub.WantError(t, err, "")
		_, err = roots(t.Context(), acme)
		testpub.WantError(t, err, want)
	}

	w := newWorld(t)
	testpub.WantError(t, w.add(SPIFFEBundle{Domain: acme, URL: endpoint}), "")
	w.serve(web.CA, serverID, bundleOf(t, 1, web.CA))
	w.wantOutage("certificate")
}

func TestBundlesAreJoined(t *testing.T) {
	web := testpub.NewServer(t)
	file := SPIFFEBundle{Domain: acme, Data: web.CA.PEM()}
	empty := SPIFFEBundle{Domain: acme, Data: []byte("\ufeff{\"keys\": []}\r\n")}
	down := SPIFFEBundle{Domain: acme, URL: endpoint}
	open := func(bundles ...SPIFFEBundle) *world {
		w := &world{t: t, federation: &federation{client: web.Client(), sources: map[string][]*source{}, now: func() time.Time { return time.Time{} }}}
		testpub.WantError(t, w.add(bundles...), "")
		return w
	}
	open(empty).wantRoots()
	open(empty, file, down).wantRoots(web.CA)
	open(empty, down).wantOutage("status 404")
	if roots, err := open(file).roots(t.Context(), "other.example"); roots != nil || err != nil {
		t.Errorf("another domain has %d roots, and %v", len(roots), err)
	}

	w := open(down)
	gone, cancel := context.WithCancel(t.Context())
	web.Handle(endpoint, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := w.roots(gone, acme)
	testpub.WantError(t, err, "canceled")
	web.Put(endpoint, string(web.CA.PEM()))
	w.wantRoots(web.CA)
	web.Handle(endpoint, nil)
	w.wantRoots(web.CA) // within the minute
}

func TestWrongBundles(t *testing.T) {
	pem := testpub.NewCA(t).PEM()
	for want, bundles := range map[string][]SPIFFEBundle{
		"trust domain characters":           {{Domain: "Acme", Data: pem}},
		"either data or an endpoint":        {{Domain: acme}},
		"needs a URL":                       {{Domain: acme, Data: pem, EndpointID: serverID}},
		"needs an endpoint's SPIFFE ID":     {{Domain: acme, URL: endpoint, Bootstrap: pem}},
		"must be https":                     {{Domain: acme, URL: "http://acme.example/"}},
		"not the SPIFFE ID of a workload":   {{Domain: acme, URL: endpoint, EndpointID: "spiffe://acme.example"}},
		"a bundle is PEM":                   {{Domain: acme, Data: []byte("{}")}},
		"give its endpoint a bootstrap":     {{Domain: acme, URL: endpoint, EndpointID: serverID}, {Domain: acme, Data: pem}},
		"vouches for a server of b.example": {{Domain: acme, URL: endpoint, EndpointID: "spiffe://b.example/s"}},
		"nothing vouches": {
			{Domain: acme, URL: endpoint, EndpointID: "spiffe://b.example/s"},
			{Domain: "b.example", URL: endpoint, EndpointID: serverID},
		},
	} {
		_, err := SPIFFEBundles(nil, bundles...)
		testpub.WantError(t, err, want)
	}
}

func FuzzBundle(f *testing.F) {
	f.Add([]byte(`{"keys":[{"use":"x509-svid","kty":"EC","x5c":[""]}]}`))
	f.Add(testpub.NewCA(f).PEM())
	f.Fuzz(func(t *testing.T, data []byte) {
		bundle, err := parseBundle(spiffeid.RequireTrustDomainFromString(acme), data)
		if err == nil && slices.Contains(bundle.X509Authorities(), nil) {
			t.Error("a root is nil")
		}
	})
}

func TestACallerStopsWaitingForAnothersFetch(t *testing.T) {
	w := newWorld(t)
	testpub.WantError(t, w.add(SPIFFEBundle{Domain: acme, URL: endpoint}), "")
	s := w.sources[acme][0]
	s.busy <- struct{}{}
	s.expires = w.clock.Add(bundleTTL)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := w.current(ctx, s); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
