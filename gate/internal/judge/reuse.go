package judge

import (
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// A refresh makes every request and every decision of a first pass, but is spared two things. A
// server that says "not modified" sends no body, and the last refresh's answer takes its place. And
// what follows from bytes and keys alone is taken from the last evidence, wherever those are the same.

// longestRevalidation bounds how long a server that wrongly says "not modified" can hide a change.
const longestRevalidation = time.Hour

// lastAnswers are those that the last refresh of a source got.
type lastAnswers struct {
	// archive is nil before the first refresh, and while a refresh has it.
	archive *fetch.Archive
	// downloadedAt is the start of the last refresh that made no conditional request.
	downloadedAt time.Time
	// transient is how many outages and mismatches the last refresh met.
	transient int
}

// takeAnswers returns a source's last answers, which are then the caller's to close.
func (t *Tracker) takeAnswers(name string) lastAnswers {
	t.mu.Lock()
	defer t.mu.Unlock()
	rec := t.byName[name]
	last := rec.answers
	rec.answers.archive = nil
	return last
}

// keepAnswers hands the answers of a refresh to the next.
func (t *Tracker) keepAnswers(name string, answers lastAnswers) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rec := t.byName[name]
	rec.answers.archive.Close()
	rec.answers = answers
}

// next returns the answers of a refresh that records into archive, and has that revalidate those of a if it may.
func (a lastAnswers) next(archive *fetch.Archive, started time.Time) lastAnswers {
	age := started.Sub(a.downloadedAt)
	if a.archive == nil || age < 0 || age >= longestRevalidation {
		return lastAnswers{archive: archive, downloadedAt: started}
	}
	archive.Revalidate(a.archive)
	return lastAnswers{archive: archive, downloadedAt: a.downloadedAt}
}

// after returns the answers of a refresh that has ended. A new mismatch may come from
// a wrong "not modified", so the refresh that follows one downloads everything.
func (a lastAnswers) after(last lastAnswers, refresh Refresh) lastAnswers {
	a.transient = len(refresh.Transient)
	if a.transient > last.transient {
		a.downloadedAt = time.Time{}
	}
	return a
}

// A precedent is the last evidence of a source, by what a refresh looks for in it. The zero value has nothing.
type precedent struct {
	*Evidence
	manifests []*catalog.Manifest
	byName    map[string]*Document
}

func precedentOf(ev *Evidence) precedent {
	if ev == nil {
		return precedent{}
	}
	p := precedent{Evidence: ev, byName: map[string]*Document{}}
	for _, d := range ev.documents {
		p.byName[d.Name] = d
		if !d.node.IsInline() {
			p.manifests = append(p.manifests, d.node.Manifest)
		}
	}
	return p
}

// home returns the precedent for the lookup of a publisher.
func (p precedent) home(publisher string) precedent {
	if p.Evidence == nil {
		return precedent{}
	}
	return precedentOf(p.homes[publisher])
}

// entriesOf returns the entries of the last evidence that d has again, in the very manifest and under the same rules.
func (p precedent) entriesOf(d *Document) []*Entry {
	last := p.byName[d.Name]
	if last == nil || p.judge != d.Evidence.judge || last.node.Manifest != d.node.Manifest {
		return nil
	}
	return last.Entries
}

// verified returns the last verification of the manifest that had a name, or nil.
func (p precedent) verified(name string) *verify.Result {
	if d := p.byName[name]; d != nil {
		return d.verified
	}
	return nil
}
