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

// readArtifact checks the entry's artifact, and leaves the outcome in t.Input.
func (t *task) readArtifact(ctx context.Context, keep keeping) {
	a := &policy.Artifact{}
	t.Input.Artifact = a
	if keep == keepNone {
		a.Digest, a.Err = t.gathering.verifier.CheckArtifact(ctx, t.Input.Entry, nil)
		return
	}
	held := &holder{run: t.gathering.run, most: limit.Artifact}
	if keep == keepSmall {
		held.most, held.mayDrop = limit.Card, true
	}
	a.Digest, a.Err = t.gathering.verifier.CheckArtifact(ctx, t.Input.Entry, held)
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
		t.gathering.run.Release(int64(len(content)))
		return nil, a.Err
	}
	return content, nil
}

// releaseArtifact gives the bytes back to the budget, unless they are wanted.
func (t *task) releaseArtifact() {
	a := t.Input.Artifact
	if a == nil || t.isKept || t.gathering.Pin != nil {
		return
	}
	t.gathering.run.Release(int64(len(a.Content)))
	a.Content = nil
}

// A holder keeps bytes in memory, within the budget of its run.
type holder struct {
	run  *fetch.Run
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
	if err := h.run.Hold(int64(len(p))); err != nil {
		return 0, err
	}
	h.content = append(h.content, p...)
	return len(p), nil
}

func (h *holder) drop() {
	h.run.Release(int64(len(h.content)))
	h.content, h.isDropped = nil, true
}
