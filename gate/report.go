package gate

import (
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A Report is the record of one run, as the commands print it in JSON. Nothing
// is to be connected to on its word: that is what [Result.Allowed] is for.
type Report struct {
	// Time is the moment as of which it was judged.
	Time time.Time `json:"time"`
	// Tool is the version of the program that made it, which that program sets.
	Tool string `json:"tool,omitempty"`
	// Simulated says that Time is not when it was made. The program sets this too.
	Simulated bool `json:"simulated,omitzero"`
	// Policy and Lock are the digests of the files that it was decided under.
	Policy catalog.Digest `json:"policy,omitempty"`
	Lock   catalog.Digest `json:"lock,omitempty"`

	Documents []DocumentReport `json:"documents"`
	Warnings  []string         `json:"warnings"`
	// Entries are in document order, each nested manifest's after its own entry.
	Entries []EntryReport `json:"entries"`
}

// A DocumentReport is about one manifest, or a source that has none.
type DocumentReport struct {
	Source   string         `json:"source"`
	Route    string         `json:"route,omitempty"`
	Snapshot SnapshotReport `json:"snapshot"`
	// Log is nil unless a proof was asked for.
	Log *ProofReport `json:"log,omitempty"`
}

// A SnapshotReport is the verdict on a root signature.
type SnapshotReport struct {
	verify.Verdict
	Signer string `json:"signer,omitempty"`
}

// A ProofReport is the verdict on a log proof, and what a verified one shows.
type ProofReport struct {
	verify.Verdict
	Origin string    `json:"origin,omitempty"`
	Index  *uint64   `json:"index,omitempty"`
	Time   time.Time `json:"time,omitzero"`
}

// An EntryReport is one entry's verdict and, under a policy, its decision.
type EntryReport struct {
	Identifier string `json:"identifier"`
	// Name is the identifier or, for an entry without one, its JSON pointer.
	Name    string         `json:"-"`
	Type    string         `json:"type,omitempty"`
	Version string         `json:"version,omitempty"`
	Digest  catalog.Digest `json:"digest,omitempty"`
	// Document is an index of the report's documents. A search result whose
	// identifier names no publisher has none.
	Document *int `json:"document,omitempty"`
	// Nested is the index of the document that the entry holds, if it was opened.
	Nested *int `json:"nested,omitempty"`
	// Verdict is that of verification. For a verified entry that is denied, its
	// reason and message are the policy's.
	verify.Verdict
	Signer    string             `json:"signer,omitempty"`
	Covers    verify.Coverage    `json:"covers,omitempty"`
	Unpinned  bool               `json:"unpinned,omitzero"`
	Logged    *bool              `json:"logged,omitempty"`
	Manifests []verify.Signature `json:"manifests"`
	// Attestations end with the policy's own reviews that an allowance rests on.
	Attestations []verify.Attestation `json:"attestations"`
	// Endpoints come only from what was verified or approved. NoEndpoint says why such a card gave none.
	Endpoints  []Endpoint `json:"endpoints"`
	NoEndpoint string     `json:"noEndpoint,omitempty"`
	// Decision is "allow", "deny", or "" without a policy.
	Decision     string        `json:"decision,omitempty"`
	Rule         string        `json:"rule,omitempty"`
	Exception    string        `json:"exception,omitempty"`
	Denial       string        `json:"denial,omitempty"`
	DenialReason policy.Reason `json:"denialReason,omitempty"`
	Diff         []string      `json:"diff,omitempty"`
	// Failures holds every rule that is known to deny it, starting with Rule.
	Failures []policy.Failure `json:"failures,omitempty"`
	// Lapses is the first moment at which the grounds of an allowance end.
	Lapses time.Time `json:"lapses,omitzero"`
	// Tools says what the rules do to the tools of an allowed server, if its tool list is known.
	Tools []policy.ToolEffect `json:"tools,omitempty"`
	// ToolRules are those rules, known list or not.
	ToolRules policy.ToolRules `json:"-"`
	// Outage says that it is denied only because something could not be had.
	Outage bool `json:"outage,omitzero"`
	// Warnings stand in the report's warnings too.
	Warnings []string `json:"warnings,omitempty"`
	Score    *float64 `json:"score,omitempty"`
}

// Status sums up the verdicts. It is [verify.Verified] if there are entries,
// and each is verified, as is every snapshot and proof that is there. It is
// [verify.Inconclusive] if something could not be had and nothing is worse.
// Otherwise it is [verify.Invalid].
func (r *Report) Status() verify.Status {
	found := map[verify.Status]bool{}
	for _, d := range r.Documents {
		if d.Snapshot.Status != verify.Unsigned {
			found[d.Snapshot.Status] = true
		}
		if d.Log != nil {
			found[d.Log.Status] = true
		}
	}
	for _, e := range r.Entries {
		found[e.Status] = true
	}
	isInconclusive := found[verify.Inconclusive]
	delete(found, verify.Verified)
	delete(found, verify.Inconclusive)
	switch {
	case len(found) > 0 || len(r.Entries) == 0:
		return verify.Invalid
	case isInconclusive:
		return verify.Inconclusive
	}
	return verify.Verified
}

func newReport(j *judge.Judge, judged *judge.Report) *Report {
	r := &Report{
		Time:      judged.Time.UTC().Truncate(time.Second),
		Documents: make([]DocumentReport, len(judged.Documents)),
		Warnings:  append([]string(nil), judged.Warnings...),
		Entries:   make([]EntryReport, len(judged.Rulings)),
	}
	if j.Policy != nil {
		r.Policy, r.Lock = j.Policy.Digest(), j.Lock.Digest()
	}
	indexes := map[*judge.Document]int{}
	for i, d := range judged.Documents {
		r.Documents[i], indexes[d] = reportDocument(d, judged.SnapshotOf(d)), i
	}
	parallel.Each(len(r.Entries), parallel.CPU(), func(i int) { r.Entries[i] = reportEntry(judged.Rulings[i], indexes) })
	return r
}

func reportDocument(d *judge.Document, snapshot verify.Verdict) DocumentReport {
	r := DocumentReport{
		Source:   d.Name,
		Route:    string(d.Route),
		Snapshot: SnapshotReport{Verdict: snapshot, Signer: d.Snapshot.Signer},
	}
	if d.Log == nil {
		return r
	}
	r.Log = &ProofReport{Verdict: d.Log.Verdict}
	if d.Log.Status == verify.Verified {
		r.Log.Origin, r.Log.Index, r.Log.Time = d.Log.Origin, new(d.Log.Index), d.Log.Time
	}
	return r
}

func reportEntry(e *judge.Ruling, indexes map[*judge.Document]int) EntryReport {
	r := EntryReport{
		Identifier: e.Identifier,
		Name:       e.Name(),
		Type:       e.Type,
		Version:    e.Version,
		Digest:     e.Digest(),
		Verdict:    e.Verdict(),
		Endpoints:  endpointsOf(e.ReportedCard()),
		NoEndpoint: e.ReportedCard().Problem,
		Warnings:   e.Warnings(),
		Score:      e.Score,
	}
	if e.Document != nil {
		r.Document = new(indexes[e.Document])
	}
	if e.Nested != nil {
		r.Nested = new(indexes[e.Nested])
	}
	if v := e.Verified; v != nil {
		r.Manifests, r.Attestations = v.Signatures(), v.Attestations()
		if e.Document.Log != nil {
			r.Logged = new(e.IsLogged)
		}
		if !e.IsRejected() {
			r.Signer, r.Covers = v.Signer(), v.Signed().Coverage()
			r.Unpinned = v.Authentic() && e.Claimed().Digest() == "" && e.Claimed().URL() != ""
		}
	}
	if decision := e.Decision(); decision != nil {
		r.addDecision(decision)
		r.Tools = e.ToolEffects()
	}
	return r
}

func (r *EntryReport) addDecision(d *policy.Decision) {
	r.Rule, r.Exception = d.Rule, d.Exception
	if d.Allow {
		r.Decision, r.Lapses, r.ToolRules = "allow", d.Until.UTC(), d.Tools
		r.Attestations = append(r.Attestations, d.Reviews...)
		return
	}
	r.Decision, r.Denial, r.DenialReason, r.Diff = "deny", d.Message, d.Reason, d.Diff
	r.Outage, r.Failures = d.Outage, d.Failures()
	if r.Status == verify.Verified {
		r.Reason, r.Message = verify.Reason(d.Reason), d.Message
	}
}
