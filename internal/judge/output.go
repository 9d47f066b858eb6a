package judge

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/jsondoc"
	"github.com/ardsign/ardsign/internal/problem"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// Filtered returns a manifest of the allowed entries. It has the other members
// of source, which may be nil, but for the signature that no longer holds.
func (r *Report) Filtered(source *catalog.Manifest) jsondoc.Value {
	root := jsondoc.Value(`{"specVersion":"1.0"}`)
	if source != nil {
		root = jsondoc.Value(source.JSON()).Without("signature", "additionalSignatures", "entries")
	}
	var entries []jsondoc.Value
	for _, e := range r.Allowed() {
		entries = append(entries, e.stripped())
	}
	return root.Set("entries", jsondoc.Array(entries...))
}

// stripped returns the entry less the trust manifests that did not verify.
// Under a whole-entry signature they stay: the publisher signed them, and the
// signature would not survive their removal.
func (e *Entry) stripped() jsondoc.Value {
	entry := jsondoc.Value(e.Claimed().JSON())
	failed := func(s verify.Signature) bool { return s.Status != verify.Verified }
	wholeEntry := func(s verify.Signature) bool { return s.Format == catalog.WholeEntry && !failed(s) }
	if !slices.ContainsFunc(e.Manifests, failed) || slices.ContainsFunc(e.Manifests, wholeEntry) {
		return entry
	}
	var kept []jsondoc.Value
	i := 0
	for t := range entry.Get("trustManifests").Elements() {
		if !failed(e.Manifests[i]) {
			kept = append(kept, t)
		}
		i++
	}
	if i < len(e.Manifests) && failed(e.Manifests[i]) {
		entry = entry.Without("trustManifest")
	}
	return entry.Set("trustManifests", jsondoc.Array(kept...).OrAbsent())
}

// ToApprove returns the entries that picks chooses, for a lock, and adds a
// warning for each nested manifest that could not be opened. It fails for a
// manifest without the proof that was asked for.
func (r *Report) ToApprove(picks func(*catalog.Entry) bool) (inputs []policy.Input, err error) {
	for _, e := range r.Entries {
		if !picks(e.Claimed()) {
			if e.Claimed().IsNested() && e.child == nil {
				r.Warnings = append(r.Warnings, e.Name()+": none of its entries is pinned: "+e.Message)
			}
			continue
		}
		if e.doc.Log != nil && !e.doc.logged() {
			return nil, problem.Refused.Errorf("%s has no verified log proof: %s", e.doc.Source, e.doc.Log.Message)
		}
		inputs = append(inputs, e.Input)
	}
	return inputs, nil
}
