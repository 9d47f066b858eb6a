// Package series says which of a host's releases replace one another.
package series

import (
	"strings"

	"github.com/ardsign/ardsign/internal/format/origin"
)

// Main names the series of the manifest at a host's well-known path.
func Main(host string) string { return "https://" + host + "/.well-known/ard.json" }

// Of names the series of a manifest that a host released, or served, under a
// URL. The www host counts as the host itself, and a release that names no URL
// as the host's main manifest. Otherwise an old release could be served again,
// unnoticed, once its publisher had changed how it spells the URL.
func Of(host, url string) string {
	if url == "" {
		return Main(host)
	}
	url = origin.URL(url)
	path, found := strings.CutPrefix(url, "https://www."+host+"/")
	if found {
		return "https://" + host + "/" + path
	}
	return url
}
