package tlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A remote reads a log's files from a web server.
type remote struct {
	prefix string
	client *http.Client
}

func (r remote) read(ctx context.Context, path string) ([]byte, error) {
	url := r.prefix + path
	data, resp, err := fetch.Get(ctx, r.client, fetch.Request{
		URL: url, Limit: sizeLimit(path), Typed: true, Retry: true, Fresh: path == "checkpoint",
	})
	switch {
	case fetch.IsNotFound(err):
		return nil, fmt.Errorf("%s: %w", url, fs.ErrNotExist)
	case fetch.StatusOf(err) == http.StatusForbidden:
		return nil, evasiveError{err}
	case err != nil:
		return nil, err
	case resp.HTML && !mayStartAsPage(path, data):
		return nil, evasiveError{fmt.Errorf("%s: %w", url, fetch.ErrHTML)}
	}
	return data, nil
}

// mayStartAsPage reports whether data, which starts as a page does, may still be the file at path.
func mayStartAsPage(path string, data []byte) bool {
	if !strings.HasPrefix(path, "tile/") {
		return path == BlobPath(catalog.Sum(data))
	}
	// A hash may start with "<" by chance, but does not go on as text.
	return !utf8.Valid(data) && !bytes.Contains(bytes.ToLower(data), []byte("<html"))
}

// An evasiveError is an answer that some hosts give for a missing file, and
// others in an outage: status 403, or an HTML page with status 200. A file that
// the log need not have counts as missing. Of any other, it proves no damage.
type evasiveError struct{ error }

func (e evasiveError) Unwrap() []error { return []error{e.error, fs.ErrNotExist} }

func isEvasive(err error) bool {
	_, ok := errors.AsType[evasiveError](err)
	return ok
}
