// Package origin is the one place where hosts and URLs are compared. It spells
// a host as the dialler does, so that two names are equal only if they reach
// the same server. Folding case alone would not do: "tİny.example" folds to
// "tiny.example", but is dialled as another, international domain.
package origin

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// An Origin is a scheme, host and port. Two are the same if they are ==.
type Origin struct {
	scheme string
	host   string
	port   string // "" for the scheme's default
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// Of returns the origin of u.
func Of(u *url.URL) Origin {
	port := u.Port()
	if trimmed := strings.TrimLeft(port, "0"); trimmed != "" {
		port = trimmed
	}
	if port == defaultPorts[u.Scheme] {
		port = ""
	}
	return Origin{scheme: u.Scheme, host: Host(u.Hostname()), port: port}
}

// Parse returns the origin of an absolute URL.
func Parse(rawURL string) (Origin, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return Origin{}, err
	}
	if u.Scheme == "" || u.Hostname() == "" {
		return Origin{}, fmt.Errorf("%q is not an absolute URL", rawURL)
	}
	return Of(u), nil
}

// Among reports whether rawURL has the origin of one of the URLs. Text that is no absolute URL has none.
func Among(rawURL string, urls []string) bool {
	o, err := Parse(rawURL)
	return err == nil && slices.ContainsFunc(urls, func(other string) bool {
		theirs, _ := Parse(other)
		return theirs == o
	})
}

// Host returns the origin's host, as the function [Host] spells it.
func (o Origin) Host() string { return o.host }

// String returns the origin as a URL without a path, or "" for the zero Origin.
func (o Origin) String() string {
	switch {
	case o == Origin{}:
		return ""
	case o.port != "":
		return o.scheme + "://" + net.JoinHostPort(o.host, o.port)
	case strings.Contains(o.host, ":"):
		return o.scheme + "://[" + o.host + "]"
	}
	return o.scheme + "://" + o.host
}

// Host returns a host name in ASCII and lower case, without a final dot, or an
// IP address in its usual form. A name that cannot be dialled keeps its other
// characters, and so equals no name that can.
func Host(name string) string {
	if !isASCII(name) {
		// net/http makes this same call before it dials.
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			name = ascii
		}
	}
	name = strings.TrimSuffix(lowerASCII(name), ".")
	if !strings.Contains(name, ":") {
		return name
	}
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr.Unmap().String()
	}
	return name
}

// Within reports whether host is domain or lies below it.
func Within(host, domain string) bool {
	host, domain = Host(host), Host(domain)
	return domain != "" && (host == domain || strings.HasSuffix(host, "."+domain))
}

// Site returns host without a leading "www.", since a site usually answers
// under both names.
func Site(host string) string {
	host = Host(host)
	bare, found := strings.CutPrefix(host, "www.")
	if !found || !strings.Contains(bare, ".") {
		return host // www.example is a domain of its own
	}
	return bare
}

// SameSite reports whether two hosts are equal, or are a domain and its "www." twin.
func SameSite(a, b string) bool { return Site(a) == Site(b) }

// SiteNames returns the hosts of host's [Site]: the bare name, and then its twin if it has one.
func SiteNames(host string) []string {
	site := Site(host)
	if twin := "www." + site; Site(twin) == site {
		return []string{site, twin}
	}
	return []string{site}
}

// SiteOf returns the [Site] that serves a source, which is a domain or a URL.
func SiteOf(source string) string {
	if served, err := Parse(source); err == nil {
		return Site(served.Host())
	}
	return Site(source)
}

// IsLoopback reports whether host is a loopback address, "localhost", or a name below that.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		return Within(host, "localhost")
	}
	return address.IsLoopback()
}

// EndsInNumber reports whether browsers and C libraries would read host as an
// IPv4 address, as they do 2130706433 and 0x7f.1.
func EndsInNumber(host string) bool {
	last := host[strings.LastIndex(host, ".")+1:]
	if hex, ok := strings.CutPrefix(last, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return strings.Trim(last, "0123456789") == ""
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, s)
}
