// Package fetch makes every HTTP request of this module.
//
// URLs come from manifests that nobody has vouched for yet. [Do] bounds the
// scheme, redirects, size and time of a request, whatever client carries it.
// A [Run] bounds many requests together, and has them share their answers.
// The client from [NewClient] also refuses private addresses,
// and can answer from local files.
package fetch

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Request says what to fetch and within which bounds.
type Request struct {
	URL    string
	Method string // GET if empty, or POST
	// Accept is the Accept header. A value that is no header is left out.
	Accept string
	// Header holds any other headers. A request that has one shares no answer.
	Header http.Header
	Body   []byte

	// Limit bounds the body after decompression.
	Limit limit.Size
	// Truncate ends the body at Limit, where otherwise it is an error.
	Truncate bool
	// AnyStatus returns a response of any status, not only 200.
	AnyStatus bool
	// RefuseHTML fails with [ErrHTML] if the answer is an HTML page with status 200.
	RefuseHTML bool
	// SameOrigin refuses a redirect to another origin. A request with an
	// Authorization header is always held to this.
	SameOrigin bool
	// Typed says that the user named this server, so that it may be on
	// loopback, even over plain http and when offline.
	Typed bool
	// LocalOnly answers from mapped files or not at all.
	LocalOnly bool
	// Retry asks again after status 429 or 5xx, or a broken connection. [Do]
	// never does, since it cannot take back what it has written. See also [Retrying].
	Retry bool
	// Fresh shares no answer with the rest of the run. See also [Run.Afresh].
	Fresh bool
}

// A Response is the head of an answer.
type Response struct {
	URL    string // after redirects
	Status int
	// Header may be shared with other callers, and must not be changed.
	Header http.Header
	// Local says that the body is a mapped file.
	Local bool
	// HTML says that the body is an HTML page, whatever type it claims.
	HTML bool
}

// Do makes a request and copies the body to w. A nil client is the guarded
// default. Errors name the URL less its query, and are of kind [problem.Unavailable].
func Do(ctx context.Context, client *http.Client, r Request, w io.Writer) (*Response, error) {
	c := newCall(ctx, client, r)
	c.stream, c.Retry = w, false
	defer c.releaseBody()
	a, err := c.do(ctx)
	if err == nil && !c.streamed {
		err = a.body.copyTo(w, c.size(a))
	}
	if err != nil {
		return nil, c.failure(err)
	}
	return a.response(), nil
}

type finalURLKey struct{}

// NotingFinalURL returns a context under which [Sum] stores where redirects led.
// It is for one request that another package makes on the caller's behalf.
func NotingFinalURL(ctx context.Context, final *string) context.Context {
	return context.WithValue(ctx, finalURLKey{}, final)
}

func noteFinalURL(ctx context.Context, a *answer) {
	if final, ok := ctx.Value(finalURLKey{}).(*string); ok {
		*final = a.URL
	}
}

// Get is [Do] for a body that is wanted whole. Only r.Limit bounds its memory, so
// for bodies as large as a manifest the caller bounds how many it asks for at once.
func Get(ctx context.Context, client *http.Client, r Request) (body []byte, resp *Response, err error) {
	err = newCall(ctx, client, r).use(ctx, func(b []byte, head *Response) error {
		body, resp = b, head
		return nil
	})
	return body, resp, err
}

// Use is [Get] for a caller that parses the body, in the memory of its run. A
// body fails if the run has no room for it to arrive. A large one then waits
// until there is room to parse it, so parse must make no request. An error from
// parse is returned as it is.
func Use(ctx context.Context, client *http.Client, r Request, parse func(body []byte, resp *Response) error) error {
	c := newCall(ctx, client, r)
	c.countsBody = true
	return c.use(ctx, parse)
}

func (c *call) use(ctx context.Context, parse func(body []byte, resp *Response) error) error {
	defer c.releaseBody()
	a, err := c.do(ctx)
	if err != nil {
		return c.failure(err)
	}
	leave, err := c.run.admitParsing(ctx, c.size(a), a.commas)
	if err != nil {
		return c.failure(err)
	}
	defer leave()
	body, err := a.body.expand(c.size(a))
	if err != nil {
		return c.failure(err)
	}
	c.releaseBody() // parse may hold what it makes of the body in its place
	return parse(body, a.response())
}

// Sum returns the digest of a body, in the algorithm of like or else SHA-256, and
// copies the body to w if that is not nil. A run remembers the digest even if the
// body is too large to keep.
//
// Under r.RefuseHTML, a body whose digest is like passes whatever it is. Any other
// fails with [ErrHTML] if it is a page, or a redirect led to something typed as one, even past the limit.
func Sum(
	ctx context.Context, client *http.Client, r Request, like catalog.Digest, w io.Writer,
) (catalog.Digest, error) {
	refusesPages := r.RefuseHTML
	r.RefuseHTML, r.Truncate = false, false
	c := newCall(ctx, client, r)
	c.sniffsExcess = refusesPages
	defer c.releaseBody()

	a, digest, err := c.sum(ctx, like, w)
	isOtherBody := r.Limit.Met(err) || err == nil && digest != like
	switch {
	case refusesPages && isOtherBody && a != nil && (a.HTML || a.URL != r.URL && isTypedHTML(a.Header)):
		return "", c.failure(ErrHTML)
	case err != nil:
		return "", c.failure(err)
	}
	noteFinalURL(ctx, a)
	return digest, nil
}

// sum also returns the answer that it refuses, if there is one.
func (c *call) sum(ctx context.Context, like catalog.Digest, w io.Writer) (*answer, catalog.Digest, error) {
	hasher := like.Hasher()
	if w == nil {
		c.hasher, c.stream = hasher, hasher
	} else {
		c.stream, c.Retry = io.MultiWriter(hasher, w), false
	}
	a, err := c.do(ctx)
	switch {
	case err != nil:
		return a, "", err
	case c.takesDigest(a):
		return a, a.digest, nil
	case !c.streamed:
		hasher = cmp.Or(c.hasher, hasher) // a retry has begun another
		err = a.body.copyTo(c.stream, a.size)
	}
	return a, hasher.Digest(), err
}

func (c *call) failure(cause error) error {
	return problem.Unavailable.Errorf("%s: %w", text.Shorten(origin.WithoutQuery(c.URL), 300), withoutQueries{cause})
}
