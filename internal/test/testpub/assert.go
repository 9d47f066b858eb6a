package testpub

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/problem"
)

// WantError fails the test unless the cause or hint of err contains want. An
// empty want expects no error.
func WantError(tb testing.TB, err error, want string) {
	tb.Helper()
	switch {
	case err == nil && want != "":
		tb.Errorf("no error, want one with %q", want)
	case err != nil && (want == "" || !strings.Contains(problem.Describe(err), want)):
		tb.Errorf("error %q, want %q", problem.Describe(err), want)
	}
}
