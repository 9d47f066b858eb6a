package judge

import (
	"fmt"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

func (j *Judge) typeOf(e *catalog.Entry) mediatype.Type { return mediatype.Parse(j.Policy.TypeOf(e)) }

// isDenied reports whether the policy has denied an entry, and not for an outage.
func isDenied(d policy.Decision) bool { return d.Reason != "" && !d.Outage }

// isPending reports whether the policy asks for evidence that has not been gathered.
func isPending(d policy.Decision) bool { return !d.Allow && d.Reason == "" }

// inputFor returns what a policy is told of e.
func (j *Judge) inputFor(e *Entry, now time.Time) policy.Input {
	d := e.Document
	in := policy.Input{
		Entry: e.Verified, Artifact: e.Artifact, Provenance: e.provenance, Enclosing: d.enclosing,
		Now: now, Lock: j.Lock, Successors: j.Successors(d, e.publisher()), AllowUnpinned: j.Verify.AllowUnpinned,
		ChainIntact: d.chain.result == pass, ChainBreak: d.chain.reason.Message, ChainUnavailable: d.chain.result == unknown,
		Logged: e.IsLogged, Vars: e.Vars(),
		// A proof counts for the host whose snapshot it is of, once that is known to hold.
		ProofUnavailable: d.isLogged() && lacksKeys(d.Snapshot.Verdict),
	}
	if d.Evidence.Manifest == nil {
		in.Source = d.Evidence.Name
	}
	in.Bare = d.Evidence.Bare
	if e.publisher() == "" {
		in.ListedBy = e.listedBy()
	}
	return in
}

// listedBy names whatever serves, hosts or links a manifest on the way to e.
// A name that is only claimed is enough, since it can only count against e.
func (e *Entry) listedBy() []string {
	var names []string
	for step := range e.path() {
		d := step.Document
		names = append(names, step.Identifier, step.finalURL, d.node.Host(), d.Snapshot.Signer)
		names = append(names, d.servingSites()...)
	}
	return names
}

// assess applies the policy and the lock to the evidence on e. It makes no request.
func (j *Judge) assess(e *Entry, now time.Time) policy.Decision {
	if proof := e.Document.Log; e.Document.LacksProof() {
		message := "the manifest has no verified log proof: " + proof.Message
		return denial(policy.NotLogged, message, proof.Status == verify.Inconclusive)
	}
	in := j.inputFor(e, now)
	if e.assessed != nil && !e.isKept {
		in.Artifact = nil // its bytes were let go, so a rule that needs them must ask again
	}
	d := j.Policy.Decide(in)
	switch artifact := e.Artifact; {
	case d.Reason != "":
	case e.unopened != nil:
		return denial(policy.NotVerified, e.unopened.Message, e.isUnread)
	case artifact != nil && artifact.Err != nil:
		return denial(policy.NotVerified, "the artifact could not be read: "+artifact.Err.Error(), artifact.Digest == "")
	}
	return d
}

// assessment returns what the policy says of an entry of the latest evidence.
func (d *decider) assessment(e *Entry) *policy.Decision {
	isCurrent := e.assessed != nil && e.Document.Evidence.judge == d.Judge && !hasLapsed(e.assessed.Until, d.now)
	if isCurrent {
		return e.assessed
	}
	return new(d.reassess(e))
}

// reassess applies the policy to evidence that was gathered under other rules, or
// at another time. The result is pending if the evidence is not enough to allow the entry.
func (d *decider) reassess(e *Entry) policy.Decision {
	for link := range e.path() {
		if link == e {
			continue // assess applies the deny rules to e itself
		}
		if rule, excluded := d.Policy.Excludes(link.Claimed()); excluded {
			message := fmt.Sprintf("the deny rule %s matches the manifest that lists it", rule)
			return policy.Decision{Rule: rule, Reason: policy.Denied, Message: message}
		}
	}
	decision := d.assess(e, d.now)
	// Endpoints and tool lists were read only if the policy allowed the entry then.
	wasCompleted := e.assessed != nil && e.assessed.Allow
	isReadAlike := e.readAs == d.typeOf(e.Claimed()) && (e.isKept || !d.keeps(e))
	if decision.Allow && (!wasCompleted || !isReadAlike) {
		return policy.Decision{}
	}
	return decision
}

// policyCheck turns what the policy says of e into a check.
func (d *decider) policyCheck(e *Entry, decision *policy.Decision) check {
	switch {
	case isPending(*decision):
		pending := denial(policy.NotVerified, "the policy now asks for a check that takes the entry's source", true)
		return check{result: unknown, denial: &pending}
	case !decision.Allow && (decision.Outage || e.isAheadOfClock()):
		return check{result: unknown, denial: decision}
	case !decision.Allow:
		return check{result: fail, denial: decision}
	}
	until := lapse.Earliest(decision.Until, e.attestedUntil)
	if hasLapsed(until, d.now) {
		return invalid(verify.Expired, "its allowance expired at %s", text.Time(until))
	}
	if d.relays && e.toolsErr != nil {
		// The publisher meant to pin its tools, so this must never pass for "no pin".
		return unavailable(verify.ArtifactUnavailable,
			"its signed tool list cannot be fetched: %s", problem.Describe(e.toolsErr))
	}
	return check{result: pass, until: until}
}

func hasLapsed(until, now time.Time) bool { return !until.IsZero() && !now.Before(until) }

// isAheadOfClock reports whether all that is invalid about e is a signature's
// date in the future. It cannot be told whose clock is wrong.
func (e *Entry) isAheadOfClock() bool {
	isAhead := false
	for _, v := range []verify.Verdict{e.Verified.Verdict(), e.Document.Snapshot.Verdict, e.Document.enclosing.Verdict} {
		if v.Status == verify.Invalid && v.Reason != verify.NotYetValid {
			return false
		}
		isAhead = isAhead || v.Reason == verify.NotYetValid
	}
	return isAhead
}
