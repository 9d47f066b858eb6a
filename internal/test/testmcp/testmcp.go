// Package testmcp is an MCP server for tests, which speaks either era or the SSE
// transport, and will also say what is wrong.
package testmcp

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// An Era is a way to speak MCP.
type Era string

// The eras.
const (
	Stateless Era = "2026-07-28"
	Sessions  Era = "2025-11-25"
	SSE       Era = "2024-11-05"
)

// Eras lists them all.
var Eras = []Era{Stateless, Sessions, SSE}

// Endpoint returns the endpoint of a server of this era at a URL.
func (e Era) Endpoint(url string) card.Endpoint {
	if e == SSE {
		return card.Endpoint{Protocol: card.ProtocolMCP, Transport: card.SSE, URL: url}
	}
	return card.Endpoint{Protocol: card.ProtocolMCP, Transport: card.StreamableHTTP, URL: url}
}

// A Server lists what it is given, and answers a call with "called NAME". Set
// its fields before the first request.
type Server struct {
	Era Era
	// PageSize, if set, splits each list into pages.
	PageSize int
	// Forgetful keeps no record of requests, for a test that makes millions.
	Forgetful bool

	mu       sync.Mutex
	list     jsondoc.Value
	hooks    map[string]Hook
	requests []Request
	sessions map[string]bool
	streams  []*stream
}

// A Hook answers a message in place of the server. Over SSE it answers the POST.
type Hook func(w http.ResponseWriter, r *http.Request, m wire.Message)

// A Request is a message that the server was sent.
type Request struct {
	wire.Message
	Header http.Header
}

// A stream is open for the server's own messages.
type stream struct {
	session      string
	subscription jsondoc.Value
	messages     chan string
	done         <-chan struct{}
}

// New returns a server that lists what a tool list holds.
func New(era Era, list string) *Server {
	return &Server{Era: era, list: jsondoc.Value(list), hooks: map[string]Hook{}, sessions: map[string]bool{}}
}

// SetList changes what the server lists, and tells nobody.
func (s *Server) SetList(list string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = jsondoc.Value(list)
}

// On sets the hook for a method or, if hook is nil, removes it.
func (s *Server) On(method string, hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks[method] = hook
}

// Forget ends every session, as a restart would.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.sessions)
}

// Requests returns the messages of one method that the server was sent.
func (s *Server) Requests(method string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool { return r.Method != method })
}

// Streams returns how many streams are open for the server's own messages.
func (s *Server) Streams() int { return len(s.openStreams()) }

func (s *Server) openStreams() []*stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.streams)
}

// Notify sends a notification on every open stream.
func (s *Server) Notify(method string) {
	for _, st := range s.openStreams() {
		st.send(string(notification(method, st.subscription).JSON))
	}
}

// Broadcast sends any text on every open stream.
func (s *Server) Broadcast(message string) {
	for _, st := range s.openStreams() {
		st.send(message)
	}
}

func notification(method string, subscription jsondoc.Value) wire.Message {
	meta := jsondoc.Absent.Set(wire.MetaSubscription, subscription)
	return wire.Request(jsondoc.Absent, method, jsondoc.Absent.Set("_meta", meta))
}

func (st *stream) send(message string) {
	select {
	case st.messages <- message:
	case <-st.done:
	}
}

// JSON answers with one body.
func JSON(w http.ResponseWriter, body string) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, body)
}

// Events starts an event stream if need be, and sends an event for each message.
func Events(w http.ResponseWriter, messages ...string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, message := range messages {
		fmt.Fprintf(w, "data: %s\n\n", message)
	}
	_ = http.NewResponseController(w).Flush()
}

// Hang is a hook that never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ wire.Message) { <-r.Context().Done() }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	session := r.Header.Get(wire.HeaderSession) + r.URL.Query().Get("session")
	s.mu.Lock()
	known := s.sessions[session]
	if r.Method == http.MethodDelete {
		delete(s.sessions, session)
	}
	s.mu.Unlock()

	switch {
	case session != "" && !known && s.Era != Stateless:
		http.NotFound(w, r)
	case r.Method == http.MethodPost && (s.Era != SSE || known):
		s.post(w, r, session)
	case r.Method == http.MethodGet && s.Era == SSE:
		session = s.newSession()
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: ?session=%s\n\n", session)
		s.serveStream(w, r, &stream{session: session})
	case r.Method == http.MethodGet && known:
		s.serveStream(w, r, &stream{session: session})
	case !known:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

func (s *Server) newSession() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	session := rand.Text()
	s.sessions[session] = true
	return session
}

