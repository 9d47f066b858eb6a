package state

import (
	"strings"

	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/log/series"
)

// Key returns the one spelling of a manifest's URL, with or without "www.". A
// query may hold a token, so a digest stands for it.
func Key(url string) string {
	o, _ := origin.Parse(url) // what is no URL is its own key
	return hashQuery(series.Of(origin.Site(o.Host()), url))
}

func hashQuery(url string) string {
	address, query, found := strings.Cut(url, "?")
	if !found {
		return url
	}
	return address + "?" + origin.QueryDigest(query)
}

// MainKey returns the key of a domain's main manifest.
func MainKey(domain string) string { return series.Main(origin.Site(domain)) }

// IsOnSite reports whether a URL lies on a domain's own site, with or without "www.".
func IsOnSite(url, domain string) bool {
	o, err := origin.Parse(url)
	return err == nil && origin.SameSite(o.Host(), domain)
}
