package policy

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// replacedByPublisher counts, for each publisher, the identifiers in the lock
// of which the plan leaves no old approval.
func (p *plan) replacedByPublisher() map[string]int {
	fresh := map[*approval]bool{}
	for _, a := range p.approved {
		fresh[a] = true
	}
	counts := map[string]int{}
	for identifier, list := range p.entries {
		stays := func(a *approval) bool { return !fresh[a] || len(a.Sources) > 1 }
		if p.lock.entries[identifier] != nil && !slices.ContainsFunc(list, stays) {
			counts[identity.Owner(identifier)]++
		}
	}
	return counts
}

// pinPublisher plans a publisher's keys, from the candidates that bear its name.
func (p *plan) pinPublisher(publisher string, candidates []int, replaced int) {
	old := p.lock.publishers[publisher]
	pin := publisherPin{Publisher: publisher}
	if old != nil {
		pin = *old
	}

	var signing, authorized []string
	own, allChecked := false, true
	for _, i := range candidates {
		c := p.listing.Candidates[i]
		keys := signingKeys(c.Input)
		if c.Foreign && old != nil {
			if containsAll(old.Keys, keys) {
				continue
			}
			if !p.Force {
				p.changes.Entries[i].Err = problem.Refused.
					Errorf("it would change the pinned keys of %s, and this source is not that publisher", publisher).
					WithHint("pin %s itself, or use option Force", publisher)
			}
		}
		own = own || !c.Foreign
		signing = union(signing, keys)
		authorized = union(authorized, c.Entry.AuthorizedKeys())
		allChecked = allChecked && !slices.ContainsFunc(signaturesOver(c.Input), isInconclusive)
		if p.Exact && p.approved[i].Signed && !c.Named && !c.Foreign {
			pin.Exact = true
		}
	}
	if old != nil && !own && len(signing) == 0 {
		return
	}
	// Only the first time: later, a new key needs a review of what it signs.
	if old == nil {
		for _, other := range p.listing.SignedOthers[publisher] {
			authorized = union(authorized, signingKeys(other), other.Entry.AuthorizedKeys())
		}
	}

	// Keys that were not seen may still sign the publisher's other entries, or be
	// hidden by an outage. And seeing none at all is what stripping looks like.
	seenAll := own && allChecked && p.listing.mayBeWhole() && replaced == pin.identifiers
	if seenAll && (len(signing) > 0 || p.weakened[publisher]) {
		pin.Keys = nil
	}
	pin.Keys = union(withoutRetired(pin.Keys, authorized), authorized, signing)
	pin.implied = false
	p.publishers[publisher] = &pin
	p.reportPublisher(old, &pin)
}

// mayBeWhole is false if part of the source is known not to have been read. [Lock.Approve] names no source.
func (listing Listing) mayBeWhole() bool { return listing.Complete || listing.Source == "" }

func isInconclusive(s verify.Signature) bool {
	return s.Status == verify.Inconclusive && s.Role != verify.Contributor
}

// withoutRetired drops the keys of each DID whose document was read, since authorized has all that it still lists.
func withoutRetired(keys, authorized []string) []string {
	for _, key := range authorized {
		did, _, _ := strings.Cut(key, "#")
		keys = slices.DeleteFunc(slices.Clone(keys), func(old string) bool { return strings.HasPrefix(old, did+"#") })
	}
	return keys
}

func (p *plan) reportPublisher(old, pin *publisherPin) {
	if old == nil {
		old = &publisherPin{}
	}
	var lines []string
	for _, key := range without(pin.Keys, old.Keys...) {
		lines = append(lines, "keys: added "+key)
	}
	for _, key := range without(old.Keys, pin.Keys...) {
		lines = append(lines, "keys: removed "+key)
	}
	if pin.Exact && !old.Exact {
		lines = append(lines, "exact: false -> true")
	}
	if len(lines) == 0 {
		return
	}
	p.note(&pin.Note)
	p.changes.Publishers = append(p.changes.Publishers, PublisherChange{Publisher: pin.Publisher, Diff: lines})
}
