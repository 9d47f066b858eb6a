package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// probeTime bounds a request that only finds something out, since a server may ignore it.
const probeTime = 10 * time.Second

// HasLost reports whether the server has lost a session, given err, which is all that came of a
// request in it. isUnrun says that the server has certainly not run that request.
//
// Any answer, even the specification's status 404, could be a tool's own after it has run.
// So it counts only if the server refuses a harmless request too.
func (s *Server) HasLost(ctx context.Context, session Session, err error) (isLost, isUnrun bool) {
	e := suspectIn(err)
	if e == nil || session.ID == "" {
		return false, false
	}
	other := s.probe(ctx, session, e.pointsAtSession())
	return other != nil, other != nil && e.isTurnedAway() && e.isLike(other)
}

// CheckSession returns the refusal that shows a session to be lost, or nil.
func (s *Server) CheckSession(ctx context.Context, session Session) *StatusError {
	return s.probe(ctx, session, true)
}

// probe is [Server.CheckSession]. A ping does not settle it: some servers
// refuse every ping, and some answer one without a session.
func (s *Server) probe(ctx context.Context, session Session, doubtsPing bool) *StatusError {
	ask := func(method string) *StatusError {
		ctx, cancel := context.WithTimeout(Unattended(ctx), probeTime)
		defer cancel()
		_, err := s.Call(ctx, session, method, jsondoc.Absent)
		return suspectIn(err)
	}
	ping := ask(wire.Ping)
	if ping == nil && !doubtsPing {
		return nil
	}
	list := ask(wire.ListTools)
	if list == nil || ping == nil && !list.pointsAtSession() {
		return nil
	}
	return list
}

// suspectIn returns the refusal in err if that may be for want of a session, or else nil.
func suspectIn(err error) *StatusError {
	e, answered := errors.AsType[*StatusError](err)
	if !answered {
		return nil
	}
	isOrdinary := e.Status == http.StatusOK || e.isBusy() || wire.Code(e.Object) == wire.CodeMethodNotFound
	if isOrdinary && !e.mentionsSession() {
		return nil
	}
	return e
}

func (e *StatusError) isBusy() bool {
	return e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests ||
		e.Status >= http.StatusBadGateway
}

func (e *StatusError) words() string {
	return strings.ToLower(e.detail() + string(e.Object.Get("data")))
}

func (e *StatusError) mentionsSession() bool {
	return strings.Contains(e.words(), "session") || strings.Contains(e.words(), "initializ")
}

func (e *StatusError) pointsAtSession() bool {
	isGone := e.Status == http.StatusNotFound || e.Status == http.StatusGone
	return isGone || e.Status == http.StatusBadRequest || e.mentionsSession()
}

var unknownWords = lazy.Regexp(`unknown|valid\b|expired|missing|no (such|active|session)|not (found|exist|init)`)

// isTurnedAway reports whether a refusal is one that comes before any work, and not from a failure in its midst.
func (e *StatusError) isTurnedAway() bool {
	saysUnknown := e.mentionsSession() && unknownWords().MatchString(e.words())
	isInternal := wire.Code(e.Object) == wire.CodeInternal
	if e.Status >= http.StatusBadRequest && e.Status < http.StatusInternalServerError {
		return saysUnknown || !isInternal
	}
	return saysUnknown && !isInternal
}

// isLike reports whether two refusals have one cause. Their words may hold a time or a request's id.
func (e *StatusError) isLike(other *StatusError) bool {
	isPlain := e.mentionsSession() || e.Status == http.StatusNotFound
	return e.Status == other.Status && wire.Code(e.Object) == wire.Code(other.Object) &&
		e.mentionsSession() == other.mentionsSession() &&
		(isPlain || e.Object.Get("message") == other.Object.Get("message"))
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
