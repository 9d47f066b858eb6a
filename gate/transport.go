package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// ErrRefused is wrapped by the error for a request that [Result.Transport]
// did not send, or cut off when its allowance lapsed.
var ErrRefused = errors.New("refused by the gate")

type transport struct {
	next http.RoundTripper
	now  func() time.Time
	// endpoints holds when each allowance lapses, or the zero time.
	endpoints map[string]time.Time
}

func endpointKey(u *url.URL) string { return fetch.Origin(u) + u.RequestURI() }

// allow adds an endpoint. One that two entries share lasts as long as either.
func (t *transport) allow(endpoint string, until time.Time) {
	u, err := url.Parse(endpoint)
	if err != nil {
		return
	}
	if old, ok := t.endpoints[endpointKey(u)]; !ok || until.IsZero() || !old.IsZero() && until.After(old) {
		t.endpoints[endpointKey(u)] = until
	}
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	until, ok := t.endpoints[endpointKey(req.URL)]
	if !ok || req.URL.Opaque != "" || req.Host != "" && !strings.EqualFold(req.Host, req.URL.Host) {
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
