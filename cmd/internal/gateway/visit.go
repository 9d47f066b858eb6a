package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/gateway/caller"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/policy"
)

// A visit is one caller's request to one entry, for as long as it is open. It is a [relay.Caller].
type visit struct {
	gateway    *Gateway
	caller     *caller.Caller
	protocol   card.Protocol
	identifier string
	request    *http.Request
	cancel     context.CancelCauseFunc
	last       atomic.Pointer[standing]

	mu sync.Mutex
	// admitted holds the names that have passed Admit, and grant is what they passed by.
	admitted []string
	grant    policy.Grant
	// recheck runs while the answer is a stream.
	recheck *time.Timer
}

var (
	errAccessDenied = &relay.Refusal{
		Reason: "access_denied", Message: "no item of the policy's access grants this entry to the caller",
	}
	errExpired = &relay.Refusal{
		Reason: "credential_lapsed", Message: "the caller's credential has expired; try again with a new one",
	}
)

// beginVisit returns a visit whose request ends with its grant. Call [visit.end] when it is over.
func (g *Gateway) beginVisit(r *http.Request, c *caller.Caller, protocol card.Protocol, identifier string) *visit {
	ctx, cancel := context.WithCancelCause(r.Context())
	v := &visit{
		gateway: g, caller: c, protocol: protocol, identifier: identifier, request: r.WithContext(ctx), cancel: cancel,
	}
	g.visits.Store(v, true)
	return v
}

func (v *visit) end() {
	v.gateway.visits.Delete(v)
	v.cancel(nil)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.recheck != nil {
		v.recheck.Stop()
	}
}

// A standing is what a verdict and the policy in force say of a visit.
type standing struct {
	rules   *policy.Policy
	verdict *watch.Verdict
	// entry is the release that calls go to, or nil.
	entry *gate.Entry
	grant policy.Grant
}

// standing matches the entry again only once the policy or the verdict has changed.
func (v *visit) standing() standing {
	var s standing
	s.rules, s.verdict = v.gateway.verdictOn(v.identifier)
	if last := v.last.Load(); last != nil && last.rules == s.rules && last.verdict == s.verdict {
		return *last
	}
	if s.entry = relayedEntry(s.verdict, v.protocol); s.entry != nil {
		s.grant = s.entry.GrantTo(v.caller.Caller, s.rules)
	}
	v.last.Store(new(s))
	return s
}

// isStranger reports whether the caller may not even learn whether the entry exists, or why it is refused.
func (v *visit) isStranger(s standing) bool {
	if s.entry != nil {
		return !s.grant.Allows()
	}
	return !s.rules.MayGrant(v.caller.Caller, v.identifier)
}

func (v *visit) refusal(s standing, name string) *relay.Refusal {
	switch {
	case v.isStranger(s):
		return errAccessDenied
	case s.entry == nil:
		return cmp.Or(s.verdict.Refusal, relay.ErrReplaced)
	case name != "" && !s.grant.AllowsTool(name):
		message := fmt.Sprintf("%.200q is not among the tools and prompts of the access %s", name, s.grant.Items(""))
		return &relay.Refusal{Reason: relay.ReasonToolDenied, Message: message}
	}
	return nil
}

// Admit implements [relay.Caller].
func (v *visit) Admit(name string) *relay.Refusal {
	// A client may take long to send its request's body.
	if v.caller.HasExpired(time.Now()) {
		return errExpired
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.standing()
	refusal := v.refusal(s, name)
	if refusal == nil {
		v.admitted, v.grant = append(v.admitted, name), s.grant
	}
	return refusal
}

// recheckVisits cuts off each open request that is no longer granted. The relays cut off what is no longer allowed.
func (g *Gateway) recheckVisits() {
	for open := range g.visits.Range {
		open.(*visit).recheckGrant()
	}
}

func (v *visit) recheckGrant() {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.standing()
	if s.entry == nil {
		return
	}
	for _, name := range v.admitted {
		if refusal := v.refusal(s, name); refusal != nil {
			v.cancel(refusal)
		}
	}
}

// followGrants rechecks the open requests after each release, which may no longer match an item, until ctx ends.
func (g *Gateway) followGrants(ctx context.Context) {
	for ctx.Err() == nil {
		changed := g.watcher.Changed()
		g.recheckVisits()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Sees implements [relay.Caller].
func (v *visit) Sees() func(name string) bool {
	if !v.gateway.rules.Load().HasAccess() {
		return nil
	}
	return func(name string) bool { return v.standing().grant.AllowsTool(name) }
}

// SessionKey implements [relay.Caller].
func (v *visit) SessionKey() []byte {
	secret := v.gateway.opts.SessionKey
	if secret == nil {
		return nil
	}
	// HMAC pads a key with zeros, so the subject must not come last.
	return slices.Concat([]byte(v.caller.Subject), []byte{0}, secret, []byte{1})
}

// recheckInterval is how often, at least, the credential of a stream is verified again: its key may be removed.
const recheckInterval = 10 * time.Second

// BeginStream has the request end with its credential. A plain answer is bounded by the call's timeout instead.
func (v *visit) BeginStream() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.caller.Expires.IsZero() || v.request.Context().Err() != nil {
		return
	}
	wait := min(time.Until(v.caller.Expires), v.gateway.opts.Refresh, recheckInterval)
	v.recheck = time.AfterFunc(wait, func() {
		// The check may wait for the issuer, and the expiry must not wait for the check.
		ctx, cancel := context.WithDeadline(v.request.Context(), v.caller.Expires)
		defer cancel()
		err := v.gateway.opts.Callers.Recheck(ctx, v.caller)
		switch {
		case v.caller.HasExpired(time.Now()):
			v.cancel(errExpired)
		case err != nil:
			v.cancel(&relay.Refusal{Reason: errExpired.Reason, Message: "the caller's credential can no longer be verified"})
		default:
			v.BeginStream()
		}
	})
}

// Record counts and logs a call.
func (v *visit) Record(call relay.Call) {
	call.Caller, call.Client = v.caller.Name(), v.request.RemoteAddr
	call.ForwardedFor = strings.Join(v.request.Header.Values("X-Forwarded-For"), ", ")
	call.Entry, call.Protocol = v.identifier, v.protocol
	v.mu.Lock()
	call.Access = v.grant.Items(call.Name)
	v.mu.Unlock()
	v.gateway.metrics.calls.WithLabelValues(string(call.Protocol), string(call.Outcome)).Inc()
	call.Log(v.gateway.log)
}
