//go:build unix

package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// TestMain puts the real command on PATH, so that tests can signal it and measure it.
func TestMain(m *testing.M) {
	testscript.Main(testpub.ScratchHome{M: m}, map[string]func(){"ardgate": main, "plainproxy": plainProxy})
}

const (
	weather = "urn:air:acme.example:mcp:weather"
	notes   = "urn:air:acme.example:mcp:notes"
	helper  = "urn:air:acme.example:agent:helper"

	allowAll  = "version: 1\nrules: [{name: everyone}]\n"
	denyNotes = allowAll + `deny: [{name: no-notes, match: {identifier: ["` + notes + `"]}}]` + "\n"
	toolList  = `{"tools": [{"name": "forecast", "inputSchema": {"type": "object"}}]}`
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// waitUntil waits for what a refresh or a reload will bring about.
func waitUntil(holds func() bool) error {
	deadline := time.Now().Add(3 * time.Minute) // only so that a failure is not a hang
	for !holds() {
		if time.Now().After(deadline) {
			return os.ErrDeadlineExceeded
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	if waitUntil(holds) != nil {
		tb.Fatalf("still waiting until %s", what)
	}
}

// A world is the web as a gate sees it, with the publisher acme.example.
type world struct {
	*testpub.Server
	tb     testing.TB
	acme   *testpub.Signer
	policy string // its path
	env    []string
	flags  []string
}

func newWorld(tb testing.TB, policy string) *world {
	w := &world{Server: testpub.NewServer(tb), tb: tb, policy: filepath.Join(tb.TempDir(), "policy.yaml")}
	w.flags = w.Flags()
	w.acme = w.Publisher("acme.example")
	w.setPolicy(policy)
	return w
}

func (w *world) setPolicy(policy string) { check(w.tb, os.WriteFile(w.policy, []byte(policy), 0o600)) }

// reach lets gates connect to a server on loopback, and returns its URL. Every other address leads to w.
func (w *world) reach(url string) string {
	address := strings.Split(url, "/")[2]
	w.flags = append(w.flags, "--allow-private", "127.0.0.1", "--connect-to", address+"="+address)
	return url
}

func mcpEntry(identifier, url string) jsondoc.Value {
	card := fmt.Sprintf(`{"name":"server","remotes":[{"type":"streamable-http","url":%q}]}`, url)
	return testpub.Entry(identifier, "", jsondoc.Value(card)).SetText("displayName", identifier)
}

func agentEntry(identifier string, card jsondoc.Value) jsondoc.Value {
	return testpub.Entry(identifier, "", card).SetText("type", string(mediatype.A2ACard))
}

func agentCard(url string) jsondoc.Value {
	return jsondoc.Value(fmt.Sprintf(`{"name":"agent","supportedInterfaces":[{"url":%q,"protocolBinding":"JSONRPC"}]}`, url))
}

// serveMCP starts a server at a URL.
func (w *world) serveMCP(url string, era testmcp.Era) *testmcp.Server {
	server := testmcp.New(era, toolList)
	w.Handle(url, server.ServeHTTP)
	return server
}

// attest returns an attestation whose document is served.
func (w *world) attest(typ, content string) jsondoc.Value {
	url := "https://reports.example/" + string(catalog.Sum([]byte(content)))
	w.Put(url, content)
	return testpub.Attestation(typ, url, content)
}

// publish serves acme.example's manifest, and signs each entry that has no trust manifest yet.
func (w *world) publish(entries ...jsondoc.Value) {
	entries = slices.Clone(entries)
	for i, e := range entries {
		if e.Get("trustManifests") == "" {
			entries[i] = w.acme.Sign(catalog.AICatalog, e)
		}
	}
	w.Put("https://acme.example/.well-known/ard.json", string(testpub.Manifest(entries...)))
}

// A process is a running service.
type process struct {
	tb     testing.TB
	cmd    *exec.Cmd
	url    string
	token  string
	client *http.Client
	// logPath is a file, so that a benchmark's process does not pay for reading the log.
	logPath string
	exited  chan struct{}
}

// launch starts a program, and waits until it logs its address.
func launch(tb testing.TB, env []string, program string, args ...string) *process {
	tb.Helper()
	return launchIn(tb, "", env, program, args...)
}

func launchIn(tb testing.TB, dir string, env []string, program string, args ...string) *process {
	tb.Helper()
	p := &process{
		tb: tb, cmd: exec.Command(program, args...), exited: make(chan struct{}),
		client:  &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
		logPath: filepath.Join(tb.TempDir(), "log"),
	}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(tb, err)
	defer log.Close()
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, tokenVariable+"=") })
	inherited = append(inherited, "HOME="+tb.TempDir())
	p.cmd.Dir, p.cmd.Env, p.cmd.Stderr = dir, append(inherited, env...), log
	for _, variable := range env {
		if token, ok := strings.CutPrefix(variable, tokenVariable+"="); ok {
			p.token = strings.TrimSpace(token)
		}
	}
	check(tb, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // stop reports the status
		close(p.exited)
	}()
	tb.Cleanup(p.stop)
	p.url = "http://" + p.awaitLog(`"msg":"listening"`).Get("addr").Text()
	return p
}

