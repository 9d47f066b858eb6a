package policy

import (
	"fmt"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

// An evaluation is one call of Decide.
type evaluation struct {
	Input
	claimed      *catalog.Entry
	signatures   []verify.Signature
	attestations []verify.Attestation
	// approved is the lock's record of an unsigned entry that stands in for a verified one.
	approved *approval
	view     *view
	until    time.Time
}

func deny(rule string, reason Reason, format string, args ...any) *Decision {
	return &Decision{Rule: rule, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Decide judges an entry by what is known of it so far. Where the Decision
// asks for checks, make them and call Decide again: this order keeps every
// request away from an entry that can already be denied.
func (p *Policy) Decide(in Input) Decision {
	if in.Entry == nil || in.Entry.Claimed() == nil || in.Now.IsZero() {
		return *deny(defaultRule, NotVerified, "there is no entry, or no time, to decide on")
	}
	ev := &evaluation{Input: in, claimed: in.Entry.Claimed(), signatures: in.Entry.Signatures(), attestations: in.Entry.Attestations()}
	if d := ev.admit(); d != nil {
		return *d
	}
	matched, d := p.matching(ev)
	if d == nil {
		d = ev.require(matched)
	}
	if d == nil {
		d = ev.artifact()
	}
	if d != nil {
		return *d
	}
	for _, s := range append(ev.signatures, in.Entry.Snapshot(), in.Enclosing) {
		if s.Status == verify.Verified && s.Role != verify.Contributor {
			ev.lapsesAt(s.ExpiresAt)
		}
	}
	return Decision{Allow: true, Rule: matched[0].name, Until: ev.until}
}

// Excludes reports whether a deny rule matches what an entry claims, signed or
// not. It says whether to leave a nested manifest unopened, and allows nothing.
func (p *Policy) Excludes(e *catalog.Entry) (rule string, excluded bool) {
	v := claimedView(e)
	for _, r := range p.ordered {
		if matches, _ := v.matches(r.match); matches && r.denies {
			return r.name, true
		}
	}
	return "", false
}

// admit denies an entry that is neither authentic nor approved in the lock.
func (ev *evaluation) admit() (d *Decision) {
	verdict := ev.Entry.Verdict()
	if verdict.Status != verify.Invalid {
		if s, invalid := ev.invalidSnapshot(); invalid {
			return deny(defaultRule, SnapshotInvalid, "the manifest's snapshot is invalid: %s", s.Message)
		}
		if ev.approved, d = ev.Lock.check(ev.Input); d != nil {
			return d
		}
	}
	switch {
	case ev.approved != nil:
		ev.view = claimedView(ev.claimed)
	case ev.Entry.Authentic():
		ev.view = signedView(ev.claimed, ev.Entry.Signed())
	default:
		return deny(defaultRule, NotVerified, "the entry is %s: %s", verdict.Status, verdict.Message)
	}
	return nil
}

func (in Input) invalidSnapshot() (verify.Signature, bool) {
	if s := in.Entry.Snapshot(); s.Status == verify.Invalid {
		return s, true
	}
	return in.Enclosing, in.Enclosing.Status == verify.Invalid
}

// matching returns the rules that apply. Where that turns on a member which
// nobody signed, whoever serves the manifest could pick the rules, so it denies.
func (p *Policy) matching(ev *evaluation) ([]*rule, *Decision) {
	var matched []*rule
	for _, r := range p.ordered {
		switch matches, uncovered := ev.viewFor(r).matches(r.match); {
		case uncovered != "":
			return nil, deny(r.name, NotCovered, "the rule reads %q, which the signature does not cover", uncovered)
		case matches && r.denies:
			return nil, deny(r.name, Denied, "a deny rule matches")
		case matches:
			matched = append(matched, r)
		}
	}
	if len(matched) == 0 {
		return nil, deny(defaultRule, NoRuleMatches, "no rule matches")
	}
	return matched, nil
}

// viewFor returns what a rule may read: with signers, only what they cover.
func (ev *evaluation) viewFor(r *rule) *view {
	if len(r.signers) > 0 && ev.approved == nil {
		if signed := ev.Entry.Signed(r.signers...); signed.Coverage() != "" && signed != ev.view.signed {
			return signedView(ev.claimed, signed)
		}
	}
	return ev.view
}

// artifact is the last step.
func (ev *evaluation) artifact() *Decision {
	if ev.approved != nil {
		return ev.approved.checkArtifact(ev.Input)
	}
	switch verdict := ev.Entry.Verdict(); {
	case verdict.Status == verify.Verified:
		return nil
	case verdict.Reason == verify.ArtifactUnchecked:
		return &Decision{CheckArtifact: true}
	default:
		return deny(defaultRule, NotVerified, "the entry is %s: %s", verdict.Status, verdict.Message)
	}
}

func (ev *evaluation) lapsesAt(t time.Time) {
	if !t.IsZero() && (ev.until.IsZero() || t.Before(ev.until)) {
		ev.until = t
	}
}

// withoutTrust returns the members that describe the resource.
func withoutTrust(e *catalog.Entry) jsondoc.Value {
	return jsondoc.Of(e).Filter(func(name string) bool { return !isTrustMember(name) })
}

func isTrustMember(name string) bool { return name == "trustManifest" || name == "trustManifests" }
