package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// largeManifest is the size from which manifests are worked on one at a time.
// That work can take many times their size in memory.
const largeManifest = 512 << 10

// A replay judges a host's records in order, each against those before it.
type replay struct {
	*Auditor
	host      *hostState
	publisher *publisher
	// served is [hostState.Endpoints], or nil.
	served map[string][]string
	// reportFrom is the first index whose records are listed. Earlier ones only
	// add to publisher.
	reportFrom uint64

	releases []Release
	unread   []unreadBlob
	// last is the record that was compared last, which the next is usually listed against.
	last *view
	// releasedURLs holds the URLs of the releases so far.
	releasedURLs map[string]bool
}

// run judges the leaves from an index on. publisher must hold those before it.
func (r *replay) run(ctx context.Context, from uint64) error {
	position, _ := r.host.find(from)
	if position == len(r.host.Leaves) {
		return nil
	}
	r.releasedURLs = map[string]bool{}
	for _, l := range r.host.Leaves[:position] {
		r.noteURL(l)
	}

	// Records are read ahead only once the host's have proven to be small.
	ahead := 1
	for leaves := r.host.Leaves[position:]; len(leaves) > 0; {
		batch := leaves[:min(ahead, len(leaves))]
		leaves = leaves[len(batch):]
		views := make([]*view, len(batch))
		errs := make([]error, len(batch))
		parallel.Each(len(batch), len(batch), func(i int) { views[i], errs[i] = r.view(ctx, r.host, batch[i]) })

		ahead = blobWorkers
		for i, l := range batch {
			if views[i] != nil && len(views[i].manifest.Text()) > largeManifest {
				ahead = 1
			}
			if err := r.add(ctx, l, views[i], errs[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// noteURL reports whether l is a release under a new URL, other than the host's first.
func (r *replay) noteURL(l indexedLeaf) bool {
	url := origin.URL(l.Leaf.URL)
	if !l.isRelease() || r.releasedURLs[url] {
		return false
	}
	r.releasedURLs[url] = true
	return len(r.releasedURLs) > 1
}

// add judges one leaf, given its view or the reason that it has none. A record
// that cannot be read adds nothing, so the next is compared with the one before.
func (r *replay) add(ctx context.Context, l indexedLeaf, v *view, err error) error {
	release := newRelease(l)
	isNewURL := r.noteURL(l)
	if isNewURL && err == nil {
		added := alertList{host: l.Leaf.Host}
		added.raise(ManifestAdded, "a new manifest was released under %s", cmp.Or(l.Leaf.URL, "no URL"))
		release.Alerts = added.alerts
	}
	if err == nil {
		err = r.compare(ctx, v, &release)
	}
	if err != nil && !isRecordError(err) {
		return err
	}
	if lost, ok := errors.AsType[*blobError](err); ok {
		r.unread = append(r.unread, unreadBlob{Index: l.Index, Blob: lost.blob})
	}
	if err == nil {
		err = v.flaw
	}
	if err != nil {
		release.markUnreadable(err)
	}
	if l.Index >= r.reportFrom {
		r.releases = append(r.releases, release)
	}
	return nil
}

func (r *replay) compare(ctx context.Context, v *view, release *Release) error {
	c := newComparison(v, r.publisher, r.served)
	before := c.baselines[0].Manifests[v.series()]
	facts, flaw := c.run(ctx)
	if flaw != nil && !isRecordError(flaw) {
		return flaw
	}
	release.setVerdict(v.record, v.snapshot)
	release.Keys, release.KeyChanges = v.keys, c.keyChanges
	release.Contributors = v.contributions()
	release.NotCompared = v.unopened()
	release.Alerts = append(release.Alerts, c.alerts...)
	release.Withdrawn = withdrawalsNotIn(facts.Withdrawn, c.previous.Withdrawn)
	release.Restored = withdrawalsNotIn(c.previous.Withdrawn, facts.Withdrawn)
	// One blob is enough to ask for again: the others are read when it is back.
	if len(v.missing) > 0 {
		r.unread = append(r.unread, unreadBlob{Index: v.Index, Blob: slices.Min(v.missing), Optional: true})
	}

	var err error
	if v.Index >= r.reportFrom {
		release.Changes, err = r.changesSince(ctx, before, v)
	}
	r.publisher.add(v.indexedLeaf, facts)
	r.last = v
	if err != nil {
		return err
	}
	return flaw
}

// changesSince lists what differs from the record before, which may be nil.
func (r *replay) changesSince(ctx context.Context, before *manifestFacts, v *view) ([]Change, error) {
	var old *view
	if before != nil {
		var err error
		old, err = r.reopen(ctx, before.Index)
		if err != nil {
			return nil, err
		}
	}
	changes, err := listChanges(ctx, old, v)
	if err != nil && !isRecordError(err) {
		return nil, v.fail(problem.KindOf(err), err)
	}
	return changes, err
}

// reopen returns the entries of an earlier record.
func (r *replay) reopen(ctx context.Context, index uint64) (*view, error) {
	if r.last != nil && r.last.Index == index {
		return r.last, nil
	}
	position, _ := r.host.find(index)
	earlier, err := r.load(ctx, r.host.Leaves[position], nil)
	if err != nil {
		return nil, err
	}
	v, _, err := earlier.open(ctx)
	return v, err
}

func newRelease(l indexedLeaf) Release {
	return Release{Leaf: Leaf{
		Log: l.place.origin, Index: l.indexInLog(), Time: l.Leaf.Time, Kind: l.Leaf.Kind,
		Host: l.Leaf.Host, URL: l.Leaf.URL, Manifest: l.Leaf.Manifest,
	}}
}

func (r *Release) setVerdict(of *record, snapshot verify.Signature) {
	r.Verdict = snapshot.Verdict
	r.Local = of.evidence.Local
	if r.Status == verify.Verified {
		r.Signer = snapshot.Signer
	}
}

func (r *Release) markUnreadable(flaw error) {
	l := alertList{host: r.Host}
	l.raise(RecordUnreadable, "the record cannot be read in full: %s", flaw.Error())
	r.Alerts = append(r.Alerts, l.alerts...)
	r.Signer = ""
	r.Verdict = unreadable(l.alerts[0].Message)
}

func unreadable(message string) verify.Verdict {
	return verify.Verdict{Status: verify.Inconclusive, Reason: verify.Reason(RecordUnreadable), Message: message}
}
