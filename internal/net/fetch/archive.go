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
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// An Archive holds the answers to a run's plain requests, so that the run can be
// made again without a network. It vouches for nothing: whoever replays it checks
// each answer as if it were new.
//
// Its file is a zip with a member for each request, named by the digest of the URL and the
// Accept header. The member is a line of JSON, an [archivedHead], and then the body as it
// was sent. A query may hold a token, so every URL is stored as [origin.Veil] spells it.
type Archive struct {
	// isWhole says that it also holds what a run must otherwise ask afresh: see [NewWholeArchive].
	isWhole bool
	bound   limit.Size
	// earlier is that of [Archive.Revalidate], or nil.
	earlier *Archive

	mu      sync.Mutex
	spool   spool
	answers map[string]archived
	// err says why the archive lacks an answer, or that it is closed.
	err error
}

// NewArchive returns an empty Archive, which may keep a temporary file in folder until it is closed.
// Without a folder it uses the system's temporary one.
func NewArchive(folder string) *Archive {
	folder = cmp.Or(folder, os.TempDir())
	return &Archive{bound: limit.Evidence, spool: spool{folder: folder}, answers: map[string]archived{}}
}

// NewWholeArchive is [NewArchive] for the record of a past decision. It also holds the
// answers to fresh requests, and what [Kept] reads. Those are roots of trust, so nothing
// that decides about the present may replay such an archive.
func NewWholeArchive(folder string) *Archive {
	a := NewArchive(folder)
	a.isWhole, a.bound = true, limit.EvidenceFile
	return a
}

// Close frees what the archive holds. a may be nil.
func (a *Archive) Close() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.spool.close()
	a.spool, a.answers, a.earlier, a.err = spool{}, nil, nil, os.ErrClosed
}

// archived is the content of one member.
type archived struct {
	head   archivedHead
	pieces []piece
	size   int
	// validator is not written to the file.
	validator validator
}

type archivedHead struct {
	// URL is for people. It is the name that [Kept] was given, for what is no request.
	URL    string      `json:"url,omitempty"`
	Status int         `json:"status,omitzero"`
	Header http.Header `json:"header,omitempty"`
	// Local says that a mapped file answered.
	Local bool `json:"local,omitzero"`
	// Partial says that the body was not read to its end. Length is then its declared length, or -1.
	Partial bool  `json:"partial,omitzero"`
	Length  int64 `json:"length,omitzero"`
	// Summary stands in for a large body, which then counts as Partial.
	Summary *summary `json:"summary,omitempty"`
	// Failure is why there is no answer or, with a Status, why its body broke off.
	Failure *archivedError `json:"failure,omitempty"`
}

func (h archivedHead) isWellFormed() bool {
	if h.Failure != nil && (h.Failure.Kind < problem.Refused || h.Failure.Kind > problem.Unavailable) {
		return false
	}
	return h.Status >= http.StatusContinue || h.Status == 0 && h.Failure != nil
}

// extent is how much of the body it tells of.
func (a archived) extent() int64 {
	if a.head.Summary != nil {
		return a.head.Summary.Size
	}
	return int64(a.size)
}

func (a archived) isComplete() bool {
	return a.head.Status == http.StatusOK && !a.head.Partial && a.head.Failure == nil
}

func memberOf(url, accept string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(origin.Veil(url)+"\n"+accept)))
}

// Recording returns a context whose answers are added to a.
func (a *Archive) Recording(ctx context.Context) context.Context {
	return context.WithValue(ctx, tapeKey{}, a)
}

func (a *Archive) holdsAll() bool { return a.isWhole }

func (a *Archive) roundTrip(next http.RoundTripper, req *http.Request, s *summary) (*http.Response, error) {
	url := req.URL.String()
	b := &archivedBody{archive: a, member: memberOf(url, req.Header.Get("Accept")), ctx: req.Context(), summary: s}
	b.head.URL = origin.Veil(url)
	resp, err := next.RoundTrip(req)
	if err != nil {
		b.finish(err)
		return nil, err
	}
	if a.has(b.member) {
		return resp, nil // a mapped file is read for each entry that names it
	}

	b.head.Status, b.head.Header, b.head.Local = resp.StatusCode, archiveHeader(resp.Header), resp.Proto == localProto
	if resp.StatusCode == http.StatusOK {
		b.head.Partial, b.head.Length, b.validator = true, resp.ContentLength, validatorOf(resp.Header)
	} else {
		b.head.Header.Del("Content-Encoding")
	}
	b.body, resp.Body = resp.Body, b
	return resp, nil
}

