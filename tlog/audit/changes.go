package audit

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A ChangeKind says what became of an entry.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// A Change is what differs in one entry, nested ones included. What any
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
	// Omitted counts the members that differ too, but are past a limit.
	Omitted int `json:"omitted,omitempty"`
}

// A Member is one value that differs. Old or New is empty where it was added or
// removed.
type Member struct {
	// Path is a JSON pointer, but for naming an element of trustManifests by
	// its contributor.
	Path string          `json:"path"`
	Old  json.RawMessage `json:"old,omitzero"`
	New  json.RawMessage `json:"new,omitzero"`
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
	// Nothing is known of the entries of a manifest that could not be opened.
	unknown := map[string]bool{}
	for _, name := range now.unopened {
		unknown[name] = true
	}
	for _, e := range before.entries {
		if !taken[e] && !e.liesIn(unknown) {
			pairs = append(pairs, pair{old: e})
		}
	}
	return pairs
}

func (a *Auditor) changes(ctx context.Context, before, now *view, pairs []pair) ([]Change, error) {
	const batchSize = 64
	var changes []Change
	// Each kind has its own room, so that new entries crowd out no edit.
	rooms := map[ChangeKind]*room{Added: {}, Removed: {}, Changed: {}}
	keep := func(c Change) {
		if c.Kind != Changed || len(c.Members)+len(c.Artifact) > 0 {
			c.Members, c.Artifact = rooms[c.Kind].fit(c.Members, &c.Omitted), rooms[c.Kind].fit(c.Artifact, &c.Omitted)
			changes = append(changes, c)
		}
	}
	if before != nil {
		c := Change{Kind: Changed}
		c.Members = diff(quietRoot(before.root), quietRoot(now.root), &c.Omitted)
		keep(c)
	}
	for batch := range slices.Chunk(pairs, batchSize) {
		found := make([]Change, len(batch))
		err := parallel.Try(ctx, len(batch), blobWorkers, func(i int) (err error) {
			found[i], err = a.change(ctx, batch[i])
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, c := range found {
			keep(c)
		}
	}
	return changes, nil
}

// A room bounds the members that one release lists: many entries may pin the
// same large artifact.
type room struct{ members, bytes int }

// fit returns the members that there is room for, and counts the rest.
func (r *room) fit(members []Member, omitted *int) []Member {
	const maxBytes = 16 << 20
	for i, m := range members {
		if r.members == limit.ReleaseChanges.Max || r.bytes >= maxBytes {
			*omitted += len(members) - i
			return append([]Member(nil), members[:i]...)
		}
		r.members++
		r.bytes += len(m.Path) + len(m.Old) + len(m.New)
	}
	return members
}

func (a *Auditor) change(ctx context.Context, p pair) (Change, error) {
	switch {
	case p.old == nil:
		return p.now.change(Added, "{}", p.now.quiet()), nil
	case p.now == nil:
		return p.old.change(Removed, p.old.quiet(), "{}"), nil
	case p.old.stored() && p.now.stored():
		// Their entries are compared by themselves, and a renewal changes the digest.
		c := p.now.change(Changed, p.old.quiet().Without("digest"), p.now.quiet().Without("digest"))
		c.Artifact = diff(quietRoot(p.old.child), quietRoot(p.now.child), &c.Omitted)
		return c, nil
	}
	c := p.now.change(Changed, p.old.quiet(), p.now.quiet())
	if p.old.Digest() == p.now.Digest() {
		return c, nil
	}
	old, err := a.artifactJSON(ctx, p.old.Entry)
	if err != nil {
		return Change{}, err
	}
	now, err := a.artifactJSON(ctx, p.now.Entry)
	if old != "" && now != "" {
		c.Artifact = diff(old, now, &c.Omitted)
	}
	return c, err
}

// artifactJSON returns a pinned artifact, if the log has it and it is JSON.
func (a *Auditor) artifactJSON(ctx context.Context, e *catalog.Entry) (jsondoc.Value, error) {
	data, err := a.artifact(ctx, e)
	doc, _ := jsondoc.Parse(data) // other bytes are compared by digest alone
	return doc.Root, err
}

func (e *entry) change(kind ChangeKind, old, now jsondoc.Value) Change {
	c := Change{Kind: kind, Identifier: e.name(), Version: e.Version()}
	c.Members = diff(old, now, &c.Omitted)
	return c
}

// name falls back on the place of an entry that is too malformed to have one.
func (e *entry) name() string {
	if e.Identifier() == "" {
		return e.Pointer()
	}
	return e.Identifier()
}

func diff(old, now jsondoc.Value, omitted *int) []Member {
	raw := func(v jsondoc.Value) json.RawMessage {
		if v == "" {
			return nil
		}
		return json.RawMessage(v)
	}
	var members []Member
	for _, c := range jsondoc.Diff(old, now) {
		if *omitted += c.More; c.More == 0 {
			members = append(members, Member{c.Pointer, raw(c.Old), raw(c.New)})
		}
	}
	return members
}
