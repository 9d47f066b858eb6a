package origin

import (
	"encoding/hex"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/text"
)

// veilPrefix starts a query that stands for another.
const veilPrefix = "veiled-query="

// userInfo finds the user name and password of a URL.
var userInfo = lazy.Regexp(`^((?:[\w+.-]+:)?//)[^/?]*@`)

// HasUser reports whether a URL has a user name or a password.
func HasUser(rawURL string) bool { return userInfo().MatchString(rawURL) }

// Veil returns a URL, or a reference to one, as it may be stored where it must still be told
// from others: with a digest in place of its query, and no password or fragment. A veiled URL stays as it is.
func Veil(rawURL string) string {
	rawURL, _, _ = strings.Cut(rawURL, "#")
	rawURL = userInfo().ReplaceAllString(rawURL, "${1}veiled@")
	address, query, _ := strings.Cut(rawURL, "?")
	if query == "" {
		return rawURL
	}
	return address + "?" + veilPrefix + QueryDigest(normalEscapes(query))
}

// QueryDigest returns a short name for a query, from which it cannot be read. A veiled query keeps its name.
func QueryDigest(query string) string {
	digest, isVeiled := strings.CutPrefix(query, veilPrefix)
	if sum, err := hex.DecodeString(digest); isVeiled && err == nil && len(sum) == text.HashSize {
		return digest
	}
	return text.Hash(query)
}
