// Package audit checks a transparency log, tells a host's history from it, and
// raises alerts on changes that an ordinary release does not make.
//
// All of it is read from leaves proven to lie under a signed checkpoint, so
// whoever serves the log can withhold an answer but not trim one. A log that
// shows different histories to different readers is caught by a [State] that
// remembers its last checkpoint, and is stopped by witnesses.
package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/tlog"
)

// An Auditor reads one log. Log and Policy are required. It is not safe for
// concurrent use.
type Auditor struct {
	Log    *tlog.Reader
	Policy *tlog.Policy
	// State, if set, is what earlier calls saw. A call that completes brings it
	// up to date, and any other leaves it as it was.
	State *State
	// Seen is the newest signed checkpoint that a call has verified, even one that
	// did not complete. Each call proves that the log continues it. Keep it
	// until the State has caught up, or a fork in between goes unseen.
	Seen []byte
	// SPIFFEIDs are the workloads that may sign a release. If there are none,
	// each release is judged for the signer that the log admitted.
	SPIFFEIDs []string
	// Progress, if set, is called as leaves are read.
	Progress func(done, total uint64)
}

// An InconsistencyError holds two checkpoints that one log signed, of which
// the newer does not continue the older. It wraps [tlog.ErrInconsistent].
type InconsistencyError struct {
	Older, Newer tlog.Checkpoint
	err          error
}

func (e *InconsistencyError) Error() string { return e.err.Error() }
func (e *InconsistencyError) Unwrap() error { return e.err }

// A pass is one call's view of the log, over its own copy of the state.
type pass struct {
	*Auditor
	state      stateFile
	checkpoint tlog.Checkpoint
}

// begin reads the checkpoint, and proves that it continues the saved one.
func (a *Auditor) begin(ctx context.Context) (*pass, error) {
	if a.Log == nil || a.Policy == nil {
		return nil, errors.New("an audit needs a log and a policy")
	}
	p := &pass{Auditor: a, state: a.State.copy()}
	if p.state.Checkpoint != "" {
		saved, err := p.reopen([]byte(p.state.Checkpoint))
		if err != nil {
			return nil, anotherLog(err)
		}
		if err := p.state.within(saved.Size); err != nil {
			return nil, err
		}
		p.checkpoint = saved
	}
	var seen tlog.Checkpoint
	if a.Seen != nil {
		var err error
		if seen, err = p.reopen(a.Seen); err != nil {
			return nil, anotherLog(fmt.Errorf("the checkpoint kept beside it: %w", err))
		}
	}
	return p, p.advance(ctx, p.checkpoint, seen)
}

// reopen asks for no quorum: that was checked under the policy of its day.
func (p *pass) reopen(signed []byte) (tlog.Checkpoint, error) {
	return p.Policy.WithoutWitnesses().Open(signed)
}

func anotherLog(cause error) error {
	return problem.BadInput.Errorf("the state file is not of this log: %w", cause).WithHint("keep one --state file for each log")
}

// advance moves to the log's latest checkpoint, which must continue the known.
func (p *pass) advance(ctx context.Context, known ...tlog.Checkpoint) error {
	latest, err := p.Log.Checkpoint(ctx, p.Policy)
	if err != nil {
		return err
	}
	for _, older := range known {
		if older.Signed == nil {
			continue
		}
		if older.Origin != latest.Origin {
			return anotherLog(errors.New("it follows " + older.Origin))
		}
		err := p.Log.Consistent(ctx, older, latest)
		if errors.Is(err, tlog.ErrInconsistent) {
			return &InconsistencyError{older, latest, err}
		} else if err != nil {
			return err
		}
	}
	p.checkpoint, p.state.Checkpoint, p.Seen = latest, string(latest.Signed), latest.Signed
	return nil
}

func (p *pass) commit() {
	if p.State != nil {
		p.State.file = p.state
	}
}

// leaves visits the leaves from start on, and reports the progress.
func (p *pass) leaves(ctx context.Context, start uint64, visit func(index uint64, data []byte) error) error {
	const stride = 64
	return p.Log.Leaves(ctx, p.checkpoint, start, func(index uint64, data []byte) error {
		if done := index + 1; p.Progress != nil && (done%stride == 0 || done == p.checkpoint.Size) {
			p.Progress(done-start, p.checkpoint.Size-start)
		}
		return visit(index, data)
	})
}

// scan adds to the state each leaf of these hosts that it does not have yet.
func (p *pass) scan(ctx context.Context, hosts ...string) error {
	start := p.checkpoint.Size
	wanted := map[string]*hostState{}
	for _, host := range hosts {
		h := p.state.Hosts[host]
		wanted[host], start = &h, min(start, h.Scanned)
	}
	err := p.leaves(ctx, start, func(index uint64, data []byte) error {
		h := wanted[string(hostOf(data))]
		if h == nil || index < h.Scanned {
			return nil
		}
		leaf, err := parseLeaf(index, data)
		if leaf.Leaf.Kind.Known() {
			h.Leaves = append(h.Leaves, leaf)
		}
		return err
	})
	if err != nil {
		return err
	}
	for host, h := range wanted {
		h.Scanned = p.checkpoint.Size
		p.state.Hosts[host] = *h
	}
	return nil
}

// hostOf finds the host of a leaf without parsing it. That misses no leaf that
// [tlog.ParseLeaf] accepts: in canonical form only a digest comes before it.
func hostOf(leaf []byte) []byte {
	_, rest, _ := bytes.Cut(leaf, []byte(`"host":"`))
	host, _, _ := bytes.Cut(rest, []byte(`"`))
	return host
}

func parseLeaf(index uint64, data []byte) (indexedLeaf, error) {
	leaf, err := tlog.ParseLeaf(data)
	if err != nil {
		return indexedLeaf{}, problem.Refused.Errorf("leaf %d: %w", index, err)
	}
	return indexedLeaf{index, leaf}, nil
}
