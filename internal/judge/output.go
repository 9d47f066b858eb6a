package judge

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// WriteJSON writes the report of --json. The entries are encoded on all cores:
// on one, they would take a tenth of the time of verifying them.
func (r *Report) WriteJSON(w io.Writer) error {
	entries, errs := make([][]byte, len(r.Entries)), make([]error, len(r.Entries))
	parallel.Each(len(entries), parallel.CPU(), func(i int) { entries[i], errs[i] = jsondoc.PrettyPart(r.Entries[i], "    ") })
	documents, documentsErr := jsondoc.PrettyPart(r.Documents, "  ")
	warnings, warningsErr := jsondoc.PrettyPart(r.Warnings, "  ")
	if err := errors.Join(append(errs, documentsErr, warningsErr)...); err != nil {
		return err
	}
	return writeWithEntries(w, fmt.Sprintf("\n  \"documents\": %s,\n  \"warnings\": %s,", documents, warnings), entries)
}

// writeWithEntries writes an object of some members and then "entries".
func writeWithEntries(w io.Writer, members string, entries [][]byte) error {
	out := bufio.NewWriterSize(w, 256<<10) // it keeps the first error for Flush
	_, _ = out.WriteString("{" + members + "\n  \"entries\": [")
	for i, entry := range entries {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.WriteString("\n    ")
		_, _ = out.Write(entry)
	}
	_, _ = out.WriteString("\n  ]\n}\n")
	return out.Flush()
}

// WriteFiltered writes a manifest of the allowed entries, each laid out as its
// author had it. It has the other members of source, which may be nil, but
// for the signature that no longer holds.
func (r *Report) WriteFiltered(w io.Writer, source *catalog.Manifest) error {
	root := jsondoc.Value(`{"specVersion":"1.0"}`)
	if source != nil {
		root = jsondoc.Of(source)
	}
	var members []byte
	for name, v := range root.Members() {
		if name != "entries" && name != "signature" && name != "additionalSignatures" {
			members = fmt.Appendf(members, "\n  %s: %s,", jsondoc.String(name), v)
		}
	}
	allowed := r.Allowed()
	entries := make([][]byte, len(allowed))
	parallel.Each(len(entries), parallel.CPU(), func(i int) { entries[i] = text.SafeJSON([]byte(allowed[i].stripped())) })
	return writeWithEntries(w, string(text.SafeJSON(members)), entries)
}

// stripped returns the entry less the trust manifests that did not verify.
// Under a whole-entry signature they stay: the publisher signed them, and the
// signature would not survive their removal.
func (e *Entry) stripped() jsondoc.Value {
	entry := jsondoc.Of(e.Claimed())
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
