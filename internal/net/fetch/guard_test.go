package fetch

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ardsign/ardsign/internal/base/problem"
)

// The guard is tested as a function: nothing here is dialled.
func TestGuard(t *testing.T) {
	g := newGuard([]string{"10.1.0.0/16", "192.168.7.7", "Intranet.example"})
	for want, addrs := range map[bool][]string{
		true: {"93.184.216.34", "2606:2800:220:1::1", "10.1.2.3", "::ffff:10.1.2.3", "192.168.7.7"},
		false: {
			"127.0.0.1", "::1", "0.0.0.0", "::", "10.2.0.1", "172.16.0.1", "192.168.7.8", "169.254.169.254", "100.100.100.200",
			"168.63.129.16", "fd00:ec2::254", "fe80::1", "fe80::1%eth0", "::ffff:127.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "224.0.0.1",
		},
	} {
		for _, addr := range addrs {
			if err := g.check(netip.MustParseAddr(addr)); (err == nil) != want {
				t.Errorf("%s: %v", addr, err)
			}
		}
	}
	if !g.exempts("intranet.example") || g.exempts("a.intranet.example") {
		t.Error("a host is not exempted exactly")
	}
}

// Routing dials nothing either.
func TestTargetIsCheckedBeforeTheProxy(t *testing.T) {
	tr := NewClient(Config{}).Transport.(*transport)
	tr.proxy = func(*url.URL) (*url.URL, error) { return &url.URL{}, nil }
	if _, pool, err := tr.route(&http.Request{URL: &url.URL{Scheme: "https", Host: "127.0.0.1"}}); pool != nil || err == nil { //nolint:bodyclose // there is no response
		t.Error("a loopback target is handed to the proxy")
	}
}

func TestNamesAreComparedAsTheyAreDialled(t *testing.T) {
	tr := NewClient(Config{
		AllowPrivate: []string{"Tiny.example", "bücher.example"},
		ConnectTo:    map[string]string{"Tiny.example": "a:1", "bücher.example:8443": "b:2"},
	}).Transport.(*transport)
	for host, want := range map[string]string{"TINY.example.": "a:1", "xn--bcher-kva.example": "b:2", "tİny.example": ""} {
		if got := tr.connectTo(host, "8443"); got != want || tr.guard.exempts(host) != (want != "") {
			t.Errorf("%s is sent to %q, and exempt is %v", host, got, tr.guard.exempts(host))
		}
	}
	folder, _ := NewMap("https://tiny.example/", t.TempDir())
	req := &http.Request{URL: &url.URL{Scheme: "https", Host: "tİny.example", Path: "/a"}}
	if resp, _ := serveMapped([]Map{folder}, req); resp != nil { //nolint:bodyclose // there is no response
		t.Error("a map answers for another host")
	}
}

// CheckEndpoint dials nothing.
func TestCheckEndpoint(t *testing.T) {
	for _, c := range []struct {
		url, allow string
		ok         bool
	}{
		{"https://acme.example/mcp", "", true},
		{"https://93.184.216.34/", "", true},
		{"http://acme.example/", "*", false},
		{"http://10.0.0.1/", "10.0.0.0/8", false},
		{"ws://acme.example/", "", false},
		{"/mcp", "*", false},
		{"https://LOCALHOST./", "", false},
		{"https://a.localhost/", "", false},
		{"https://ｌocalhost/", "", false},
		{"https://10.0.0.1/", "", false},
		{"https://[::ffff:10.0.0.1]/", "", false},
		{"https://2130706433/", "", false},
		{"https://0x7f.0x1/", "", false},
		{"http://127.0.0.1:1/", "10.0.0.0/8", false},
		{"https://10.0.0.1/", "10.0.0.0/8", true},
		{"http://127.0.0.1:1/", "127.0.0.1", true},
		{"http://localhost:1/", "127.0.0.0/8", true},
		{"http://localhost:1/", "localhost", true},
		{"http://[::1]:1/", "*", true},
	} {
		if err := CheckEndpoint(NewClient(Config{AllowPrivate: []string{c.allow}}), c.url); (err == nil) != c.ok {
			t.Errorf("%s with %q: %v", c.url, c.allow, err)
		}
	}
}

// The unspecified address is no loopback address, though a dial of it would reach the test's own server.
func TestWhatWasTypedAsLoopbackIsDialledOnlyThere(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there, Go dials a loopback address in its place")
	}
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	_, err := dialLoopback(t.Context(), "tcp4", "0.0.0.0:"+port)
	if err == nil || !strings.Contains(err.Error(), "is not a loopback address") {
		t.Errorf("got %v", err)
	}
}

// No resolver is asked for the empty name.
func TestANameWithNoAddressIsNotHandedToTheProxy(t *testing.T) {
	if err := newGuard(nil).checkHost(t.Context(), ""); !errors.Is(err, problem.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestAnUnknownTransportTakesNoTLSSettings(t *testing.T) {
	_, err := WithTLS(&http.Client{Transport: http.NewFileTransportFS(fstest.MapFS{})}, new(tls.Config))
	if err == nil || !strings.Contains(err.Error(), "cannot be changed") {
		t.Errorf("got %v", err)
	}
}

func TestATypedAddressIsExemptOnlyOnAnOwnNetwork(t *testing.T) {
	for host, want := range map[string]bool{
		"intranet.example": true, "10.0.0.1": true, "::1": true, "169.254.169.254": false, "168.63.129.16": false, "0xa9fea9fe": false,
	} {
		if MayExempt(host) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}
