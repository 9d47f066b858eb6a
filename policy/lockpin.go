package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// PinOptions say what [Lock.Pin] records.
type PinOptions struct {
	// Exact holds signed entries and their artifacts too, so that each release
	// needs approval. It lasts: a later Pin without it does not undo it.
	Exact bool
	// Prune drops the approvals of what a source no longer lists. Keys stay.
	Prune bool
	// Force approves what weakens a pin, such as an unsigned entry of a
	// publisher whose keys are pinned.
	Force bool
	// Note is kept with each approval that changes or, if none does, with all.
	Note string
}

// A Listing is what one source lists now.
type Listing struct {
	// Source names it in the lock, so that it replaces and prunes only its own approvals.
	Source string
	// Candidates are the entries to approve.
	Candidates []Candidate
	// Others are the identifiers of the other entries.
	Others []string
	// Complete says that every manifest of the source was read. Otherwise
	// nothing is taken to be gone.
	Complete bool
}

// A Candidate is an entry to approve, with every check made and its artifact read.
type Candidate struct {
	Input
	// Named says that it was picked by its identifier. [PinOptions.Exact] then
	// holds this entry alone, and otherwise its publisher's new identifiers too.
	Named bool
	// Foreign says that the source is not its publisher. It then leaves that publisher's pinned keys alone.
	Foreign bool
	// Tools, if set, is the tool list that its MCP server gave at ToolsEndpoint.
	// Otherwise a list that was approved before stays.
	Tools         []byte
	ToolsEndpoint string
	// Err, if set, is a reason not to approve it that its verdict does not show.
	Err error
}

// A ChangeKind says how something stood to the lock.
type ChangeKind string

// The kinds of change.
const (
	PinUnchanged ChangeKind = "unchanged"
	PinAdded     ChangeKind = "added"
	PinChanged   ChangeKind = "changed"
	// PinRemoved is no longer listed, and its approval is dropped.
	PinRemoved ChangeKind = "removed"
	// PinUnlisted is no longer listed, and stays approved until it is pruned.
	PinUnlisted ChangeKind = "unlisted"
)

// An EntryChange says how an entry differs from what the lock held.
type EntryChange struct {
	Identifier string `json:"identifier"`
	Type       string `json:"type,omitempty"`
	Version    string `json:"version,omitempty"`
	// Status and Signer are those of the verdict on an entry that is listed.
	Status verify.Status `json:"status,omitempty"`
	Signer string        `json:"signer,omitempty"`
	// Kind is empty if Err left nothing to compare.
	Kind ChangeKind `json:"change,omitempty"`
	// Exact says that a signed entry is held to this release.
	Exact bool `json:"exact,omitzero"`
	// Unpinned says that the entry is approved without its artifact.
	Unpinned bool `json:"unpinned,omitzero"`
	// Tools says that its server's tool list was read.
	Tools bool `json:"tools,omitzero"`
	// Diff has one changed value to a line. It quotes the publisher, so escape it for display.
	Diff []string `json:"diff,omitempty"`
	// Err says why the entry cannot be approved.
	Err error `json:"-"`
}

// A PublisherChange says how a publisher's pin differs from what the lock held.
type PublisherChange struct {
	Publisher string   `json:"publisher"`
	Diff      []string `json:"diff"`
}

// Changes are what one [Listing] changes.
type Changes struct {
	// Entries has the candidates in their order, and then what is no longer listed.
	Entries    []EntryChange
	Publishers []PublisherChange
	// Err joins the errors of Entries. If it is set, none of the changes was made.
	Err error
}

// Differs reports whether the listing is not what the lock held.
func (c Changes) Differs() bool {
	differs := func(e EntryChange) bool { return e.Kind != PinUnchanged && e.Kind != "" }
	return len(c.Publishers) > 0 || slices.ContainsFunc(c.Entries, differs)
}

// Approve records entries in place of all that the lock held for their
// identifiers. It fails, and changes nothing, unless each entry is verified, or
// is unsigned and has its artifact. It is [Lock.Pin] with no source and no options.
func (l *Lock) Approve(inputs ...Input) error {
	var listing Listing
	for _, in := range inputs {
		listing.Candidates = append(listing.Candidates, Candidate{Input: in})
	}
	return l.Pin(PinOptions{}, listing)[0].Err
}

// Pin approves the candidates of each listing, all or none, and returns the
// changes of each. Package gate finds and checks the candidates.
func (l *Lock) Pin(opts PinOptions, listings ...Listing) []Changes {
	if l.entries == nil {
		l.entries = map[string]*approvals{}
		l.publishers = map[string]*publisherPin{}
		l.tools = map[string][]*toolPin{}
	}
	run := newPinRun(l, opts, listings)

	var all []Changes
	var accepted []*plan
	for _, listing := range listings {
		p := run.plan(listing)
		all = append(all, p.changes)
		if p.changes.Err == nil {
			p.apply()
			accepted = append(accepted, p)
		}
	}

	// With nothing else to record, the note itself is what was asked for.
	if opts.Note != "" && !slices.ContainsFunc(accepted, func(p *plan) bool { return p.noted }) {
		for _, p := range accepted {
			p.noteAll()
		}
	}
	return all
}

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
	l.digest = ""
	for publisher, pin := range p.publishers {
		l.publishers[publisher] = pin
	}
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
		a.Note = p.Note
	}
}