// begin starts a gate that refreshes all the time, and does not wait for it to be ready.
func (w *world) begin(args ...string) *process {
	w.tb.Helper()
	defaults := []string{"--policy", w.policy, "--listen", "127.0.0.1:0", "--refresh", "50ms"}
	return launch(w.tb, w.env, "ardgate", slices.Concat(w.flags, defaults, args)...)
}

func (w *world) start(args ...string) *process {
	w.tb.Helper()
	p := w.begin(args...)
	p.awaitLog(`"msg":"ready"`)
	return p
}

// loopbackTLS returns the settings of a server on loopback.
func (w *world) loopbackTLS() *tls.Config {
	key := testpub.NewKey(w.tb)
	certificate := w.CA.Issue(key.Public(), &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
	})
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}}}
}

// startTLS starts a gate that serves https, from one file that has a byte order mark.
func (w *world) startTLS(args ...string) *process {
	own := w.loopbackTLS().Certificates[0]
	der, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	check(w.tb, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...)
	path := filepath.Join(w.tb.TempDir(), "tls.pem")
	check(w.tb, os.WriteFile(path, append([]byte("\ufeff"), both...), 0o600))

	g := w.start(append(args, "--tls-cert", path, "--tls-key", path)...)
	g.url = strings.Replace(g.url, "http:", "https:", 1)
	g.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: w.Config().RootCAs}}
	return g
}

// stop sends SIGTERM, after which the process must end well.
func (p *process) stop() {
	p.client.CloseIdleConnections()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	<-p.exited
	log := p.log()
	if !p.cmd.ProcessState.Success() || strings.Contains(log, "panic") || p.tb.Failed() {
		p.tb.Errorf("%v, and the log ends:\n%s", p.cmd.ProcessState, log[max(0, len(log)-800):])
	}
}

func (p *process) log() string {
	log, err := os.ReadFile(p.logPath)
	check(p.tb, err)
	return string(log)
}

// awaitLog returns the first line of the log that has all these parts.
func (p *process) awaitLog(parts ...string) (found jsondoc.Value) {
	p.tb.Helper()
	eventually(p.tb, fmt.Sprint("the log has ", parts), func() bool {
		for line := range strings.Lines(p.log()) {
			doc, err := jsondoc.Parse([]byte(line))
			if err == nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
				found = doc.Root
				return true
			}
		}
		select {
		case <-p.exited:
			p.tb.Fatalf("the process ended before it logged %s", parts)
		default:
		}
		return false
	})
	return found
}

// A reply is an HTTP answer. Its JSON is absent if the body is something else.
type reply struct {
	jsondoc.Value
	status int
	header http.Header
	body   string
}

