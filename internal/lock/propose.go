package lock

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Options say what [Propose] records.
type Options struct {
	// Exact holds signed entries and their artifacts too, so that each release
	// needs approval. A later run without Exact does not undo that.
	Exact bool
	// Prune drops the approvals of what a source no longer lists. Keys and tool lists stay.
	Prune bool
	// Force approves what weakens a pin, such as an unsigned entry of a
	// publisher whose keys are pinned.
	Force bool
	// Note is kept with each approval that changes or, if none does, with all.
	Note string
}

// A Listing is what one source lists now.
type Listing struct {
	// Source names the source in the lock, so that it replaces and prunes only its
	// own approvals. A listing with no Source replaces every approval of its identifiers.
	Source string
	// Candidates are the entries to approve.
	Candidates []Candidate
	// Others are the identifiers of the other entries.
	Others []string
	// SignedOthers holds the other entries that are authentic, by identity.Owner. A
	// publisher's first pin takes in their keys, or they would be denied.
	SignedOthers map[string][]Evidence
	// Skipped holds the other entries that were asked for, but bear another publisher's name.
	Skipped []Skipped
	// Complete says that every manifest of the source was read. Otherwise nothing is taken to be gone.
	Complete bool
	// isDropped marks a listing of [Lock.Dropped].
	isDropped bool
}

// A Candidate is an entry to approve, with every check made and its artifact read.
type Candidate struct {
	Evidence
	// Named says that the entry was picked by its identifier. [Options.Exact] then
	// holds this entry alone, and otherwise its publisher's new identifiers too.
	Named bool
	// Foreign says that the source is not the entry's publisher, and may not change that publisher's keys.
	Foreign bool
	// Tools, if set, is the tool list that the entry's MCP server gave at
	// ToolsEndpoint. Otherwise a list that was approved before stays.
	Tools         []byte
	ToolsEndpoint string
	// Err, if set, is a reason not to approve the entry that its verdict does not show.
	Err error
}

// A Skipped entry is one that its source cannot speak for.
type Skipped struct {
	Evidence
	// Outranked says that the publisher's own manifest decides: it is another
	// listing of the run, or is known not to list the entry.
	Outranked bool
}

// Propose returns the lock that approves the candidates of each listing, and
// how each listing differs from old. A listing is taken whole or not at all. One
// that is refused shows why, and what it would have changed.
func Propose(old *Lock, opts Options, listings ...Listing) (*Lock, []Changes) {
	p := newProposer(old, opts, listings)
	changes := make([]Changes, len(listings))
	var approved []*item
	isNoted := false
	for i, listing := range listings {
		d := p.draft(listing)
		changes[i] = d.describe(old)
		if changes[i].Err == nil {
			p.accept(d)
			approved = append(approved, d.items...)
			isNoted = isNoted || d.noted
		}
	}

	// With nothing else to record, the note itself is what was asked for.
	if opts.Note != "" && !isNoted {
		for _, it := range approved {
			it.approval.Note = opts.Note
		}
	}
	// A later listing may approve what an earlier one skipped.
	p.lock.sources = indexSources(p.lock.entries)
	for i, listing := range listings {
		changes[i].Entries = append(changes[i].Entries, p.lock.describeStrangers(listing)...)
	}
	return p.lock, changes
}

// A proposer is one call of [Propose].
type proposer struct {
	Options
	// lock holds the drafts that were accepted so far. It shares the old lock's
	// records, so a record is replaced and never edited.
	lock *Lock
	// identifiers counts each publisher's identifiers in lock.
	identifiers map[string]int
	// sources are those of the listings that are not dropped, and sites those that serve them.
	sources, sites map[string]bool
	// approvedFrom holds the identifiers that the old lock approved from each source.
	approvedFrom map[string][]string
}

