package fetch

import (
	"errors"
	"io/fs"
	"net"
	"slices"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// An archivedError is a failure as an archive stores it: its text, and all that a decision may ask of it.
type archivedError struct {
	Message string       `json:"message"`
	Hint    string       `json:"hint,omitempty"`
	Kind    problem.Kind `json:"kind"`
	// Causes holds names from errorCauses.
	Causes []string `json:"causes,omitempty"`
}

// errorCauses lists the causes that callers tell apart, each with a test and an example.
var errorCauses = []struct {
	name    string
	is      func(error) bool
	example error
}{
	{"refused", func(err error) bool { return errors.Is(err, problem.ErrRefused) }, problem.ErrRefused},
	{"offline", func(err error) bool { return errors.Is(err, ErrNotMapped) }, ErrNotMapped},
	{"no-such-file", func(err error) bool { return errors.Is(err, fs.ErrNotExist) }, fs.ErrNotExist},
	{"no-such-host", IsNoSuchHost, &net.DNSError{IsNotFound: true}},
	{"timeout", stall.Is, new(stall.Error)},
	{"limit", limit.Is, limit.Count{}.Exceeded()},
}

// IsNoSuchHost reports whether err is the word of DNS that a host does not exist.
func IsNoSuchHost(err error) bool {
	dns, isDNS := errors.AsType[*net.DNSError](err)
	return isDNS && dns.IsNotFound
}

func archiveError(err error) *archivedError {
	e := &archivedError{Message: origin.HideQueries(err.Error()), Hint: problem.HintOf(err), Kind: problem.KindOf(err)}
	for _, cause := range errorCauses {
		if cause.is(err) {
			e.Causes = append(e.Causes, cause.name)
		}
	}
	return e
}

// restore returns an error that reads, and is told apart, as the original was.
func (e *archivedError) restore() error {
	return e.Kind.Errorf("%w", e).WithHint("%s", e.Hint)
}

func (e *archivedError) Error() string { return e.Message }

func (e *archivedError) Unwrap() (causes []error) {
	for _, cause := range errorCauses {
		if slices.Contains(e.Causes, cause.name) {
			causes = append(causes, cause.example)
		}
	}
	return causes
}
