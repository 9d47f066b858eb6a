package judge

import (
	"context"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/policy"
)

// readArtifact checks an entry's artifact. It holds on to the bytes if all are
// wanted, or if they are few enough for a lock to show what changed.
func (w *walk) readArtifact(ctx context.Context, e *Entry, all bool) {
	held := &holder{walk: w, optional: !all, dropped: !all && w.Lock == nil && w.Pin == nil}
	a := &policy.Artifact{}
	a.Digest, a.Err = w.verifier.CheckArtifact(ctx, e.Input.Entry, held)
	if a.Content = held.content; a.Digest == "" {
		w.release(a)
	}
	e.Input.Artifact = a
}

func (w *walk) release(a *policy.Artifact) {
	w.retained.Add(-int64(len(a.Content)))
	a.Content = nil
}

// A holder keeps bytes in memory, within the budget of its walk.
type holder struct {
	walk    *walk
	content []byte
	// An optional holder drops what it has where another would fail.
	optional, dropped bool
}

func (h *holder) Write(p []byte) (int, error) {
	if h.dropped {
		return len(p), nil
	}
	over := h.walk.retained.Add(int64(len(p))) > limit.Retained.Max
	h.content = append(h.content, p...)
	if h.optional && (over || int64(len(h.content)) > limit.LockCopy.Max) {
		h.walk.retained.Add(-int64(len(h.content)))
		h.content, h.dropped = nil, true
	} else if over {
		return 0, limit.Retained.Exceeded()
	}
	return len(p), nil
}
