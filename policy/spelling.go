package policy

import (
	"cmp"
	"mime"
	"strings"

	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// normalName returns one spelling for all those of a URL, or of an identifier
// that holds a domain. For other text it returns "".
func normalName(s string) string {
	s = strings.TrimSpace(s)
	if prefix, domain, rest := identity.Split(s); prefix != "" {
		return prefix + domain + ":" + rest
	}
	if strings.Contains(s, "://") {
		return origin.URL(s)
	}
	return ""
}

// hostIn returns the host in an identifier, a DID, a URL or a bare domain, however it is spelled.
func hostIn(name string) string {
	if _, domain, _ := identity.Split(name); domain != "" {
		return domain
	}
	return cmp.Or(hostOf(strings.TrimSpace(name)), origin.Host(name))
}

// fitMediaType compares a value of `type` with the type that an entry declares,
// and the one that it is read as.
func fitMediaType(want, declared string, readAs mediatype.Type) fit {
	base := mediatype.Parse(want)
	if base != readAs && base != mediatype.Parse(declared) {
		return fitsNot
	}
	_, wantParameters, hasParameters := strings.Cut(want, ";")
	_, parameters, _ := strings.Cut(declared, ";")
	if base == readAs && (!hasParameters || wantParameters == parameters) {
		return fitsAsWritten
	}
	if parametersDiffer(base, wantParameters, parameters) {
		return fitsNot
	}
	return fitsRespelled
}

// parametersDiffer reports whether an entry's parameters make its type another
// than the one that is wanted. If either cannot be read, they may not.
func parametersDiffer(base mediatype.Type, want, got string) bool {
	_, wanted, err := mime.ParseMediaType("a/b;" + want)
	if err != nil {
		return false
	}
	_, given, err := mime.ParseMediaType("a/b;" + got)
	if err != nil {
		return false
	}
	// A card or a manifest is read in the same way with a parameter and without.
	optional := base.IsCard() || base == mediatype.Catalog
	for name, value := range wanted {
		other, present := given[name]
		if name == "charset" || optional && !present {
			continue
		}
		if !strings.EqualFold(value, other) {
			return true
		}
	}
	return false
}
