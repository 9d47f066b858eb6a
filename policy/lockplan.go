package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A pinRun is one call of [Lock.Pin].
type pinRun struct {
	PinOptions
	lock *Lock
	// sources are those of the run.
	sources map[string]bool
	// approvedFrom holds, for each source, the identifiers that it had approved when the run began.
	approvedFrom map[string][]string
}

func newPinRun(l *Lock, opts PinOptions, listings []Listing) *pinRun {
	run := &pinRun{PinOptions: opts, lock: l, sources: map[string]bool{}, approvedFrom: map[string][]string{}}
	listed := map[string]bool{}
	complete := true
	domains := map[string]string{}
	for _, listing := range listings {
		run.sources[listing.Source] = true
		maps.Copy(listed, listing.identifiers())
		complete = complete && listing.Complete
		domains[origin.Site(listing.Source)] = listing.Source
	}

	for _, identifier := range slices.Sorted(maps.Keys(l.entries)) {
		sources := l.entries[identifier].sources
		// Version 1 recorded no source. The publisher's domain stands in for it,
		// unless another source of this run lists the entry, or might.
		if len(sources) == 0 && complete && !listed[identifier] {
			sources = []string{domains[identity.Owner(identifier)]}
		}
		for _, source := range without(sources, "") {
			run.approvedFrom[source] = append(run.approvedFrom[source], identifier)
		}
	}
	return run
}

func (listing Listing) identifiers() map[string]bool {
	listed := map[string]bool{}
	for _, c := range listing.Candidates {
		listed[c.Entry.Claimed().Identifier()] = true
	}
	for _, identifier := range listing.Others {
		listed[identifier] = true
	}
	return listed
}

// A plan is what one listing would change. Making it changes nothing, so that
// a listing can still be refused as a whole.
type plan struct {
	*pinRun
	listing Listing
	changes Changes

	// approved has the new approval of each candidate, or nil where there can be none.
	approved []*approval
	// weakened holds the publishers of which an unsigned entry needs Force.
	weakened map[string]bool
	// noted says that something changed which takes the note.
	noted bool

	entries    map[string][]*approval
	tools      map[string][]*toolPin
	publishers map[string]*publisherPin
}

func (run *pinRun) plan(listing Listing) *plan {
	p := &plan{
		pinRun: run, listing: listing, weakened: map[string]bool{},
		entries: map[string][]*approval{}, tools: map[string][]*toolPin{}, publishers: map[string]*publisherPin{},
	}
	byIdentifier, byPublisher := map[string][]int{}, map[string][]int{}
	for i, c := range listing.Candidates {
		p.approve(c)
		if p.approved[i] == nil {
			continue
		}
		identifier := p.approved[i].Identifier
		byIdentifier[identifier] = append(byIdentifier[identifier], i)
		if publisher := identity.Owner(identifier); publisher != "" {
			byPublisher[publisher] = append(byPublisher[publisher], i)
		}
	}

	// An entry that failed is still listed, and may be any of its identifier's versions.
	failed := slices.Contains(p.approved, nil)
	for _, identifier := range slices.Sorted(maps.Keys(byIdentifier)) {
		p.replace(identifier, byIdentifier[identifier], !failed)
		p.pinTools(identifier, byIdentifier[identifier])
	}
	p.findUnlisted()
	replaced := p.replacedByPublisher()
	for _, publisher := range slices.Sorted(maps.Keys(byPublisher)) {
		p.pinPublisher(publisher, byPublisher[publisher], replaced[publisher])
	}

	var errs []error
	for i, c := range listing.Candidates {
		change := &p.changes.Entries[i]
		if change.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", cmp.Or(change.Identifier, c.Entry.Claimed().Pointer()), change.Err))
		}
	}
	p.changes.Err = errors.Join(errs...)
	return p
}

