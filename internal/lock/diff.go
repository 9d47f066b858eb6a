package lock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/verify"
)

// Changes are what one source changes in a lock.
type Changes struct {
	// Entries has the candidates in their order, then what is no longer listed, then what is unapproved.
	Entries    []EntryChange
	Publishers []PublisherChange
	// Err joins the errors of Entries. If it is set, none of the changes is made.
	Err error
}

// A Kind says how an entry stands to the old lock.
type Kind string

// The kinds of change. Package policy describes each.
const (
	Unchanged  Kind = "unchanged"
	Added      Kind = "added"
	Changed    Kind = "changed"
	Removed    Kind = "removed"
	Unlisted   Kind = "unlisted"
	Unapproved Kind = "unapproved"
)

// An EntryChange says how an entry differs from what the old lock held.
type EntryChange struct {
	Identifier string `json:"identifier"`
	Type       string `json:"type,omitempty"`
	Version    string `json:"version,omitempty"`
	// Status and Signer are those of the verdict on an entry that is listed.
	Status verify.Status `json:"status,omitempty"`
	Signer string        `json:"signer,omitempty"`
	// Kind is empty if Err left nothing to compare.
	Kind Kind `json:"change,omitempty"`
	// Exact says that a signed entry is held to this release.
	Exact bool `json:"exact,omitzero"`
	// Unpinned says that the entry is approved without its artifact.
	Unpinned bool `json:"unpinned,omitzero"`
	// Tools says that the tool list of the entry's server was read.
	Tools bool `json:"tools,omitzero"`
	// Diff has one changed value to a line. It quotes the publisher, so escape it for display.
	Diff []string `json:"diff,omitempty"`
	// Err says why the entry cannot be approved.
	Err error `json:"-"`
}

// A PublisherChange says how a publisher's pin differs from what the old lock held.
type PublisherChange struct {
	Publisher string   `json:"publisher"`
	Diff      []string `json:"diff"`
}

// describe compares a draft's entries with those of the lock before the run.
func (d *draft) describe(old *Lock) Changes {
	var entries []EntryChange
	var errs []error
	for _, it := range d.items {
		entries = append(entries, old.describe(it))
		if it.err != nil {
			e := it.Entry.Claimed()
			errs = append(errs, fmt.Errorf("%s: %w", cmp.Or(e.Identifier(), e.Pointer()), it.err))
		}
	}
	return Changes{Entries: append(entries, d.gone...), Publishers: d.keyChanges, Err: errors.Join(errs...)}
}

func newEntryChange(entry *verify.Entry) EntryChange {
	e := entry.Claimed()
	return EntryChange{
		Identifier: e.Identifier(), Type: e.Type(), Version: e.Version(),
		Status: entry.Verdict().Status, Signer: entry.Signer(),
	}
}

// describe compares an item with what l holds.
func (l *Lock) describe(it *item) EntryChange {
	change := newEntryChange(it.Entry)
	change.Err = it.err
	a := it.approval
	if a == nil {
		return change
	}
	change.Exact = a.Signed && a.Entry != ""
	change.Unpinned = a.Entry != "" && a.Artifact == ""

	was := l.predecessor(it)
	if refusal := l.checkKeys(it.Evidence); was != nil && refusal != nil {
		change.Diff = refusal.Diff
	}
	isSame := a.equal(was)
	if !isSame {
		change.Diff = append(change.Diff, approvalDiff(was, a, it.Evidence)...)
	}
	if it.tools != nil {
		change.Tools = true
		change.Diff = append(change.Diff, toolsDiff(l.toolPinOf(it.Entry.Claimed()), it.tools)...)
	}

	switch {
	case was == nil:
		change.Kind = Added
	case isSame && len(change.Diff) == 0:
		change.Kind = Unchanged
	default:
		change.Kind = Changed
	}
	return change
}

// describeStrangers lists the signed entries that a listing skipped, and that l refuses for their publisher.
func (l *Lock) describeStrangers(listing Listing) (changes []EntryChange) {
	for _, skipped := range listing.Skipped {
		change := newEntryChange(skipped.Entry)
		isSigned := change.Status != verify.Unsigned && change.Status != verify.Invalid
		// An approved publisher's changes show at its own site, and no approval could clear a stale copy.
		isCopy := skipped.Outranked && l.publisherOf(change.Identifier) != nil
		if isSigned && !isCopy && l.isStranger(listing.Source, change.Identifier) {
			change.Kind = Unapproved
			change.Diff = []string{"publisher: none -> " + identity.Owner(change.Identifier)}
			changes = append(changes, change)
		}
	}
	return changes
}

// publisherDiff describes a publisher's new pin. was may be nil.
func publisherDiff(was, now *publisherPin) (lines []string) {
	if was == nil {
		was = &publisherPin{}
	}
	for _, key := range without(now.Keys, was.Keys...) {
		lines = append(lines, "keys: added "+key)
	}
	for _, key := range without(was.Keys, now.Keys...) {
		lines = append(lines, "keys: removed "+key)
	}
	// A lock that only gains its first log holds the publisher to the same keys, and does not differ.
	if len(was.Logs) > 0 || len(lines) > 0 {
		for _, key := range without(now.Logs, was.Logs...) {
			lines = append(lines, "log: added "+key)
		}
	}
	for _, key := range without(was.Logs, now.Logs...) {
		lines = append(lines, "log: removed "+key)
	}
	if now.Exact && !was.Exact {
		lines = append(lines, "exact: false -> true")
	}
	return lines
}

