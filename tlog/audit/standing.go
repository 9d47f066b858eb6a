package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/verify"
)

// A Standing is what a host had released at one moment, judged as of then by the
// keys and bytes that the log stored. It does not show what the host served.
// Its text comes from manifests, so escape it for display.
type Standing struct {
	At time.Time `json:"at"`
	// Next is when the first record after At was logged, or zero.
	Next time.Time `json:"next,omitzero"`
	// UnreadLogs holds the URLs of the former logs that the host names, if they were not read.
	UnreadLogs []string `json:"unreadLogs,omitempty"`
	// Documents holds each manifest's last release or, if it had none, its last observation.
	Documents []Document `json:"documents"`
	// Entries are in document order, each nested manifest's after its own entry.
	Entries []Entry `json:"entries"`
}

// A Document is the record that stood for one manifest.
type Document struct {
	Leaf
	Snapshot Snapshot `json:"snapshot"`
	// Keys made the signatures that verified when it was logged, the publishers' first.
	Keys []Key `json:"keys"`
	// Local is as in a [Release].
	Local []string `json:"local,omitempty"`
	// Withdrawn holds the withdrawals that were in force.
	Withdrawn []Withdrawal `json:"withdrawn,omitempty"`
}

// A Snapshot is the verdict on a root signature.
type Snapshot struct {
	verify.Verdict
	Signer string `json:"signer,omitempty"`
}

// An Entry is the verdict on one entry of a [Standing], with the members of a gate's report.
type Entry struct {
	Identifier string         `json:"identifier"`
	Type       string         `json:"type,omitempty"`
	Version    string         `json:"version,omitempty"`
	Digest     catalog.Digest `json:"digest,omitempty"`
	// Document is an index of the standing's documents.
	Document int `json:"document"`
	// In is the identifier of the nested manifest that lists it, if one does.
	In string `json:"in,omitempty"`
	verify.Verdict
	Signer    string             `json:"signer,omitempty"`
	Covers    verify.Coverage    `json:"covers,omitempty"`
	Unpinned  bool               `json:"unpinned,omitzero"`
	Manifests []verify.Signature `json:"manifests"`
	// Attestations are verified by their issuers' signatures, since a log holds no reports.
	Attestations []verify.Attestation `json:"attestations"`
	// Endpoints are those of the card in the log, whatever the verdict. NoEndpoint says why there are none.
	Endpoints  []Endpoint `json:"endpoints"`
	NoEndpoint string     `json:"noEndpoint,omitempty"`
	// Unopened says why the entries of a nested manifest are missing.
	Unopened string `json:"unopened,omitempty"`
}

// An Endpoint has the Protocol, Transport and URL of a place to connect to.
type Endpoint = card.Endpoint

// withdrawn is the reason that a gate gives too.
const withdrawn verify.Reason = "withdrawn"

// lastOfEachSeries returns the positions of the leaves that stand after all of them, in order.
func lastOfEachSeries(leaves []indexedLeaf) []int {
	last := map[string]int{}
	for i, l := range leaves {
		if before, found := last[l.series()]; !found || l.isRelease() || !leaves[before].isRelease() {
			last[l.series()] = i
		}
	}
	return slices.Sorted(maps.Values(last))
}

// standing judges what stood after a replay of all records until at.
func (r *replay) standing(ctx context.Context, at time.Time, isWanted func(Leaf) bool) (*Standing, error) {
	s := &Standing{At: at.UTC()}
	// One manifest's withdrawal holds in the publisher's others too.
	inForce := map[string][]Withdrawal{}
	var views []*view
	for _, position := range lastOfEachSeries(r.host.Leaves) {
		d, v, err := r.document(ctx, position, clockAt(s.At))
		if err != nil {
			return nil, err
		}
		for _, w := range d.Withdrawn {
			inForce[w.Identifier] = append(inForce[w.Identifier], w)
		}
		if isWanted(d.Leaf) {
			s.Documents, views = append(s.Documents, d), append(views, v)
		}
	}
	for i, v := range views {
		entries, err := v.report(ctx, i, inForce)
		if err != nil {
			return nil, err
		}
		s.Entries = append(s.Entries, entries...)
	}
	return s, nil
}

// EndOfDay returns the last instant of the day that starts at day.
func EndOfDay(day time.Time) time.Time { return day.AddDate(0, 0, 1).Add(-time.Nanosecond) }

// clockAt returns the time by which to judge a moment. What is valid until a
// date ends at 23:59:59, and counts when that date is asked about.
func clockAt(at time.Time) time.Time {
	if at.Equal(EndOfDay(at.Truncate(24 * time.Hour))) {
		return at.Add(-time.Second)
	}
	return at
}

// document judges a leaf again, as of a time. The view of a record that cannot be read has no entries.
func (r *replay) document(ctx context.Context, position int, at time.Time) (Document, *view, error) {
	l, release := r.host.Leaves[position], r.releases[position]
	d := Document{Leaf: release.Leaf, Keys: release.AllKeys(), Local: release.Local}
	d.Snapshot = Snapshot{release.Verdict, release.Signer}
	if facts := r.publisher.against(l)[0].Manifests[l.series()]; facts != nil {
		d.Withdrawn = slices.Clone(facts.Withdrawn)
	}
	v, err := r.viewAt(ctx, l, at)
	if isRecordError(err) {
		return d, new(view), nil // the release has that as its verdict
	}
	if err != nil {
		return d, nil, err
	}
	if release.Status == verify.Verified {
		d.Snapshot.Verdict = v.snapshot.Verdict
	}
	d.Withdrawn = append(d.Withdrawn, v.nestedWithdrawals()...)
	return d, v, nil
}

