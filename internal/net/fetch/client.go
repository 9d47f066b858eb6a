package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// DefaultTimeout is how long a request may go without progress.
const DefaultTimeout = 15 * time.Second

// Config describes the network as the user wants it seen.
type Config struct {
	Offline bool
	Maps    []Map
	// ConnectTo sends a host, a host:port or "*" to an address of the user's
	// choosing, which the guard then does not question.
	ConnectTo map[string]string
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
	// AllowPrivate exempts hosts, addresses and CIDR ranges from the guard;
	// "*" exempts all.
	AllowPrivate []string
	Timeout      time.Duration
	// StreamWindow is how much a server on HTTP/2 may send of an answer that is not being read. Zero is Go's 4 MiB.
	StreamWindow int
}

// Check refuses values that cannot mean what the user meant by them.
func (c Config) Check() error {
	for host, addr := range c.ConnectTo {
		if _, _, err := net.SplitHostPort(addr); err != nil || host == "" {
			return problem.BadInput.Errorf("%s %s=%s: not HOST=ADDR:PORT", option.ConnectTo, host, addr).
				WithHint("write acme.example=127.0.0.1:8443")
		}
	}
	for _, allowed := range c.AllowPrivate {
		if _, err := netip.ParsePrefix(allowed); err != nil && strings.Contains(allowed, "/") {
			return problem.BadInput.Errorf("%s %s: neither a host nor a CIDR range", option.AllowPrivate, allowed).
				WithHint("write intranet.example or 10.0.0.0/8")
		}
	}
	if c.Timeout < 0 {
		return problem.BadInput.Errorf("%s is negative", option.Timeout)
	}
	return nil
}

// NewClient returns a guarded client. It honours HTTPS_PROXY.
func NewClient(c Config) *http.Client {
	return newClient(c, &tls.Config{RootCAs: c.RootCAs, MinVersion: tls.VersionTLS12})
}

// WithTLS returns a client like client that authenticates servers by config alone.
// It has connections of its own, so none of those that client trusts is reused.
func WithTLS(client *http.Client, config *tls.Config) (*http.Client, error) {
	switch t := cmp.Or(OrDefault(client).Transport, http.DefaultTransport).(type) {
	case *transport:
		return newClient(t.Config, config), nil
	case *http.Transport:
		t = t.Clone()
		t.TLSClientConfig = config
		t.DialTLSContext, t.DialTLS = nil, nil //nolint:staticcheck // either would bypass config
		return &http.Client{Transport: t}, nil
	}
	return nil, problem.BadInput.Errorf("the TLS settings of %s cannot be changed", option.HTTPClient).
		WithHint("use a client from package network")
}

// Derive returns a client like client, with connections of its own and an edited
// configuration. A client that is not from [NewClient] is returned as it is.
func Derive(client *http.Client, edit func(*Config)) *http.Client {
	t, isOurs := OrDefault(client).Transport.(*transport)
	if !isOurs {
		return client
	}
	config := t.Config
	config.AllowPrivate = slices.Clone(config.AllowPrivate)
	edit(&config)
	return newClient(config, t.tls)
}

func newClient(c Config, tlsConfig *tls.Config) *http.Client {
	t := &transport{
		Config: c, tls: tlsConfig, guard: newGuard(c.AllowPrivate), proxy: httpproxy.FromEnvironment().ProxyFunc(),
	}
	t.ConnectTo = map[string]string{}
	for name, addr := range c.ConnectTo {
		if host, port, err := net.SplitHostPort(name); err == nil {
			t.ConnectTo[net.JoinHostPort(origin.Host(host), port)] = addr
		} else {
			t.ConnectTo[origin.Host(name)] = addr
		}
	}
	// Each kind of dial has its own pool, so that a connection which one
	// request was permitted is never handed to another.
	t.guarded = t.pool(t.dialGuarded)
	t.typed = t.pool(dialLoopback)
	t.proxied = t.pool(new(net.Dialer).DialContext)
	t.proxied.Proxy = func(req *http.Request) (*url.URL, error) { return t.proxy(req.URL) }
	return &http.Client{Transport: t}
}

var defaultClient = sync.OnceValue(func() *http.Client { return NewClient(Config{}) })

// OrDefault returns client or, if it is nil, a guarded one.
func OrDefault(client *http.Client) *http.Client {
	if client == nil {
		return defaultClient()
	}
	return client
}

// Timeout returns how long a request of client may go without progress.
func Timeout(client *http.Client) time.Duration {
	if t, ok := OrDefault(client).Transport.(*transport); ok {
		return cmp.Or(t.Timeout, DefaultTimeout)
	}
	return DefaultTimeout
}

type transport struct {
	Config
	tls                     *tls.Config
	guard                   *guard
	proxy                   func(*url.URL) (*url.URL, error)
	guarded, typed, proxied *http.Transport
}

func (t *transport) pool(dial func(ctx context.Context, network, addr string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext:            dial,
		TLSClientConfig:        t.tls.Clone(),
		TLSHandshakeTimeout:    2 * cmp.Or(t.Timeout, DefaultTimeout), // the watchdog comes first
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: t.StreamWindow},
		MaxIdleConns:           512,
		MaxIdleConnsPerHost:    256,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 256 << 10,
	}
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, next, err := t.route(req)
	if next != nil {
		resp, err = next.RoundTrip(req)
	} else if req.Body != nil {
		_ = req.Body.Close() // a RoundTripper's duty
	}
	if err != nil {
		return nil, problem.Unavailable.Errorf("%w", err)
	}
	return resp, nil
}

// route answers a request from a file, refuses it, or picks the pool for it.
func (t *transport) route(req *http.Request) (*http.Response, *http.Transport, error) {
	if resp, err := serveMapped(t.Maps, req); resp != nil || err != nil {
		return resp, nil, err
	}
	p, _ := req.Context().Value(permitKey{}).(permit)
	switch {
	case p.loopback && !p.localOnly:
		return nil, t.typed, nil
	case p.localOnly || t.Offline:
		return nil, nil, ErrNotMapped
	}
	proxy, err := t.proxy(req.URL)
	if err != nil {
		return nil, nil, err
	}
	if proxy == nil || t.connectTo(req.URL.Hostname(), portOf(req.URL)) != "" {
		return nil, t.guarded, nil
	}
	if err := t.guard.checkHost(req.Context(), req.URL.Hostname()); err != nil {
		return nil, nil, err
	}
	return nil, t.proxied, nil
}

func portOf(u *url.URL) string {
	if u.Scheme == "http" {
		return cmp.Or(u.Port(), "80")
	}
	return cmp.Or(u.Port(), "443")
}

func (t *transport) connectTo(host, port string) string {
	host = origin.Host(host)
	return cmp.Or(t.ConnectTo[net.JoinHostPort(host, port)], t.ConnectTo[host], t.ConnectTo["*"])
}

func (t *transport) dialGuarded(ctx context.Context, network, addr string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	var d net.Dialer
	if to := t.connectTo(host, port); to != "" {
		addr = to
	} else if !t.guard.exempts(host) {
		d.Control = t.guard.control
	}
	return d.DialContext(ctx, network, addr)
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach the pools.
func (t *transport) CloseIdleConnections() {
	for _, pool := range []*http.Transport{t.guarded, t.typed, t.proxied} {
		pool.CloseIdleConnections()
	}
}
