// Package registryapi serves ARD's registry API (v0.91, section 5.3) over the
// entries that a gate allowed: POST /search, POST /explore, GET /agents and
// GET /agents/{identifier}.
package registryapi

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// An API answers the registry's requests.
type API struct {
	Index *index.Live
	// Federation is nil if there is no upstream registry.
	Federation *Federation
	Logger     *slog.Logger
}

// A View is the gate as the caller of one request sees it.
type View interface {
	// URL returns the registry's base URL.
	URL() string
	// Scope returns the part of the index that the caller may see.
	Scope() index.Scope
	// Grants reports whether the caller may see an entry that an upstream registry found.
	Grants(*gate.Entry) bool
	// Refusal returns why an entry is not served, if there is a reason, and whether that is the gate's last word.
	Refusal(identifier string) (refusal *relay.Refusal, known bool)
	// RelayURL returns where the gate relays to an entry, or "".
	RelayURL(*index.Entry) string
}

// MarkIncomplete says that an outage may have kept entries out of an answer.
// ARD's answers have no member for that.
func MarkIncomplete(header http.Header) { header.Set("Ardgate-Incomplete", "true") }

// An Error is the body of every answer but a success (appendix B).
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"errorCode"`
	Message string `json:"message"`
	// Reason is a verdict's or a denial's, where the error is about an entry.
	Reason string `json:"reason,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// ARD names five codes. The others are google.rpc.Code's, as most of those are.
var errorCodes = map[int]string{
	http.StatusBadRequest:            "INVALID_ARGUMENT",
	http.StatusUnauthorized:          "UNAUTHENTICATED",
	http.StatusForbidden:             "PERMISSION_DENIED",
	http.StatusNotFound:              "NOT_FOUND",
	http.StatusMethodNotAllowed:      "INVALID_ARGUMENT",
	http.StatusRequestEntityTooLarge: "INVALID_ARGUMENT",
	http.StatusTooManyRequests:       "RATE_LIMIT_EXCEEDED",
	http.StatusInternalServerError:   "INTERNAL_ERROR",
	http.StatusServiceUnavailable:    "UNAVAILABLE",
}

// Errorf returns the error for an HTTP status.
func Errorf(status int, format string, args ...any) *Error {
	return &Error{Status: status, Code: errorCodes[status], Message: fmt.Sprintf(format, args...)}
}

// Refuse returns the error for an HTTP status, with a reason that a program can read.
func Refuse(status int, reason, message string) *Error {
	refusal := Errorf(status, "%s", message)
	refusal.Reason = reason
	return refusal
}

func invalid(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// Write answers with e.
func (e *Error) Write(w http.ResponseWriter) {
	e.Message = text.Safe(text.Shorten(e.Message, 1000))
	_ = writeJSON(w, e.Status, e) // a struct of safe strings always marshals
}

func writeJSON(w http.ResponseWriter, status int, answer any) error {
	body, err := json.Marshal(answer, json.Deterministic(true))
	if err != nil {
		return err
	}
	writeBody(w, status, body)
	return nil
}

func writeBody(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", string(mediatype.JSON))
	w.WriteHeader(status)
	// The answer may well be printed, and holds the words of strangers.
	_, _ = w.Write(append(text.SafeJSON(body), '\n'))
}

// answer writes what a route returned.
func (a *API) answer(w http.ResponseWriter, r *http.Request, result any, err error) {
	if err == nil {
		err = writeJSON(w, http.StatusOK, result)
	}
	if err == nil || r.Context().Err() != nil {
		return
	}
	if e, ok := errors.AsType[*Error](err); ok {
		e.Write(w)
		return
	}
	if e, ok := errors.AsType[*problem.Error](err); ok && problem.KindOf(e) == problem.BadInput {
		invalid("%s", problem.Describe(e)).Write(w)
		return
	}
	a.Logger.Error("a registry request failed", "error", err.Error())
	Errorf(http.StatusInternalServerError, "the request failed: see the gate's log").Write(w)
}

// Retrieve answers GET /agents/{identifier}, given the identifier decoded once.
func (a *API) Retrieve(w http.ResponseWriter, r *http.Request, view View, identifier string) {
	x, release := a.Index.Acquire()
	entry := x.Get(identifier, view.Scope())
	release()

	// The index follows a refusal only once it is rebuilt.
	refusal, known := view.Refusal(identifier)
	// An approved entry may have any identifier, so only an unknown one can be malformed.
	_, malformed := catalog.Publisher(strings.ToLower(identifier))
	if entry == nil && !known && malformed != nil {
		invalid("%s: %s", quote(identifier), problem.Describe(malformed)).Write(w)
		return
	}
	if refusal != nil {
		Refuse(refusal.Status(), refusal.Reason, refusal.Message).Write(w)
		return
	}
	if entry == nil {
		Errorf(http.StatusNotFound, "no source lists %s", quote(identifier)).Write(w)
		return
	}

	// A cache may keep the entry, but must ask each time whether it is still allowed.
	tag := `"` + string(catalog.Sum([]byte(entry.JSON))) + `"`
	w.Header().Set("Cache-Control", "private, no-cache")
	w.Header().Set("ETag", tag)
	if hasTag(r.Header.Get("If-None-Match"), tag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	writeBody(w, http.StatusOK, []byte(entry.JSON))
}

func hasTag(ifNoneMatch, tag string) bool {
	return ifNoneMatch == "*" || strings.Contains(ifNoneMatch, tag)
}

// quote makes a client's text fit for a message.
func quote(s string) string { return fmt.Sprintf("%q", text.Shorten(s, 200)) }
