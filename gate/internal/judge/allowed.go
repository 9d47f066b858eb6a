package judge

import (
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// Allowed is an entry that one may connect to. Only [Ruling.Allowed] makes one.
type Allowed struct {
	// basis is the evidence that it rests on. For a copy that is the publisher's
	// own listing, unless the policy allows only the copy.
	basis *Entry
	// found is the entry in the source that led to it. listing is the publisher's own, or nil.
	found, listing *Entry
	decision       *policy.Decision
	until          time.Time
	judge          *Judge
}

// Allowed returns the entry if every check has passed. A nested manifest is
// never allowed: its entries take its place.
func (r *Ruling) Allowed() (Allowed, bool) {
	outcome := r.outcome()
	if outcome.result != pass || r.Claimed().IsNested() {
		return Allowed{}, false
	}
	basis := r.basis()
	a := Allowed{basis: basis.Entry, found: r.Entry, decision: basis.decision, until: outcome.until, judge: r.judge}
	if r.listing != nil {
		a.listing = r.listing.Entry
	}
	return a, true
}

// basis returns the ruling whose evidence is used if r is allowed.
func (r *Ruling) basis() *Ruling {
	if r.listing != nil && r.listing.outcome().result == pass {
		return r.listing
	}
	return r
}

// order returns the place of the entry that is served if r is allowed.
func (r *Ruling) order() card.Version { return r.basis().Entry.order() }

// distinct returns the allowed entries among rulings. One that several manifests
// list appears once, as the source nearest to its publisher has it.
func distinct(rulings []*Ruling) []Allowed {
	var allowed []Allowed
	place := make(map[offer]int, len(rulings))
	for _, r := range rulings {
		a, isAllowed := r.Allowed()
		if !isAllowed {
			continue
		}
		i, isRepeated := place[r.offer()]
		if !isRepeated {
			place[r.offer()] = len(allowed)
			allowed = append(allowed, a)
		} else if a.found.nearness() > allowed[i].found.nearness() {
			allowed[i] = a
		}
	}
	return allowed
}

// IsZero reports whether a is the zero value, which allows nothing.
func (a Allowed) IsZero() bool { return a.basis == nil }

// Verified returns the entry, with its signatures and attestations.
func (a Allowed) Verified() *verify.Entry { return a.basis.Verified }

// Source returns the name of the source that led to the entry.
func (a Allowed) Source() string { return a.found.Document.Evidence.Name }

// Decision returns the policy's, which lapses with the first of all checks.
func (a Allowed) Decision() policy.Decision {
	decision := *a.decision
	decision.Until = a.until
	return decision
}

// ReadAs returns the entry's type, or the one that the policy reads it as.
func (a Allowed) ReadAs() mediatype.Type { return a.basis.readAs }

// Card returns what the verified or approved artifact says, if it is a card.
func (a Allowed) Card() card.Card { return a.basis.card }

// Endpoints returns the URLs of the card, or the url of an entry that is not pinned.
func (a Allowed) Endpoints() []string { return a.basis.endpoints() }

// Approved returns the URLs that the lock approved for the entry.
func (a Allowed) Approved() []string {
	urls := a.Endpoints()
	for i, url := range urls {
		urls[i] = a.Card().Approvable(url)
	}
	return a.judge.Lock.ApprovedURLs(a.Verified(), urls)
}

// Vars returns the user's values for the entry's card.
func (a Allowed) Vars() map[string]string { return a.basis.Vars() }

// Digest returns what the artifact is pinned to: by the entry, or by the lock that approved it.
func (a Allowed) Digest() catalog.Digest {
	e := a.basis
	if e.Claimed().Digest() == "" && a.isApproved() && e.Artifact != nil {
		return e.Artifact.Digest
	}
	return e.Claimed().Digest()
}

// isApproved reports whether a lock, and no signature, stands behind the entry.
func (a Allowed) isApproved() bool { return !a.Verified().Authentic() }

// Artifact returns the verified or approved bytes, if [Rules.Keep] picked the entry.
func (a Allowed) Artifact() []byte {
	if !a.basis.isKept || a.basis.Artifact == nil {
		return nil
	}
	return a.basis.Artifact.Content
}

// ToolLists returns the lock's tool list and then those that the publisher signed,
// if [Rules.Keep] picked the entry. An empty list stands for one that could not be fetched.
func (a Allowed) ToolLists() (lists [][]byte, isUnavailable bool) {
	e := a.basis
	if !e.isKept || e.readAs != mediatype.MCPCard {
		return nil, false
	}
	if approved := a.LockedTools(); approved != nil {
		lists = append(lists, approved)
	}
	return append(lists, e.toolLists...), e.toolsErr != nil
}

// LockedTools returns the lock's tool list, or nil.
func (a Allowed) LockedTools() []byte {
	return a.judge.Lock.ToolsOf(a.basis.Claimed(), a.basis.Document.Evidence.Bare)
}

// Attestations returns those that are verified, and whose issuers count. The statement
// of an assessor that the policy does not name counts as the publisher's own word.
func (a Allowed) Attestations() []verify.Attestation {
	counted := []verify.Attestation{}
	for _, one := range a.Verified().Attestations() {
		if !a.judge.counts(one) {
			one = one.AsPublishers()
		}
		if one.Status == verify.AttestationVerified && a.judge.counts(one) {
			counted = append(counted, one)
		}
	}
	return counted
}

// A Refusal is an entry that must not be connected to. Package gate describes its fields.
type Refusal struct {
	Identifier, Type, Version string
	UpdatedAt                 time.Time
	Source                    string
	Status                    verify.Status
	Cause                     verify.Reason
	Rule                      string
	Reason                    policy.Reason
	Message                   string
	Diff                      []string
	Outage                    bool
	Failures                  []policy.Failure
}

// Refusal says why the entry is not allowed.
func (r *Ruling) Refusal() Refusal {
	verdict, decision := r.Verdict(), r.outcome().asDenial()
	refusal := Refusal{
		Identifier: r.Name(), Type: r.Type, Version: r.Version, UpdatedAt: r.order().UpdatedAt,
		Status: verdict.Status, Cause: verdict.Reason,
		Rule: decision.Rule, Reason: decision.Reason, Message: decision.Message, Diff: decision.Diff,
		Outage: decision.Outage, Failures: decision.Failures(),
	}
	if r.Document != nil {
		refusal.Source = r.Document.Evidence.Name
	}
	return refusal
}