func (s *Server) serveStream(w http.ResponseWriter, r *http.Request, st *stream, first ...string) {
	st.messages, st.done = make(chan string), r.Context().Done()
	s.mu.Lock()
	s.streams = append(s.streams, st)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.streams = slices.DeleteFunc(s.streams, func(other *stream) bool { return other == st })
	}()
	Events(w, first...)
	for {
		select {
		case message := <-st.messages:
			Events(w, message)
		case <-st.done:
			return
		}
	}
}

func (s *Server) post(w http.ResponseWriter, r *http.Request, session string) {
	body, _ := io.ReadAll(r.Body)
	packet, err := wire.Parse(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	first := packet.Messages[0]
	hook := s.record(packet, r.Header)
	switch {
	case hook != nil:
		hook(w, r, first)
		return
	case s.Era == Stateless && first.Version() == "":
		http.Error(w, "no protocol version", http.StatusBadRequest)
		return
	case s.Era == Stateless && first.Method == wire.Listen:
		s.serveStream(w, r, &stream{subscription: first.ID}, string(notification(wire.Acknowledged, first.ID).JSON))
		return
	case s.Era == Sessions && first.Method == wire.Initialize:
		w.Header().Set(wire.HeaderSession, s.newSession())
	case s.Era == Sessions && session == "":
		http.Error(w, "initialize first", http.StatusBadRequest)
		return
	}

	responses := wire.Packet{Batch: packet.Batch}
	for _, m := range packet.Messages {
		if m.IsRequest() {
			responses.Messages = append(responses.Messages, s.answer(m))
		}
	}
	if len(responses.Messages) > 0 && s.Era != SSE {
		JSON(w, responses.String())
		return
	}
	for _, st := range s.openStreams() {
		if st.session == session && len(responses.Messages) > 0 {
			st.send(responses.String())
		}
	}
	w.WriteHeader(http.StatusAccepted)
}

// record returns the hook for the packet's first message, or nil.
func (s *Server) record(packet wire.Packet, header http.Header) Hook {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range packet.Messages {
		if !s.Forgetful {
			s.requests = append(s.requests, Request{m, header})
		}
	}
	return s.hooks[packet.Messages[0].Method]
}

func (s *Server) answer(m wire.Message) wire.Message {
	s.mu.Lock()
	list := s.list
	s.mu.Unlock()

	greeting := jsondoc.Value(`{"capabilities":{"tools":{}},"serverInfo":{"name":"test","version":"1"}}`).
		Set("instructions", list.Get("instructions"))
	version := jsondoc.String(string(s.Era))
	switch {
	case m.Method == wire.Initialize:
		return wire.Result(m.ID, greeting.Set("protocolVersion", version))
	case m.Method == wire.Discover && s.Era == Stateless:
		return wire.Result(m.ID, greeting.Set("supportedVersions", jsondoc.Array(version)))
	case m.Method == wire.ListTools:
		return wire.Result(m.ID, s.page(list, "tools", m))
	case m.Method == wire.ListPrompts && list.Get("prompts") != jsondoc.Absent:
		return wire.Result(m.ID, s.page(list, "prompts", m))
	case m.Method == wire.CallTool, m.Method == wire.GetPrompt, m.Method == wire.Complete:
		content := jsondoc.Absent.SetText("type", "text").SetText("text", "called "+m.Name())
		return wire.Result(m.ID, jsondoc.Absent.Set("content", jsondoc.Array(content)))
	case m.Method == wire.Ping:
		return wire.Result(m.ID, "{}")
	}
	return wire.Error(m.ID, wire.ErrorObject(wire.CodeMethodNotFound, "", "no such method"))
}

func (s *Server) page(list jsondoc.Value, member string, m wire.Message) jsondoc.Value {
	start, _ := strconv.Atoi(m.Params.Get("cursor").Text())
	rest := slices.Collect(list.Get(member).Elements())[start:]
	if s.PageSize == 0 || len(rest) <= s.PageSize {
		return jsondoc.Absent.Set(member, jsondoc.Array(rest...))
	}
	page := jsondoc.Absent.Set(member, jsondoc.Array(rest[:s.PageSize]...))
	return page.SetText("nextCursor", strconv.Itoa(start+s.PageSize))
}

// PeekBody returns the body of a request, which can then be read again.
func PeekBody(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return string(body)
}
