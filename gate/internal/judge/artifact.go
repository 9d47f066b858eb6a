package judge

import (
	"bytes"
	"context"
	"slices"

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

// readArtifact checks the entry's artifact, and leaves the outcome in t.Artifact.
func (t *task) readArtifact(ctx context.Context, keep keeping) {
	a := &policy.Artifact{}
	t.Artifact = a
	if keep == keepNone {
		a.Digest, a.Err = t.gathering.verifier.CheckArtifact(ctx, t.Verified, nil)
		return
	}
	held := &holder{run: t.gathering.run, most: limit.Artifact}
	if keep == keepSmall {
		held.most, held.mayDrop = limit.Card, true
	}
	a.Digest, a.Err = t.gathering.verifier.CheckArtifact(ctx, t.Verified, held)
	if a.Digest == "" {
		held.drop() // it is only a part
	}
	a.Content, a.TooLarge = held.content(), held.isDropped && a.Digest != ""
}

// fetchNested returns the bytes of the manifest that a link points to. The
// parsed manifest takes over their share of the budget.
func (t *task) fetchNested(ctx context.Context) ([]byte, error) {
	t.readArtifact(fetch.NotingFinalURL(ctx, &t.finalURL), keepAll)
	a := t.Artifact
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
	a := t.Artifact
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

	// pieces are joined once, since growing one slice would leave several times its size as garbage.
	pieces    [][]byte
	size      int64
	isDropped bool
}

func (h *holder) Write(p []byte) (int, error) {
	if h.isDropped {
		return len(p), nil
	}
	if h.size+int64(len(p)) > h.most.Max {
		if !h.mayDrop {
			return 0, h.most.Exceeded()
		}
		h.drop()
		return len(p), nil
	}
	if err := h.run.Hold(int64(len(p))); err != nil {
		return 0, err
	}
	h.pieces, h.size = append(h.pieces, bytes.Clone(p)), h.size+int64(len(p))
	return len(p), nil
}

func (h *holder) drop() {
	h.run.Release(h.size)
	h.pieces, h.size, h.isDropped = nil, 0, true
}

func (h *holder) content() []byte { return slices.Concat(h.pieces...) }
