package claims

import (
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// PendingExtension holds a [Pending] in the root's "extensions".
const PendingExtension = "io.github.ardsign.pending"

// A Pending is what an edit leaves for the next signing, which removes it. No
// verifier reads it.
type Pending struct {
	// After is the issuedAt of the snapshot that the edit broke.
	After time.Time
	// Undone holds the records of the withdrawals that were undone.
	Undone []jsondoc.Value
	// Edit names the copy that a project keeps of this edit, in case a build deletes the file.
	Edit string
}

// ReadPending returns what a manifest's root holds. A time that cannot be read is zero.
func ReadPending(root jsondoc.Value) Pending {
	v := root.Get("extensions", PendingExtension)
	after, _ := ParseTime(v.Get("after").Text())
	return Pending{After: after, Undone: slices.Collect(v.Get("undone").Elements()), Edit: v.Get("edit").Text()}
}

// Write returns root with p in it. The zero Pending removes the extension.
func (p Pending) Write(root jsondoc.Value) jsondoc.Value {
	v := jsondoc.Absent.Set("undone", jsondoc.Array(p.Undone...).OrAbsent()).SetText("edit", p.Edit)
	if !p.After.IsZero() {
		v = v.SetText("after", p.After.UTC().Format(time.RFC3339Nano))
	}
	extensions := root.Get("extensions")
	isMalformed := extensions != "" && !extensions.IsObject()
	if isMalformed || jsondoc.Equal(extensions.Get(PendingExtension), v) {
		return root
	}
	return root.Set("extensions", extensions.Set(PendingExtension, v).OrAbsent())
}

// LastSigned returns the date of a root's snapshot, or of the one that an edit
// removed. It is zero for a manifest that was never signed.
func LastSigned(root jsondoc.Value) time.Time {
	issued, _ := ParseTime(root.Get("signature", "issuedAt").Text())
	if after := ReadPending(root).After; after.After(issued) {
		return after
	}
	return issued
}

// Unsign removes the snapshot of a root that has been edited. Its date stays,
// since the next one must be dated after it.
func Unsign(root jsondoc.Value) jsondoc.Value {
	pending := ReadPending(root)
	pending.After = LastSigned(root)
	return pending.Write(root.Without("signature"))
}
