package a2a

import (
	"net/http"

	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// Only these headers pass. Credentials and cookies are for one hop alone, and
// a header such as X-Original-URL could move a request to another path.
var (
	requestHeaders = []string{
		"Accept", "Accept-Language", "Last-Event-Id",
		"A2a-Version", "A2a-Extensions", "X-A2a-Extensions", "Traceparent", "Tracestate",
	}
	responseHeaders = []string{
		"Content-Type", "Content-Language", "Retry-After", "Allow",
		"A2a-Version", "A2a-Extensions", "X-A2a-Extensions",
	}
)

func copyHeaders(to, from http.Header, names []string) {
	for _, name := range names {
		if values := from[name]; values != nil {
			to[name] = values
		}
	}
}

// a2aJSON is the media type that A2A 1.0 prefers for HTTP+JSON.
const a2aJSON mediatype.Type = "application/a2a+json"

// setContentType labels a body as what the gate took it for: JSON in UTF-8. Under the
// client's own label, such as charset=utf-7, a server could find another tenant or method in it.
func setContentType(to, from http.Header, body []byte) {
	claimed := mediatype.Parse(from.Get("Content-Type"))
	switch {
	case claimed == a2aJSON:
		to.Set("Content-Type", string(a2aJSON))
	case claimed != "" || len(body) > 0:
		to.Set("Content-Type", string(mediatype.JSON))
	}
}

func isEventStream(resp *http.Response) bool {
	return mediatype.Parse(resp.Header.Get("Content-Type")) == "text/event-stream"
}