func newProposer(old *Lock, opts Options, listings []Listing) *proposer {
	p := &proposer{
		Options:      opts,
		lock:         old.copyToEdit(),
		identifiers:  map[string]int{},
		sources:      map[string]bool{},
		sites:        map[string]bool{},
		approvedFrom: map[string][]string{},
	}
	listed := map[string]bool{}
	complete := true
	domains := map[string]string{}
	for _, listing := range listings {
		if !listing.isDropped {
			p.sources[listing.Source] = true
			p.sites[origin.SiteOf(listing.Source)] = true
		}
		maps.Copy(listed, listing.listed())
		complete = complete && listing.Complete
		domains[origin.Site(listing.Source)] = listing.Source
	}

	for _, identifier := range slices.Sorted(maps.Keys(old.entries)) {
		publisher := identity.Owner(identifier)
		p.identifiers[publisher]++
		sources := old.entries[identifier].sources
		// Version 1 recorded no source. The publisher's domain stands in for it,
		// unless another source of this run lists the entry, or might.
		if len(sources) == 0 && complete && !listed[identifier] {
			sources = []string{domains[publisher]}
		}
		for _, source := range without(sources, "") {
			p.approvedFrom[source] = append(p.approvedFrom[source], identifier)
		}
	}
	return p
}

// clone never returns nil.
func clone[K comparable, V any](m map[K]V) map[K]V { return maps.Collect(maps.All(m)) }

// listed returns every identifier that the source lists.
func (listing Listing) listed() map[string]bool {
	listed := map[string]bool{}
	for _, c := range listing.Candidates {
		listed[c.Entry.Claimed().Identifier()] = true
	}
	for _, identifier := range listing.Others {
		listed[identifier] = true
	}
	return listed
}

// A draft holds the records that one listing would change. Making it changes
// nothing, so that the listing can still be refused as a whole.
type draft struct {
	*proposer
	Listing
	items []*item

	entries    map[string][]*Approval
	tools      map[string][]*toolPin
	publishers map[string]*publisherPin
	// gone lists the approvals of what the source no longer lists.
	gone []EntryChange
	// keyChanges describes the publishers that differ from those of the lock so far.
	keyChanges []PublisherChange

	// weakened holds the publishers of which Force approved an unsigned entry.
	weakened map[string]bool
	// noted says that a record changed which takes the note.
	noted bool
}

// An item is what became of one candidate.
type item struct {
	*Candidate
	// approval is nil if the candidate can have none.
	approval *Approval
	tools    *toolPin
	changed  bool
	err      error
}

func (p *proposer) draft(listing Listing) *draft {
	d := &draft{
		proposer: p, Listing: listing, weakened: map[string]bool{},
		entries: map[string][]*Approval{}, tools: map[string][]*toolPin{}, publishers: map[string]*publisherPin{},
	}
	byIdentifier, byPublisher := map[string][]*item{}, map[string][]*item{}
	// A candidate that failed is still listed, and may be any version of its identifier.
	allRead := listing.Complete
	for i := range listing.Candidates {
		it := d.approve(&listing.Candidates[i])
		d.items = append(d.items, it)
		if it.approval == nil {
			allRead = false
			continue
		}
		identifier := it.approval.Identifier
		byIdentifier[identifier] = append(byIdentifier[identifier], it)
		if publisher := identity.Owner(identifier); publisher != "" {
			byPublisher[publisher] = append(byPublisher[publisher], it)
		}
	}

	for _, identifier := range slices.Sorted(maps.Keys(byIdentifier)) {
		d.replaceApprovals(identifier, byIdentifier[identifier], allRead)
		d.pinTools(identifier, byIdentifier[identifier])
	}
	if listing.Complete {
		d.findUnlisted()
	}
	replaced := d.countReplaced()
	for _, publisher := range slices.Sorted(maps.Keys(byPublisher)) {
		d.pinPublisher(publisher, byPublisher[publisher], replaced[publisher] == p.identifiers[publisher])
	}
	if listing.isDropped && p.identifiers[listing.Source] == 0 {
		d.shutOut(listing.Source) // only its keys are left
	}
	for _, publisher := range slices.Sorted(maps.Keys(replaced)) {
		if listing.isDropped && replaced[publisher] == p.identifiers[publisher] {
			d.shutOut(publisher)
		}
	}
	return d
}

