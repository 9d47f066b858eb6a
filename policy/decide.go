package policy

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/verify"
)

// An evaluation is one call of Decide.
type evaluation struct {
	Input
	policy       *Policy
	claimed      *catalog.Entry
	signatures   []verify.Signature
	attestations []verify.Attestation

	// approved is the lock's record of an unsigned entry, which stands in for a verified one.
	approved *lock.Approval
	// presumed says that the publisher's keys could not be fetched. The entry is
	// denied. It is judged as if it were signed only to learn whether the outage
	// is all that speaks against it.
	presumed bool
	view     *view
	// binding holds the rules that match and are not in `mode: warn`.
	binding []*rule
	// needsToolList says that one of them, which no exception waives, requires pinned tools.
	needsToolList bool

	destinations *destinations // read on first use
}

// Decide judges an entry by what is known of it so far. Where the Decision
// asks for checks, make them and call Decide again: this order keeps every
// request away from an entry that can already be denied.
func (p *Policy) Decide(in Input) Decision {
	if in.Entry == nil || in.Entry.Claimed() == nil || in.Now.IsZero() {
		return *deny(defaultRule, NotVerified, "there is no entry, or no time, to decide on")
	}
	ev := &evaluation{
		Input:        in,
		policy:       p,
		claimed:      in.Entry.Claimed(),
		signatures:   in.Entry.Signatures(),
		attestations: in.Entry.Attestations(),
	}
	if denial := ev.admit(); denial != nil {
		if ev.claimed.IsNested() {
			denial.Warnings = p.warnOfExclusion(ev.claimed)
		}
		// Whoever mends the first fault should not meet a deny only then.
		return denial.alsoFailing(p.exclusions(ev.claimed)...)
	}

	var o outcome
	d := ev.decide(&o)
	if ev.presumed {
		answers := slices.DeleteFunc(o.denials, func(d *Decision) bool { return d.Outage })
		denial := ev.notVerified().alsoFailing(answers...)
		denial.Outage = len(answers) == 0
		return denial
	}
	return d
}

// Excludes reports whether a deny rule matches what an entry claims, signed or
// not. It says whether to leave a nested manifest unopened, and allows nothing.
// A deny with `endpoints` excludes no manifest, since each entry in it has its own.
func (p *Policy) Excludes(e *catalog.Entry) (rule string, excluded bool) {
	denials := p.exclusions(e)
	if len(denials) == 0 {
		return "", false
	}
	return denials[0].Rule, true
}

func (p *Policy) exclusions(e *catalog.Entry) (denials []*Decision) {
	if len(p.deny) == 0 {
		return nil
	}
	v := p.claimedView(e)
	for _, r := range p.deny {
		if !r.warns && r.excludes(v) {
			denials = append(denials, r.deny(Denied, denyMatches))
		}
	}
	return denials
}

const denyMatches = "a deny rule matches"

// warnOfExclusion names each deny on trial that would leave a nested manifest
// unopened. Its entry need not be signed for that, or for those in it to be allowed.
func (p *Policy) warnOfExclusion(link *catalog.Entry) []string {
	var advice advice
	v := p.claimedView(link)
	for _, r := range p.deny {
		if r.warns && r.excludes(v) {
			advice.warnOf(r.deny(Denied, "a deny rule matches, so nothing in it would be read"))
		}
	}
	return advice.warnings
}

func (r *rule) excludes(link *view) bool {
	if len(r.endpoints) > 0 {
		return false
	}
	fit, uncovered := link.match(r.match)
	return fit != fitsNot && uncovered == ""
}

// admit denies an entry that is neither authentic nor approved in the lock.
// For any other, it sets what rules may read.
func (ev *evaluation) admit() *Decision {
	verdict := ev.Entry.Verdict()
	if verdict.Status == verify.Invalid {
		return ev.notVerified()
	}
	if snapshot, invalid := ev.invalidSnapshot(); invalid {
		return deny(defaultRule, SnapshotInvalid, "the manifest's snapshot is invalid: %s", snapshot.Message)
	}
	approved, denial := ev.checkLock()
	if denial != nil {
		return denial
	}

	switch {
	case ev.Entry.Authentic():
		ev.view = ev.policy.signedView(ev.claimed, ev.Entry.Signed())
	case approved != nil:
		ev.approved = approved
		ev.view = ev.policy.claimedView(ev.claimed, ev.ListedBy...)
		ev.view.standFor(ev.Bare)
	case verdict.Reason == verify.IdentityUnavailable:
		ev.view = ev.policy.claimedView(ev.claimed)
		ev.presumed = true
	default:
		return ev.notVerified()
	}
	return nil
}

