package fetch

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// A Replay answers a run from the file of an [Archive], or not at all.
type Replay struct {
	// Open opens a member of the file by the name that the archive gave it.
	Open func(member string) (io.ReadCloser, error)
	// IsWhole says that the archive is one of [NewWholeArchive].
	IsWhole bool

	hasMissed atomic.Bool
}

// errNotArchived is an outage: the archive cannot say what the answer would have been.
var errNotArchived = problem.Unavailable.Errorf("it is not in the evidence")

// Begin begins a run that r answers.
func (r *Replay) Begin(ctx context.Context) context.Context {
	ctx = context.WithValue(ctx, runKey{}, nil)
	ctx, _ = Begin(context.WithValue(ctx, tapeKey{}, r))
	return ctx
}

// HasMissed reports whether the run has asked for something that the archive lacks.
func (r *Replay) HasMissed() bool { return r.hasMissed.Load() }

func (r *Replay) holdsAll() bool { return r.IsWhole }

func (r *Replay) roundTrip(_ http.RoundTripper, req *http.Request, s *summary) (*http.Response, error) {
	body, err := r.open(memberOf(req.URL.String(), req.Header.Get("Accept")))
	if err != nil {
		return nil, err
	}
	head := body.head
	if head.Summary != nil && s != nil {
		*s = *head.Summary
	}
	header := restoreHeader(head.Header)
	resp := &http.Response{StatusCode: head.Status, Header: header, Body: body, ContentLength: -1, Request: req}
	if head.Partial {
		resp.ContentLength = head.Length
	}
	if head.Local {
		resp.Proto = localProto
	}
	return resp, nil
}

func (r *Replay) kept(name string, bound limit.Size, _ func() ([]byte, error)) ([]byte, error) {
	body, err := r.open(memberOf(name, ""))
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return bound.ReadAll(body)
}

// open returns an answer, or the failure that took its place.
func (r *Replay) open(name string) (*replayedBody, error) {
	member, err := r.Open(name)
	if err != nil {
		r.hasMissed.Store(true)
		return nil, errNotArchived
	}
	body := &replayedBody{Closer: member, replay: r}
	if err := body.readHead(member); err != nil {
		return nil, errors.Join(err, member.Close())
	}
	return body, nil
}

// A replayedBody ends as the recorded one did.
type replayedBody struct {
	io.Closer
	replay *Replay
	head   archivedHead
	rest   *bufio.Reader
}

func (b *replayedBody) readHead(member io.Reader) error {
	bounded := &io.LimitedReader{R: member, N: limit.EvidenceHead.Max}
	b.rest = bufio.NewReader(bounded)
	line, err := b.rest.ReadBytes('\n')
	switch {
	case err != nil && bounded.N == 0:
		err = limit.EvidenceHead.Exceeded()
	case err == nil:
		err = json.Unmarshal(line, &b.head)
	}
	if err == nil && !b.head.isWellFormed() {
		err = errors.New("it is neither an answer nor a failure")
	}
	if err != nil {
		return problem.Unavailable.Errorf("its record in the evidence cannot be read: %w", err)
	}
	bounded.N = limit.EvidenceFile.Max
	if b.head.Status == 0 {
		return b.head.Failure.restore()
	}
	return nil
}

func (b *replayedBody) Read(p []byte) (int, error) {
	n, err := b.rest.Read(p)
	switch {
	case !errors.Is(err, io.EOF):
	case b.head.Failure != nil:
		err = b.head.Failure.restore()
	case b.head.Partial:
		b.replay.hasMissed.Store(true)
		err = errNotArchived
	}
	return n, err
}
