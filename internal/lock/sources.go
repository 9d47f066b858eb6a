package lock

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A sourceIndex says which sources are pinned, and whose entries were approved from each.
type sourceIndex struct {
	// names holds the recorded sources, by how parseSource spells them.
	names map[string][]string
	// publishers holds those that were approved from any source on a site. The
	// site "" has the approvals that record no source, as those of version 1 do.
	publishers map[string]map[string]bool
}

func indexSources(entries map[string]*approvalSet) sourceIndex {
	index := sourceIndex{names: map[string][]string{}, publishers: map[string]map[string]bool{}}
	for identifier, set := range entries {
		sources := set.sources
		if len(sources) == 0 {
			sources = []string{""}
		}
		for _, source := range sources {
			name, site := parseSource(source)
			if !slices.Contains(index.names[name], source) {
				index.names[name] = append(index.names[name], source)
			}
			if index.publishers[site] == nil {
				index.publishers[site] = map[string]bool{}
			}
			index.publishers[site][identity.Owner(identifier)] = true
		}
	}
	return index
}

// parseSource returns one spelling of a domain or URL, and the site that serves it. Both are without "www.".
func parseSource(source string) (name, site string) {
	site = origin.SiteOf(source)
	served, err := origin.Parse(source)
	if err != nil {
		return site, site
	}
	return strings.Replace(origin.URL(source), served.Host(), site, 1), site
}

// Sources returns the sources from which an identifier was approved, as [Listing] names them.
func (l *Lock) Sources(identifier string) []string {
	return slices.Clone(l.approvalsOf(identifier).sources)
}

// RecordedAs returns the lock's name for a domain or URL. That is the source
// itself, unless the lock knows only its twin, with or without "www.".
func (l *Lock) RecordedAs(source string) string {
	name, _ := parseSource(source)
	if recorded := l.sources.names[name]; len(recorded) == 1 {
		return recorded[0]
	}
	return source
}

// Dropped returns an empty listing for each source that the lock approved entries
// from, and for each publisher whose keys admit entries, that is not among the listings.
func (l *Lock) Dropped(listings []Listing) (dropped []Listing) {
	current := map[string]bool{"": true}
	inUse, complete := map[string]bool{}, true
	for _, listing := range listings {
		name, site := parseSource(listing.Source)
		current[name], inUse[site] = true, true
		for identifier := range listing.listed() {
			inUse[identity.Owner(identifier)] = true
		}
		complete = complete && listing.Complete
	}
	var sources []string
	for publisher, pin := range l.publishers {
		// What was not read may list the publisher.
		if complete && !inUse[publisher] && pin.admitsByKey() {
			sources = append(sources, publisher)
		}
	}
	for identifier, set := range l.entries {
		sources = append(sources, set.sources...)
		if len(set.sources) == 0 {
			sources = append(sources, identity.Owner(identifier)) // as in newProposer
		}
	}
	for _, source := range union(sources) {
		if name, _ := parseSource(source); !current[name] {
			dropped = append(dropped, Listing{Source: source, Complete: true, isDropped: true})
		}
	}
	return dropped
}

// CheckSource refuses an entry that would bring a new publisher to a pinned source.
// Whoever takes over a site cannot sign with its pinned keys, but can sign under any
// other domain. source is a domain or URL, or "" for a local manifest.
func (l *Lock) CheckSource(source, identifier string) *Refusal {
	if l == nil || !l.isStranger(source, identifier) {
		return nil
	}
	return &Refusal{Message: fmt.Sprintf("%s is pinned, and the publisher %s was not approved from it; "+
		"review the entry, then approve it with ardsign pin and %s",
		origin.SiteOf(source), identity.Owner(identifier), option.Entries)}
}

// isStranger reports whether an entry's publisher is new to a pinned source.
// An entry is no stranger if its identifier is approved, or if the lock holds its
// publisher as the source's own or as one that was approved from the source.
func (l *Lock) isStranger(source, identifier string) bool {
	if source == "" || l.entries[identifier] != nil {
		return false
	}
	name, site := parseSource(source)
	if !l.pinsSource(name, site) {
		return false
	}
	publisher := identity.Owner(identifier)
	if l.publishers[publisher] == nil {
		return true
	}
	return publisher != site && !l.sources.publishers[site][publisher] && !l.sources.publishers[""][publisher]
}

// pinsSource reports whether a source is pinned. A pinned site covers every URL
// on it. A pinned URL covers its domain but no other URL, since hosts are shared.
func (l *Lock) pinsSource(name, site string) bool {
	if l.publishers[site] != nil || l.sources.names[site] != nil {
		return true
	}
	if name == site {
		return l.sources.publishers[site] != nil
	}
	return l.sources.names[name] != nil
}
