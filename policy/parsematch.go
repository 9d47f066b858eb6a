package policy

import (
	"net"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

var errTrustPath = problem.BadInput.Errorf("a trust manifest cannot be matched on: anyone may add one to an entry").
	WithHint("use `attestations` or `signers` under `require`, which count only what is signed")

func (p *parser) matchField(into *[]condition) field {
	read := func(key, value node) error {
		c, err := p.readCondition(key, value)
		*into = append(*into, c)
		return err
	}
	return field{"match", func(n node) error { return n.Pairs("match", read) }}
}

func (p *parser) readCondition(key, value node) (condition, error) {
	first, _, _ := strings.Cut(key.Value, ".")
	c := condition{path: key.Value, first: first}
	if isTrustMember(first) || first == "signer" || first == "signers" || first == "attestations" {
		return c, key.Errorf("%w", errTrustPath)
	}
	if doubt := doubtPath(c.path); doubt != "" {
		p.warnf(key, "%q is likely to match nothing: %s", c.path, doubt)
	}

	err := eachText(value, c.path, func(item node) error {
		if err := checkValue(c.path, item.Value); err != nil {
			return item.Errorf("%w", err)
		}
		if doubt := doubtValue(c.path, item.Value); doubt != "" {
			p.warnf(item, "%s: %q is likely to match nothing: %s", c.path, item.Value, doubt)
		}
		c.values = append(c.values, item.Value)
		if name := normalName(item.Value); name != "" {
			c.names = append(c.names, name)
		}
		return nil
	})
	return c, err
}

// checkValue refuses a value that never matches, which in a deny would fail open.
func checkValue(path, value string) error {
	if path == "identifier" {
		return checkIdentifier(value)
	}
	if path == "publisher" && !identity.IsDomain(value) {
		return problem.BadInput.Errorf("the publisher %q is not a lower-case domain", value).
			WithHint("write it as acme.example; for a pattern, use cel: publisher.endsWith(\".acme.example\")")
	}
	return nil
}

func checkIdentifier(s string) error {
	if strings.HasSuffix(s, "*") {
		return problem.BadInput.Errorf("%q would match only itself: match has no wildcards", s).
			WithHint(`match on publisher, or use cel: entry.identifier.startsWith("…")`)
	}
	return nil
}

// The members of an entry that ARD and AI Catalog define. An entry may have others.
var (
	textMembers = []string{
		"identifier", "type", "version", "url", "digest", "displayName", "description",
		"tags", "capabilities", "representativeQueries", "updatedAt",
	}
	objectMembers = []string{"publisher", "data", "metadata", "extensions"}
)

// otherWords maps what people write, in lower case, to the member that they mean.
var otherWords = map[string]string{
	"id": "identifier", "urn": "identifier", "name": "displayName", "title": "displayName",
	"mediatype": "type", "mimetype": "type", "contenttype": "type", "capability": "capabilities",
	"domain": "publisher", "domains": "publisher", "vendor": "publisher", "vendors": "publisher",
}

// doubtPath says why a key of a match is unlikely to be in any entry, or returns "".
func doubtPath(path string) string {
	first, rest, _ := strings.Cut(path, ".")
	lower := strings.ToLower(first)
	switch {
	case strings.Contains(path, "*"):
		return "match has no wildcards"
	case strings.Contains(path, "["):
		return "a path needs no index, since it goes into every item of a list"
	case slices.Contains(textMembers, first) && rest != "":
		return first + " is text, and has no members"
	case slices.Contains(objectMembers, path) && path != "publisher":
		return "it is an object, so go on with a dot and the name of a member"
	case slices.Contains(textMembers, first) || slices.Contains(objectMembers, first):
		return ""
	case slices.Contains([]string{"endpoint", "endpoints", "host", "hosts", "remotes"}, lower):
		return "for the hosts that a card names, write endpoints beside match in a deny, or under require"
	case otherWords[lower] != "":
		return "did you mean " + otherWords[lower] + "?"
	}
	for _, known := range slices.Concat(textMembers, objectMembers) {
		if isNearMiss(lower, strings.ToLower(known)) {
			return "did you mean " + known + "?"
		}
	}
	return ""
}

// isNearMiss reports whether one slip of the hand, or none, turns a into b: a
// letter added, dropped or changed, or two swapped.
func isNearMiss(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || len(a) <= 1 && len(b) <= 1
}

// doubtValue says why no entry is likely to have a value at path, or returns "".
func doubtValue(path, value string) string {
	if strings.Contains(value, "*") {
		return "match has no wildcards, so a * stands for itself"
	}
	switch path {
	case "url":
		if _, err := origin.Parse(strings.TrimSpace(value)); err != nil {
			return "write a whole URL, such as https://acme.example/card.json"
		}
	case "type":
		if !strings.Contains(value, "/") {
			return "write a media type, such as " + string(mediatype.MCPCard)
		}
	case "identifier":
		prefix, _, name := identity.Split(value)
		if !strings.Contains(value, ":") || prefix == identity.AIRPrefix && name == "" {
			return "write a whole identifier, such as urn:air:acme.example:mcp:docs, or match on publisher"
		}
	}
	return ""
}

const hostForms = "write publisher, api.acme.example or \"*.acme.example\""

// parseHost reads one item of `endpoints`.
func parseHost(s string) (pattern hostPattern, ok bool) {
	if hostPattern(s) == anyHost {
		return anyHost, true
	}
	name, below := strings.CutPrefix(s, "*.")
	host := origin.Host(strings.Trim(name, "[]"))
	if below {
		return hostPattern("*." + host), isHost(host) && net.ParseIP(host) == nil
	}
	return hostPattern(host), isHost(host)
}

// readRequiredEndpoints takes only hosts. To take the host of a URL would allow
// more than the file seems to say.
func (p *parser) readRequiredEndpoints(n node, r *rule) error {
	return eachText(n, "endpoints", func(item node) error {
		pattern, ok := parseHost(item.Value)
		if !ok {
			return item.Errorf("%q is not a host", item.Value).WithHint("%s, with no scheme, port or path", hostForms)
		}
		p.doubtHost(item, pattern)
		r.endpoints = append(r.endpoints, pattern)
		return nil
	})
}

// readDeniedEndpoints also takes the host out of a URL, so that the deny holds.
func (p *parser) readDeniedEndpoints(n node, r *rule) error {
	return eachText(n, "endpoints", func(item node) error {
		pattern, isHost := parseHost(item.Value)
		// Even one that matches nothing is kept: a deny with no endpoints would match every entry.
		if isHost {
			p.doubtHost(item, pattern)
			r.endpoints = append(r.endpoints, pattern)
			return nil
		}
		pattern, holdsHost := parseHost(hostPart(item.Value))
		r.endpoints = append(r.endpoints, pattern)
		if holdsHost {
			p.warnf(item, "endpoints holds hosts, so %q denies all of %s", item.Value, pattern)
		} else {
			p.warnf(item, "endpoints: %q matches nothing: %s", item.Value, hostForms)
		}
		return nil
	})
}

func (p *parser) doubtHost(at node, pattern hostPattern) {
	if pattern != publisherHost && isNearMiss(string(pattern), string(publisherHost)) {
		p.warnf(at, "endpoints: %q is likely to match nothing: did you mean %s?", at.Value, publisherHost)
	}
}

// hostPart strips a scheme, a user, a port and a path. Package url would refuse some patterns.
func hostPart(s string) string {
	if _, rest, hasScheme := strings.Cut(s, "://"); hasScheme {
		s = rest
	}
	if end := strings.IndexAny(s, "/?#"); end >= 0 {
		s = s[:end]
	}
	s = s[strings.LastIndex(s, "@")+1:]
	if host, _, err := net.SplitHostPort(s); err == nil {
		s = host
	}
	return strings.TrimSpace(s)
}
