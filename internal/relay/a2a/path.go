package a2a

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// splitPath decodes a path into its segments. The last is empty if the path
// ends in a slash. It refuses whatever some server might read as a step up.
func splitPath(escaped string) ([]string, error) {
	// A client may add "/tasks" to a URL that already ends in a slash.
	escaped = strings.TrimPrefix(escaped, "/")
	if escaped == "" {
		return nil, nil
	}
	segments := strings.Split(escaped, "/")
	for i, raw := range segments {
		if raw == "" && i == len(segments)-1 {
			break
		}
		segment, err := url.PathUnescape(raw)
		if err != nil || !isPlainSegment(segment) {
			return nil, fail(http.StatusBadRequest, "bad_path", "the path could lead out of the agent's interface")
		}
		segments[i] = segment
	}
	return segments, nil
}

// isPlainSegment reports whether every server takes a decoded segment for one name.
func isPlainSegment(segment string) bool {
	if !utf8.ValidString(segment) {
		return false // an overlong form may spell a dot
	}
	// Some servers fold a full-width dot or slash into the plain one.
	folded := norm.NFKC.String(segment)
	// Some decode twice (%), take a backslash for a slash, or cut a segment
	// short at a parameter (;), a query, a fragment or a control character.
	if strings.ContainsAny(folded, `/\%;?#`) || strings.ContainsFunc(folded, unicode.IsControl) {
		return false
	}
	// Some trim spaces, or ignore invisible characters, before they look for "..".
	return strings.ContainsFunc(folded, func(r rune) bool {
		return r != '.' && r != '+' && !unicode.IsSpace(r) && !unicode.Is(unicode.Cf, r)
	})
}

// below returns the URL of some segments below an endpoint.
func below(endpoint string, segments []string, rawQuery string) (*url.URL, error) {
	target, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	if len(segments) > 0 {
		path := strings.TrimSuffix(target.EscapedPath(), "/")
		for _, segment := range segments {
			path += "/" + url.PathEscape(segment)
		}
		target.RawPath = path
		target.Path, err = url.PathUnescape(path)
		if err != nil {
			return nil, err
		}
	}

	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, fail(http.StatusBadRequest, "bad_query", "the query cannot be read: %v", err)
	}
	// The endpoint's own query may be what selects the agent, so a client cannot change it.
	for signed := range target.Query() {
		for name := range query {
			if strings.EqualFold(name, signed) {
				delete(query, name)
			}
		}
	}
	if len(query) > 0 {
		target.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+query.Encode(), "&")
	}
	return target, nil
}

// isAtOrBelow reports whether a client could itself have asked for target.
func isAtOrBelow(endpoint string, target *url.URL) bool {
	base, err := url.Parse(endpoint)
	if err != nil || origin.Of(base) != origin.Of(target) || target.User != nil {
		return false
	}
	for name, values := range base.Query() {
		if !slices.Equal(target.Query()[name], values) {
			return false
		}
	}
	rest, isBelow := strings.CutPrefix(target.EscapedPath()+"/", strings.TrimSuffix(base.EscapedPath(), "/")+"/")
	_, err = splitPath(strings.TrimSuffix(rest, "/"))
	return isBelow && err == nil
}

// A card's first interface of each transport is at the agent's URL at the gate:
// JSON-RPC at that URL itself, and HTTP+JSON below it. Any further interface
// has a segment of its own, "~N", where N is its place among the endpoints.
const interfaceMark = "~"

// first returns the place of the first endpoint with a transport, or -1.
func (a *Agent) first(transport card.Transport) int {
	return slices.IndexFunc(a.Endpoints, func(e card.Endpoint) bool { return e.Transport == transport })
}

func isRelayed(e card.Endpoint) bool {
	return e.Transport == card.JSONRPC || e.Transport == card.HTTPJSON
}

// urlOf returns where the gate serves an interface, or "" if it does not.
func (a *Agent) urlOf(i card.Interface) string {
	place := slices.Index(a.Endpoints, i.Endpoint)
	switch {
	case place < 0 || !isRelayed(i.Endpoint):
		return ""
	case place == a.first(i.Transport):
		return a.URL
	}
	return a.URL + interfaceMark + strconv.Itoa(place)
}

// route returns the endpoint for a path, and the segments below that endpoint.
func (a *Agent) route(segments []string) (card.Endpoint, []string, error) {
	place, fallback := a.first(card.HTTPJSON), a.first(card.JSONRPC)
	switch {
	case len(segments) == 0:
		place, fallback = fallback, place
	case strings.HasPrefix(segments[0], interfaceMark):
		n, err := strconv.ParseUint(strings.TrimPrefix(segments[0], interfaceMark), 10, 16)
		if err == nil {
			place, fallback, segments = int(n), -1, segments[1:]
		}
	}
	if place < 0 {
		place = fallback
	}
	if place < 0 || place >= len(a.Endpoints) || !isRelayed(a.Endpoints[place]) {
		err := fail(http.StatusNotFound, "no_endpoint", "the agent has no such JSON-RPC or HTTP+JSON interface")
		return card.Endpoint{}, nil, err
	}
	return a.Endpoints[place], segments, nil
}

// restWords are the fixed parts of HTTP+JSON's paths.
var restWords = []string{
	"v1", "message", "tasks", "pushNotificationConfigs", "extendedAgentCard", "card",
	"send", "stream", "cancel", "subscribe",
}

// restOperation names a request for the log, with a star for each argument in its path.
func restOperation(method string, segments []string) string {
	operation := method + " "
	for _, segment := range segments[:min(len(segments), 6)] {
		parts := strings.SplitN(segment, ":", 2)
		for i, part := range parts {
			if !slices.Contains(restWords, part) {
				parts[i] = "*"
			}
		}
		operation += "/" + strings.Join(parts, ":")
	}
	return strings.TrimSpace(operation)
}
