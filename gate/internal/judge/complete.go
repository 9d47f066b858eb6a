package judge

import (
	"context"
	"errors"

	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A task completes the evidence on one entry, after its signatures.
type task struct {
	*Entry
	gathering *gathering
	node      *tree.Entry
	// siblings is the verification of the manifest that lists it.
	siblings *verify.Result
	// last is the same entry in the source's last evidence, or nil.
	last             *Entry
	isComplete       bool
	hasReadToolNames bool
}

// completeAll completes each entry whose standing passes. Only now is it known
// what the whole source withdraws.
func (g *gathering) completeAll(ctx context.Context) {
	d := g.newDeciderSoFar()
	var wanted []*task
	for _, t := range g.tasks {
		if d.standing(t.Entry).result == pass {
			wanted = append(wanted, t)
			continue
		}
		t.noteUnopened()
		g.steps.take()
	}
	parallel.Each(len(wanted), parallel.Network, func(i int) { wanted[i].complete(ctx) })
}

// complete makes the checks that are wanted, and reads the entry's endpoints.
func (t *task) complete(ctx context.Context) {
	if t.isComplete {
		return
	}
	t.isComplete = true
	g := t.gathering
	defer g.steps.take()

	t.noteUnopened()
	if g.Policy == nil {
		t.checkAll(ctx)
	} else {
		t.assessed = new(t.checkForPolicy(ctx))
	}
	t.parseSetting()
	t.verdict = t.joinedVerdict()
	t.readEndpoints()
	t.releaseArtifact()
}

// noteUnopened records why a nested manifest was not opened.
func (t *task) noteUnopened() {
	err := t.node.Unopened
	if err == nil {
		return
	}
	_, isUnreadable := errors.AsType[*tree.UnreadableError](err)
	_, isRefused := errors.AsType[refusedLink](err)
	var why check
	switch artifact := t.Artifact; {
	case isUnreadable:
		// A page in a manifest's place may well be an outage of its host.
		t.isUnread = true
		why = invalid(verify.EntryMalformed, "the nested manifest is unreadable: %s", problem.Describe(err))
	case artifact != nil && artifact.Err != nil:
		t.isUnread = artifact.Digest == ""
		why = unavailable(verify.ArtifactUnavailable, "the nested manifest could not be read: %s", problem.Describe(err))
	default:
		t.isUnread = !isRefused && !errors.Is(err, errNotWanted) && !errors.Is(err, tree.ErrCycle)
		why = unavailable(verify.ArtifactUnchecked, "the nested manifest was not opened: %v", err)
	}
	t.unopened = &why.reason
}

// joinedVerdict joins the entry's own verdict with that on a nested manifest that was not opened.
func (t *task) joinedVerdict() verify.Verdict {
	own := t.Verified.Verdict()
	if d := t.assessed; d != nil && d.Reason == policy.ProvenanceMissing && d.Outage {
		// A bundle that cannot be judged is not one that was found wanting.
		return unavailable(ProvenanceUnavailable, "%s", d.Message).reason
	}
	if t.unopened == nil || own.Status == verify.Invalid {
		return own
	}
	isDown := t.isUnread && t.unopened.Reason == verify.ArtifactUnavailable
	if t.Verified.Authentic() || t.unopened.Status == verify.Invalid || isDown {
		return *t.unopened
	}
	own.Message += "; " + t.unopened.Message
	return own
}

// checkAll makes every check that is left, where no policy says which matter.
func (t *task) checkAll(ctx context.Context) {
	g, v, claimed := t.gathering, t.Verified, t.Claimed()
	isPinning := g.Pin != nil
	if isPinning && !claimed.IsNested() && !g.Pin(t.Entry) {
		return
	}
	for i := range v.Attestations() {
		g.verifier.CheckAttestation(ctx, v, i)
	}
	isPinnedURL := claimed.Digest() != "" && claimed.URL() != ""
	switch {
	case claimed.IsNested() || v.Verdict().Status == verify.Invalid:
	case isPinning && (v.Verdict().Status == verify.Unsigned || v.Authentic() && (isPinnedURL || claimed.URL() == "")):
		t.readArtifact(ctx, keepSmall)
	case v.Authentic() && isPinnedURL && t.readAs.IsCard():
		t.readArtifact(ctx, keepSmall) // for its endpoints
	default:
		g.verifier.Complete(ctx, v)
	}
}

// checkForPolicy makes the checks that the policy asks for, and returns what it says after the last.
func (t *task) checkForPolicy(ctx context.Context) policy.Decision {
	g := t.gathering
	isWanted := g.keeps(t.Entry) && !t.Claimed().IsNested()
	for {
		d := g.assess(t.Entry, g.Verify.Now())
		if d.Allow && g.AllAttestations {
			d.CheckAttestations = t.uncheckedThatCount()
		}
		switch {
		case len(d.CheckAttestations) > 0:
			for _, i := range d.CheckAttestations {
				g.verifier.CheckAttestation(ctx, t.Verified, i)
			}
		case t.Artifact == nil && isWanted && (d.CheckArtifact || d.Allow && t.Claimed().Data() != ""):
			t.readArtifact(ctx, keepAll)
		case t.Artifact == nil && d.CheckArtifact:
			t.readArtifact(ctx, keepSmall)
		case t.provenance == nil && d.CheckProvenance:
			t.readProvenance(ctx)
		case d.Allow && d.Tools.HasLists() && !g.skipsToolNames && !t.hasReadToolNames:
			t.readToolNames(ctx)
		case d.Allow && isWanted && !t.isKept:
			t.isKept = true
			t.readToolLists(ctx)
			// A list that the policy took as reviewed is first compared here, and may not match.
			if t.Verified.Verdict().Status != verify.Invalid {
				return d
			}
		default:
			return d
		}
	}
}
