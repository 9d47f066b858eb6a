package judge

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A restart neither ends a grace nor renews it. After each refresh, a Tracker
// shelves the answers on which it still allows entries, and a list of those entries.
// If the first refresh of the next process does not confirm them all, it gathers
// from those answers, with every check. What is listed and still allowed is earlier evidence.

// shelfLife is how long evidence that no process uses stays on its shelf, beside its grace.
const shelfLife = 7 * 24 * time.Hour

// A shelving is the part of one refresh that concerns the shelf of its source.
type shelving struct {
	shelf   state.Shelf
	archive *fetch.Archive
	// batches are those that an earlier process left. Only a first refresh has any.
	isFirst  bool
	batches  []state.Batch
	restored []*allowance
	// errs holds what went wrong. That can only cost a grace.
	errs []error
}

func newShelving(shelf state.Shelf, isFirst bool) *shelving {
	s := &shelving{shelf: shelf, archive: fetch.NewArchive(shelf.Folder()), isFirst: isFirst}
	if isFirst {
		batches, err := shelf.Read()
		s.batches, s.errs = batches, []error{err}
	}
	return s
}

// name gives ev the name of the archive that it was gathered into.
func (s *shelving) name(ev *Evidence) {
	if s.shelf.IsZero() {
		return
	}
	name, err := state.ArchiveName(s.archive)
	if err != nil {
		s.errs = append(s.errs, err)
		return
	}
	ev.archive = name
}

// finish shelves the batches that follow ev, and returns a warning for each thing that went wrong.
func (s *shelving) finish(ctx context.Context, ev *Evidence, batches []state.Batch) (warnings []string) {
	for _, err := range append(s.errs, s.shelf.Write(ctx, batches, ev.archive, s.archive)) {
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("%s gets no grace across a restart: %v", ev.Name, err))
		}
	}
	return warnings
}

func (r release) hash() string {
	return text.Hash(r.identifier, r.version, string(r.typ), r.artifact)
}

// restore adds the shelved entries to g's earlier evidence, unless the source has confirmed them all.
func (g *gathering) restore(ctx context.Context) {
	s := g.shelving
	if s == nil || len(s.batches) == 0 {
		return
	}
	isConfirmed := map[string]bool{}
	for e := range g.evidence.entries() {
		// A copy is confirmed only by its publisher, and a setting only with all the others.
		isConfirmed[e.release().hash()] = e.isConfirmed() && !e.isSignedCopy() && g.Settings == nil
	}
	s.restored = nil
	for _, batch := range s.batches {
		if slices.ContainsFunc(batch.Releases, func(hash string) bool { return !isConfirmed[hash] }) {
			s.restored = append(s.restored, g.replay(ctx, batch)...)
		}
	}
	if len(s.restored) > 0 {
		g.earlier = evidenceOf(s.restored, g.homes)
		g.history.consult(ctx, g.evidence, g.earlier)
		g.lookUpHomes(ctx)
	}
}

// replay returns the allowances of a batch that still hold.
func (g *gathering) replay(ctx context.Context, batch state.Batch) (restored []*allowance) {
	s := g.shelving
	graceEnd := lapse.Earliest(batch.GraceFrom, g.started).Add(g.Grace)
	if hasLapsed(graceEnd, calendar()) {
		return nil
	}
	file, err := s.shelf.Open(batch)
	if err != nil {
		s.errs = append(s.errs, err)
		return nil
	}
	defer file.Close()

	// A source that hangs may have used up the time of the refresh.
	answers := fetch.Replay{Open: func(member string) (io.ReadCloser, error) { return file.Open(member) }}
	ctx = answers.Begin(context.WithoutCancel(ctx))
	h := &history{Judge: g.Judge, state: g.history.state, visit: new(visit), isReplay: true}
	// A broken release of the settings is a newer snapshot too. While it is served, it ends no grace.
	mayBeOld := g.Settings != nil && g.evidence.hasNewestSnapshot()
	ev := g.gather(ctx, h, query{Source: g.Source, selects: g.selects, homes: g.homes, mayBeOld: mayBeOld})
	ev.archive = batch.Archive

	wasAllowed := map[string]bool{}
	for _, hash := range batch.Releases {
		wasAllowed[hash] = true
	}
	for _, r := range g.newDecider(h.state, []*record{{Evidence: ev}}, g.Verify.Now()).decideAll() {
		if allowed, isAllowed := r.Allowed(); isAllowed && wasAllowed[r.release().hash()] {
			restored = append(restored, &allowance{Allowed: allowed, graceEnd: graceEnd})
		}
	}
	return restored
}

// batches returns what rec allows, by the refresh that it rests on.
func (rec *record) batches(grace time.Duration) []state.Batch {
	var batches []state.Batch
	for _, a := range rec.allowances() {
		archive := a.found.Document.Evidence.archive
		if a.refused != nil || archive == "" {
			continue
		}
		from := rec.due
		if !a.graceEnd.IsZero() {
			from = a.graceEnd.Add(-grace)
		}
		i := slices.IndexFunc(batches, func(b state.Batch) bool { return b.Archive == archive && b.GraceFrom.Equal(from) })
		if i < 0 {
			i, batches = len(batches), append(batches, state.Batch{Archive: archive, GraceFrom: from.UTC()})
		}
		batches[i].Releases = append(batches[i].Releases, a.found.release().hash())
	}
	return batches
}
