package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

// A condition is one key of a match: the value at a dot path is one of values.
type condition struct {
	path   string
	values []string
}

// A view is the part of an entry that rules may read.
type view struct {
	claimed *catalog.Entry
	signed  verify.Signed
	whole   bool // every member but the trust manifests may be read

	members []member // read on first use
	decoded map[string]any
}

type member struct {
	name  string
	value jsondoc.Value
}

func signedView(e *catalog.Entry, signed verify.Signed) *view {
	return &view{claimed: e, signed: signed, whole: signed.Coverage() == verify.CoversEntry}
}

func claimedView(e *catalog.Entry) *view { return &view{claimed: e, whole: true} }

func (v *view) covers(name string) bool {
	return v.whole && !isTrustMember(name) || v.signed.Covers(name)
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

// matches reports whether all conditions hold. If that depends on a path that
// may not be read, it returns the path.
func (v *view) matches(conditions []condition) (matches bool, uncovered string) {
	for _, c := range conditions {
		if first, _, _ := strings.Cut(c.path, "."); c.path != "publisher" && !v.covers(first) {
			uncovered = c.path
		} else if !v.holds(c) {
			return false, ""
		}
	}
	return uncovered == "", uncovered
}

func (v *view) holds(c condition) bool {
	switch c.path {
	case "publisher": // as in ARD, the identifier's and not the member
		return slices.Contains(c.values, v.claimed.Publisher())
	case "type": // so that a parameter or a capital does not slip past a rule
		return slices.ContainsFunc(c.values, v.claimed.HasType)
	}
	return slices.ContainsFunc(v.readable(), func(m member) bool { return c.holdsBelow(m, c.path) })
}

// holdsBelow follows path into a member. Names may have dots themselves, as
// the keys of extensions do.
func (c condition) holdsBelow(m member, path string) bool {
	rest, ok := strings.CutPrefix(path, m.name)
	return ok && (rest == "" || rest[0] == '.') && c.holdsAt(m.value, strings.TrimPrefix(rest, "."))
}

func (c condition) holdsAt(v jsondoc.Value, path string) bool {
	for element := range v.Elements() {
		if c.holdsAt(element, path) {
			return true
		}
	}
	if path == "" {
		return slices.ContainsFunc(c.values, func(want string) bool { return equals(v, want) })
	}
	for name, value := range v.Members() {
		if c.holdsBelow(member{name, value}, path) {
			return true
		}
	}
	return false
}

// equals compares values and not spellings, which a signature leaves free.
func equals(v jsondoc.Value, want string) bool {
	if v.IsString() {
		return v.Text() == want
	}
	if v.IsObject() || v.IsArray() {
		return false
	}
	if got, err := strconv.ParseFloat(string(v), 64); err == nil {
		number, err := strconv.ParseFloat(want, 64)
		return err == nil && got == number
	}
	return strings.EqualFold(string(v), want)
}