// decide judges an entry that was admitted. o gathers what can deny it.
func (ev *evaluation) decide(o *outcome) Decision {
	// Advice gathers what cannot: the rules that only warn, and those that an exception waives.
	var advice advice

	ev.applyDeny(o, &advice)
	admitting := ev.selectRules(o, &advice)
	for _, r := range ev.binding {
		ev.applyRule(r, o, &advice)
	}
	o.add(lockDenial(ev.Lock.CheckSource(ev.Source, ev.claimed.Identifier())))
	o.checkLater = append(o.checkLater, ev.ownUnchecked()...)
	o.add(ev.checkArtifact())

	if len(o.denials) > 0 {
		d := o.denial()
		d.Warnings = advice.warnings
		return d
	}
	// The checks for advice come last, so that a slow or silent host which only
	// they contact cannot spoil a check that counts.
	for _, pending := range []*requests{&o.requests, &advice.requests} {
		if pending.any() {
			return pending.next()
		}
	}
	return ev.allow(admitting, o, &advice)
}

// applyDeny holds the entry to the items of `deny`.
func (ev *evaluation) applyDeny(o *outcome, advice *advice) {
	for _, r := range ev.policy.deny {
		fit, uncovered := ev.view.match(r.match)
		if fit == fitsNot {
			continue
		}
		var result outcome
		switch {
		case len(r.endpoints) > 0:
			// Here a match that turns on an unsigned member is taken to hold.
			result.add(ev.checkDeniedEndpoints(r))
		case uncovered != "":
			result.add(ev.notCovered(r, "the rule reads %q, which the signature does not cover", uncovered))
		default:
			result.add(r.deny(Denied, denyMatches))
		}
		if r.warns {
			advice.warn(result)
		} else {
			o.merge(result)
		}
	}
}

// selectRules sets ev.binding, tries the rules that only warn, and returns the
// first rule that lets the entry in.
func (ev *evaluation) selectRules(o *outcome, advice *advice) (admitting *rule) {
	var warning []*rule
	undecided := false
	for _, r := range ev.policy.rules {
		fit, uncovered := ev.viewFor(r).match(r.match)
		switch {
		case fit == fitsNot:
		case uncovered != "":
			// Whoever serves the manifest could edit that member, and so pick the rules.
			denial := ev.notCovered(r, "the rule reads %q, which the signature does not cover", uncovered)
			if r.warns {
				advice.warnOf(denial)
				continue
			}
			o.add(denial)
			undecided = true
		case r.warns:
			warning = append(warning, r)
		default:
			// Another spelling must not shed a rule's requirements. But it may
			// mean something else to a server, so it lets nothing in.
			ev.binding = append(ev.binding, r)
			if admitting == nil && fit == fitsAsWritten {
				admitting = r
			}
		}
	}
	if admitting == nil && !undecided {
		o.add(deny(defaultRule, NoRuleMatches, "no rule matches"))
	}
	for _, r := range warning {
		advice.warn(ev.require(r, false))
		if r.tools != nil {
			advice.tools = append(advice.tools, *r.tools)
		}
	}
	return admitting
}

// applyRule holds the entry to a rule's requirements, unless an exception waives them.
func (ev *evaluation) applyRule(r *rule, o *outcome, advice *advice) {
	exception := ev.exceptionTo(r)
	waived := exception != nil && ev.Now.Before(exception.until)
	result := ev.require(r, !waived)
	if !waived {
		if exception != nil {
			for _, denial := range result.denials {
				denial.Message += "; " + exception.describeEnd("ended")
			}
		}
		o.merge(result)
		ev.needsToolList = ev.needsToolList || r.requiresToolList()
		return
	}
	if len(result.denials) > 0 {
		advice.relyOn(exception)
		o.lapsesAt(exception.until)
		return
	}
	// The rule is met, or may prove to be. Should that lapse, the exception takes over.
	advice.requests.merge(result.requests)
	o.reviews = append(o.reviews, result.reviews...)
	if !result.until.IsZero() {
		o.lapsesAt(latest(result.until, exception.until))
	}
	if ev.isNear(exception.until) {
		o.notices = append(o.notices, result.notices...)
	}
}

