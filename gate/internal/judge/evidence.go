package judge

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A Source is where to find a manifest. Package gate describes its fields.
type Source struct {
	Name     string
	Manifest *catalog.Manifest
	Reload   func(context.Context) (*catalog.Manifest, error)
	Proof    func(context.Context) ([]byte, error)
	Bare     *bare.Server
	// query is what hidingQuery took off the Name.
	query string
}

// hidingQuery returns s under a Name that may be shown, since a query may hold a token.
func (s Source) hidingQuery() Source {
	name := origin.WithoutQuery(s.Name)
	s.Name, s.query = name, s.Name[len(name):]
	return s
}

// address returns the Name as it was given. It is for requests, and is never shown.
func (s Source) address() string { return s.Name + s.query }

// domain returns the domain to resolve, or "" for a URL or a file.
func (s Source) domain() string {
	if s.Manifest != nil || strings.Contains(s.Name, "://") {
		return ""
	}
	return origin.Host(s.Name)
}

// site returns the site that serves s, or "" for a file.
func (s Source) site() string {
	if s.Manifest != nil {
		return ""
	}
	return origin.SiteOf(s.Name)
}

// Evidence is what one source showed when it was read. It grants nothing, and
// does not change once it is gathered.
type Evidence struct {
	Source
	// Domain is set if the source was resolved as one.
	Domain string
	// Err says why it has no readable manifest. Its one root then has no entries.
	Err error
	// Roots holds one document, unless all routes of a domain were read.
	Roots []*Document

	judge *Judge
	site  string
	// isCutShort says that Err is the run's: its time or its budget ran out, perhaps on another site.
	isCutShort bool
	// mayBeOld says that it stands in for the settings of a newer snapshot, should those fail.
	mayBeOld bool
	// search is set if only a registry's results were looked for.
	search *search
	// missedRoutes names each route of the domain that could not be read.
	missedRoutes []string
	warnings     []string
	// successors holds the signing keys for which a log has vouched that the lock pins, or that a pinned key named.
	successors map[string]bool
	// archive names the answers that it was gathered from, if the state keeps them.
	archive string
	// documents holds each manifest that was opened, a parent before those in it.
	documents []*Document
	// byIdentifier is empty without a policy.
	byIdentifier map[string][]*Entry
	// homes holds, by publisher, the own manifests of the publishers whose entries the
	// source copies, unless those are sources too.
	homes map[string]*Evidence

	// history is unknown if the state or the log could not be used. logErrs says,
	// by publisher, why the log's withdrawals could not be read.
	history    check
	logErrs    map[string]error
	hasReadLog bool
	// revoked holds the entries of earlier evidence whose signatures no longer hold.
	revoked map[*Entry]check
}