// replace plans an identifier's new approvals, and decides which of its old ones stay.
func (p *plan) replace(identifier string, candidates []int, allRead bool) {
	old := p.lock.approvalsOf(identifier)
	var list []*approval
	byEntry := map[heldEntry]*approval{}
	releases := map[release]bool{}
	compared := map[*approval]bool{} // a candidate's diff already shows that these go
	for _, i := range candidates {
		a := p.approved[i]
		r := releaseOf(p.listing.Candidates[i].Entry.Claimed())
		releases[r] = true
		if p.changes.Entries[i].Kind != PinUnchanged {
			compared[old.closest(r)] = true
		}
		if byEntry[a.held()] == nil {
			byEntry[a.held()] = a
			list = append(list, a)
		}
	}

	source := p.listing.Source
	for _, was := range old.list {
		if same := byEntry[was.held()]; same != nil {
			same.Sources = union(same.Sources, was.Sources)
			continue
		}
		superseded := was.Entry == "" || releases[was.release()]
		kept := *was
		kept.Sources = without(was.Sources, source)
		switch {
		case source == "":
			kept.Sources = nil
		case superseded:
			// The newer approval of a release wins. Only a source of this same run may differ about it.
			kept.Sources = slices.DeleteFunc(kept.Sources, func(other string) bool { return !p.sources[other] })
		case !p.listing.Complete || !allRead:
			list = append(list, was)
			continue
		}
		if len(kept.Sources) > 0 {
			list = append(list, &kept)
		} else if !superseded && !compared[was] {
			p.reportGone(identifier, was.Version, PinRemoved)
		}
	}
	p.entries[identifier] = list
}

// findUnlisted reports what this source had approved and no longer lists, and prunes it if asked to.
func (p *plan) findUnlisted() {
	if !p.listing.Complete {
		return
	}
	listed := p.listing.identifiers()
	for _, identifier := range p.approvedFrom[p.listing.Source] {
		if listed[identifier] {
			continue
		}
		if !p.Prune {
			p.reportGone(identifier, "", PinUnlisted)
			continue
		}
		p.reportGone(identifier, "", PinRemoved)
		p.entries[identifier] = nil
		for _, was := range p.lock.approvalsOf(identifier).list {
			kept := *was
			kept.Sources = without(was.Sources, p.listing.Source)
			if len(kept.Sources) > 0 {
				p.entries[identifier] = append(p.entries[identifier], &kept)
			}
		}
	}
}

func (p *plan) reportGone(identifier, version string, kind ChangeKind) {
	p.changes.Entries = append(p.changes.Entries, EntryChange{Identifier: identifier, Version: version, Kind: kind})
}

func (p *plan) apply() {
	l := p.lock
	if p.changesFile() {
		l.digest = ""
	}
	maps.Copy(l.publishers, p.publishers)
	maps.Copy(l.tools, p.tools)
	for identifier, list := range p.entries {
		l.setApprovals(identifier, list)
		if len(list) > 0 {
			continue
		}
		delete(l.tools, identifier)
		// A publisher that its entries only implied must outlast them.
		if pin := l.publishers[identity.Owner(identifier)]; pin != nil {
			pin.implied = false
		}
	}
}

func (p *plan) noteAll() {
	for _, a := range p.approved {
		if a.Note != p.Note {
			a.Note = p.Note
			p.lock.digest = ""
		}
	}
}

// changesFile reports whether any record differs from the lock's, be it only in its sources.
func (p *plan) changesFile() bool {
	for publisher, pin := range p.publishers {
		if !reflect.DeepEqual(pin, p.lock.publishers[publisher]) {
			return true
		}
	}
	for identifier, pins := range p.tools {
		if !reflect.DeepEqual(pins, p.lock.tools[identifier]) {
			return true
		}
	}
	for identifier, list := range p.entries {
		sortApprovals(list)
		if !reflect.DeepEqual(list, p.lock.approvalsOf(identifier).list) {
			return true
		}
	}
	return false
}
