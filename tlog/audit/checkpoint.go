package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/tlog"
)

// An InconsistencyError holds two checkpoints that one log signed, of which
// the newer does not continue the older. It wraps [tlog.ErrInconsistent].
type InconsistencyError struct {
	Older, Newer tlog.Checkpoint
	err          error
}

func (e *InconsistencyError) Error() string { return e.err.Error() }
func (e *InconsistencyError) Unwrap() error { return e.err }

// savedCheckpoints returns the checkpoints that earlier calls verified. It asks
// for no quorum: that was checked under the policy of their day.
func (p *pass) savedCheckpoints() ([]tlog.Checkpoint, error) {
	var known []tlog.Checkpoint
	policy := p.Policy.WithoutWitnesses()
	if p.state.Checkpoint != "" {
		saved, err := policy.Open([]byte(p.state.Checkpoint))
		if err != nil && p.hasLeft(policy) {
			return nil, anotherLog(errLogLeft)
		}
		if err != nil {
			return nil, anotherLog(err)
		}
		if err := p.state.within(saved.Size); err != nil {
			return nil, err
		}
		p.checkpoint = saved
		known = append(known, saved)
	}
	if p.seen != nil {
		seen, err := policy.Open(p.seen)
		if err != nil {
			return nil, anotherLog(fmt.Errorf("the checkpoint kept beside it: %w", err))
		}
		known = append(known, seen)
	}
	return known, nil
}

func anotherLog(cause error) error {
	return problem.BadInput.Errorf("the state file is not of this log: %w", cause).
		WithHint("keep one state file for each log")
}

var errLogReplaced = errors.New("another log has taken the place of the one that was followed")

// advance moves to the log's latest checkpoint, which must continue the known.
func (p *pass) advance(ctx context.Context, known ...tlog.Checkpoint) error {
	latest, err := p.Log.Checkpoint(ctx, p.Policy)
	if errors.Is(err, tlog.ErrOtherLog) && len(known) > 0 {
		return fmt.Errorf("%w: %w", errLogReplaced, err)
	}
	if err != nil {
		return err
	}
	for _, earlier := range known {
		if err := p.checkContinues(ctx, earlier, latest); err != nil {
			return err
		}
	}
	if latest.Size != p.checkpoint.Size {
		p.state.GrewAt = p.now.UTC().Truncate(time.Second)
	}
	p.checkpoint = latest
	p.state.Checkpoint = string(latest.Signed)
	p.seen = latest.Signed
	return nil
}

func (p *pass) checkContinues(ctx context.Context, earlier, latest tlog.Checkpoint) error {
	if earlier.Origin != latest.Origin {
		return anotherLog(errors.New("it follows " + earlier.Origin))
	}
	if latest.Size < earlier.Size && p.Grace > 0 {
		if err := p.staleCache(ctx, earlier, latest); err != nil {
			return err
		}
	}
	err := p.Log.Consistent(ctx, earlier, latest)
	if errors.Is(err, tlog.ErrInconsistent) {
		return &InconsistencyError{earlier, latest, err}
	}
	return err
}

// staleCache returns an outage if the smaller checkpoint that is served may be
// no more than a cache's old copy, and nil if the log has to answer for it.
func (p *pass) staleCache(ctx context.Context, saved, served tlog.Checkpoint) error {
	// A log may be uploaded long after its leaves were dated, so the grace
	// runs from when we saw it grow, if that is later.
	recent := !p.state.GrewAt.After(p.now) && p.withinGrace(p.state.GrewAt)

	err := p.Log.Consistent(ctx, served, saved)
	if err == nil && !recent {
		recent, err = p.replacedWithinGrace(ctx, saved, served)
	}
	switch {
	case isRecordError(err) || !recent:
		return nil // it forked, has lost the tiles that would prove otherwise, or has had its time
	case err != nil:
		return err
	}
	return problem.Unavailable.Errorf("the log serves an earlier checkpoint, of %s where it had %d",
		text.Count(served.Size, "leaf", "leaves"), saved.Size).
		WithHint("that is most likely a stale cache; it counts as a log that shrank once %s (%s) has passed",
			option.Grace, text.Duration(p.Grace))
}

// replacedWithinGrace goes by the time of the first leaf that served lacks. If
// that cannot be read, it may be so.
func (p *pass) replacedWithinGrace(ctx context.Context, saved, served tlog.Checkpoint) (bool, error) {
	data, err := p.Log.Leaf(ctx, saved, served.Size)
	if err != nil {
		return true, err
	}
	l, err := parseLeaf(served.Size, data)
	return p.withinGrace(l.Leaf.Time), err
}
