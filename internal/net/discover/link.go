package discover

import (
	"slices"
	"strings"
)

// The link relations of ARD and of AI Catalog.
const (
	relARD       = "ard"
	relAICatalog = "ai-catalog"
)

// A link is a web link (RFC 8288), with its references not yet resolved.
type link struct {
	target string
	rel    string // relation types, separated by spaces
	anchor string
}

func (l link) has(rel string) bool {
	return slices.Contains(strings.Fields(strings.ToLower(l.rel)), rel)
}

// parseLinks reads one Link field as appendix B of RFC 8288 does: it stops at
// the first thing that is no link, and keeps the first of a repeated parameter.
func parseLinks(field string) []link {
	var links []link
	for {
		rest, ok := strings.CutPrefix(strings.TrimLeft(field, " \t,"), "<")
		if !ok {
			return links
		}
		var l link
		if l.target, field, ok = strings.Cut(rest, ">"); !ok {
			return links
		}
		var hasRel, hasAnchor bool
		for {
			if field, ok = strings.CutPrefix(trimBlank(field), ";"); !ok {
				break
			}
			var name, value string
			switch name, value, field = parseParameter(field); {
			case name == "rel" && !hasRel:
				l.rel, hasRel = value, true
			case name == "anchor" && !hasAnchor:
				l.anchor, hasAnchor = value, true
			}
		}
		links = append(links, l)
	}
}

func parseParameter(s string) (name, value, rest string) {
	name, s = cutAny(trimBlank(s), " \t=;,")
	name = strings.ToLower(name)
	s, hasValue := strings.CutPrefix(trimBlank(s), "=")
	if !hasValue {
		return name, "", s
	}
	s, quoted := strings.CutPrefix(trimBlank(s), `"`)
	if !quoted {
		value, s = cutAny(s, ";,")
		return name, strings.TrimRight(value, " \t"), s
	}
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '"' {
			return name, b.String(), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		b.WriteByte(s[i])
	}
	return name, b.String(), ""
}

func trimBlank(s string) string { return strings.TrimLeft(s, " \t") }

// cutAny cuts s before the first of chars.
func cutAny(s, chars string) (before, rest string) {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}
