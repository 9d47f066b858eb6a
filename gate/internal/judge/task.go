package judge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A task is the work on one entry, from its signatures to its result.
type task struct {
	*Entry
	walk *walk
	node *tree.Entry
	// siblings is the verification of the manifest that lists it.
	siblings  *verify.Result
	isSettled bool
	// until is the end of the first attestation whose content the decision uses.
	until time.Time
}

// inputFor returns what the policy is told of every entry of d.
func (j *Judge) inputFor(d *Document) policy.Input {
	in := policy.Input{Enclosing: d.enclosing(), Lock: j.Lock, AllowUnpinned: j.Verify.AllowUnpinned}
	if d.Outcome.Manifest == nil {
		in.Source = d.Outcome.Name
	}
	in.ChainBreak, in.ChainUnavailable = d.chainBreak()
	in.ChainIntact = in.ChainBreak == ""
	// A proof counts for the host whose snapshot it is of, once that is known to hold.
	in.ProofUnavailable = d.isLogged() && isOutage(d.Snapshot.Verdict)
	return in
}

// settle makes the remaining checks, and records the outcome.
func (t *task) settle(ctx context.Context) {
	if t.isSettled {
		return
	}
	t.isSettled = true
	defer t.walk.step()
	t.ReadAs = mediatype.Parse(t.Type)
	if t.Barred {
		return
	}

	unopened := t.whyUnopened()
	if t.walk.Policy == nil {
		t.complete(ctx)
	} else {
		t.ReadAs = mediatype.Parse(t.walk.Policy.TypeOf(t.Claimed()))
		t.Decision = new(t.decide(ctx, unopened))
		t.Warnings = append(t.Warnings, t.Decision.Warnings...)
	}
	t.Verdict = t.verdict(unopened)
	if d := t.Decision; d != nil && d.Reason == policy.ProvenanceMissing && d.Outage {
		// A bundle that cannot be judged is not one that was found wanting.
		t.Verdict = verify.Verdict{Status: verify.Inconclusive, Reason: ProvenanceUnavailable, Message: d.Message}
	}
	t.readEndpoints()
	if t.Allowed() && t.isKept() {
		t.readToolPins(ctx)
	}
	if t.Allowed() && isEarlier(t.until, t.Decision.Until) {
		t.Decision.Until = t.until
	}
	t.disposeOfArtifact(ctx)
}

// isEarlier compares two ends, where the zero time is never.
func isEarlier(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Before(b)) }

// whyUnopened returns the verdict on a nested manifest that was not opened, or the zero Verdict.
func (t *task) whyUnopened() verify.Verdict {
	err := t.node.Unopened
	if err == nil {
		return verify.Verdict{}
	}
	if _, isUnreadable := errors.AsType[*tree.UnreadableError](err); isUnreadable {
		// A page in a manifest's place may well be an outage of its host.
		t.isUnread = true
		message := "the nested manifest is unreadable: " + problem.Describe(err)
		return verify.Verdict{Status: verify.Invalid, Reason: verify.EntryMalformed, Message: message}
	}
	if a := t.Input.Artifact; a != nil && a.Err != nil {
		t.isUnread = a.Digest == ""
		message := "the nested manifest could not be read: " + problem.Describe(err)
		return verify.Verdict{Status: verify.Inconclusive, Reason: verify.ArtifactUnavailable, Message: message}
	}
	_, isRefused := errors.AsType[refusedLink](err)
	t.isUnread = !isRefused && !errors.Is(err, errNotWanted) && !errors.Is(err, tree.ErrCycle)
	message := "the nested manifest was not opened: " + err.Error()
	return verify.Verdict{Status: verify.Inconclusive, Reason: verify.ArtifactUnchecked, Message: message}
}

// verdict joins the entry's own verdict with that on a nested manifest that was not opened.
func (t *task) verdict(unopened verify.Verdict) verify.Verdict {
	own := t.Input.Entry.Verdict()
	isDown := t.isUnread && unopened.Reason == verify.ArtifactUnavailable
	switch {
	case unopened.Status == "" || own.Status == verify.Invalid:
		return own
	case t.Input.Entry.Authentic() || unopened.Status == verify.Invalid || isDown:
		return unopened
	}
	own.Message += "; " + unopened.Message
	return own
}

// complete makes every check that is left, where no policy says which matter.
func (t *task) complete(ctx context.Context) {
	verifier, v, claimed := t.walk.verifier, t.Input.Entry, t.Claimed()
	isPinning := t.walk.Pin != nil
	if isPinning && !claimed.IsNested() && !t.walk.Pin(t.Entry) {
		return
	}
	for i := range v.Attestations() {
		verifier.CheckAttestation(ctx, v, i)
	}
	isPinnedURL := claimed.Digest() != "" && claimed.URL() != ""
	switch {
	case claimed.IsNested() || v.Verdict().Status == verify.Invalid:
	case isPinning && (v.Verdict().Status == verify.Unsigned || v.Authentic() && (isPinnedURL || claimed.URL() == "")):
		t.readArtifact(ctx, keepSmall)
	case v.Authentic() && isPinnedURL && t.ReadAs.IsCard():
		t.readArtifact(ctx, keepSmall) // for its endpoints
	default:
		verifier.Complete(ctx, v)
	}
}

// decide makes the checks that the policy asks for, until it has decided.
func (t *task) decide(ctx context.Context, unopened verify.Verdict) policy.Decision {
	if log := t.Document.Log; t.Document.LacksProof() {
		d := refusal(policy.NotLogged, "the manifest has no verified log proof: "+log.Message)
		d.Outage = log.Status == verify.Inconclusive
		return d
	}
	for {
		t.Input.Now = t.walk.Verify.Now()
		d := t.walk.Policy.Decide(t.Input)
		if d.Allow && t.walk.AllAttestations {
			d.CheckAttestations = t.uncheckedThatCount()
		}
		isPending := d.CheckArtifact || d.CheckProvenance || len(d.CheckAttestations) > 0
		artifact := t.Input.Artifact
		switch {
		case unopened.Status != "" && (d.Allow || isPending):
			d = refusal(policy.NotVerified, unopened.Message)
			d.Outage = t.isUnread
			return d
		case len(d.CheckAttestations) > 0:
			for _, i := range d.CheckAttestations {
				t.walk.verifier.CheckAttestation(ctx, t.Input.Entry, i)
			}
		case artifact == nil && (d.CheckArtifact || d.Allow && t.isKept() && t.Claimed().Data() != ""):
			t.readArtifact(ctx, t.howMuchToKeep())
		case d.CheckProvenance && t.Input.Provenance == nil:
			t.readProvenance(ctx)
		case artifact != nil && artifact.Err != nil && (d.Allow || isPending):
			d = refusal(policy.NotVerified, "the artifact could not be read: "+artifact.Err.Error())
			d.Outage = artifact.Digest == ""
			return d
		default:
			return d
		}
	}
}

func (t *task) isKept() bool { return t.walk.Keep != nil && t.walk.Keep(t.Claimed()) }

func refusal(reason policy.Reason, message string) policy.Decision {
	return policy.Decision{Rule: "default", Reason: reason, Message: message}
}

// refusalFor denies an entry by its verdict alone.
func refusalFor(v verify.Verdict) *policy.Decision {
	d := refusal(policy.NotVerified, fmt.Sprintf("the entry is %s: %s", v.Status, v.Message))
	d.Outage = v.Status == verify.Inconclusive
	return &d
}
