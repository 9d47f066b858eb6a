package clientconfig

import (
	"slices"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// IsIncomplete reports whether an outage may have kept a server, or its newest
// version, out of a configuration. withAgents counts A2A agents too.
func IsIncomplete(result *gate.Result, withAgents bool) bool {
	type resource struct {
		identifier string
		typ        mediatype.Type
	}
	newest := map[resource]gate.Entry{}
	for _, e := range result.Newest() {
		newest[resource{e.Identifier, mediatype.Type(e.ReadAs)}] = e
	}
	// A policy may read application/json as a card, and a registry need not state a type.
	wanted := []mediatype.Type{mediatype.MCPCard, mediatype.Catalog, mediatype.JSON, ""}
	if withAgents {
		wanted = append(wanted, mediatype.A2ACard)
	}

	isRolledBack := false
	for _, r := range result.Refused {
		typ := mediatype.Parse(r.Type)
		allowed, isAllowed := newest[resource{r.Identifier, typ}]
		refused := gate.Entry{Version: r.Version, UpdatedAt: r.UpdatedAt}
		if r.Outage && slices.Contains(wanted, typ) && (!isAllowed || refused.IsNewer(allowed)) {
			return true
		}
		isRolledBack = isRolledBack || r.Cause == gate.RolledBack
	}
	// An older manifest hides what its publisher offers now, so a list of the others' servers
	// is incomplete. With no such list, and no source down, the refusal is the whole answer.
	if isRolledBack && len(result.Allowed) == 0 {
		return slices.ContainsFunc(result.Report.Documents, func(d gate.DocumentReport) bool {
			return d.Snapshot.Reason == gate.ManifestUnavailable
		})
	}
	return result.Incomplete
}
