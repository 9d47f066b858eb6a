package identity

import (
	"net/url"
	"strings"

	"github.com/ardsign/ardsign/internal/format/origin"
)

// AIRPrefix starts an identifier of ARD.
const AIRPrefix = "urn:air:"

// domainPrefixes holds the starts of the identifiers that go on with a domain.
var domainPrefixes = []struct{ written, normal string }{
	{AIRPrefix, AIRPrefix},
	{"urn:ai:", AIRPrefix}, // as earlier drafts of ARD had it
	{DIDPrefix, DIDPrefix},
}

// Split takes an identifier apart, however its start and its domain are spelled.
// What follows the domain is opaque. All are "" for any other text.
func Split(identifier string) (prefix, domain, rest string) {
	prefix, domain, rest = splitAsWritten(identifier)
	if unescaped, err := url.PathUnescape(domain); err == nil {
		domain = unescaped
	}
	return prefix, origin.Host(domain), rest
}

func splitAsWritten(identifier string) (prefix, domain, rest string) {
	s := strings.TrimSpace(identifier)
	for _, p := range domainPrefixes {
		if len(s) >= len(p.written) && strings.EqualFold(s[:len(p.written)], p.written) {
			domain, rest, _ = strings.Cut(s[len(p.written):], ":")
			return p.normal, domain, rest
		}
	}
	return "", "", ""
}

// NamedDomain returns the domain that an ARD identifier seems to name, or "".
// Unlike an entry's publisher it may be spelled in any way, so it may count
// against an entry, and never for it.
func NamedDomain(identifier string) string {
	prefix, domain, _ := Split(identifier)
	if prefix != AIRPrefix {
		return ""
	}
	return domain
}

// Owner returns the site whose name an entry's identifier bears, or "" for none.
//
// It grants no authority, and is wider than the publisher, who can sign:
// whoever holds a domain also holds its "www.", and a reader takes
// urn:ai:ACME.example:a for acme.example's too.
func Owner(identifier string) string {
	// Locks store the result, so it keeps the percent escapes that NamedDomain decodes.
	prefix, domain, _ := splitAsWritten(identifier)
	if prefix != AIRPrefix {
		return ""
	}
	return origin.Site(domain)
}

// SiteOfEntry returns the site under which an entry is remembered: its [Owner] or,
// if it names none, the site of its first endpoint.
func SiteOfEntry(identifier string, endpoints []string) string {
	site := Owner(identifier)
	if site == "" && len(endpoints) > 0 {
		return origin.SiteOf(endpoints[0])
	}
	return site
}
