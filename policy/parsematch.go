package policy

import (
	"cmp"
	"net"
	"strings"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

var errTrustPath = problem.BadInput.Errorf("a trust manifest cannot be matched on: anyone may add one to an entry").
	WithHint("use `attestations` or `signers` under `require`, which count only what is signed")

func (p *parser) matchField(into *[]condition) field {
	read := func(key, value node) error {
		c, err := p.readCondition(key, value)
		if areDisjoint([]condition{c}, *into) {
			c.doubt = p.doubt(key, "match", "every key must hold, and no identifier has that publisher: make two items")
			c.isDead = true
		}
		*into = append(*into, c)
		return err
	}
	return field{"match", func(n node) error { return n.Pairs("match", read) }}
}

func (p *parser) readCondition(key, value node) (condition, error) {
	if key.Value == labelKey {
		return p.readLabelCondition(value)
	}
	first, _, _ := strings.Cut(key.Value, ".")
	c := condition{path: key.Value, first: first}
	if isTrustMember(first) || first == "signer" || first == "signers" || first == "attestations" {
		return c, key.Errorf("%w", errTrustPath)
	}
	pathFix := doubtPath(c.path)
	if len(p.labellings) > 0 && isNearMiss(foldKey(c.path), labelKey) {
		pathFix = "did you mean " + labelKey + "?"
	}
	pathDoubt := p.doubt(key, "match", orCEL(pathFix))
	if pathFix != unknownMember {
		c.doubt = pathDoubt
	}
	isDeadPath := c.doubt != nil

	hasSoundValue := false
	err := eachText(value, c.path, func(item node) error {
		if err := checkValue(c.path, item.Value); err != nil {
			return item.Errorf("%w", err)
		}
		if namesAPublisher(item.Value) {
			c.doubt = cmp.Or(c.doubt, pathDoubt)
		}
		doubt := p.doubt(item, c.path, orCEL(doubtValue(c.path, item.Value)))
		c.doubt = cmp.Or(c.doubt, doubt)
		hasSoundValue = hasSoundValue || doubt == nil
		c.values = append(c.values, item.Value)
		if name := normalName(item.Value); name != "" {
			c.names = append(c.names, name)
		} else {
			c.words = append(c.words, strings.TrimSpace(item.Value))
		}
		return nil
	})
	c.isDead = !hasSoundValue || isDeadPath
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
		_ = p.doubt(item, "endpoints", doubtHost(item.Value)) // here, a host that matches nothing only denies more
		r.endpoints = append(r.endpoints, pattern)
		return nil
	})
}

// readDeniedEndpoints also takes the host out of a URL, so that the deny holds.
func (p *parser) readDeniedEndpoints(n node, r *rule) error {
	return eachText(n, "endpoints", func(item node) error {
		// Even one that matches nothing is kept: a deny with no endpoints would match every entry.
		pattern, _ := parseHost(hostPart(item.Value))
		r.endpoints = append(r.endpoints, pattern)

		doubt := p.doubt(item, "endpoints", doubtHost(item.Value))
		r.doubt = cmp.Or(r.doubt, doubt)
		if _, isHost := parseHost(item.Value); !isHost && doubt == nil {
			p.warnf(item, "endpoints holds hosts, so %q denies all of %s", item.Value, pattern)
		}
		return nil
	})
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
