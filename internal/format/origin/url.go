package origin

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

var percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// URL returns one spelling for all that RFC 3986, section 6.2, calls the same
// URL. It drops a user name and a fragment, which name no other resource.
// Whatever is not an absolute URL is returned as it is.
func URL(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme == "" || u.Hostname() == "" {
		return rawURL
	}
	spelled := Of(u).String() + withoutDots(normalEscapes(u.EscapedPath()))
	if u.RawQuery != "" {
		spelled += "?" + normalEscapes(u.RawQuery)
	}
	return spelled
}

// IsHTTPS reports whether rawURL is an absolute https URL with no user name.
func IsHTTPS(rawURL string) bool {
	u, err := url.Parse(rawURL)
	return err == nil && u.Scheme == "https" && u.Hostname() != "" && u.User == nil
}

// normalEscapes decodes the escapes that were not needed, and writes the rest in upper case.
func normalEscapes(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	return percentEscape.ReplaceAllStringFunc(s, func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 16, 8) // the pattern admits only hex
		decoded := string(rune(code))
		if url.QueryEscape(decoded) == decoded {
			return decoded
		}
		return strings.ToUpper(escape)
	})
}

// withoutDots resolves the "." and ".." segments of a path.
func withoutDots(path string) string {
	if path == "" {
		return "/"
	}
	root := &url.URL{Path: "/"}
	return root.ResolveReference(&url.URL{Path: path}).Path
}

// WithoutQuery returns a URL as it may be shown or stored: less its query, which
// may hold a token, and its fragment. Whatever is no URL is returned as it is.
func WithoutQuery(rawURL string) string {
	end := strings.IndexAny(rawURL, "?#")
	if end < 0 || !strings.Contains(rawURL[:end], "://") {
		return rawURL
	}
	return rawURL[:end]
}

// queryInText finds a query, up to the end of a text or of a quotation in it.
var queryInText = regexp.MustCompile(`\?[^\s"](\\.|[^"])*`)

// HideQueries is [WithoutQuery] for a message, or for what was meant as a URL and is none.
func HideQueries(text string) string { return queryInText.ReplaceAllLiteralString(text, "?…") }
