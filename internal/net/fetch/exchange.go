package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// ask makes the request, as often as it takes. What the server or the network
// did wrong is in the answer. An error is the caller's own, and says nothing of
// the URL: its context ended, its budget is spent, or its writer failed.
func (c *call) ask(ctx context.Context) (a *answer, err error) {
	if !c.Retry || IsReplaying(ctx) {
		return c.exchange(ctx)
	}
	interrupted := DefaultBackoff(c.client).Do(ctx, func() (http.Header, bool) {
		// An earlier attempt may have read a part of the body.
		c.releaseBody()
		if c.hasher != nil {
			c.hasher = c.hasher.Digest().Hasher()
			c.stream = c.hasher
		}
		a, err = c.exchange(ctx)
		if err != nil {
			return nil, false
		}
		return a.Header, a.isTransient()
	})
	return a, cmp.Or(interrupted, err)
}

// exchange makes the request once, and follows its redirects.
func (c *call) exchange(ctx context.Context) (*answer, error) {
	leave, err := c.run.admit(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	watched, dog := stall.Watch(ctx, Timeout(c.client))
	defer dog.Cancel(nil)

	a := &answer{retried: c.Retry}
	resp, err := c.send(watched, a)
	if err == nil {
		defer resp.Body.Close()
		dog.Progress()
		err = c.receive(resp, dog, a)
	}
	if err == nil {
		return a, nil
	}
	if own, ok := errors.AsType[callerError](err); ok {
		return nil, own.error
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err // which does not repeat the URL
	}
	a.err = cmp.Or(context.Cause(watched), err)
	return a, nil
}

// send returns the last response, and notes in a where redirects led.
func (c *call) send(ctx context.Context, a *answer) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, c.Method, c.URL, bytes.NewReader(c.Body))
	if err != nil {
		return nil, err
	}
	p := permit{loopback: c.Typed && isLoopback(req.URL.Hostname()), localOnly: c.LocalOnly}
	if err := p.checkURL(req.URL); err != nil {
		return nil, err
	}
	if _, ours := c.client.Transport.(*transport); c.LocalOnly && !ours {
		return nil, ErrNotMapped
	}
	if p.loopback {
		c.SameOrigin = true // the permit is for the server that the user named
	}
	req = req.WithContext(context.WithValue(ctx, permitKey{}, p))
	req.Header.Set("User-Agent", "ardsign")
	// With this header set, net/http leaves the body compressed.
	req.Header.Set("Accept-Encoding", "gzip")
	if c.Accept != "" {
		req.Header.Set("Accept", c.Accept)
	}
	maps.Copy(req.Header, c.Header)

	bounded := *c.client
	bounded.Transport = c.taped(ctx, statusCheck{cmp.Or(bounded.Transport, http.DefaultTransport)})
	bounded.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer") // which holds the last URL's query
		if len(via) > limit.Redirects.Max {
			return limit.Redirects.Exceeded()
		}
		if err := p.checkURL(next.URL); err != nil {
			return fmt.Errorf("redirected to %s: %w", origin.WithoutQuery(origin.Veil(next.URL.String())), err)
		}
		if a.offOrigin == nil && origin.Of(next.URL) != origin.Of(req.URL) {
			a.offOrigin = next.URL
		}
		if a.offOrigin != nil && c.SameOrigin {
			return &RedirectError{To: a.offOrigin}
		}
		return nil
	}
	return bounded.Do(req)
}

// A statusCheck refuses a status below 100, which net/http passes on. An [answer] takes 0 for none.
type statusCheck struct{ next http.RoundTripper }

func (t statusCheck) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err == nil && resp.StatusCode < http.StatusContinue {
		_ = resp.Body.Close()
		return nil, fmt.Errorf("the status %03d is none of HTTP's", resp.StatusCode)
	}
	return resp, err
}

// A permit carries what one request may do down to the transport.
type permit struct{ loopback, localOnly bool }

type permitKey struct{}

func (p permit) checkURL(u *url.URL) error {
	allowed := u.Scheme == "https" || u.Scheme == "http" && p.loopback
	switch {
	case !allowed || u.Hostname() == "":
		return refusal("only https URLs are fetched")
	case u.User != nil:
		return refusal("a URL with a user name is not fetched")
	}
	return nil
}
