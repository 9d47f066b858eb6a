// Package leak finds secrets in what is about to be published.
package leak

import (
	"regexp"

	"github.com/ardsign/ardsign/internal/base/problem"
)

var privateKey = regexp.MustCompile(`(?m)^\s*(-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[A-Za-z0-9+/]{40}|PRIVATE\+KEY\+)`)

// Check refuses the content of a file that is about to be published, if it holds a private key.
func Check(path string, data []byte) error {
	if privateKey.Match(data) {
		return problem.BadInput.Errorf("%s holds a private key, and is not published", path)
	}
	return nil
}
