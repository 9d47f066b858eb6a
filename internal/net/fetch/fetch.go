// Package fetch makes every HTTP request of this module.
//
// URLs come from manifests that nobody has vouched for yet. [Do] bounds the
// scheme, redirects, size and time of a request, whatever client carries it.
// The client from [NewClient] also refuses private addresses, and can answer
// from local files.
package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A Request says what to fetch and within which bounds.
type Request struct {
	URL    string
	Method string // GET if empty
	Header http.Header
	Body   []byte

	// Limit bounds the body after decompression.
	Limit limit.Size
	// Truncate ends the body at Limit, where otherwise it is an error.
	Truncate bool
	// AnyStatus returns a response of any status, not only 200.
	AnyStatus bool
	// SameOrigin refuses a redirect to another origin. A request with an
	// Authorization header is always held to this.
	SameOrigin bool
	// Typed says that the user named this server, so that it may be on
	// loopback, even over plain http and when offline.
	Typed bool
	// LocalOnly answers from mapped files or not at all.
	LocalOnly bool
}

// A Response is the head of an answer.
type Response struct {
	URL    string // after redirects
	Status int
	Header http.Header
	// Local says that the body is a mapped file.
	Local bool
}

// A StatusError is an answer other than 200.
type StatusError struct{ Status int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("status %d %s", e.Status, http.StatusText(e.Status))
}

// IsNotFound reports whether err is the server's word that there is no such resource.
func IsNotFound(err error) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && (e.Status == http.StatusNotFound || e.Status == http.StatusGone)
}

// Get is [Do] for a body that is wanted whole.
func Get(ctx context.Context, client *http.Client, r Request) ([]byte, *Response, error) {
	var body bytes.Buffer
	resp, err := Do(ctx, client, r, &body)
	if err != nil {
		return nil, nil, err
	}
	return body.Bytes(), resp, nil
}

// Do makes a request and copies the body to w. A nil client is the guarded
// default. Errors name the URL, and are of kind [problem.Unavailable].
func Do(ctx context.Context, client *http.Client, r Request, w io.Writer) (*Response, error) {
	resp, err := do(ctx, OrDefault(client), r, w)
	if err != nil {
		if inner, ok := errors.AsType[*url.Error](err); ok {
			err = inner.Err
		}
		return nil, problem.Unavailable.Errorf("%s: %w", text.Shorten(r.URL, 300), err)
	}
	return resp, nil
}

func do(ctx context.Context, client *http.Client, r Request, w io.Writer) (*Response, error) {
	ctx, dog := watch(ctx, Timeout(client))
	defer dog.stop()
	req, err := http.NewRequestWithContext(ctx, r.Method, r.URL, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	p := permit{loopback: r.Typed && isLoopback(req.URL.Hostname()), localOnly: r.LocalOnly}
	if err := p.checkURL(req.URL); err != nil {
		return nil, err
	}
	if _, ours := client.Transport.(*transport); r.LocalOnly && !ours {
		return nil, ErrNotMapped
	}
	req = req.WithContext(context.WithValue(ctx, permitKey{}, p))
	req.Header.Set("User-Agent", "ardsign")
	maps.Copy(req.Header, r.Header)

	bounded := *client
	bounded.CheckRedirect = p.redirects(r.SameOrigin || p.loopback || req.Header.Get("Authorization") != "")
	resp, err := bounded.Do(req)
	if err != nil {
		return nil, dog.explain(err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode != http.StatusOK && !r.AnyStatus:
		return nil, &StatusError{resp.StatusCode}
	case r.Truncate:
		_, err = io.Copy(w, io.LimitReader(dog.reader(resp.Body), r.Limit.Max))
	case resp.ContentLength > r.Limit.Max && req.Method != http.MethodHead:
		err = r.Limit.Exceeded()
	default:
		_, err = r.Limit.Copy(w, dog.reader(resp.Body))
	}
	if err != nil {
		return nil, dog.explain(err)
	}
	final := r.URL
	if resp.Request != nil {
		final = resp.Request.URL.String()
	}
	return &Response{URL: final, Status: resp.StatusCode, Header: resp.Header, Local: resp.Proto == localProto}, nil
}

// A permit carries what one request may do down to the transport.
type permit struct{ loopback, localOnly bool }

type permitKey struct{}

func (p permit) checkURL(u *url.URL) error {
	switch {
	case u.Scheme != "https" && (u.Scheme != "http" || !p.loopback), u.Hostname() == "":
		return errors.New("only https URLs are fetched")
	case u.User != nil:
		return errors.New("a URL with a user name is not fetched")
	}
	return nil
}

func (p permit) redirects(sameOrigin bool) func(*http.Request, []*http.Request) error {
	return func(req *http.Request, via []*http.Request) error {
		if len(via) > limit.Redirects.Max {
			return limit.Redirects.Exceeded()
		}
		if err := p.checkURL(req.URL); err != nil {
			return fmt.Errorf("redirected to %s: %w", req.URL.Redacted(), err)
		}
		if sameOrigin && Origin(req.URL) != Origin(via[0].URL) {
			return fmt.Errorf("redirected off its origin, to %s", req.URL.Redacted())
		}
		return nil
	}
}
