package judge

import (
	"iter"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// The reasons that arise outside package verify.
const (
	NotLogged             verify.Reason = "not_logged"
	ProofInvalid          verify.Reason = "proof_invalid"
	ProofUnavailable      verify.Reason = "proof_unavailable"
	ManifestUnavailable   verify.Reason = "manifest_unavailable"
	NotPublished          verify.Reason = "not_published"
	RolledBack            verify.Reason = "rolled_back"
	Withdrawn             verify.Reason = "withdrawn"
	HistoryUnavailable    verify.Reason = "history_unavailable"
	ProvenanceUnavailable verify.Reason = "provenance_unavailable"
	LogInvalid            verify.Reason = "log_invalid"
)

// A Document is the result for one manifest.
type Document struct {
	Outcome *Outcome
	// Index is its place in the report's documents.
	Index    int
	Name     string
	Route    discover.Route
	Snapshot verify.Signature
	// Log is nil unless a proof was asked for.
	Log *Proof
	// Link is the entry that holds or points to it, or nil for a root.
	Link    *Entry
	Entries []*Entry

	// node is nil for a source that has no manifest.
	node *tree.Document
	at   location
	// outdated is set for a manifest that a newer one replaced, or may have.
	outdated verify.Verdict
	// isTrusted says that its snapshot holds, and that neither the lock nor the log refuses it.
	isTrusted bool
}

// A Proof is the verdict on a log proof, and what a verified one shows.
type Proof struct {
	verify.Verdict
	Origin      string
	Index       uint64
	Time        time.Time
	witnessedAt time.Time
	// host is the domain under which the leaf lies.
	host string
}

// An Entry is the result for one entry.
type Entry struct {
	Identifier, Type, Version string
	// Document lists it. A search result whose identifier names no publisher has none.
	Document *Document
	// Nested is the document that it holds, if that was opened.
	Nested *Document

	// Verdict is that of its signatures and artifact, unless it is Barred.
	Verdict verify.Verdict
	// Barred says that it does not count whatever it is signed with: it is
	// withdrawn, rolled back, or where its publisher did not put it.
	Barred bool
	// Input is what the policy was given. Its Entry is nil for a search result
	// that its publisher does not list.
	Input policy.Input
	// Decision is nil without a policy.
	Decision *policy.Decision
	Warnings []string

	// ReadAs is its type, or the one that the policy reads it as.
	ReadAs mediatype.Type
	// Card comes only from bytes that were verified or approved, and lacks the
	// endpoints that the network's guard refuses.
	Card card.Card
	// LiveURL is the signed or approved url of an allowed entry that is not pinned.
	LiveURL string
	// Artifact and Tools are set for an allowed entry that Config.Keep picked.
	Artifact []byte
	Tools    ToolPins
	// Score is a registry's, in a search.
	Score *float64

	// isUnread marks a nested manifest that an outage or a limit left unopened.
	isUnread bool
	// finalURL is where a nested manifest was served, after redirects.
	finalURL string
}

// Claimed returns the entry as its manifest has it, or nil if there is none.
func (e *Entry) Claimed() *catalog.Entry {
	if e.Input.Entry == nil {
		return nil
	}
	return e.Input.Entry.Claimed()
}

// Allowed reports whether one may connect to the entry. A nested manifest is
// never that: its entries take its place.
func (e *Entry) Allowed() bool {
	return e.Decision != nil && e.Decision.Allow && !e.Claimed().IsNested()
}

// Digest returns what the artifact is pinned to: by the entry, or by the lock that allowed it.
func (e *Entry) Digest() catalog.Digest {
	claimed := e.Claimed()
	switch {
	case claimed == nil || claimed.Err() != nil:
		return ""
	case claimed.Digest() == "" && e.isApproved() && e.Input.Artifact != nil:
		return e.Input.Artifact.Digest
	}
	return claimed.Digest()
}

// isApproved reports whether a lock, and no signature, stands behind an allowed entry.
func (e *Entry) isApproved() bool { return e.Allowed() && !e.Input.Entry.Authentic() }

// IsOfSite reports whether the entry's publisher is domain, with or without "www.".
func (e *Entry) IsOfSite(domain string) bool {
	publisher := e.Claimed().Publisher()
	return publisher != "" && origin.Site(publisher) == origin.Site(domain)
}

// Manifest returns the manifest, or nil for a source that has none.
func (d *Document) Manifest() *catalog.Manifest {
	if d.node == nil {
		return nil
	}
	return d.node.Manifest
}

// signer returns the domain of a verified snapshot, or "".
func (d *Document) signer() string {
	if d.Snapshot.Status != verify.Verified {
		return ""
	}
	return identity.Domain(d.Snapshot.Signer)
}

// parent returns the document that links d, or nil.
func (d *Document) parent() *Document {
	if d.Link == nil {
		return nil
	}
	return d.Link.Document
}

// all yields the entries of d and of the documents in it, a link before what it holds.
func (d *Document) all() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, e := range d.Entries {
			if !yield(e) {
				return
			}
			if e.Nested == nil {
				continue
			}
			for inner := range e.Nested.all() {
				if !yield(inner) {
					return
				}
			}
		}
	}
}

func (d *Document) isIncomplete() bool {
	if d.outdated.Status != "" {
		return true
	}
	for _, e := range d.Entries {
		if e.isUnread || e.Nested != nil && e.Nested.isIncomplete() {
			return true
		}
	}
	return false
}
