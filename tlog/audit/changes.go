package audit

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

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

// listChanges compares a record with the one before, which may be nil.
func listChanges(ctx context.Context, before, now *view) ([]Change, error) {
	const batchSize = 64
	var changes []Change
	// Each kind has its own room, so that new entries crowd out no edit.
	rooms := map[ChangeKind]*room{Added: {}, Removed: {}, Changed: {}}
	keep := func(c Change) {
		if c.Kind == Changed && len(c.Members)+len(c.Artifact) == 0 {
			return
		}
		c.Members = rooms[c.Kind].fit(c.Members, &c.Omitted)
		c.Artifact = rooms[c.Kind].fit(c.Artifact, &c.Omitted)
		changes = append(changes, c)
	}
	if before != nil {
		c := Change{Kind: Changed}
		c.Members = diff(stableRoot(jsondoc.Of(before.manifest)), stableRoot(jsondoc.Of(now.manifest)), &c.Omitted)
		keep(c)
	}
	for batch := range slices.Chunk(pairEntries(before, now), batchSize) {
		found := make([]Change, len(batch))
		err := parallel.Try(ctx, len(batch), blobWorkers, func(i int) (err error) {
			found[i], err = batch[i].change(ctx, before, now)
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

func (p pair) change(ctx context.Context, before, now *view) (Change, error) {
	switch {
	case p.old == nil:
		return p.now.change(Added, "{}", p.now.stable()), nil
	case p.now == nil:
		return p.old.change(Removed, p.old.stable(), "{}"), nil
	case p.old.isStored() && p.now.isStored():
		// Their entries are compared by themselves, and a renewal changes the digest.
		c := p.now.change(Changed, p.old.stable().Without("digest"), p.now.stable().Without("digest"))
		c.Artifact = diff(stableRoot(jsondoc.Of(p.old.Nested)), stableRoot(jsondoc.Of(p.now.Nested)), &c.Omitted)
		return c, nil
	}
	c := p.now.change(Changed, p.old.stable(), p.now.stable())
	if before.blobOf(p.old.Entry.Entry) == now.blobOf(p.now.Entry.Entry) {
		return c, nil
	}
	oldArtifact, err := before.artifactJSON(ctx, p.old)
	if err != nil {
		return Change{}, err
	}
	newArtifact, err := now.artifactJSON(ctx, p.now)
	if oldArtifact != "" && newArtifact != "" {
		c.Artifact = diff(oldArtifact, newArtifact, &c.Omitted)
	}
	return c, err
}

// artifactJSON returns an artifact, if the log has it and it is JSON.
func (v *view) artifactJSON(ctx context.Context, e *entry) (jsondoc.Value, error) {
	data, err := v.artifact(ctx, e.Entry.Entry)
	doc, _ := jsondoc.Parse(data) // other bytes are compared by digest alone
	return doc.Root, err
}

func (e *entry) change(kind ChangeKind, old, now jsondoc.Value) Change {
	// Copied, or a report would keep each whole manifest in memory.
	c := Change{Kind: kind, Identifier: strings.Clone(name(e.Entry)), Version: strings.Clone(e.Version())}
	c.Members = diff(old, now, &c.Omitted)
	return c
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
		*omitted += c.More
		if c.More == 0 {
			members = append(members, Member{strings.Clone(c.Pointer), raw(c.Old), raw(c.New)})
		}
	}
	return members
}
