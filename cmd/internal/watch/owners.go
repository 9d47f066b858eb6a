package watch

import (
	"net/url"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// owners holds the releases that list each endpoint, by its [foldedKey].
type owners map[string][]owner

// An owner is a release of an entry, and the name of the manifest that lists it.
type owner struct {
	entryKey
	manifest string
}

// newOwner copies the names, since an owner may outlast its manifest's text.
func newOwner(e gate.EntryReport, manifest string) owner {
	key := entryKey{strings.Clone(e.Identifier), release{strings.Clone(e.Type), strings.Clone(e.Version)}}
	return owner{key, strings.Clone(manifest)}
}

func (o owners) add(key string, added owner) {
	// One entry's endpoints are added together, and many entries may share one.
	if n := len(o[key]); n == 0 || o[key][n-1] != added {
		o[key] = append(o[key], added)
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
// nothing. Such releases keep the endpoints that they had, or a denial or an outage
// would open the way to them.
func (w *Watcher) updateOwners(s *source, a *answer) {
	if a.owners == nil {
		return
	}
	located := map[string][]release{}
	for _, listed := range a.owners {
		for _, o := range listed {
			located[o.identifier] = append(located[o.identifier], o.release)
		}
	}
	for key, listed := range s.owners {
		for _, o := range listed {
			if a.hides(o, located[o.identifier]) {
				a.owners.add(key, o)
			}
		}
	}

	w.published.Lock()
	defer w.published.Unlock()
	s.owners = a.owners
}

// hides reports whether an earlier owner may still be listed, although the answer gives
// none of its endpoints. located are the releases of its identifier for which it does.
func (a *answer) hides(o owner, located []release) bool {
	if slices.Contains(located, o.release) {
		return false
	}
	refused := a.refused[o.identifier]
	isRefused := slices.ContainsFunc(refused, func(r *refusal) bool { return r.release == o.release })
	// A refused release that has taken its place is likely to be at the same endpoints.
	isReplaced := len(refused) > 0 && len(located) == 0
	isUnread := a.gap != "" && !a.current[o.manifest]
	return isRefused || isReplaced || isUnread
}

// ownersOf returns the entries, allowed or not, that have a URL as an endpoint.
func (w *Watcher) ownersOf(address string) (identifiers []string) {
	key := foldedKey(address)
	w.published.RLock()
	defer w.published.RUnlock()
	for _, s := range w.sources {
		for _, o := range s.owners[key] {
			identifiers = append(identifiers, o.identifier)
		}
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
