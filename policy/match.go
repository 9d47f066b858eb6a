package policy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// A condition is one key of a match: the value at a dot path is one of values.
type condition struct {
	path   string
	first  string // the start of path, up to any dot
	values []string
	// names holds the values that are URLs or identifiers, as normalName spells them.
	names []string
	// words holds the other values, which fit in any letter case.
	words []string

	// labelled holds, for a condition on our labels, the match of each item that gives one of them.
	labelled [][]condition
	// doubt is about the path or the first value that is likely to match nothing.
	// isDead says that this goes for the whole condition.
	doubt  error
	isDead bool
}

// A fit says how well an entry matches. A greater one is closer.
type fit int

const (
	fitsNot fit = iota
	// fitsRespelled is the same host, URL, identifier, media type or word, written otherwise.
	fitsRespelled
	fitsAsWritten
)

// A view is the part of an entry that rules may read.
type view struct {
	claimed *catalog.Entry
	signed  verify.Signed
	whole   bool           // every member but the trust manifests may be read
	readAs  mediatype.Type // its type, after the policy's readAs
	// publisher is the entry's or, if it stands for a server at a URL, that URL's host.
	publisher string
	bare      *bare.Server
	// owners holds the hosts that an entry without a publisher may belong to.
	owners []string

	members []member       // read on first use
	decoded map[string]any // the members that an expression has read
}

type member struct {
	name  string
	value jsondoc.Value
	texts []string // set on first use
}

// maxTexts is the size of the largest member whose strings are kept.
const maxTexts = 4 << 10

// asTexts returns the strings of a short list that holds nothing else, such as
// tags, or nil. They are kept, since every rule may look at them again.
func (m *member) asTexts() []string {
	if m.texts != nil || !m.value.IsArray() || len(m.value) > maxTexts {
		return m.texts
	}
	texts := make([]string, 0, 4)
	for element := range m.value.Elements() {
		if !element.IsString() {
			return nil
		}
		texts = append(texts, element.Text())
	}
	m.texts = texts
	return texts
}

func (p *Policy) signedView(e *catalog.Entry, signed verify.Signed) *view {
	v := p.claimedView(e)
	v.signed = signed
	v.whole = signed.Coverage() == verify.CoversEntry
	return v
}

// claimedView takes the names of [Input.ListedBy].
func (p *Policy) claimedView(e *catalog.Entry, listedBy ...string) *view {
	v := &view{claimed: e, whole: true, readAs: mediatype.Parse(p.TypeOf(e)), publisher: e.Publisher()}
	if e.Publisher() != "" {
		return v
	}
	claimed := jsondoc.Of(e).Get("publisher", "identifier").Text()
	for _, name := range append([]string{e.Identifier(), e.URL(), claimed}, listedBy...) {
		v.owners = append(v.owners, hostIn(name))
	}
	return v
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
				v.members = append(v.members, member{name: name, value: value})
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
		switch {
		case c.path == labelKey:
			fit, path := v.matchLabel(c)
			worst, uncovered = min(worst, fit), cmp.Or(path, uncovered)
		case c.path != "publisher" && !v.covers(c.first):
			uncovered = c.path
		default:
			worst = min(worst, v.fit(c))
		}
		if worst == fitsNot {
			return fitsNot, ""
		}
	}
	return worst, uncovered
}

// admits is match for an exception or a review. Those let entries in, so they take
// no other spelling, and nothing that whoever serves the manifest could have edited.
func (v *view) admits(conditions []condition) bool {
	fit, uncovered := v.match(conditions)
	return fit == fitsAsWritten && uncovered == ""
}

func (v *view) fit(c *condition) fit {
	switch c.path {
	case "publisher":
		return v.fitPublisher(c.values)
	case "type":
		return v.fitType(c.values)
	}
	if c.path == "identifier" && v.bare != nil {
		return v.fitBare(c.values)
	}
	best := fitsNot
	members := v.readable()
	for i := range members {
		best = max(best, c.fitMember(&members[i]))
	}
	return best
}

// fitPublisher goes by the identifier and not by the member, as ARD does.
func (v *view) fitPublisher(domains []string) fit {
	if slices.Contains(domains, v.publisher) {
		return fitsAsWritten
	}
	for _, domain := range domains {
		isWithin := func(owner string) bool { return origin.Within(owner, origin.Site(domain)) }
		// A lock can approve an entry that names no publisher, such as "urn:air:ACME.example:a" or "urn:uuid:1".
		if origin.SameSite(v.publisher, domain) || slices.ContainsFunc(v.owners, isWithin) {
			return fitsRespelled
		}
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

// fitMember returns the best fit of any value that the condition's path leads to in m.
func (c *condition) fitMember(m *member) fit {
	rest, found := jsondoc.CutPath(c.path, m.name)
	if !found {
		return fitsNot
	}
	best := fitsNot
	if rest == "" && m.asTexts() != nil {
		for _, s := range m.texts {
			best = max(best, c.fitText(s))
		}
		return best
	}
	for leaf := range m.value.Leaves(rest) {
		if leaf.IsString() {
			best = max(best, c.fitText(leaf.Text()))
		} else if slices.ContainsFunc(c.values, func(want string) bool { return equalsLiteral(leaf, want) }) {
			return fitsAsWritten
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
	trimmed := strings.TrimSpace(s)
	if slices.ContainsFunc(c.words, func(word string) bool { return strings.EqualFold(word, trimmed) }) {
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
