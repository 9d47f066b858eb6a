package gateway

import (
	"slices"

	"github.com/ardsign/ardsign/cmd/internal/gateway/caller"
	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
)

// A registryView is the gate as one caller of the registry sees it. It is a [registryapi.View].
type registryView struct {
	gateway *Gateway
	caller  *caller.Caller
	baseURL string
}

func (v registryView) URL() string { return v.baseURL }

// Scope goes by the verdicts, since the index follows a change only once it is rebuilt.
func (v registryView) Scope() index.Scope {
	if !v.gateway.rules.Load().HasAccess() {
		return nil
	}
	return func(listed *index.Entry) bool {
		rules, verdict := v.gateway.verdictOn(listed.Identifier)
		i := slices.IndexFunc(verdict.Entries, func(e gate.Entry) bool { return e.Type == listed.Type })
		return i >= 0 && verdict.Entries[i].GrantTo(v.caller.Caller, rules).Allows()
	}
}

func (v registryView) Grants(e *gate.Entry) bool {
	return e.GrantTo(v.caller.Caller, v.gateway.rules.Load()).Allows()
}

func (v registryView) Refusal(identifier string) (*relay.Refusal, bool) {
	rules, verdict := v.gateway.verdictOn(identifier)
	isGranted := func(e gate.Entry) bool { return e.GrantTo(v.caller.Caller, rules).Allows() }
	switch {
	case slices.ContainsFunc(verdict.Entries, isGranted):
		return nil, true
	case verdict.Entry != nil || !rules.MayGrant(v.caller.Caller, identifier):
		return errAccessDenied, true
	}
	return v.gateway.refusalOf(verdict, identifier), verdict.Known
}

func (v registryView) RelayURL(listed *index.Entry) string {
	verdict := v.gateway.watcher.Verdict(listed.Identifier)
	for _, endpoint := range relayedEndpoints(verdict) {
		if e := relayedEntry(verdict, endpoint.Protocol); e != nil && e.Type == listed.Type {
			return relayURL(v.baseURL, endpoint.Protocol, listed.Identifier)
		}
	}
	return ""
}
