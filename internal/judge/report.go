package judge

import (
	"cmp"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// The reasons that arise outside package verify.
const (
	NotLogged           verify.Reason = "not_logged"
	ProofInvalid        verify.Reason = "proof_invalid"
	ProofUnavailable    verify.Reason = "proof_unavailable"
	ManifestUnavailable verify.Reason = "manifest_unavailable"
	NotPublished        verify.Reason = "not_published"
)

// A Report is the outcome of verify, filter and search.
type Report struct {
	Documents []*Document
	// Entries are in document order, each nested manifest's after its own entry.
	Entries  []*Entry
	Warnings []string
}

// A Document is one manifest.
type Document struct {
	Source   string         `json:"source"`
	Route    discover.Route `json:"route,omitempty"`
	Snapshot Snapshot       `json:"snapshot"`
	Log      *Proof         `json:"log,omitempty"`

	src     Source
	parent  *Entry
	result  *verify.Result
	entries []*Entry
	// witnessedAt belongs to the proof in Log; loggedFor are the publishers
	// whose entries it counts for.
	witnessedAt time.Time
	loggedFor   []string
	// enclosing is the snapshot that covers this manifest inline.
	enclosing verify.Signature
	// whole marks a manifest all of whose entries a search wants.
	whole bool
}

// A Snapshot is the verdict on a root signature.
type Snapshot struct {
	verify.Verdict
	Signer string `json:"signer,omitempty"`
}

// A Proof is the verdict on a log proof.
type Proof struct {
	verify.Verdict
	Origin string    `json:"origin,omitempty"`
	Index  *uint64   `json:"index,omitempty"`
	Time   time.Time `json:"time,omitzero"`
}

// An Entry is one entry's verdict and decision.
type Entry struct {
	Identifier string `json:"identifier"`
	Type       string `json:"type,omitempty"`
	Version    string `json:"version,omitempty"`
	// Document is an index of the report's documents. A search result whose
	// identifier names no publisher has none.
	Document *int `json:"document,omitempty"`
	// Nested is the index of the document that the entry holds, if it was opened.
	Nested *int `json:"nested,omitempty"`
	// Verdict is that of verification. For a verified entry that is denied, its
	// reason and message are the policy's.
	verify.Verdict
	Signer       string               `json:"signer,omitempty"`
	Covers       verify.Coverage      `json:"covers,omitempty"`
	Unpinned     bool                 `json:"unpinned,omitzero"`
	Logged       *bool                `json:"logged,omitempty"`
	Manifests    []verify.Signature   `json:"manifests"`
	Attestations []verify.Attestation `json:"attestations"`
	Decision     string               `json:"decision,omitempty"`
	Rule         string               `json:"rule,omitempty"`
	Denial       string               `json:"denial,omitempty"`
	DenialReason policy.Reason        `json:"denialReason,omitempty"`
	Diff         []string             `json:"diff,omitempty"`
	Score        *float64             `json:"score,omitempty"`

	// Input is what the policy was given. Its Entry is nil for a search result
	// that its publisher does not list.
	Input policy.Input `json:"-"`
	// Artifact holds the checked bytes of an allowed entry that Config.Keep picked.
	Artifact []byte `json:"-"`
	// Until is when the allowance lapses, or zero.
	Until time.Time `json:"-"`

	doc   *Document
	child *Document
	// unopened says why a nested manifest was not judged.
	unopened verify.Verdict
}

// The values of Entry.Decision.
const (
	allow = "allow"
	deny  = "deny"
)

// Claimed returns the entry as its manifest has it, or nil if there is none.
func (e *Entry) Claimed() *catalog.Entry {
	if e.Input.Entry == nil {
		return nil
	}
	return e.Input.Entry.Claimed()
}

// Allowed reports whether one may connect to the entry. A nested manifest is
// never that: its entries take its place.
func (e *Entry) Allowed() bool { return e.Decision == allow && !e.Claimed().IsNested() }

// Denied reports whether a policy refused the entry.
func (e *Entry) Denied() bool { return e.Decision == deny }

// record copies the verdict from the checks that were made.
func (e *Entry) record() {
	v, claimed := e.Input.Entry, e.Claimed()
	e.Identifier, e.Type, e.Version = claimed.Identifier(), claimed.Type(), claimed.Version()
	e.Verdict, e.Signer, e.Covers = v.Verdict(), v.Signer(), v.Signed().Coverage()
	e.Unpinned = v.Authentic() && claimed.Digest() == "" && claimed.URL() != ""
	e.Manifests, e.Attestations = v.Signatures(), v.Attestations()
	if e.doc.Log != nil {
		e.Logged = &e.Input.Logged
	}
	switch {
	case e.unopened.Status == "" || e.Status == verify.Invalid:
	case v.Authentic() || e.unopened.Status == verify.Invalid:
		e.Verdict = e.unopened
	default:
		e.Message += "; " + e.unopened.Message
	}
}

// decided adds a final decision.
func (e *Entry) decided(d policy.Decision) {
	if e.Rule = d.Rule; d.Allow {
		e.Decision, e.Until = allow, d.Until
		return
	}
	e.Decision, e.Denial, e.DenialReason, e.Diff = deny, d.Message, d.Reason, d.Diff
	if e.Status == verify.Verified {
		e.Reason, e.Message = verify.Reason(d.Reason), d.Message
	}
}

// add appends a document, the entries that keep picks, and all nested in it.
func (r *Report) add(d *Document, keep func(*Entry) bool) {
	index := len(r.Documents)
	r.Documents = append(r.Documents, d)
	for _, e := range d.entries {
		if e.Document = &index; keep(e) {
			r.Entries = append(r.Entries, e)
		}
		if e.child != nil {
			e.Nested = new(len(r.Documents))
			r.add(e.child, keep)
		}
	}
}

// Allowed returns the entries that one may connect to. One that several
// manifests list appears once.
func (r *Report) Allowed() []*Entry {
	seen := make(map[[3]string]bool, len(r.Entries))
	return slices.DeleteFunc(slices.Clone(r.Entries), func(e *Entry) bool {
		key := [3]string{e.Identifier, e.Type, e.Version}
		if !e.Allowed() || seen[key] {
			return true
		}
		seen[key] = true
		return false
	})
}

// Outcome sums up a report without a policy: 0 if all is verified.
func (r *Report) Outcome() problem.Kind {
	statuses := map[verify.Status]bool{}
	for _, d := range r.Documents {
		if d.Snapshot.Status != verify.Unsigned {
			statuses[d.Snapshot.Status] = true
		}
		if d.Log != nil {
			statuses[d.Log.Status] = true
		}
	}
	for _, e := range r.Entries {
		statuses[e.Status] = true
	}
	inconclusive := statuses[verify.Inconclusive]
	delete(statuses, verify.Verified)
	delete(statuses, verify.Inconclusive)
	switch {
	case len(statuses) > 0 || len(r.Entries) == 0:
		return problem.Refused
	case inconclusive:
		return problem.Unavailable
	}
	return 0
}

// Name returns the identifier or, for an entry without one, its place.
func (e *Entry) Name() string {
	if e.Claimed() == nil {
		return e.Identifier
	}
	return cmp.Or(e.Identifier, e.Claimed().Pointer())
}
