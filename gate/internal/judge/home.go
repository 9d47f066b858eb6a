package judge

import (
	"fmt"

	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// An offer names one release of an entry, wherever it is listed.
type offer struct {
	identifier, version string
	typ                 mediatype.Type
}

func (e *Entry) offer() offer { return offer{e.Identifier, e.Version, mediatype.Parse(e.Type)} }

// A nearness says how directly an entry came from its publisher. A greater one is nearer.
type nearness int

const (
	elsewhere nearness = iota
	// linkedAtHome is on the publisher's site, at an address that another party chose.
	linkedAtHome
	atHome
)

func (e *Entry) nearness() nearness {
	publisher := e.Claimed().Publisher()
	if e.Document.Outcome.Roots[0].isServedBy(publisher) {
		return atHome
	}
	for d := e.Document; d != nil; d = d.parent() {
		if d.isServedBy(publisher) {
			return linkedAtHome
		}
	}
	return elsewhere
}

// refuseStrayCopies denies what one domain lists under the name of another that
// is a source too, unless that one's own copy is allowed. Else any vendor could
// replace another's server with a release that its publisher has since pulled.
// A source that is a URL or a file is the user's own choice of a copy.
func refuseStrayCopies(outcomes []*Outcome) {
	homes := map[string][]*Outcome{}
	for _, o := range outcomes {
		if o.Domain != "" {
			site := origin.Site(o.Domain)
			homes[site] = append(homes[site], o)
		}
	}

	offered := map[string]*offers{}
	for _, o := range outcomes {
		if o.Domain == "" {
			continue
		}
		for _, root := range o.Roots {
			for e := range root.all() {
				site := origin.Site(e.Claimed().Publisher())
				if !e.Allowed() || homes[site] == nil || e.nearness() != elsewhere {
					continue
				}
				if offered[site] == nil {
					offered[site] = offersOf(homes[site])
				}
				if verdict := offered[site].against(e); verdict.Status != "" {
					e.Barred = true
					e.refuse(verdict, true)
				}
			}
		}
	}
}

// offers is what became of the entries that a site itself lists.
type offers struct {
	allowed map[offer]bool
	// unavailable holds those that only an outage denies.
	unavailable map[offer]bool
	incomplete  bool
}

func offersOf(home []*Outcome) *offers {
	own := &offers{allowed: map[offer]bool{}, unavailable: map[offer]bool{}}
	for _, o := range home {
		own.incomplete = own.incomplete || o.Incomplete()
		for _, root := range o.Roots {
			for e := range root.all() {
				switch {
				case e.Allowed():
					own.allowed[e.offer()] = true
				case e.Decision != nil && e.Decision.Outage:
					own.unavailable[e.offer()] = true
				}
			}
		}
	}
	return own
}

// against returns the verdict on another domain's copy that does not count, or the zero Verdict.
func (own *offers) against(e *Entry) verify.Verdict {
	publisher := e.Claimed().Publisher()
	switch {
	case own.allowed[e.offer()]:
		return verify.Verdict{}
	case own.incomplete || own.unavailable[e.offer()]:
		return verify.Verdict{Status: verify.Inconclusive, Reason: ManifestUnavailable, Message: fmt.Sprintf(
			"%s is a source of its own, and it cannot be told whether it still offers this release", publisher)}
	}
	return verify.Verdict{Status: verify.Unsigned, Reason: NotPublished, Message: fmt.Sprintf(
		"%s is a source of its own, and lists no such release that is allowed", publisher)}
}
