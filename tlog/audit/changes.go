package audit

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/jsondoc"
	"github.com/ardsign/ardsign/internal/parallel"
)

// A ChangeKind says what became of an entry.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// A Change is what differs in one entry, inline nested ones included. What any
// signing changes is left out, so a renewal has none.
type Change struct {
	Kind ChangeKind `json:"kind"`
	// Identifier is empty for the members of the manifest's root.
	Identifier string   `json:"identifier,omitempty"`
	Version    string   `json:"version,omitempty"`
	Members    []Member `json:"members"`
	// Artifact is what differs in the pinned artifact, if the log has both
	// and they are JSON.
	Artifact []Member `json:"artifact,omitempty"`
}

// A Member is one value that differs. Old or New is empty where it was added or
// removed.
type Member struct {
	// Path is a JSON pointer, but for naming an element of trustManifests by
	// its contributor.
	Path string         `json:"path"`
	Old  jsontext.Value `json:"old,omitzero"`
	New  jsontext.Value `json:"new,omitzero"`
}

// A pair is one entry before and after. Either may be nil.
type pair struct{ old, now *entry }

type entryKey struct{ identifier, typ, version string }

// pairEntries matches entries by identifier, and where several share one, by
// as much of type and version as is left. The order is that of now, and then
// what was removed.
func pairEntries(before, now *view) []pair {
	pairs := make([]pair, len(now.entries))
	for i, e := range now.entries {
		pairs[i].now = e
	}
	if before == nil {
		return pairs
	}
	taken := map[*entry]bool{}
	for _, key := range []func(e *entry) entryKey{
		func(e *entry) entryKey { return entryKey{e.Identifier(), e.Type(), e.Version()} },
		func(e *entry) entryKey { return entryKey{e.Identifier(), e.Type(), ""} },
		func(e *entry) entryKey { return entryKey{e.Identifier(), "", e.Version()} },
		func(e *entry) entryKey { return entryKey{e.Identifier(), "", ""} },
	} {
		free := map[entryKey][]*entry{}
		for _, e := range before.entries {
			if !taken[e] {
				free[key(e)] = append(free[key(e)], e)
			}
		}
		for i, p := range pairs {
			if list := free[key(p.now)]; p.old == nil && len(list) > 0 {
				pairs[i].old, free[key(p.now)], taken[list[0]] = list[0], list[1:], true
			}
		}
	}
	for _, e := range before.entries {
		if !taken[e] {
			pairs = append(pairs, pair{old: e})
		}
	}
	return pairs
}

func (a *Auditor) changes(ctx context.Context, before, now *view, pairs []pair) ([]Change, error) {
	all := make([]Change, 1+len(pairs))
	if before != nil {
		all[0] = Change{Kind: Changed, Members: diff(quietRoot(before.root), quietRoot(now.root))}
	}
	err := parallel.Try(ctx, len(pairs), blobWorkers, func(i int) (err error) {
		all[1+i], err = a.change(ctx, pairs[i])
		return err
	})
	var changes []Change
	for _, c := range all {
		if c.Kind == Added || c.Kind == Removed || len(c.Members) > 0 {
			changes = append(changes, c)
		}
	}
	return changes, err
}

func (a *Auditor) change(ctx context.Context, p pair) (Change, error) {
	switch {
	case p.old == nil:
		return p.now.change(Added, diff("{}", p.now.quiet())), nil
	case p.now == nil:
		return p.old.change(Removed, diff(p.old.quiet(), "{}")), nil
	}
	c := p.now.change(Changed, diff(p.old.quiet(), p.now.quiet()))
	if p.old.Digest() == p.now.Digest() {
		return c, nil
	}
	old, err := a.artifactJSON(ctx, p.old.Entry)
	if err != nil {
		return Change{}, err
	}
	now, err := a.artifactJSON(ctx, p.now.Entry)
	if old != "" && now != "" {
		c.Artifact = diff(old, now)
	}
	return c, err
}

func (e *entry) change(kind ChangeKind, members []Member) Change {
	return Change{Kind: kind, Identifier: e.name(), Version: e.Version(), Members: members}
}

// name falls back on the place of an entry that is too malformed to have one.
func (e *entry) name() string {
	if e.Identifier() == "" {
		return e.Pointer()
	}
	return e.Identifier()
}

func diff(old, now jsondoc.Value) []Member {
	raw := func(v jsondoc.Value) jsontext.Value {
		if v == "" {
			return nil
		}
		return jsontext.Value(v)
	}
	var members []Member
	for _, c := range jsondoc.Diff(old, now) {
		members = append(members, Member{c.Pointer, raw(c.Old), raw(c.New)})
	}
	return members
}
