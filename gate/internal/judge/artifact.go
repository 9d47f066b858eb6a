package judge

import (
	"context"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/policy"
)

// A keeping says how much of an artifact is held in memory.
type keeping int

const (
	keepNone keeping = iota
	// keepSmall holds what could be a card, for a policy and a lock to read.
	keepSmall
	// keepAll fails for an artifact that cannot be held.
	keepAll
)

func (t *task) howMuchToKeep() keeping {
	if t.isKept() {
		return keepAll
	}
	return keepSmall
}

// readArtifact checks the entry's artifact, and leaves the outcome in t.Input.
func (t *task) readArtifact(ctx context.Context, keep keeping) {
	a := &policy.Artifact{}
	t.Input.Artifact = a
	if keep == keepNone {
		a.Digest, a.Err = t.walk.verifier.CheckArtifact(ctx, t.Input.Entry, nil)
		return
	}
	held := &holder{ctx: ctx, most: limit.Artifact}
	if keep == keepSmall {
		held.most, held.mayDrop = limit.Card, true
	}
	a.Digest, a.Err = t.walk.verifier.CheckArtifact(ctx, t.Input.Entry, held)
	if a.Digest == "" {
		held.drop() // it is only a part
	}
	a.Content, a.TooLarge = held.content, held.isDropped && a.Digest != ""
}

// fetchNested returns the bytes of the manifest that a link points to. The
// parsed manifest takes over their share of the budget.
func (t *task) fetchNested(ctx context.Context) ([]byte, error) {
	t.readArtifact(fetch.NotingFinalURL(ctx, &t.finalURL), keepAll)
	a := t.Input.Artifact
	content := a.Content
	a.Content = nil
	if a.Err != nil {
		_, run := fetch.Begin(ctx)
		run.Release(int64(len(content)))
		return nil, a.Err
	}
	return content, nil
}

// disposeOfArtifact gives the bytes to the result if they are wanted, and else to the budget.
func (t *task) disposeOfArtifact(ctx context.Context) {
	a := t.Input.Artifact
	switch {
	case a == nil || t.walk.Pin != nil:
	case t.Allowed() && t.isKept():
		t.Artifact = a.Content
	default:
		_, run := fetch.Begin(ctx)
		run.Release(int64(len(a.Content)))
		if !t.Allowed() || t.Input.Lock == nil {
			a.Content = nil // otherwise Again compares the bytes with the lock's copy
		}
	}
}

// A holder keeps bytes in memory, within the budget of its run.
type holder struct {
	ctx  context.Context
	most limit.Size
	// mayDrop lets go of bytes that are past most, where otherwise Write fails.
	mayDrop bool

	content   []byte
	isDropped bool
}

func (h *holder) Write(p []byte) (int, error) {
	if h.isDropped {
		return len(p), nil
	}
	if int64(len(h.content)+len(p)) > h.most.Max {
		if !h.mayDrop {
			return 0, h.most.Exceeded()
		}
		h.drop()
		return len(p), nil
	}
	_, run := fetch.Begin(h.ctx)
	if err := run.Hold(int64(len(p))); err != nil {
		return 0, err
	}
	h.content = append(h.content, p...)
	return len(p), nil
}

func (h *holder) drop() {
	_, run := fetch.Begin(h.ctx)
	run.Release(int64(len(h.content)))
	h.content, h.isDropped = nil, true
}
