package gateway

import (
	"errors"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/policy"
)

// Reload puts in force the policy and lock that read returns, if it returns
// a policy. The log and the metrics tell of its error.
func (g *Gateway) Reload(read func() (*policy.Policy, *policy.Lock, error)) {
	err := g.reload(read)
	g.lacksRules.Store(errors.Is(err, watch.ErrNoRules))
	g.metrics.reloads.WithLabelValues(outcomeOf(err)).Inc()
	if err != nil {
		g.metrics.reloadOK.Set(0)
		g.log.Error("reload failed", errorAttr(err))
		return
	}
	g.metrics.reloadOK.Set(1)
}

func (g *Gateway) reload(read func() (*policy.Policy, *policy.Lock, error)) error {
	rules, lock, readErr := read()
	if rules == nil && readErr == nil {
		g.log.Info("policy confirmed")
	}
	if rules == nil {
		return readErr
	}
	if err := g.swapRules(rules, lock); err != nil {
		return err
	}
	if !errors.Is(readErr, watch.ErrNoRules) {
		g.logRules("policy reloaded", rules, lock)
	}
	return readErr
}

// verdictOn returns the policy in force, and the verdict on an identifier under it. The old
// verdict under a new policy could give a caller what neither policy does.
func (g *Gateway) verdictOn(identifier string) (*policy.Policy, *watch.Verdict) {
	g.swapping.RLock()
	defer g.swapping.RUnlock()
	return g.rules.Load(), g.watcher.Verdict(identifier)
}

// swapRules puts a policy and a lock in force, for the requests that are open too.
func (g *Gateway) swapRules(rules *policy.Policy, lock *policy.Lock) error {
	g.swapping.Lock()
	hadAccess := g.rules.Load().HasAccess()
	opts, err := g.useRules(rules, lock)
	if err == nil {
		err = g.watcher.Swap(opts)
	}
	g.swapping.Unlock()

	g.recheckVisits()
	if hadAccess || rules.HasAccess() {
		for _, r := range g.relays.Range {
			r.(*relay.Relay).AnnounceChange()
		}
	}
	return err
}

// useRules returns the gate's options under a policy and a lock, and judges
// upstream results by them from now on.
func (g *Gateway) useRules(rules *policy.Policy, lock *policy.Lock) (gate.Options, error) {
	opts := g.opts.Gate
	opts.Policy, opts.Lock = rules, lock
	// Clients filter on attestations that no rule asks for.
	opts.AllAttestations = true
	// Other artifacts, such as data sets, are checked and let go.
	opts.Keep = func(e *catalog.Entry) bool { return mediatype.Parse(rules.TypeOf(e)).IsCard() }
	checker, err := gate.New(opts)
	if err == nil {
		g.checker.Store(checker)
		g.rules.Store(rules)
	}
	return opts, err
}
