package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// ErrRefused is wrapped by the error for a request that [Result.Transport]
// did not send, or cut off when its allowance lapsed.
var ErrRefused error = problem.Refused.Errorf("refused by the gate")

type transport struct {
	next http.RoundTripper
	now  func() time.Time
	// endpoints holds when each allowance lapses, or the zero time.
	endpoints map[string]time.Time
}

func newTransport(opts verify.Options) *transport {
	next := fetch.OrDefault(opts.HTTPClient).Transport
	if next == nil {
		next = http.DefaultTransport
	}
	return &transport{next: next, now: opts.Now, endpoints: map[string]time.Time{}}
}

// endpointKey leaves the path and query as they are sent, since only the server knows what they mean.
func endpointKey(u *url.URL) string { return origin.Of(u).String() + u.RequestURI() }

// allow adds an endpoint. One that two entries share lasts as long as either.
func (t *transport) allow(endpoint string, until time.Time) {
	u, err := url.Parse(endpoint)
	if err != nil {
		return
	}
	key := endpointKey(u)
	old, isShared := t.endpoints[key]
	if !isShared || until.IsZero() || !old.IsZero() && until.After(old) {
		t.endpoints[key] = until
	}
}

// namesAnotherHost reports whether a request would reach one server and ask it for another.
func namesAnotherHost(req *http.Request) bool {
	return req.Host != "" && origin.Of(&url.URL{Scheme: req.URL.Scheme, Host: req.Host}) != origin.Of(req.URL)
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	until, isAllowed := t.endpoints[endpointKey(req.URL)]
	if !isAllowed || req.URL.Opaque != "" || namesAnotherHost(req) {
		return refuse(req, fmt.Errorf("%w: not an endpoint of an allowed entry", ErrRefused))
	}
	if until.IsZero() {
		return t.next.RoundTrip(req)
	}
	lapsed := fmt.Errorf("%w: the entry's allowance expired at %s; resolve it again", ErrRefused, text.Time(until))
	left := until.Sub(t.now())
	if left <= 0 {
		return refuse(req, lapsed)
	}
	// A stream that is still open at that time ends too.
	ctx, cancel := context.WithTimeoutCause(req.Context(), left, lapsed)
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	resp.Body = &body{resp.Body, ctx, cancel}
	return resp, nil
}

func refuse(req *http.Request, err error) (*http.Response, error) {
	if req.Body != nil {
		_ = req.Body.Close() // a RoundTripper's duty
	}
	return nil, err
}

// A body ends with its context.
type body struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelFunc
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if cause := context.Cause(b.ctx); errors.Is(cause, ErrRefused) {
		return 0, cause
	}
	return n, err
}

func (b *body) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
