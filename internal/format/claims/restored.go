package claims

import (
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// RestoredExtension holds, in the root's "extensions", the record of each
// withdrawal that was undone. A withdrawal that is merely left out comes back from
// the last release, so signing needs this word. No verifier reads it.
const RestoredExtension = "io.github.ardsign.restored"

// PendingExtension is where format 2 left notes for the next signing.
const PendingExtension = "io.github.ardsign.pending"

// Restored returns the records of the withdrawals that a root has undone.
func Restored(root jsondoc.Value) []jsondoc.Value {
	records := slices.Collect(root.Get("extensions", RestoredExtension).Elements())
	return slices.AppendSeq(records, root.Get("extensions", PendingExtension, "undone").Elements())
}

// WithRestored returns root with records as all that [Restored] finds in it.
func WithRestored(root jsondoc.Value, records []jsondoc.Value) jsondoc.Value {
	extensions := root.Get("extensions")
	edited := extensions.Without(PendingExtension)
	list := jsondoc.Array(records...).OrAbsent()
	if !jsondoc.Equal(extensions.Get(RestoredExtension), list) {
		edited = edited.Set(RestoredExtension, list)
	}
	if edited == extensions {
		return root
	}
	return root.Set("extensions", edited.OrAbsent())
}

// LastSigned returns the date of a root's snapshot, or zero if it has none.
func LastSigned(root jsondoc.Value) time.Time {
	issued, _ := ParseTime(root.Get("signature", "issuedAt").Text())
	return issued
}
