package audit

import (
	"context"
	"slices"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// moveTo has the State follow a publisher from the remembered log to the named
// one. The remembered log must be among the former, must continue what was seen
// of it, and each log from there on must have been handed over to the next.
func (a *Auditor) moveTo(ctx context.Context, host string, named claims.NamedLog, former []claims.NamedLog) error {
	ctx, _ = fetch.Begin(ctx)
	remembered := a.State.file.Log.VKey
	refuse := func(why string) error {
		return problem.Refused.
			Errorf("%s names the log key %s, and before it was %s: %s", host, text.Shorten(named.VKey, 400), remembered, why).
			WithHint("the site may have been rolled back or taken over; ask the publisher, " +
				"and only then start a new state file")
	}
	i := slices.IndexFunc(former, func(log claims.NamedLog) bool { return log.VKey == remembered })
	if i < 0 {
		return refuse("that is none of its former logs")
	}
	old, err := a.readNamed(ctx, host, former[i], a.State, a.seen)
	if err != nil {
		return err
	}
	left := slices.Clone(a.State.file.Former)
	for _, log := range slices.Concat(former[i+1:], []claims.NamedLog{named}) {
		next, err := a.readNamed(ctx, host, log, nil, nil)
		if err != nil {
			return err
		}
		isHandedOver, err := old.handsOver(ctx, host, next)
		if err != nil {
			return err
		}
		if !isHandedOver {
			return refuse("the key of the last release in " + old.checkpoint.Origin + " did not name its successor")
		}
		left = append(left, old.asFormer())
		old = next
	}
	a.State.file = stateFile{Log: &named, Former: left}
	a.seen = nil
	return nil
}

// handsOver reports whether the release that opens the next log names p's as a
// former one, and is signed by the key that signed the host's last release in p's.
// Later releases of the next log may have other keys: that log vouches for them.
func (p *pass) handsOver(ctx context.Context, host string, next *pass) (bool, error) {
	namesNext := func(r *record) bool { return logOf(r.manifest).VKey == next.named.VKey }
	first, err := next.findRelease(ctx, next.state.host(host).Leaves, namesNext)
	if first == nil {
		return false, err
	}
	former, _ := claims.FormerLogs(first.manifest) // none, if there are too many
	if !slices.ContainsFunc(former, func(log claims.NamedLog) bool { return log.VKey == p.named.VKey }) {
		return false, nil
	}

	// An earlier release never stands in for the last, since its key may have been replaced.
	for _, l := range slices.Backward(p.state.host(host).Leaves) {
		if l.isRelease() {
			return p.isSignedAlike(ctx, l, first)
		}
	}
	return false, nil
}

// isSignedAlike reports whether a later record's snapshot verifies under the
// evidence of a release, and by the key that signed that release.
func (p *pass) isSignedAlike(ctx context.Context, release indexedLeaf, later *record) (bool, error) {
	r, err := p.load(ctx, release, p.SPIFFEIDs)
	if err != nil {
		return false, err
	}
	asOfLater := release.Leaf
	asOfLater.Time = later.Leaf.Time
	verifier, err := evidence.Verifier(r.evidence, asOfLater, p.SPIFFEIDs)
	if err != nil {
		return false, r.fail(problem.Refused, err)
	}
	was := r.verifier.Snapshot(ctx, r.manifest, release.source())
	now := verifier.Snapshot(ctx, later.manifest, later.source())
	return was.Status == verify.Verified && now.Status == verify.Verified && keyOf(was) == keyOf(now), nil
}
