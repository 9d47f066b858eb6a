package discover

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const index = "_index._agents.acme.example."

// serveDNS answers every question with all the records, over UDP and TCP on loopback.
func serveDNS(t *testing.T, edit func(answer *dns.Msg, udp bool), records ...string) string {
	t.Helper()
	var zone []dns.RR
	for _, record := range records {
		rr, err := dns.NewRR(record)
		if err != nil {
			t.Fatal(err)
		}
		zone = append(zone, rr)
	}
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		answer := new(dns.Msg).SetReply(question)
		if answer.Answer = zone; edit != nil {
			edit(answer, w.LocalAddr().Network() == "udp")
		}
		_ = w.WriteMsg(answer)
	})
	tcp, udp := listenBoth(t)
	for _, server := range []*dns.Server{{Listener: tcp}, {PacketConn: udp}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = handler, func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { _ = server.Shutdown() })
	}
	return tcp.Addr().String()
}

func listenBoth(t *testing.T) (net.Listener, net.PacketConn) {
	for attempt := 0; ; attempt++ {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		udp, err := net.ListenPacket("udp", tcp.Addr().String())
		if err == nil {
			return tcp, udp
		}
		if _ = tcp.Close(); attempt == 10 {
			t.Fatal(err)
		}
	}
}

func TestEntryPoints(t *testing.T) {
	for name, c := range map[string]struct{ records, hosts []string }{
		"priority and port": {
			[]string{index + " SVCB 2 B.example. port=8443", index + " SVCB 1 a.example. alpn=h2 port=443"},
			[]string{"a.example", "b.example:8443"},
		},
		"mandatory keys": {
			[]string{index + " SVCB 1 a.example. mandatory=key65400 key65400=x", index + " SVCB 2 b.example. mandatory=port port=1 key65400=x"},
			[]string{"b.example:1"},
		},
		"one alias": {
			[]string{index + " SVCB 1 ignored.example.", index + " SVCB 0 pool.example.", "pool.example. SVCB 1 a.example."},
			[]string{"a.example"},
		},
		"CNAME":        {[]string{index + " CNAME pool.example.", "pool.example. SVCB 1 a.example."}, []string{"a.example"}},
		"two aliases":  {[]string{index + " SVCB 0 a.example.", "a.example. SVCB 0 b.example.", "b.example. SVCB 1 c.example."}, nil},
		"alias to dot": {[]string{index + " SVCB 0 .", ". SVCB 1 a.example."}, nil},
		"dot":          {[]string{index + " SVCB 1 ."}, nil},
		"underscore":   {[]string{index + " SVCB 1 _a.example."}, nil},
		"another name": {[]string{"other.example. SVCB 1 a.example."}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := newResolver(serveDNS(t, nil, c.records...), time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			var want []string
			for _, host := range c.hosts {
				want = append(want, "https://"+host+ARDPath)
			}
			if got, err := r.entryPoints(t.Context(), index); !slices.Equal(got, want) || (err == nil) != (want != nil) {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestDNSRoute(t *testing.T) {
	s := testpub.NewServer(t)
	s.Put("https://entries.example"+ARDPath, manifest("entries"))
	s.Put("https://index.example:8443"+ARDPath, manifest("index"))
	truncate := func(answer *dns.Msg, udp bool) {
		if udp {
			answer.Truncated, answer.Answer = true, nil
		}
	}
	opts := Options{DNSServer: serveDNS(t, truncate, "_entries._agents.acme.example. SVCB 1 entries.example.",
		index+" SVCB 1 dead.example.", index+" SVCB 2 index.example. port=8443")}
	if err := mustFail(t, s.Client(), opts, problem.Unavailable); strings.Contains(err.Error(), "_agents") {
		t.Errorf("DNS was asked though it is off: %v", err)
	}

	opts.DNS = true
	mustFind(t, s.Client(), opts, DNS, "entries")
	s.Handle("https://entries.example"+ARDPath, nil)
	mustFind(t, s.Client(), opts, DNS, "index")

	opts.DNSServer = serveDNS(t, func(answer *dns.Msg, _ bool) { answer.Rcode = dns.RcodeServerFailure }, index+" SVCB 2 index.example. port=8443")
	_ = mustFail(t, s.Client(), opts, problem.Unavailable, "SERVFAIL")
}

func TestCatalogRecords(t *testing.T) {
	const name = "_catalog._agents.acme.example."
	s := testpub.NewServer(t)
	s.Put("https://cdn.example/list.json", manifest("text"))
	s.Put("https://host.example"+AICatalogPath, manifest("binding"))
	for want, records := range map[string][]string{
		"text":    {name + ` TXT "v=other"`, name + ` TXT "v=1; url=https://cdn.exam" "ple/list.json"`},
		"binding": {name + ` TXT "v=other"`, name + " SVCB 1 host.example."},
	} {
		mustFind(t, s.Client(), Options{DNS: true, DNSServer: serveDNS(t, nil, records...)}, DNS, want)
	}
	plain := Options{DNS: true, DNSServer: serveDNS(t, nil, name+` TXT "url=http://cdn.example/list.json"`)}
	_ = mustFail(t, s.Client(), plain, problem.Unavailable, "only https")
}

func TestRegistry(t *testing.T) {
	const name = "_search._agents.acme.example."
	for want, records := range map[string][]string{
		"https://a.example:8443": {name + " SVCB 2 b.example.", name + " SVCB 1 a.example. port=8443", name + " SRV 0 0 443 c.example."},
		"https://c.example":      {name + " SRV 1 9 443 a.example.", name + " SRV 0 1 443 b.example.", name + " SRV 0 2 443 c.example."},
		"":                       {name + " SRV 0 0 443 ."},
	} {
		got, err := Registry(t.Context(), nil, "Acme.example", Options{DNS: true, DNSServer: serveDNS(t, nil, records...)})
		if got != want || (err == nil) != (want != "") {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	_, err := Registry(t.Context(), nil, "acme.example", Options{DNSServer: serveDNS(t, nil, name+" SVCB 1 a.example.")})
	testpub.WantError(t, err, "DNS is not asked")
}

func TestServerGetsPort53(t *testing.T) {
	for server, want := range map[string]string{"192.0.2.1": "192.0.2.1:53", "::1": "[::1]:53", "[::1]": "[::1]:53", "ns.example:5353": "ns.example:5353"} {
		if r, err := newResolver(server, time.Second); err != nil || r.servers[0] != want {
			t.Errorf("%s: got %v, %v", server, r, err)
		}
	}
}

func TestASystemWithoutDNSServers(t *testing.T) {
	defer func(was string) { resolvConf = was }(resolvConf)
	for _, resolvConf = range []string{os.DevNull, filepath.Join(t.TempDir(), "missing")} {
		_, err := newResolver("", time.Second)
		testpub.WantError(t, err, "DNS servers are not known")
	}
}
