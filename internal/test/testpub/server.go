// Package testpub is a small world for tests: publishers on loopback TLS, a
// SPIFFE authority, and a signer that will also sign what is wrong.
package testpub

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A Server answers for every host name, and records what it is asked.
type Server struct {
	// Addr is the loopback address that it listens on.
	Addr string
	// CA issued its certificates.
	CA *CA
	// Delay is how long it takes to answer. Set it before the first request.
	Delay time.Duration
	// Sent counts the bytes of the bodies that it has sent for [Server.Put].
	Sent atomic.Int64

	tb       testing.TB
	mu       sync.Mutex
	routes   map[string]http.Handler
	requests []string
	certs    map[string]*tls.Certificate
}

// NewServer starts a Server that stops with the test.
func NewServer(tb testing.TB) *Server {
	s := &Server{CA: NewCA(tb), tb: tb, routes: map[string]http.Handler{}, certs: map[string]*tls.Certificate{}}
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetCertificate: s.certificate, MinVersion: tls.VersionTLS12}
	server.StartTLS()
	s.Addr = server.Listener.Addr().String()
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return s
}

func (s *Server) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.certs[hello.ServerName] == nil {
		key := NewKey(s.tb)
		cert := s.CA.Issue(key.Public(), &x509.Certificate{
			DNSNames:  []string{hello.ServerName},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		})
		s.certs[hello.ServerName] = &tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: key}
	}
	return s.certs[hello.ServerName], nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	origin := "https://" + r.Host
	s.mu.Lock()
	s.requests = append(s.requests, origin+r.URL.RequestURI())
	handler := http.NotFoundHandler()
	for _, route := range []string{origin + "/*", origin + r.URL.Path} {
		if h := s.routes[route]; h != nil {
			handler = h
		}
	}
	s.mu.Unlock()
	time.Sleep(s.Delay)
	handler.ServeHTTP(w, r)
}

// Handle serves a URL or, given "https://host/*", whatever else is asked of a host.
func (s *Server) Handle(url string, h http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.routes[url] = h
	if h == nil {
		delete(s.routes, url)
	}
}

// Put serves body at a URL, with an ETag as a static host does.
func (s *Server) Put(url, body string) {
	etag := strconv.Quote(string(catalog.Sum([]byte(body))))
	s.Handle(url, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", etag)
		if r.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		s.Sent.Add(int64(len(body)))
		_, _ = io.WriteString(w, body)
	})
}

// Hold keeps the next answer for a URL back until another has been asked for.
func (s *Server) Hold(url, until string) {
	s.mu.Lock()
	held := s.routes[url]
	s.mu.Unlock()
	before := s.Count(until)
	s.Handle(url, func(w http.ResponseWriter, r *http.Request) {
		for s.Count(until) == before && r.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		held.ServeHTTP(w, r)
	})
}

// Requests returns the URLs that were asked for, in order.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Count returns how often a URL was asked for.
func (s *Server) Count(url string) int {
	return len(slices.DeleteFunc(s.Requests(), func(u string) bool { return u != url }))
}

// Config describes a network in which every host is this server.
func (s *Server) Config() fetch.Config {
	roots := x509.NewCertPool()
	roots.AddCert(s.CA.Root)
	return fetch.Config{ConnectTo: map[string]string{"*": s.Addr}, RootCAs: roots}
}

// Client returns a client for which every host is this server.
func (s *Server) Client() *http.Client { return fetch.NewClient(s.Config()) }

// Flags returns the command's flags for the same.
func (s *Server) Flags() []string {
	path := filepath.Join(s.tb.TempDir(), "ca.pem")
	check(s.tb, os.WriteFile(path, s.CA.PEM(), 0o600))
	return []string{"--connect-to", "*=" + s.Addr, "--ca-cert", path}
}

// Publisher returns a signer for a domain whose DID document the server serves.
func (s *Server) Publisher(domain string) *Signer {
	signer := NewSigner(s.tb, domain)
	s.Put("https://"+domain+"/.well-known/did.json", signer.Document())
	return signer
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
