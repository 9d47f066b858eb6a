// Package problem gives an error the two things that a person or a pipeline
// needs beside its cause: what kind of failure it is, and how to fix it.
package problem

import (
	"errors"
	"fmt"
)

// A Kind sorts failures. Its value is the command's exit status.
type Kind int

const (
	// Refused means that the question was understood and the answer is no.
	Refused Kind = 1
	// BadInput means wrong usage or unreadable input.
	BadInput Kind = 2
	// Unavailable means that something needed could not be had.
	Unavailable Kind = 3
)

// An Error is a cause with a kind and perhaps a hint.
type Error struct {
	kind Kind
	err  error
	// hint is formatted when it is shown, since a package's errors are made
	// before the program has chosen how to spell the options that they name.
	hint func() string
}

// Errorf returns an error of this kind, formatted as by [fmt.Errorf].
func (k Kind) Errorf(format string, args ...any) *Error {
	return &Error{kind: k, err: fmt.Errorf(format, args...)}
}

// WithHint returns a copy of e that suggests a fix.
func (e *Error) WithHint(format string, args ...any) *Error {
	hint := func() string { return fmt.Sprintf(format, args...) }
	return &Error{kind: e.kind, err: e.err, hint: hint}
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// Hint returns the fix for e or, failing that, for its cause.
func (e *Error) Hint() string {
	if e.hint != nil {
		return e.hint()
	}
	return HintOf(e.err)
}

// KindOf returns the outermost kind in err's chain, or BadInput.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.kind
	}
	return BadInput
}

// HintOf returns the outermost hint in err's chain, or "".
func HintOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Hint()
	}
	return ""
}

// Describe puts cause and hint on one line, for the message of a report.
func Describe(err error) string {
	if hint := HintOf(err); hint != "" {
		return err.Error() + "; " + hint
	}
	return err.Error()
}
