package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// ErrNoAnswer is the error for a reply that ends before its response.
var ErrNoAnswer = errors.New("the server closed the connection without an answer")

// A Session holds what makes a request part of a conversation.
type Session struct {
	// ID is the server's, and "" if it gave none.
	ID      string
	Version string
	// Meta holds the version and the capabilities that each request repeats, in
	// the era without initialize. It is absent in the other.
	Meta jsondoc.Value
}

// SessionOf returns the session of a client's message.
func SessionOf(header http.Header, m wire.Message) Session {
	session := Session{ID: header.Get(wire.HeaderSession), Version: header.Get(wire.HeaderVersion)}
	if m.Version() != "" {
		session.Meta = m.Params.Get("_meta").Filter(func(name string) bool {
			return name == wire.MetaVersion || name == wire.MetaClient || name == wire.MetaCapabilities
		})
	}
	return session
}

// Header returns new headers for a request in the session.
func (s Session) Header() http.Header {
	header := http.Header{}
	if s.ID != "" {
		header.Set(wire.HeaderSession, s.ID)
	}
	if s.Version != "" {
		header.Set(wire.HeaderVersion, s.Version)
	}
	return header
}

// ownPrefix starts the id of each request that the relay makes for itself.
const ownPrefix = "ardsign-"

func isOwn(id jsondoc.Value) bool { return strings.HasPrefix(id.Text(), ownPrefix) }

// NewRequest returns a request of the relay's own, under an id that no client uses.
func (s Session) NewRequest(method string, params jsondoc.Value) Request {
	m := wire.Request(jsondoc.String(ownPrefix+rand.Text()), method, params.Set("_meta", s.Meta))
	header := s.Header()
	if s.Meta != jsondoc.Absent {
		wire.Mirror(header, m, nil)
	}
	return Request{Method: http.MethodPost, Header: header, Packet: wire.Single(m)}
}

// Call makes a request of the relay's own, and returns its result. An error
// response is a [*StatusError].
func (s *Server) Call(
	ctx context.Context, session Session, method string, params jsondoc.Value,
) (jsondoc.Value, error) {
	return s.call(ctx, &session, method, params)
}

// Initialize starts a session, and returns it with the server's result.
func (s *Server) Initialize(ctx context.Context, params jsondoc.Value) (Session, jsondoc.Value, error) {
	var session Session
	result, err := s.call(ctx, &session, wire.Initialize, params)
	if err != nil {
		return Session{}, jsondoc.Absent, err
	}
	session.Version = result.Get("protocolVersion").Text()
	return session, result, s.post(ctx, session, wire.Request(jsondoc.Absent, wire.Initialized, jsondoc.Absent))
}

// End tells the server that a session is over. It is a courtesy, so it waits
// only briefly and cannot fail.
func (s *Server) End(ctx context.Context, session Session) {
	if session.ID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	reply, err := s.Send(ctx, Request{Method: http.MethodDelete, Header: session.Header()})
	if err == nil {
		reply.Close()
	}
}

// post sends a message that gets no response.
func (s *Server) post(ctx context.Context, session Session, m wire.Message) error {
	reply, err := s.Send(ctx, Request{Method: http.MethodPost, Header: session.Header(), Packet: wire.Single(m)})
	if err != nil {
		return err
	}
	reply.discard()
	return nil
}

// call also gives a session its id, if the request is initialize.
func (s *Server) call(
	ctx context.Context, session *Session, method string, params jsondoc.Value,
) (jsondoc.Value, error) {
	request := session.NewRequest(method, params)
	id := wire.Key(request.Packet.Messages[0].ID)
	reply, err := s.Send(ctx, request)
	if err != nil {
		return jsondoc.Absent, err
	}
	if method == wire.Initialize {
		session.ID = reply.Session
	}
	stream := s.Resumable(ctx, *session, reply)
	defer stream.Close()

	var tally Tally
	for {
		part, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return jsondoc.Absent, ErrNoAnswer
		}
		if err == nil {
			err = tally.Add(part)
		}
		if err != nil {
			return jsondoc.Absent, err
		}
		stall.Progress(ctx)
		for _, m := range part.Messages {
			switch {
			case m.IsRequest():
				// If this fails, the server's silence will say so.
				_ = s.post(ctx, *session, decline(m))
			case m.Error != jsondoc.Absent && (m.ID == jsondoc.Absent || wire.Key(m.ID) == id):
				return jsondoc.Absent, &StatusError{Status: http.StatusOK, Object: m.Error}
			case m.IsResponse() && wire.Key(m.ID) == id:
				return m.Result, nil
			}
		}
	}
}

// decline answers a server's request when no client stands behind the relay's own.
func decline(request wire.Message) wire.Message {
	if request.Method == wire.Ping {
		return wire.Result(request.ID, "{}")
	}
	return wire.Error(request.ID, wire.ErrorObject(wire.CodeMethodNotFound, "", "this client only lists tools"))
}

// A Tally bounds what a server may send before its answer.
type Tally struct {
	messages int
	bytes    int64
}

// Add counts a part, and fails past a limit.
func (t *Tally) Add(part Part) error {
	t.messages += max(len(part.Messages), 1)
	t.bytes += int64(part.Size)
	switch {
	case t.messages > limit.AnswerMessages.Max:
		return limit.AnswerMessages.Exceeded()
	case t.bytes > limit.Answer.Max:
		return limit.Answer.Exceeded()
	}
	return nil
}
