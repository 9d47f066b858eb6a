package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/formats/log"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/tlog"
)

const signTimeout = 30 * time.Second

// A guard stands between Tessera and the log's key. Tessera signs whatever its
// private state says, with whatever key it is given: if that state is lost or
// stale it signs a fork, which cannot be taken back.
type guard struct {
	*logkey.Key
	backend Backend
	reader  *tlog.Reader
	own     *tlog.Policy // the key, and no witness
	// first allows the checkpoint of an empty log where there is none.
	first bool

	cached atomic.Pointer[tlog.Checkpoint]

	mu      sync.Mutex
	signed  tlog.Checkpoint // the last, which may never have been published
	refusal error
	retired bool
}

func newGuard(b Backend, key *logkey.Key) (*guard, error) {
	own, err := tlog.NewPolicy(key.VKey)
	return &guard{Key: key, backend: b, reader: newReader(b), own: own}, err
}

// published returns the checkpoint that the log serves now, which the key must
// have signed. Its cosignatures are not looked at.
func (g *guard) published(ctx context.Context) (tlog.Checkpoint, error) {
	signed, err := readAll(ctx, g.backend, layout.CheckpointPath, limit.Proof)
	if err != nil {
		return tlog.Checkpoint{}, err
	}
	if c := g.cached.Load(); c != nil && bytes.Equal(c.Signed, signed) {
		return *c, nil
	}
	c, err := g.own.Open(signed)
	if err != nil {
		origin, _, _ := bytes.Cut(signed, []byte("\n"))
		return c, problem.BadInput.Errorf("the checkpoint of %q in %s is not signed by the key %s",
			text.Shorten(string(origin), 200), g.backend, g.VKey).
			WithHint("give the key that the log was started with; if this is it, the checkpoint is damaged")
	}
	g.cached.Store(&c)
	return c, nil
}

// lastPublished is published, with the reason if there is no checkpoint.
func (g *guard) lastPublished(ctx context.Context) (tlog.Checkpoint, error) {
	c, err := g.published(ctx)
	if _, hasKind := errors.AsType[*problem.Error](err); err == nil || hasKind {
		return c, err
	}
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return c, problem.Unavailable.Errorf("the checkpoint in %s cannot be read: %w", g.backend, err)
	case errors.Is(checkEmpty(ctx, g.backend), ErrExists):
		return c, problem.Refused.Errorf("%s has leaves but no checkpoint, so appending could fork the log", g.backend).
			WithHint("restore the newest checkpoint from where the log is published")
	}
	return c, problem.BadInput.Errorf("%s %w", g.backend, ErrNoLog).
		WithHint("restore the log there, or start a new one with ardsign log init")
}

// check refuses storage on which an append could fork the log, and otherwise
// returns the published checkpoint. It writes nothing and needs no lock: the
// tree is read second, and only grows.
func (g *guard) check(ctx context.Context) (tlog.Checkpoint, error) {
	c, err := g.lastPublished(ctx)
	if err != nil {
		return c, err
	}
	t, err := g.backend.Tree(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return c, g.wouldFork("is lost")
	}
	if err != nil {
		return c, err
	}
	if t.Size < c.Size {
		return c, g.wouldFork("is stale, with %d leaves where the checkpoint has %d", t.Size, c.Size)
	}
	err = g.reader.Consistent(ctx, c, t)
	if err != nil && problem.KindOf(err) == problem.Refused {
		return c, g.wouldFork("does not continue the checkpoint (%v)", err)
	}
	if err != nil {
		return c, err
	}
	// Tessera copies the tiles at the tree's edge without looking at them.
	return c, g.reader.Leaves(ctx, t, max(t.Size, 1)-1, func(uint64, []byte) error { return nil })
}

func (g *guard) wouldFork(format string, args ...any) error {
	fault := fmt.Sprintf(format, args...)
	return problem.Refused.Errorf("the state of %s %s, so appending could fork the log", g.backend, fault).
		WithHint("%s", g.backend.RestoreHint())
}

// Sign signs a checkpoint only if it continues both the published one and the
// last that this guard signed.
func (g *guard) Sign(message []byte) ([]byte, error) {
	var c log.Checkpoint
	if _, err := c.Unmarshal(message); err != nil {
		return nil, err
	}
	next := tlog.Checkpoint{Size: c.Size, Root: c.Hash}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retired {
		return nil, ErrClosed
	}
	g.refusal = g.continues(next)
	if g.refusal != nil {
		return nil, g.refusal
	}
	g.signed = next
	return g.Key.Sign(message)
}

func (g *guard) continues(next tlog.Checkpoint) error {
	ctx, cancel := context.WithTimeout(context.Background(), signTimeout)
	defer cancel()
	last, err := g.lastPublished(ctx)
	if errors.Is(err, ErrNoLog) && g.first && next.Size == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	if g.signed.Root != nil && !bytes.Equal(g.signed.Root, last.Root) {
		if err := g.reader.Consistent(ctx, g.signed, next); err != nil {
			return err
		}
	}
	return g.reader.Consistent(ctx, last, next)
}

// lastRefusal says why the last checkpoint was not signed, or is nil.
func (g *guard) lastRefusal() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.refusal
}

// retire ends all signing. Tessera cannot be waited for.
func (g *guard) retire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.retired = true
}
