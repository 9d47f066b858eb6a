package policy

import (
	"cmp"
	"slices"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// doubt warns that the key or value at a place is likely to match nothing, and
// returns the error that checkDoubts may make of it. It returns nil if fix is "".
func (p *parser) doubt(at node, key, fix string) error {
	if fix == "" {
		return nil
	}
	p.warnf(at, "%s: %q is likely to match nothing: %s", key, at.Value, fix)
	return at.Errorf("%s: %q is likely to match nothing", key, at.Value).WithHint("%s", fix)
}

// checkDoubts refuses a policy in which matching nothing would let something
// through. Any other doubt only denies more, and stays a warning.
func (p *Policy) checkDoubts() error {
	for i, r := range slices.Concat(p.deny, p.rules) {
		doubt := r.doubt
		matchDoubt := firstDoubt(r.match)
		if matchDoubt != nil && (i < len(p.deny) || slices.ContainsFunc(p.rules, r.tightens)) {
			doubt = matchDoubt
		}
		if doubt != nil && !r.warns {
			return problem.BadInput.Errorf("%w, so the rule %s would let through what it is meant to stop", doubt, r.name)
		}
	}
	return nil
}

func firstDoubt(match []condition) error {
	var first error
	for _, c := range match {
		first = cmp.Or(first, c.doubt)
	}
	return first
}

// tightens reports whether r may be meant to ask more of an entry that another rule lets in.
func (r *rule) tightens(other *rule) bool {
	isDead := slices.ContainsFunc(other.match, func(c condition) bool { return c.isDead })
	if other == r || other.warns || isDead || areDisjoint(r.match, other.match) {
		return false
	}
	return len(r.attestations)+len(r.signers)+len(r.endpoints) > 0 || r.snapshot || r.logged || r.signedWithin > 0 ||
		r.toolsPinned || r.provenance != nil || r.cel != nil || r.tools != nil || other.release && !r.release
}

// areDisjoint reports whether it is certain that no entry fits both matches.
func areDisjoint(a, b []condition) bool {
	for _, one := range a {
		for _, other := range b {
			ours, theirs := one.confines(other.path), other.confines(one.path)
			isShared := func(value string) bool { return slices.Contains(theirs, value) }
			if ours != nil && theirs != nil && !slices.ContainsFunc(ours, isShared) {
				return true
			}
		}
	}
	return false
}

// confines returns the values of c in a spelling that can be compared with those
// of a condition on otherPath, or nil. An entry has only one of such values.
func (c *condition) confines(otherPath string) []string {
	var values []string
	for _, value := range c.values {
		var spelled string
		switch c.path + " " + otherPath {
		case "publisher publisher", "publisher identifier":
			spelled = origin.Site(value)
		case "identifier publisher":
			spelled = origin.Site(identity.NamedDomain(value))
		case "identifier identifier":
			spelled = normalName(value)
		case "type type":
			spelled = string(mediatype.Parse(value))
		}
		// Under readAs, an entry of type application/json has a second type.
		if spelled == "" || spelled == string(mediatype.JSON) || c.doubt != nil {
			return nil
		}
		values = append(values, spelled)
	}
	return values
}
