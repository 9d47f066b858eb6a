package policy

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// A Caller is whom a gateway has authenticated. No item of `access` names the zero value.
type Caller struct {
	// Subject is a token's "sub", or a SPIFFE ID.
	Subject string
	// Claims holds the values of each of a token's claims, by its dot path.
	Claims map[string][]string
}

// An accessItem is one item of `access`.
type accessItem struct {
	name    string
	callers []claimNeed
	match   []condition
	tools   toolList
}

// A claimNeed is one key of `callers`: the claim has one of values.
type claimNeed struct {
	claim  string
	values []string
}

// subjectKey is the key of `callers` that tests [Caller.Subject].
const subjectKey = "subject"

func (n claimNeed) isMetBy(caller Caller) bool {
	if n.claim == subjectKey {
		return identity.Match(n.values, caller.Subject)
	}
	return slices.ContainsFunc(caller.Claims[n.claim], func(value string) bool { return slices.Contains(n.values, value) })
}

func (a *accessItem) names(caller Caller) bool {
	for _, need := range a.callers {
		if !need.isMetBy(caller) {
			return false
		}
	}
	return true
}

// HasAccess reports whether the policy has `access`, so that a caller reaches only what an item grants.
func (p *Policy) HasAccess() bool { return p.hasAccess }

// A Grant is what one caller may do with one entry. The zero value grants nothing.
type Grant struct {
	// isOpen says that the policy has no `access`.
	isOpen bool
	items  []*accessItem
}

// Grant returns what `access` lets a caller do with an entry. It only narrows:
// whether the entry may be used at all is for [Policy.Decide] to say.
func (p *Policy) Grant(caller Caller, e *verify.Entry) Grant {
	if !p.hasAccess {
		return Grant{isOpen: true}
	}
	if e == nil || e.Claimed() == nil {
		return Grant{}
	}
	var v *view
	if e.Authentic() {
		v = p.signedView(e.Claimed(), e.Signed())
	} else {
		v = p.claimedView(e.Claimed()) // what a lock has approved
	}
	var grant Grant
	for _, item := range p.access {
		if item.names(caller) && v.admits(item.match) {
			grant.items = append(grant.items, item)
		}
	}
	return grant
}

// MayGrant reports whether some entry with this identifier could be granted to a
// caller. It says who may learn why an entry is refused, and grants nothing.
func (p *Policy) MayGrant(caller Caller, identifier string) bool {
	return !p.hasAccess || slices.ContainsFunc(p.access, func(item *accessItem) bool {
		return item.names(caller) && mayMatch(item.match, identifier)
	})
}

// mayMatch reports whether an identifier alone does not rule out a match.
func mayMatch(match []condition, identifier string) bool {
	mayHaveLabel := func(labelled []condition) bool { return mayMatch(labelled, identifier) }
	for _, c := range match {
		switch {
		case c.path == "identifier" && !slices.Contains(c.values, identifier),
			c.path == "publisher" && !slices.Contains(c.values, identity.NamedDomain(identifier)),
			c.path == labelKey && !slices.ContainsFunc(c.labelled, mayHaveLabel):
			return false
		}
	}
	return true
}

// Allows reports whether the caller may see and use the entry.
func (g Grant) Allows() bool { return g.isOpen || len(g.items) > 0 }

// AllowsTool reports whether any item lets the caller use the tool or prompt of this name.
func (g Grant) AllowsTool(name string) bool {
	return g.isOpen || slices.ContainsFunc(g.items, func(item *accessItem) bool { return item.tools.allows(name) })
}

// Items names the items that grant the entry or, unless name is "", its tool or prompt of
// that name. Commas part them. It returns "" if there are none, or the policy has no `access`.
func (g Grant) Items(name string) string {
	var names []string
	for _, item := range g.items {
		if name == "" || item.tools.allows(name) {
			names = append(names, item.name)
		}
	}
	return strings.Join(names, ", ")
}