// checkArtifact asks for the artifact, or denies the entry for it. It returns
// nil if the artifact is verified or approved, or need not be.
func (ev *evaluation) checkArtifact() *Decision {
	if ev.presumed {
		return nil
	}
	if ev.approved != nil {
		return ev.checkApprovedArtifact()
	}
	verdict := ev.Entry.Verdict()
	if verdict.Status == verify.Verified {
		return nil
	}
	if verdict.Reason == verify.ArtifactUnchecked {
		return &Decision{CheckArtifact: true}
	}
	denial := ev.notVerified()
	denial.Outage = verdict.Reason == verify.ArtifactUnavailable
	return denial
}

func (ev *evaluation) allow(admitting *rule, o *outcome, advice *advice) Decision {
	ev.restOnSignatures(o)
	d := Decision{Allow: true, Rule: admitting.name, Until: o.until, Warnings: append(advice.warnings, o.notices...)}
	for _, review := range o.reviews {
		if !slices.Contains(d.Reviews, review) {
			d.Reviews = append(d.Reviews, review)
		}
	}

	// A rule's tools are no requirement, so they hold under an exception too.
	for _, r := range ev.binding {
		if r.tools != nil {
			d.Tools.lists = append(d.Tools.lists, *r.tools)
		}
	}
	d.Tools.onTrial, d.Tools.pinned = advice.tools, ev.needsToolList
	d.Tools.unpinned = !ev.needsToolList && slices.ContainsFunc(ev.binding, func(r *rule) bool {
		return r.unpinsTools && ev.viewFor(r).admits(r.match)
	})

	var names []string
	for _, exception := range advice.exceptions {
		names = append(names, exception.name)
		if ev.isNear(exception.until) {
			d.Warnings = append(d.Warnings, exception.describeEnd("ends")+": "+exception.reason)
		}
	}
	d.Exception = strings.Join(names, ", ")
	return d
}

// viewFor returns what a rule may read: with signers, only what they cover.
func (ev *evaluation) viewFor(r *rule) *view {
	if len(r.signers) == 0 || !ev.Entry.Authentic() {
		return ev.view
	}
	signed := ev.Entry.Signed(r.signers...)
	// If none of them signed, the rule must still match in order to deny the entry.
	if signed.Coverage() == "" || signed == ev.view.signed {
		return ev.view
	}
	return ev.policy.signedView(ev.claimed, signed)
}

// snapshots returns the root signatures that cover the entry.
func (in *Input) snapshots() [2]verify.Signature {
	return [2]verify.Signature{in.Entry.Snapshot(), in.Enclosing}
}

func (in *Input) invalidSnapshot() (verify.Signature, bool) {
	for _, snapshot := range in.snapshots() {
		if snapshot.Status == verify.Invalid {
			return snapshot, true
		}
	}
	return verify.Signature{}, false
}

// signerUnavailable reports whether the entry or its manifest has a signature in
// the publisher's name that r would accept, but whose key could not be fetched.
func (ev *evaluation) signerUnavailable(r *rule) bool {
	unavailable := func(s verify.Signature) bool {
		return s.Reason == verify.IdentityUnavailable && ev.isPublisher(s.Signer) && r.accepts(s.Signer)
	}
	return ev.presumed || slices.ContainsFunc(ev.signatures, unavailable) || unavailable(ev.Entry.Snapshot())
}

func (ev *evaluation) notVerified() *Decision {
	verdict := ev.Entry.Verdict()
	return deny(defaultRule, NotVerified, "the entry is %s: %s", verdict.Status, verdict.Message)
}

func (ev *evaluation) notCovered(r *rule, format string, args ...any) *Decision {
	denial := r.deny(NotCovered, format, args...)
	denial.Outage = ev.signerUnavailable(r)
	return denial
}

func isTrustMember(name string) bool { return name == "trustManifest" || name == "trustManifests" }
