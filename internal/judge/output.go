package judge

import (
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/jsondoc"
	"github.com/ardsign/ardsign/internal/problem"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// Filtered returns a manifest of the allowed entries, each laid out as its
// author had it. It has the other members of source, which may be nil, but
// for the signature that no longer holds.
func (r *Report) Filtered(source *catalog.Manifest) []byte {
	root := jsondoc.Value(`{"specVersion":"1.0"}`)
	if source != nil {
		root = jsondoc.Value(source.JSON())
	}
	out := append(make([]byte, 0, len(root)), '{')
	for name, v := range root.Members() {
		if name != "entries" && name != "signature" && name != "additionalSignatures" {
			out = fmt.Appendf(out, "\n  %s: %s,", jsondoc.String(name), v)
		}
	}
	out = append(out, "\n  \"entries\": ["...)
	for i, e := range r.Allowed() {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(out, "\n    "...), e.stripped()...)
	}
	return append(out, "\n  ]\n}\n"...)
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
	edited := entry.Set("trustManifests", jsondoc.Array(kept...).OrAbsent())
	if i < len(e.Manifests) && failed(e.Manifests[i]) {
		edited = edited.Without("trustManifest")
	}
	rendered, _ := jsondoc.Document{Text: string(entry), Root: entry}.Render(edited) // it is no deeper than it was
	return jsondoc.Value(rendered)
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
