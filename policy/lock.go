package policy

import (
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/lock"
)

// A Lock holds what a person approved: publishers' keys, unsigned entries with
// their artifacts, and the tools of MCP servers. gate.Pin writes its file.
//
// A Lock is safe for concurrent use, and the zero value approves nothing.
type Lock = lock.Lock

// ParseLock reads a lock file.
func ParseLock(data []byte) (*Lock, error) { return lock.Parse(data) }

// These types are the options and results of gate.Pin.
type (
	// PinOptions say what is recorded: Exact, Prune, Force and Note, as the flags of ardsign pin do.
	PinOptions = lock.Options
	// Changes are the Entries and Publishers that one source changes. If Err is set, none was changed.
	Changes = lock.Changes
	// An EntryChange says how an entry differs from what the lock held.
	EntryChange = lock.EntryChange
	// A PublisherChange says how a publisher's keys differ from what the lock held.
	PublisherChange = lock.PublisherChange
	// A ChangeKind is the Kind of an EntryChange.
	ChangeKind = lock.Kind
)

// The kinds of change.
const (
	PinUnchanged = lock.Unchanged
	PinAdded     = lock.Added
	PinChanged   = lock.Changed
	// PinRemoved is no longer listed, and its approval is dropped.
	PinRemoved = lock.Removed
	// PinUnlisted is no longer listed, and stays approved until it is pruned.
	PinUnlisted = lock.Unlisted
	// PinUnapproved is signed by a publisher that is new to a pinned source, and is denied until it is named.
	PinUnapproved = lock.Unapproved
)

// checkLock returns the lock's approval of an unsigned entry, or its denial of any entry, or neither.
func (in *Input) checkLock() (*lock.Approval, *Decision) {
	approval, refusal := in.Lock.Check(lock.Evidence{
		Entry:         in.Entry,
		Enclosing:     in.Enclosing,
		Successors:    in.Successors,
		Artifact:      (*lock.Artifact)(in.Artifact),
		AllowUnpinned: in.AllowUnpinned,
		Bare:          in.Bare,
	})
	return approval, lockDenial(refusal)
}

// checkApprovedArtifact asks for the artifact of an approved entry, or denies the entry for it.
func (ev *evaluation) checkApprovedArtifact() *Decision {
	switch {
	case ev.Bare != nil, ev.approved.Artifact == "" && ev.AllowUnpinned:
		return nil
	case ev.approved.Artifact == "":
		return deny(lockRule, NotVerified,
			"the entry was approved without its artifact; %s accepts that", option.AllowUnpinned)
	case ev.Artifact == nil:
		return &Decision{CheckArtifact: true}
	case ev.Artifact.Digest == "":
		denial := deny(lockRule, NotVerified, "the approved artifact cannot be checked: %v", ev.Artifact.Err)
		denial.Outage = true
		return denial
	}
	return lockDenial(ev.approved.CheckArtifact((*lock.Artifact)(ev.Artifact)))
}

func lockDenial(refusal *lock.Refusal) *Decision {
	if refusal == nil {
		return nil
	}
	return &Decision{Rule: lockRule, Reason: LockChanged, Message: refusal.Message, Diff: refusal.Diff}
}
