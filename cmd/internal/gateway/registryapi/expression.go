package registryapi

import (
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/internal/base/limit"
)

// A comparison is one part of the filter of GET /agents (appendix A). ARD
// gives no grammar, only fields and this example:
//
//	type = 'application/mcp-server-card+json' AND createdAfter > '2026-01-01'
type comparison struct{ field, operator, value string }

// comparisonPattern matches a comparison, and the AND or the end that follows it.
var comparisonPattern = sync.OnceValue(func() *regexp.Regexp {
	const field, operator, value = `([\w.]+)`, `(>=|>|==|=|:)`, `(?:'([^']*)'|"([^"]*)"|([^\s'"]+))`
	return regexp.MustCompile(`^\s*` + field + `\s*` + operator + `\s*` + value + `(\s+(?i:AND)\s+|\s*$)`)
})

func parseExpression(expression string) ([]comparison, error) {
	var comparisons []comparison
	rest, more := expression, strings.TrimSpace(expression) != ""
	for more {
		m := comparisonPattern().FindStringSubmatch(rest)
		if m == nil {
			return nil, invalid("the filter cannot be read at %s: write FIELD = 'VALUE', joined by AND", quote(rest))
		}
		comparisons = append(comparisons, comparison{field: m[1], operator: m[2], value: m[3] + m[4] + m[5]})
		rest, more = rest[len(m[0]):], strings.TrimSpace(m[6]) != ""
	}
	return comparisons, nil
}

// parseListFilter reads the parameter "filter". The appendix also speaks of its
// fields as parameters, so any other parameter is read as a field.
func parseListFilter(params url.Values) (index.Filter, error) {
	var comparisons []comparison
	for name, values := range params {
		for _, value := range values {
			if name != "filter" {
				comparisons = append(comparisons, comparison{name, "=", value})
				continue
			}
			parsed, err := parseExpression(value)
			if err != nil {
				return nil, err
			}
			comparisons = append(comparisons, parsed...)
		}
	}
	if len(comparisons) > limit.FilterKeys.Max {
		return nil, invalid("filter is %v", limit.FilterKeys.Exceeded())
	}

	var filter index.Filter
	for _, c := range comparisons {
		constraint, err := c.constraint()
		if err != nil {
			return nil, err
		}
		filter = append(filter, constraint)
	}
	return filter, nil
}

func (c comparison) constraint() (index.Constraint, error) {
	path := index.Context(nil).Path
	switch {
	case c.field == "createdAfter":
		return c.after(path("createdAt"))
	case c.field == "updatedAfter":
		return c.after(path("updatedAt"))
	case strings.HasPrefix(c.operator, ">"):
		return index.Constraint{}, invalid("only createdAfter and updatedAfter take %s", c.operator)
	case c.field == "displayName":
		part := strings.ToLower(c.value)
		contains := func(name string) bool { return strings.Contains(strings.ToLower(name), part) }
		return index.Constraint{Path: path(c.field), Accepts: contains}, nil
	case c.field == "publisherId":
		return index.OneOf(path("publisher"), c.alternatives("did:web:")), nil
	case index.IsCoreKey(c.field):
		return index.OneOf(path(c.field), c.alternatives("")), nil
	}
	return index.Constraint{}, invalid("cannot filter on %s: use displayName, type, publisherId, "+
		"createdAfter, updatedAfter, or a member such as tags", quote(c.field))
}

// alternatives returns the values between commas, each without an optional prefix.
func (c comparison) alternatives(prefix string) []string {
	values := strings.Split(c.value, ",")
	for i, value := range values {
		values[i] = strings.TrimPrefix(strings.TrimSpace(value), prefix)
	}
	return values
}

func (c comparison) after(path index.Path) (index.Constraint, error) {
	bound, ok := parseTime(c.value)
	if !ok {
		return index.Constraint{}, invalid("%s takes a date or an RFC 3339 time, but has %s", c.field, quote(c.value))
	}
	isAfter := func(value string) bool {
		instant, ok := parseTime(value)
		return ok && (instant.After(bound) || c.operator == ">=" && instant.Equal(bound))
	}
	return index.Constraint{Path: path, Accepts: isAfter}, nil
}

func parseTime(s string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if instant, err := time.Parse(layout, s); err == nil {
			return instant, true
		}
	}
	return time.Time{}, false
}
