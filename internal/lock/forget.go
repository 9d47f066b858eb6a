package lock

import (
	"maps"
	"slices"

	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Forget returns l less all that bears a domain's name or was approved from its
// site alone. It describes what is dropped, one thing to a line.
func (l *Lock) Forget(domain string) (next *Lock, lines []string) {
	site := origin.Site(domain)
	next = l.copyToEdit()
	if pin := l.publishers[site]; pin != nil {
		delete(next.publishers, site)
		for _, key := range slices.Concat(pin.Keys, pin.Logs) {
			lines = append(lines, "pinned key "+key)
		}
	}

	isOnSite := func(source string) bool { return origin.SiteOf(source) == site }
	for _, identifier := range slices.Sorted(maps.Keys(l.entries)) {
		var kept []*Approval
		for _, was := range l.entries[identifier].list {
			a := *was
			a.Sources = slices.DeleteFunc(slices.Clone(a.Sources), isOnSite)
			if identity.Owner(identifier) != site && (len(a.Sources) > 0 || len(was.Sources) == 0) {
				kept = append(kept, &a)
			}
		}
		next.entries[identifier] = newApprovalSet(kept)
		if len(kept) == 0 {
			delete(next.entries, identifier)
			lines = append(lines, "approval of "+identifier)
		}
	}

	for _, identifier := range slices.Sorted(maps.Keys(l.tools)) {
		owner := identity.Owner(identifier)
		isDropped := l.entries[identifier] != nil && next.entries[identifier] == nil
		if owner == site || owner == "" && (isDropped || isOnSite(l.tools[identifier][0].Endpoint)) {
			delete(next.tools, identifier)
			lines = append(lines, "approved tools of "+identifier)
		}
	}
	return next, append(lines, next.forgetServers(site)...)
}
