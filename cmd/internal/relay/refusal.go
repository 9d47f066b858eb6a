package relay

import (
	"errors"
	"net/http"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// The reasons that a relay gives, beside those of a verdict or a denial.
const (
	ReasonToolChanged    = "tool_changed"
	ReasonToolUnapproved = "tool_unapproved"
	ReasonToolDenied     = "tool_denied"

	ReasonBadMessage    = "bad_message"
	ReasonLimit         = "limit_exceeded"
	ReasonUnavailable   = "unavailable"
	ReasonTimeout       = "timeout"
	ReasonUnauthorized  = "unauthorized"
	ReasonServerRefused = "server_refused"
	ReasonMoved         = "endpoint_moved"
	ReasonSessionEnded  = "session_ended"
)

// A Refusal says why a request was not relayed.
type Refusal struct {
	// Reason is for programs, and Message for a person.
	Reason, Message string
	// Outage says that something could not be had, so a later try may succeed.
	Outage bool
}

func (r *Refusal) Error() string { return r.Message }

// Status returns 403 or 503, which is also the code of the JSON-RPC error.
func (r *Refusal) Status() int {
	if r.Outage {
		return http.StatusServiceUnavailable
	}
	return http.StatusForbidden
}

// ErrReplaced ends a call or a stream whose release is no longer allowed, though another is.
var ErrReplaced = &Refusal{Reason: ReasonMoved, Outage: true, Message: "another release has taken over; try again"}

var (
	errMoved   = &Refusal{Reason: ReasonMoved, Outage: true, Message: "a new release has moved the server; try again"}
	errClosing = &Refusal{Reason: ReasonUnavailable, Outage: true, Message: "the relay is shutting down"}
)

// A badMessage is a client's message that cannot be checked.
type badMessage struct {
	code int
	err  error
}

func (b *badMessage) Error() string { return b.err.Error() }
func (b *badMessage) Unwrap() error { return b.err }

func invalid(err error) error { return &badMessage{wire.CodeInvalidRequest, err} }

// parse reads a client's packet. With an error it returns the ids to answer.
func parse(data []byte) (wire.Packet, error) {
	packet, err := wire.Parse(data)
	if malformed, ok := errors.AsType[*wire.ParseError](err); ok {
		return malformed.Guess, &badMessage{malformed.Code, malformed.Err}
	}
	return packet, nil
}

func tooBusy(bound limit.Count) error {
	return &Refusal{Reason: ReasonLimit, Outage: true, Message: bound.Exceeded().Error()}
}

// A failure is an error as the client is told of it.
type failure struct {
	status  int // of HTTP
	object  jsondoc.Value
	outcome Outcome
}

func failureOf(err error) failure {
	describe := func(status, code int, reason string, outcome Outcome) failure {
		// Clients show the message, and it may quote a manifest or a server.
		message := "ardsign: " + text.Safe(problem.Describe(err))
		return failure{status, wire.ErrorObject(code, reason, message), outcome}
	}
	const outage = http.StatusServiceUnavailable

	if errors.Is(err, errSessionEnded) || errors.Is(err, errSessionLost) {
		return describe(http.StatusNotFound, wire.CodeInvalidRequest, ReasonSessionEnded, OutcomeRefused)
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return describe(refusal.Status(), refusal.Status(), refusal.Reason, OutcomeRefused)
	}
	if bad, ok := errors.AsType[*badMessage](err); ok {
		if limit.BytesInFlight.Met(err) {
			return describe(http.StatusTooManyRequests, outage, ReasonLimit, OutcomeRefused)
		}
		if limit.Message.Met(err) {
			return describe(http.StatusRequestEntityTooLarge, bad.code, ReasonLimit, OutcomeRefused)
		}
		return describe(http.StatusBadRequest, bad.code, ReasonBadMessage, OutcomeRefused)
	}
	if _, ok := errors.AsType[*stall.Error](err); ok {
		return describe(http.StatusGatewayTimeout, outage, ReasonTimeout, OutcomeFailed)
	}
	answer, answered := errors.AsType[*upstream.StatusError](err)
	switch {
	case limit.Is(err):
		return describe(http.StatusBadGateway, outage, ReasonLimit, OutcomeFailed)
	case !answered || answer.Status < http.StatusBadRequest:
	case answer.Status == http.StatusUnauthorized:
		// The credential is the relay's. Status 401 would make the client look for one of its own.
		return describe(http.StatusBadGateway, answer.Status, ReasonUnauthorized, OutcomeFailed)
	case answer.Object != jsondoc.Absent:
		return failure{answer.Status, answer.Object, OutcomeError}
	case answer.Status == http.StatusTooManyRequests:
		return describe(answer.Status, outage, ReasonUnavailable, OutcomeFailed)
	case answer.Status < http.StatusInternalServerError:
		// Clients act on these: 400 by trying the older era, 404 by starting a new session.
		return describe(answer.Status, wire.CodeInvalidRequest, ReasonServerRefused, OutcomeFailed)
	}
	return describe(http.StatusBadGateway, outage, ReasonUnavailable, OutcomeFailed)
}

func (f failure) reason() string {
	if f.outcome == OutcomeError {
		return "" // the object is the server's
	}
	return f.object.Get("data", "reason").Text()
}

// answers returns the error for each request in a packet or, if the packet holds
// none that can be made out, one error without an id.
func (f failure) answers(packet wire.Packet) wire.Packet {
	responses := wire.Packet{Batch: packet.Batch}
	for _, m := range packet.Messages {
		isAnswer := m.IsResponse() && (m.Result != jsondoc.Absent || m.Error != jsondoc.Absent)
		if m.ID != jsondoc.Absent && !isAnswer {
			responses.Messages = append(responses.Messages, wire.Error(m.ID, f.object))
		}
	}
	if len(responses.Messages) == 0 {
		return wire.Single(wire.Error(jsondoc.Absent, f.object))
	}
	return responses
}
