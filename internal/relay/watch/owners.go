package watch

import (
	"net/url"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/format/origin"
)

// owners holds the identifiers that list each endpoint, by its [foldedKey].
type owners map[string][]string

func (o owners) add(key, identifier string) {
	// One entry's endpoints are added together, and many entries may share one.
	if n := len(o[key]); n == 0 || o[key][n-1] != identifier {
		o[key] = append(o[key], identifier)
	}
}

// addressKey spells a URL without what a server usually ignores in routing.
func addressKey(address string) string {
	path, _, _ := strings.Cut(origin.URL(address), "?")
	return strings.TrimSuffix(path, "/")
}

// foldedKey also leaves out what only some servers ignore: case, and escapes.
func foldedKey(address string) string {
	key := addressKey(address)
	if decoded, err := url.PathUnescape(key); err == nil {
		key = decoded
	}
	return strings.ToLower(key)
}

// updateOwners takes in the endpoints of an answer. It runs with w.updating held.
//
// The card of a refused entry is not fetched, and a manifest that is down lists
// nothing. Such entries keep the endpoints that they had, or a denial or an outage
// would open the way to them.
func (w *Watcher) updateOwners(s *source, a *answer) {
	if a.owners == nil {
		return
	}
	located := map[string]bool{}
	for _, identifiers := range a.owners {
		for _, identifier := range identifiers {
			located[identifier] = true
		}
	}
	for key, identifiers := range s.owners {
		for _, identifier := range identifiers {
			mayBeListed := len(a.refused[identifier]) > 0 || a.gap != "" && s.listings[identifier] != nil
			if mayBeListed && !located[identifier] {
				a.owners.add(key, identifier)
			}
		}
	}

	w.published.Lock()
	defer w.published.Unlock()
	s.owners = a.owners
}

// ownersOf returns the entries, allowed or not, that have a URL as an endpoint.
func (w *Watcher) ownersOf(address string) (identifiers []string) {
	key := foldedKey(address)
	w.published.RLock()
	defer w.published.RUnlock()
	for _, s := range w.sources {
		identifiers = append(identifiers, s.owners[key]...)
	}
	return identifiers
}

// Neighbour returns an entry that has a URL as an endpoint. It returns "" if there is
// none, or if an allowed version of identifier has that endpoint too. So the entry
// may be identifier itself, in a version that is refused.
func (w *Watcher) Neighbour(identifier, address string) string {
	found := w.ownersOf(address)
	if len(found) == 0 {
		return ""
	}
	isAddress := func(endpoint string) bool { return addressKey(endpoint) == addressKey(address) }
	for _, e := range w.Verdict(identifier).Entries {
		if slices.ContainsFunc(e.Endpoints, isAddress) {
			return ""
		}
	}
	return found[0]
}
