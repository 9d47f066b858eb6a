package fetch

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// ErrNotMapped is the cause when a URL has no local file and the network is off.
var ErrNotMapped error = problem.Unavailable.Errorf("offline, and not mapped to a file").
	WithHint("read it from a file with %s URL=PATH", option.Maps)

// ErrHTML is the cause when a page stands in for a file, as on a site that is
// down for maintenance, or that answers every path with its home page.
var ErrHTML = errors.New("an HTML page with status 200")

// A StatusError is an answer other than 200.
type StatusError struct{ Status int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("status %d %s", e.Status, http.StatusText(e.Status))
}

// StatusOf returns the status that caused err, or 0. Mind that hosts such as S3
// answer 403 for a missing file, and that firewalls answer 403 for any file.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Status
	}
	return 0
}

// IsNotFound reports whether err is the server's word that there is no such resource.
func IsNotFound(err error) bool {
	status := StatusOf(err)
	return status == http.StatusNotFound || status == http.StatusGone
}

// A RedirectError is a redirect to another origin, for a request that must stay on its own.
type RedirectError struct{ To *url.URL }

func (e *RedirectError) Error() string {
	return "redirected off its origin, to " + origin.WithoutQuery(e.To.Redacted())
}

// Is makes it a refusal.
func (e *RedirectError) Is(target error) bool { return target == problem.ErrRefused }

// refusal returns the error for a request that we will not make. To a verdict it
// is something that could not be had, and to [errors.Is] it is no outage.
func refusal(format string, args ...any) *problem.Error {
	return problem.Unavailable.Errorf("%w", problem.Refused.Errorf(format, args...))
}

// withoutQueries wraps an error that may quote a server, as net/http does a Location that it cannot parse.
type withoutQueries struct{ error }

func (e withoutQueries) Error() string { return origin.HideQueries(e.error.Error()) }
func (e withoutQueries) Unwrap() error { return e.error }
