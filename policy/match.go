package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/verify"
)

// A condition is one key of a match: the value at a dot path is one of values.
type condition struct {
	path   string
	values []string
	// names holds the values that are URLs or identifiers, as normalName spells them.
	names []string
}

// A fit says how well an entry matches. A greater one is closer.
type fit int

const (
	fitsNot fit = iota
	// fitsRespelled is the same host, URL, identifier or media type, written otherwise.
	fitsRespelled
	fitsAsWritten
)

// A view is the part of an entry that rules may read.
type view struct {
	claimed *catalog.Entry
	signed  verify.Signed
	whole   bool           // every member but the trust manifests may be read
	readAs  mediatype.Type // its type, after the policy's readAs

	members []member       // read on first use
	decoded map[string]any // the members that an expression has read
}

type member struct {
	name  string
	value jsondoc.Value
}

func (p *Policy) signedView(e *catalog.Entry, signed verify.Signed) *view {
	v := p.claimedView(e)
	v.signed = signed
	v.whole = signed.Coverage() == verify.CoversEntry
	return v
}

func (p *Policy) claimedView(e *catalog.Entry) *view {
	return &view{claimed: e, whole: true, readAs: mediatype.Parse(p.TypeOf(e))}
}

func (v *view) covers(name string) bool {
	if v.whole {
		return !isTrustMember(name)
	}
	return v.signed.Covers(name)
}

func (v *view) readable() []member {
	if v.members == nil {
		v.members = make([]member, 0, 12)
		for name, value := range jsondoc.Of(v.claimed).Members() {
			if v.covers(name) {
				v.members = append(v.members, member{name, value})
			}
		}
	}
	return v.members
}

// match returns the worst fit of the conditions that it may test. If the entry
// fits those, but another reads a path that is not covered, it returns that too.
func (v *view) match(conditions []condition) (worst fit, uncovered string) {
	worst = fitsAsWritten
	for i := range conditions {
		c := &conditions[i]
		first, _, _ := strings.Cut(c.path, ".")
		if c.path != "publisher" && !v.covers(first) {
			uncovered = c.path
			continue
		}
		worst = min(worst, v.fit(c))
		if worst == fitsNot {
			return fitsNot, ""
		}
	}
	return worst, uncovered
}

func (v *view) fit(c *condition) fit {
	switch c.path {
	case "publisher":
		return v.fitPublisher(c.values)
	case "type":
		return v.fitType(c.values)
	}
	best := fitsNot
	for _, m := range v.readable() {
		best = max(best, c.fitBelow(m, c.path))
	}
	return best
}

// fitPublisher goes by the identifier and not by the member, as ARD does.
func (v *view) fitPublisher(domains []string) fit {
	publisher := v.claimed.Publisher()
	if slices.Contains(domains, publisher) {
		return fitsAsWritten
	}
	// A lock can approve "urn:air:ACME.example:a", which has no publisher.
	if publisher == "" && slices.Contains(domains, identifierDomain(v.claimed.Identifier())) {
		return fitsRespelled
	}
	return fitsNot
}

func (v *view) fitType(types []string) fit {
	best := fitsNot
	for _, want := range types {
		best = max(best, fitMediaType(want, v.claimed.Type(), v.readAs))
	}
	return best
}

// fitBelow follows path into a member. Names may have dots themselves, as the
// keys of extensions do.
func (c *condition) fitBelow(m member, path string) fit {
	rest, found := strings.CutPrefix(path, m.name)
	if !found || rest != "" && rest[0] != '.' {
		return fitsNot
	}
	return c.fitAt(m.value, strings.TrimPrefix(rest, "."))
}

// fitAt returns the best fit of any value that path leads to from v.
func (c *condition) fitAt(v jsondoc.Value, path string) fit {
	best := fitsNot
	switch {
	case v.IsArray():
		for element := range v.Elements() {
			best = max(best, c.fitAt(element, path))
		}
	case v.IsObject() && path != "":
		for name, value := range v.Members() {
			best = max(best, c.fitBelow(member{name, value}, path))
		}
	case v.IsString() && path == "":
		best = c.fitText(v.Text())
	case !v.IsObject() && path == "":
		if slices.ContainsFunc(c.values, func(want string) bool { return equalsLiteral(v, want) }) {
			best = fitsAsWritten
		}
	}
	return best
}

func (c *condition) fitText(s string) fit {
	if slices.Contains(c.values, s) {
		return fitsAsWritten
	}
	if len(c.names) > 0 && slices.Contains(c.names, normalName(s)) {
		return fitsRespelled
	}
	return fitsNot
}

// equalsLiteral compares a number, true, false or null by its value and not by
// its spelling, which a signature leaves free.
func equalsLiteral(v jsondoc.Value, want string) bool {
	got, err := strconv.ParseFloat(string(v), 64)
	if err != nil {
		return strings.EqualFold(string(v), want)
	}
	number, err := strconv.ParseFloat(want, 64)
	return err == nil && got == number
}
