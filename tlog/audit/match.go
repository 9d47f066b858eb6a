package audit

import (
	"slices"

	"github.com/ardsign/ardsign/internal/tree"
)

// versionKey names one version of an identifier, as the state file spells it. It
// leaves out the type, so that a change of type hides no swapped artifact.
func versionKey(identifier, version string) string { return identifier + "\n" + version }

// An entryKey matches entries by some of their members. Its precision tells a
// member that is left out from one that is empty.
type entryKey struct {
	precision                int
	identifier, typ, version string
}

// matchSteps is the number of keys that matchKeys returns.
const matchSteps = 4

// matchKeys returns the keys by which to seek an entry's counterpart in another
// record, best first. Alerts and listed changes both match entries by these.
func matchKeys(identifier, typ, version string) [matchSteps]entryKey {
	return [...]entryKey{
		{3, identifier, typ, version},
		{2, identifier, typ, ""},
		{1, identifier, "", version},
		{0, identifier, "", ""},
	}
}

// A pair is one entry before and after. Either may be nil.
type pair struct{ old, now *entry }

// pairEntries matches entries by identifier, and where several share one, by
// as much of type and version as is left. The order is that of now, and then
// what was removed. Unlike [claims.Counterparts] it uses no entry twice, since
// what is left over must show as added or removed.
func pairEntries(before, now *view) []pair {
	pairs := make([]pair, len(now.entries))
	for i, e := range now.entries {
		pairs[i].now = e
	}
	if before == nil {
		return pairs
	}
	taken := map[*entry]bool{}
	for step := range matchSteps {
		keyOf := func(e *entry) entryKey { return matchKeys(e.Identifier(), e.Type(), e.Version())[step] }
		free := map[entryKey][]*entry{}
		for _, e := range before.entries {
			if !taken[e] {
				free[keyOf(e)] = append(free[keyOf(e)], e)
			}
		}
		for i, p := range pairs {
			key := keyOf(p.now)
			if p.old != nil || len(free[key]) == 0 {
				continue
			}
			pairs[i].old = free[key][0]
			taken[pairs[i].old] = true
			free[key] = free[key][1:]
		}
	}

	// Nothing is known of the entries of a manifest that could not be opened.
	unopened := setOf(now.unopened())
	isUnopened := func(link *tree.Entry) bool { return unopened[name(link)] }
	for _, e := range before.entries {
		if !taken[e] && !slices.ContainsFunc(e.In.Path(), isUnopened) {
			pairs = append(pairs, pair{old: e})
		}
	}
	return pairs
}
