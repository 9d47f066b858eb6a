package judge

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/verify"
)

// A walk checks the proofs and signatures of one root manifest, and of those nested in it.
type walk struct {
	*gathering
	root *Document
	// links holds the tasks of the entries that are nested manifests.
	links map[*tree.Entry]*task
	// known decides on the links of the level that was visited last.
	known *decider
}

func (g *gathering) walk(ctx context.Context, root rootManifest) *Document {
	w := &walk{gathering: g, links: map[*tree.Entry]*task{}}
	w.root = &Document{at: root.location, verifiedAs: verify.Source{Domain: g.evidence.Domain}}
	walker := tree.Walker{
		Visit: w.visit,
		Skip:  func(link *tree.Entry) error { return w.obstacle(ctx, w.links[link]) },
		Fetch: func(ctx context.Context, link *tree.Entry) ([]byte, error) { return w.links[link].fetchNested(ctx) },
	}
	walker.Walk(ctx, root.name, root.manifest)
	return w.root
}

// steps counts two for each entry: its signatures, and all the rest.
type steps struct {
	report        func(done, total int)
	done, entries atomic.Int64
}

func (s *steps) take() {
	if s.report != nil {
		s.report(int(s.done.Add(1)/2), int(s.entries.Load()))
	}
}

// visit checks the proofs and signatures of one level. It requests nothing
// from the hosts that the level's entries name.
func (w *walk) visit(ctx context.Context, level []*tree.Document) {
	documents := make([]*Document, len(level))
	tasks := make([][]*task, len(level))
	parallel.Each(len(level), parallel.Network, func(i int) {
		documents[i], tasks[i] = w.verify(ctx, level[i])
	})

	// The documents are taken in order, so that every run records the same snapshots.
	ev := w.evidence
	var entries []*Entry
	for i, d := range documents {
		if d == nil {
			continue
		}
		ev.documents = append(ev.documents, d)
		w.observe(ctx, d)
		entries = append(entries, d.Entries...)
		w.tasks = append(w.tasks, tasks[i]...)
		for _, t := range tasks[i] {
			if w.Policy != nil {
				ev.byIdentifier[t.Identifier] = append(ev.byIdentifier[t.Identifier], t.Entry)
			}
			w.search.note(t.Entry)
			if t.node.IsNested() {
				w.links[t.node], d.links = t, append(d.links, t.Entry)
			}
		}
	}
	w.history.consult(ctx, ev, entries)
	w.known = w.newDeciderSoFar()
}

// verify returns the document for a node, and a task for each of its entries.
// It returns nil if the node's link turns out to be invalid.
func (w *walk) verify(ctx context.Context, node *tree.Document) (*Document, []*task) {
	d := w.root
	var parent *verify.Result
	if node.Link != nil {
		link := w.links[node.Link]
		link.complete(ctx) // one of its attestations may not match
		if link.verdict.Status == verify.Invalid {
			return nil, nil
		}
		d = &Document{Link: link.Entry, at: location{name: node.Name}}
		if !node.IsInline() {
			d.at = w.servedAt(node.Name, node.Name)
		}
		link.Nested, parent = d, link.siblings
	}
	d.Evidence, d.Name, d.Route, d.node = w.evidence, d.at.name, d.at.route, node

	hasOwnProof := false
	if w.Log != nil {
		d.Log, hasOwnProof = w.prove(ctx, d)
	}
	if d.isLogged() {
		d.verifiedAs.LoggedAt, d.verifiedAs.WitnessedAt = d.Log.Time, d.Log.witnessedAt
		d.verifiedAs.LoggedUnder = d.Log.host
	}
	src := d.verifiedAs
	src.Parent, src.Earlier, src.Progress = parent, w.precedent.verified(d.Name), w.steps.take
	if w.selects != nil {
		src.Select = func(e *catalog.Entry) bool { return e.IsNested() || w.selects(d, e) }
	}
	w.steps.entries.Add(int64(len(node.Listed)))
	result := w.verifier.Signatures(ctx, node.Manifest, src)

	d.verified, d.Snapshot = result, result.Snapshot()
	d.namedURL, d.namedLog = claims.ManifestURL(node.Manifest), d.findNamedLog()
	d.withdrawn = ownWithdrawals(node.Manifest, d.claimedSigner())
	d.withdrawals = indexWithdrawals(d.withdrawn)
	d.succession = w.findSuccession(ctx, d)
	return d, w.newTasks(d, result, hasOwnProof)
}

