package gateway

import (
	"errors"

	"github.com/ardsign/ardsign/cmd/internal/watch"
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
