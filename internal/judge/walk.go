package judge

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A walk judges one manifest and those nested in it, level by level, so that
// the limits cut off the same manifests on every run.
type walk struct {
	*Judge
	// search, if set, narrows the walk to what a registry named.
	search *wanted

	opened      int
	size        treeSize
	retained    atomic.Int64
	done, total atomic.Int64
}

func (w *walk) run(ctx context.Context, root *Document) {
	for level := []*Document{root}; len(level) > 0; {
		parallel.Each(len(level), parallel.Network, func(i int) { w.signatures(ctx, level[i]) })
		var entries []*Entry
		for _, d := range level {
			entries = append(entries, d.entries...)
		}
		w.search.note(entries)
		open := make([]bool, len(entries))
		for i, e := range entries {
			open[i] = e.Claimed().IsNested() && w.mayOpen(e)
		}
		parallel.Each(len(entries), parallel.Network, func(i int) {
			w.settle(ctx, entries[i], open[i])
			w.step()
		})
		level = nil
		for _, e := range entries {
			if e.child != nil {
				level = append(level, e.child)
			}
		}
	}
}

// step reports half an entry: its signatures, or all the rest.
func (w *walk) step() {
	if w.Progress != nil {
		w.Progress(int(w.done.Add(1)/2), int(w.total.Load()))
	}
}

// signatures checks a document's proof and signatures, and requests nothing
// from the hosts that its entries name.
func (w *walk) signatures(ctx context.Context, d *Document) {
	w.total.Add(int64(len(d.src.Manifest.Entries())))
	src := verify.Source{Domain: d.src.Domain, Progress: w.step}
	if d.parent != nil {
		src.Parent = d.parent.doc.result
	}
	if w.search != nil {
		src.Select = func(e *catalog.Entry) bool { return e.IsNested() || w.search.wants(d, e) }
	}
	ownProof := w.Log != nil && w.prove(ctx, d)
	if d.logged() {
		src.LoggedAt, src.WitnessedAt = d.Log.Time, d.witnessedAt
	}
	d.result = w.verifier.Signatures(ctx, d.src.Manifest, src)

	snapshot := d.result.Snapshot()
	d.Source, d.Route, d.Snapshot = d.src.Name, d.src.Route, Snapshot{snapshot.Verdict, snapshot.Signer}
	if ownProof && snapshot.Status == verify.Verified {
		d.loggedFor = append(d.loggedFor, hostOf(snapshot))
	}
	for _, v := range d.result.Entries() {
		d.entries = append(d.entries, &Entry{doc: d, Input: policy.Input{
			Entry: v, Logged: slices.Contains(d.loggedFor, v.Claimed().Publisher()), Enclosing: d.enclosing,
			Lock: w.Lock, AllowUnpinned: w.Verify.AllowUnpinned,
		}})
	}
}

// settle makes the remaining checks of an entry, and records its outcome.
func (w *walk) settle(ctx context.Context, e *Entry, open bool) {
	if open {
		w.open(ctx, e)
	}
	var d policy.Decision
	if w.Policy != nil {
		d = w.decide(ctx, e)
	} else {
		w.complete(ctx, e)
	}
	if e.Input.Entry.Verdict().Status == verify.Invalid {
		e.child = nil
	}
	if e.record(); w.Policy != nil {
		e.decided(d)
	}
	if a := e.Input.Artifact; a != nil && w.Pin == nil {
		if !w.keeps(e) || !e.Allowed() {
			w.release(a)
		}
		e.Artifact = a.Content
	}
}

// complete makes every check that is left.
func (w *walk) complete(ctx context.Context, e *Entry) {
	v := e.Input.Entry
	switch {
	case e.Claimed().IsNested():
		for i := range v.Attestations() {
			w.verifier.CheckAttestation(ctx, v, i)
		}
	case w.Pin != nil && !w.Pin(e.Claimed()):
	case w.Pin != nil && v.Verdict().Status == verify.Unsigned:
		w.readArtifact(ctx, e, false)
	default:
		w.verifier.Complete(ctx, v)
	}
}

// decide makes the checks that the policy asks for, until it has decided.
func (w *walk) decide(ctx context.Context, e *Entry) policy.Decision {
	if w.Log != nil && !e.doc.logged() {
		return refusal(policy.NotLogged, "the manifest has no verified log proof: "+e.doc.Log.Message)
	}
	for {
		e.Input.Now = w.Verify.Now()
		d := w.Policy.Decide(e.Input)
		switch pending := d.CheckArtifact || len(d.CheckAttestations) > 0; {
		case e.unopened.Status != "" && (d.Allow || pending):
			return refusal(policy.NotVerified, e.unopened.Message)
		case len(d.CheckAttestations) > 0:
			for _, i := range d.CheckAttestations {
				w.verifier.CheckAttestation(ctx, e.Input.Entry, i)
			}
		case e.Input.Artifact == nil && (d.CheckArtifact || d.Allow && w.keeps(e) && e.Claimed().Data() != ""):
			w.readArtifact(ctx, e, w.keeps(e))
		case pending || d.Allow && e.Input.Artifact != nil && e.Input.Artifact.Err != nil:
			return refusal(policy.NotVerified, "the artifact could not be read: "+e.Input.Artifact.Err.Error())
		default:
			return d
		}
	}
}

func (w *walk) keeps(e *Entry) bool { return w.Keep != nil && w.Keep(e.Claimed()) }

func refusal(reason policy.Reason, message string) policy.Decision {
	return policy.Decision{Rule: "default", Reason: reason, Message: message}
}
