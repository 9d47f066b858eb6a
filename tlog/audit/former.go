package audit

import (
	"context"
	"errors"
	"slices"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/tlog"
)

// A formerLog is one that a publisher has left for another, with its last known checkpoint.
type formerLog struct {
	claims.NamedLog
	Checkpoint string `json:"checkpoint,omitempty"`
}

// readNamed reads a host's leaves from a log that its site names. The log must
// continue the checkpoint in state, and seen.
func (a *Auditor) readNamed(
	ctx context.Context, host string, log claims.NamedLog, state *State, seen []byte,
) (*pass, error) {
	reader, err := a.openNamed(log.URL)
	if err != nil {
		return nil, err
	}
	policy, err := tlog.NewPolicy(log.VKey)
	if err != nil {
		return nil, problem.Refused.Errorf("%s names a log with an unusable key: %w", host, err)
	}
	other := *a
	other.Log, other.Policy, other.State, other.seen, other.named = reader, policy, state, seen, &log
	p, err := other.begin(ctx)
	if err == nil {
		err = p.scan(ctx, host)
	}
	if err != nil {
		return nil, problem.KindOf(err).Errorf("%s: %w", text.Shorten(log.URL, 300), err)
	}
	return p, nil
}

func (p *pass) asFormer() formerLog { return formerLog{*p.named, string(p.checkpoint.Signed)} }

// withFormer returns a host's leaves in its former logs and then in p's, and the
// checkpoints of the former. Only a log that [Auditor.FindLog] found has any.
func (p *pass) withFormer(ctx context.Context, host string) (*hostState, []tlog.Checkpoint, error) {
	if p.openNamed == nil {
		return p.state.host(host), nil, nil
	}
	logs, err := p.formerLogs(ctx, host)
	if err != nil || len(logs) == 0 {
		return p.state.host(host), nil, err
	}
	joined := new(hostState)
	var checkpoints []tlog.Checkpoint
	for i, log := range logs {
		former, err := p.readNamed(ctx, host, log.NamedLog, &State{stateFile{Checkpoint: log.Checkpoint}}, nil)
		if err != nil {
			return nil, nil, problem.KindOf(err).Errorf("a former log: %w", err).
				WithHint("to read one log alone, name it with %s and %s", option.LogLocation, option.Log)
		}
		joined.join(former, host)
		checkpoints = append(checkpoints, former.checkpoint)
		logs[i] = former.asFormer()
	}
	joined.join(p, host)
	p.state.Former = logs
	return joined, checkpoints, nil
}

// formerLogs returns those that the state holds, and those that the host's newest
// release to name a log adds. The live manifest is not asked, since whoever holds
// the site could then hide a log or invent one.
func (p *pass) formerLogs(ctx context.Context, host string) ([]formerLog, error) {
	leaves := slices.Clone(p.state.host(host).Leaves)
	slices.Reverse(leaves)
	logs := slices.Clone(p.state.Former)
	newest, err := p.findRelease(ctx, leaves, func(r *record) bool { return logOf(r.manifest).URL != "" })
	if newest == nil {
		return logs, err
	}
	named, err := claims.FormerLogs(newest.manifest)
	if err != nil {
		return nil, newest.fail(problem.Refused, err)
	}
	next := 0
	for _, log := range named {
		i := slices.IndexFunc(logs, func(known formerLog) bool { return known.VKey == log.VKey })
		if i < 0 {
			i = next
			logs = slices.Insert(logs, i, formerLog{})
		}
		logs[i].NamedLog = log
		next = i + 1
	}
	return logs, nil
}

// unreadLogs returns the URLs of the former logs that [pass.withFormer] leaves out.
func (p *pass) unreadLogs(ctx context.Context, host string) (urls []string, err error) {
	if p.openNamed != nil {
		return nil, nil
	}
	logs, err := p.formerLogs(ctx, host)
	if isRecordError(err) {
		return nil, nil // naming a log is how to read one whose list is malformed
	}
	for _, log := range logs {
		urls = append(urls, shorten(log.URL))
	}
	return urls, err
}

// findRelease returns the first release among leaves that can be read and is wanted, or nil.
func (p *pass) findRelease(ctx context.Context, leaves []indexedLeaf, isWanted func(*record) bool) (*record, error) {
	for _, l := range leaves {
		if !l.isRelease() {
			continue
		}
		r, err := p.load(ctx, l, p.SPIFFEIDs)
		if err != nil && !isRecordError(err) {
			return nil, err
		}
		if err == nil && isWanted(r) {
			return r, nil
		}
	}
	return nil, nil
}

// A place is where a leaf of a joined history lies.
type place struct {
	log    *tlog.Reader
	origin string
	// offset is the number of leaves in the logs before this one.
	offset uint64
}

// join appends a host's leaves in p's log. Their indexes count on from the logs
// before, so that the first record of a log is compared with the last of the former.
func (h *hostState) join(p *pass, host string) {
	at := place{p.Log, p.checkpoint.Origin, h.Scanned}
	own := p.state.host(host)
	for _, l := range own.Leaves {
		h.Leaves = append(h.Leaves, indexedLeaf{Index: at.offset + l.Index, Leaf: l.Leaf, place: at})
	}
	h.Unknown = append(h.Unknown, own.Unknown...)
	h.Scanned += p.checkpoint.Size
}

// indexInLog returns the index that l has in its own log.
func (l indexedLeaf) indexInLog() uint64 { return l.Index - l.place.offset }

var errLogLeft = errors.New("the publisher has left this log, and the state has followed it to the next")

// hasLeft reports whether the policy is that of one of the state's former logs.
func (p *pass) hasLeft(policy *tlog.Policy) bool {
	return slices.ContainsFunc(p.state.Former, func(log formerLog) bool {
		_, err := policy.Open([]byte(log.Checkpoint))
		return err == nil
	})
}
