package a2a

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
)

// splitPath decodes a path into its segments. It refuses whatever some server
// might read as a step up.
func splitPath(escaped string) ([]string, error) {
	// A client may add "/tasks" to a URL that already ends in a slash.
	escaped = strings.TrimPrefix(escaped, "/")
	if escaped == "" {
		return nil, nil
	}
	segments := strings.Split(strings.TrimSuffix(escaped, "/"), "/")
	for i, raw := range segments {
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
	// A query may be what selects the agent. So a client can neither change the
	// endpoint's own, nor add to it what is not A2A's.
	for signed := range target.Query() {
		maps.DeleteFunc(query, func(name string, _ []string) bool { return strings.EqualFold(name, signed) })
	}
	for name := range query {
		if !isParameter(name) {
			return nil, fail(http.StatusBadRequest, "bad_query", "A2A defines no parameter %q", text.Shorten(name, 64))
		}
	}
	if len(query) > 0 {
		target.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+query.Encode(), "&")
	}
	return target, nil
}

// checkOwners refuses a path that leads to or through the endpoint of another
// entry, as an id or a tenant can. Whoever shares the endpoint itself does not count:
// that one is allowed.
func (a *Agent) checkOwners(endpoint string, segments []string) error {
	for i := range segments {
		passed, err := below(endpoint, segments[:i+1], "")
		if err != nil {
			return err
		}
		if owner := a.Owner(passed.String()); owner != "" {
			return fail(http.StatusForbidden, "other_endpoint", "the path leads to another endpoint, which %s lists", owner)
		}
	}
	return nil
}

// withOtherSlash returns a URL with a final slash added or, if it has one, dropped.
func withOtherSlash(u *url.URL) *url.URL {
	other := *u
	escaped, hadSlash := strings.CutSuffix(u.EscapedPath(), "/")
	if hadSlash {
		other.Path, other.RawPath = strings.TrimSuffix(u.Path, "/"), escaped
	} else {
		other.Path, other.RawPath = u.Path+"/", escaped+"/"
	}
	return &other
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
