package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// measure runs the command, or the one in ARDSIGN_BASELINE, and reports its peak
// memory. Its output must hold want.
func measure(b *testing.B, want string, args ...string) {
	for b.Loop() {
		var out bytes.Buffer
		cmd := exec.CommandContext(b.Context(), cmp.Or(os.Getenv("ARDSIGN_BASELINE"), "ardsign"), args...)
		cmd.Stdout, cmd.Stderr = &out, &out
		testpub.WantError(b, cmd.Start(), "")
		peak := peakMemory(cmd.Process.Pid)
		_ = cmd.Wait() // the output tells
		if !strings.Contains(out.String(), want) {
			b.Fatalf("the output lacks %q:\n%s", want, out.Bytes()[max(0, out.Len()-2000):])
		}
		b.ReportMetric(peak/1024, "peak-MiB")
		b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "CPU-s")
	}
}

// peakMemory watches a process to its end, and returns KiB. Its resource usage
// would not do, since that starts from the peak of the process that started it.
func peakMemory(pid int) (peak float64) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, running := strings.Cut(string(status), "VmHWM:")
		if !running {
			return peak
		}
		peak, _ = strconv.ParseFloat(strings.Fields(rest)[0], 64)
	}
}

// overHTTP2 returns flags that reach server over HTTP/2, whose connections and
// buffers net/http bounds in other ways than those of HTTP/1.
func overHTTP2(b *testing.B, server *testpub.Server) []string {
	key := testpub.NewKey(b)
	front := httptest.NewUnstartedServer(server)
	front.EnableHTTP2 = true
	front.TLS = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		cert := server.CA.Issue(key.Public(), &x509.Certificate{
			DNSNames: []string{hello.ServerName}, NotAfter: server.CA.Root.NotAfter,
		})
		return &tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: key}, nil
	}}
	front.StartTLS()
	b.Cleanup(front.Close)
	return append(server.Flags(), "--connect-to", "*="+front.Listener.Addr().String())
}

// vendor serves a signed entry and its artifact, and returns the domain.
func vendor(server *testpub.Server, i int) string {
	domain := fmt.Sprintf("v%d.example", i)
	url := "https://" + domain + "/card.json"
	entry := server.Publisher(domain).Sign(catalog.AICatalog, testpub.Entry("urn:air:"+domain+":a", url, "{}"))
	server.Put(url, "{}")
	server.Put("https://"+domain+"/.well-known/ard.json", string(testpub.Manifest(entry)))
	return domain
}

// BenchmarkConnections holds a connection to each of 1,000 hosts.
func BenchmarkConnections(b *testing.B) {
	server := testpub.NewServer(b)
	server.Delay = 50 * time.Millisecond
	args := []string{"verify"}
	for i := range 1000 {
		args = append(args, vendor(server, i))
	}
	for protocol, flags := range map[string][]string{"HTTP1": server.Flags(), "HTTP2": overHTTP2(b, server)} {
		b.Run(protocol, func(b *testing.B) { measure(b, "1000 of 1000 entries verified", append(args, flags...)...) })
	}
}

// BenchmarkArtifacts fetches an artifact for each of 40,000 entries.
func BenchmarkArtifacts(b *testing.B) {
	server := testpub.NewServer(b)
	acme := server.Publisher("acme.example")
	server.Put("https://acme.example/*", "{}")
	entries := make([]jsondoc.Value, 40_000)
	for i := range entries {
		entry := testpub.Entry(fmt.Sprint("urn:air:acme.example:", i), fmt.Sprint("https://acme.example/", i), "{}")
		entries[i] = acme.Sign(catalog.AICatalog, entry)
	}
	server.Put("https://acme.example/.well-known/ard.json", string(testpub.Manifest(entries...)))
	measure(b, "40000 of 40000 entries verified", append([]string{"verify", "acme.example"}, server.Flags()...)...)
}

// BenchmarkBombs verifies 8 honest vendors among 40 hosts that serve bombs.
func BenchmarkBombs(b *testing.B) {
	padded := func(start string, size int, compress bool) http.HandlerFunc {
		body := append([]byte(start), bytes.Repeat([]byte(" "), size)...)
		if compress {
			var packed bytes.Buffer
			z := gzip.NewWriter(&packed)
			_, _ = z.Write(body)
			_ = z.Close()
			body = packed.Bytes()
		}
		return func(w http.ResponseWriter, _ *http.Request) {
			if compress {
				w.Header().Set("Content-Encoding", "gzip")
			}
			_, _ = w.Write(body)
		}
	}
	for name, bomb := range map[string]func() http.HandlerFunc{
		"over the limit": func() http.HandlerFunc { return padded("", 100<<20, true) },
		"no manifest":    func() http.HandlerFunc { return padded("{", 63<<20, true) },
		"valid":          func() http.HandlerFunc { return padded(`{"entries":[]}`, 63<<20, true) },
		"uncompressed":   func() http.HandlerFunc { return padded(`{"entries":[]}`, 63<<20, false) },
		"many entries": func() http.HandlerFunc {
			return padded(`{"entries":[0`+strings.Repeat(",0", 100_000)+`]}`, 0, true)
		},
		"most entries": func() http.HandlerFunc {
			return padded(`{"entries":[0`+strings.Repeat(",0", 199_999)+`]}`, 0, true)
		},
	} {
		b.Run(name, func(b *testing.B) {
			server, handler := testpub.NewServer(b), bomb()
			args := append([]string{"verify", "--timeout", "10s"}, overHTTP2(b, server)...)
			for i := range 40 {
				domain := fmt.Sprintf("bomb%d.example", i)
				server.Handle("https://"+domain+"/.well-known/ard.json", handler)
				args = append(args, domain)
				if i%5 == 0 {
					args = append(args, vendor(server, i))
				}
			}
			measure(b, "\n8 of ", args...)
		})
	}
}
