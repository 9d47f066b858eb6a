package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// HasLost reports whether err, which is all that came of a request in a session, says that
// the server does not know the session. If so the server has not run the request.
//
// The specification asks for status 404. Other answers could also be a tool's own, after it
// has run, so they count only if the server refuses a ping in the same way.
func (s *Server) HasLost(ctx context.Context, session Session, err error) bool {
	e, answered := errors.AsType[*StatusError](err)
	if !answered || session.ID == "" || wire.Code(e.Object) == wire.CodeMethodNotFound {
		return false
	}
	isGone := e.Status == http.StatusNotFound || e.Status == http.StatusGone
	switch {
	case isGone && (e.Object == jsondoc.Absent || e.mentionsSession()):
	case isGone, e.Status == http.StatusBadRequest, e.Status == http.StatusUnauthorized, e.mentionsSession():
		_, err := s.Call(Unattended(ctx), session, wire.Ping, jsondoc.Absent)
		if other, answered := errors.AsType[*StatusError](err); !answered || !e.isLike(other) {
			return false
		}
	default:
		return false
	}
	return true
}

func (e *StatusError) mentionsSession() bool {
	words := strings.ToLower(e.detail() + string(e.Object.Get("data")))
	return strings.Contains(words, "session") || strings.Contains(words, "initializ")
}

// isLike reports whether two refusals have one cause. A plain body may hold a time or a trace id.
func (e *StatusError) isLike(other *StatusError) bool {
	return e.Status == other.Status && e.mentionsSession() == other.mentionsSession() &&
		wire.Code(e.Object) == wire.Code(other.Object) && e.Object.Get("message") == other.Object.Get("message")
}

var errMayHaveRun = errors.New("the connection broke, and the request is not sent again, since it may have run")

// withoutReplay returns a request that net/http cannot send again once it has gone unanswered.
// It would after some resets of an HTTP/2 stream, and over HTTP/1 if a header has an idempotency key.
// A redirect or a challenge is an answer, so the body can still follow those.
func withoutReplay(req *http.Request) *http.Request {
	var isUnanswered atomic.Bool
	trace := &httptrace.ClientTrace{
		WroteHeaderField: func(name string, _ []string) {
			if name == ":method" || strings.HasSuffix(name, "Idempotency-Key") {
				isUnanswered.Store(true)
			}
		},
		GotFirstResponseByte: func() { isUnanswered.Store(false) },
	}
	getBody := req.GetBody
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), trace))
	req.GetBody = func() (io.ReadCloser, error) {
		if isUnanswered.Load() {
			return nil, errMayHaveRun
		}
		return getBody()
	}
	return req
}