func (w *walk) newTasks(d *Document, result *verify.Result, hasOwnProof bool) []*task {
	// A publisher watches only its own host's history, so only that counts as logged.
	loggedBySnapshot, loggedByLink := "", d.loggedByLink()
	if hasOwnProof && d.isLogged() {
		loggedBySnapshot = d.signer()
	}

	verified := result.Entries()
	tasks := make([]*task, len(verified))
	d.Entries = make([]*Entry, len(verified))
	nodes, last := d.node.Listed, w.precedent.entriesOf(d)
	for i, v := range verified {
		claimed := v.Claimed()
		for nodes[0].Entry != claimed {
			nodes = nodes[1:] // the query did not select it
		}
		e := &Entry{Identifier: claimed.Identifier(), Type: claimed.Type(), Version: claimed.Version(), Document: d}
		e.Verified, e.verdict, e.readAs = v, v.Verdict(), w.typeOf(claimed)
		publisher := claimed.Publisher()
		e.IsLogged = publisher != "" && (publisher == loggedBySnapshot || publisher == loggedByLink)
		d.Entries[i] = e
		tasks[i] = &task{Entry: e, gathering: w.gathering, node: nodes[0], siblings: result}
		if i < len(last) && last[i].Claimed() == claimed {
			tasks[i].last = last[i]
		}
	}
	return tasks
}

// errNotWanted is no fault of a nested manifest, and hides nothing that was asked for.
var errNotWanted = errors.New("the search needs nothing from it")

// A refusedLink says why a nested manifest is not opened, where that is an answer and no outage.
type refusedLink string

func (r refusedLink) Error() string { return string(r) }

// obstacle says why a nested manifest is not to be opened. One whose standing is
// unknown is opened, since it may remove or withdraw an entry.
func (w *walk) obstacle(ctx context.Context, link *task) error {
	if link == nil {
		return refusedLink("the manifest that lists it was dropped")
	}
	if standing := w.known.standing(link.Entry); standing.result == fail {
		return refusedLink(standing.message())
	}
	if w.Policy != nil {
		if err := w.policyObstacle(link.Entry); err != nil {
			return err
		}
	}
	if link.verdict.Status == verify.Invalid {
		return refusedLink("its entry is invalid")
	}
	if w.search != nil && w.search.isComplete() && w.search.hitFor(link.Document, link.Claimed()) == nil {
		return errNotWanted
	}
	if link.Claimed().Data() != "" {
		link.readArtifact(ctx, keepNone) // it may not match its digest
		return link.Artifact.Err
	}
	return nil
}

func (j *Judge) policyObstacle(link *Entry) error {
	d := link.Document
	if rule, excluded := j.Policy.Excludes(link.Claimed()); excluded {
		return refusedLink(fmt.Sprintf("the deny rule %s matches", rule))
	}
	switch {
	case link.isAheadOfClock():
		return errors.New("its link is dated ahead of this machine's clock")
	case d.LacksProof() && d.Log.Status == verify.Inconclusive && link.Claimed().URL() == "":
		return nil // an inline manifest takes no request, and may show a removal
	case d.LacksProof() && d.Log.Status == verify.Inconclusive:
		return errors.New("the proof of the manifest that lists it is unavailable")
	case d.Snapshot.Status == verify.Invalid || d.LacksProof():
		return refusedLink("the manifest that lists it is refused")
	}
	return nil
}
