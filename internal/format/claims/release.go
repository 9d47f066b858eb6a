package claims

import (
	"cmp"

	"github.com/ardsign/ardsign/catalog"
)

// A Release tells one entry of a manifest from the others. Two are the same if they are ==.
type Release struct{ Identifier, Type, Version string }

// ReleaseOf returns the release that e lists.
func ReleaseOf(e *catalog.Entry) Release { return Release{e.Identifier(), e.Type(), e.Version()} }

// Counterparts maps each entry of a manifest to the entry of an earlier one that
// it continues, or to nil. The counterpart is the same release or, after a change
// of version or type, the identifier's last release that is no longer listed,
// preferably of the same type. Several entries may continue one.
func Counterparts(earlier, entries []*catalog.Entry) map[*catalog.Entry]*catalog.Entry {
	isListed := map[Release]bool{}
	for _, e := range entries {
		isListed[ReleaseOf(e)] = true
	}

	same := map[Release][]*catalog.Entry{} // nested manifests may each list a release
	lastOfType, lastOfIdentifier := map[Release]*catalog.Entry{}, map[string]*catalog.Entry{}
	for _, e := range earlier {
		if release := ReleaseOf(e); isListed[release] {
			same[release] = append(same[release], e)
			continue
		}
		lastOfType[Release{Identifier: e.Identifier(), Type: e.Type()}] = e
		lastOfIdentifier[e.Identifier()] = e
	}

	counterparts := map[*catalog.Entry]*catalog.Entry{}
	for _, e := range entries {
		copies := same[ReleaseOf(e)]
		if len(copies) == 0 {
			counterparts[e] = cmp.Or(lastOfType[Release{Identifier: e.Identifier(), Type: e.Type()}],
				lastOfIdentifier[e.Identifier()])
			continue
		}
		counterparts[e] = copies[0]
		if len(copies) > 1 {
			same[ReleaseOf(e)] = copies[1:]
		}
	}
	return counterparts
}
