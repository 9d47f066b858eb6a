package main

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/miekg/dns"
	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	scriptCommands["dnszone"] = scriptDNSZone
	scriptCommands["bundle-endpoint"] = scriptBundleEndpoint
}

// dnszone FILE answers every question with a file's records, at the address in $DNS.
func scriptDNSZone(ts *testscript.TestScript, _ bool, args []string) {
	var zone []dns.RR
	for line := range strings.Lines(ts.ReadFile(args[0])) {
		record, err := dns.NewRR(line)
		ts.Check(err)
		zone = append(zone, record)
	}
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	ts.Check(err)
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		answer := new(dns.Msg).SetReply(question)
		answer.Answer = zone
		_ = w.WriteMsg(answer)
	})}
	go func() { _ = server.ActivateAndServe() }()
	ts.Defer(func() { _ = conn.Close() })
	ts.Setenv("DNS", conn.LocalAddr().String())
}

// bundle-endpoint CA ID serves the script's folder under an SVID, to a command given $ENDPOINT.
func scriptBundleEndpoint(ts *testscript.TestScript, _ bool, args []string) {
	svid := scriptCA(ts, args[0]).SVID(args[1], fromNow(ts, "-1m"))
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(ts.MkAbs("."))))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{svid.Chain[0].Raw}, PrivateKey: svid.Key}}}
	server.StartTLS()
	ts.Defer(server.Close)
	ts.Setenv("ENDPOINT", "--connect-to=*="+server.Listener.Addr().String())
}
