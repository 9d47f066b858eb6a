package fetch

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// An Archive holds the answers to a run's plain requests, so that the run can be
// made again without a network. It vouches for nothing: whoever replays it checks
// each answer as if it were new.
//
// Its file is a zip with a member for each request. A member's name is the digest
// of the URL and the Accept header, since a query may hold a token. Its content is
// a line of JSON with the status and headers, and then the body as it was sent.
type Archive struct {
	mu      sync.Mutex
	spool   spool
	answers map[string]archived
	// err says why the archive is not whole, or that it is closed.
	err error
}

// NewArchive returns an empty Archive, which may keep a temporary file in folder until it is closed.
func NewArchive(folder string) *Archive {
	return &Archive{spool: spool{folder: folder}, answers: map[string]archived{}}
}

// Close frees what the archive holds.
func (a *Archive) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.spool.close()
	a.err = os.ErrClosed
}

// archived is the content of one member.
type archived struct {
	pieces []piece
	size   int
}

type archivedHead struct {
	Status int         `json:"status"`
	Header http.Header `json:"header"`
}

// archivedHeaders are those that bear on what is read.
var archivedHeaders = []string{"Content-Encoding", "Content-Type", "Link", "Location"}

// An interceptor stands between a plain request and the transport that would carry it.
type interceptor func(next http.RoundTripper, req *http.Request) (*http.Response, error)

type interceptorKey struct{}

// IsArchived reports whether ctx records or replays an archive. No cache that outlives the run may then be used.
func IsArchived(ctx context.Context) bool { return ctx.Value(interceptorKey{}) != nil }

// intercepted returns the transport for a plain request under ctx.
func intercepted(ctx context.Context, next http.RoundTripper) http.RoundTripper {
	intercept, _ := ctx.Value(interceptorKey{}).(interceptor)
	if intercept == nil {
		return next
	}
	return interception{intercept, cmp.Or(next, http.DefaultTransport)}
}

type interception struct {
	intercept interceptor
	next      http.RoundTripper
}

func (i interception) RoundTrip(req *http.Request) (*http.Response, error) {
	return i.intercept(i.next, req)
}

func memberOf(req *http.Request) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(req.URL.String()+"\n"+req.Header.Get("Accept"))))
}

// Recording returns a context whose answers are added to a.
func (a *Archive) Recording(ctx context.Context) context.Context {
	return context.WithValue(ctx, interceptorKey{}, interceptor(a.record))
}

func (a *Archive) record(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	resp, err := next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	head := archivedHead{Status: resp.StatusCode, Header: http.Header{}}
	for _, name := range archivedHeaders {
		for _, value := range resp.Header.Values(name) {
			head.Header.Add(name, value)
		}
	}
	line, err := json.Marshal(head, json.Deterministic(true))
	if err == nil {
		body := &archivedBody{body: resp.Body, archive: a, member: memberOf(req)}
		body.keep(append(line, '\n'))
		resp.Body = body
	}
	return resp, nil
}

// An archivedBody adds to its archive as much as was read of it.
type archivedBody struct {
	body    io.ReadCloser
	archive *Archive
	member  string
	archived
}

func (b *archivedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.keep(p[:n])
	return n, err
}

func (b *archivedBody) keep(p []byte) {
	a := b.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	a.err = cmp.Or(a.err, limit.Evidence.Check(a.spool.size+int64(len(p))))
	if a.err == nil && len(p) > 0 {
		b.pieces, a.err = a.spool.add(b.pieces, p)
		b.size += len(p)
	}
}

func (b *archivedBody) Close() error {
	a := b.archive
	a.mu.Lock()
	// A URL may be asked for twice, and read further the second time.
	if a.err == nil && b.size >= a.answers[b.member].size {
		a.answers[b.member] = b.archived
	}
	a.mu.Unlock()
	return b.body.Close()
}

// Write writes the archive's file. The same answers give the same bytes.
func (a *Archive) Write(w io.Writer) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return a.err
	}
	file, buffer := zip.NewWriter(w), make([]byte, chunkSize)
	for _, name := range slices.Sorted(maps.Keys(a.answers)) {
		member, err := file.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err != nil {
			return err
		}
		if err := a.spool.copyTo(member, a.answers[name].pieces, buffer); err != nil {
			return err
		}
	}
	return file.Close()
}

// Replaying begins a run whose plain requests are answered from the file of an archive, or not at all.
func Replaying(ctx context.Context, file *zip.Reader) context.Context {
	replay := func(_ http.RoundTripper, req *http.Request) (*http.Response, error) {
		member, err := file.Open(memberOf(req))
		if err != nil {
			return nil, errors.New("it is not in the evidence")
		}
		defer member.Close()
		data, err := limit.Evidence.ReadAll(member)
		if err != nil {
			return nil, err
		}
		line, body, _ := bytes.Cut(data, []byte("\n"))
		var head archivedHead
		if err := json.Unmarshal(line, &head); err != nil {
			return nil, err
		}
		resp := &http.Response{StatusCode: head.Status, Header: head.Header, Request: req}
		resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		return resp, nil
	}
	ctx = context.WithValue(ctx, runKey{}, nil)
	ctx, _ = Begin(context.WithValue(ctx, interceptorKey{}, interceptor(replay)))
	return ctx
}
