package a2a

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// A failure is an answer of the gate's own.
type failure struct {
	status          int
	reason, message string
}

func fail(status int, reason, format string, args ...any) *failure {
	return &failure{status, reason, fmt.Sprintf(format, args...)}
}

func (f *failure) Error() string { return f.message }

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if refusal, ok := errors.AsType[*relay.Refusal](err); ok {
		return &failure{refusal.Status(), refusal.Reason, refusal.Message}
	}
	// The URL in a client's error holds the request's arguments.
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	cause := problem.Describe(err)
	return fail(http.StatusBadGateway, relay.ReasonUnavailable, "the agent cannot be reached: %s", cause)
}

func (f *failure) outcome() relay.Outcome {
	if f.status < http.StatusInternalServerError {
		return relay.OutcomeRefused
	}
	return relay.OutcomeFailed
}

// WriteError answers a request that is not relayed at all, and returns the request's JSON, if any.
func WriteError(w http.ResponseWriter, r *http.Request, status int, reason, message string) jsondoc.Value {
	// A JSON-RPC client matches an error to its call by the id.
	body, _ := readBody(r)
	doc, _ := jsondoc.ParseUTF8(body)
	(&failure{status, reason, message}).write(w, doc.Root.Get("id"))
	return doc.Root
}

// statusNames are google.rpc.Code's names for the statuses that the gate answers with.
var statusNames = map[int]string{
	http.StatusBadRequest:            "INVALID_ARGUMENT",
	http.StatusForbidden:             "PERMISSION_DENIED",
	http.StatusNotFound:              "NOT_FOUND",
	http.StatusMethodNotAllowed:      "UNIMPLEMENTED",
	http.StatusRequestEntityTooLarge: "RESOURCE_EXHAUSTED",
	http.StatusTooManyRequests:       "RESOURCE_EXHAUSTED",
	http.StatusBadGateway:            "UNAVAILABLE",
	http.StatusServiceUnavailable:    "UNAVAILABLE",
	http.StatusGatewayTimeout:        "DEADLINE_EXCEEDED",
}

// write answers a JSON-RPC request, which has an id, with a JSON-RPC error, and
// any other with the google.rpc.Status of HTTP+JSON. Both have data.reason.
func (f *failure) write(w http.ResponseWriter, id jsondoc.Value) {
	body := jsondoc.Absent.Set("code", jsondoc.Int(int64(f.status))).SetText("message", text.Safe(f.message))
	body = body.Set("data", jsondoc.Absent.SetText("reason", f.reason))

	var answer jsondoc.Value
	if id != jsondoc.Absent {
		answer = answer.SetText("jsonrpc", "2.0").Set("id", id)
	} else {
		info := jsondoc.Absent.SetText("@type", "type.googleapis.com/google.rpc.ErrorInfo")
		info = info.SetText("reason", strings.ToUpper(f.reason)).SetText("domain", "ardgate")
		body = body.SetText("status", statusNames[f.status]).Set("details", jsondoc.Array(info))
	}
	w.Header().Set("Content-Type", string(mediatype.JSON))
	w.WriteHeader(f.status)
	_, _ = w.Write([]byte(answer.Set("error", body)))
}
