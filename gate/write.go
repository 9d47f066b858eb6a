package gate

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// WriteJSON writes the report, indented and safe to show on a terminal.
func (r *Report) WriteJSON(w io.Writer) error {
	// On one core, the entries would take a tenth of the time of verifying them.
	entries := make([][]byte, len(r.Entries))
	errs := make([]error, len(r.Entries))
	parallel.Each(len(entries), parallel.CPU(), func(i int) {
		entries[i], errs[i] = jsondoc.PrettyPart(&r.Entries[i], "    ")
	})
	head := *r
	head.Entries = nil
	members, err := jsondoc.PrettyPart(head, "")
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	return writeWithEntries(w, jsondoc.Value(members).Without("entries"), entries)
}

// WriteManifest writes a manifest of the allowed entries, each as [Entry.JSON]
// has it. It has the other members of the source only under a verified
// snapshot, and never that signature, which no longer holds.
func (r *Result) WriteManifest(w io.Writer) error {
	entries := make([][]byte, len(r.Allowed))
	parallel.Each(len(entries), parallel.CPU(), func(i int) {
		entries[i] = text.SafeJSON([]byte(r.Allowed[i].JSON))
	})
	return writeWithEntries(w, r.root, entries)
}

// writeWithEntries writes the members of an object, and then "entries".
func writeWithEntries(w io.Writer, object jsondoc.Value, entries [][]byte) error {
	out := bufio.NewWriterSize(w, 256<<10) // it keeps the first error for Flush
	_ = out.WriteByte('{')
	for name, value := range object.Members() {
		_, _ = out.Write(text.SafeJSON(fmt.Appendf(nil, "\n  %s: %s,", jsondoc.String(name), value)))
	}
	_, _ = out.WriteString("\n  \"entries\": [")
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
