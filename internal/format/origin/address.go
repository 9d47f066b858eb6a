package origin

import (
	"net/url"
	"strings"
)

// Address spells a URL without what a server usually ignores in routing: its query, and a final slash.
func Address(endpoint string) string {
	path, _, _ := strings.Cut(URL(endpoint), "?")
	return strings.TrimSuffix(path, "/")
}

// FoldedAddress is [Address] without what only some servers ignore: case, and escapes.
func FoldedAddress(endpoint string) string {
	address := Address(endpoint)
	if decoded, err := url.PathUnescape(address); err == nil {
		address = decoded
	}
	return strings.ToLower(address)
}
