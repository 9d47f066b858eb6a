package publish

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/internal/tree"
)

// A Change is one difference between two releases. Its text quotes the
// manifest, so escape it for display.
type Change struct {
	// Kind is added, changed, removed, withdrawn, restored or renewed.
	Kind string `json:"kind"`
	// Subject is an entry's identifier, a key's id, or "the manifest".
	Subject string `json:"subject"`
	Version string `json:"version,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

func (c Change) String() string {
	line := strings.TrimSpace(c.Kind + " " + c.Subject + " " + c.Version)
	if c.Detail != "" {
		line += ": " + c.Detail
	}
	return line
}

const wholeManifest = "the manifest"

// Changes lists what differs between two manifests. before may be nil.
func Changes(before, after *catalog.Manifest) []Change {
	if before == nil {
		return entryChanges(nil, after)
	}
	changes := entryChanges(tree.Inline(before).AllEntries(), after)
	changes = append(changes, withdrawalChanges(before, after)...)

	details := memberChanges(rootClaims(before), rootClaims(after))
	if len(details) > 0 && before.Signature() != "" {
		changes = append(changes, Change{Kind: "changed", Subject: wholeManifest, Detail: strings.Join(details, ", ")})
	}
	if len(changes) == 0 && !jsondoc.Equal(jsondoc.Of(before), jsondoc.Of(after)) {
		changes = append(changes, Change{Kind: "renewed", Subject: wholeManifest, Detail: "only signatures differ"})
	}
	return changes
}

// entryChanges compares the entries of two manifests, those of inline ones too.
func entryChanges(earlier []*catalog.Entry, after *catalog.Manifest) []Change {
	entries := tree.Inline(after).AllEntries()
	counterparts := claims.Counterparts(earlier, entries)
	isContinued := map[*catalog.Entry]bool{}
	var changes []Change
	for _, e := range entries {
		change := Change{Kind: "added", Subject: e.Identifier(), Version: e.Version()}
		if old := counterparts[e]; old != nil && !isContinued[old] {
			isContinued[old] = true
			change.Kind, change.Detail = "changed", strings.Join(describeChange(old, e), ", ")
		}
		if change.Kind == "added" || change.Detail != "" {
			changes = append(changes, change)
		}
	}

	withdrawals := claims.Withdrawals(after)
	for _, old := range earlier {
		if !isContinued[old] && !claims.IsWithdrawn(old, withdrawals) {
			changes = append(changes, Change{Kind: "removed", Subject: old.Identifier(), Version: old.Version()})
		}
	}
	return changes
}

func describeChange(old, e *catalog.Entry) []string {
	if old.JSON() == e.JSON() {
		return nil
	}
	var details []string
	if old.Version() != e.Version() {
		details = append(details, "was version "+cmp.Or(old.Version(), "none"))
	}
	switch {
	case old.Digest() == e.Digest():
	case old.Digest() == "":
		details = append(details, "pinned its artifact")
	case e.Digest() == "":
		details = append(details, "unpinned its artifact")
	default:
		details = append(details, "new artifact")
	}
	described := []string{"version", "digest", "data", "trustManifest", "trustManifests"}
	details = append(details, memberChanges(jsondoc.Of(old).Without(described...), jsondoc.Of(e).Without(described...))...)

	was, is := claimsIn(old), claimsIn(e)
	for _, claim := range is {
		if !slices.Contains(was, claim) {
			details = append(details, "gained "+claim.name)
		}
	}
	for _, claim := range was {
		if !slices.Contains(is, claim) {
			details = append(details, "lost "+claim.name)
		}
	}
	return details
}

// A claim is an attestation or a signature, as a person would name it.
type claim struct{ name, content string }

func claimsIn(e *catalog.Entry) []claim {
	var all []claim
	add := func(c claim) {
		if !slices.Contains(all, c) {
			all = append(all, c)
		}
	}
	for _, t := range claims.OfEntry(e) {
		if t.Signature != nil {
			add(claim{name: "the signature of " + t.Party})
		}
		for a := range t.Attestations.Elements() {
			content := a.Get("uri").Text() + " " + a.Get("validUntil").Text() + " " + a.Get("digest").Text()
			name := "attestation " + a.Get("type").Text()
			if s := statement.Attached(a.Get("uri").Text()); s != nil {
				name += " by " + s.Issuer + " until " + s.ValidUntil.UTC().Format(time.DateOnly)
			}
			add(claim{name, content})
		}
	}
	return all
}

// rootClaims returns what a root says beside its entries, withdrawals and signature.
func rootClaims(m *catalog.Manifest) jsondoc.Value {
	extensions := jsondoc.Value(m.Extensions()).Without(claims.WithdrawnExtension, claims.RestoredExtension)
	return jsondoc.Of(m).Without("entries", "signature").Set("extensions", extensions.OrAbsent())
}

// memberChanges names the members in which two objects differ.
func memberChanges(old, edited jsondoc.Value) []string {
	var names []string
	for _, change := range jsondoc.Diff(old, edited) {
		name, _, _ := strings.Cut(strings.TrimPrefix(change.Pointer, "/"), "/")
		if name != "" {
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

func withdrawalChanges(before, after *catalog.Manifest) []Change {
	was, is := claims.Withdrawals(before), claims.Withdrawals(after)
	var changes []Change
	for _, w := range is {
		if !slices.Contains(was, w) {
			changes = append(changes, Change{Kind: "withdrawn", Subject: w.Identifier, Version: w.Version, Detail: w.Reason})
		}
	}
	for _, w := range was {
		stillCovers := func(other claims.Withdrawal) bool { return other.Covers(w.Identifier, w.Version) }
		if !slices.ContainsFunc(is, stillCovers) {
			changes = append(changes, Change{Kind: "restored", Subject: w.Identifier, Version: w.Version})
		}
	}
	return changes
}

// didChanges lists what differs between two DID documents.
func didChanges(before, after []byte) ([]Change, error) {
	old, err := didweb.ParseDocument(before)
	if err != nil {
		return nil, fmt.Errorf("the DID document in the log: %w", err)
	}
	edited, err := didweb.ParseDocument(after)
	if err != nil || jsondoc.Equal(jsondoc.Of(old), jsondoc.Of(edited)) {
		return nil, err
	}

	var changes []Change
	for _, key := range edited.Keys() {
		if _, found := old.Find(key.Public); !found {
			changes = append(changes, Change{Kind: "added", Subject: key.ID})
		}
	}
	for _, key := range old.Keys() {
		if _, found := edited.Find(key.Public); !found {
			changes = append(changes, Change{Kind: "removed", Subject: key.ID})
		}
	}
	if len(changes) == 0 {
		changes = append(changes, Change{Kind: "changed", Subject: edited.ID()})
	}
	return changes, nil
}
