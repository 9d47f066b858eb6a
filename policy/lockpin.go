package policy

import (
	"slices"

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
	// SignedOthers holds those of them that their publisher signed, by publisher
	// and without "www.". A publisher's first pin takes in their keys, or they would be denied.
	SignedOthers map[string][]Input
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
