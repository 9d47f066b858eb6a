package judge

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/verify"
)

// A walk judges one root manifest and those nested in it.
type walk struct {
	*Judge
	outcome  *Outcome
	history  *history
	progress func(done, total int)

	root  *Document
	tasks []*task
	// links holds the tasks of the entries that are nested manifests.
	links map[*tree.Entry]*task
	// steps counts two for each entry: its signatures, and all the rest.
	steps, entries atomic.Int64
}

func (w *walk) run(ctx context.Context, root found) *Document {
	w.root = &Document{at: root.location}
	w.links = map[*tree.Entry]*task{}
	walker := tree.Walker{
		Visit: w.visit,
		Skip:  func(link *tree.Entry) error { return w.obstacle(ctx, w.links[link]) },
		Fetch: func(ctx context.Context, link *tree.Entry) ([]byte, error) { return w.links[link].fetchNested(ctx) },
	}
	walker.Walk(ctx, root.name, root.manifest)

	// Only now is it known what the whole tree withdraws.
	bars := w.history.newBars()
	for e := range w.root.all() {
		w.bar(ctx, e, bars)
	}
	parallel.Each(len(w.tasks), parallel.Network, func(i int) { w.tasks[i].settle(ctx) })
	return w.root
}

func (w *walk) step() {
	if w.progress != nil {
		w.progress(int(w.steps.Add(1)/2), int(w.entries.Load()))
	}
}

// visit checks the proofs and signatures of one level. It requests nothing
// from the hosts that the level's entries name.
func (w *walk) visit(ctx context.Context, level []*tree.Document) {
	documents := make([]*Document, len(level))
	tasks := make([][]*task, len(level))
	parallel.Each(len(level), parallel.Network, func(i int) {
		documents[i], tasks[i] = w.check(ctx, level[i])
	})

	// In order, so that the same manifests are found outdated on every run.
	bars := w.history.newBars()
	for _, d := range documents {
		if d != nil {
			w.history.admit(d)
		}
	}
	for i := range level {
		w.tasks = append(w.tasks, tasks[i]...)
		for _, t := range tasks[i] {
			if t.node.IsNested() {
				w.links[t.node] = t
				w.bar(ctx, t.Entry, bars)
			}
		}
		for _, t := range tasks[i] {
			w.outcome.search.note(t.Entry)
		}
	}
}

// check returns the document for a node, and a task for each of its entries.
// It returns nil if the node's link turns out to be invalid.
func (w *walk) check(ctx context.Context, node *tree.Document) (*Document, []*task) {
	d := w.root
	src := verify.Source{Domain: w.outcome.Domain, Progress: w.step}
	if node.Link != nil {
		link := w.links[node.Link]
		link.settle(ctx) // one of its attestations may not match
		if link.Verdict.Status == verify.Invalid {
			return nil, nil
		}
		d = &Document{Link: link.Entry, at: location{name: node.Name}}
		if !node.IsInline() {
			d.at = w.servedAt(node.Name, node.Name)
		}
		link.Nested = d
		src.Domain, src.Parent = "", link.siblings
	}
	d.Outcome, d.Name, d.Route, d.node = w.outcome, d.at.name, d.at.route, node

	hasOwnProof := false
	if w.Log != nil {
		d.Log, hasOwnProof = w.prove(ctx, d)
	}
	if d.isLogged() {
		src.LoggedAt, src.WitnessedAt, src.LoggedUnder = d.Log.Time, d.Log.witnessedAt, d.Log.host
	}
	if search := w.outcome.search; search != nil {
		src.Select = func(e *catalog.Entry) bool { return e.IsNested() || search.hitFor(d, e) != nil }
	}
	w.entries.Add(int64(len(node.Listed)))
	result := w.verifier.Signatures(ctx, node.Manifest, src)
	d.Snapshot = result.Snapshot()
	d.isTrusted = w.trusts(d)
	return d, w.newTasks(d, result, hasOwnProof)
}

func (w *walk) newTasks(d *Document, result *verify.Result, hasOwnProof bool) []*task {
	common := w.inputFor(d)
	// A publisher watches only its own host's history, so only that counts as logged.
	loggedBySnapshot, loggedByLink := "", d.loggedByLink()
	if hasOwnProof && d.isLogged() {
		loggedBySnapshot = d.signer()
	}

	verified := result.Entries()
	tasks := make([]*task, len(verified))
	d.Entries = make([]*Entry, len(verified))
	nodes := d.node.Listed
	for i, v := range verified {
		claimed := v.Claimed()
		for nodes[0].Entry != claimed {
			nodes = nodes[1:] // a search judges only some
		}
		e := &Entry{Identifier: claimed.Identifier(), Type: claimed.Type(), Version: claimed.Version(), Document: d}
		e.Input = common
		e.Input.Entry = v
		publisher := claimed.Publisher()
		e.Input.Logged = publisher != "" && (publisher == loggedBySnapshot || publisher == loggedByLink)
		d.Entries[i] = e
		tasks[i] = &task{Entry: e, walk: w, node: nodes[0], siblings: result}
	}
	return tasks
}

// errNotWanted is no fault of a nested manifest, and hides nothing that was asked for.
var errNotWanted = errors.New("the search needs nothing from it")

// A refusedLink says why a nested manifest is not opened, where that is an answer and no outage.
type refusedLink string

func (r refusedLink) Error() string { return string(r) }

// obstacle says why a nested manifest is not to be opened.
func (w *walk) obstacle(ctx context.Context, link *task) error {
	switch {
	case link == nil:
		return refusedLink("the manifest that lists it was dropped")
	case link.Barred:
		return refusedLink(link.Verdict.Message)
	case link.Input.Entry.Verdict().Status == verify.Invalid:
		return refusedLink("its entry is invalid")
	}
	d := link.Document
	if w.Policy != nil {
		if rule, excluded := w.Policy.Excludes(link.Claimed()); excluded {
			return refusedLink(fmt.Sprintf("the deny rule %s matches", rule))
		}
		if d.LacksProof() && d.Log.Status == verify.Inconclusive {
			return errors.New("the proof of the manifest that lists it is unavailable")
		}
		if d.Snapshot.Status == verify.Invalid || d.LacksProof() {
			return refusedLink("the manifest that lists it is refused")
		}
	}
	if search := w.outcome.search; search != nil && search.isComplete() && search.hitFor(d, link.Claimed()) == nil {
		return errNotWanted
	}
	if link.Claimed().Data() != "" {
		link.readArtifact(ctx, keepNone) // it may not match its digest
		return link.Input.Artifact.Err
	}
	return nil
}
