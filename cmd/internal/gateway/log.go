package gateway

import (
	"log/slog"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/policy"
)

// No line of the log holds a call's arguments, its result, a query or a credential.

// maxName bounds an identifier that an upstream registry chose.
const maxName = 256

func errorAttr(err error) slog.Attr { return slog.String("error", problem.Describe(err)) }

// logRules records which policy and lock make the decisions that follow.
func (g *Gateway) logRules(message string, rules *policy.Policy, lock *policy.Lock) {
	g.log.Info(message, "policy", string(rules.Digest()), "lock", string(lock.Digest()))
	for _, warning := range rules.Warnings() {
		g.log.Warn("policy has a warning", "message", warning)
	}
	if rules.HasAccess() && g.opts.Callers.IsOpen() {
		g.log.Warn("policy has a warning", "message", "access grants nothing to an anonymous caller: "+authenticateHint)
	}
}

// noteKeys logs that the keys which vouch for callers cannot be read or, with nil, that they can again.
func (g *Gateway) noteKeys(err error) {
	if err != nil {
		g.metrics.callerKeysOK.Set(0)
		g.log.Warn("callers' keys cannot be read", errorAttr(err))
		return
	}
	g.metrics.callerKeysOK.Set(1)
	g.log.Info("callers' keys are back")
}

// noteDecision hears of each new verdict. It hears of an allowance before any client can use it.
func (g *Gateway) noteDecision(v *watch.Verdict) {
	if v.Refusal != nil {
		g.logRefusal(v.Identifier, v.Refusal, v.Rule, v.Failures, v.Diff)
		return
	}
	g.logAllowed(v.Entry)
	g.warnOfWithheld(v)
}

func (g *Gateway) logAllowed(e *gate.Entry) {
	attrs := []any{"entry", e.Identifier, "outcome", "allowed", "rule", e.Rule, "version", e.Version, "source", e.Source}
	if e.Exception != "" {
		attrs = append(attrs, "exception", e.Exception)
	}
	if !e.Until.IsZero() {
		attrs = append(attrs, "lapses", e.Until.UTC())
	}
	g.log.Info("decision", attrs...)
}

func (g *Gateway) logRefusal(
	identifier string, r *relay.Refusal, rule string, failures []policy.Failure, diff []string,
) {
	outcome := "denied"
	if r.Outage {
		outcome = "unavailable"
	}
	attrs := []any{"entry", identifier, "outcome", outcome, "rule", rule, "reason", r.Reason}
	attrs = append(attrs, "message", r.Message, "failures", failures)
	if len(diff) > 0 {
		attrs = append(attrs, "diff", diff)
	}
	g.log.Info("decision", attrs...)
}

// logUpstream records the decisions on the results of an upstream registry.
func (g *Gateway) logUpstream(result *gate.Result) {
	for i := range result.Allowed {
		g.logAllowed(&result.Allowed[i])
	}
	for _, r := range result.Refused {
		refusal := &relay.Refusal{Reason: string(r.Reason), Message: r.Message, Outage: r.Outage}
		g.logRefusal(text.Shorten(r.Identifier, maxName), refusal, r.Rule, r.Failures, r.Diff)
	}
}

func (g *Gateway) logNotice(identifier string, n relay.Notice) {
	g.log.Warn("server changed", "entry", identifier, "message", n.Message, "diff", n.Diff)
}
