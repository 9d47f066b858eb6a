package fetch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
)

// A call is one caller's request, which the run may have the answer to already.
type call struct {
	Request
	run    *Run
	client *http.Client
	shared bool // whether it takes answers from the run, and leaves its own

	// stream takes the body as it arrives. If it is nil the body is wanted whole.
	stream   io.Writer
	streamed bool            // stream has had all of the body
	hasher   *catalog.Hasher // stream, if a digest is all that is wanted

	// countsBody says that a body which is wanted whole counts as [manifestBytes].
	countsBody bool
	// sniffsExcess reads the start of a body that is declared to be past the limit, to see if it is a page.
	sniffsExcess bool
	// summary is shared with a whole archive or its replay, if a digest is all that is wanted.
	summary *summary
	// reserved is how much of the body has been counted.
	reserved int64
}

// An answer is all that one request found out. It never changes once it is shared.
type answer struct {
	Response           // zero if no server answered
	offOrigin *url.URL // where a redirect first led to another origin
	err       error    // why there is no response, or why its body broke off
	retried   bool

	body     *wire // nil if it was not read, or not kept
	size     int64 // after decompression; a lower bound unless complete
	complete bool
	commas   int64          // in the body, which has about as many JSON values
	digest   catalog.Digest // if it was computed
}

func (a *answer) response() *Response { return new(a.Response) }

func newCall(ctx context.Context, client *http.Client, r Request) *call {
	if r.Method == "" {
		r.Method = http.MethodGet
	}
	if !httpguts.ValidHeaderFieldValue(r.Accept) {
		r.Accept = "" // it may be a manifest's text
	}
	r.Retry = r.Retry || ctx.Value(retryKey{}) != nil
	r.SameOrigin = r.SameOrigin || r.Header.Get("Authorization") != ""

	plain := r.Method == http.MethodGet && len(r.Header) == 0 && len(r.Body) == 0
	shared := plain && !r.LocalOnly && !r.Fresh && HasBudget(ctx)
	_, run := Begin(ctx) // outside a run, each call is a run of its own
	return &call{Request: r, run: run, client: OrDefault(client), shared: shared}
}

// do returns an answer that meets all the bounds of the request, or an error and any answer that does not.
func (c *call) do(ctx context.Context) (*answer, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	find := c.ask
	if c.shared {
		find = c.askOnce
	}
	a, err := find(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.check(a); err != nil {
		return a, err
	}
	if c.RefuseHTML && a.HTML && a.Status == http.StatusOK {
		return nil, ErrHTML
	}
	return a, nil
}

// askOnce takes the memo's answer if that serves the call, and otherwise asks.
// Whoever asks does so under their own context. If they give up, the next asks.
func (c *call) askOnce(ctx context.Context) (*answer, error) {
	address, _, _ := strings.Cut(c.URL, "#")
	key := memoKey{client: c.client, url: address, accept: c.Accept, typed: c.Typed}
	for {
		e, isNew := c.run.memo.lookUp(key)
		if isNew {
			return c.askForAll(ctx, e)
		}
		select {
		case <-e.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if e.answer != nil && c.canUse(e.answer) {
			return e.answer, nil
		}
		c.run.memo.forget(e)
	}
}

// askForAll asks on behalf of all who wait for e.
func (c *call) askForAll(ctx context.Context, e *memoEntry) (*answer, error) {
	var kept *answer
	defer func() { c.run.memo.finish(e, kept) }()
	a, err := c.ask(ctx)
	if err != nil || a.Local {
		return a, err // a file is as quickly read again
	}
	kept = new(*a)
	if a.body != nil && a.body.length > limit.RememberedBody.Max {
		kept.body = nil
	}
	return a, nil
}

// canUse reports whether asking again would tell this call no more than
// another's answer does.
func (c *call) canUse(a *answer) bool {
	_, stoppedAtRedirect := errors.AsType[*RedirectError](a.err)
	switch {
	case stoppedAtRedirect && !c.SameOrigin:
		return false
	case c.Retry && !a.retried && a.isTransient():
		return false
	case c.check(a) != nil, c.takesDigest(a):
		return true
	}
	return a.body != nil && (a.complete || c.Truncate && a.size >= c.Limit.Max)
}

// check holds an answer to this call's bounds, whoever asked for it.
func (c *call) check(a *answer) error {
	switch {
	case c.SameOrigin && a.offOrigin != nil:
		return &RedirectError{To: a.offOrigin}
	case a.Status != 0 && a.Status != http.StatusOK && !c.AnyStatus:
		return &StatusError{a.Status}
	case a.size > c.Limit.Max && !c.Truncate:
		return c.Limit.Exceeded()
	}
	return a.err
}

// takesDigest reports whether a has the digest that is all the call wants.
func (c *call) takesDigest(a *answer) bool {
	// Each algorithm's digests have a length of their own.
	return c.hasher != nil && len(a.digest) == len(c.hasher.Digest())
}

// size returns how much of the body the caller gets.
func (c *call) size(a *answer) int64 { return min(a.size, c.Limit.Max) }
