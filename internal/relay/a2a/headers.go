package a2a

import (
	"net/http"

	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// Only these headers pass. Credentials and cookies are for one hop alone, and
// a header such as X-Original-URL could move a request to another path.
var (
	requestHeaders = []string{
		"Accept", "Accept-Language", "Content-Type", "Last-Event-Id",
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

func isEventStream(resp *http.Response) bool {
	return mediatype.Parse(resp.Header.Get("Content-Type")) == "text/event-stream"
}
