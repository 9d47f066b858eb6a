package card

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
)

// fillURL fills the variables of a remote's URL. choseOrigin says that the user's own text is in its origin.
func (u user) fillURL(r remote) (address string, choseOrigin bool, err error) {
	if !strings.Contains(r.url, "{") || strings.Contains(r.url, "$") {
		return r.url, false, nil // ${NAME} is the client's to fill, and [URL] refuses it
	}
	variables := variablesOf(r.details)
	address, err = expand(strings.TrimSpace(r.url), limit.EndpointURL, func(name, before, after string) (string, error) {
		in := variables[name]
		in.name = name // a card need not declare a variable
		value, isFree, err := u.valueOf(in)
		if err != nil || !isFree {
			return value, err
		}
		choseOrigin = choseOrigin || inOrigin().MatchString(before)
		value, rule := confine(value, before, after)
		if rule != "" {
			return "", refusedValue(name, rule)
		}
		return value, nil
	})
	if err != nil {
		return "", false, fmt.Errorf("%s is a template, and %w", quote(r.url), err)
	}
	return address, choseOrigin, nil
}

var (
	// inOrigin matches the start of a URL that has not reached its path.
	inOrigin = lazy.Regexp(`^(([^/?#]*:)?//)?[^/?#]*$`)
	// atPath matches the rest of a URL after its origin.
	atPath = lazy.Regexp(`^($|[?#]|/$|/[^/])`)

	baseValue  = lazy.Regexp(`^https?://[^?#@]+$`)
	hostValue  = lazy.Regexp(`^[\w.-]+(:\d+)?$`)
	labelValue = lazy.Regexp(`^[\w-]+$`)
)

// confine spells a user's value for its place between two parts of a URL, so that the card's
// text around it keeps its meaning. If the value cannot stand there, it returns the rule that is broken.
func confine(value, before, after string) (spelled, brokenRule string) {
	unless := func(holds bool, rule string) string {
		if holds {
			return ""
		}
		return rule
	}
	endsHost := atPath().MatchString(after) || strings.HasPrefix(after, ":") && !strings.HasPrefix(after, "://")
	switch {
	case strings.ContainsAny(before, "?#"):
		return url.QueryEscape(value), ""
	case !inOrigin().MatchString(before):
		// Some servers decode an escaped slash before they resolve "..".
		isSegment := strings.Trim(value, ".") != "" && !strings.ContainsAny(value, `/\`)
		return url.PathEscape(value), unless(isSegment, "must be one segment of a path")
	case before == "" && atPath().MatchString(after):
		return strings.TrimSuffix(value, "/"), unless(baseValue().MatchString(value), "must be a URL with no query")
	case strings.HasSuffix(before, "//") && endsHost:
		return value, unless(hostValue().MatchString(value), "must be a host")
	case endsHost && strings.TrimRight(before, ".:") == before:
		return "", "would change the end of the host's name"
	}
	return value, unless(labelValue().MatchString(value), `must be letters, digits, "-" and "_"`)
}