func (a *Archive) has(member string) bool { return a.lookUp(member).isComplete() }

func (a *Archive) lookUp(member string) archived {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.answers[member]
}

func (a *Archive) reader(answer archived) io.Reader {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.spool.reader(answer.pieces)
}

func (a *Archive) kept(name string, _ limit.Size, read func() ([]byte, error)) ([]byte, error) {
	data, err := read()
	b := &archivedBody{archive: a, member: memberOf(name, ""), ctx: context.Background()}
	b.head.URL = name
	if err == nil && !a.has(b.member) {
		b.head.Status = http.StatusOK
		b.keep(data)
	}
	b.finish(err)
	return data, err
}

// An archivedBody adds to its archive as much as was read of it.
type archivedBody struct {
	body    io.ReadCloser
	ctx     context.Context
	archive *Archive
	member  string
	archived
	readErr error
	summary *summary
	read    int64
}

func (b *archivedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.read += int64(n)
	switch {
	case b.isSummed():
		b.pieces, b.size = nil, 0
	case b.head.Status == http.StatusOK: // the body of an error bears on nothing, and may repeat a token
		b.keep(p[:n])
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		b.readErr = err
	case err != nil && !b.isSummed():
		b.head.Partial, b.head.Length = false, 0
	}
	return n, err
}

func (b *archivedBody) isSummed() bool { return b.summary.isSummed(b.read) }

func (b *archivedBody) keep(p []byte) {
	a := b.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.bound.Check(a.spool.size + int64(len(p))); err != nil && a.err == nil {
		a.err = fmt.Errorf("%w; the largest share is that of %s", err, a.largestHost(b.archived))
	}
	if a.err == nil && len(p) > 0 {
		b.pieces, a.err = a.spool.add(b.pieces, p)
		b.size += len(p)
	}
}

// largestHost returns the host whose answers take the most room, the one that is arriving included.
func (a *Archive) largestHost(arriving archived) (largest string) {
	sizes := map[string]int{}
	for _, answer := range append(slices.Collect(maps.Values(a.answers)), arriving) {
		_, rest, _ := strings.Cut(answer.head.URL, "://")
		host, _, _ := strings.Cut(rest, "/")
		sizes[host] += answer.size
		if sizes[host] >= sizes[largest] {
			largest = host
		}
	}
	return cmp.Or(largest, "the files that were read")
}

func (b *archivedBody) Close() error {
	if b.isSummed() && b.summary.Size > 0 {
		b.head.Summary = b.summary
	}
	b.finish(b.readErr)
	return b.body.Close()
}

// finish stores the answer, unless an earlier one to the same request tells more.
func (b *archivedBody) finish(err error) {
	if err := cmp.Or(context.Cause(b.ctx), err); err != nil {
		b.head.Failure = archiveError(err)
	}
	a := b.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	// A URL may be asked for again after a failure, or to be read further.
	earlier := a.answers[b.member]
	if a.err == nil && !earlier.isComplete() && (b.isComplete() || b.extent() >= earlier.extent()) {
		a.answers[b.member] = b.archived
	}
}

// Write writes the archive's file. The same answers give the same bytes.
func (a *Archive) Write(w io.Writer) error {
	file := zip.NewWriter(w)
	if err := a.AddTo(file, ""); err != nil {
		return err
	}
	return file.Close()
}

// AddTo adds the answers to a zip, under names that start with prefix.
func (a *Archive) AddTo(file *zip.Writer, prefix string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return a.err
	}
	buffer := make([]byte, chunkSize)
	for _, name := range slices.Sorted(maps.Keys(a.answers)) {
		answer := a.answers[name]
		line, err := json.Marshal(answer.head, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return err
		}
		member, err := file.CreateHeader(&zip.FileHeader{Name: prefix + name, Method: zip.Store})
		if err != nil {
			return err
		}
		if _, err := member.Write(append(line, '\n')); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(member, a.spool.reader(answer.pieces), buffer); err != nil {
			return err
		}
	}
	return nil
}

// Find returns the URL of an answer that holds text in a header, or within the size of a manifest from its start.
func (a *Archive) Find(text string) (url string, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, answer := range a.answers {
		body, err := decompress(a.spool.reader(answer.pieces), isGzipped(answer.head.Header))
		if err != nil {
			continue
		}
		start, _ := io.ReadAll(io.LimitReader(body, limit.Manifest.Max)) // what can be read is searched
		if bytes.Contains(start, []byte(text)) || strings.Contains(fmt.Sprint(answer.head.Header), text) {
			return answer.head.URL, true
		}
	}
	return "", false
}
