package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// The waits before a stream is resumed: if the server names none, and at least.
const (
	defaultRetry  = 250 * time.Millisecond
	shortestRetry = 10 * time.Millisecond
)

// A Stream is a reply that carries on after its connection ends. A server with
// sessions may close a connection at any time once it has sent an event id.
type Stream struct {
	ctx     context.Context
	server  *Server
	session Session
	reply   *Reply

	lastEvent string
	retry     time.Duration
	finished  bool
}

// Resumable returns reply as a stream, which takes over closing it.
func (s *Server) Resumable(ctx context.Context, session Session, reply *Reply) *Stream {
	// The era without sessions has no resumption.
	finished := session.Meta != jsondoc.Absent
	return &Stream{ctx: ctx, server: s, session: session, reply: reply, retry: defaultRetry, finished: finished}
}

// Next is [Reply.Next] across connections.
func (s *Stream) Next() (Part, error) {
	for {
		part, err := s.reply.Next()
		if err == nil {
			s.note(part)
			return part, nil
		}
		if !s.canResume(err) {
			return Part{}, err
		}
		if resumeErr := s.resume(); resumeErr != nil {
			if errors.Is(err, io.EOF) {
				err = ErrNoAnswer
			}
			return Part{}, explain(s.ctx, err)
		}
	}
}

func (s *Stream) note(part Part) {
	if part.EventID != "" {
		s.lastEvent = part.EventID
	}
	if part.Retry > 0 {
		s.retry = max(part.Retry, shortestRetry)
	}
}

func (s *Stream) canResume(err error) bool {
	_, malformed := errors.AsType[*wire.ParseError](err)
	return s.lastEvent != "" && !s.finished && s.ctx.Err() == nil && !malformed && !limit.Is(err)
}

func (s *Stream) resume() (err error) {
	for range limit.Retries.Max {
		select {
		case <-time.After(s.retry):
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
		header := s.session.Header()
		header.Set(wire.HeaderLastEvent, s.lastEvent)
		var reply *Reply
		reply, err = s.server.Send(s.ctx, Request{Method: http.MethodGet, Header: header})
		if err == nil {
			s.reply.Close()
			s.reply = reply
			return nil
		}
		if _, refused := errors.AsType[*StatusError](err); refused {
			return err
		}
	}
	return err
}

// Finish says that nothing more is awaited, so that the stream ends with its connection.
func (s *Stream) Finish() { s.finished = true }

// Close releases the stream's connection.
func (s *Stream) Close() { s.reply.Close() }
