// Package identity reads the domain out of the names that parties go by.
package identity

import (
	"net/url"
	"strings"

	"github.com/ardsign/ardsign/internal/base/problem"
)

// The prefixes of the two kinds of signer.
const (
	DIDPrefix    = "did:web:"
	SPIFFEPrefix = "spiffe://"
)

// IsDomain reports whether s is a lower-case ASCII domain, with no port, path
// or final dot, that no resolver would take for an IP address.
func IsDomain(s string) bool {
	if len(s) > 253 {
		return false
	}
	var last string
	for last = range strings.SplitSeq(s, ".") {
		if last == "" || len(last) > 63 || last[0] == '-' || last[len(last)-1] == '-' {
			return false
		}
		for _, c := range []byte(last) {
			if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' {
				return false
			}
		}
	}
	return last[0] >= 'a'
}

// Domain returns the domain of a name that stands for all of it: a root
// did:web, a SPIFFE ID, an https origin or the bare domain. For any other
// name it returns "".
func Domain(name string) string {
	if rest, ok := strings.CutPrefix(name, DIDPrefix); ok {
		name = rest
	} else if rest, ok := strings.CutPrefix(name, SPIFFEPrefix); ok {
		name, _, _ = strings.Cut(rest, "/")
	} else if rest, ok := strings.CutPrefix(name, "https://"); ok {
		name = strings.TrimSuffix(rest, "/")
	}
	if !IsDomain(name) {
		return ""
	}
	return name
}

// IsURN reports whether a value is written as an entry's identifier, and not as a file or a URL.
func IsURN(value string) bool { return strings.HasPrefix(value, "urn:") }

// CheckDID refuses any string but a root did:web.
func CheckDID(did string) error {
	if !strings.HasPrefix(did, DIDPrefix) || Domain(did) == "" {
		return problem.BadInput.Errorf("%q is not a root did:web", did).
			WithHint("write did:web: and a lower-case domain with no port or path, as in did:web:acme.example")
	}
	return nil
}

// Aligned reports whether name lies on domain, as a page of its site does.
// That tells whom a claim is meant to be from, and grants no authority.
func Aligned(name, domain string) bool {
	if domain == "" {
		return false
	}
	if Domain(name) == domain {
		return true
	}
	u, err := url.Parse(name)
	return err == nil && u.Scheme == "https" && u.Host == domain
}

// Match reports whether id is one of patterns. A SPIFFE pattern that ends in
// "/*" stands for every ID below it.
func Match(patterns []string, id string) bool {
	for _, p := range patterns {
		if p == id {
			return true
		}
		if ProfileOf(p) == SPIFFE && strings.HasSuffix(p, "/*") && strings.HasPrefix(id, p[:len(p)-1]) {
			return true
		}
	}
	return false
}

// IsSPIFFEPattern reports whether p is a SPIFFE ID with a path, or ends in
// "/*" and has no other wildcard.
func IsSPIFFEPattern(p string) bool {
	rest, ok := strings.CutPrefix(p, SPIFFEPrefix)
	domain, path, _ := strings.Cut(rest, "/")
	return ok && IsDomain(domain) && path != "" && !strings.HasSuffix(path, "/") &&
		!strings.Contains(strings.TrimSuffix("/"+path, "/*"), "*")
}

// IsSignerPattern reports whether p can ever match a signer.
func IsSignerPattern(p string) bool {
	return IsSPIFFEPattern(p) || CheckDID(p) == nil
}
