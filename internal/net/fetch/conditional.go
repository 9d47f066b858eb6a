package fetch

import (
	"io"
	"net/http"
	"time"
)

// A validator asks a server whether a body is still the one that it sent. The zero value asks nothing.
type validator struct{ etag, modified string }

// oldestModification is later than the fixed times that reproducible builds give to every file.
var oldestModification = time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC)

// validatorOf returns the validator of a response, unless other bytes may get the same one. Servers
// make an ETag from a file's time, so that time must be real, and its second must be over.
func validatorOf(header http.Header) validator {
	v := validator{etag: header.Get("ETag"), modified: header.Get("Last-Modified")}
	if v.modified == "" {
		return v
	}
	modified, _ := http.ParseTime(v.modified) // a time that cannot be read is zero
	sent, _ := http.ParseTime(header.Get("Date"))
	if modified.Before(oldestModification) || !modified.Before(sent) {
		return validator{}
	}
	return v
}

// conditional returns req as a request for a body that v does not stand for.
func (v validator) conditional(req *http.Request) *http.Request {
	req = req.Clone(req.Context())
	if v.etag != "" {
		req.Header.Set("If-None-Match", v.etag)
	} else {
		req.Header.Set("If-Modified-Since", v.modified)
	}
	return req
}

// isConfirmedBy reports whether the header of a 304 can be about v's body. A server
// also answers If-Modified-Since with 304 if the file has been replaced by an older one.
func (v validator) isConfirmedBy(header http.Header) bool {
	modified := header.Get("Last-Modified")
	return v.etag != "" || modified == "" || modified == v.modified
}

// Revalidate has the requests that a records ask whether the answers in earlier
// still hold, so that no body is sent twice. earlier must stay open while a records.
func (a *Archive) Revalidate(earlier *Archive) { a.earlier = earlier }

// A revalidating transport turns a 304 into the archived answer that it confirms.
// So that answer is read, bounded and recorded as if the server had sent it again.
type revalidating struct {
	earlier *Archive
	next    http.RoundTripper
}

func (t revalidating) RoundTrip(req *http.Request) (*http.Response, error) {
	known := t.earlier.lookUp(memberOf(req.URL.String(), req.Header.Get("Accept")))
	if !known.isComplete() || known.validator == (validator{}) {
		return t.next.RoundTrip(req)
	}
	resp, err := t.next.RoundTrip(known.validator.conditional(req))
	if err != nil || resp.StatusCode != http.StatusNotModified {
		return resp, err
	}
	_ = resp.Body.Close()
	if !known.validator.isConfirmedBy(resp.Header) {
		return t.next.RoundTrip(req)
	}

	header := restoreHeader(known.head.Header.Clone())
	header.Set("ETag", known.validator.etag)
	header.Set("Last-Modified", known.validator.modified)
	header.Set("Date", resp.Header.Get("Date"))
	body := io.NopCloser(t.earlier.reader(known))
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: body, ContentLength: -1, Request: req}, nil
}