// open sends a GET or, with a body, a POST. header alternates names and values.
func (p *process) open(ctx context.Context, path, body string, header ...string) (*http.Response, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(ctx, method, p.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if p.token != "" {
		req.Header.Set("Authorization", "Bearer "+p.token)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	return p.client.Do(req)
}

// do returns the status 0 if there is no whole answer.
func (p *process) do(path, body string, header ...string) reply {
	resp, err := p.open(p.tb.Context(), path, body, header...)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	doc, _ := jsondoc.Parse(data)
	return reply{doc.Root, resp.StatusCode, resp.Header, string(data)}
}

// mcp sends a request of the stateless era. name is a tool's, or "".
func (p *process) mcp(identifier, method, name string, header ...string) reply {
	body, header := mcpRequest(method, name, header...)
	return p.do("/mcp/"+identifier, body, header...)
}

func mcpRequest(method, name string, header ...string) (string, []string) {
	params := `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
		`"io.modelcontextprotocol/clientCapabilities":{}}`
	header = append([]string{"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", method}, header...)
	if name != "" {
		params += `,"name":"` + name + `","arguments":{"city":"Secretville"}`
		header = append(header, "Mcp-Name", name)
	}
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{` + params + `}}`, header
}

func (p *process) call(identifier string, header ...string) reply {
	return p.mcp(identifier, "tools/call", "forecast", header...)
}

const sendMessage = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"text":"Secretville"}}`

// outcome returns the status, and the reason if there is one: "403 withdrawn".
func (r reply) outcome() string {
	reason := cmp.Or(r.Get("error", "data", "reason").Text(), r.Get("reason").Text())
	return strings.TrimSpace(fmt.Sprint(r.status, " ", reason))
}

func (r reply) want(tb testing.TB, outcome string) reply {
	tb.Helper()
	if r.outcome() != outcome {
		tb.Errorf("got %d %.500s, want %s", r.status, r.body, outcome)
	}
	return r
}

// identifiers returns those in an answer of the registry, sorted.
func (r reply) identifiers() string {
	var all []string
	for e := range cmp.Or(r.Get("results"), r.Get("items")).Elements() {
		all = append(all, e.Get("identifier").Text())
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func (p *process) search(text, filter string) reply {
	return p.do("/search", fmt.Sprintf(`{"query": {"text": %s, "filter": {%s}}}`, jsondoc.String(text), filter))
}

// metric returns the value of one series.
func (p *process) metric(series string) float64 {
	for line := range strings.Lines(p.do("/metrics", "").body) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), series+" "); ok {
			n, _ := strconv.ParseFloat(value, 64)
			return n
		}
	}
	return 0
}

// awaitRefreshes waits until n more attempts to read a source have had an outcome.
func (p *process) awaitRefreshes(outcome string, n float64) {
	p.tb.Helper()
	series := `ardgate_refreshes_total{outcome="` + outcome + `"}`
	target := p.metric(series) + n
	eventually(p.tb, "sources are tried again", func() bool { return p.metric(series) >= target })
}

// stream opens an event stream, and reads its first line. ended is closed at its end.
func (p *process) stream(path, body string, header ...string) (ended chan struct{}) {
	p.tb.Helper()
	resp, err := p.open(p.tb.Context(), path, body, header...) //nolint:bodyclose // the goroutine does
	check(p.tb, err)
	events := bufio.NewReader(resp.Body)
	_, err = events.ReadString('\n')
	if err != nil || resp.StatusCode != http.StatusOK {
		p.tb.Fatal(resp.Status, err)
	}
	ended = make(chan struct{})
	go func() {
		defer close(ended)
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, events)
	}()
	return ended
}

// endlessEvents answers with one event, and then stays open.
func endlessEvents(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	testmcp.Events(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
	<-r.Context().Done()
}

// A latch holds requests until it is opened.
type latch struct {
	reached, opened chan struct{}
	reach, open     func()
}

func newLatch(tb testing.TB) *latch {
	l := &latch{reached: make(chan struct{}), opened: make(chan struct{})}
	l.reach = sync.OnceFunc(func() { close(l.reached) })
	l.open = sync.OnceFunc(func() { close(l.opened) })
	tb.Cleanup(l.open)
	return l
}

func (l *latch) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	l.reach()
	<-l.opened
	testmcp.JSON(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
}
