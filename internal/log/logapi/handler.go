package logapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/log/ledger"
)

// The defaults of [Options].
const (
	DefaultClientRate = 120
	DefaultHostRate   = 30
)

const healthTimeout = 5 * time.Second

// Options configure a handler. The zero value accepts no release.
type Options struct {
	// Accept lists the domains whose releases are taken; "*" stands for all.
	Accept []string
	// MaxBody bounds a manifest with its artifacts, in bytes. Zero is 16 MiB.
	MaxBody int64
	// ClientRate bounds the submissions of one address in a minute. Zero is 120,
	// and a negative rate is no bound.
	ClientRate int
	// HostRate likewise bounds the new releases of one domain. Zero is 30.
	HostRate int
	// ClientHeader names a header, such as X-Forwarded-For, to which a trusted
	// proxy appends the client's address.
	ClientHeader string
	// Logger, if set, is told of each release and refusal.
	Logger *slog.Logger
}

type handler struct {
	Options
	log            *ledger.Log
	clients, hosts *limiter
	memory         *semaphore.Weighted
	heavy          sync.Mutex
	waiting        *waitingRoom
}

// Check says what is wrong with opts.
func (opts Options) Check() error {
	for _, host := range opts.Accept {
		if host != "*" && !identity.IsDomain(host) {
			return problem.BadInput.Errorf("cannot accept %q, which is not a lower-case domain", host).
				WithHint("name each domain, such as acme.example, or '*' for all")
		}
	}
	if opts.MaxBody < 0 {
		return problem.BadInput.Errorf("the largest body cannot be negative")
	}
	return nil
}

// NewHandler serves a log.
func NewHandler(log *ledger.Log, opts Options) (http.Handler, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	opts.Accept = slices.Clone(opts.Accept)
	opts.MaxBody = cmp.Or(opts.MaxBody, limit.LogRequest.Max)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &handler{
		Options: opts,
		log:     log,
		clients: newLimiter(cmp.Or(opts.ClientRate, DefaultClientRate)),
		hosts:   newLimiter(cmp.Or(opts.HostRate, DefaultHostRate)),
		memory:  semaphore.NewWeighted(max(minBudget, 4*opts.MaxBody)),
		waiting: &waitingRoom{bytes: map[string]int64{}},
	}, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Blobs are other people's bytes, and must not become pages of this origin.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	path := strings.TrimPrefix(r.URL.Path, "/")
	serve, methods := h.resource, []string{http.MethodGet, http.MethodHead}
	switch path {
	case "add":
		serve, methods = h.add, []string{http.MethodPost}
	case "healthz":
		serve = h.health
	case "readyz":
		serve = h.ready
	}
	var err error
	if slices.Contains(methods, r.Method) {
		err = serve(w, r)
	} else {
		w.Header().Set("Allow", strings.Join(methods, ", "))
		err = &statusError{status: http.StatusMethodNotAllowed, error: errors.New("use " + methods[0])}
	}
	if err != nil {
		h.refuse(w, r, err)
	}
}

func (h *handler) resource(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	path := strings.TrimPrefix(r.URL.Path, "/")
	body, err := h.log.Resource(r.Context(), path)
	if errors.Is(err, ledger.ErrNotServed) {
		return &statusError{status: http.StatusNotFound, error: err}
	}
	if err != nil {
		return &statusError{status: http.StatusInternalServerError, error: err}
	}
	defer body.Close()
	if path == "checkpoint" {
		w.Header().Set("Cache-Control", "no-cache")
	} else {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
		w.Header().Set("Content-Type", "application/octet-stream")
	}
	if _, err := io.Copy(w, body); err != nil {
		panic(http.ErrAbortHandler) // or a cache would keep the part for good
	}
	return nil
}

func (h *handler) health(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()
	if _, _, err := h.log.Sizes(ctx); err != nil {
		return &statusError{status: http.StatusInternalServerError, error: err}
	}
	fmt.Fprintln(w, "ok")
	return nil
}

func (h *handler) ready(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()
	if err := h.log.Ready(ctx); err != nil {
		return &statusError{status: http.StatusServiceUnavailable, error: err}
	}
	fmt.Fprintln(w, "ok")
	return nil
}

// A statusError is a refusal whose status does not follow from its kind.
type statusError struct {
	error
	status     int
	retryAfter time.Duration
}

func (e *statusError) Unwrap() error { return e.error }

func statusOf(err error) (status int, retryAfter time.Duration) {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status, e.retryAfter
	}
	if _, ok := errors.AsType[*ledger.StorageError](err); ok {
		return http.StatusInternalServerError, 0
	}
	switch {
	case errors.Is(err, ledger.ErrClosed):
		return http.StatusServiceUnavailable, time.Second
	case errors.Is(err, ledger.ErrNoQuorum):
		return http.StatusGatewayTimeout, 0
	case errors.Is(err, ledger.ErrOlder):
		return http.StatusConflict, 0
	case problem.KindOf(err) == problem.Refused:
		return http.StatusUnprocessableEntity, 0
	case problem.KindOf(err) == problem.Unavailable:
		return http.StatusBadGateway, 0
	}
	return http.StatusBadRequest, 0
}

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	status, retryAfter := statusOf(err)
	body := refusal{Status: status, Detail: err.Error(), Hint: problem.HintOf(err)}
	_, inStorage := errors.AsType[*ledger.StorageError](err)
	level := slog.LevelInfo
	switch {
	case r.Context().Err() != nil:
		body = refusal{Status: http.StatusRequestTimeout, Detail: "the request was abandoned"}
	case inStorage || status == http.StatusInternalServerError:
		// The cause may name files and servers, which are not for a remote client.
		level = slog.LevelError
		body.Detail = "the log's storage failed"
		body.Hint = "its operator's logs say why; sending a release again never logs it twice"
	case status == http.StatusGatewayTimeout:
		level = slog.LevelError
	case status == http.StatusNotFound:
		level = slog.LevelDebug
	}
	body.Title = http.StatusText(body.Status)
	h.Logger.Log(r.Context(), level, "refused",
		"path", r.URL.Path, "client", h.client(r), "status", body.Status, "error", problem.Describe(err))
	if retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(retryAfter.Seconds()))))
	}
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(body.Status)
	_ = json.MarshalWrite(w, body, jsontext.AllowInvalidUTF8(true)) // the client may be gone
}
