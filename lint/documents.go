package lint

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/vincent-petithory/dataurl"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A readingKey names one request. With no digest, only the head is read: the
// URL may be a live endpoint whose answer never ends.
type readingKey struct {
	url    string
	digest catalog.Digest
}

// A reading is what was found at a URL.
type reading struct {
	digest    catalog.Digest
	size      int64
	mediaType string
	err       error
}

type countingHasher struct {
	*catalog.Hasher
	n int64
}

func (c *countingHasher) Write(p []byte) (int, error) {
	c.n += int64(len(p))
	return c.Hasher.Write(p)
}

// read asks for a document once, however many entries name it.
func (l *linter) read(ctx context.Context, key readingKey, bound limit.Size) reading {
	l.mu.Lock()
	if l.readings[key] == nil {
		l.readings[key] = sync.OnceValue(func() reading {
			r := fetch.Request{URL: key.url, Limit: bound, LocalOnly: !l.live}
			if key.digest == "" {
				r.Limit, r.Truncate = limit.Size{}, true
			}
			w := &countingHasher{Hasher: key.digest.Hasher()}
			resp, err := fetch.Do(ctx, l.client, r, w)
			if err != nil {
				return reading{err: err}
			}
			return reading{digest: w.Digest(), size: w.n, mediaType: mediaTypeOf(resp.Header.Get("Content-Type"))}
		})
	}
	once := l.readings[key]
	l.mu.Unlock()
	return once()
}

func (l *linter) artifact(ctx context.Context, out *list, at string, e *catalog.Entry) {
	if e.Data() != "" && e.Digest() != "" {
		if data, err := jsondoc.Value(e.Data()).Canonical(); err == nil && !e.Digest().Matches(data) {
			out.add(digestDrifted.mended(signAgain), at+"/digest", `"data" no longer has the digest that the entry pins`)
		}
	}
	if !isHTTPS(e.URL()) {
		return
	}
	r := l.read(ctx, readingKey{e.URL(), e.Digest()}, limit.Artifact)
	if r.err != nil {
		l.unreadable(out, at+"/url", r.err, e.Digest() != "")
		return
	}
	if r.mediaType == "text/html" && isJSON(mediaTypeOf(e.Type())) {
		out.add(urlHTML, at+"/url", "%s is served as HTML, but the entry's type is %s", e.URL(), e.Type())
	}
	if e.Digest() != "" && r.digest != e.Digest() {
		out.add(digestDrifted, at+"/digest", "%s has the digest %s, but the entry pins %s", e.URL(), r.digest, e.Digest())
	}
}

// restricted are the statuses of a login, or of an endpoint that takes no plain GET.
var restricted = []int{
	http.StatusBadRequest, http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden,
	http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusUpgradeRequired, http.StatusTooManyRequests,
}

// unreadable reports a URL that gave no document. If needed, no entry verifies without it.
func (l *linter) unreadable(out *list, at string, err error, needed bool) {
	status, answered := errors.AsType[*fetch.StatusError](err)
	switch {
	case isOffline(err) && !l.live:
	case isOffline(err):
		out.add(unchecked, at, "%v", err)
	case answered && slices.Contains(restricted, status.Status) && needed:
		out.add(urlRestricted.as(Error), at, "%v, so its digest cannot be checked", err)
	case answered && slices.Contains(restricted, status.Status):
		out.add(urlRestricted, at, "%v", err)
	default:
		out.add(urlDead.mended(problem.HintOf(err)), at, "%v", err)
	}
}

func (l *linter) attestations(ctx context.Context, out *list, entryAt string, e *catalog.Entry) {
	for _, t := range trustManifests(entryAt, e) {
		for at, v := range t.each("attestations") {
			l.attestation(ctx, out, at, v)
		}
	}
}

func (l *linter) attestation(ctx context.Context, out *list, at string, v jsondoc.Value) {
	uri := v.Get("uri").Text()
	digest, _ := catalog.ParseDigest(v.Get("digest").Text()) // a malformed one is reported by its shape
	var r reading
	switch {
	case strings.HasPrefix(uri, "data:"):
		inline, err := dataurl.DecodeString(uri)
		if err != nil {
			out.add(urlInvalid.as(Warning).mended("write it in padded base64, as ardsign attest does"), at+"/uri", "the data: URI cannot be read: %v", err)
			return
		}
		hasher := digest.Hasher()
		_, _ = hasher.Write(inline.Data)
		r = reading{digest: hasher.Digest(), size: int64(len(inline.Data))}
	case isHTTPS(uri):
		r = l.read(ctx, readingKey{uri, digest}, limit.Attestation)
	default:
		return
	}
	switch size, err := strconv.ParseInt(string(v.Get("size")), 10, 64); {
	case r.err != nil:
		l.unreadable(out, at+"/uri", r.err, false)
	case digest != "" && r.digest != digest:
		out.add(digestDrifted.mended("attach the current document with ardsign attest and sign again, or restore the old one"),
			at+"/digest", "the attestation has the digest %s, but %s is pinned", r.digest, digest)
	case digest != "" && err == nil && r.size > size:
		out.add(memberInvalid.mended("write "+strconv.FormatInt(r.size, 10)+", and sign again"),
			at+"/size", "the attestation is larger than its size, so consumers refuse it")
	}
}