// A Document is the evidence on one manifest.
type Document struct {
	Evidence *Evidence
	Name     string
	Route    discover.Route
	Snapshot verify.Signature
	// Log is nil unless a proof was asked for.
	Log *Proof
	// Link is the entry that holds or points to it, or nil for a root.
	Link    *Entry
	Entries []*Entry

	// links are those of its entries that are nested manifests.
	links []*Entry
	// node is nil for a source that has no manifest.
	node *tree.Document
	at   location
	// namedURL is the URL that it gives itself, or "". namedLog is what [Document.findNamedLog] returns.
	namedURL, namedLog string
	// verifiedAs is what its signatures were checked with, and verified is the result.
	verifiedAs verify.Source
	verified   *verify.Result
	authority
	// hasOtherVersion says that it lists the one tracked entry in a version that is not wanted.
	hasOtherVersion bool
	observation     state.Observation
	// continuity checks the key of its snapshot against those that are known, given its succession.
	continuity check
	succession succession
	// withdrawn are the withdrawals that its snapshot claims, and withdrawals is their index.
	withdrawn   []claims.Withdrawal
	withdrawals withdrawals
	// isRecorded says that the state took in its snapshot. recordErr says why it could not.
	isRecorded bool
	recordErr  error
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

// An Entry is the evidence on one entry.
type Entry struct {
	Identifier, Type, Version string
	// Document lists it. A search result whose identifier names no publisher has none.
	Document *Document
	// Nested is the document that it holds, if that was opened.
	Nested *Document
	// Verified is nil for a search result that its publisher does not list.
	Verified *verify.Entry
	// IsLogged says that a verified proof logs it under its own publisher.
	IsLogged bool
	// Artifact and provenance are nil until they are wanted.
	Artifact   *policy.Artifact
	provenance *policy.Provenance

	// verdict is that of its signatures and its artifact.
	verdict verify.Verdict
	// unopened says why a nested manifest was not opened. isUnread marks one that
	// an outage or a limit left so.
	unopened *verify.Verdict
	isUnread bool
	// finalURL is where a nested manifest was served, after redirects.
	finalURL string

	// assessed is what the policy said once it asked for nothing more, or nil.
	assessed *policy.Decision
	// readAs is its type, or the one that the policy reads it as.
	readAs mediatype.Type
	// card comes only from bytes that were verified or approved, and lacks the
	// endpoints that the network's guard refuses.
	card card.Card
	// cardInput is what the card was read from, or zero.
	cardInput cardInput
	// liveURL is the signed or approved url of an entry that is not pinned.
	liveURL string
	// isKept says that its artifact and its signed tool lists are at hand.
	isKept    bool
	toolLists [][]byte
	// toolsErr says why a signed tool list could not be fetched.
	toolsErr error
	// parseErr says why the artifact of a setting cannot be used.
	parseErr error
	// toolNames holds, in order, those in its known tool lists. They are read only if a rule picks tools by name.
	toolNames []string
	// attestedUntil is the end of the first attestation whose content is used.
	attestedUntil time.Time
	warnings      []string
}

// Claimed returns the entry as its manifest has it, or nil if there is none.
func (e *Entry) Claimed() *catalog.Entry {
	if e.Verified == nil {
		return nil
	}
	return e.Verified.Claimed()
}

// Name returns the identifier or, for an entry without one, its place.
func (e *Entry) Name() string {
	if e.Claimed() == nil {
		return e.Identifier
	}
	return cmp.Or(e.Identifier, e.Claimed().Pointer())
}

// order returns the entry's place among the versions of its identifier.
func (e *Entry) order() card.Version {
	if e.Verified == nil {
		return card.Version{Name: e.Version}
	}
	return card.VersionOf(e.Verified)
}

func (e *Entry) publisher() string { return e.Claimed().Publisher() }

// isOfSite reports whether the entry's publisher is domain, with or without "www.".
func (e *Entry) isOfSite(domain string) bool {
	return e.publisher() != "" && origin.SameSite(e.publisher(), domain)
}

// An offer is one version of an entry, wherever it is listed.
type offer struct {
	identifier, version string
	typ                 mediatype.Type
}

func (e *Entry) offer() offer { return offer{e.Identifier, e.Version, mediatype.Parse(e.Type)} }

// A release is an offer and its artifact: a digest or, without one, a URL or inline data.
type release struct {
	offer
	artifact string
}

func (e *Entry) release() release {
	claimed := e.Claimed()
	return release{e.offer(), cmp.Or(string(claimed.Digest()), claimed.URL(), claimed.Data())}
}

// path yields e, and then each link that leads to it, the nearest first.
func (e *Entry) path() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for step := e; step != nil && yield(step); {
			step = step.Document.Link
		}
	}
}

// entries yields the entries of every document, a link before those that it holds.
func (ev *Evidence) entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, d := range ev.documents {
			for _, e := range d.Entries {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// SnapshotVerdict returns the verdict on d's snapshot, and on the succession of its key.
func (d *Document) SnapshotVerdict() verify.Verdict {
	if d.continuity.reason.Reason != "" {
		return d.continuity.reason
	}
	return d.Snapshot.Verdict
}

// Enclosing returns the snapshot of the nearest manifest that holds d inline.
func (d *Document) Enclosing() verify.Signature { return d.enclosing }

// signer returns the domain of a verified snapshot, or "".
func (d *Document) signer() string {
	if d.Snapshot.Status != verify.Verified {
		return ""
	}
	return d.claimedSigner()
}

// claimedSigner returns the domain that the snapshot names, whether or not it holds.
func (d *Document) claimedSigner() string { return identity.Domain(d.Snapshot.Signer) }

// parent returns the document that links d, or nil.
func (d *Document) parent() *Document {
	if d.Link == nil {
		return nil
	}
	return d.Link.Document
}

func (d *Document) root() *Document {
	for d.Link != nil {
		d = d.parent()
	}
	return d
}
