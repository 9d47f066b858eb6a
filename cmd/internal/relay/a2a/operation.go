package a2a

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/format/card"
)

// An operation is a request that A2A defines for HTTP+JSON. A star in its path is an id.
type operation struct{ method, path string }

// operations are those of A2A 1.0, section 11.3. A2A 0.3, section 3.5.6, has the
// same below "v1/", and only its extended card has another name.
var operations = []operation{
	{http.MethodPost, "message:send"},
	{http.MethodPost, "message:stream"},
	{http.MethodPost, "tasks/*:cancel"},
	// The specification's text has POST, and its Protocol Buffers have GET. Clients use both.
	{http.MethodPost, "tasks/*:subscribe"},
	{http.MethodGet, "tasks/*:subscribe"},
	{http.MethodGet, "tasks/*"},
	{http.MethodGet, "tasks"},
	{http.MethodPost, "tasks/*/pushNotificationConfigs"},
	{http.MethodGet, "tasks/*/pushNotificationConfigs"},
	{http.MethodGet, "tasks/*/pushNotificationConfigs/*"},
	{http.MethodDelete, "tasks/*/pushNotificationConfigs/*"},
}

var (
	getCard       = operation{http.MethodGet, "extendedAgentCard"}
	getLegacyCard = operation{http.MethodGet, "v1/card"}
)

// legacyPrefix starts every path of A2A 0.3.
const legacyPrefix = "v1/"

// operationsOf returns the operations of an interface.
func operationsOf(i card.Interface) []operation {
	offered := append(slices.Clone(operations), getCard)
	if i.DropsLegacy {
		return offered // and "v1" below its URL may be another agent's name
	}
	for _, op := range operations {
		offered = append(offered, operation{op.method, legacyPrefix + op.path})
	}
	return append(offered, getLegacyCard)
}

// String names an operation for the log, without its arguments.
func (op operation) String() string { return op.method + " /" + op.path }

func (op operation) matches(method string, segments []string) bool {
	return method == op.method && slices.EqualFunc(strings.Split(op.path, "/"), segments, matchesSegment)
}

func matchesSegment(pattern, segment string) bool {
	verb, takesID := strings.CutPrefix(pattern, "*")
	if !takesID {
		return segment == pattern
	}
	id, hasVerb := strings.CutSuffix(segment, verb)
	return hasVerb && id != ""
}

// findOperation returns what a request asks of an endpoint's interfaces. The
// path may start with a tenant only if the card gives it: any other first segment
// could be the name of another agent.
func findOperation(interfaces []card.Interface, method string, segments []string) (operation, error) {
	for _, i := range interfaces {
		rest := withoutTenant(segments, i.Tenant)
		for _, op := range operationsOf(i) {
			if op.matches(method, segments) || op.matches(method, rest) {
				return op, nil
			}
		}
	}
	return operation{}, fail(http.StatusNotFound, "no_operation",
		"A2A defines no such method and path, in the versions and for the tenants of the agent's card")
}

func withoutTenant(segments []string, tenant string) []string {
	// The SDKs for Go and Python put a tenant's slashes into the path as they are.
	prefix := strings.Split(tenant, "/")
	if len(segments) > len(prefix) && slices.Equal(segments[:len(prefix)], prefix) {
		return segments[len(prefix):]
	}
	return segments
}

// parameters are the names in a query that A2A defines, in lower case and without
// underscores. Go's SDK calls statusTimestampAfter lastUpdatedAfter.
var parameters = []string{
	"a2a-version", "a2a-extensions", "tenant", "historylength", "contextid", "status",
	"pagesize", "pagetoken", "statustimestampafter", "lastupdatedafter", "includeartifacts",
}

func isParameter(name string) bool {
	return slices.Contains(parameters, strings.ToLower(strings.ReplaceAll(name, "_", "")))
}
