package a2a

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// interfacesAt returns what the verified card says of an endpoint.
func (a *Agent) interfacesAt(endpoint card.Endpoint) []card.Interface {
	// An unpinned entry has no card, and so no interface with a tenant.
	read, _ := card.Read(mediatype.A2ACard, a.Card, a.CardURL)
	return slices.DeleteFunc(read.Interfaces, func(i card.Interface) bool { return i.Endpoint != endpoint })
}

// hasTenant reports whether a client may name a tenant at an endpoint. Several
// agents may share one URL, and then the tenant is all that tells them apart.
func hasTenant(interfaces []card.Interface, tenant string) bool {
	return tenant == "" || slices.ContainsFunc(interfaces, func(i card.Interface) bool { return i.Tenant == tenant })
}

// checkTenants refuses a request whose query or body names another agent's tenant.
func (a *Agent) checkTenants(endpoint card.Endpoint, query url.Values, body jsondoc.Value) error {
	named := card.Spellings(body, "tenant")
	for _, params := range card.Spellings(body, "params") {
		named = append(named, card.Spellings(params, "tenant")...)
	}
	for name, values := range query {
		if card.Spells(name, "tenant") {
			for _, value := range values {
				named = append(named, jsondoc.String(value))
			}
		}
	}

	// The card is read at most once, however many tenants a request names.
	var interfaces []card.Interface
	if len(named) > 0 {
		interfaces = a.interfacesAt(endpoint)
	}
	for _, tenant := range named {
		isText := tenant.IsString() || tenant == "null"
		if !isText || !hasTenant(interfaces, tenant.Text()) {
			return fail(http.StatusForbidden, "other_tenant", "the agent's card does not give this tenant")
		}
	}
	return nil
}
