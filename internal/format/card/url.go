package card

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// URL resolves address against base, which may be "", and returns it if it can
// be an endpoint: one fixed URL, https or else http on loopback.
//
// A policy judges the host that Go reads in a URL, but most clients read URLs by
// the WHATWG's rules, and some fill in variables first. So URL refuses whatever
// they might send to another host, and spells an international host in ASCII.
func URL(address, base string) (string, error) {
	resolved, err := resolve(strings.TrimSpace(address), base)
	if err != nil {
		return "", fmt.Errorf("%s %w", quote(address), err)
	}
	return resolved, nil
}

func resolve(address, base string) (string, error) {
	u, err := parseReference(address)
	if err != nil {
		return "", err
	}
	if !u.IsAbs() {
		address, err = join(base, address, u)
		if err != nil {
			return "", err
		}
		// The base has brought characters of its own.
		u, err = parseReference(address)
		if err != nil {
			return "", err
		}
	}

	if u.Scheme != "https" && u.Scheme != "http" {
		return "", errors.New("is not an https URL")
	}
	if u.User != nil {
		return "", errors.New("holds a user name or a password")
	}
	host, err := checkHost(u)
	if err != nil {
		return "", err
	}
	if u.Scheme == "http" && !origin.IsLoopback(host) {
		return "", errors.New("is plain http, which only a server on this machine may use")
	}

	if isHostName(strings.TrimSuffix(u.Hostname(), ".")) || strings.Contains(host, ":") {
		return address, nil
	}
	// Unicode's tables for host names differ from one client to the next.
	if port := u.Port(); port != "" {
		host = net.JoinHostPort(host, port)
	}
	u.Host = host
	return u.String(), nil
}

// escapeInHost finds a percent sign in the authority, which url.Parse would decode.
var escapeInHost = lazy.Regexp(`^([^/?#]*:)?//[^/?#]*%`)

// parseReference parses an absolute or relative URL that holds no character
// which clients read in different ways.
func parseReference(address string) (*url.URL, error) {
	switch {
	case address == "":
		return nil, errors.New("is empty")
	case int64(len(address)) > limit.EndpointURL.Max:
		return nil, fmt.Errorf("is %w", limit.EndpointURL.Exceeded())
	case strings.ContainsAny(address, "$`"):
		return nil, errors.New("holds a character that a client may expand from its environment")
	case strings.ContainsAny(address, "{}<>"):
		return nil, errors.New("is a template, which the user would have to fill in")
	case strings.Contains(address, `\`):
		return nil, errors.New("holds a backslash, which clients read in different ways")
	case strings.ContainsAny(address, ` "`) || text.Safe(address) != address:
		return nil, errors.New("holds a space, a quote or an invisible character")
	case strings.Contains(address, "%") && escapeInHost().MatchString(address):
		return nil, errors.New("has a percent escape in its host, which clients read in different ways")
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("is not a URL")
	}
	return u, nil
}

// join resolves a relative address, whose parsed form is reference.
func join(base, address string, reference *url.URL) (string, error) {
	firstSegment, _, _ := strings.Cut(reference.Path, "/")
	switch {
	case strings.HasPrefix(address, "//") && reference.Host == "":
		// The WHATWG skips further slashes, and takes the host from what Go calls the path.
		return "", errors.New("has no host")
	case reference.Host == "" && reference.Path == "":
		return "", errors.New("points into the card itself")
	case strings.Index(firstSegment, ".") > 0:
		// "acme.example/mcp" is a valid path, but nobody means it as one.
		return "", errors.New("lacks its https://")
	}
	baseURL, err := url.Parse(base)
	if err != nil || !baseURL.IsAbs() || baseURL.Host == "" {
		return "", errors.New("is relative, and the card has no signed or approved URL to resolve it against")
	}
	return baseURL.ResolveReference(reference).String(), nil
}

// isHostName reports whether name is labels of ASCII letters, digits, "-" and
// "_", with one dot between each two.
func isHostName(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || strings.ContainsFunc(label, isNotInLabel) {
			return false
		}
	}
	return true
}

func isNotInLabel(r rune) bool {
	isLetter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	isDigit := '0' <= r && r <= '9'
	return !isLetter && !isDigit && r != '-' && r != '_'
}

// checkHost returns the host of u as [origin.Host] spells it.
func checkHost(u *url.URL) (string, error) {
	if u.Hostname() == "" {
		return "", errors.New("has no host")
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return "", errors.New("has no valid port")
		}
	}

	host := origin.Host(u.Hostname())
	address, err := netip.ParseAddr(u.Hostname())
	if err == nil && address.Is6() == strings.HasPrefix(u.Host, "[") {
		return host, nil
	}
	if !isHostName(host) {
		return "", errors.New("has no valid host")
	}
	if origin.EndsInNumber(host) {
		return "", errors.New("has a numeric host that clients read in different ways")
	}
	return host, nil
}