func (r *replay) viewAt(ctx context.Context, l indexedLeaf, at time.Time) (*view, error) {
	loaded, source, err := r.loadFor(ctx, r.host, l)
	if err != nil {
		return nil, err
	}
	then := l.Leaf
	then.Time = at
	loaded.verifier, err = evidence.Verifier(loaded.evidence, then, loaded.spiffeIDs)
	if err != nil {
		return nil, err
	}
	return loaded.view(ctx, source)
}

// report returns the verdicts on the entries of the document with an index.
func (v *view) report(ctx context.Context, document int, inForce map[string][]Withdrawal) ([]Entry, error) {
	entries := make([]Entry, len(v.entries))
	err := parallel.Try(ctx, len(entries), blobWorkers, func(i int) (err error) {
		entries[i], err = v.reportEntry(ctx, v.entries[i])
		return err
	})
	if err != nil {
		return nil, v.fail(problem.KindOf(err), err)
	}

	links := map[*tree.Entry]*Entry{}
	for i, e := range v.entries {
		r := &entries[i]
		r.Document = document
		for _, w := range inForce[shorten(r.Identifier)] {
			if w.Covers(shorten(r.Identifier), shorten(r.Version)) {
				r.reject(withdrawn, "its publisher had withdrawn it: "+cmp.Or(w.Reason, "no reason"))
			}
		}
		if link := links[e.In.Link]; link != nil {
			r.In = link.Identifier
			if link.Status == verify.Invalid && r.Status != verify.Invalid {
				r.reject(link.Reason, "the manifest that lists it is invalid: "+link.Message)
			}
		}
		if e.Nested != nil {
			links[e.Entry] = r
		}
	}
	return entries, nil
}

func (e *Entry) reject(reason verify.Reason, message string) {
	e.Verdict = verify.Verdict{Status: verify.Invalid, Reason: reason, Message: message}
	e.Signer, e.Covers = "", ""
}

func (v *view) reportEntry(ctx context.Context, e *entry) (Entry, error) {
	attestations := v.checkAttestations(ctx, e.judged) // one may make the entry invalid
	r := Entry{
		Identifier: name(e.Entry), Type: e.Type(), Version: e.Version(), Digest: e.Digest(),
		Verdict: e.judged.Verdict(), Signer: e.judged.Signer(), Covers: e.judged.Signed().Coverage(),
		Unpinned:  e.judged.Authentic() && e.Digest() == "" && e.URL() != "",
		Manifests: e.judged.Signatures(), Attestations: attestations,
	}
	if e.isUnopened() {
		r.Unopened = e.Unopened.Error()
	}
	if e.Err() != nil {
		return r, nil
	}

	artifact, err := v.artifact(ctx, e.Entry.Entry)
	if isRecordError(err) {
		r.Verdict = unreadable(err.Error())
		return r, nil
	}
	if r.Reason == verify.ArtifactUnchecked {
		r.Message = "the signature holds, and the log keeps no copy of the artifact"
		if artifact != nil && e.Digest().Matches(artifact) {
			r.Verdict = verify.Verdict{Status: verify.Verified}
		}
	}
	r.readEndpoints(e.Entry.Entry, artifact)
	return r, err
}

// checkAttestations makes no request. It takes a report that lies elsewhere as
// it does one that is not public: by its issuer's signature over its digest.
func (v *view) checkAttestations(ctx context.Context, e *verify.Entry) []verify.Attestation {
	isInline := func(a verify.Attestation) bool { return strings.HasPrefix(a.URI, "data:") }
	for i, a := range e.Attestations() {
		if isInline(a) {
			v.verifier.CheckAttestation(ctx, e, i)
		}
	}
	list := e.Attestations()
	for i := range list {
		switch a := &list[i]; {
		case a.Status == verify.AttestationUnchecked && !isInline(*a):
			a.Status, a.Reason = verify.AttestationVerified, ""
			a.Message = "its issuer's signature verified; the document was not fetched"
		case a.Signature().Reason == verify.Expired:
			a.Status, a.Reason = verify.AttestationExpired, verify.Expired
		}
	}
	return list
}

// readEndpoints reads the card of an entry. artifact is nil if the log does not hold that.
func (e *Entry) readEndpoints(claimed *catalog.Entry, artifact []byte) {
	isCard := mediatype.Parse(claimed.Type()).IsCard()
	isHeld := artifact != nil || claimed.Data() != ""
	if isCard && !isHeld && !e.Unpinned {
		e.NoEndpoint = "the log holds no card"
		return
	}
	for _, t := range cardTypes(claimed) {
		c, err := card.Of(t, claimed, card.Vouched{URL: true, Unpinned: isCard && !isHeld, Artifact: artifact})
		if err != nil {
			c.Problem = problem.Describe(err)
		}
		e.Endpoints = append(e.Endpoints, c.Endpoints...)
		if isCard {
			e.NoEndpoint = c.Problem
		}
	}
}
