package watch

import (
	"slices"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// owners holds the entries, allowed or not, that have each endpoint, by its [origin.FoldedAddress].
type owners map[string][]string

// move replaces the endpoints of an identifier.
func (o owners) move(identifier string, from, to []string) {
	if slices.Equal(from, to) {
		return
	}
	for _, endpoint := range from {
		key := origin.FoldedAddress(endpoint)
		o[key] = slices.DeleteFunc(o[key], func(owner string) bool { return owner == identifier })
		if len(o[key]) == 0 {
			delete(o, key)
		}
	}
	for _, endpoint := range to {
		key := origin.FoldedAddress(endpoint)
		o[key] = append(o[key], identifier)
	}
}

func (w *Watcher) ownersOf(url string) []string {
	w.published.RLock()
	defer w.published.RUnlock()
	return slices.Clone(w.owners[origin.FoldedAddress(url)])
}

// Neighbour returns an entry that has a URL as an endpoint. It returns "" if there is
// none, or if an allowed version of identifier has that endpoint too. So the entry
// may be identifier itself, in a version that is refused.
func (w *Watcher) Neighbour(identifier, url string) string {
	found := w.ownersOf(url)
	isURL := func(endpoint string) bool { return origin.Address(endpoint) == origin.Address(url) }
	hasURL := func(e gate.Entry) bool { return slices.ContainsFunc(e.Endpoints, isURL) }
	if len(found) == 0 || slices.ContainsFunc(w.Verdict(identifier).Entries, hasURL) {
		return ""
	}
	return found[0]
}