// shutOut holds a publisher that has lost its source, and its last approval, to the
// releases that are approved: none. Its keys would otherwise go on admitting what it signs.
func (d *draft) shutOut(publisher string) {
	old := d.lock.publishers[publisher]
	if !old.admitsByKey() || d.sites[publisher] {
		return
	}
	if !d.Prune {
		d.gone = append(d.gone, EntryChange{Identifier: identity.DIDPrefix + publisher, Kind: Unlisted})
		return
	}
	pin := *old
	pin.Exact = true
	d.publishers[publisher] = &pin
	d.keyChanges = append(d.keyChanges, PublisherChange{Publisher: publisher, Diff: publisherDiff(old, &pin)})
}

// admitsByKey reports whether a signature is enough for pin, which may be nil.
func (pin *publisherPin) admitsByKey() bool { return pin != nil && !pin.Exact && len(pin.Keys) > 0 }

// note puts the run's note, if there is one, on a record that changed.
func (d *draft) note(note *string) {
	d.noted = true
	*note = cmp.Or(d.Note, *note)
}

// replaceApprovals drafts an identifier's new approvals, and decides which of its old ones stay.
// A version that a source no longer lists loses that source's approval even without Prune, if the source
// was read whole and lists another version.
func (d *draft) replaceApprovals(identifier string, items []*item, allRead bool) {
	old := d.lock.approvalsOf(identifier)
	var list []*Approval
	fresh := map[fingerprint]*Approval{}
	releases := map[claims.Release]bool{}
	compared := map[*Approval]bool{} // a candidate's diff already shows that these go
	for _, it := range items {
		e := it.Entry.Claimed()
		releases[claims.ReleaseOf(e)] = true
		if it.changed {
			compared[old.closest(e)] = true
		}
		if fresh[it.approval.fingerprint()] == nil {
			fresh[it.approval.fingerprint()] = it.approval
			list = append(list, it.approval)
		}
	}

	for _, was := range old.list {
		if same := fresh[was.fingerprint()]; same != nil {
			same.Sources = union(same.Sources, was.Sources)
			continue
		}
		superseded := was.Entry == "" || releases[was.release()]
		kept := was.withoutSource(d.Source)
		switch {
		case d.Source == "":
			kept.Sources = nil
		case superseded:
			// The newer approval of a release wins. Only a source of this same run may differ about it.
			kept.Sources = slices.DeleteFunc(kept.Sources, func(other string) bool { return !d.sources[other] })
		case !allRead:
			list = append(list, was)
			continue
		}
		if len(kept.Sources) > 0 {
			list = append(list, kept)
		} else if !superseded && !compared[was] {
			d.gone = append(d.gone, EntryChange{Identifier: identifier, Version: was.Version, Kind: Removed})
		}
	}
	d.entries[identifier] = list
}

func (a *Approval) withoutSource(source string) *Approval {
	kept := *a
	kept.Sources = without(a.Sources, source)
	return &kept
}

// findUnlisted notes what was approved from the source and is no longer listed, and prunes it if asked to.
func (d *draft) findUnlisted() {
	listed := d.listed()
	for _, identifier := range d.approvedFrom[d.Source] {
		if listed[identifier] {
			continue
		}
		if !d.Prune {
			d.gone = append(d.gone, EntryChange{Identifier: identifier, Kind: Unlisted})
			continue
		}
		d.gone = append(d.gone, EntryChange{Identifier: identifier, Kind: Removed})
		d.entries[identifier] = nil
		for _, was := range d.lock.approvalsOf(identifier).list {
			if kept := was.withoutSource(d.Source); len(kept.Sources) > 0 {
				d.entries[identifier] = append(d.entries[identifier], kept)
			}
		}
	}
}

// accept puts a draft's records in the lock.
func (p *proposer) accept(d *draft) {
	maps.Copy(p.lock.publishers, d.publishers)
	maps.Copy(p.lock.tools, d.tools)
	for identifier, list := range d.entries {
		publisher := identity.Owner(identifier)
		if p.lock.entries[identifier] != nil {
			p.identifiers[publisher]--
		}
		if len(list) > 0 {
			p.identifiers[publisher]++
			p.lock.entries[identifier] = newApprovalSet(list)
			continue
		}
		delete(p.lock.entries, identifier)
		// A publisher that its entries only implied must outlast them.
		if pin := p.lock.publishers[publisher]; pin != nil {
			explicit := *pin
			explicit.implied = false
			p.lock.publishers[publisher] = &explicit
		}
	}
}