// approvalDiff describes a new approval, starting with where it lets clients connect. was is nil for a new identifier.
func approvalDiff(was, now *Approval, ev Evidence) []string {
	e := ev.Entry.Claimed()
	if was == nil {
		lines := listDiff("endpoints", nil, ev.endpoints())
		for _, name := range []string{"displayName", "description"} {
			lines = append(lines, valueDiff("/"+name, jsondoc.Absent, jsondoc.Of(e).Get(name))...)
		}
		return lines
	}

	var lines []string
	if was.basis() != now.basis() {
		lines = append(lines, "pin: "+was.basis()+" -> "+now.basis())
	}
	if now.Entry == "" && was.Entry == "" {
		return lines
	}
	endpoints := ev.endpoints()
	wasEndpoints, known := was.endpoints()
	if known {
		lines = append(lines, listDiff("endpoints", wasEndpoints, endpoints)...)
	} else if len(endpoints) > 0 && was.Artifact != now.Artifact {
		lines = append(lines, "endpoints: now "+strings.Join(endpoints, ", "))
	}
	lines = append(lines, entryDiff(was, e)...)
	if was.Entry == "" || now.Entry == "" {
		return lines
	}
	if was.Artifact == now.Artifact && !jsondoc.Equal(was.ArtifactCopy, now.ArtifactCopy) {
		lines = append(lines, "artifactCopy: the lock's copy is not the artifact that its digest approves")
	}
	return append(lines, was.artifactDiff(now.Artifact, now.ArtifactCopy)...)
}

// basis says what an approval rests on.
func (a *Approval) basis() string {
	switch {
	case !a.isSigned():
		return "unsigned"
	case a.Entry != "":
		return "signed, exact"
	}
	return "signed"
}

// entryDiff is empty unless was holds a copy to compare with.
func entryDiff(was *Approval, e *catalog.Entry) []string {
	if was == nil || was.Entry == "" {
		return nil
	}
	return valueDiff("", was.EntryCopy, withoutTrust(e))
}

func (a *Approval) artifactDiff(digest catalog.Digest, artifactCopy jsondoc.Value) (lines []string) {
	if a.Artifact != digest {
		lines = append(lines, "artifact: "+cmp.Or(string(a.Artifact), "none")+" -> "+cmp.Or(string(digest), "none"))
	}
	if a.ArtifactCopy != jsondoc.Absent && artifactCopy != jsondoc.Absent {
		lines = append(lines, valueDiff("artifact", a.ArtifactCopy, artifactCopy)...)
	}
	return lines
}

// endpoints returns those of the approved card. They are unknown if the lock has no copy of the card.
func (a *Approval) endpoints() (urls []string, known bool) {
	t := mediatype.Parse(a.Type)
	url := a.EntryCopy.Get("url").Text()
	switch {
	case a.Entry == "":
		return nil, false
	case a.Artifact == "":
		return urlsOf(card.Live(t, url)), true
	case a.isInline():
		return readEndpoints(t, []byte(a.EntryCopy.Get("data")), ""), true
	case a.ArtifactCopy == jsondoc.Absent:
		return nil, false
	}
	return readEndpoints(t, []byte(a.ArtifactCopy), url), true
}

// endpoints returns those of the entry's card. A card that cannot be read names none.
func (ev Evidence) endpoints() []string {
	e := ev.Entry.Claimed()
	t := mediatype.Parse(e.Type())
	if e.Data() != "" {
		return readEndpoints(t, []byte(e.Data()), "")
	}
	if ev.Artifact.hasContent() {
		c, err := card.Read(t, ev.Artifact.Content, e.URL())
		if err == nil {
			return urlsOf(c)
		}
	}
	if e.Digest() == "" && ev.AllowUnpinned {
		return urlsOf(card.Live(t, e.URL()))
	}
	return nil
}

func readEndpoints(t mediatype.Type, artifact []byte, base string) []string {
	c, _ := card.Read(t, artifact, base)
	return urlsOf(c)
}

// urlsOf returns the endpoints of a card, and the templates that become one with the user's values.
func urlsOf(c card.Card) []string {
	var urls []string
	for _, omitted := range c.Omitted {
		if omitted.Unfilled {
			urls = append(urls, omitted.URL)
		}
	}
	for _, endpoint := range c.Endpoints {
		urls = append(urls, endpoint.URL)
	}
	return union(urls)
}

func valueDiff(prefix string, old, current jsondoc.Value) (lines []string) {
	for _, change := range jsondoc.Diff(old, current) {
		lines = append(lines, prefix+change.String())
	}
	return lines
}

func keyDiff(old, current []string) []string { return listDiff("keys", old, current) }

func listDiff(name string, old, current []string) []string {
	if slices.Equal(old, current) {
		return nil
	}
	spell := func(list []string) string { return cmp.Or(strings.Join(list, ", "), "none") }
	return []string{name + ": " + spell(old) + " -> " + spell(current)}
}
